//! Which server to talk to, and as whom.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use msmq::{Address, Builder, Client, Error, Event};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub struct Connect {
    #[arg(
        long,
        global = true,
        env = "MSMQ_URL",
        hide_env_values = true,
        display_order = 100,
        help = "The server: msmq://[[DOMAIN;]user[:password]@]host[:port]. \
            MSMQ_PASSWORD gives the password if the URL has none"
    )]
    url: Option<String>,
    #[cfg(feature = "directory")]
    #[command(flatten)]
    ldap: crate::directory::Ldap,
}

impl Connect {
    fn url(&self) -> Option<&str> {
        self.url.as_deref().filter(|url| !url.trim().is_empty())
    }

    pub fn builder(&self) -> Outcome<Builder> {
        let builder = self.url().map_or_else(|| Ok(Builder::default()), str::parse)?;
        #[cfg(feature = "directory")]
        let builder = self.ldap.directory()?.into_iter().fold(builder, Builder::directory);
        match secret("MSMQ_PASSWORD")? {
            Some(password) if !builder.has_password() => Ok(builder.password(password)),
            _ => Ok(builder),
        }
    }

    pub fn client(&self) -> Outcome<Client> {
        Ok(self.builder()?.build()?)
    }

    /// A queue's full address. The error says so if all that it lacks is a server.
    pub fn address(&self, client: &Client, queue: &str) -> Outcome<Address> {
        client.address(queue).map_err(|error| {
            let somewhere = msmq::Computer::new("server");
            match self.url().is_none() && Address::parse_on(queue, &somewhere).is_ok() {
                true => Failure::from(Error::NoHome).at(queue),
                false => error.into(),
            }
        })
    }
}

/// The password in an environment variable.
pub fn secret(variable: &str) -> Outcome<Option<String>> {
    let text = env::var_os(variable).map(|value| value.into_string()).transpose();
    text.map_err(|_| Failure::usage(format_args!("{variable} is not UTF-8")))
}

/// Whether a URL with credentials stands anywhere but after its flag.
pub fn is_url_misplaced() -> bool {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().to_lowercase()).collect();
    let flags = [("msmq://", "--url"), ("ldap://", "--ldap-url"), ("ldaps://", "--ldap-url")];
    flags.into_iter().any(|(scheme, flag)| {
        let is_url = |word: &str| word.contains('@') && word.replace(".msmq:", "").contains(scheme);
        words
            .windows(2)
            .any(|w| is_url(&w[1]) && w[0] != flag && !w[1].starts_with(&format!("{flag}=")))
    })
}

/// The task that reports events. It goes on if this is dropped.
pub struct Reporter {
    finish: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Reporter {
    /// Waits until the events so far are reported, unless nobody reads stderr.
    pub async fn finish(self) {
        self.finish.notify_one();
        let _blocked = tokio::time::timeout(Duration::from_secs(1), self.task).await;
    }
}

/// Tells of the client's discards and lost connections on stderr, from now on.
pub fn report_events(client: &Client) -> Reporter {
    let (mut events, finish) = (client.events(), Arc::new(Notify::new()));
    let finishing = Arc::clone(&finish);
    let task = tokio::spawn(async move {
        loop {
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                () = finishing.notified() => None,
            };
            let Some(event) = event else { break };
            let text = match event {
                Event::Discarded { message, reason, peer } => {
                    let to = message.destination().map_or(String::new(), |to| format!(" to {to}"));
                    format!("discarded {} from {peer}{to}: {reason}", message.id())
                }
                Event::ConnectionFailed { peer, error } => {
                    format!("the connection with {peer} failed: {error}")
                }
                Event::Disconnected { queue, error } => {
                    format!("lost {queue}, and trying again: {error}")
                }
                Event::Reconnected { queue } => format!("opened {queue} again"),
                Event::StoreFailed(error) => format!("{error}; trying again"),
                Event::Missed(count) => format!("{count} more discards or failed connections"),
                _ => continue,
            };
            // Off the runtime, as stderr may be a full pipe.
            let _written = tokio::task::spawn_blocking(|| terminal::note(text)).await;
        }
    });
    Reporter { finish, task }
}
