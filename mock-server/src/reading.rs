//! The points on which the specifications can be read two ways.

/// A way in which Windows may differ from the mock's default, as far as the specifications tell.
/// A client that is to work with Windows should work under each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Reading {
    /// A connection carries one call at a time.
    NoMultiplexing,
    /// Calls that arrive together run in a random order.
    CallsOutOfOrder,
    /// An empty queue answers a receive that may not wait with `MQ_ERROR_MESSAGE_NOT_FOUND`, and not
    /// with `MQ_ERROR_IO_TIMEOUT`.
    EmptyIsNotFound,
    /// Reading from a deleted queue fails with `MQ_ERROR_QUEUE_NOT_AVAILABLE`, as in
    /// MS-MQDMPR 3.1.7.1.11, and not with `MQ_ERROR_QUEUE_DELETED`.
    DeletedIsNotAvailable,
    /// The hold on a message starts when it is handed out, and not when it was asked for.
    HoldStartsAtDelivery,
    /// Closing a queue does not release the messages held through it. Only their timers do.
    CloseKeepsHolds,
    /// A peek that waits cannot be cancelled, as in MS-MQDMPR 3.1.7.1.14.
    PeeksCannotBeCancelled,
    /// A lookup id's top byte is 7 for a transactional message and 0 for others, as in
    /// MS-MQDMPR 3.1.7.1.9, and not the other way round.
    LookupIdsInverted,
    /// A direct name of a journal or system queue must not hold `;JOURNAL` or the like.
    SuffixNeverInName,
    /// It must.
    SuffixAlwaysInName,
    /// Moving a message of a transactional queue takes an MS DTC transaction.
    MoveNeedsTransaction,
    /// PacketSize counts the headers that follow a message.
    SizeCountsTrailers,
    /// No headers follow a message, as from Windows Server 2003.
    NoTrailers,
    /// The length of an HTTP message's envelope counts bytes, and not characters.
    EnvelopeLengthInBytes,
    /// Asking about an empty queue that nobody has open fails with `MQ_ERROR_QUEUE_NOT_ACTIVE`, and
    /// not with `MQ_ERROR`.
    IdleQueueIsNotActive,
    /// It succeeds.
    IdleQueueAnswers,
    /// Asking about a queue that a receiver has exclusively fails with `MQ_ERROR`, as the server
    /// opens it to answer (MS-MQMR 3.1.4.1).
    ExclusiveQueueIsSilent,
    /// Active public queues are listed by their direct names, and not as `PUBLIC=`.
    ActiveQueuesByDirectName,
    /// Management's values are laid out as by the compiler switch `ms_union`.
    MsUnion,
}

impl Reading {
    /// Every one, for a test to go through.
    pub const ALL: &[Self] = &[
        Self::NoMultiplexing,
        Self::CallsOutOfOrder,
        Self::EmptyIsNotFound,
        Self::DeletedIsNotAvailable,
        Self::HoldStartsAtDelivery,
        Self::CloseKeepsHolds,
        Self::PeeksCannotBeCancelled,
        Self::LookupIdsInverted,
        Self::SuffixNeverInName,
        Self::SuffixAlwaysInName,
        Self::MoveNeedsTransaction,
        Self::SizeCountsTrailers,
        Self::NoTrailers,
        Self::EnvelopeLengthInBytes,
        Self::IdleQueueIsNotActive,
        Self::IdleQueueAnswers,
        Self::ExclusiveQueueIsSilent,
        Self::ActiveQueuesByDirectName,
        Self::MsUnion,
    ];
}

/// The readings that a server plays.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Readings(u32);

impl Readings {
    pub(crate) fn add(&mut self, reading: Reading) {
        self.0 |= 1 << reading as u32;
    }

    pub(crate) fn has(self, reading: Reading) -> bool {
        self.0 & 1 << reading as u32 != 0
    }
}
