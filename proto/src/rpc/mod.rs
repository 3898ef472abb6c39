//! Connection-oriented DCE/RPC (C706 chapter 12, as amended by MS-RPCE) for both roles, and the
//! interfaces that MSMQ offers over it.
//!
//! A client runs a [`Handshake`] and gets a [`ClientConnection`]; a server keeps a
//! [`ServerConnection`] for each stream. Each takes received bytes in `handle_input`, and offers
//! bytes to send in its [`Output`]. A method is a struct of its arguments that implements [`Call`].

mod auth;
mod bind;
mod call;
mod channel;
mod client;
mod credentials;
mod error;
mod group;
mod handshake;
pub mod ndr;
mod ntlm;
mod pdu;
mod server;
mod stubs;
#[cfg(test)]
mod tests;
mod verification;

pub use auth::{AuthError, AuthLevel, AuthType, Initiator, Sealer, Step};
pub use call::{Call, ContextHandle, Fault, Interface};
pub use channel::Output;
pub use client::{Answer, ClientConnection, ClientLimits, Outcome, Unanswered};
pub use credentials::{Credentials, UserName};
pub use error::{BindRejection, Error};
pub use group::{GroupId, Groups};
pub use handshake::{Binding, Handshake};
pub use ntlm::NtlmInitiator;
pub use server::{CallId, Host, Request, ServerConfig, ServerConnection};
pub use stubs::queue_format::{QueueFormat, QueueId};
pub use stubs::{endpoint_mapper, management, remote_read};
