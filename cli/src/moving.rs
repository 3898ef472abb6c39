//! `msmq move`: an original goes only once its copy is confirmed.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ArgGroup;
use futures_util::future::{join_all, try_join_all};
use msmq::{
    Address, By, Class, Client, Delivery, LookupId, MessageId, Mode, Pending, ReceivedMessage,
    Receiver, Sender, Suffix,
};
use serde::Serialize;

use crate::connect::Connect;
use crate::exit::{Code, Failure, Outcome};
use crate::line::{ID_WIDTH, Text};
use crate::output::Output;
use crate::stop::Stop;
use crate::terminal::{self, Progress};
use crate::{input, read, snapshot};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("target").required(true), group = ArgGroup::new("amount"))]
#[command(override_usage = "msmq move [OPTIONS] <FROM> <TO | --to-original>")]
pub struct Args {
    /// The queue to take from
    from: String,
    /// The queue to put in, or a subqueue of the same queue
    #[arg(group = "target")]
    to: Option<String>,
    /// Put each message in the queue that it was first sent to
    #[arg(long, group = "target")]
    to_original: bool,
    /// Up to this many messages, in place of one
    #[arg(long, value_name = "N", group = "amount")]
    count: Option<NonZeroUsize>,
    /// Every message that is there at the start
    #[arg(long, group = "amount")]
    all: bool,
    /// Only the message with this id
    #[arg(long, group = "amount")]
    id: Option<MessageId>,
    /// Print what would be moved, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long each copy may take to be confirmed
    #[arg(long, value_name = "D", default_value = "30s", value_parser = input::duration)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Receipt<'a> {
    id: Text<MessageId>,
    /// The copy's id; the same for a move within one queue, and none in a dry run.
    new_id: Option<Text<MessageId>>,
    label: String,
    destination: Text<&'a Address>,
}

/// A queue that copies go to.
enum Lane {
    Open {
        sender: Sender,
        transactional: bool,
    },
    /// A copy has failed. The messages behind it stay too, to keep their order.
    Failed,
}

/// A copy on its way, or one that was confirmed by itself.
enum Sent {
    Pending(Pending),
    Confirmed(MessageId),
}

struct Mover<'a> {
    client: &'a Client,
    receiver: &'a Receiver,
    /// `None` for each message's original queue.
    to: Option<Address>,
    lanes: HashMap<Address, Lane>,
    first_failure: Option<Failure>,
    last_failure: Option<Failure>,
    moved: usize,
    out: &'a mut Output,
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let client = connect.builder()?.timeout(args.timeout).build()?;
    let from = connect.address(&client, &args.from)?;
    let to = args.to.as_ref().map(|to| connect.address(&client, to)).transpose()?;
    let within = to.as_ref().and_then(|to| subqueue_move(&from, to));
    if let Some(to) = to.as_ref().filter(|_| within.is_none()) {
        client.sender(to)?;
    }
    let opening = client.receiver(&from).peek_without_bodies();
    let receiver = if args.dry_run { opening.peek_only() } else { opening }.await?;
    let most = if args.all { usize::MAX } else { args.count.map_or(1, NonZeroUsize::get) };
    let groups = snapshot::take(&receiver, most, args.id.map(By::Id)).await?;
    let total = groups.iter().map(Vec::len).sum();

    let (stop, mut progress) = (Stop::listen()?, Progress::new("moved", Some(total)));
    let mut mover = Mover {
        client: &client,
        receiver: &receiver,
        to,
        lanes: HashMap::new(),
        first_failure: None,
        last_failure: None,
        moved: 0,
        out,
    };
    let moving = async {
        for group in &groups {
            if stop.is_asked() {
                return Err(Failure::with(Code::Interrupted, "interrupted; the rest stay"));
            }
            match (args.dry_run, &within) {
                (false, None) => mover.copy(group).await?,
                (false, Some(subqueue)) => mover.shift(group, subqueue.as_deref()).await?,
                (true, _) => mover.rehearse(group).await?,
            }
            mover.out.flush_receipts().await?;
            progress.add(group.len());
            if mover.to.is_some() && mover.first_failure.is_some() {
                break;
            }
        }
        Ok(())
    };
    let outcome = moving.await;
    let (moved, outcome) = (mover.moved, mover.first_failure.map_or(outcome, Err));
    drop((mover.lanes, progress));
    receiver.close().await;
    if outcome.is_err() {
        terminal::note(format_args!("moved {moved} of {total}"));
    }
    // A copy in its queue may not be on the server's disk yet.
    let stored = if moved > 0 { client.close().await } else { Ok(()) };
    outcome.and(stored.map_err(Failure::from))?;
    if moved == 0 && !args.all { Err(read::no_message(&from, args.id.is_some())) } else { Ok(()) }
}

/// If both are parts of one queue, the subqueue to move to, or `None` for the queue itself.
fn subqueue_move(from: &Address, to: &Address) -> Option<Option<String>> {
    let subqueue = match (from.suffix(), to.suffix()) {
        (None | Some(Suffix::Subqueue(_)), Some(Suffix::Subqueue(name))) => Some(name.clone()),
        (Some(Suffix::Subqueue(_)), None) => None,
        _ => return None,
    };
    (from.with_suffix(None).ok()? == to.with_suffix(None).ok()?).then_some(subqueue)
}

