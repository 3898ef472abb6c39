//! What has become of each message, and the promises that this has to keep.

use std::collections::BTreeMap;

use msmq_proto::mqqb::{Confirm, Discard, Outcome, SendFailure, Unconfirmed};
use msmq_proto::{MessageId, Mode, ReceivedMessage};
use uuid::Uuid;

use super::step::Batch;

/// What some run must get to.
pub const NOTABLE: [&str; 9] = [
    "confirmed",
    "transferred",
    "not sent",
    "rejected",
    "unconfirmed",
    "came back after a restart",
    "dropped as a duplicate",
    "dropped as out of order",
    "dropped as expired",
];

#[derive(Debug)]
struct Record {
    id: MessageId,
    batch: Batch,
    /// Whether its sender has had an answer.
    answered: bool,
    succeeded: bool,
    /// The newest failure, which can follow a success.
    failure: Option<SendFailure>,
    /// The life of the server in which it was last admitted.
    admitted: Option<usize>,
    refused: bool,
    expired: bool,
    consumed: bool,
    /// Whether a server that held it has been restarted.
    forgotten: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By application tag.
    records: Vec<Record>,
    tags: BTreeMap<(Uuid, u64), usize>,
    /// Rises when the server loses its memory.
    life: usize,
    /// Of each sender, the last transactional message that was admitted in this life.
    last_ordered: BTreeMap<Uuid, usize>,
    pub seen: BTreeMap<&'static str, usize>,
}

pub fn body(tag: usize, size: usize) -> Vec<u8> {
    vec![tag as u8; size]
}

impl Ledger {
    pub fn next_tag(&self) -> usize {
        self.records.len()
    }

    pub fn submitted(&mut self, id: MessageId, batch: Batch) {
        self.tags.insert((id.source, id.number.into()), self.records.len());
        let (answered, succeeded, failure, admitted, refused, consumed, forgotten) =
            Default::default();
        self.records.push(Record {
            id,
            batch,
            answered,
            succeeded,
            failure,
            admitted,
            refused,
            expired: false,
            consumed,
            forgotten,
        });
    }

    fn record(&mut self, message: &ReceivedMessage) -> &mut Record {
        &mut self.records[message.application_tag() as usize]
    }

    fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn admitted(&mut self, message: &ReceivedMessage) {
        let (tag, life) = (message.application_tag() as usize, self.life);
        let record = self.record(message);
        // An express message goes as recoverable when that is what makes a slow peer answer.
        let promoted = (record.batch.mode, message.mode()) == (Mode::Express, Mode::Recoverable);
        assert!(
            message.id() == record.id
                && (promoted || message.mode() == record.batch.mode)
                && message.raw_body() == body(tag, record.batch.size),
            "changed on its way: {record:#?}"
        );
        let before = record.admitted.replace(life);
        assert!(before != Some(life), "arrived twice: {record:#?}");
        record.check_failure();
        if before.is_some() && !record.consumed {
            self.count("came back after a restart");
        }
        if message.mode() == Mode::Transactional {
            let last = self.last_ordered.insert(message.id().source, tag);
            assert!(last < Some(tag), "arrived out of order: {:#?}", self.records[tag]);
        }
    }

    pub fn discarded(&mut self, message: &ReceivedMessage, why: Discard) {
        self.record(message).refused |= why.class().is_some();
        self.record(message).expired |= why == Discard::Expired;
        self.count(match why {
            Discard::Duplicate => "dropped as a duplicate",
            Discard::OutOfOrder => "dropped as out of order",
            Discard::Expired => "dropped as expired",
            _ => "refused",
        });
    }

    pub fn outcome(&mut self, sender: Uuid, Outcome { ticket, watched, failed }: Outcome) {
        let record = &mut self.records[self.tags[&(sender, ticket)]];
        assert!(watched != record.answered, "a send ends exactly once: {record:#?}");
        record.answered = true;
        record.succeeded |= failed.is_none();
        record.failure = failed.map(|failed| failed.failure);
        record.check_failure();
        let what = match (&record.failure, record.batch.confirm) {
            (None, Confirm::Queued) => {
                assert!(record.admitted.is_some(), "confirmed, and in no queue: {record:#?}");
                "confirmed"
            }
            (None, Confirm::Transferred) => {
                let arrived = record.admitted.is_some() || record.refused;
                assert!(arrived, "reported transferred, and never arrived: {record:#?}");
                "transferred"
            }
            (Some(SendFailure::NotSent(_)), _) => "not sent",
            (Some(SendFailure::Rejected(_)), _) => "rejected",
            (Some(SendFailure::Unconfirmed(_)), _) => "unconfirmed",
        };
        self.count(what);
    }

    pub fn consumed(&mut self, message: &ReceivedMessage) {
        self.record(message).consumed = true;
    }

    /// Notes that a restart has taken a message out of its queue.
    pub fn forgotten(&mut self, message: &ReceivedMessage) {
        self.record(message).forgotten = true;
    }

    /// Notes that the server no longer knows what it has had, and so may take it again.
    pub fn new_life(&mut self) {
        self.life += 1;
        self.last_ordered.clear();
    }

    /// Once all is quiet and the queues are empty: checks that nothing has gone without a word.
    pub fn close(&self) {
        for record in &self.records {
            assert!(record.answered, "a send never ended: {record:#?}");
            // After a timeout the sender carries on, and after any other failure it has let go.
            let handed_back = record.failure.as_ref().is_some_and(|failure| {
                use Unconfirmed::{NoAcknowledgment, NotStored};
                !matches!(failure, SendFailure::Unconfirmed(NoAcknowledgment(_) | NotStored(_)))
            });
            let express = record.batch.mode == Mode::Express && record.forgotten;
            // Only a sender that was promised no more than the transfer may miss a refusal.
            let confirmed = record.succeeded && record.batch.confirm == Confirm::Queued;
            // So may one whose resend has expired when it reaches a restarted inbox, if the refusal is
            // overtaken on another connection. That inbox has handed the message to its own program.
            let refused = record.refused && (!confirmed || record.forgotten && record.expired);
            assert!(record.consumed || handed_back || express || refused, "lost: {record:#?}");
        }
    }

    /// Checks that the messages from `first` on were sent with no failure, and consumed.
    pub fn all_went_well(&self, first: usize) {
        for record in &self.records[first..] {
            let well = record.succeeded && record.failure.is_none() && record.consumed;
            assert!(well, "failed with no fault: {record:#?}");
        }
    }
}

impl Record {
    /// These two failures tell the caller that sending it again makes no duplicate.
    fn check_failure(&self) {
        let denied =
            matches!(self.failure, Some(SendFailure::NotSent(_) | SendFailure::Rejected(_)));
        assert!(!denied || self.admitted.is_none(), "in a queue, and said not to be: {self:#?}");
    }
}
