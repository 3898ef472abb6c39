//! The settings for remote read and management.

use std::path::PathBuf;
use std::time::Duration;

use msmq_proto::rpc::Credentials;
use msmq_transport::rpc::Auth;

use super::Server;
use crate::{Builder, Error};

/// How to log on for remote read and management. None falls back to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Authentication {
    /// Anonymous and unsealed, which stock Windows refuses. The default without a user.
    None,
    /// NTLMv2, sealed. The default with a user.
    Ntlm,
    /// Kerberos through SPNEGO, sealed. It takes the feature `kerberos`.
    Kerberos,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    port: Option<u16>,
    mapper_port: Option<u16>,
    credentials: Option<Credentials>,
    authentication: Option<Authentication>,
    workgroup: Option<bool>,
    keytab: Option<PathBuf>,
    service_name: Option<String>,
    realm: Option<String>,
    kdc: Option<String>,
}

impl Settings {
    /// `name` is what the server calls itself.
    pub(crate) fn server(
        &self,
        host: &str,
        name: &str,
        timeout: Duration,
    ) -> Result<Server, Error> {
        let wrong = |what: &str| Err(Error::Url(what.to_owned()));
        let user = self.credentials.clone().filter(|user| !user.name().user().is_empty());
        let for_kerberos = self.keytab.is_some()
            || [&self.service_name, &self.realm, &self.kdc].iter().any(|s| s.is_some());
        let auth = match (self.authentication, user) {
            (Some(Authentication::Kerberos), Some(user)) => self.kerberos(user, name)?,
            _ if for_kerberos && self.authentication != Some(Authentication::Kerberos) => {
                return wrong("keytab, spn, realm and kdc go with auth=kerberos");
            }
            (Some(Authentication::None), _) | (None, None) => Auth::None,
            (_, Some(user)) => Auth::Ntlm(user),
            (Some(_), None) => return wrong("logging on takes a user"),
        };
        let workgroup =
            self.workgroup.unwrap_or(self.authentication != Some(Authentication::Kerberos));
        let (port, mapper_port) = (self.port, self.mapper_port);
        Ok(Server { host: host.to_owned(), port, mapper_port, auth, workgroup, timeout })
    }

    #[cfg(feature = "kerberos")]
    fn kerberos(&self, user: Credentials, server: &str) -> Result<Auth, Error> {
        use msmq_transport::rpc::Kerberos;
        let kerberos = match &self.keytab {
            Some(keytab) => Kerberos::with_keytab(user.name().clone(), keytab, server),
            None => Kerberos::with_password(user, server),
        };
        let kerberos = self.service_name.iter().fold(kerberos, Kerberos::service_name);
        let kerberos = self.realm.iter().fold(kerberos, Kerberos::realm);
        Ok(Auth::Kerberos(self.kdc.iter().fold(kerberos, Kerberos::kdc)))
    }

    #[cfg(not(feature = "kerberos"))]
    fn kerberos(&self, _user: Credentials, _server: &str) -> Result<Auth, Error> {
        Err(Error::Url("auth=kerberos takes the msmq crate's feature `kerberos`".to_owned()))
    }
}

/// Remote read and management.
impl Builder {
    /// The account to log on with: `DOMAIN\user`, `user@domain` or `user`. It goes to the home
    /// server only.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        let password = self.rpc.credentials.as_ref().map_or("", Credentials::expose_password);
        self.rpc.credentials = Some(Credentials::new(name, password));
        self
    }

    /// The account's password.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        let name = self.rpc.credentials.as_ref().map(|user| user.name().to_string());
        self.rpc.credentials = Some(Credentials::new(name.unwrap_or_default(), password));
        self
    }

    /// Whether a password has been given, in the URL or by itself.
    pub fn has_password(&self) -> bool {
        self.rpc.credentials.as_ref().is_some_and(|user| !user.expose_password().is_empty())
    }

    /// How to log on. The URL's `auth`.
    pub fn authentication(mut self, authentication: Authentication) -> Self {
        self.rpc.authentication = Some(authentication);
        self
    }

    /// The port of remote read, so that the endpoint mapper is not asked. It is usually 2103.
    pub fn rpc_port(mut self, port: u16) -> Self {
        self.rpc.port = Some(port);
        self
    }

    /// The port of the endpoint mapper, in place of 135.
    pub fn epm_port(mut self, port: u16) -> Self {
        self.rpc.mapper_port = Some(port);
        self
    }

    /// Whether to tell the server that we are outside any domain (MS-MQRR 3.1.4.2, `fWorkgroup`).
    /// By default we say so, unless we use Kerberos.
    pub fn workgroup(mut self, workgroup: bool) -> Self {
        self.rpc.workgroup = Some(workgroup);
        self
    }

    /// For Kerberos: a keytab with the account's AES-256 key, in place of its password.
    pub fn keytab(mut self, path: impl Into<PathBuf>) -> Self {
        self.rpc.keytab = Some(path.into());
        self
    }

    /// For Kerberos: the service name, in place of `host/` and the server's name. The URL's `spn`.
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.rpc.service_name = Some(name.into());
        self
    }

    /// For Kerberos: the realm, if the user's name does not give it.
    pub fn realm(mut self, realm: impl Into<String>) -> Self {
        self.rpc.realm = Some(realm.into());
        self
    }

    /// For Kerberos: the key distribution centre, as `host` or `host:port`.
    pub fn kdc(mut self, address: impl Into<String>) -> Self {
        self.rpc.kdc = Some(address.into());
        self
    }
}
