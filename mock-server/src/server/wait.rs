//! Waiting for the mock to come to a state, and saying what it came to in its place.

use std::fmt::Write;

use msmq_proto::ReceivedMessage;
use msmq_proto::mqqb::Endpoint;

use super::{look, outgoing_count};
use crate::engine::Contents;
use crate::manager::Manager;
use crate::{Discarded, Error, MockServer};

impl MockServer {
    /// Waits until a queue has at least `count` messages, and returns them all.
    pub async fn wait_for(&self, queue: &str, count: usize) -> Result<Vec<ReceivedMessage>, Error> {
        let enough = |contents: &Contents| (contents.len() >= count).then(|| contents.messages());
        let wanted = || format!("{count} messages in `{queue}`");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, enough)).await
    }

    /// Waits until a queue is empty.
    pub async fn wait_until_empty(&self, queue: &str) -> Result<(), Error> {
        let empty = |contents: &Contents| (contents.len() == 0).then_some(());
        let wanted = || format!("`{queue}` to be empty");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, empty)).await
    }

    /// Waits until receivers hold exactly `count` of a queue's messages.
    pub async fn wait_for_held(&self, queue: &str, count: usize) -> Result<(), Error> {
        let exact = |contents: &Contents| (contents.held.len() == count).then_some(());
        let wanted = || format!("{count} held messages in `{queue}`");
        self.wait(wanted, Some(queue), |endpoint| look(endpoint, queue, exact)).await
    }

    /// Waits until exactly `count` calls are waiting for a message of a queue.
    pub async fn wait_for_receivers(&self, queue: &str, count: usize) -> Result<(), Error> {
        let exact = |endpoint: &mut Endpoint<Manager>| {
            let id = endpoint.host.queue(queue)?;
            Ok((endpoint.host.remote.waiting(id) == count).then_some(()))
        };
        self.wait(|| format!("{count} calls waiting on `{queue}`"), Some(queue), exact).await
    }

    /// Waits until at least `count` messages have been discarded, and returns the record.
    pub async fn wait_for_discards(&self, count: usize) -> Result<Vec<Discarded>, Error> {
        let enough =
            |e: &mut Endpoint<Manager>| Ok((e.host.binary.discards.total >= count).then_some(()));
        self.wait(|| format!("{count} discards"), None, enough).await?;
        Ok(self.discards())
    }

    /// Waits until the other side has stored everything that was forwarded.
    pub async fn wait_until_forwarded(&self) -> Result<(), Error> {
        let empty = |endpoint: &mut _| Ok((outgoing_count(endpoint) == 0).then_some(()));
        self.wait(|| "the outgoing queues to be empty".to_owned(), None, empty).await
    }

    /// Tries `check` after every change, until it gives a value or the wait limit is reached.
    pub(super) async fn wait<T>(
        &self,
        wanted: impl FnOnce() -> String,
        queue: Option<&str>,
        mut check: impl FnMut(&mut Endpoint<Manager>) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        if let Some(found) = self.with(&mut check)? {
            return Ok(found);
        }
        let changes = self.with(|endpoint| endpoint.host.changes.clone());
        // The timer is the server's, so that the caller needs no particular executor.
        let mut limit = std::pin::pin!({
            let _runtime = self.node.runtime().enter();
            tokio::time::sleep(self.wait_limit)
        });
        loop {
            let changed = changes.notified();
            let found = self.with(|endpoint| {
                endpoint.host.watched = true;
                check(endpoint)
            });
            if let Some(found) = found? {
                return Ok(found);
            }
            tokio::select! {
                () = changed => {}
                () = &mut limit => break,
            }
        }
        Err(Error::Timeout {
            waited: self.wait_limit,
            wanted: wanted(),
            seen: self.describe(queue),
        })
    }

    /// What a failed wait shows.
    fn describe(&self, queue: Option<&str>) -> String {
        fn list(text: &mut String, title: &str, lines: Vec<String>) {
            const SHOWN: usize = 10;
            let _infallible = write!(text, "\n{title}: {}", lines.len());
            lines.iter().take(SHOWN).for_each(|line| text.extend(["\n  ", line]));
        }
        let debug =
            |messages: Vec<ReceivedMessage>| messages.iter().map(|m| format!("{m:?}")).collect();
        let mut text = String::new();
        if let Some(messages) = queue.and_then(|queue| self.messages(queue).ok()) {
            list(&mut text, "in the queue", debug(messages));
        }
        list(&mut text, "discarded", self.discards().iter().map(Discarded::to_string).collect());
        list(&mut text, "acknowledgments with no way back", debug(self.stranded_acks()));
        list(
            &mut text,
            "refused calls",
            self.refusals().iter().map(|r| format!("{r:?}")).collect(),
        );
        let (faults, lost) = self.with(|e| (e.host.faults.injected.clone(), e.host.lost));
        list(&mut text, "faults injected", faults.iter().map(|f| format!("{f:?}")).collect());
        if lost > 0 {
            text.push_str(&format!("\nexpress messages lost in stops: {lost}"));
        }
        if self.network.is_down() {
            text.push_str("\nthe server is stopped");
        }
        text
    }
}
