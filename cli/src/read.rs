//! `msmq receive` and `msmq peek`

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use clap::ArgGroup;
use msmq::{Address, By, Cursor, Delivery, Error, MessageId, ReceivedMessage, Receiver};

use crate::body::Viewing;
use crate::connect::{self, Connect};
use crate::exit::{Code, Failure, Outcome};
use crate::output::Output;
use crate::stop::Stop;
use crate::terminal::{self, Progress};
use crate::{input, line, snapshot};

/// A batch is held on the server and in memory until its lines are flushed.
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// A reader that takes longer than this over a batch gets smaller ones.
const BATCH_TIME: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("amount"), group = ArgGroup::new("which"))]
pub struct Args {
    /// The queue, or its journal or a subqueue (orders;JOURNAL, orders;poison)
    queue: String,
    /// Up to this many messages, in place of one
    #[arg(long, value_name = "N", group = "amount")]
    count: Option<NonZeroUsize>,
    /// Every message that is there, which may be none
    #[arg(long, group = "amount")]
    all: bool,
    /// Every message, and new ones as they arrive, until interrupted
    #[arg(long, group = "amount")]
    follow: bool,
    /// How long to wait for each message, such as 500ms
    #[arg(long, value_name = "D", value_parser = input::duration)]
    wait: Option<Duration>,
    /// Only the message with this id
    #[arg(long, group = "which")]
    id: Option<MessageId>,
    /// Only messages with this correlation id
    #[arg(long, value_name = "ID", group = "which")]
    correlation_id: Option<MessageId>,
    #[command(flatten)]
    viewing: Viewing,
}

#[derive(clap::Args)]
pub struct PeekArgs {
    #[command(flatten)]
    args: Args,
    /// Fetch every property but the body
    #[arg(long)]
    no_body: bool,
}

impl Args {
    fn most(&self) -> usize {
        let endless = (self.all || self.follow) && self.id.is_none();
        if endless { usize::MAX } else { self.count.map_or(1, NonZeroUsize::get) }
    }

    fn wait(&self) -> Duration {
        self.wait.unwrap_or(if self.follow { Duration::MAX } else { Duration::ZERO })
    }

    fn by(&self) -> Option<By> {
        self.id.map(By::Id).or(self.correlation_id.map(By::CorrelationId))
    }

    fn wants(&self, message: &ReceivedMessage) -> bool {
        self.by().is_none_or(|by| by.matches(message))
    }

    fn verdict(&self, printed: usize, queue: &Address, stop: &Stop) -> Outcome {
        match printed == 0 && !self.all && !self.follow {
            true if stop.is_asked() => Err(Failure::with(Code::Interrupted, "interrupted")),
            true => Err(no_message(queue, self.by().is_some())),
            false => Ok(()),
        }
    }
}

pub fn no_message(queue: &Address, particular: bool) -> Failure {
    let such = if particular { "such " } else { "" };
    Failure::with(Code::NoMessage, format_args!("no {such}message in {queue}"))
}

pub async fn receive(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let client = connect.client()?;
    let receiver = client.receiver(connect.address(&client, &args.queue)?).await?;
    connect::report_events(&client);
    let stop = Stop::listen()?;
    let taken = take(&args, &receiver, &stop, out).await;
    let outcome = taken.and_then(|count| args.verdict(count, receiver.address(), &stop));
    receiver.close().await;
    outcome
}

async fn take(args: &Args, receiver: &Receiver, stop: &Stop, out: &mut Output) -> Outcome<usize> {
    let (mut taken, mut size, mut cursor) = (0, 1, None);
    let mut progress = Progress::new("received", args.count.map(NonZeroUsize::get));
    while taken < args.most() {
        let fetch = async {
            match args.by() {
                None => receiver.receive_batch(size.min(args.most() - taken), args.wait()).await,
                Some(by) => Ok(Vec::from_iter(search(by, args, receiver, &mut cursor).await?)),
            }
        };
        let batch = stop.or(fetch).await.transpose()?.unwrap_or_default();
        let Some(largest) = batch.iter().map(|delivery| delivery.size()).max() else { break };
        let (count, started) = (batch.len(), Instant::now());
        for delivery in &batch {
            line::print(delivery, &args.viewing, out)?;
        }
        if !stop.flush(out).await? {
            break;
        }
        size = if started.elapsed() < BATCH_TIME { 2 * count } else { count / 4 };
        size = size.min(BATCH_BYTES / largest.max(1)).clamp(1, BATCH_MESSAGES);

        let ids: Vec<_> = batch.iter().map(|delivery| delivery.id()).collect();
        let acks = ids.iter().zip(Delivery::ack_all(batch).await);
        let mut failed = 0;
        for (id, error) in acks.filter_map(|(id, ack)| Some((id, ack.err()?))) {
            terminal::note(format_args!("{id} was printed, but {error}"));
            failed += 1;
        }
        // Following goes on through restarts of the server.
        if failed > 0 && !args.follow {
            let message =
                format_args!("{failed} of the printed messages may still be in the queue");
            return Err(Failure::new(message));
        }
        taken += count;
        progress.add(count);
    }
    Ok(taken)
}

