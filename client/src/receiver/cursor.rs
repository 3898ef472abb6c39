//! Browsing a queue (MS-MQRR 3.1.4.4, MS-MQDMPR 3.2).

use std::sync::{Arc, Weak};
use std::time::Duration;

use msmq_proto::rpc::remote_read::{Action, CloseCursor, CreateCursor};
use msmq_proto::{Hresult, ReceivedMessage};

use super::fetch::Ask;
use super::link::{Link, Until};
use super::session::Session;
use super::stream::queue_order;
use crate::Error;

/// Goes through a queue from front to back, and removes nothing.
///
/// It keeps its place across a reconnection, and its calls are cancel-safe. It does not see a
/// message that a receiver holds as it passes, or one that a higher priority puts behind it.
#[derive(Debug)]
pub struct Cursor {
    link: Arc<Link>,
    pub(crate) bodies: bool,
    state: tokio::sync::Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The server's cursor, which belongs to one session.
    open: Option<(Weak<Session>, u32)>,
    /// The place of the last message returned.
    last: Option<u64>,
    /// Whether the server's cursor is known to rest on a message that has been dealt with.
    on_last: bool,
    /// Whether it is a new cursor that has yet to pass `last`.
    catching_up: bool,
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
        let (until, this) = (Until::after(wait), &*self);
        this.link.retrying(until, |session| this.advance(session, until)).await
    }

    async fn advance(
        &self,
        session: Arc<Session>,
        until: Until,
    ) -> Result<Option<ReceivedMessage>, Error> {
        let state = &mut *self.state.lock().await;
        let cursor = state.cursor_on(&session).await?;
        let mut block = false;
        loop {
            // After a timeout, a cancellation or a lost answer, look where the cursor is first.
            let on_last = std::mem::take(&mut state.on_last);
            let action = if on_last { Action::PEEK_NEXT } else { Action::PEEK_CURRENT };
            let ask = Ask { action, cursor, body: self.bodies, ..Ask::RECEIVE };
            let peeked = if block {
                session.fetch_waiting(ask, until).await
            } else {
                session.fetch_now(ask).await
            };
            match peeked {
                Ok(Some(fetched)) => {
                    let place = queue_order(&fetched.message);
                    state.on_last = true;
                    if state
                        .last
                        .is_none_or(|last| place > last || place < last && !state.catching_up)
                    {
                        (state.last, state.catching_up) = (Some(place), false);
                        return Ok(Some(fetched.message));
                    }
                }
                Ok(None) if until.left().is_zero() => return Ok(None),
                Ok(None) => block = true,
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
        if let Some((_, cursor)) =
            self.open.as_ref().filter(|(of, _)| of.as_ptr() == Arc::as_ptr(session))
        {
            return Ok(*cursor);
        }
        let created = session.call(&CreateCursor { handle: session.handle }).await?;
        session.check("browsing", created.result)?;
        self.open = Some((Arc::downgrade(session), created.cursor));
        (self.on_last, self.catching_up) = (false, true);
        Ok(created.cursor)
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if let Some((session, cursor)) = self.state.get_mut().open.take()
            && let Some(session) = session.upgrade()
            && let Some((connection, _)) = session.quick_now()
        {
            // If this fails, the cursor goes with the handle.
            let _sent = connection.submit(&CloseCursor { handle: session.handle, cursor });
        }
    }
}
