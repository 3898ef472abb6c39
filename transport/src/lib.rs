//! Tokio drivers for the state machines of `msmq-proto`, shared by the client and the mock server.

#![forbid(unsafe_code)]

mod listen;
pub mod mqqb;
pub mod rpc;
#[cfg(feature = "signal")]
mod signal;

pub use listen::{accept, bind, reserve};
#[cfg(feature = "signal")]
pub use signal::stop_signal;
