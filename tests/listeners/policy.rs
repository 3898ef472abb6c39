//! What becomes of a message whose handler fails.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use msmq::{Address, Ledger, LedgerResult, MessageId, Mode, Standing};
use msmq_mock_server::Reading;

use super::*;

fn count_of(wanted: usize, calls: &[usize]) -> usize {
    calls.iter().filter(|n| **n == wanted).count()
}

#[tokio::test]
async fn by_default_five_attempts_with_growing_pauses_end_in_the_poison_subqueue() {
    let (rig, (handler, mut calls), started) =
        (Rig::new().await, failing_for(&[0]), Instant::now());
    let id = rig.server.put("q", numbered(0)).unwrap();
    rig.fill(1..3);
    let _running = rig.client.listener("q").handle(handler).await.unwrap();
    assert_eq!(rig.server.wait_for("q;poison", 1).await.unwrap()[0].id(), id);
    assert!(started.elapsed() >= Duration::from_millis(200 + 400 + 800 + 1600));
    let calls = calls.so_far();
    assert_eq!((count_of(0, &calls), calls.len(), calls.last()), (5, 7, Some(&0)), "{calls:?}");
    assert_eq!(rig.server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn a_body_that_cannot_be_decoded_is_parked_at_once_and_a_panic_is_retried() {
    for concurrency in [1, 4] {
        let (rig, (tell, mut calls)) = (Rig::new().await, log());
        rig.fill(0..2);
        let listener = rig.client.listener("q").concurrency(concurrency).policy(quick());
        let listener = listener.handle(move |message| {
            tell.send(number(&message)).unwrap();
            async move {
                assert_eq!(number(&message), 0, "a handler's panic");
                message.decode::<Vec<u32>>()?;
                Ok(())
            }
        });
        let _running = listener.await.unwrap();
        rig.server.wait_for("q;poison", 2).await.unwrap();
        assert_eq!(sorted(calls.so_far()), [0, 1, 1, 1, 1, 1]);
    }
}

#[tokio::test]
async fn stop_leaves_the_message_where_it_is() {
    let (rig, (handler, _calls)) = (Rig::new().await, failing_for(&[1]));
    rig.fill(0..3);
    let listener = rig.client.listener("q").ordered().policy(quick().then(Then::Stop));
    let stopped = soon(listener.handle(handler).await.unwrap().wait()).await;
    assert!(matches!(stopped, Err(Error::GaveUp { .. })), "{stopped:?}");
    assert_eq!((rig.numbers("q"), rig.server.held_count("q").unwrap()), (vec![1, 2], 0));
}

#[tokio::test]
async fn suspended_messages_come_back_on_request_with_fresh_attempts() {
    let (rig, mended, (tell, mut calls)) =
        (Rig::new().await, Arc::new(AtomicBool::new(false)), log());
    rig.fill(0..2);
    let (works, mut events) = (Arc::clone(&mended), rig.client.events());
    let listener = rig.client.listener("q").policy(quick().attempts(2).then(Then::Suspend));
    let listener = listener.handle(move |message| {
        tell.send(message.attempt()).unwrap();
        ready(if works.load(Ordering::SeqCst) { Ok(()) } else { Err("down".into()) })
    });
    let running = listener.await.unwrap();
    for _ in 0..2 {
        event(&mut events, |e| matches!(e, Event::Parked { .. })).await;
    }
    assert_eq!((sorted(rig.numbers("q;suspended")), calls.so_far().len()), (vec![0, 1], 4));

    mended.store(true, Ordering::SeqCst);
    assert_eq!(running.resume().await.unwrap(), 2);
    assert_eq!(calls.take(2).await, [1, 1]);
    rig.server.wait_until_empty("q").await.unwrap();
    assert_eq!(running.resume().await.unwrap(), 0);
}

#[tokio::test]
async fn an_error_queue_on_another_server_gets_a_copy_of_either_kind() {
    for (errors, mode) in [("q", Mode::Recoverable), ("tx", Mode::Transactional)] {
        let (rig, other, (handler, _calls)) =
            (Rig::new().await, Rig::new().await, failing_for(&[0]));
        let id = rig.server.put("q", numbered(0).label("kept").priority(0)).unwrap();
        let policy = quick().then(Then::ErrorQueue(other.client.sender(errors).unwrap()));
        let _running = rig.client.listener("q").policy(policy).handle(handler).await.unwrap();
        rig.server.wait_until_empty("q").await.unwrap();
        let [copy] = &other.server.messages(errors).unwrap()[..] else { panic!("not one copy") };
        assert_eq!((number(copy), &*copy.label(), copy.mode()), (0, "kept", mode));
        assert_ne!(copy.id(), id);
    }
}

#[tokio::test]
async fn a_message_that_cannot_be_parked_stays_and_the_others_go_on() {
    let rig = Rig::on(mock().reading(Reading::MoveNeedsTransaction)).await;
    let missing = Then::ErrorQueue(rig.client.sender("missing").unwrap().timeout(SHORT));
    for then in [Then::poison(), missing, Then::Leave] {
        let ((handler, mut calls), mut events) = (failing_for(&[0]), rig.client.events());
        let put = |n| rig.server.put("tx", numbered(n).transactional()).unwrap();
        put(0);
        let listener = rig.client.listener("tx").policy(quick().attempts(1).then(then));
        let running = listener.handle(handler).await.unwrap();
        event(&mut events, |e| matches!(e, Event::NotParked { .. } | Event::Left { .. })).await;
        (1..4).for_each(|n| _ = put(n));
        assert_eq!(calls.take(4).await, [0, 1, 2, 3]);
        running.stop(LONG).await.unwrap();
        assert_eq!(rig.numbers("tx"), [0]);
        rig.server.purge("tx").unwrap();
    }
}

#[tokio::test]
async fn replicas_that_race_for_a_bad_message_park_it_in_the_end() {
    let (rig, (handler, _calls)) = (Rig::new().await, failing_for(&[0, 5]));
    let mut replicas = Vec::new();
    for _ in 0..3 {
        let listener = rig.client.listener("q").policy(quick().attempts(2));
        replicas.push(listener.handle(handler.clone()).await.unwrap());
    }
    rig.server.wait_for_receivers("q", 3).await.unwrap();
    rig.fill(0..10);
    rig.server.wait_until_empty("q").await.unwrap();
    assert_eq!(sorted(rig.numbers("q;poison")), [0, 5]);
}

#[tokio::test]
async fn a_policy_that_could_never_park_is_refused_and_an_inbox_parks_in_an_error_queue() {
    let (rig, (client, sender), (handler, _calls)) =
        (Rig::new().await, with_inbox(), failing_for(&[0]));
    let own = rig.client.listener("q;poison").handle(handler.clone()).await;
    assert!(matches!(own, Err(Error::Settings(_))));
    let on_inbox = || Listener::new(client.inbox("q").unwrap());
    assert!(matches!(on_inbox().handle(handler.clone()).await, Err(Error::NoSubqueues)));

    let policy = quick().then(Then::ErrorQueue(rig.client.sender("q").unwrap()));
    let _running = on_inbox().policy(policy).handle(handler).await.unwrap();
    for n in 0..2 {
        sender.send(numbered(n)).await.unwrap();
    }
    // The sender lets go of a message only once the inbox has settled it.
    sender.flush().await.unwrap();
    assert_eq!(rig.numbers("q"), [0]);
}

#[derive(Default)]
struct Shared(Mutex<HashMap<MessageId, Standing>>, bool);

impl Ledger for Shared {
    fn standing<'a>(&'a self, _: &'a Address, id: MessageId) -> LedgerResult<'a, Standing> {
        let standing = self.0.lock().unwrap().get(&id).copied().unwrap_or(Standing::Failed(0));
        Box::pin(ready(if self.1 { Err("the database is down".into()) } else { Ok(standing) }))
    }

    fn record<'a>(&'a self, _: &'a Address, id: MessageId, new: Standing) -> LedgerResult<'a, ()> {
        self.0.lock().unwrap().insert(id, new);
        Box::pin(ready(Ok(())))
    }
}

#[tokio::test]
async fn a_shared_ledger_carries_counts_and_handled_ids_and_its_failure_loses_nothing() {
    for (is_down, expected) in [(false, &[1, 1, 2][..]), (true, &[0, 1, 1, 1, 1, 1, 2])] {
        let (rig, (handler, mut calls)) = (Rig::new().await, failing_for(&[1]));
        let ids = [0, 1, 2].map(|n| rig.server.put("q", numbered(n)).unwrap());
        let known = HashMap::from([(ids[0], Standing::Handled), (ids[1], Standing::Failed(3))]);
        let ledger = Arc::new(Shared(Mutex::new(known), is_down));
        let listener = rig.client.listener("q").policy(quick()).ledger(ledger.clone());
        let _running = listener.handle(handler).await.unwrap();
        rig.server.wait_until_empty("q").await.unwrap();
        assert_eq!((&sorted(calls.so_far())[..], rig.numbers("q;poison")), (expected, vec![1]));
        assert_eq!(ledger.0.lock().unwrap()[&ids[2]], Standing::Handled);
    }
}
