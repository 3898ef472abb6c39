//! `msmq doctor`

use std::time::Duration;

use msmq::{Address, By, Client, Finding, Message};
use serde::Serialize;

use crate::connect::Connect;
use crate::exit::{Failure, Outcome};
use crate::input;
use crate::output::Output;

/// A probe that we may not take back expires after this long.
const PROBE_LIFETIME: Duration = Duration::from_secs(10 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// A queue to try as well as the server
    queue: Option<String>,
    /// Also send a confirmed message to the queue, and take it back. Its consumers may see it
    #[arg(long, requires = "queue")]
    send_probe: bool,
    /// How long the probe waits to be confirmed
    #[arg(long, value_name = "D", default_value = "10s", value_parser = input::duration)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Line<'a> {
    step: &'a str,
    status: &'a str,
    detail: &'a str,
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let client = connect.client()?;
    let queue = args.queue.map(|queue| connect.address(&client, &queue)).transpose()?;
    let checks = client.diagnose(queue.as_ref()).await?;
    let mut steps: Vec<_> = checks.into_iter().map(|c| (c.step.to_string(), c.finding)).collect();
    if let Some(queue) = queue.filter(|_| args.send_probe) {
        let probed = probe(&client, &queue, args.timeout).await;
        let finding = probed.map_or_else(|error| Finding::Failed(error.message), Finding::Passed);
        steps.push(("send".to_owned(), finding));
    }
    for (step, finding) in &steps {
        let (status, detail) = match finding {
            Finding::Passed(detail) => ("ok", detail),
            Finding::Failed(detail) => ("failed", detail),
            Finding::Skipped(detail) => ("skipped", detail),
        };
        let columns = [("STEP", 15), ("STATUS", 7), ("DETAIL", 0)];
        let cells = || [step, status, detail].map(str::to_owned);
        out.record(&Line { step, status, detail }, columns, cells)?;
    }
    match steps.iter().find(|(_, finding)| matches!(finding, Finding::Failed(_))) {
        Some((step, Finding::Failed(detail))) => Err(Failure::new(detail).at(step)),
        _ => Ok(()),
    }
}

async fn probe(client: &Client, queue: &Address, timeout: Duration) -> Outcome<String> {
    let body = msmq::xml::encode("msmq doctor probe").map_err(Failure::new)?;
    let probe = Message::new(body).label("msmq doctor probe").time_to_be_received(PROBE_LIFETIME);
    let sender = client.sender(queue)?.timeout(timeout);
    let (id, mode) = sender.send_as_either_kind(probe).await?;
    let take_back = async {
        let found = client.receiver(queue).await?.receive_by(By::Id(id), Duration::ZERO).await?;
        match found {
            Some(delivery) => delivery.ack().await.map(|()| "has been taken back"),
            None => Ok("a consumer has taken it"),
        }
    };
    let fate = take_back.await.unwrap_or("stays there for up to ten minutes");
    Ok(format!("the {mode} message {id} reached the queue, and {fate}"))
}
