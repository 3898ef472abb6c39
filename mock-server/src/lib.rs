//! An MSMQ queue manager for tests. It speaks the real protocols on loopback, and refuses and
//! discards what stock Windows does, recording why.
//!
//! ```
//! use msmq_mock_server::{Message, MockServer};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), msmq_mock_server::Error> {
//! let server = MockServer::builder().queue("orders").start().await?;
//! // Give `server.url()` to the code under test. Here the test sends by itself:
//! server.put("orders", Message::new("two boxes").label("rush"))?;
//!
//! let arrived = server.wait_for("orders", 1).await?;
//! assert_eq!(arrived[0].label(), "rush");
//! # Ok(()) }
//! ```
//!
//! Queues are named as a client names them: `orders` is private, `.\invoices` is public, and
//! `orders;JOURNAL` and `Deadletter$` are what they are in Windows.

#![forbid(unsafe_code)]

mod binary;
mod builder;
mod directory;
mod engine;
mod error;
mod faults;
mod manager;
mod outgoing;
mod queue;
mod reading;
mod recent;
mod remote;
mod server;
mod start;

pub use binary::Discarded;
pub use builder::Builder;
pub use error::Error;
pub use faults::{Ack, Call, Fault, Protocol};
pub use msmq_proto::mqqb::{AckTiming, Discard};
pub use msmq_proto::{Address, Hresult, Message, MessageId, ReceivedMessage};
pub use queue::{Queue, Right};
pub use reading::Reading;
pub use remote::Refusal;
pub use server::MockServer;
