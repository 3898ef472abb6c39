//! A listening port that can be shut and opened again.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Error;

#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    listener: Option<TcpListener>,
    /// Bound and not listening: connections are refused, and no other test is given the port.
    reservation: Option<TcpSocket>,
    acceptor: Waker,
}

/// `bind` and `open` must be called inside the server's runtime.
impl Port {
    pub(crate) fn bind(address: SocketAddr) -> Result<Arc<Self>, Error> {
        let failed = |source| Error::Listen { address, source };
        let listener = msmq_transport::bind(address).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let state =
            State { listener: Some(listener), reservation: None, acceptor: Waker::noop().clone() };
        Ok(Arc::new(Self { address, state: Mutex::new(state) }))
    }

    pub(crate) fn shut(&self) {
        let mut state = self.state.lock();
        if state.listener.take().is_some() {
            state.reservation = msmq_transport::reserve(self.address).ok();
        }
    }

    pub(crate) fn open(&self) -> Result<(), Error> {
        let (mut state, address) = (self.state.lock(), self.address);
        if state.listener.is_none() {
            state.reservation = None;
            let listener = msmq_transport::bind(address);
            state.listener = Some(listener.map_err(|source| Error::Listen { address, source })?);
            state.acceptor.wake_by_ref();
        }
        Ok(())
    }

    /// The next connection. Failures, such as running out of descriptors, pass, so it tries again.
    pub(crate) async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            let accepted = poll_fn(|cx| {
                let mut state = self.state.lock();
                state.acceptor.clone_from(cx.waker());
                state.listener.as_ref().map_or(Poll::Pending, |listener| listener.poll_accept(cx))
            });
            match accepted.await {
                Ok(accepted) => return accepted,
                Err(error) => tracing::warn!(%error, "could not accept a connection"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
