//! A whole work queue, from confirmed send to acknowledgment: the mock against NATS JetStream.
//!
//! On both sides one client thread produces and consumes at once, with pipelined confirmations, and
//! the server keeps its messages in memory. A run ends when the server's queue is empty.

use std::collections::VecDeque;
use std::time::Instant;

use async_nats::jetstream::{self, consumer, stream};
use bytes::Bytes;
use futures_util::StreamExt;
use msmq::Authentication;

use crate::nats::Nats;
use crate::pull::{QUEUE, body, check, drain_stream, filled};
use crate::push::runtime;
use crate::{Outcome, compare};

const COUNT: usize = 40_000;
/// Sends that may await their confirmation.
const UNCONFIRMED: usize = 1000;

pub fn unsealed() -> Outcome {
    case(Authentication::None)
}

pub fn sealed() -> Outcome {
    case(Authentication::Ntlm)
}

fn case(how: Authentication) -> Outcome {
    let nats = Nats::start(&Nats::find()?, true);
    let bodies: Vec<_> = (0..COUNT).map(body).collect();
    Ok(compare(
        || runtime().block_on(ours(&bodies, how)),
        || runtime().block_on(theirs(&bodies, &nats)),
    ))
}

/// Sends every body, and awaits every confirmation.
async fn produce<C: IntoFuture<Output = Result<T, E>>, T, E: std::fmt::Debug>(
    bodies: &[Bytes],
    submit: impl AsyncFn(Bytes) -> C,
) {
    let mut unconfirmed = VecDeque::new();
    for body in bodies {
        unconfirmed.push_back(submit(body.clone()).await);
        if unconfirmed.len() == UNCONFIRMED {
            for confirmation in unconfirmed.drain(..UNCONFIRMED / 2) {
                confirmation.await.unwrap();
            }
        }
    }
    for confirmation in unconfirmed {
        confirmation.await.unwrap();
    }
}

async fn ours(bodies: &[Bytes], how: Authentication) -> f64 {
    let (server, settings) = filled(0, how).await;
    let client = settings.build().unwrap();
    let (sender, receiver) = (client.sender(QUEUE).unwrap(), client.receiver(QUEUE).await.unwrap());
    let start = Instant::now();
    let consumer = tokio::spawn(async move { drain_stream(&receiver, COUNT).await });
    produce(bodies, async |body| sender.submit(body).await.unwrap()).await;
    consumer.await.unwrap();
    assert_eq!(server.count(QUEUE).unwrap(), 0);
    COUNT as f64 / start.elapsed().as_secs_f64()
}

async fn theirs(bodies: &[Bytes], nats: &Nats) -> f64 {
    let context = jetstream::new(async_nats::connect(&nats.address).await.unwrap());
    let settings = stream::Config {
        name: QUEUE.to_owned(),
        retention: stream::RetentionPolicy::WorkQueue,
        storage: stream::StorageType::Memory,
        ..Default::default()
    };
    let mut queue = context.create_stream(settings).await.unwrap();
    let settings =
        consumer::pull::Config { max_ack_pending: -1, memory_storage: true, ..Default::default() };
    let consumer = queue.create_consumer(settings).await.unwrap();
    let messages = consumer.stream().max_messages_per_batch(2000).messages().await.unwrap();

    let start = Instant::now();
    let consumer = tokio::spawn(async move {
        let mut messages = messages.take(COUNT).enumerate();
        while let Some((number, message)) = messages.next().await {
            let message = message.unwrap();
            check(number, &message.payload);
            // Unlike ours, this acknowledgment is not confirmed.
            message.ack().await.unwrap();
        }
    });
    produce(bodies, async |body| context.publish(QUEUE, body).await.unwrap()).await;
    consumer.await.unwrap();
    while queue.info().await.unwrap().state.messages > 0 {}
    let rate = COUNT as f64 / start.elapsed().as_secs_f64();
    context.delete_stream(QUEUE).await.unwrap();
    rate
}
