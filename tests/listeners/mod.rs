//! Listeners, the failure policy, request and reply, and triggers, against the mock.

mod batches;
mod handlers;
mod kills;
mod observing;
mod policy;
mod pull;
mod requests;
mod triggers;

use std::future::{Ready, ready};
use std::time::Duration;

use msmq::{Error, Event, Events, Failure, Incoming, Listener, Policy, Then};
use msmq_mock_server::{Fault, Protocol};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::rig::*;

type Handled = Ready<Result<(), Failure>>;

/// The default policy, with no time spent between attempts.
fn quick() -> Policy {
    Policy::default().backoff(Duration::from_millis(1), Duration::from_millis(1))
}

/// What handlers have told the test, in order.
struct Log<T>(UnboundedReceiver<T>);

fn log<T>() -> (UnboundedSender<T>, Log<T>) {
    let (tell, told) = unbounded_channel();
    (tell, Log(told))
}

impl<T> Log<T> {
    async fn next(&mut self) -> T {
        soon(self.0.recv()).await.unwrap()
    }

    async fn take(&mut self, count: usize) -> Vec<T> {
        let mut all = Vec::new();
        while all.len() < count {
            all.push(self.next().await);
        }
        all
    }

    fn so_far(&mut self) -> Vec<T> {
        std::iter::from_fn(|| self.0.try_recv().ok()).collect()
    }
}

/// A handler that logs each call's number, and always fails for those in `bad`.
fn failing_for(
    bad: &'static [usize],
) -> (impl Fn(Incoming) -> Handled + Clone + use<>, Log<usize>) {
    let (tell, told) = log();
    let handler = move |message: Incoming| {
        let _after_the_test = tell.send(number(&message));
        ready(if bad.contains(&number(&message)) { Err("bad".into()) } else { Ok(()) })
    };
    (handler, told)
}

/// The next event that is `wanted`.
async fn event(events: &mut Events, wanted: impl Fn(&Event) -> bool) -> Event {
    loop {
        let event = soon(events.next()).await.unwrap();
        if wanted(&event) {
            return event;
        }
    }
}

fn sorted<T: Ord>(mut all: Vec<T>) -> Vec<T> {
    all.sort();
    all
}

/// A client with the inbox `q`, and another's sender to it.
fn with_inbox() -> (msmq::Client, msmq::Sender) {
    let client = listener().build().unwrap();
    let other = msmq::Client::builder().server("127.0.0.1");
    let other = other.port(client.local_addr().unwrap().port()).build().unwrap();
    (client, other.sender("q").unwrap())
}
