//! Counters and histograms. Without the feature `metrics`, every function here is empty.

#![cfg_attr(not(feature = "metrics"), allow(unused_variables))]

use std::time::Instant;

use msmq_proto::Address;

/// Counts messages that a sender has accepted.
#[inline]
pub(crate) fn submitted(queue: &Address, count: usize) {
    #[cfg(feature = "metrics")]
    metrics::counter!("msmq_submitted_total", "queue" => queue.to_string()).increment(count as u64);
}

/// Counts a message that was not sent, was rejected or is unconfirmed.
#[inline]
pub(crate) fn send_failed(queue: &Address) {
    #[cfg(feature = "metrics")]
    metrics::counter!("msmq_send_failures_total", "queue" => queue.to_string()).increment(1);
}

/// Counts a delivery under `name`.
#[inline]
pub(crate) fn delivery(name: &'static str, delivery: &crate::Delivery) {
    #[cfg(feature = "metrics")]
    metrics::counter!(name, "queue" => delivery.queue_name()).increment(1);
}

/// Times a call of a handler. `succeeded` is `None` if it was cancelled through no fault of its own.
#[inline]
pub(crate) fn handled(queue: &Address, started: Instant, succeeded: Option<bool>) {
    #[cfg(feature = "metrics")]
    {
        let outcome = succeeded.map_or("cancelled", |ok| if ok { "ok" } else { "failed" });
        let labels = [("queue", queue.to_string()), ("outcome", outcome.to_owned())];
        metrics::counter!("msmq_handler_calls_total", &labels).increment(1);
        metrics::histogram!("msmq_handler_seconds", &labels).record(started.elapsed());
    }
}

/// Counts what became of a message that had used up its attempts.
#[inline]
pub(crate) fn gave_up(queue: &Address, outcome: &'static str) {
    #[cfg(feature = "metrics")]
    metrics::counter!("msmq_given_up_total", "queue" => queue.to_string(), "outcome" => outcome)
        .increment(1);
}

/// Times a request that was answered.
#[inline]
pub(crate) fn answered(replies: &Address, started: Instant) {
    #[cfg(feature = "metrics")]
    metrics::histogram!("msmq_request_seconds", "queue" => replies.to_string())
        .record(started.elapsed());
}
