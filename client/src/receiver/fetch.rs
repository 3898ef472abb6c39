//! One R_StartReceive, which leaves nothing held however it ends (MS-MQRR 3.1.4.7, 3.1.4.8).

use std::sync::Arc;
use std::time::{Duration, Instant};

use msmq_proto::mqqb::packet::MAX_PACKET_SIZE;
use msmq_proto::rpc::remote_read::{Action, StartReceive, StartReceiveResponse};
use msmq_proto::{Hresult, LookupId, ReceivedMessage};
use msmq_transport::rpc::Pending;
use tokio::sync::OwnedSemaphorePermit;

use super::hold::Hold;
use super::session::{Chore, Session};
use crate::delivery::Claim;
use crate::rpc::Connection;
use crate::{Delivery, Error};

/// A cancellation can overtake its call, which is on another connection, so it is repeated, after
/// pauses that double from this.
const CANCEL_AGAIN: Duration = Duration::from_millis(20);

/// Which message is meant, and how much of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ask {
    pub(super) action: Action,
    pub(super) lookup_id: LookupId,
    pub(super) cursor: u32,
    pub(super) body: bool,
}

impl Ask {
    pub(super) const RECEIVE: Self =
        Self { action: Action::RECEIVE, lookup_id: LookupId(0), cursor: 0, body: true };

    fn takes(&self) -> bool {
        [Action::RECEIVE, Action::LOOKUP_RECEIVE_CURRENT].contains(&self.action)
    }
}

/// A message, with the hold on it unless it was only peeked at.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) message: ReceivedMessage,
    pub(super) hold: Option<Hold>,
}

impl Fetched {
    pub(super) fn into_delivery(self) -> Option<Delivery> {
        Some(Delivery::new(self.message, Claim::Remote(self.hold?)))
    }
}

/// A call in flight. Dropping it cancels the call, and releases a message that wins the race.
#[derive(Debug)]
pub(super) struct Fetch(Option<InFlight>);

#[derive(Debug)]
struct InFlight {
    session: Arc<Session>,
    connection: Connection,
    request: u32,
    takes: bool,
    asked: Instant,
    /// `None` once the answer is lost.
    answer: Option<Pending<StartReceiveResponse>>,
    /// Held by a call that may block.
    turn: Option<OwnedSemaphorePermit>,
}

impl Fetch {
    /// Starts a call that cannot block. Any hold counts from `asked`, which must have passed.
    #[inline]
    pub(super) async fn start(
        session: &Arc<Session>,
        ask: Ask,
        asked: Instant,
    ) -> Result<Self, Error> {
        let connection = session.quick().await?;
        Self::submit(session, connection, session.request_id(), ask, asked, None)
    }

    /// Starts a call that blocks for up to `wait`.
    pub(super) async fn start_waiting(
        session: &Arc<Session>,
        ask: Ask,
        wait: Duration,
        turn: OwnedSemaphorePermit,
    ) -> Result<Self, Error> {
        let request = session.request_id();
        let connection = session.reserve(request).await?;
        Self::submit(session, connection, request, ask, Instant::now(), Some((wait, turn)))
    }

    #[inline]
    fn submit(
        session: &Arc<Session>,
        connection: Connection,
        request: u32,
        ask: Ask,
        asked: Instant,
        blocking: Option<(Duration, OwnedSemaphorePermit)>,
    ) -> Result<Self, Error> {
        let (wait, turn) = blocking.unzip();
        let wait = wait.unwrap_or_default();
        // Acknowledging a message whose body was cut would lose the rest.
        let most = if ask.body { MAX_PACKET_SIZE as u32 } else { 0 };
        let call = StartReceive {
            handle: session.handle,
            lookup_id: ask.lookup_id.0,
            cursor: ask.cursor,
            action: ask.action,
            timeout_ms: wait.as_micros().div_ceil(1000) as u32,
            request_id: request,
            max_body_size: most,
            max_compound_size: most,
        };
        let answer = connection.submit_waiting(&call, wait);
        let answer =
            Some(answer.map_err(|e| session.target.server.error(connection.peer().port(), e))?);
        let (session, takes) = (Arc::clone(session), ask.takes());
        Ok(Self(Some(InFlight { session, connection, request, takes, asked, answer, turn })))
    }

    pub(super) fn flush(&self) {
        self.0.iter().for_each(|call| call.connection.flush());
    }

    /// The message, or `None` if there is none.
    #[inline]
    pub(super) async fn finish(mut self) -> Result<Option<Fetched>, Error> {
        let Some(call) = &mut self.0 else { return Ok(None) };
        let answer = call.answer().await;
        let Some(call) = self.0.take_if(|_| !answer.as_ref().is_err_and(Error::may_have_run))
        else {
            return answer.map(|_| None);
        };
        let InFlight { session, request, takes, asked, turn, .. } = call;
        if turn.is_some() {
            session.wait_over(request);
        }
        let answer = answer.map_err(|error| session.noted(error))?;
        // An empty queue may give either of the first two (MS-MQDMPR 3.1.7.1.11).
        const NO_MESSAGE: [Hresult; 4] = [
            Hresult::IO_TIMEOUT,
            Hresult::MESSAGE_NOT_FOUND,
            Hresult::OPERATION_CANCELLED,
            Hresult::MESSAGE_LOCKED_UNDER_TRANSACTION,
        ];
        if NO_MESSAGE.contains(&answer.result) {
            return Ok(None);
        }
        session.check("reading", answer.result)?;
        let message = ReceivedMessage::pulled(&answer, &mut session.keeper.lock());
        // As written, the server's timer starts with the request, not with the message.
        let hold = takes.then(|| Hold::new(session, request, asked));
        let message = message.map_err(Error::MalformedMessage)?;
        if takes && message.raw_body().len() < message.body_len() {
            return Err(msmq_proto::BodyError::NotFetched.into());
        }
        Ok(Some(Fetched { message, hold }))
    }
}

impl InFlight {
    /// It is cancel-safe, and gives the answer once.
    #[inline]
    async fn answer(&mut self) -> Result<StartReceiveResponse, Error> {
        let Some(pending) = &mut self.answer else { return Err(Error::Closed) };
        let answer = pending.await;
        self.answer = None;
        answer
            .map_err(|error| self.session.target.server.error(self.connection.peer().port(), error))
    }

    async fn abandon(mut self, chore: Chore) {
        let (session, takes) = (&Arc::clone(&chore.session), self.takes);
        let (request, blocks, mut chore) = (self.request, self.turn.is_some(), Some(chore));
        let cancelling = async {
            for round in 0.. {
                session.cancel(request).await;
                // A server may be unable to cancel a peek (MS-MQDMPR 3.1.7.1.14), which holds nothing.
                chore.take_if(|_| !takes && round > 0);
                tokio::time::sleep(CANCEL_AGAIN * (1 << round.min(6))).await;
            }
        };
        let answer = tokio::select! {
            answer = self.answer() => answer,
            () = cancelling, if blocks => return,
        };
        let maybe_held = match answer {
            Ok(answer) => !answer.result.is_failure(),
            Err(Error::Rpc(error)) if !error.may_have_run() => false,
            // Losing one connection of several releases nothing, and ends no wait.
            Err(_) => {
                if blocks {
                    session.cancel(request).await;
                }
                true
            }
        };
        session.wait_over(request);
        if maybe_held && self.takes {
            let _or_by_timer = Hold::new(Arc::clone(session), request, self.asked).release().await;
        }
    }
}

impl Drop for Fetch {
    #[inline]
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            let chore = call.session.chore();
            chore.session.target.runtime.clone().spawn(call.abandon(chore));
        }
    }
}