impl Mover<'_> {
    async fn rehearse(&mut self, group: &[LookupId]) -> Outcome {
        for message in snapshot::peek(self.receiver, group).await? {
            match self.target(&message) {
                Ok(to) => self.print(&message, None, &to)?,
                Err(failure) => self.fail(&message, None, failure),
            }
        }
        Ok(())
    }

    /// Moves within one queue, one at a time, since the server may run pipelined calls in any order.
    async fn shift(&mut self, group: &[LookupId], subqueue: Option<&str>) -> Outcome {
        for message in snapshot::peek(self.receiver, group).await? {
            if let Some(id) = message.lookup_id()
                && self.receiver.move_message(id, subqueue).await?
            {
                self.print(&message, Some(message.id()), &self.target(&message)?)?;
            }
        }
        Ok(())
    }

    async fn copy(&mut self, group: &[LookupId]) -> Outcome {
        let takes =
            group.iter().map(|id| self.receiver.receive_by(By::LookupId(*id), Duration::ZERO));
        let mut on_their_way = Vec::new();
        for original in try_join_all(takes).await?.into_iter().flatten() {
            match self.target(&original) {
                Ok(to) => match self.submit(&original, &to).await {
                    Ok(sent) => on_their_way.extend(sent.map(|sent| (original, to, sent))),
                    Err(failure) => self.fail(&original, Some(to), failure),
                },
                Err(failure) => self.fail(&original, None, failure),
            }
        }
        let finish = async |(original, to, sent): (Delivery, Address, Sent)| {
            let message = original.message().clone();
            let replace = async {
                let id = match sent {
                    Sent::Pending(pending) => pending.await.map_err(stays)?,
                    Sent::Confirmed(id) => id,
                };
                let copied = |error| Failure::new(format_args!("copied as {id}, but {error}"));
                original.ack().await.map(|()| id).map_err(copied)
            };
            (message, to, replace.await)
        };
        for (message, to, outcome) in join_all(on_their_way.into_iter().map(finish)).await {
            match outcome {
                Ok(id) => self.print(&message, Some(id), &to)?,
                Err(failure) => self.fail(&message, Some(to), failure),
            }
        }
        Ok(())
    }

    /// `None` if the message stays behind one that has failed.
    async fn submit(&mut self, original: &Delivery, to: &Address) -> Outcome<Option<Sent>> {
        let copy = || {
            let copy = original.to_copy().map_err(|error| stays(Failure::new(error)))?;
            // A dead letter's class says why it died, which no longer holds.
            let revive = self.to.is_none() && copy.class.is_negative();
            Outcome::Ok(if revive { copy.class(Class::NORMAL) } else { copy })
        };
        match self.lanes.get(to) {
            Some(Lane::Failed) => Ok(None),
            Some(Lane::Open { sender, transactional }) => {
                let mut copy = copy()?;
                if *transactional != (copy.mode == Mode::Transactional) {
                    copy.mode =
                        if *transactional { Mode::Transactional } else { Mode::Recoverable };
                }
                Ok(Some(Sent::Pending(sender.submit(copy).await.map_err(stays)?)))
            }
            // The first goes alone to learn the queue's kind, so that no resend breaks the order.
            None => {
                let sender = self.client.sender(to).map_err(stays)?;
                let (id, mode) = sender.send_as_either_kind(copy()?).await.map_err(stays)?;
                let transactional = mode == Mode::Transactional;
                self.lanes.insert(to.clone(), Lane::Open { sender, transactional });
                Ok(Some(Sent::Confirmed(id)))
            }
        }
    }

    fn target(&self, message: &ReceivedMessage) -> Outcome<Address> {
        let to = self.to.clone().or_else(|| message.destination());
        to.ok_or_else(|| stays(Failure::new("it does not say where it was sent")))
    }

    fn fail(&mut self, message: &ReceivedMessage, to: Option<Address>, failure: Failure) {
        self.lanes.extend(to.map(|to| (to, Lane::Failed)));
        // A full queue rejects all that was in flight alike, and that is said once.
        let is_new = self.last_failure.replace(failure.clone()).as_ref() != Some(&failure);
        let failure = failure.at(message.id());
        match self.first_failure {
            None => self.first_failure = Some(failure),
            Some(_) if is_new || failure.code != Code::Rejected => {
                terminal::note(format_args!("also, {}", failure.message));
            }
            Some(_) => {}
        }
    }

    fn print(&mut self, old: &ReceivedMessage, new: Option<MessageId>, to: &Address) -> Outcome {
        self.moved += 1;
        let (id, label) = (Text(old.id()), old.label());
        let receipt = Receipt { id, new_id: new.map(Text), label, destination: Text(to) };
        let heading = if new.is_some() { "MOVED TO" } else { "WOULD MOVE TO" };
        let cells = || [old.id().to_string(), old.label(), to.to_string()];
        self.out.record(&receipt, [("ID", ID_WIDTH), ("LABEL", 16), (heading, 0)], cells)
    }
}

fn stays(failure: impl Into<Failure>) -> Failure {
    failure.into().at("the original stays")
}
