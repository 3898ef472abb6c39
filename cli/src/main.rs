//! The `msmq` command. Each subcommand is a module with its `Args` and a `run`.

#![forbid(unsafe_code)]

mod address;
mod body;
mod connect;
mod decode;
#[cfg(feature = "directory")]
mod directory;
mod doctor;
mod exit;
mod flush;
mod inbox;
mod input;
mod line;
mod list;
mod moving;
mod output;
mod purge;
mod read;
mod send;
mod snapshot;
mod stop;
mod terminal;
mod triggers;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use connect::Connect;
use exit::{Failure, Outcome};
use output::Output;

/// Send to, receive from and inspect Microsoft Message Queuing (MSMQ) queues.
#[derive(Parser)]
#[command(name = "msmq", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connect: Connect,
    /// Print JSON Lines on a terminal too
    #[arg(long, global = true, display_order = 101)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Print an address as its canonical format name
    Address(address::Args),
    /// Send messages, and print a receipt for each
    Send(send::Args),
    /// Deliver what a durable outbox still holds
    Flush(flush::Args),
    /// Be the queue that Windows sends to, and print what arrives
    Inbox(inbox::Args),
    /// Take messages from a queue, each only once it is printed
    Receive(read::Args),
    /// Print messages, and leave them in their queue
    Peek(read::PeekArgs),
    /// Move messages to another queue, or dead letters back to theirs
    Move(moving::Args),
    /// List the server's queues with their depths
    List,
    /// Delete every message of a queue
    Purge(purge::Args),
    /// Try each step on the way to a queue, and say what to change
    Doctor(doctor::Args),
    /// Find, create and delete public queues
    #[cfg(feature = "directory")]
    #[command(subcommand)]
    Directory(directory::Command),
    /// Run programs for the messages that match rules
    Triggers(triggers::Args),
    /// Decode a message body that is saved in a file
    Decode(decode::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => in_runtime(cli),
        Err(error) if error.use_stderr() && connect::is_url_misplaced() => Err(Failure::usage("")),
        Err(error) => error.exit(),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn in_runtime(cli: Cli) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::new(format!("could not start: {error}")))?;
    let outcome = runtime.block_on(run(cli));
    // A thread may be blocked for good on stdin or stdout.
    runtime.shutdown_background();
    outcome
}

async fn run(Cli { command, connect, json }: Cli) -> Outcome {
    let (connect, out) = (&connect, &mut Output::new(json));
    let outcome = match command {
        Command::Address(args) => address::run(args, connect, out),
        Command::Send(args) => send::run(args, connect, out).await,
        Command::Flush(args) => flush::run(args, connect, out).await,
        Command::Inbox(args) => inbox::run(args, connect, out).await,
        Command::Receive(args) => read::receive(args, connect, out).await,
        Command::Peek(args) => read::peek(args, connect, out).await,
        Command::Move(args) => moving::run(args, connect, out).await,
        Command::List => list::run(connect, out).await,
        Command::Purge(args) => purge::run(args, connect, out).await,
        Command::Doctor(args) => doctor::run(args, connect, out).await,
        #[cfg(feature = "directory")]
        Command::Directory(command) => directory::run(command, connect, out).await,
        Command::Triggers(args) => triggers::run(args, connect).await,
        Command::Decode(args) => decode::run(args, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "msmq", &mut script);
            out.text(&String::from_utf8_lossy(&script));
            Ok(())
        }
    };
    outcome.and(out.flush().await)
}
