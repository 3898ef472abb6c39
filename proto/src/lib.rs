//! MSMQ's addresses, messages, codecs and protocol state machines.
//!
//! Nothing here opens a socket or reads a clock: bytes and the time are passed in. Applications
//! use the `msmq` crate, which re-exports what they need.

#![forbid(unsafe_code)]

mod address;
mod body;
pub mod directory;
mod hresult;
mod message;
pub mod mqqb;
pub mod rpc;
mod shown;
mod utf16;

pub use address::{Address, AddressError, AddressKind, Computer, QueuePath, Suffix, SystemQueue};
pub use body::{Body, BodyType};
pub use hresult::Hresult;
pub use message::{
    Acks, BodyError, Class, InvalidMessage, LookupId, Message, MessageId, Mode, ParseIdError,
    ReceivedMessage, Sid, Transaction,
};
#[doc(hidden)]
pub use shown::shown_up_to;
