//! Listeners that call a handler for each message.

use std::future::pending;
use std::sync::Arc;

use msmq::Pace;
use tokio::sync::Semaphore;

use super::*;

/// Tells the test when the handler that holds it is over, however that comes.
struct OnDrop(UnboundedSender<&'static str>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        let _after_the_test = self.0.send("ended");
    }
}

/// A handler that never ends by itself, and logs "started" and "ended".
fn hanging() -> (
    impl Fn(Incoming) -> futures_util::future::BoxFuture<'static, Result<(), Failure>>,
    Log<&'static str>,
) {
    let (tell, told) = log();
    let handler = move |_| {
        let _after_the_test = tell.send("started");
        let alive = OnDrop(tell.clone());
        Box::pin(async move {
            let _alive = alive;
            pending().await
        }) as _
    };
    (handler, told)
}

#[tokio::test]
async fn success_acknowledges_under_every_reading_and_pace() {
    for (reading, rig) in Rig::every_reading(mock()).await {
        for pace in [Pace::AsTheyArrive, Pace::OnDemand, Pace::Every(Duration::from_millis(1))] {
            rig.fill(0..30);
            let (handler, mut calls) = failing_for(&[]);
            let running = rig.client.listener("q").pace(pace).handle(handler).await.unwrap();
            rig.server.wait_until_empty("q").await.unwrap();
            running.stop(LONG).await.unwrap();
            assert_eq!(calls.so_far(), upto(30), "{reading:?}, {pace:?}");
        }
    }
}

#[tokio::test]
async fn no_more_handlers_run_at_once_than_allowed() {
    let (rig, gate, (tell, mut started)) = (Rig::new().await, Arc::new(Semaphore::new(0)), log());
    rig.fill(0..10);
    let inner = Arc::clone(&gate);
    let listener = rig.client.listener("q").concurrency(3).handle(move |message| {
        let gate = Arc::clone(&inner);
        tell.send(number(&message)).unwrap();
        async move {
            gate.acquire().await?.forget();
            Ok(())
        }
    });
    let _running = listener.await.unwrap();
    assert_eq!(started.take(3).await, [0, 1, 2]);
    stays_pending(started.next()).await;
    gate.add_permits(1);
    assert_eq!(started.next().await, 3);
    stays_pending(started.next()).await;
    gate.add_permits(9);
    rig.server.wait_until_empty("q").await.unwrap();
}

#[tokio::test]
async fn ordered_mode_retries_in_place_while_a_replica_stands_by() {
    let (rig, (handler, mut calls)) = (Rig::new().await, failing_for(&[1]));
    let ordered = || rig.client.listener("q").concurrency(8).ordered().policy(quick().attempts(3));
    let (active, mut events) = (ordered().handle(handler).await.unwrap(), rig.client.events());
    let (handler, mut replica_calls) = failing_for(&[]);
    let _replica = ordered().handle(handler).await.unwrap();
    event(&mut events, |e| matches!(e, Event::StandingBy { .. })).await;

    rig.fill(0..4);
    assert_eq!(calls.take(6).await, [0, 1, 1, 1, 2, 3]);
    active.stop(LONG).await.unwrap();
    rig.fill(4..6);
    assert_eq!(replica_calls.take(2).await, [4, 5]);
    assert_eq!(rig.numbers("q;poison"), [1]);
}

#[tokio::test]
async fn stop_lets_a_handler_finish_within_the_grace_period() {
    let (rig, gate, (tell, mut started)) = (Rig::new().await, Arc::new(Semaphore::new(0)), log());
    rig.fill(0..3);
    let inner = Arc::clone(&gate);
    let listener = rig.client.listener("q").handle(move |_| {
        let gate = Arc::clone(&inner);
        tell.send(()).unwrap();
        async move {
            drop(gate.acquire().await?);
            Ok(())
        }
    });
    let running = listener.await.unwrap();
    started.next().await;
    let (stopped, ()) = tokio::join!(biased; running.stop(LONG), async { gate.add_permits(1) });
    stopped.unwrap();
    assert_eq!((rig.numbers("q"), rig.server.held_count("q").unwrap()), (vec![1, 2], 0));
}

