//! `msmq flush`

use std::path::PathBuf;
use std::time::Duration;

use futures_util::TryStreamExt;
use msmq::MessageId;
use msmq::store::{List, Status, Store};
use serde::Serialize;

use crate::body::Viewing;
use crate::connect::Connect;
use crate::exit::{Code, Failure, Outcome};
use crate::output::Output;
use crate::stop::Stop;
use crate::terminal::{self, Progress};
use crate::{input, line};

#[derive(clap::Args)]
pub struct Args {
    /// The store's folder
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
    /// Give up once nothing has been delivered for this long
    #[arg(long, value_name = "D", default_value = "30s", value_parser = input::duration)]
    timeout: Duration,
    /// Send a listed message again, as a new one; may be repeated
    #[arg(long, value_name = "ID")]
    resend: Vec<MessageId>,
    /// Delete a listed message; may be repeated
    #[arg(long, value_name = "ID")]
    forget: Vec<MessageId>,
    /// Print the dead letters and the unconfirmed messages, in place of waiting
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    viewing: Viewing,
}

#[derive(Serialize)]
struct Summary {
    waiting: u64,
    dead_letters: u64,
    unconfirmed: u64,
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    // A mistyped folder must not pass for an empty store.
    if !args.store.is_dir() {
        return Err(Failure::usage(format_args!("there is no store in {:?}", args.store)));
    }
    let stop = Stop::listen()?;
    let client = connect.builder()?.timeout(args.timeout).store(&args.store).build()?;
    let outcome = stop.or(flush(&args, &client.store()?, out)).await;
    let closed = client.close().await.map_err(Failure::from);
    outcome
        .unwrap_or(Err(Failure::with(
            Code::Interrupted,
            "interrupted; the rest stays in the store",
        )))
        .and(closed)
}

async fn flush(args: &Args, store: &Store, out: &mut Output) -> Outcome {
    for id in &args.forget {
        store.forget(*id).await?;
    }
    for id in &args.resend {
        terminal::note(format_args!("{id} is now {}", store.resend(*id).await?));
    }
    if args.list {
        return list(store, &args.viewing, out).await;
    }
    // A little longer than a confirmation may take, so that its verdict is part of ours.
    let status = deliver(store, args.timeout.saturating_add(Duration::from_secs(1)), false).await;
    let Status { waiting, dead_letters, unconfirmed, .. } = status;
    let columns = [("WAITING", 10), ("DEAD LETTERS", 12), ("UNCONFIRMED", 0)];
    let cells = || [waiting, dead_letters, unconfirmed].map(|count| count.to_string());
    out.record(&Summary { waiting, dead_letters, unconfirmed }, columns, cells)?;
    verdict(&status)
}

async fn list(store: &Store, viewing: &Viewing, out: &mut Output) -> Outcome {
    for list in [List::DeadLetters, List::Unconfirmed] {
        let mut entries = store.list(list);
        while let Some(entry) = entries.try_next().await? {
            terminal::note(format_args!("{} was {}", entry.message.id(), entry.reason));
            line::print(&entry.message, viewing, out)?;
            out.flush().await?;
        }
    }
    Ok(())
}

/// Waits until the store is empty, or has delivered nothing for `stall`. With `if_reachable`, a
/// failed connection ends the wait too.
pub async fn deliver(store: &Store, stall: Duration, if_reachable: bool) -> Status {
    let mut status = store.status();
    let mut progress = Progress::new("delivered", usize::try_from(status.waiting).ok());
    let is_over =
        |status: &Status| status.waiting == 0 || if_reachable && status.unreachable.is_some();
    while !is_over(&status) {
        let before = status.waiting;
        status = store.wait_until(stall, |status| status.waiting < before || is_over(status)).await;
        match before.saturating_sub(status.waiting) {
            0 => break,
            delivered => progress.add(delivered as usize),
        }
    }
    status
}

/// Fails unless everything that the store was given is known to be in its queue.
pub fn verdict(status: &Status) -> Outcome {
    const SEE: &str = "see `msmq flush --list`, then --resend or --forget";
    let cause = status.store_error.as_ref().map(ToString::to_string);
    let cause = cause.or(status.unreachable.as_ref().map(ToString::to_string));
    let cause = cause.unwrap_or("the server is slow, or has confirmed nothing".to_owned());
    let findings = [
        (status.dead_letters, Code::Rejected, format!("rejected or expired; {SEE}")),
        (status.unconfirmed, Code::Unconfirmed, format!("unconfirmed, possibly delivered; {SEE}")),
        (status.waiting, Code::NotSent, format!("still waiting for `msmq flush`: {cause}")),
    ];
    let found: Vec<_> = findings.iter().filter(|(count, ..)| *count > 0).collect();
    let text: Vec<_> = found.iter().map(|(count, _, what)| format!("{count} {what}")).collect();
    found.first().map_or(Ok(()), |(_, code, _)| {
        Err(Failure::with(*code, format_args!("in the store: {}", text.join(". "))))
    })
}
