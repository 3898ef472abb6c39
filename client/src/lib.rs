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
//!
//! let delivery = client.receiver("orders").await?.receive().await?;
//! assert_eq!(delivery.text()?, "two boxes");
//! delivery.ack().await?; // dropped instead: back in the queue
//! # Ok(()) }
//! ```
//!
//! A [`Client`] makes a [`Sender`] for each queue to send to, a [`Receiver`] for each to take
//! from, and an [`Inbox`] for each queue of its own that Windows sends to. Bodies are written with
//! [`xml`], [`binary`] and [`activex`], and read with [`Delivery::decode`] and [`formatters`].

#![forbid(unsafe_code)]

mod client;
mod config;
mod delivery;
mod diagnosis;
#[cfg(feature = "directory")]
mod directory;
mod error;
mod events;
mod host;
mod inbox;
mod listener;
mod management;
mod receiver;
mod request;
mod rpc;
mod sender;
mod server_url;
#[cfg(feature = "store")]
pub mod store;
mod telemetry;
pub mod triggers;

pub use client::{Client, IntoAddress};
pub use config::Builder;
pub use delivery::Delivery;
pub use diagnosis::{Check, Finding, Step};
#[cfg(feature = "directory")]
pub use directory::{
    Directory, DirectoryBuilder, DirectoryError, PublicQueue, Query, QueueSettings, Relation,
};
pub use error::Error;
pub use events::{Event, Events};
pub use inbox::Inbox;
pub use ipnet::IpNet;
pub use listener::{
    Failure, Incoming, Ledger, LedgerResult, Listener, Pace, Peek, Policy, Pull, Running, Source,
    Standing, Then,
};
pub use management::QueueInfo;
pub use msmq_formatters::{self as formatters, activex, binary, xml};
pub use msmq_proto::mqqb::{
    Backlog, Confirm, ConnectionError, Discard, NotSent, SendFailure, Unconfirmed,
};
pub use msmq_proto::{
    Acks, Address, AddressError, AddressKind, Body, BodyError, BodyType, Class, Computer, Hresult,
    InvalidMessage, LookupId, Message, MessageId, Mode, ParseIdError, QueuePath, ReceivedMessage,
    Sid, Suffix, SystemQueue, Transaction,
};
pub use receiver::{By, Cursor, Deliveries, OpenReceiver, Receiver};
pub use request::Requester;
pub use rpc::{Authentication, RpcError};
pub use sender::{Pending, SendError, Sender, Unsettled};
pub use uuid::Uuid;
