//! Where a listener's messages come from, and opening it for as long as that takes.

use std::sync::Arc;
use std::time::Duration;

use msmq_proto::{Address, Hresult};
use parking_lot::Mutex;

use crate::receiver::Until;
use crate::{Client, Delivery, Error, Event, Inbox, OpenReceiver, Receiver};

/// The pause between attempts to open doubles from the first figure to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A queue to read: an [`Inbox`], or a [`Client::receiver`] that has not been awaited.
#[derive(Debug, Clone)]
pub struct Source(Kind);

#[derive(Debug, Clone)]
enum Kind {
    Remote(OpenReceiver),
    Inbox(Inbox),
}

impl From<OpenReceiver> for Source {
    fn from(receiver: OpenReceiver) -> Self {
        Self(Kind::Remote(receiver))
    }
}

impl From<Inbox> for Source {
    fn from(inbox: Inbox) -> Self {
        Self(Kind::Inbox(inbox))
    }
}

impl Source {
    /// Changes how a server's queue is opened.
    pub(crate) fn map(self, change: impl FnOnce(OpenReceiver) -> OpenReceiver) -> Self {
        match self.0 {
            Kind::Remote(receiver) => change(receiver).into(),
            Kind::Inbox(_) => self,
        }
    }

    pub(crate) fn remote(&self) -> Option<&OpenReceiver> {
        match &self.0 {
            Kind::Remote(receiver) => Some(receiver),
            Kind::Inbox(_) => None,
        }
    }

    pub(crate) fn client(&self) -> &Client {
        match &self.0 {
            Kind::Remote(receiver) => &receiver.client,
            Kind::Inbox(inbox) => inbox.client(),
        }
    }

    /// The queue as its server knows it. An inbox is on the computer `.`.
    pub(crate) fn address(&self) -> Result<Address, Error> {
        match &self.0 {
            Kind::Remote(receiver) => Ok(self.client().route(&receiver.queue.clone()?)?.1),
            Kind::Inbox(inbox) => inbox.local_address(),
        }
    }

    /// The address to give senders.
    pub(crate) fn public_address(&self) -> Result<Address, Error> {
        match &self.0 {
            Kind::Remote(_) => self.address(),
            Kind::Inbox(inbox) => inbox.address(),
        }
    }
}

/// A queue that can be read.
#[derive(Debug, Clone)]
pub(crate) enum Opened {
    Remote(Receiver),
    Inbox(Inbox),
}

impl Opened {
    /// The first message, waiting up to `wait` for one.
    pub(crate) async fn receive(&self, wait: Duration) -> Result<Option<Delivery>, Error> {
        match self {
            Self::Remote(receiver) => receiver.receive_timeout(wait).await,
            Self::Inbox(inbox) => match tokio::time::timeout(wait, inbox.receive()).await {
                Ok(delivery) => delivery.map(Some),
                Err(_) => inbox.try_receive(),
            },
        }
    }
}

/// A source that is opened when it can be. From then on, a [`Receiver`] reconnects by itself.
#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) source: Source,
    pub(crate) address: Address,
    state: Mutex<State>,
    opening: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
enum State {
    New,
    /// It could not be opened, and whether that is because somebody else has it.
    Waiting(bool),
    Open(Opened),
    Closed,
}

impl Queue {
    /// Tries once to open it, so that what will not pass fails here.
    pub(crate) async fn start(source: Source) -> Result<Arc<Self>, Error> {
        let (address, state) = (source.address()?, Mutex::new(State::New));
        let queue = Self { source, address, state, opening: tokio::sync::Mutex::default() };
        match queue.try_open().await {
            Err(error) if !may_pass(&error) => Err(error),
            _ => Ok(Arc::new(queue)),
        }
    }

    pub(crate) fn client(&self) -> &Client {
        self.source.client()
    }

    /// The open queue, trying for up to `wait`.
    pub(crate) async fn open(&self, wait: Duration) -> Result<Opened, Error> {
        let (deadline, mut pause) = (Until::after(wait), FIRST_PAUSE);
        loop {
            match self.try_open().await {
                Err(error) if may_pass(&error) && !deadline.left().is_zero() => {
                    tokio::time::sleep(pause.min(deadline.left())).await;
                    pause = (2 * pause).min(LONGEST_PAUSE);
                }
                result => return result,
            }
        }
    }

    /// As [`open`](Self::open), for what only a server's queue can do.
    pub(crate) async fn receiver(&self, wait: Duration) -> Result<Receiver, Error> {
        match self.open(wait).await? {
            Opened::Remote(receiver) => Ok(receiver),
            Opened::Inbox(_) => Err(Error::Settings("an inbox cannot be searched".into())),
        }
    }

    /// Waits a moment for released messages to be back, and for the queue to be closed.
    pub(crate) async fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State::Closed);
        if let State::Open(Opened::Remote(receiver)) = state {
            receiver.close().await;
        }
    }

    async fn try_open(&self) -> Result<Opened, Error> {
        let _alone = self.opening.lock().await;
        let was_standing_by = match &*self.state.lock() {
            State::Open(opened) => return Ok(opened.clone()),
            State::Closed => return Err(Error::Stopped),
            State::Waiting(standing_by) => Some(*standing_by),
            State::New => None,
        };
        let opened = match &self.source.0 {
            Kind::Remote(receiver) => receiver.clone().await.map(Opened::Remote),
            Kind::Inbox(inbox) => Ok(Opened::Inbox(inbox.clone())),
        };
        let standing_by = opened.as_ref().is_err_and(is_taken);
        match &mut *self.state.lock() {
            State::Closed => return Err(Error::Stopped),
            state => *state = opened.clone().map_or(State::Waiting(standing_by), State::Open),
        }
        let queue = self.address.clone();
        match &opened {
            Ok(_) if was_standing_by.is_some() => {
                tracing::info!(%queue, "opened the queue");
                self.client().announce(Event::Reconnected { queue });
            }
            Err(error) if may_pass(error) && was_standing_by != Some(standing_by) => {
                tracing::warn!(%queue, %error, "cannot open the queue yet; trying again");
                self.client().announce(match standing_by {
                    true => Event::StandingBy { queue },
                    false => Event::Disconnected { queue, error: error.clone() },
                });
            }
            _ => {}
        }
        opened
    }
}

fn is_taken(error: &Error) -> bool {
    error.hresult() == Some(Hresult::SHARING_VIOLATION)
}

pub(crate) fn may_pass(error: &Error) -> bool {
    error.is_transient() || is_taken(error)
}
