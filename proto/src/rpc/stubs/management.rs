//! The qmmgmt interface (MS-MQMR 3.1.4), as far as it reads.

use uuid::uuid;

pub use super::variant::{UnionLayout, Variant};
use super::variant::{decode_all, encode_all};
use crate::Hresult;
use crate::rpc::ndr::{DecodeError, Ndr, Reader, Writer, invalid};
use crate::rpc::{Call, Interface, QueueFormat};

/// qmmgmt 1.0 (MS-MQMR 1.9). It has no fixed port.
pub const INTERFACE: Interface = Interface::new(uuid!("41208ee0-e970-11d1-9b9e-00e02c064c39"), 1);

/// The properties of [`Object::Machine`] (MS-MQMR 2.2.3.1).
pub mod machine {
    /// The format names of the queues that are open or hold messages: strings.
    pub const ACTIVE_QUEUES: u32 = 1;
    /// The path names of all private queues: strings.
    pub const PRIVATE_QUEUES: u32 = 2;
    /// The directory server in use: a string.
    pub const DIRECTORY_SERVER: u32 = 3;
    /// `CONNECTED` or `DISCONNECTED`.
    pub const CONNECTED: u32 = 4;
    /// The versions of the system and of MSMQ: a string.
    pub const TYPE: u32 = 5;
    /// The bytes in all queues: a 64-bit number.
    pub const BYTES_IN_ALL_QUEUES: u32 = 6;
}

/// The properties of [`Object::Queue`] that apply to local queues (MS-MQMR 2.2.3.2).
pub mod queue {
    /// The path name: a string.
    pub const PATH_NAME: u32 = 1;
    /// The format name: a string.
    pub const FORMAT_NAME: u32 = 2;
    /// `PUBLIC`, `PRIVATE`, `MACHINE` and so on.
    pub const TYPE: u32 = 3;
    /// `LOCAL` or `REMOTE`.
    pub const LOCATION: u32 = 4;
    /// Whether it is transactional: `YES`, `NO` or `UNKNOWN`.
    pub const TRANSACTIONAL: u32 = 5;
    /// Whether it belongs to another messaging system: `YES`, `NO` or `UNKNOWN`.
    pub const FOREIGN: u32 = 6;
    /// The number of messages.
    pub const MESSAGE_COUNT: u32 = 7;
    /// Their bytes.
    pub const BYTES: u32 = 8;
    /// The number of messages in the journal.
    pub const JOURNAL_MESSAGE_COUNT: u32 = 9;
    /// Their bytes.
    pub const JOURNAL_BYTES: u32 = 10;
    /// The state of the connection: a string.
    pub const STATE: u32 = 11;
    /// The number of subqueues.
    pub const SUBQUEUE_COUNT: u32 = 26;
    /// Their names: strings.
    pub const SUBQUEUE_NAMES: u32 = 27;
}

/// What is asked about (`MGMT_OBJECT`, MS-MQMR 2.2.1.2).
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Object {
    /// The queue manager.
    Machine,
    /// A queue.
    Queue(QueueFormat),
    /// A session, which no server answers for.
    Session,
}

impl Ndr for Object {
    fn encode(&self, out: &mut Writer<'_>) {
        // The type, then the union's copy of it.
        match self {
            Self::Machine => out.put(&1u16).put(&1u16).put(&0u32),
            Self::Queue(queue) => out.put(&2u16).put(&2u16).pointer(true).put(queue),
            Self::Session => out.put(&3u16).put(&3u16).put(&0u32),
        };
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match (input.get::<u16>()?, input.get::<u16>()?, input.pointer()?) {
            (1, 1, _) => Ok(Self::Machine),
            (2, 2, true) => input.get().map(Self::Queue),
            (3, 3, _) => Ok(Self::Session),
            _ => invalid("pObjectFormat", "names no machine, queue or session"),
        }
    }
}

/// `R_QMMgmtGetInfo` (MS-MQMR 3.1.4.1).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GetInfo {
    /// What is asked about.
    pub object: Object,
    /// From 1 to 128 ids out of [`machine`] or [`queue`]. Each is sent with a `VT_NULL` value.
    pub properties: Vec<u32>,
}

impl Call for GetInfo {
    const INTERFACE: Interface = INTERFACE;
    const OPNUM: u16 = 0;
    /// With its last `VT_NULL` padded, the request is right under either [`UnionLayout`].
    const PAD_TO: usize = 8;
    type Response = GetInfoResponse;
}

impl Ndr for GetInfo {
    fn encode(&self, out: &mut Writer<'_>) {
        let count = self.properties.len();
        out.put(&self.object).count(count).array(&self.properties);
        encode_all(&vec![Variant::Null; count], UnionLayout::Idl, out);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (object, count @ 1..=128) = (input.get()?, input.count()?) else {
            return invalid("cp", "is out of range");
        };
        input.same_count("cp", count)?;
        let properties = input.repeat(count, Reader::get)?;
        input.same_count("cp", count)?;
        decode_all(input, count, UnionLayout::Idl, 0)?;
        Ok(Self { object, properties })
    }
}

/// The answer to [`GetInfo`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GetInfoResponse {
    /// One for each property asked for, even after a failure.
    pub values: Vec<Variant>,
    /// Whether the call succeeded.
    pub result: Hresult,
    /// How the values are encoded. Decoding finds it out.
    pub layout: UnionLayout,
}

impl Ndr for GetInfoResponse {
    fn encode(&self, out: &mut Writer<'_>) {
        encode_all(&self.values, self.layout, out);
        out.put(&self.result);
    }

    /// Takes the layout that uses the stub up exactly, and prefers the IDL's.
    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let count = input.count()?;
        let attempt = |layout| {
            let mut rest = input.clone();
            let values = decode_all(&mut rest, count, layout, 0)?;
            Ok((Self { values, result: rest.get()?, layout }, rest))
        };
        let exact = |(_, rest): &(Self, Reader<'_>)| rest.rest().is_empty();
        let mut decoded: Result<_, DecodeError> = attempt(UnionLayout::Idl);
        if !decoded.as_ref().is_ok_and(exact) {
            decoded = attempt(UnionLayout::MsUnion).ok().filter(exact).map_or(decoded, Ok);
        }
        let (response, rest) = decoded?;
        *input = rest;
        Ok(response)
    }
}
