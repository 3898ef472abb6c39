//! `msmq send`

mod source;
mod way;

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use clap::{ArgGroup, ValueEnum};
use futures_util::FutureExt;
use msmq::{Address, Builder, Confirm, Message, MessageId, Mode};
use serde::Serialize;
use tokio::sync::{mpsc, watch};

use crate::body::Formatter;
use crate::connect::Connect;
use crate::exit::{Code, Failure, Outcome};
use crate::input;
use crate::line::{ID_WIDTH, Text};
use crate::output::Output;
use crate::stop::Stop;
use crate::terminal::{self, Progress};
use source::Source;
use way::{Pending, Way};

/// How many messages may be on their way, ahead of the receipts.
const IN_FLIGHT: usize = 1024;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("input").required(true), group = ArgGroup::new("delivery"))]
#[command(override_usage = "msmq send [OPTIONS] <QUEUE> <TEXT | --file <F> | --jsonl <F>>")]
pub struct Args {
    /// The queue, or several joined by commas
    queue: String,
    /// Text to send, as XmlMessageFormatter writes a string
    #[arg(group = "input", allow_negative_numbers = true)]
    text: Option<String>,
    /// Send a file as one message of raw bytes; - is stdin
    #[arg(long, value_name = "F", group = "input")]
    file: Option<PathBuf>,
    /// Send a message for each line of JSON, as peek and receive print them; - is stdin
    #[arg(long, value_name = "F", group = "input")]
    jsonl: Option<PathBuf>,
    /// How to write the body
    #[arg(long, ignore_case = true)]
    format: Option<Formatter>,
    #[command(flatten)]
    properties: Properties,
    /// What counts as sent
    #[arg(long, default_value = "queued", ignore_case = true)]
    confirm: Confirmation,
    /// How long each message may take
    #[arg(long, value_name = "D", default_value = "30s", value_parser = input::duration)]
    timeout: Duration,
    /// Keep messages in this folder until they are delivered. Success then means "on disk"
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

/// The flags that override what a line says.
#[derive(clap::Args)]
struct Properties {
    /// The label
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// From 0 to 7, the highest first [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=7))]
    priority: Option<u8>,
    /// The id of the message that this one answers
    #[arg(long, value_name = "ID")]
    correlation_id: Option<MessageId>,
    /// Have the server keep it in memory only
    #[arg(long, group = "delivery")]
    express: bool,
    /// Have the server keep it on disk: the default, unless a line says otherwise
    #[arg(long, group = "delivery")]
    recoverable: bool,
    /// Exactly once and in order, for a transactional queue
    #[arg(long, group = "delivery")]
    transactional: bool,
}

impl Properties {
    fn apply(&self, mut message: Message) -> Message {
        message.label = self.label.clone().unwrap_or(message.label);
        message.priority = self.priority.unwrap_or(message.priority);
        message.correlation_id = self.correlation_id.or(message.correlation_id);
        match self {
            Self { express: true, .. } => message.mode(Mode::Express),
            Self { recoverable: true, .. } => message.mode(Mode::Recoverable),
            Self { transactional: true, .. } => message.mode(Mode::Transactional),
            _ => message,
        }
    }
}

#[derive(ValueEnum, Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Confirmation {
    /// The server says that the message is in the queue
    Queued,
    /// The server has taken it over, and may have dropped it without a word
    Transferred,
    #[value(skip)]
    Stored,
}

#[derive(Serialize)]
struct Receipt<'a> {
    id: Text<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    destination: &'a str,
    confirmed: Confirmation,
}

type Submitted = (Option<u64>, Outcome<Pending>);

/// What the receipts so far tell the side that submits.
#[derive(Clone, Copy, PartialEq)]
enum Health {
    Unknown,
    Good,
    Failed,
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let client =
        args.store.iter().fold(connect.builder()?.timeout(args.timeout), Builder::store).build()?;
    let queue = connect.address(&client, &args.queue)?;
    let (confirm, health) = match args.confirm {
        Confirmation::Queued => (Confirm::Queued, Health::Unknown),
        _ => (Confirm::Transferred, Health::Good),
    };
    let (way, confirmed) = match args.store {
        Some(_) => (
            Way::Stored(client.outbox(&queue)?.confirm(confirm), client.store()?),
            Confirmation::Stored,
        ),
        None => (Way::Direct(client.sender(&queue)?.confirm(confirm)), args.confirm),
    };
    let source = match (&args.file, &args.jsonl) {
        (Some(path), _) => Source::file(path, args.format.unwrap_or(Formatter::Raw))?,
        (_, Some(path)) => Source::lines(path, args.format, client.clone())?,
        _ => {
            Source::one(args.format.unwrap_or(Formatter::Xml).text(args.text.unwrap_or_default())?)
        }
    };
    let stop = Stop::listen()?;