/// The next match. One `cursor` serves many, as a search from the front for each is quadratic.
async fn search(
    by: By,
    args: &Args,
    receiver: &Receiver,
    cursor: &mut Option<Cursor>,
) -> Result<Option<Delivery>, Error> {
    if args.most() > 1 {
        let browsing = cursor.get_or_insert_with(|| receiver.browse().without_bodies());
        loop {
            let next = match browsing.next().await {
                Err(error) if error.is_transient() && !args.wait().is_zero() => None,
                next => next?,
            };
            let Some(message) = next else { break };
            if let Some(id) = message.lookup_id().filter(|_| by.matches(&message))
                && let Some(found) = receiver.receive_by(By::LookupId(id), Duration::ZERO).await?
            {
                return Ok(Some(found));
            }
        }
        if args.wait().is_zero() {
            return Ok(None);
        }
    }
    receiver.receive_by(by, args.wait()).await
}

pub async fn peek(options: PeekArgs, connect: &Connect, out: &mut Output) -> Outcome {
    let PeekArgs { args, no_body } = options;
    let client = connect.client()?;
    let opening = client.receiver(connect.address(&client, &args.queue)?).peek_only();
    let receiver = if no_body { opening.peek_without_bodies() } else { opening }.await?;
    connect::report_events(&client);
    let (stop, mut shown) = (Stop::listen()?, 0);
    // Lines with bodies can be piped back into their queue, where a cursor would find them for ever.
    let may_loop = args.all && args.wait().is_zero() && !no_body && !out.is_table();
    let looking = async {
        match may_loop {
            true => show_snapshot(&args, &receiver, out).await,
            false => browse(&args, &receiver, &mut shown, out).await,
        }
    };
    let looked = stop.or(looking).await;
    stop.flush(out).await?;
    let outcome = match looked {
        None if !args.follow => Err(Failure::with(Code::Interrupted, "interrupted")),
        looked => looked.unwrap_or(Ok(())).and(args.verdict(shown, receiver.address(), &stop)),
    };
    receiver.close().await;
    outcome
}

async fn show_snapshot(args: &Args, receiver: &Receiver, out: &mut Output) -> Outcome {
    let groups = snapshot::take(receiver, args.most(), args.by()).await?;
    let mut progress = Progress::new("read", Some(groups.iter().map(Vec::len).sum()));
    for group in groups {
        for message in &snapshot::peek(receiver, &group).await? {
            line::print(message, &args.viewing, out)?;
        }
        out.flush().await?;
        progress.add(group.len());
    }
    Ok(())
}

async fn browse(args: &Args, receiver: &Receiver, shown: &mut usize, out: &mut Output) -> Outcome {
    if args.most() == 1 {
        let found = match args.by() {
            Some(by) => receiver.peek_by(by, args.wait()).await?,
            None => receiver.peek_timeout(args.wait()).await?,
        };
        *shown = usize::from(found.is_some());
        return found.map_or(Ok(()), |message| line::print(&message, &args.viewing, out));
    }
    let mut cursor = receiver.browse();
    let mut progress = Progress::new("read", args.count.map(NonZeroUsize::get));
    let (mut flushed, mut matched) = (Instant::now(), Instant::now());
    while *shown < args.most() {
        let mut next = cursor.next().await;
        let is_dry = !matches!(next, Ok(Some(_)));
        if is_dry || out.is_full() || flushed.elapsed() > BATCH_TIME {
            out.flush().await?;
            flushed = Instant::now();
        }
        if is_dry && !args.wait().is_zero() {
            next = cursor.next_timeout(args.wait().saturating_sub(matched.elapsed())).await;
        }
        let Some(message) = next? else { break };
        if args.wants(&message) {
            line::print(&message, &args.viewing, out)?;
            (*shown, matched) = (*shown + 1, Instant::now());
            progress.add(1);
        }
    }
    Ok(())
}
