//! One session, in either role: its two halves, and the timers that end it (MS-MQQB 3.1.2).

use std::time::{Duration, Instant};

use super::handshake::Handshake;
use super::history::Position;
use super::packet::{AddressCache, Packet, SessionHeader};
use super::receipts::{Receipts, Stored};
use super::replies::Replies;
use super::window::Window;
use super::{Config, ConnectionError, Due, LaneId, Origin, Output};
use crate::{Address, MessageId};

/// For a handshake, and for a packet that has stopped arriving.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Without a user message. Windows closes after 5 to 10 minutes (MS-MQQB 3.1.6.2).
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// The specification never says how the 16-bit counts wrap, so a connection that we opened is
/// replaced after this many messages, leaving room for the answers to them.
const WORN: u64 = 50_000;
/// How long a worn connection waits for the last answers. What is unanswered goes on the next.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// Read acknowledgments stop at this many unreported recoverable messages, and at twice as many
/// their 16-bit numbers could be mistaken.
const MOST_UNREPORTED: usize = 16_384;

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) origin: Origin,
    /// The outgoing queue for which we opened it.
    pub(super) lane: Option<LaneId>,
    pub(super) handshake: Handshake,
    pub(super) window: Window,
    pub(super) receipts: Receipts,
    pub(super) replies: Replies,
    /// The transactional streams that may be owed an OrderAck.
    pub(super) streams: Vec<StreamWatch>,
    pub(super) destinations: AddressCache,
    /// Our confirmations queue as the peer can reach it, in UTF-16.
    pub(super) confirmations: Vec<u8>,
    /// The queues that it feeds and that are over their budget.
    pub(super) congested: Vec<usize>,
    /// Whether a message waits, unread, for room in its queue.
    pub(super) paused: bool,
    /// When a message came that is left to its sender, and for where. None counts from then on.
    pub(super) refusing: Option<(Instant, String)>,
    /// The bytes that have arrived of an unfinished packet, and its size.
    pub(super) unfinished: Option<(usize, usize)>,
    pub(super) last_heard: Instant,
    pub(super) last_message: Instant,
    opened: Instant,
    worn_since: Option<Instant>,
    /// Set when it is to be closed; with the error, if that is why.
    pub(super) closing: Option<Option<ConnectionError>>,
    /// Whether its driver has been asked to poll it.
    pub(super) woken: bool,
    pub(super) due: Due,
}

#[derive(Debug)]
pub(super) struct StreamWatch {
    pub(super) source: uuid::Uuid,
    pub(super) to: Address,
    pub(super) acked: Option<Position>,
    /// The place among the replies of the last OrderAck.
    pub(super) reply: Option<u64>,
    /// Under slow timing: the Order Ack Send Timer, and when it was first started.
    pub(super) timer: Option<(Instant, Instant)>,
}

impl Connection {
    pub(super) fn new(
        handshake: Handshake,
        origin: Origin,
        lane: Option<LaneId>,
        config: &Config,
        now: Instant,
    ) -> Self {
        Self {
            origin,
            lane,
            handshake,
            window: Window::new(config.window, now),
            receipts: Receipts::new(config.timing, now),
            replies: Replies::default(),
            streams: Vec::new(),
            destinations: AddressCache::default(),
            confirmations: Vec::new(),
            congested: Vec::new(),
            paused: false,
            refusing: None,
            unfinished: None,
            last_heard: now,
            last_message: now,
            opened: now,
            worn_since: None,
            closing: None,
            woken: false,
            due: Due::default(),
        }
    }

    /// Applies what the handshake agreed.
    pub(super) fn open(&mut self) {
        self.window.set_peer(self.handshake.peer_window);
        self.receipts.ack_timeout = self.handshake.ack_timeout();
        self.receipts.stored_timeout = self.handshake.stored_timeout();
    }

    pub(super) fn is_open(&self) -> bool {
        self.handshake.is_done() && self.closing.is_none()
    }

    pub(super) fn close(&mut self, error: Option<ConnectionError>) {
        self.closing.get_or_insert(error);
        self.receipts.hurry();
    }

    #[inline]
    pub(super) fn unfinished_bytes(&self) -> usize {
        self.unfinished.map_or(0, |(received, _)| received)
    }

