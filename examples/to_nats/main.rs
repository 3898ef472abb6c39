//! Moves a queue into a NATS JetStream stream of the same name, in order, with no loss and no
//! duplicates. It can be killed at any moment, and started again within a day.
//!
//! `MSMQ_URL=… NATS_URL=… cargo run --example to_nats --features nats -- QUEUE`

#[cfg(test)]
mod tests;

use std::env;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::{self, stream};
use msmq::{Client, Policy, ReceivedMessage, Then};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// For this long JetStream drops a message whose `Nats-Msg-Id` it has seen.
const DUPLICATE_WINDOW: Duration = Duration::from_hours(24);

#[tokio::main]
async fn main() -> Outcome {
    let variable = |name| env::var(name).map_err(|error| format!("{name}: {error}"));
    let queue = env::args().nth(1).ok_or("name a private queue")?;
    forward(&variable("MSMQ_URL")?, &variable("NATS_URL")?, &queue).await
}

async fn forward(msmq_url: &str, nats_url: &str, queue: &str) -> Outcome {
    let nats = jetstream::new(async_nats::connect(nats_url).await?);
    let name = queue.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let settings = stream::Config {
        name: name.clone(),
        duplicate_window: DUPLICATE_WINDOW,
        ..Default::default()
    };
    nats.get_or_create_stream(settings).await?;
    // A listener stands by for as long as a killed predecessor still has the queue.
    let listener = Client::new(msmq_url)?.listener(queue).ordered().policy(stop_on_failure());
    let listener = listener.handle_batches(256, Duration::from_millis(5), move |batch| {
        let (nats, subject) = (nats.clone(), name.clone());
        async move {
            let mut stored = Vec::new();
            for message in batch {
                let body = message.body()?.bytes().clone();
                stored.push(
                    nats.publish_with_headers(subject.clone(), headers(&message), body).await?,
                );
            }
            for stored in stored {
                stored.await?;
            }
            Ok(()) // only now are the messages acknowledged
        }
    });
    Ok(listener.await?.wait().await?)
}

/// What JetStream keeps refusing stays at the front of the queue, and ends the program.
fn stop_on_failure() -> Policy {
    Policy::default().attempts(10).then(Then::Stop)
}

fn headers(message: &ReceivedMessage) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("Nats-Msg-Id", message.id().to_string());
    headers.insert("Msmq-Body-Type", message.body_type().0.to_string());
    // A header cannot hold a line break, and a label can.
    let label = utf8_percent_encode(&message.label(), NON_ALPHANUMERIC).to_string();
    headers.insert("Msmq-Label", label);
    headers
}
