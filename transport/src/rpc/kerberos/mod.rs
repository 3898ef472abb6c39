//! Kerberos through SPNEGO (MS-KILE, MS-SPNG).
//!
//! The `sspi` crate gets the tickets and logs on. We carry its messages to the KDC, read keytabs,
//! and protect the PDUs.

mod keytab;
mod logon;
#[cfg(test)]
mod tests;
mod wrap;

use std::net::IpAddr;
use std::path::PathBuf;

use msmq_proto::rpc::{AuthError, Credentials, Initiator, UserName};
use picky_krb::crypto::CipherSuite;
use sspi::{AuthIdentity, KeytabIdentity, Username};

use logon::{Logon, failed};

/// A Kerberos log-on, for [`Auth::Kerberos`](super::Auth::Kerberos).
///
/// Each connection gets tickets of its own, so none is ever used after it has expired. The
/// accounts of the user and the server need AES keys. If this machine's clock is hours off,
/// the KDC's time is used instead.
///
/// ```
/// use msmq_proto::rpc::Credentials;
/// use msmq_transport::rpc::{Auth, Kerberos};
///
/// let user = Credentials::new("alice@lab.test", "secret");
/// let auth = Auth::Kerberos(Kerberos::with_password(user, "mq.lab.test").kdc("dc1.lab.test"));
/// assert!(!format!("{auth:?}").contains("secret"));
/// ```
#[derive(Debug, Clone)]
pub struct Kerberos {
    identity: Identity,
    server: String,
    service_name: String,
    realm: Option<String>,
    kdc: Option<String>,
}

#[derive(Debug, Clone)]
enum Identity {
    Password(Credentials),
    Keytab(UserName, PathBuf),
}

impl Kerberos {
    /// Logs on to `server`, which is its full DNS name, with a password.
    pub fn with_password(credentials: Credentials, server: &str) -> Self {
        Self::new(Identity::Password(credentials), server)
    }

    /// Logs on to `server` with the user's newest AES-256 key in a keytab. The file is read for
    /// each connection, so it can be replaced while we run.
    pub fn with_keytab(user: UserName, keytab: impl Into<PathBuf>, server: &str) -> Self {
        Self::new(Identity::Keytab(user, keytab.into()), server)
    }

    /// Sets the service principal name. The default is `host/` and the server's name.
    pub fn service_name(self, name: impl Into<String>) -> Self {
        Self { service_name: name.into(), ..self }
    }

    /// Sets the user's realm. The default is the domain in the user's name; if that is short or
    /// absent and fits the server's DNS domain, it is the latter.
    pub fn realm(self, realm: impl Into<String>) -> Self {
        Self { realm: Some(realm.into()), ..self }
    }

    /// Sets the KDC, as `host` or `host:port`, reached over TCP. The default is the realm's own
    /// DNS name, which in Active Directory names the domain controllers.
    pub fn kdc(self, address: impl Into<String>) -> Self {
        Self { kdc: Some(address.into()), ..self }
    }

    fn new(identity: Identity, server: &str) -> Self {
        let service_name = format!("host/{server}");
        Self { identity, server: server.into(), service_name, realm: None, kdc: None }
    }

    fn user(&self) -> &UserName {
        match &self.identity {
            Identity::Password(credentials) => credentials.name(),
            Identity::Keytab(user, _) => user,
        }
    }

    fn user_realm(&self) -> Result<String, AuthError> {
        let (user, is_address) = (self.user(), self.server.parse::<IpAddr>().is_ok());
        let fits =
            |domain: &&str| user.matches(&UserName::new(format!("{}@{domain}", user.user())));
        let servers = self.server.split_once('.').filter(|_| !is_address).map(|(_, domain)| domain);
        let own = Some(user.domain()).filter(|domain| !domain.is_empty());
        let domain = own.filter(|own| own.contains('.')).or(servers.filter(fits)).or(own);
        (self.realm.clone().or(domain.map(str::to_uppercase))).ok_or_else(|| {
            failed(format!("Kerberos needs the domain of {user}; write user@domain"))
        })
    }

    /// Gets a ticket for the service. The rest of the log-on needs no KDC.
    pub(super) async fn initiator(&self) -> Result<Box<dyn Initiator>, AuthError> {
        let realm = self.user_realm()?;
        let username = Username::new(self.user().user(), Some(&realm)).map_err(failed)?;
        let credentials = match &self.identity {
            Identity::Password(credentials) => {
                AuthIdentity { username, password: credentials.expose_password().to_owned().into() }
                    .into()
            }
            Identity::Keytab(user, path) => sspi::Credentials::Keytab(KeytabIdentity {
                principal: username,
                key: keytab::load(path, user.user(), &realm).await?.into(),
                key_enctype: CipherSuite::Aes256CtsHmacSha196,
            }),
        };
        let kdc = self.kdc.as_deref().unwrap_or(&realm);
        Ok(Box::new(Logon::start(self.clone(), kdc, credentials).await?))
    }
}
