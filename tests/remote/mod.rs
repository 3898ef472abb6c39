//! Remote read and management, against the mock over real sockets.

mod access;
mod faults;
mod impacket;
mod management;
mod moving;
mod packets;
mod receiving;
mod relay;
mod searching;
mod stream;

use std::time::Duration;

use msmq::{Builder, Client, Delivery, Message, Receiver};
use msmq_mock_server::Reading;

use crate::rig::*;
