//! Browsing a queue (MS-MQRR 3.1.4.4, MS-MQDMPR 3.2).

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use msmq_proto::rpc::remote_read::{Action, CloseCursor, CreateCursor};
use msmq_proto::{Hresult, ReceivedMessage};

use super::fetch::{Ask, Fetched};
use super::link::{Link, Until};
use super::round::{LARGEST_ROUND, Round, queue_order};
use super::session::Session;
use crate::Error;

/// The messages in a row that are fetched one by one, before a cursor starts to read ahead.
const WARM_UP: usize = 8;

/// Goes through a queue from front to back, and removes nothing.
///
/// It keeps its place across a reconnection, and its calls are cancel-safe. It does not see a
/// message that a receiver holds as it passes, or one that a higher priority puts behind it. In a
/// long queue it reads ahead, by about a quarter of a second at the caller's pace.
pub struct Cursor {
    link: Arc<Link>,
    pub(crate) bodies: bool,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<Open>,
    /// The place of the last message that was found.
    last: Option<u64>,
    /// Whether the server's cursor is known to rest on a message that has been dealt with.
    on_last: bool,
    /// Whether it is a new cursor that has yet to pass `last`.
    catching_up: bool,
    /// What has been found and not yet returned, and whether that was with bodies.
    ready: (VecDeque<ReceivedMessage>, bool),
    /// The messages since the cursor was last at the end.
    streak: usize,
    /// The next round's size, and when the last ended with how many; `None` at the end of the queue.
    pace: Option<(usize, (Instant, usize))>,
    /// Kept here, so that a cancelled call loses none of its answers.
    round: Option<Ahead>,
    /// Set once a round has gone wrong.
    one_by_one: bool,
}

/// The server's cursor, which belongs to one session.
struct Open {
    session: Weak<Session>,
    cursor: u32,
}

struct Ahead {
    calls: usize,
    bodies: bool,
    answers: BoxFuture<'static, Result<Vec<Fetched>, Error>>,
}

impl Cursor {
    pub(super) fn new(link: Arc<Link>, bodies: bool) -> Self {
        Self { link, bodies, state: tokio::sync::Mutex::default() }
    }

    /// Fetches every property but the body, whose size is still given.
    #[must_use]
    pub fn without_bodies(mut self) -> Self {
        self.bodies = false;
        self
    }

    /// The next message, or `None` at the end of the queue. A later call finds later arrivals.
    pub async fn next(&mut self) -> Result<Option<ReceivedMessage>, Error> {
        self.next_timeout(Duration::ZERO).await
    }

    /// The next message, waiting up to `wait` for one. `Duration::MAX` waits for ever.
    pub async fn next_timeout(&mut self, wait: Duration) -> Result<Option<ReceivedMessage>, Error> {
        if self.state.get_mut().ready.0.is_empty() {
            let (until, this) = (Until::after(wait), &*self);
            Box::pin(this.link.retrying(until, |session| this.refill(session, until))).await?;
        }
        Ok(self.state.get_mut().ready.0.pop_front())
    }

    /// Whether the message that was returned last came with its body.
    pub(crate) fn gave_body(&mut self) -> bool {
        self.state.get_mut().ready.1
    }

    async fn refill(&self, session: Arc<Session>, until: Until) -> Result<(), Error> {
        let (state, mut block) = (&mut *self.state.lock().await, false);
        loop {
            state.finish_round().await?;
            if !state.ready.0.is_empty() {
                return Ok(());
            }
            let cursor = state.cursor_on(&session).await?;
            // After a timeout, a cancellation or a lost answer, look where the cursor is first.
            let on_last = std::mem::take(&mut state.on_last);
            let action = if on_last { Action::PEEK_NEXT } else { Action::PEEK_CURRENT };
            let ask = Ask { action, cursor, body: self.bodies, ..Ask::RECEIVE };
            if on_last && let calls @ 2.. = state.round_size() {
                let session = Arc::clone(&session);
                let round = async move { Round::start(&session, ask, calls).await?.finish().await };
                state.round = Some(Ahead { calls, bodies: ask.body, answers: Box::pin(round) });
                continue;
            }
            let peeked = if block {
                session.fetch_waiting(ask, until).await
            } else {
                session.fetch_now(ask).await
            };
            match peeked {
                Ok(Some(fetched)) => state.found(vec![fetched], ask.body),
                Ok(None) => {
                    (state.streak, state.pace, block) = (0, None, true);
                    if until.left().is_zero() {
                        return Ok(());
                    }
                }
                Err(error) => match error.hresult() {
                    Some(Hresult::MESSAGE_ALREADY_RECEIVED) if !on_last => state.on_last = true,
                    Some(Hresult::ILLEGAL_CURSOR_ACTION) if on_last => {}
                    _ => return Err(error),
                },
            }
        }
    }
}

impl State {
    async fn cursor_on(&mut self, session: &Arc<Session>) -> Result<u32, Error> {
        if let Some(open) = &self.open
            && open.session.as_ptr() == Arc::as_ptr(session)
        {
            return Ok(open.cursor);
        }
        let created = session.call(&CreateCursor { handle: session.handle }).await?;
        session.check("browsing", created.result)?;
        self.open = Some(Open { session: Arc::downgrade(session), cursor: created.cursor });
        (self.on_last, self.catching_up) = (false, true);
        Ok(created.cursor)
    }

    fn round_size(&self) -> usize {
        let pace = self.pace.filter(|_| self.streak >= WARM_UP && !self.one_by_one);
        pace.map_or(0, |(size, taken)| size.min(Round::paced_size(taken)).min(LARGEST_ROUND))
    }

    /// No specification says that calls on one cursor may overlap. Each moves it by one, so it has
    /// skipped nothing if they all bring different messages. If not, a new cursor finds the place.
    async fn finish_round(&mut self) -> Result<(), Error> {
        let Some(Ahead { calls, bodies, answers }) = &mut self.round else { return Ok(()) };
        let (calls, bodies, answers) = (*calls, *bodies, answers.await);
        self.round = None;
        let rise = |found: &[Fetched]| {
            found.is_sorted_by(|a, b| queue_order(&a.message) < queue_order(&b.message))
        };
        match answers {
            Ok(found) if rise(&found) => {
                let at_end = found.len() < calls;
                self.found(found, bodies);
                if at_end {
                    (self.on_last, self.streak) = (false, 0);
                }
            }
            Err(error) if error.is_transient() => {
                self.open = None;
                return Err(error);
            }
            _ => (self.open, self.one_by_one) = (None, true),
        }
        Ok(())
    }

    fn found(&mut self, found: Vec<Fetched>, bodies: bool) {
        self.pace = Some((Round::next_size(&found), (Instant::now(), found.len())));
        (self.on_last, self.ready.1) = (true, bodies);
        self.streak += found.len();
        for Fetched { message, .. } in found {
            let place = queue_order(&message);
            if self.last.is_none_or(|last| place > last || place < last && !self.catching_up) {
                (self.last, self.catching_up) = (Some(place), false);
                self.ready.0.push_back(message);
            }
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(session) = self.session.upgrade()
            && let Some((connection, _)) = session.quick_now()
        {
            // If this fails, the cursor goes with the handle.
            let close = CloseCursor { handle: session.handle, cursor: self.cursor };
            let _sent = connection.submit(&close);
        }
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cursor({})", self.link.target.queue)
    }
}
