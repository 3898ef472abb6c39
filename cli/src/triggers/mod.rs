//! `msmq triggers`: runs programs for the messages that match rules.

mod action;
mod file;
mod template;

use std::path::PathBuf;

use msmq::triggers::{Rule, Trigger, Triggers};
use msmq::{Client, Event, Policy, Then};

use crate::connect::{self, Connect};
use crate::exit::{Failure, Outcome};
use crate::stop::Stop;
use crate::terminal;
use file::{Ending, File, Mode, TriggerEntry};

#[derive(clap::Args)]
pub struct Args {
    /// The triggers and their rules, in TOML
    file: PathBuf,
    /// Only check the file: connect to nothing, and run nothing
    #[arg(long)]
    check: bool,
}

pub async fn run(args: Args, connect: &Connect) -> Outcome {
    let file = File::read(&args.file)?;
    for program in file.rules.iter().map(|rule| &rule.action).filter(|action| !action.is_found()) {
        terminal::note(format_args!("warning: the program {} was not found", program.name()));
    }
    let summary = format!("{} triggers and {} rules", file.triggers.len(), file.rules.len());
    if args.check {
        terminal::note(format_args!("{summary}, and no mistake"));
        return Ok(());
    }

    let (client, stop) = (connect.client()?, Stop::listen()?);
    connect::report_events(&client);
    report_failures(&client);
    let triggers = match &file.state_file {
        Some(path) => Triggers::with_state_file(&client, path)?,
        None => Triggers::new(&client),
    };
    for entry in file.rules {
        let rule = Rule::new(&entry.name, move |firing| entry.action.run(&firing));
        triggers.define(entry.conditions.into_iter().fold(rule, Rule::when));
    }
    let all = file.triggers.iter().map(|entry| trigger(entry, connect, &client));
    let all = all.collect::<Outcome<Vec<_>>>()?;
    if stop.or(triggers.add(all)).await.transpose()?.is_some() {
        terminal::note(format_args!("running {summary}"));
        // Stopping gives the same error again.
        let _why = stop.or(triggers.wait()).await;
    }
    Ok(triggers.stop(file.grace).await?)
}

fn trigger(entry: &TriggerEntry, connect: &Connect, client: &Client) -> Outcome<Trigger> {
    let queue = connect.address(client, entry.queue.get_ref())?;
    let then = match (&entry.error_queue, &entry.subqueue, entry.on_failure()) {
        (Some(errors), ..) => {
            let errors = connect.address(client, errors.get_ref())?;
            if errors == queue {
                return Err(Failure::usage(format_args!("{queue} is its own error_queue")));
            }
            Then::ErrorQueue(client.sender(errors)?)
        }
        (_, Some(subqueue), _) => Then::Subqueue(subqueue.get_ref().clone()),
        (.., Ending::Park) => Then::poison(),
        (.., Ending::Suspend) => Then::Suspend,
        (.., Ending::Leave) => Then::Leave,
        (.., Ending::Stop) => Then::Stop,
    };
    let mut policy = Policy::default().then(then);
    if let Some(attempts) = entry.attempts {
        policy = policy.attempts(attempts.get());
    }
    if let Some(first) = entry.backoff {
        policy = policy.backoff(first.0, Policy::LONGEST_PAUSE);
    }
    let mut trigger = Trigger::new(entry.name.get_ref(), queue).policy(policy);
    if entry.mode == Mode::Receive {
        trigger = trigger.receive();
    }
    if entry.serialize {
        trigger = trigger.serialized();
    }
    if let Some(concurrency) = entry.concurrency {
        trigger = trigger.concurrency(concurrency.get());
    }
    if let Some(timeout) = entry.timeout {
        trigger = trigger.timeout(timeout.0);
    }
    Ok(entry.rules.get_ref().iter().fold(trigger, |trigger, rule| trigger.rule(rule.get_ref())))
}

fn report_failures(client: &Client) {
    let mut events = client.events();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let text = match event {
                Event::HandlerFailed { queue, id, attempt, failure } => {
                    format!("attempt {attempt} at {id} of {queue} failed: {failure}")
                }
                Event::Parked { queue, id, .. } => format!("parked {id} of {queue}"),
                Event::NotParked { queue, id, error } => {
                    format!("could not park {id}, which stays in {queue}: {error}")
                }
                Event::Left { queue, id, .. } => format!("gave up on {id}, which stays in {queue}"),
                Event::StandingBy { queue } => {
                    format!("waiting for another reader to close {queue}")
                }
                _ => continue,
            };
            // Off the runtime, as stderr may be a full pipe.
            let _written = tokio::task::spawn_blocking(|| terminal::note(text)).await;
        }
    });
}
