//! Tokio drivers for the state machines of `msmq-proto`, shared by the client and the mock server.

#![forbid(unsafe_code)]

pub mod rpc;
