//! Runs an [`Endpoint`] of the binary protocol: its sockets and its timer.

mod clock;
mod connection;
mod socket;

use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use msmq_proto::mqqb::{Action, Config, ConnectionError, Endpoint, Host, LaneId, Server};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use clock::Clock;
pub use socket::Socket;

/// For resolving a name, and for connecting to each of its addresses.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// For connections to write their last acknowledgments.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The search for a destination's server.
pub type Locating = std::pin::Pin<Box<dyn Future<Output = io::Result<Server>> + Send>>;

/// A [`Host`] that a [`Node`] can run.
pub trait Program: Host + Sized + Send + 'static {
    /// Runs after every use of the endpoint, for work that the host's own methods cannot do.
    fn follow_up(_endpoint: &mut Endpoint<Self>, _clock: &Clock) {}

    /// What to read and write a new connection through, whichever side opened it.
    fn socket(&mut self, stream: TcpStream) -> impl Socket + use<Self> {
        stream
    }

    /// The address to dial from, if it is not the system's choice.
    fn source(&self) -> Option<IpAddr> {
        None
    }

    /// Finds the server to dial for `destination`, if it is not the one that its lane names.
    fn locate(&self, _destination: &msmq_proto::Address) -> Option<Locating> {
        None
    }

    /// Notes that a connection with `peer` ended in an error.
    fn connection_failed(&mut self, _peer: SocketAddr, _error: &ConnectionError) {}
}

/// A running [`Endpoint`]. Clones share it; it runs until [`close`](Self::close).
pub struct Node<P>(Arc<Shared<P>>);

struct Shared<P> {
    state: Mutex<State<P>>,
    clock: Clock,
    runtime: Handle,
    timer: Notify,
    tasks: TaskTracker,
    /// Stops the listener, the timer and dialling.
    closing: CancellationToken,
    /// Stops the connections too.
    aborted: CancellationToken,
}

struct State<P> {
    endpoint: Endpoint<P>,
    /// Each connection's task, by connection id.
    wakers: Vec<Waker>,
}

impl<P> Clone for Node<P> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<P> fmt::Debug for Node<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").finish_non_exhaustive()
    }
}

impl<P: Program> Node<P> {
    /// Starts an endpoint whose tasks run on `runtime`.
    pub fn start(config: Config, program: P, runtime: Handle) -> Self {
        let (clock, aborted) = (Clock::default(), CancellationToken::new());
        let endpoint = Endpoint::new(config, program, clock.now());
        let node = Self(Arc::new(Shared {
            state: Mutex::new(State { endpoint, wakers: Vec::new() }),
            clock,
            runtime,
            timer: Notify::new(),
            tasks: TaskTracker::new(),
            closing: aborted.child_token(),
            aborted,
        }));
        node.spawn(&node.0.closing, node.clone().run_timer());
        node
    }

    /// The endpoint's clock.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The runtime that its tasks run on.
    pub fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Runs `act` with the endpoint locked, then does what the endpoint asks for.
    #[inline]
    pub fn with<R>(&self, act: impl FnOnce(&mut Endpoint<P>) -> R) -> R {
        self.with_state(|state| act(&mut state.endpoint))
    }

    #[inline]
    fn with_state<R>(&self, act: impl FnOnce(&mut State<P>) -> R) -> R {
        let mut state = self.0.state.lock();
        let result = act(&mut state);
        P::follow_up(&mut state.endpoint, &self.0.clock);
        if let Some(first) = state.endpoint.poll_action() {
            self.perform(first, state);
        }
        result
    }

    /// Acts only after unlocking, so that a woken task does not run into the lock.
    fn perform(&self, first: Action, mut state: parking_lot::MutexGuard<'_, State<P>>) {
        let (mut woken, mut also_woken, mut dials, mut timer) = (None, vec![], vec![], false);
        let mut next = Some(first);
        while let Some(action) = next {
            match action {
                Action::Poll(id) => {
                    also_woken.extend(woken.replace(state.wakers.get(id.0).cloned()))
                }
                Action::Dial(lane, server) => dials.push((lane, server)),
                Action::Timer => timer = true,
            }
            next = state.endpoint.poll_action();
        }
        drop(state);
        woken.into_iter().chain(also_woken).flatten().for_each(Waker::wake);
        if timer {
            self.0.timer.notify_one();
        }
        for (lane, server) in dials {
            self.spawn(&self.0.closing, self.clone().dial(lane, server));
        }
    }

