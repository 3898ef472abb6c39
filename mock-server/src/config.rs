//! The binary's TOML file, and the [`Builder`] that it describes.

mod values;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroU16, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};

use msmq_mock_server::{
    Ack, AckTiming, Address, Builder, Call, Fault, Hresult, Message, Protocol, Queue, Reading,
    Right,
};
use msmq_proto::{Body, BodyType, Computer, Mode};
use serde::Deserialize;
use toml::Spanned;

use values::{BACKSLASH, Name, Parsed, Password, Time};

/// For the file, and for each body that it names.
const LARGEST_FILE: u64 = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    bind: Option<IpAddr>,
    port: u16,
    rpc_port: u16,
    epm_port: u16,
    name: Option<Name>,
    allow_anonymous: bool,
    quota: Option<usize>,
    window: Option<NonZeroU16>,
    hold_time: Option<Time>,
    slow_acks: bool,
    clients_behind_nat: Option<IpAddr>,
    dial_back: bool,
    insecure_nacks: bool,
    silent_discards: bool,
    readings: Vec<Reading>,
    routes: BTreeMap<String, SocketAddr>,
    user: Vec<User>,
    queue: Vec<QueueEntry>,
    message: Vec<Spanned<MessageEntry>>,
    fault: Vec<FaultEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    name: Name,
    password: Password,
    administrator: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueEntry {
    name: Spanned<Name>,
    #[serde(default)]
    transactional: bool,
    #[serde(default)]
    journal: bool,
    quota: Option<usize>,
    senders: Option<Vec<Parsed<msmq_proto::Sid>>>,
    #[serde(default)]
    rights: BTreeMap<Name, Right>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MessageEntry {
    queue: Name,
    text: Option<String>,
    raw: Option<String>,
    file: Option<Name>,
    body_type: Option<u32>,
    label: Option<Name>,
    priority: Option<u8>,
    #[serde(default)]
    express: bool,
    correlation_id: Option<Parsed<msmq_proto::MessageId>>,
    time_to_be_received: Option<Time>,
    count: Option<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
enum FaultEntry {
    Refuse(Protocol),
    Freeze(Protocol),
    Delay { on: Protocol, by: Time },
    CutAfter { on: Protocol, packets: NonZeroUsize },
    Fail { call: Call, times: usize, with: u32 },
    LoseCall(Call),
    LoseAnswer(Call),
    Withhold(Withheld),
    Lose(Ack),
    Repeat(Ack),
    DialBack(Ack),
    Duplicate(usize),
    Window(NonZeroU16),
    ClockAhead(Time),
    ClockBehind(Time),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Withheld {
    Session,
    Stored,
    Admin,
    Order,
    Final,
}

impl From<FaultEntry> for Fault {
    fn from(entry: FaultEntry) -> Self {
        use FaultEntry as E;
        match entry {
            E::Refuse(on) => Self::Refuse(on),
            E::Freeze(on) => Self::Freeze(on),
            E::Delay { on, by } => Self::Delay(on, by.0),
            E::CutAfter { on, packets } => Self::CutAfter(on, packets.get()),
            E::Fail { call, times, with } => Self::Fail(call, times, Hresult(with)),
            E::LoseCall(call) => Self::LoseCall(call),
            E::LoseAnswer(call) => Self::LoseAnswer(call),
            E::Withhold(Withheld::Session) => Self::WithholdSessionAcks,
            E::Withhold(Withheld::Stored) => Self::WithholdStored,
            E::Withhold(Withheld::Admin) => Self::Withhold(Ack::Admin),
            E::Withhold(Withheld::Order) => Self::Withhold(Ack::Order),
            E::Withhold(Withheld::Final) => Self::Withhold(Ack::Final),
            E::Lose(ack) => Self::Lose(ack),
            E::Repeat(ack) => Self::Repeat(ack),
            E::DialBack(ack) => Self::DialBack(ack),
            E::Duplicate(count) => Self::Duplicate(count),
            E::Window(messages) => Self::Window(messages.get()),
            E::ClockAhead(time) => Self::ClockAhead(time.0),
            E::ClockBehind(time) => Self::ClockBehind(time.0),
        }
    }
}

/// The file's text, for saying where something is wrong.
struct Source {
    path: PathBuf,
    text: String,
}

/// Adds what the file at `path` describes. `queues` are those of the flags, each with whether it is
/// transactional, which the file's messages may name.
pub fn apply(builder: Builder, path: &Path, queues: &[(&str, bool)]) -> Result<Builder, String> {
    let bytes = read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(format!("{} is not UTF-8 text; save it as UTF-8", path.display()));
    }
    let source = Source { path: path.to_owned(), text: text.into_owned() };
    source.apply(builder, source.parse()?, queues)
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= LARGEST_FILE => Ok(bytes),
        Ok(_) => Err(format!("{} is larger than the limit of 4 MiB", path.display())),
        Err(error) => Err(format!("could not read {}: {error}", path.display())),
    }
}

fn address(queue: &str) -> Result<Address, String> {
    Address::parse_on(queue, &Computer::new("localhost")).map_err(|error| error.to_string())
}

impl Source {
    /// The line is not quoted, as it may hold a password.
    fn error(&self, span: Range<usize>, what: &str) -> String {
        format!("{}, line {}: {what}", self.path.display(), self.line(&span) + 1)
    }

    fn line(&self, span: &Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count()
    }

    fn parse(&self) -> Result<Settings, String> {
        let document = toml::Deserializer::parse(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = self.text.lines().nth(self.line(&span)).unwrap_or_default();
            match line.split('"').nth(1).is_some_and(|quoted| quoted.contains('\\')) {
                true => self.error(span, &format!("{}; {BACKSLASH}", error.message())),
                false => self.error(span, error.message()),
            }
        })?;
        Settings::deserialize(document)
            .map_err(|error| self.error(error.span().unwrap_or_default(), error.message()))
    }

    fn apply(
        &self,
        mut to: Builder,
        file: Settings,
        flags: &[(&str, bool)],
    ) -> Result<Builder, String> {
        to = to.port(file.port).rpc_port(file.rpc_port).epm_port(file.epm_port);
        to = file.bind.into_iter().fold(to, Builder::bind);
        to = file.name.into_iter().fold(to, |to, name| to.name(name.0));
        to = file.quota.into_iter().fold(to, Builder::quota);
        to = file.window.into_iter().fold(to, |to, window| to.window(window.get()));
        to = file.hold_time.into_iter().fold(to, |to, time| to.hold_time(time.0));
        to = file.clients_behind_nat.into_iter().fold(to, Builder::clients_behind_nat);
        to = file.readings.into_iter().fold(to, Builder::reading);
        to =
            file.routes.into_iter().fold(to, |to, (computer, address)| to.route(computer, address));
        to = file.fault.into_iter().map(Fault::from).fold(to, Builder::fault);
        let switches = [
            (file.allow_anonymous, Builder::allow_anonymous as fn(Builder) -> Builder),
            (file.slow_acks, |to| to.ack_timing(AckTiming::Slow)),
            (file.dial_back, Builder::dial_back),
            (file.insecure_nacks, Builder::insecure_nacks),
            (file.silent_discards, Builder::silent_discards),
        ];
        to = switches.into_iter().filter(|(on, _)| *on).fold(to, |to, (_, set)| set(to));
        for User { name, password, administrator } in file.user {
            let add =
                if administrator == Some(false) { Builder::limited_user } else { Builder::user };
            to = add(to, &name.0, &password.0);
        }

        let flags = flags.iter().map(|(name, kind)| Ok((address(name)?, *kind)));
        let mut queues = flags.collect::<Result<Vec<_>, String>>()?;
        for entry in file.queue {
            let wrong = |what: &str| self.error(entry.name.span(), what);
            let address = address(&entry.name.get_ref().0).map_err(|error| wrong(&error))?;
            if queues.iter().any(|(other, _)| other.folded_path() == address.folded_path()) {
                return Err(wrong("this queue is created twice, here or by a flag"));
            }
            queues.push((address, entry.transactional));
            to = to.queue(entry.into_queue());
        }
        for entry in file.message {
            let (span, entry) = (entry.span(), entry.into_inner());
            let message = self.message(&entry, &queues).map_err(|what| self.error(span, &what))?;
            for _ in 0..entry.count.unwrap_or(1) {
                to = to.message(&entry.queue.0, message.clone());
            }
        }
        Ok(to)
    }

    fn message(&self, entry: &MessageEntry, queues: &[(Address, bool)]) -> Result<Message, String> {
        let wanted = address(&entry.queue.0)?;
        let queue = queues.iter().find(|(queue, _)| queue.folded_path() == wanted.folded_path());
        let mode = match (queue.map(|(_, transactional)| *transactional), entry.express) {
            (None, _) => return Err(format!("no [[queue]] or flag creates `{}`", entry.queue.0)),
            (Some(true), true) => {
                return Err("a transactional queue takes no express message".into());
            }
            (Some(true), false) => Mode::Transactional,
            (Some(false), true) => Mode::Express,
            (Some(false), false) => Mode::Recoverable,
        };
        let mut body: Body = match (&entry.text, &entry.raw, &entry.file) {
            (Some(text), None, None) => {
                msmq_formatters::xml::encode(text).map_err(|e| e.to_string())?
            }
            (None, raw, None) => raw.clone().unwrap_or_default().into_bytes().into(),
            (None, None, Some(file)) => read(&self.path.with_file_name("").join(&file.0))?.into(),
            _ => return Err("a message takes one of `text`, `raw` and `file`".into()),
        };
        if let Some(body_type) = entry.body_type {
            body = Body::new(body.bytes().clone(), BodyType(body_type));
        }
        let mut message = Message::new(body).mode(mode);
        message.label = entry.label.as_ref().map(|label| label.0.clone()).unwrap_or_default();
        message.priority = entry.priority.unwrap_or(message.priority);
        message.correlation_id = entry.correlation_id.as_ref().map(|id| id.0);
        message.time_to_be_received = entry.time_to_be_received.map(|time| time.0);
        // Tried here, so that the error has a line.
        let id = msmq_proto::MessageId::from_bytes([0; 20]);
        let sent = msmq_proto::ReceivedMessage::sent_locally(&message, &wanted, id, 0);
        sent.map(|_| message).map_err(|error| error.to_string())
    }
}

impl QueueEntry {
    fn into_queue(self) -> Queue {
        let mut queue = Queue::new(self.name.into_inner().0);
        if self.transactional {
            queue = queue.transactional();
        }
        if self.journal {
            queue = queue.journal();
        }
        if let Some(senders) = self.senders {
            queue = queue.only_senders(senders.into_iter().map(|sid| sid.0));
        }
        queue = self.quota.into_iter().fold(queue, Queue::quota);
        self.rights.iter().fold(queue, |queue, (user, right)| queue.grant(&user.0, *right))
    }
}
