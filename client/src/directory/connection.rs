//! One LDAP connection: logging on, paged searches and changes. It never follows a referral.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ldap3::adapters::{Adapter, EntriesOnly, PagedResults};
use ldap3::{
    Ldap, LdapConnAsync, LdapConnSettings, LdapError, LdapResult, Mod, Scope, SearchEntry,
};
use msmq_proto::directory::attribute;
use msmq_proto::mqqb::Server;
use msmq_proto::rpc::Credentials;
use tokio::task::AbortHandle;

use super::{DirectoryError, tls};

/// Active Directory's default MaxPageSize (MS-ADTS 3.1.1.3.4.6).
const PAGE: i32 = 1000;
const MOST_RESULTS: usize = 1_000_000;

// Result codes (RFC 4511 4.1.9)
const OPERATIONS_ERROR: u32 = 1;
pub(super) const NO_SUCH_OBJECT: u32 = 32;
const INVALID_CREDENTIALS: u32 = 49;
const INSUFFICIENT_ACCESS: u32 = 50;
pub(super) const ALREADY_EXISTS: u32 = 68;

/// An attribute and its value. `None` takes the value away.
pub(super) type Setting = (&'static str, Option<Vec<u8>>);

/// Where the directory is, and how to log on. There are no `credentials` without `tls`.
#[derive(Debug)]
pub(super) struct Connector {
    pub(super) server: Server,
    pub(super) ldaps: bool,
    pub(super) tls: Option<Arc<rustls::ClientConfig>>,
    pub(super) credentials: Option<Credentials>,
    pub(super) timeout: Duration,
}

#[derive(Debug)]
pub(super) struct Connection {
    connector: Arc<Connector>,
    ldap: Ldap,
    driver: AbortHandle,
    /// The domain's distinguished name.
    pub(super) domain: String,
}

/// An object in the directory.
#[derive(Debug)]
pub(super) struct Entry(SearchEntry);

impl Entry {
    pub(super) fn dn(&self) -> &str {
        &self.0.dn
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let (_, values) = self.0.attrs.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        values.first().map(String::as_str)
    }

    /// `ldap3` files a value as text whenever it happens to be UTF-8, as some GUIDs are.
    pub(super) fn bytes(&self, name: &str) -> Option<&[u8]> {
        let binary = self.0.bin_attrs.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        let binary = binary.and_then(|(_, values)| values.first()).map(Vec::as_slice);
        binary.or_else(|| self.text(name).map(str::as_bytes))
    }
}

impl Connector {
    pub(super) async fn connect(self: &Arc<Self>) -> Result<Connection, DirectoryError> {
        let settings = LdapConnSettings::new().set_conn_timeout(self.timeout);
        let settings = match &self.tls {
            Some(config) => settings.set_config(config.clone()).set_starttls(!self.ldaps),
            None => settings,
        };
        let url = format!("{}://{}", if self.ldaps { "ldaps" } else { "ldap" }, self.server);
        let (driver, ldap) =
            LdapConnAsync::with_settings(settings, &url).await.map_err(|error| match error {
                LdapError::LdapResult { .. } => self.insecure(
                    "it refuses StartTLS, and no password goes out in the clear; give the domain controller a certificate. The mock takes no user".into(),
                ),
                error => self.error(error),
            })?;
        let driver = tokio::spawn(driver.drive()).abort_handle();
        let mut connection =
            Connection { connector: self.clone(), ldap, driver, domain: String::new() };
        if let Some(user) = &self.credentials {
            let name = user.name().to_string();
            let bound = connection.request().simple_bind(&name, user.expose_password()).await;
            self.check(bound)?;
        }
        let root = connection.read("", &[attribute::DOMAIN]).await?;
        let domain = root.text(attribute::DOMAIN).map(str::to_owned);
        connection.domain = domain.ok_or(DirectoryError::Malformed("it names no domain".into()))?;
        Ok(connection)
    }

    fn check(&self, answer: Result<LdapResult, LdapError>) -> Result<(), DirectoryError> {
        answer.and_then(LdapResult::success).map(drop).map_err(|error| self.error(error))
    }

    fn insecure(&self, problem: String) -> DirectoryError {
        DirectoryError::Tls { server: self.server.to_string(), problem }
    }

    fn error(&self, error: LdapError) -> DirectoryError {
        let cause = match error {
            LdapError::LdapResult { result } => return self.refusal(result),
            LdapError::Io { source } => match source.get_ref().and_then(|e| e.downcast_ref()) {
                Some(error) => return self.insecure(tls::explain(error)),
                None => source.to_string(),
            },
            LdapError::Timeout { .. } => format!("nothing came in {:?}", self.timeout),
            LdapError::OpSend { .. } | LdapError::ResultRecv { .. } | LdapError::EndOfStream => {
                "the connection was closed".to_owned()
            }
            other => other.to_string(),
        };
        DirectoryError::Unreachable { server: self.server.to_string(), cause }
    }

    fn refusal(&self, LdapResult { rc: code, text, .. }: LdapResult) -> DirectoryError {
        match (code, &self.credentials) {
            (INVALID_CREDENTIALS, Some(user)) => DirectoryError::LogonRefused {
                user: user.name().to_string(),
                reason: logon_reason(&text),
            },
            (OPERATIONS_ERROR, None) => DirectoryError::LogonRefused {
                user: "anonymous callers".to_owned(),
                reason: "give a user and a password",
            },
            (INSUFFICIENT_ACCESS, _) => DirectoryError::AccessDenied,
            _ => DirectoryError::Refused {
                code,
                message: text.trim_end_matches(['\0', '\n']).into(),
            },
        }
    }
}

/// A refused log-on's text has a Win32 error code (MS-ERREF 2.2) after the word "data".
fn logon_reason(text: &str) -> &'static str {
    match text.split_once("data ").and_then(|(_, code)| code.get(..3)) {
        Some("530" | "531") => "the account may not log on at this hour, or from here",
        Some("532" | "773") => "the password has expired; change it",
        Some("533" | "701") => "the account is disabled, or has expired",
        Some("775") => "the account is locked out",
        _ => r"the user or the password is wrong; write the user as DOMAIN\user or user@domain",
    }
}