    pub(super) fn is_worn(&self) -> bool {
        self.window.sent.max(self.receipts.received) >= WORN
            || self.window.unstored() >= MOST_UNREPORTED
    }

    /// Writes the SessionAcks that are due.
    pub(super) fn acknowledge(
        &mut self,
        window: u16,
        is_unsettled: impl Fn(&MessageId) -> bool,
        out: &mut Output,
        now: Instant,
    ) {
        let withhold = self.paused
            || !self.congested.is_empty()
            || self.replies.is_backed_up()
            || self.receipts.unreported() >= MOST_UNREPORTED;
        // A sender that is told "stored" first has let go of the message that the rejection is about.
        let is_held = |stored: Stored| match stored {
            Stored::WhenSettled(id) if is_unsettled(&id) => true,
            _ => self.replies.owes_rejection(),
        };
        while out.has_room()
            && let Some(header) = self.receipts.poll(withhold, is_held, now, &mut self.due)
        {
            let (sent, sent_recoverable) =
                (self.window.sent as u16, self.window.sent_recoverable as u16);
            Packet::SessionAck(SessionHeader { sent, sent_recoverable, window, ..header })
                .encode(&mut out.tail);
        }
    }

    /// Closes the connection if a timer or a limit says so. `awaits_answers` is about its lane.
    pub(super) fn check(&mut self, awaits_answers: bool, now: Instant) {
        if let Err(error) = self.check_peer(now) {
            return self.close(Some(error));
        }
        if let Some((since, queue)) = &self.refusing
            && (!awaits_answers || self.due.passed(*since + DRAIN_TIMEOUT, now))
        {
            return self.close(Some(ConnectionError::NotOurs(queue.clone())));
        }
        self.worn_since =
            (self.origin.dialled && self.is_worn()).then(|| self.worn_since.unwrap_or(now));
        let worn = self.worn_since.is_some_and(|since| {
            !awaits_answers || self.window.all_read() && self.due.passed(since + DRAIN_TIMEOUT, now)
        });
        if worn {
            self.close(None);
        }
    }

    /// Closes it if it has had nothing to do for long. That depends on what has just been reported.
    pub(super) fn check_idle(&mut self, awaits_answers: bool, now: Instant) {
        // A peer that does not count modulo 65536 stalls at the wrap. Once it falls silent, a new
        // connection makes it resend what it still holds.
        let wrapped = self.receipts.received > u16::MAX.into();
        let limit = if wrapped { self.handshake.ack_timeout() / 2 } else { IDLE_TIMEOUT };
        let sending = awaits_answers || !self.window.all_read();
        let receiving = self.paused || self.unfinished.is_some() || self.receipts.has_debts();
        if !sending && !receiving && self.due.passed(self.last_message + limit, now) {
            self.close(None);
        }
    }

    fn check_peer(&mut self, now: Instant) -> Result<(), ConnectionError> {
        if !self.handshake.is_done() && self.due.passed(self.opened + STALL_TIMEOUT, now) {
            return Err(ConnectionError::HandshakeTimeout(STALL_TIMEOUT));
        }
        if self.receipts.unreported() > 2 * MOST_UNREPORTED {
            return Err(ConnectionError::Violation("the peer keeps sending past WindowSize"));
        }
        if self.window.unstored() > 2 * MOST_UNREPORTED || self.replies.bytes() > Replies::LIMIT {
            return Err(ConnectionError::Violation(
                "RecoverableMsgAckFlags never reports ours stored",
            ));
        }
        if self.paused {
            return Ok(());
        }
        if let Some((received, size)) = self.unfinished
            && self.due.passed(self.last_heard + STALL_TIMEOUT, now)
        {
            return Err(ConnectionError::Stalled { received, size });
        }
        // Twice AckTimeout, as Windows allows for direct names (MS-MQQB note 46).
        let patience = 2 * self.handshake.ack_timeout();
        match self.window.waiting_since() {
            Some(since) if self.due.passed(since.max(self.last_heard) + patience, now) => {
                Err(ConnectionError::Silent(patience))
            }
            _ => Ok(()),
        }
    }
}