    let ((submitted, in_flight), (health, mut news)) =
        (mpsc::channel(IN_FLIGHT), watch::channel(health));
    let submitting = stop.or(submit(source, &args.properties, &way, submitted, news.clone()));
    let submitting = async {
        tokio::select! {
            biased;
            _ = news.wait_for(|health| *health == Health::Failed) => true,
            finished = submitting => finished.is_some(),
        }
    };
    let mut tally = Tally::default();
    let reporting = report(in_flight, &queue, confirmed, &health, &mut tally, out);
    let (finished, printed) = tokio::join!(submitting, reporting);

    // A message in its queue may not be on the server's disk yet. Failed ones are not worth a wait.
    let wait = if tally.sent == 0 { Duration::ZERO } else { args.timeout };
    let mut unsettled = way.finish(wait, &stop).await;
    unsettled.failed.retain(|error| error.id().is_none_or(|id| !tally.failed_ids.contains(&id)));
    let closed = client.close().await;
    for error in unsettled.failed {
        let id = error.id().map_or(String::new(), |id| id.to_string());
        tally.fail(None, Failure::from(error).at(format_args!("despite its receipt, {id}")));
    }
    let last_line = tally.last_line;
    tally.verdict().and(closed.map_err(Failure::from)).and(printed)?;
    if !finished {
        let message = format_args!("interrupted; nothing after line {last_line} was sent");
        return Err(Failure::with(Code::Interrupted, message));
    }
    Ok(())
}

/// Submits in order, up to the first message that cannot be. Cancelling it leaves none unreported.
async fn submit(
    mut source: Source,
    properties: &Properties,
    way: &Way,
    submitted: mpsc::Sender<Submitted>,
    mut health: watch::Receiver<Health>,
) {
    while let Some((line, message)) = source.next().await {
        let Ok(slot) = submitted.reserve().await else { return };
        let pending = match message {
            Ok(message) => way.submit(properties.apply(message)).await,
            Err(failure) => Err(failure),
        };
        let failed = pending.is_err();
        slot.send((line, pending));
        // The first goes alone, so that a wrong queue fails one message and not a thousand.
        if failed || health.wait_for(|health| *health == Health::Good).await.is_err() {
            return;
        }
    }
}

/// Prints a receipt for each message that arrives, and notes each that does not.
async fn report(
    mut in_flight: mpsc::Receiver<Submitted>,
    queue: &Address,
    confirmed: Confirmation,
    health: &watch::Sender<Health>,
    tally: &mut Tally,
    out: &mut Output,
) -> Outcome {
    let (destination, mut progress) = (&queue.to_string(), Progress::new("sent", None));
    let mut printed = Ok(());
    loop {
        let mut next = pin!(async {
            let (line, pending) = in_flight.recv().await?;
            let id = pending.as_ref().ok().and_then(Pending::id);
            Some((line, id, async { pending?.outcome().await }.await))
        });
        let next = match next.as_mut().now_or_never() {
            Some(next) => next,
            None => {
                printed = printed.and(out.flush_receipts().await);
                if printed.is_err() {
                    health.send_replace(Health::Failed);
                }
                next.await
            }
        };
        let Some((line, id, outcome)) = next else { break };
        tally.last_line = line.unwrap_or_default();
        match outcome {
            Ok(id) => {
                tally.sent += 1;
                progress.add(1);
                if *health.borrow() == Health::Unknown {
                    health.send_replace(Health::Good);
                }
                let receipt = Receipt { id: Text(id), line, destination, confirmed };
                let columns = [("ID", ID_WIDTH), ("SENT TO", 0)];
                let cells = || [id.to_string(), destination.clone()];
                printed = printed.and(out.record(&receipt, columns, cells));
            }
            Err(failure) => {
                health.send_replace(Health::Failed);
                tally.failed_ids.extend(id);
                tally.fail(line, failure);
            }
        }
    }
    printed.and(out.flush_receipts().await)
}

#[derive(Default)]
struct Tally {
    sent: usize,
    last_line: u64,
    failed_ids: Vec<MessageId>,
    /// Each with the first and last of the neighbouring lines that failed in this way.
    failures: Vec<(Option<(u64, u64)>, Failure)>,
}

impl Tally {
    fn fail(&mut self, line: Option<u64>, failure: Failure) {
        match self.failures.last_mut() {
            Some((Some((_, last)), same)) if *same == failure && line == Some(*last + 1) => {
                *last += 1;
            }
            _ => self.failures.push((line.map(|line| (line, line)), failure)),
        }
    }

    /// Notes the later failures, and returns the first.
    fn verdict(self) -> Outcome {
        let mut failures = self.failures.into_iter().map(|(lines, failure)| match lines {
            Some((first, last)) if first == last => failure.at(format_args!("line {first}")),
            Some((first, last)) => failure.at(format_args!("line {first} to line {last}")),
            None => failure,
        });
        let first = failures.next();
        failures.for_each(|later| terminal::note(format_args!("also, {}", later.message)));
        first.map_or(Ok(()), Err)
    }
}
