//! The library's features, against the mock on a thread of its own.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use msmq::triggers::{Condition, Rule, Trigger, Triggers};
use msmq::{By, Client, Listener, Message, MessageId};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::{message, rig, timed};

const AT_ONCE: usize = 256;

pub async fn send_serially(count: usize) -> Duration {
    let ((_server, client), message) = (rig(0).await, message());
    let sender = client.sender("q").unwrap();
    timed(
        stream::iter(0..count).for_each(async |_| _ = sender.send(message.clone()).await.unwrap()),
    )
    .await
}

pub async fn send(queue: &str, message: Message, count: usize) -> Duration {
    let (server, client) = rig(0).await;
    let sender = client.sender(queue).unwrap();
    let send = async |_| _ = sender.send(message.clone()).await.unwrap();
    let time = timed(stream::iter(0..count).for_each_concurrent(AT_ONCE, send)).await;
    assert_eq!(server.count(queue).unwrap(), count);
    time
}

pub async fn receive_large(count: usize) -> Duration {
    let ((server, client), message) = (rig(0).await, Message::new(vec![7; 4_000_000]));
    (0..count).for_each(|_| _ = server.put("q", message.clone()).unwrap());
    let deliveries = client.receiver("q").await.unwrap().deliveries().take(count);
    timed(async { deliveries.try_for_each(|delivery| delivery.ack()).await.unwrap() }).await
}

pub async fn browse(count: usize) -> Duration {
    let (_server, client) = rig(count).await;
    let mut cursor = client.receiver("q").await.unwrap().browse();
    timed(async {
        for _ in 0..count {
            cursor.next().await.unwrap().unwrap();
        }
    })
    .await
}

/// The message that is wanted is the last.
pub async fn find(count: usize) -> Duration {
    let ((server, client), id) = (rig(count - 1).await, MessageId::from_bytes([1; 20]));
    server.put("q", message().correlation_id(id)).unwrap();
    let receiver = client.receiver("q").await.unwrap();
    let found = receiver.peek_by(By::CorrelationId(id), Duration::ZERO);
    timed(async { drop(found.await.unwrap().unwrap()) }).await
}

pub async fn listen(count: usize, set: fn(Listener) -> Listener) -> Duration {
    let (server, client) = rig(count).await;
    timed(async {
        let running = set(client.listener("q")).handle(|message| async move {
            message.decode::<String>()?;
            Ok(())
        });
        let _running = running.await.unwrap();
        server.wait_until_empty("q").await.unwrap();
    })
    .await
}

pub async fn trigger(count: usize, set: fn(Trigger) -> Trigger) -> Duration {
    let ((_server, client), fired) = (rig(count).await, Arc::new(Semaphore::new(0)));
    let (triggers, counter) = (Triggers::new(&client), Arc::clone(&fired));
    let rule = Rule::new("r", move |_| {
        counter.add_permits(1);
        ready(Ok(()))
    });
    triggers.define(rule.when(Condition::BodyContains("x".into())));
    timed(async {
        triggers.add([set(Trigger::new("t", "q").rule("r"))]).await.unwrap();
        fired.acquire_many(count as u32).await.unwrap().forget();
    })
    .await
}

pub async fn request(count: usize) -> Duration {
    let (_server, client) = rig(0).await;
    let service = client.listener("q").concurrency(64).handle(|request| async move {
        request.reply(request.body()?).await?;
        Ok(())
    });
    let (_service, message) = (service.await.unwrap(), message());
    let requester = client.requester("q", "other").await.unwrap();
    let ask = async |_| requester.request(message.clone()).await.unwrap().ack().await.unwrap();
    timed(stream::iter(0..count).for_each_concurrent(64, ask)).await
}

/// Transactional, from an outbox through a durable inbox to the application's ack.
pub async fn store_to_store(count: usize) -> Duration {
    let [ours, theirs] = [(); 2].map(|()| TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let listening = Client::builder().listen(([127, 0, 0, 1], 0).into()).store(theirs.path());
    let listening = listening.build().unwrap();
    let inbox = listening.transactional_inbox("tx").unwrap().take(count);
    let sending =
        Client::builder().server("127.0.0.1").port(listening.local_addr().unwrap().port());
    let sending = sending.store(ours.path()).build().unwrap();
    let (outbox, message) = (sending.outbox("tx").unwrap(), message().transactional());
    let send = async |_| _ = outbox.send(message.clone()).await.unwrap();
    let time = timed(async {
        let acks = inbox.try_for_each_concurrent(AT_ONCE, |delivery| delivery.ack());
        tokio::join!(acks, stream::iter(0..count).for_each_concurrent(AT_ONCE, send)).0.unwrap();
    });
    let time = time.await;
    sending.close().await.and(listening.close().await).unwrap();
    time
}
