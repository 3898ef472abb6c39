//! MSMQ's addresses, messages, codecs and protocol state machines.
//!
//! Nothing here opens a socket or reads a clock: bytes and the time are passed in. Applications
//! use the `msmq` crate, which re-exports what they need.

#![forbid(unsafe_code)]

mod body;
mod hresult;
pub mod rpc;

pub use body::{Body, BodyType};
pub use hresult::Hresult;
