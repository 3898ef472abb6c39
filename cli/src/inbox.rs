//! `msmq inbox`

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use futures_util::stream::{self, StreamExt};
use msmq::{Builder, Delivery, Inbox, IpNet, Mode};

use crate::body::Viewing;
use crate::connect::{self, Connect};
use crate::exit::Outcome;
use crate::line;
use crate::output::Output;
use crate::stop::Stop;
use crate::terminal::{self, Progress};

#[derive(clap::Args)]
pub struct Args {
    /// The names of the private queues to offer
    #[arg(required = true, value_name = "QUEUE")]
    queues: Vec<String>,
    /// Where to listen. Windows dials only port 1801; port 0 picks a free one
    #[arg(long, value_name = "ADDR:PORT")]
    bind: SocketAddr,
    /// Take transactional messages, and no others
    #[arg(long)]
    transactional: bool,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<NonZeroUsize>,
    /// Let only this address or network connect; may be repeated
    #[arg(long, value_name = "IP[/BITS]", value_parser = network)]
    allow: Vec<IpNet>,
    /// Keep messages in this folder until they are printed, so that senders need not
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    viewing: Viewing,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "give an IP address, or a network such as 10.1.0.0/16")
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let mut builder = connect.builder()?.listen(args.bind);
    builder = args.allow.iter().fold(builder, |builder, peers| builder.allow(*peers));
    builder = args.queues.iter().fold(builder, |builder, name| match args.transactional {
        true => builder.transactional_inbox(name),
        false => builder.inbox(name),
    });
    builder = args.store.iter().fold(builder, Builder::store);
    let stop = Stop::listen()?;
    let client = builder.build()?;
    let reporter = connect::report_events(&client);
    let open = |name: &String| match args.transactional {
        true => client.transactional_inbox(name),
        false => client.inbox(name),
    };
    let inboxes: Vec<Inbox> = args.queues.iter().map(open).collect::<Result<_, _>>()?;
    terminal::note(format_args!("listening on {}", client.local_addr().unwrap_or(args.bind)));

    let outcome = serve(&args, &inboxes, &stop, out).await;
    let unstored = if args.store.is_some() { 0 } else { usize::MAX };
    for unprinted in waiting(&inboxes, unstored).iter().filter(|m| m.mode() == Mode::Express) {
        let id = unprinted.id();
        terminal::note(format_args!("discarded {id}: it is express, and was not printed"));
    }
    // Only now do senders hear of the last acknowledgments.
    let closed = client.close().await;
    reporter.finish().await;
    outcome.and(closed.map_err(Into::into))
}

async fn serve(args: &Args, inboxes: &[Inbox], stop: &Stop, out: &mut Output) -> Outcome {
    let count = args.count.map(NonZeroUsize::get);
    let (mut left, mut progress) = (count.unwrap_or(usize::MAX), Progress::new("received", count));
    let mut arrivals = stream::select_all(inboxes.to_vec());
    while left > 0 {
        let first = stop.or(arrivals.next()).await.flatten().transpose()?;
        // Once asked to stop, still print what is here: nobody else has the express messages.
        let (is_last, mut batch) = (first.is_none(), Vec::from_iter(first));
        batch.extend(waiting(inboxes, (left - batch.len()).min(if is_last { left } else { 1024 })));
        left -= batch.len();
        for delivery in &batch {
            line::print(delivery, &args.viewing, out)?;
        }
        if !stop.flush(out).await? {
            break;
        }
        progress.add(batch.len());
        Delivery::ack_all(batch).await.into_iter().collect::<Result<(), _>>()?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Up to `most` of the messages that have arrived. The inboxes' budgets bound their size.
fn waiting(inboxes: &[Inbox], most: usize) -> Vec<Delivery> {
    let drain = |inbox| std::iter::from_fn(move || Inbox::try_receive(inbox).ok().flatten());
    inboxes.iter().flat_map(drain).take(most).collect()
}
