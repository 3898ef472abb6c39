//! Ctrl-C and SIGTERM: the first asks a command to finish what it has begun, the second ends it.

use std::time::Duration;

use tokio::signal;
use tokio::sync::watch;

use crate::exit::{Code, Failure, Outcome};
use crate::output::Output;

/// How long a write to stdout may still take once we are asked to stop.
const GRACE: Duration = Duration::from_millis(500);

pub struct Stop(watch::Receiver<bool>);

impl Stop {
    pub fn listen() -> Outcome<Self> {
        #[cfg(unix)]
        let (one, other) = {
            use signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        };
        #[cfg(windows)]
        let (one, other) = (signal::windows::ctrl_c(), signal::windows::ctrl_break());
        let failed = |error| Failure::new(format_args!("could not listen for signals: {error}"));
        let (mut one, mut other) = (one.map_err(failed)?, other.map_err(failed)?);
        let (ask, asked) = watch::channel(false);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = one.recv() => {}
                    _ = other.recv() => {}
                }
                if ask.send_replace(true) {
                    std::process::exit(Code::Interrupted as i32);
                }
            }
        });
        Ok(Self(asked))
    }

    pub fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn asked(&self) {
        let _never_closed = self.0.clone().wait_for(|asked| *asked).await.is_ok();
    }

    /// The result of `work`, or `None` if we are asked to stop first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.asked() => None,
            result = work => Some(result),
        }
    }

    /// Flushes, unless we are asked to stop and nobody reads. True if the lines were written.
    pub async fn flush(&self, out: &mut Output) -> Outcome<bool> {
        tokio::select! {
            biased;
            written = out.flush() => written.map(|()| true),
            () = async { self.asked().await; tokio::time::sleep(GRACE).await } => Ok(false),
        }
    }
}
