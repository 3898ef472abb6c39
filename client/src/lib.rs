//! A client for Microsoft Message Queuing, in pure Rust.
//!
//! ```
//! use msmq::{Client, Message};
//! use msmq_mock_server::MockServer;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = MockServer::builder().queue("orders").start().await?;
//! let client = Client::new(server.url())?;
//!
//! let orders = client.sender("orders")?;
//! orders.send(Message::new("two boxes").label("rush")).await?; // Ok means: it is in the queue
//! assert_eq!(server.count("orders")?, 1);
//! # Ok(()) }
//! ```
//!
//! A [`Client`] makes a [`Sender`] for each queue to send to, and an [`Inbox`] for each queue of
//! its own that Windows sends to.

#![forbid(unsafe_code)]

mod client;
mod config;
mod delivery;
mod error;
mod events;
mod host;
mod inbox;
mod sender;

pub use client::{Client, IntoAddress};
pub use config::Builder;
pub use delivery::Delivery;
pub use error::Error;
pub use events::{Event, Events};
pub use inbox::Inbox;
pub use ipnet::IpNet;
pub use msmq_proto::mqqb::{
    Backlog, Confirm, ConnectionError, Discard, NotSent, SendFailure, Unconfirmed,
};
pub use msmq_proto::{
    Acks, Address, AddressError, AddressKind, Body, BodyError, BodyType, Class, Computer,
    InvalidMessage, Message, MessageId, Mode, ParseIdError, QueuePath, ReceivedMessage, Sid,
    Suffix, SystemQueue, Transaction,
};
pub use sender::{Pending, SendError, Sender, Unsettled};
pub use uuid::Uuid;
