//! Which queues a server has, and how full they are (MS-MQMR).

use futures_util::{StreamExt, TryStreamExt, stream};
use msmq_proto::rpc::management::{self, GetInfo, Object, Variant, machine, queue};
use msmq_proto::{Address, AddressKind, Computer, Hresult, Mode, QueuePath};

use crate::rpc::{Connection, Server};
use crate::{Client, Error, IntoAddress, Receiver};

/// How many queues are asked about at once.
const AT_ONCE: usize = 8;

/// A queue's depth and kind.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The queue.
    pub queue: Address,
    /// Its messages, held ones included.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// `None` for an empty queue of which Windows tells nothing, such as one that we may not peek at.
    pub transactional: Option<bool>,
    /// The names of its subqueues that are open or hold messages.
    pub subqueues: Vec<String>,
}

/// Management.
impl Client {
    /// The home server's private queues, and those of its public queues that are open or hold
    /// messages, by name. It takes an administrator of that server.
    pub async fn list_queues(&self) -> Result<Vec<QueueInfo>, Error> {
        let (server, name) = self.home_rpc()?;
        let asker = Asker::connect(self, server).await?;
        let properties = vec![machine::PRIVATE_QUEUES, machine::ACTIVE_QUEUES];
        let failed =
            |code| Error::Server { doing: "listing the queues of", subject: name.host(), code };
        let mut lists =
            asker.ask(Object::Machine, properties).await?.map_err(failed)?.into_iter().map(strings);
        let private = lists.next().into_iter().flatten().filter_map(|path| on(name, &path));
        // The others are private queues again, or outgoing queues.
        let public =
            lists.next().into_iter().flatten().filter_map(|text| text.parse::<Address>().ok());
        let public = public.filter_map(|queue| match queue.kind() {
            AddressKind::Public { suffix: None, .. } => Some(queue),
            // If this is another computer's queue, it is not found here.
            AddressKind::Direct { queue: path @ QueuePath::Public(_), suffix: None, .. } => {
                Address::direct(name.clone(), path.clone()).ok()
            }
            _ => None,
        });

        let private: Vec<Address> = private.collect();
        let first = private.first().map(Address::to_string);
        let queues: Vec<Address> = private.into_iter().chain(public).collect();
        let infos = stream::iter(queues).map(|queue| asker.listed(queue, name)).buffered(AT_ONCE);
        let mut infos: Vec<QueueInfo> =
            infos.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        // If none of its own queues is found, the server does not go by the name that we call it.
        let is_private =
            |info: &QueueInfo| info.queue.folded_path().is_some_and(|p| p.starts_with("private$"));
        if let Some(subject) = first.filter(|_| !infos.iter().any(is_private)) {
            return Err(Error::Server {
                doing: "asking about",
                subject,
                code: Hresult::QUEUE_NOT_FOUND,
            });
        }
        infos.sort_by_cached_key(|info| info.queue.to_string().to_lowercase());
        infos.dedup_by(|a, b| a.queue == b.queue);
        Ok(infos)
    }

    /// One queue's depth and kind. It takes an administrator of its server.
    pub async fn queue_info(&self, queue: impl IntoAddress) -> Result<QueueInfo, Error> {
        let (server, queue) = self.rpc_route(&self.address(queue)?).await?;
        Ok(Asker::connect(self, server).await?.info(queue).await?.0)
    }

    /// Whether a queue exists. It opens the queue for peeking, which takes no administrator.
    pub async fn queue_exists(&self, queue: impl IntoAddress) -> Result<bool, Error> {
        let Err(error) = self.receiver(queue).peek_only().await else { return Ok(true) };
        match error.hresult() {
            Some(Hresult::QUEUE_NOT_FOUND) => Ok(false),
            // The server finds the queue before it checks our rights on it (MS-MQRR 3.1.4.2).
            Some(Hresult::ACCESS_DENIED | Hresult::SHARING_VIOLATION) => Ok(true),
            _ => Err(error),
        }
    }
}

struct Asker<'a> {
    client: &'a Client,
    server: Server,
    connection: Connection,
}

impl<'a> Asker<'a> {
    async fn connect(client: &'a Client, server: Server) -> Result<Self, Error> {
        Ok(Self { client, connection: server.connect(management::INTERFACE).await?, server })
    }

    async fn ask(
        &self,
        object: Object,
        properties: Vec<u32>,
    ) -> Result<Result<Vec<Variant>, Hresult>, Error> {
        let answer = self.server.call(&self.connection, &GetInfo { object, properties }).await?;
        Ok(answer.result.ok().map(|()| answer.values))
    }

