//! A message that the server keeps locked for us, until our verdict or its timer (MS-MQRR 3.1.4.9).

use std::sync::Arc;
use std::time::Instant;

use msmq_proto::rpc::remote_read::{EndReceive, MoveMessage, Verdict};
use msmq_proto::{Address, Hresult, LookupId, Suffix};

use super::session::Session;
use crate::Error;

/// Dropping it releases the message.
#[derive(Debug)]
pub(crate) struct Hold {
    session: Arc<Session>,
    request: u32,
    asked: Instant,
    ended: bool,
}

impl Hold {
    #[inline]
    pub(super) fn new(session: Arc<Session>, request: u32, asked: Instant) -> Self {
        Self { session, request, asked, ended: false }
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.asked + self.session.target.hold_time
    }

    pub(crate) fn queue(&self) -> &Address {
        &self.session.target.queue
    }

    pub(crate) fn client(&self) -> &crate::Client {
        &self.session.target.client
    }

    /// Whether the server still has it for us, as far as our connections tell.
    #[inline]
    pub(crate) fn is_connected(&self) -> bool {
        !self.session.is_lost() && self.session.is_connected()
    }

    /// Whether the hold still stands, with at least half its time left.
    #[inline]
    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        now < self.asked + self.session.target.hold_time / 2 && self.is_connected()
    }

    #[inline]
    pub(crate) async fn ack(&mut self) -> Result<(), Error> {
        let mut doubt = None;
        // A second try goes on another connection of the group.
        for _ in 0..2 {
            let Ok(connection) = self.session.quick().await else { break };
            // From here a cancelled ack goes ahead: a release must not race it.
            self.ended = true;
            match self.session.target.server.call(&connection, &self.verdict(Verdict::Ack)).await {
                Ok(code) if !code.is_failure() => return Ok(()),
                Ok(code) if doubt.is_none() && !has_ended(code) => {
                    self.ended = false;
                    return self.session.check("acknowledging a message of", code);
                }
                Ok(code) => return Err(doubt.unwrap_or(Error::AckLate(Some(code)))),
                Err(Error::Rpc(error)) if error.may_have_run() => {
                    doubt = Some(Error::AckLost(error))
                }
                Err(error) => drop(self.session.noted(error)),
            }
        }
        self.ended = false;
        Err(doubt.unwrap_or(Error::AckLate(None)))
    }

    /// Succeeds too if the message has gone back by itself.
    pub(crate) async fn release(mut self) -> Result<(), Error> {
        let _chore = self.session.chore();
        let call = self.verdict(Verdict::Nack);
        let mut answer = self.session.call(&call).await;
        if answer.is_err() && !self.session.is_lost() {
            answer = self.session.call(&call).await;
        }
        self.ended = true;
        match answer {
            Ok(code) if has_ended(code) => Ok(()),
            Ok(code) => self.session.check("releasing a message of", code),
            Err(_) if self.session.is_lost() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether a held message can be moved is not specified, so it is released first, with our own
    /// receives held back meanwhile. False if another reader got it in between.
    pub(crate) async fn move_to(
        self,
        lookup_id: LookupId,
        subqueue: Option<&str>,
    ) -> Result<bool, Error> {
        let chore = self.session.chore();
        let to = chore.session.move_target(subqueue).await?;
        chore.session.interrupt_waits().await;
        self.release().await?;
        chore.session.move_message(lookup_id, to).await
    }

    fn verdict(&self, verdict: Verdict) -> EndReceive {
        EndReceive { handle: self.session.handle, verdict, request_id: self.request }
    }
}

/// The answers for a hold that is over (MS-MQRR 3.1.4.9, MS-MQDMPR 3.1.7.1.12).
fn has_ended(code: Hresult) -> bool {
    [
        Hresult::INVALID_HANDLE,
        Hresult::INVALID_PARAMETER,
        Hresult::MESSAGE_NOT_FOUND,
        Hresult::TRANSACTION_SEQUENCE,
    ]
    .contains(&code)
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        if std::mem::replace(&mut self.ended, true) {
            return;
        }
        let (chore, request, asked) = (self.session.chore(), self.request, self.asked);
        // The new hold comes to be only once the task runs: a runtime that is shutting down drops
        // the task at once, and its connections with it.
        self.session.target.runtime.spawn(async move {
            let mut again = Self::new(Arc::clone(&chore.session), request, asked);
            again.ended = true;
            if let Err(error) = again.release().await {
                tracing::warn!(%error, "could not release a message; the server will take it back");
            }
        });
    }
}

impl Session {
    /// The move context of a subqueue of the same queue, or with `None`, of the queue itself.
    pub(super) async fn move_target(&self, subqueue: Option<&str>) -> Result<u64, Error> {
        let suffix = subqueue.map(|name| Suffix::Subqueue(name.to_owned()));
        self.move_context(&self.target.queue.with_suffix(suffix)?).await
    }

    /// R_MoveMessage (MS-MQRR 3.1.4.10). False if the message is gone or held.
    pub(super) async fn move_message(
        &self,
        id: LookupId,
        move_context: u64,
    ) -> Result<bool, Error> {
        for LookupId(lookup_id) in [id, id.other_reading()] {
            let call = MoveMessage {
                handle: self.handle,
                move_context,
                lookup_id,
                transaction_id: [0; 16],
            };
            match self.call(&call).await? {
                Hresult::MESSAGE_NOT_FOUND => {}
                Hresult::MESSAGE_ALREADY_RECEIVED | Hresult::MESSAGE_LOCKED_UNDER_TRANSACTION => {
                    break;
                }
                code => return self.check("moving a message of", code).map(|()| true),
            }
        }
        Ok(false)
    }
}
