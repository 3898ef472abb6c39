//! A directory's settings, from a URL or one by one.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use msmq_proto::Computer;
use msmq_proto::mqqb::Server;
use msmq_proto::rpc::Credentials;

use super::connection::Connector;
use super::{Directory, DirectoryError, tls};
use crate::Error;
use crate::server_url::ServerUrl;

/// The settings of a [`Directory`]. It parses from a URL.
#[derive(Debug, Clone)]
#[must_use]
pub struct DirectoryBuilder {
    server: Server,
    ldaps: bool,
    credentials: Credentials,
    ca_file: Option<PathBuf>,
    timeout: Duration,
}

impl DirectoryBuilder {
    /// The account to log on with: `DOMAIN\user` or `user@domain`.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self { credentials: Credentials::new(name, self.credentials.expose_password()), ..self }
    }

    /// The account's password. It goes only through TLS, to a server whose certificate is verified.
    pub fn password(self, password: impl Into<String>) -> Self {
        let name = self.credentials.name().to_string();
        Self { credentials: Credentials::new(name, password), ..self }
    }

    /// Whether a password has been given, in the URL or by itself.
    pub fn has_password(&self) -> bool {
        !self.credentials.expose_password().is_empty()
    }

    /// Trusts the certificate authorities in this file, PEM or DER, in place of the system's.
    /// The URL's `ca`.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// How long to wait for each answer, in place of 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Reads the certificate authorities. The directory connects only when it is first used.
    pub fn build(self) -> Result<Directory, Error> {
        let has_user = !self.credentials.name().user().is_empty();
        // LDAP takes a user without a password for nobody, and says "success" (RFC 4513 5.1.2).
        if has_user != self.has_password() {
            let mistake = "logging on to the directory takes both a user and a password";
            return Err(DirectoryError::Url(mistake.to_owned()).into());
        }
        let Self { server, ldaps, credentials, ca_file, timeout } = self;
        let secure = ldaps || has_user || ca_file.is_some();
        let tls = secure.then(|| tls::config(&server, ca_file.as_deref())).transpose()?;
        let credentials = has_user.then_some(credentials);
        Ok(Directory::start(Connector { server, ldaps, tls, credentials, timeout }))
    }
}

impl FromStr for DirectoryBuilder {
    type Err = Error;

    /// Errors never quote the URL, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Error> {
        let url = ServerUrl::parse(text, &["ldaps", "ldap"]).map_err(DirectoryError::Url)?;
        let ldaps = url.scheme == "ldaps";
        let port = url.port.unwrap_or(if ldaps { 636 } else { 389 });
        let builder = Self {
            server: Server { host: Computer::new(&url.host).host(), port },
            ldaps,
            credentials: Credentials::new(url.user, url.password),
            ca_file: None,
            timeout: Duration::from_secs(30),
        };
        url.parameters.into_iter().try_fold(builder, |builder, (key, value)| match &*key {
            "ca" => Ok(builder.ca_file(value)),
            _ => Err(DirectoryError::Url(format!("the parameter {key:?} is not ca")).into()),
        })
    }
}