#[tokio::test]
async fn after_the_grace_period_or_a_drop_handlers_are_cancelled_and_messages_go_back() {
    for (concurrency, by_drop) in [(1, false), (2, false), (1, true), (2, true)] {
        let (rig, (handler, mut told)) = (Rig::new().await, hanging());
        rig.fill(0..1);
        let running = rig.client.listener("q").concurrency(concurrency).handle(handler).await;
        assert_eq!(told.next().await, "started");
        match running.unwrap() {
            running if by_drop => drop(running),
            running => soon(running.stop(Duration::from_millis(10))).await.unwrap(),
        }
        assert_eq!(told.next().await, "ended");
        rig.server.wait_for_held("q", 0).await.unwrap();
        assert_eq!(rig.numbers("q"), [0]);
    }
}

#[tokio::test]
async fn a_handler_is_cancelled_before_its_hold_runs_out() {
    let (rig, (handler, mut told)) = (Rig::new().await, hanging());
    rig.fill(0..1);
    // The mock's own hold is longer, so only the listener can have let go of the message.
    let source = rig.client.receiver("q").hold_time(Duration::from_millis(600));
    let _running = Listener::new(source).policy(quick().attempts(2)).handle(handler).await.unwrap();
    assert_eq!(told.take(4).await, ["started", "ended", "started", "ended"]);
    rig.server.wait_for("q;poison", 1).await.unwrap();
}

#[tokio::test]
async fn a_handler_ends_when_a_lost_connection_ends_its_hold() {
    let (rig, (handler, mut told)) = (Rig::new().await, hanging());
    rig.fill(0..1);
    let _running = rig.client.listener("q").handle(handler).await.unwrap();
    assert_eq!(told.next().await, "started");
    rig.server.cut(Protocol::Rpc).await;
    assert_eq!(told.take(2).await, ["ended", "started"]);
}

#[tokio::test]
async fn a_pause_longer_than_the_hold_lets_go_of_the_message_and_keeps_the_count() {
    let (hold, (tell, mut attempts)) = (Duration::from_millis(300), log());
    let rig = Rig::on(mock().hold_time(hold)).await;
    rig.fill(0..1);
    let policy = Policy::default().attempts(2).backoff(2 * hold, 2 * hold);
    let listener = Listener::new(rig.client.receiver("q").hold_time(hold)).policy(policy);
    let listener = listener.handle(move |message| {
        tell.send(message.attempt()).unwrap();
        ready(Err("bad".into()))
    });
    let _running = listener.await.unwrap();
    rig.server.wait_for("q;poison", 1).await.unwrap();
    assert_eq!(attempts.so_far(), [1, 2]);
}

#[tokio::test]
async fn a_message_whose_ack_was_lost_is_not_handled_again() {
    let (rig, (handler, mut calls)) = (Rig::new().await, failing_for(&[]));
    rig.fill(0..3);
    rig.server.inject(Fault::Fail(
        msmq_mock_server::Call::Ack,
        2,
        msmq::Hresult::INSUFFICIENT_RESOURCES,
    ));
    let running = rig.client.listener("q").handle(handler).await.unwrap();
    rig.server.wait_until_empty("q").await.unwrap();
    running.stop(LONG).await.unwrap();
    assert_eq!(sorted(calls.so_far()), [0, 1, 2]);
}

#[tokio::test]
async fn a_deleted_queue_stops_the_listener_with_the_reason() {
    let (rig, (handler, _calls)) = (Rig::new().await, failing_for(&[]));
    let running = rig.client.listener("q").handle(handler).await.unwrap();
    rig.server.wait_for_receivers("q", 1).await.unwrap();
    rig.server.delete_queue("q").unwrap();
    let error = soon(running.wait()).await.unwrap_err();
    assert_eq!(error.hresult(), Some(msmq::Hresult::QUEUE_DELETED));
}
