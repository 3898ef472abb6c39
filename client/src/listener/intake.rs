//! Taking messages from the queue, at the listener's pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, sleep_until, timeout};

use super::notes::Notes;
use super::source::may_pass;
use super::{Opened, Queue, Scan};
use crate::receiver::Until;
use crate::{By, Deliveries, Delivery, Error};

/// When a listener takes messages from its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// As they arrive, fetching ahead about as many as are handled in a quarter of a second. This
    /// is much the fastest.
    AsTheyArrive,
    /// One at a time, when a caller or a handler is ready for it.
    OnDemand,
    /// One poll in each interval, for one message or one batch.
    Every(Duration),
}

/// Spaces polls out.
#[derive(Debug)]
pub(super) struct Ticker {
    interval: Duration,
    next: Until,
}

impl Ticker {
    pub(super) fn of(pace: Pace) -> Option<Self> {
        let Pace::Every(interval) = pace else { return None };
        Some(Self { interval, next: Until::after(Duration::ZERO) })
    }

    /// Waits for the next poll to be due. False if `until` comes first.
    pub(super) async fn tick(&mut self, until: Until) -> bool {
        let (next, left) = (self.next.left(), until.left());
        sleep(next.min(left)).await;
        if next <= left {
            self.next = Until::after(self.interval.max(Duration::from_millis(1)));
        }
        next <= left
    }
}

pub(super) fn is_worth_another_poll<T>(last: &Result<Option<T>, Error>) -> bool {
    last.as_ref().map_or_else(may_pass, Option::is_none)
}

#[derive(Debug)]
pub(super) struct Intake {
    queue: Arc<Queue>,
    pace: Pace,
    next_poll: Option<Ticker>,
    opened: Option<Opened>,
    stream: Option<Deliveries>,
    /// Stands in for the stream while there are messages to pass by.
    scan: Option<Scan>,
}

impl Intake {
    pub(super) fn new(queue: Arc<Queue>, pace: Pace) -> Self {
        Self { queue, pace, next_poll: Ticker::of(pace), opened: None, stream: None, scan: None }
    }

    /// The next message for a caller, waiting up to `wait`. A call that times out or is cancelled
    /// leaves no receive behind to take a message that nobody wants.
    pub(super) async fn for_caller(&mut self, wait: Duration) -> Result<Option<Delivery>, Error> {
        if let Some(delivery) = self.at_hand() {
            return delivery.map(Some);
        }
        let (until, stream) = (Until::after(wait), self.stream.take());
        let opened = self.queue.open(wait).await?;
        match (&mut self.next_poll, &opened) {
            (Some(ticker), _) => {
                let mut last = Ok(None);
                while is_worth_another_poll(&last) && ticker.tick(until).await {
                    last = opened.receive(Duration::ZERO).await;
                }
                last
            }
            (None, Opened::Remote(receiver)) if self.pace == Pace::AsTheyArrive => {
                let mut stream = stream.unwrap_or_else(|| receiver.deliveries());
                if let Ok(delivery) = timeout(until.left(), stream.next()).await {
                    self.stream = Some(stream);
                    return delivery.transpose();
                }
                drop(stream);
                receiver.try_receive().await
            }
            _ => opened.receive(until.left()).await,
        }
    }

    /// The next message for a handler. With `first`, it is the first of a batch or the only one, and
    /// waits for its poll. With `in_order`, none that was released is overtaken.
    #[inline]
    pub(super) async fn for_handler(
        &mut self,
        notes: &Notes,
        wait: Duration,
        first: bool,
        in_order: bool,
    ) -> Result<Option<Delivery>, Error> {
        let course = notes.course();
        if course.pause_until.is_none()
            && course.skip_until.is_none()
            && let Some(delivery) = self.at_hand()
        {
            return delivery.map(Some);
        }
        Box::pin(self.wait_for(notes, Until::after(wait), first, in_order)).await
    }

    /// A message that has been fetched ahead.
    #[inline]
    fn at_hand(&mut self) -> Option<Result<Delivery, Error>> {
        match (&mut self.stream, &self.opened) {
            (Some(stream), _) => stream.next().now_or_never()?,
            (None, Some(Opened::Inbox(inbox))) if self.next_poll.is_none() => {
                inbox.try_receive().transpose()
            }
            _ => None,
        }
    }

    async fn wait_for(
        &mut self,
        notes: &Notes,
        until: Until,
        first: bool,
        in_order: bool,
    ) -> Result<Option<Delivery>, Error> {
        let opened = match &self.opened {
            Some(opened) => opened.clone(),
            None => self.opened.insert(self.queue.open(Duration::MAX).await?).clone(),
        };
        if in_order {
            self.scan = None;
        }
        loop {
            let pausing = notes.pausing.notified();
            match notes.course().pause_until {
                Some(_) if !first => return Ok(None),
                Some(end) => {
                    self.stream = None;
                    sleep_until(end.into()).await;
                    continue;
                }
                None => {}
            }
            let mut wait = until.left();
            if let Some(ticker) = &mut self.next_poll {
                wait = Duration::ZERO;
                if first {
                    ticker.tick(until).await;
                }
            }
            let taken = tokio::select! {
                taken = self.take(&opened, notes, wait) => taken,
                () = pausing => continue,
            };
            match taken {
                // It goes back, and the scan passes it by. An inbox cannot be scanned.
                Ok(Some(found)) if found.deadline().is_some() && notes.passes_by(found.id()) => {}
                Ok(None) if first => {}
                Err(error) if first && may_pass(&error) => sleep(Duration::from_millis(100)).await,
                taken => return taken,
            }
        }
    }

    async fn take(
        &mut self,
        opened: &Opened,
        notes: &Notes,
        wait: Duration,
    ) -> Result<Option<Delivery>, Error> {
        let Opened::Remote(receiver) = opened else { return opened.receive(wait).await };
        if let Some(end) = notes.course().skip_until {
            self.stream = None;
            let scan = self.scan.get_or_insert_with(|| Scan::new(receiver.clone(), false));
            let wait = wait.min(end.saturating_duration_since(Instant::now()));
            let found = scan.next(wait, |message| !notes.passes_by(message.id())).await?;
            let Some(id) = found.and_then(|message| message.lookup_id()) else { return Ok(None) };
            return receiver.receive_by(By::LookupId(id), Duration::ZERO).await;
        }
        self.scan = None;
        if self.pace != Pace::AsTheyArrive {
            return receiver.receive_timeout(wait).await;
        }
        let stream = self.stream.get_or_insert_with(|| receiver.deliveries());
        timeout(wait, stream.next()).await.unwrap_or(None).transpose()
    }
}