    /// Accepts connections on `address`, and returns the address that was bound.
    pub fn listen(&self, address: SocketAddr) -> io::Result<SocketAddr> {
        let _runtime = self.0.runtime.enter();
        let listener = crate::bind(address)?;
        let bound = listener.local_addr()?;
        self.spawn(&self.0.closing, self.clone().accept(listener));
        Ok(bound)
    }

    /// Takes a connection that `peer` opened.
    pub fn serve(&self, stream: TcpStream, peer: SocketAddr) {
        let Ok(local) = stream.local_addr() else { return };
        let (peer_ip, local_ip) = (peer.ip().to_canonical(), local.ip().to_canonical());
        match self.with(|e| e.handle_accepted(peer_ip, local_ip, self.0.clock.now())) {
            Some(id) => {
                self.spawn(&self.0.aborted, connection::run(self.clone(), id, stream, peer))
            }
            None => tracing::warn!(%peer, "turned away a connection: not allowed, or too many"),
        }
    }

    /// Moves the timers on by `time`, and not the date. `then` runs under the same lock.
    pub fn leap(&self, time: Duration, then: impl FnOnce(&mut Endpoint<P>)) {
        self.with(|endpoint| {
            self.0.clock.leap(time);
            endpoint.handle_leap(self.0.clock.now());
            then(endpoint);
        });
    }

    /// Stops listening and dialling, and ends each connection once it has written what it owes.
    pub async fn close(&self) {
        self.with(Endpoint::close);
        self.0.closing.cancel();
        self.0.tasks.close();
        if timeout(CLOSE_TIMEOUT, self.0.tasks.wait()).await.is_err() {
            self.0.aborted.cancel();
            self.0.tasks.wait().await;
        }
    }

    fn spawn(&self, until: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn_on(until.clone().run_until_cancelled_owned(task), &self.0.runtime);
    }

    async fn run_timer(self) {
        loop {
            let sooner = self.0.timer.notified();
            let Some(due) = self.with(|endpoint| endpoint.poll_timeout()) else {
                sooner.await;
                continue;
            };
            let due = due.checked_sub(self.0.clock.leapt()).unwrap_or_else(Instant::now);
            if timeout_at(due.into(), sooner).await.is_err() {
                self.with(|endpoint| endpoint.handle_timeout(self.0.clock.now()));
            }
        }
    }

    async fn accept(self, listener: TcpListener) {
        loop {
            let (stream, peer) = crate::accept(&listener).await;
            self.serve(stream, peer);
        }
    }

    async fn dial(self, lane: LaneId, mut server: Server) {
        if let Some(locating) = self.with(|e| e.host.locate(e.destination(lane))) {
            server = match locating.await {
                Ok(found) => found,
                Err(error) => {
                    return self
                        .with(|e| e.handle_dial_failed(lane, error.into(), self.0.clock.now()));
                }
            };
        }
        let source = self.with(|endpoint| endpoint.host.source());
        let (connected, now) = (connect(&server, source).await, self.0.clock.now());
        match connected {
            Ok((peer, local, stream)) => {
                let id = self.with(|e| e.handle_dialled(lane, peer.ip(), local.ip(), now));
                self.spawn(&self.0.aborted, connection::run(self.clone(), id, stream, peer));
            }
            Err(error) => {
                tracing::debug!(%server, %error, "could not connect");
                let error =
                    io::Error::new(error.kind(), format!("connecting to {server}: {error}"));
                self.with(|endpoint| endpoint.handle_dial_failed(lane, error.into(), now));
            }
        }
    }
}

/// The peer's address, ours, and the stream. Each of the server's addresses has its own time
/// limit, as Windows computers often register one that a firewall leaves unanswered.
async fn connect(
    server: &Server,
    source: Option<IpAddr>,
) -> io::Result<(SocketAddr, SocketAddr, TcpStream)> {
    let attempt = async |peer: SocketAddr| {
        let socket = if peer.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        let kind = |ip: IpAddr| (ip.is_ipv4(), ip.is_loopback());
        if let Some(source) = source.filter(|ip| kind(*ip) == kind(peer.ip())) {
            socket.bind((source, 0).into())?;
        }
        let stream = timeout(DIAL_TIMEOUT, socket.connect(peer)).await??;
        match stream.local_addr()? {
            // TCP lets a socket reach itself through a local port on which nobody listens.
            local if local == peer => Err(io::ErrorKind::ConnectionRefused.into()),
            local => Ok((peer, local, stream)),
        }
    };
    let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
    for peer in timeout(DIAL_TIMEOUT, lookup_host((server.host.as_str(), server.port))).await?? {
        connected = attempt(peer).await;
        if connected.is_ok() {
            break;
        }
    }
    connected
}
