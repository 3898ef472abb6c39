//! Opening a session, in either role (MS-MQQB 3.1.5.2.3 to 3.1.5.4).

use std::time::Duration;

use bytes::BytesMut;
use uuid::Uuid;

use super::ConnectionError;
use super::packet::{ConnectionParameters, EstablishConnection, Packet};

// The initiator chooses both timeouts, and we choose the shortest allowed (MS-MQQB 2.2.2.1).
const STORED_TIMEOUT_MS: u32 = 500;
const ACK_TIMEOUT_MS: u32 = 20_000;
const LONGEST_TIMEOUT_MS: u32 = 120_000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Awaiting {
    Request,
    Response,
    Parameters,
    ParametersResponse,
    Nothing,
}

#[derive(Debug)]
pub(super) struct Handshake {
    awaiting: Awaiting,
    own: Uuid,
    /// The other side's queue manager.
    pub(super) peer: Uuid,
    /// The session's timeouts, and our window.
    parameters: ConnectionParameters,
    pub(super) peer_window: u16,
    /// Packets to send.
    pub(super) output: BytesMut,
}

impl Handshake {
    pub(super) fn accept(own: Uuid, window: u16) -> Self {
        Self {
            awaiting: Awaiting::Request,
            own,
            peer: Uuid::nil(),
            parameters: ConnectionParameters {
                recoverable_ack_timeout: STORED_TIMEOUT_MS,
                ack_timeout: ACK_TIMEOUT_MS,
                window,
                refused: false,
            },
            peer_window: 0,
            output: BytesMut::new(),
        }
    }

    /// `server` is zero unless the destination is named by its computer's GUID.
    pub(super) fn initiate(own: Uuid, window: u16, server: Uuid, timestamp: u32) -> Self {
        let mut handshake = Self { awaiting: Awaiting::Response, ..Self::accept(own, window) };
        Packet::Establish(EstablishConnection::request(own, server, timestamp))
            .encode(&mut handshake.output);
        handshake
    }

    pub(super) fn is_done(&self) -> bool {
        self.awaiting == Awaiting::Nothing
    }

    pub(super) fn ack_timeout(&self) -> Duration {
        let timeout = self.parameters.ack_timeout.clamp(ACK_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
        Duration::from_millis(timeout.into())
    }

    pub(super) fn stored_timeout(&self) -> Duration {
        Duration::from_millis(
            self.parameters.recoverable_ack_timeout.min(LONGEST_TIMEOUT_MS).into(),
        )
    }

    pub(super) fn handle(&mut self, packet: &Packet<'_>) -> Result<(), ConnectionError> {
        let (refused, next) = match (self.awaiting, *packet) {
            (Awaiting::Request, Packet::Establish(request)) => {
                let response = request.response(self.own);
                Packet::Establish(response).encode(&mut self.output);
                self.peer = request.client;
                (response.refused, Awaiting::Parameters)
            }
            (Awaiting::Response, Packet::Establish(response)) if response.refused => {
                return Err(ConnectionError::Refused);
            }
            (Awaiting::Response, Packet::Establish(response)) => {
                if response.client != self.own {
                    return Err(ConnectionError::Violation("ClientGuid was not echoed"));
                }
                Packet::Parameters(self.parameters).encode(&mut self.output);
                self.peer = response.server;
                (false, Awaiting::ParametersResponse)
            }
            (Awaiting::Parameters, Packet::Parameters(request)) => {
                self.peer_window = request.window;
                self.parameters = ConnectionParameters {
                    window: self.parameters.window,
                    refused: false,
                    ..request
                };
                Packet::Parameters(self.parameters).encode(&mut self.output);
                (false, Awaiting::Nothing)
            }
            (Awaiting::ParametersResponse, Packet::Parameters(response)) => {
                self.peer_window = response.window;
                (response.refused, Awaiting::Nothing)
            }
            _ => return Err(Self::OUT_OF_TURN),
        };
        if refused {
            return Err(ConnectionError::Refused);
        }
        self.awaiting = next;
        Ok(())
    }

    pub(super) const OUT_OF_TURN: ConnectionError = ConnectionError::Violation(
        "the packet's type (BaseHeader.Flags.IN, InternalHeader.Flags.PT) is out of turn",
    );
}