    /// `None` for a queue that is on another computer, or has just been deleted.
    async fn listed(&self, queue: Address, server: &Computer) -> Result<Option<QueueInfo>, Error> {
        let by_guid = matches!(queue.kind(), AddressKind::Public { .. });
        match self.info(queue).await {
            Ok((info, path)) if by_guid => Ok(path
                .map(|path| QueueInfo { queue: on(server, &path).unwrap_or(info.queue), ..info })),
            Ok((info, _)) => Ok(Some(info)),
            Err(error) if error.hresult() == Some(Hresult::QUEUE_NOT_FOUND) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Also returns the path name of a queue that is local to the server, empty if it is not told.
    async fn info(&self, queue: Address) -> Result<(QueueInfo, Option<String>), Error> {
        use queue::{BYTES, LOCATION, MESSAGE_COUNT, PATH_NAME, SUBQUEUE_NAMES, TRANSACTIONAL};
        let format = queue.to_queue_format()?;
        let is_idle = |code: &Hresult| [Hresult::ERROR, Hresult::QUEUE_NOT_ACTIVE].contains(code);
        let ask = async |properties: &[u32]| {
            let answer = self.ask(Object::Queue(format.clone()), properties.to_vec()).await?;
            match (&answer, format.without_suffix_in_name()) {
                (Err(code), Some(other)) if !is_idle(code) => {
                    self.ask(Object::Queue(other), properties.to_vec()).await
                }
                _ => Ok(answer),
            }
        };
        let properties = [MESSAGE_COUNT, BYTES, TRANSACTIONAL, LOCATION, PATH_NAME];
        let mut values = ask(&properties).await?;
        // Windows fails for a queue that is empty and open nowhere, so we open it while we ask.
        let mut open = None;
        if values.as_ref().is_err_and(is_idle) {
            match self.client.receiver(&queue).peek_only().await {
                Ok(receiver) => (open, values) = (Some(receiver), ask(&properties).await?),
                Err(error) if error.hresult() == Some(Hresult::ACCESS_DENIED) => {
                    values = Ok(Vec::new())
                }
                Err(error) => return Err(error),
            }
        }
        let values = match (values, &open) {
            (Ok(values), _) => values,
            // It may fail for one that a receiver has exclusively, too (MS-MQMR 3.1.4.1).
            (Err(code), Some(receiver)) if is_idle(&code) => {
                return Ok((count(receiver).await?, Some(String::new())));
            }
            (Err(code), _) => {
                return Err(Error::Server {
                    doing: "asking about",
                    subject: queue.to_string(),
                    code,
                });
            }
        };
        let number = |index: usize| match values.get(index) {
            Some(Variant::U32(number)) => u64::from(*number),
            Some(Variant::U64(number)) => *number,
            _ => 0,
        };
        let text = |index: usize| values.get(index).cloned().and_then(|value| strings(value).pop());
        // Asked apart, as servers before 2008 do not know the property.
        let subqueues = ask(&[SUBQUEUE_NAMES]).await?.unwrap_or_default();
        let info = QueueInfo {
            queue: queue.clone(),
            messages: number(0),
            bytes: number(1),
            transactional: text(2)
                .filter(|answer| answer != "UNKNOWN")
                .map(|answer| answer == "YES"),
            subqueues: subqueues.into_iter().flat_map(strings).collect(),
        };
        Ok((info, text(4).filter(|_| text(3).as_deref() == Some("LOCAL"))))
    }
}

/// What browsing tells of a queue.
async fn count(receiver: &Receiver) -> Result<QueueInfo, Error> {
    let (queue, mut cursor) = (receiver.address().clone(), receiver.browse().without_bodies());
    let mut info =
        QueueInfo { queue, messages: 0, bytes: 0, transactional: None, subqueues: Vec::new() };
    while let Some(message) = cursor.next().await? {
        info.messages += 1;
        info.bytes += (message.size() + message.body_len()) as u64;
        info.transactional = Some(message.mode() == Mode::Transactional);
    }
    Ok(info)
}

fn strings(value: Variant) -> Vec<String> {
    match value {
        Variant::String(text) => vec![text],
        Variant::Strings(texts) => texts,
        Variant::Variants(values) => values.into_iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The direct name of the queue with the path name `path`, on the server as we call it.
fn on(server: &Computer, path: &str) -> Option<Address> {
    let is_private =
        |text: &str| text.split('\\').next().is_some_and(|p| p.eq_ignore_ascii_case("private$"));
    let local = if is_private(path) { path } else { path.split_once('\\')?.1 };
    Some(Address::from_wire_name(&format!(r"{server}\{local}")))
}
