//! Public queues in Active Directory (MS-MQDSSM), over LDAP.

mod connection;
mod error;
mod locate;
mod objects;
mod query;
mod queue;
mod settings;
mod tls;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use msmq_proto::{Address, AddressKind, Computer};
use tokio::sync::Mutex;

use crate::{Error, Finding, IntoAddress};
use connection::{Connection, Connector, NO_SUCH_OBJECT};
use objects::explained;

pub use error::DirectoryError;
pub(crate) use locate::Locator;
pub use query::{Query, Relation};
pub use queue::{PublicQueue, QueueSettings};
pub use settings::DirectoryBuilder;

/// Firewalls forget idle connections without a word, so an older one is not used again.
const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// How long a refused password is not tried again, lest a sender's retries lock the account.
const REFUSAL_PAUSE: Duration = Duration::from_secs(5 * 60);

/// A domain's public queues. Clones share one connection, on which calls take turns.
///
/// ```
/// use msmq::{Directory, Query, Relation};
/// use msmq_mock_server::{MockServer, Queue};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = MockServer::builder().queue(Queue::public("invoices").label("Billing")).start().await?;
/// let directory = Directory::new(server.serve_directory()?)?;
///
/// let found = directory.find(&Query::all().label(Relation::Equal, "billing")).await?;
/// assert_eq!(found[0].path, r"localhost\invoices");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Directory {
    connector: Arc<Connector>,
    state: Arc<Mutex<Option<(State, Instant)>>>,
    /// What `.` stands for, if it came from a client.
    home: Option<Computer>,
}

#[derive(Debug)]
enum State {
    Idle(Connection),
    Refused(DirectoryError),
}

impl Directory {
    /// The directory at `ldaps://[[DOMAIN;]user[:password]@]host[:port][?ca=FILE]`. It connects
    /// only when it is first used.
    ///
    /// With `ldap://`, a user or a CA file makes it insist on StartTLS. For settings beside the URL,
    /// parse that as a [`DirectoryBuilder`].
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        url.as_ref().parse::<DirectoryBuilder>()?.build()
    }

    fn start(connector: Connector) -> Self {
        Self { connector: Arc::new(connector), state: Arc::default(), home: None }
    }

    /// Every public queue of the domain that meets the query, by path.
    pub async fn find(&self, query: &Query) -> Result<Vec<PublicQueue>, Error> {
        self.with(async |ldap| ldap.find(query).await).await
    }

    /// One queue, by `computer\name` or by its `PUBLIC=` name.
    pub async fn queue(&self, queue: impl IntoAddress) -> Result<PublicQueue, Error> {
        let queue = self.address(queue)?;
        self.with(async |ldap| ldap.queue(&queue).await).await
    }

    /// Creates the queue `computer\name`. The computer is not told, and learns of it only when it
    /// next reads the directory.
    pub async fn create(
        &self,
        path: impl IntoAddress,
        settings: &QueueSettings,
    ) -> Result<PublicQueue, Error> {
        let (path, _valid) = (self.address(path)?, settings.attributes()?);
        self.with(async |ldap| ldap.create(&path, settings).await).await
    }

    /// Changes the properties that `settings` names, and returns the queue as it then is.
    pub async fn update(
        &self,
        queue: impl IntoAddress,
        settings: &QueueSettings,
    ) -> Result<PublicQueue, Error> {
        if settings.transactional || settings.anyone_may_send {
            let fixed =
                "whether a queue is transactional, and who may send, are set only at creation";
            return Err(DirectoryError::Invalid(fixed).into());
        }
        let (address, changes) = (self.address(queue)?, settings.attributes()?);
        self.with(async |ldap| {
            let queue = ldap.queue(&address).await?;
            if !changes.is_empty() {
                let gone = DirectoryError::NoSuchQueue(address);
                explained(ldap.modify(&queue.dn, changes).await, NO_SUCH_OBJECT, gone)?;
            }
            ldap.reread(&queue.dn).await
        })
        .await
    }

    /// Deletes a queue, and returns what it was. Its messages go when its computer notices.
    pub async fn delete(&self, queue: impl IntoAddress) -> Result<PublicQueue, Error> {
        let address = self.address(queue)?;
        self.with(async |ldap| {
            let queue = ldap.queue(&address).await?;
            let gone = DirectoryError::NoSuchQueue(address);
            explained(ldap.delete(&queue.dn).await, NO_SUCH_OBJECT, gone).map(|()| queue)
        })
        .await
    }

    /// Connects, logs on and searches, and says what to change if that fails.
    pub async fn diagnose(&self) -> Finding {
        let domain = self.with(async |ldap| {
            let domain = ldap.domain.clone();
            ldap.read(&domain, &[msmq_proto::directory::attribute::GUID]).await.map(|_| domain)
        });
        match domain.await {
            Ok(domain) => {
                Finding::Passed(format!("{} lets us read {domain:?}", self.connector.server))
            }
            Err(error) => Finding::Failed(error.to_string()),
        }
    }

    /// Reads a public queue's name, so that any other is refused without connecting.
    fn address(&self, queue: impl IntoAddress) -> Result<Address, Error> {
        let queue = queue.into_address(self.home.as_ref())?;
        if !matches!(queue.kind(), AddressKind::Public { suffix: None, .. }) {
            objects::public_path(&queue)?;
        }
        Ok(queue)
    }

    /// Runs `act` on a connection. If the call is cancelled, that connection is dropped.
    async fn with<T>(
        &self,
        act: impl AsyncFnOnce(&mut Connection) -> Result<T, DirectoryError>,
    ) -> Result<T, Error> {
        let mut state = self.state.lock().await;
        if let Some((State::Refused(error), since)) = &*state
            && since.elapsed() < REFUSAL_PAUSE
        {
            return Err(error.clone().into());
        }
        let attempt = async {
            let mut connection = match state.take() {
                Some((State::Idle(idle), since))
                    if since.elapsed() < LONGEST_IDLE && !idle.is_closed() =>
                {
                    idle
                }
                _ => self.connector.connect().await?,
            };
            let result = act(&mut connection).await;
            if !matches!(result, Err(DirectoryError::Unreachable { .. })) {
                *state = Some((State::Idle(connection), Instant::now()));
            }
            result
        };
        // `ldap3` panics on some malformed answers.
        let result = AssertUnwindSafe(attempt).catch_unwind().await;
        let result =
            result.unwrap_or_else(|_| Err(DirectoryError::Malformed("it is not LDAP".into())));
        if let Err(error @ DirectoryError::LogonRefused { .. }) = &result {
            *state = Some((State::Refused(error.clone()), Instant::now()));
        }
        Ok(result?)
    }
}