impl Connection {
    pub(super) fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    fn request(&mut self) -> &mut Ldap {
        self.ldap.with_timeout(self.connector.timeout)
    }

    pub(super) async fn read(
        &mut self,
        dn: &str,
        attributes: &[&'static str],
    ) -> Result<Entry, DirectoryError> {
        let found = self.request().search(dn, Scope::Base, "(objectClass=*)", attributes).await;
        let (mut entries, _) =
            found.and_then(|f| f.success()).map_err(|e| self.connector.error(e))?;
        let entry = entries.pop().map(|entry| Entry(SearchEntry::construct(entry)));
        entry.ok_or_else(|| DirectoryError::Malformed(format!("{dn:?} cannot be read")))
    }

    /// What `read` makes of each object below `base`, or in the domain, that passes `filter`.
    pub(super) async fn search<T>(
        &mut self,
        base: Option<&str>,
        filter: &str,
        attributes: &'static [&'static str],
        read: impl Fn(Entry) -> Result<T, DirectoryError>,
    ) -> Result<Vec<T>, DirectoryError> {
        let (connector, base) = (self.connector.clone(), base.unwrap_or(&self.domain).to_owned());
        let adapters: Vec<Box<dyn Adapter<&'static str, &'static [&'static str]>>> =
            vec![Box::new(EntriesOnly::new()), Box::new(PagedResults::new(PAGE))];
        let search = self.request().streaming_search_with(
            adapters,
            &base,
            Scope::Subtree,
            filter,
            attributes,
        );
        let mut search = search.await.map_err(|error| connector.error(error))?;
        let mut found = Vec::new();
        while let Some(entry) = search.next().await.map_err(|error| connector.error(error))? {
            if found.len() == MOST_RESULTS {
                return Err(DirectoryError::Invalid(
                    "over a million queues match; narrow the query",
                ));
            }
            found.push(read(Entry(SearchEntry::construct(entry)))?);
        }
        connector.check(Ok(search.finish().await)).map(|()| found)
    }

    pub(super) async fn add(
        &mut self,
        dn: &str,
        settings: Vec<Setting>,
    ) -> Result<(), DirectoryError> {
        let attributes = settings
            .into_iter()
            .filter_map(|(name, value)| Some((name.as_bytes().to_vec(), HashSet::from([value?]))));
        let answer = self.request().add(dn, attributes.collect()).await;
        self.connector.check(answer)
    }

    pub(super) async fn modify(
        &mut self,
        dn: &str,
        settings: Vec<Setting>,
    ) -> Result<(), DirectoryError> {
        let changes = settings.into_iter().map(|(name, value)| {
            Mod::Replace(name.as_bytes().to_vec(), value.into_iter().collect())
        });
        let answer = self.request().modify(dn, changes.collect()).await;
        self.connector.check(answer)
    }

    pub(super) async fn delete(&mut self, dn: &str) -> Result<(), DirectoryError> {
        let answer = self.request().delete(dn).await;
        self.connector.check(answer)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
