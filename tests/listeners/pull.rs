//! Listeners that tasks ask for messages.

use std::pin::pin;
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::poll;
use msmq::{Hresult, Pace};

use super::*;

const PACES: [Pace; 3] =
    [Pace::OnDemand, Pace::AsTheyArrive, Pace::Every(Duration::from_millis(1))];

#[tokio::test]
async fn each_message_goes_to_one_caller_and_none_is_taken_unasked() {
    for pace in PACES {
        let rig = Rig::new().await;
        rig.fill(0..200);
        let pull = rig.client.listener("q").pace(pace).pull().await.unwrap();
        assert_eq!(rig.open("q").await.try_peek().await.unwrap().map(|m| number(&m)), Some(0));
        assert_eq!(rig.server.held_count("q").unwrap(), 0);

        let caller = async || {
            let mut got = Vec::new();
            for _ in 0..25 {
                let delivery = pull.next().await.unwrap();
                got.push(number(&delivery));
                delivery.ack().await.unwrap();
            }
            got
        };
        assert_eq!(sorted(soon(join_all((0..8).map(|_| caller()))).await.concat()), upto(200));
        assert_eq!(rig.server.count("q").unwrap(), 0);
    }
}

#[tokio::test]
async fn callers_are_served_in_the_order_in_which_they_asked() {
    let rig = Rig::new().await;
    let pull = rig.client.listener("q").pull().await.unwrap();
    let mut calls: Vec<_> = (0..4).map(|_| Box::pin(pull.next())).collect();
    for call in &mut calls {
        assert!(poll!(call).is_pending());
    }
    rig.fill(0..4);
    let last_first = soon(join_all(calls.into_iter().rev())).await;
    let numbers: Vec<_> = last_first.iter().map(|got| number(got.as_ref().unwrap())).collect();
    assert_eq!(numbers, [3, 2, 1, 0]);
}

#[tokio::test]
async fn no_message_in_time_is_none_or_an_error_and_leaves_no_receive_behind() {
    for pace in PACES {
        let rig = Rig::new().await;
        let pull = rig.client.listener("q").pace(pace).pull().await.unwrap();
        assert!(pull.next_timeout(SHORT).await.unwrap().is_none());
        assert!(matches!(pull.next_within(NOW).await, Err(Error::NoMessage { .. })));
        rig.fill(0..1);
        assert_eq!(number(&soon(rig.open("q").await.receive()).await.unwrap()), 0);
    }
}

#[tokio::test]
async fn stop_ends_waiting_calls_and_releases_what_was_fetched_ahead() {
    let rig = Rig::new().await;
    let pull = rig.client.listener("q").pull().await.unwrap();
    let (waited, ()) = tokio::join!(pull.next(), async {
        rig.server.wait_for_receivers("q", 1).await.unwrap();
        pull.stop().await;
    });
    assert!(matches!(waited, Err(Error::Stopped)));
    assert!(matches!(pull.next().await, Err(Error::Stopped)));

    rig.fill(0..100);
    let pull = rig.client.listener("q").pace(Pace::AsTheyArrive).pull().await.unwrap();
    for _ in 0..20 {
        pull.next().await.unwrap().ack().await.unwrap();
    }
    let kept = pull.next().await.unwrap();
    pull.stop().await;
    kept.ack().await.unwrap();
    rig.server.wait_for_held("q", 0).await.unwrap();
    assert_eq!(rig.numbers("q"), (21..100).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_poll_takes_one_message_in_each_interval() {
    let rig = Rig::new().await;
    rig.fill(0..3);
    let pull = rig.client.listener("q").pace(Pace::Every(SHORT)).pull().await.unwrap();
    let started = Instant::now();
    for n in 0..3 {
        let delivery = pull.next().await.unwrap();
        assert!(number(&delivery) == n && started.elapsed() >= SHORT * n as u32);
        delivery.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_peek_shows_each_message_once_even_one_that_jumps_the_queue() {
    let rig = Rig::new().await;
    rig.fill(0..2);
    let peek = rig.client.listener("q").peek().await.unwrap();
    let next = async || number(&soon(peek.next()).await.unwrap());
    assert_eq!([next().await, next().await], [0, 1]);
    rig.server.put("q", numbered(2).priority(7)).unwrap();
    assert_eq!(next().await, 2);
    assert!(peek.next_timeout(SHORT).await.unwrap().is_none());
    assert_eq!(rig.numbers("q"), [2, 0, 1]);

    let bare = rig.client.listener("q").without_bodies().peek().await.unwrap();
    let message = bare.next().await.unwrap();
    assert_eq!((message.raw_body().len(), message.body_len(), message.priority()), (0, 1, 7));
}

#[tokio::test]
async fn it_starts_with_the_server_down_and_reports_each_change() {
    let rig = Rig::new().await;
    let mut events = rig.client.events();
    rig.server.stop().await;
    let pull = rig.client.listener("q").pull().await.unwrap();
    for n in 0..2 {
        let mut waiting = pin!(pull.next());
        tokio::select! {
            _ = &mut waiting => panic!("the server is down"),
            _ = event(&mut events, |e| matches!(e, Event::Disconnected { .. })) => {}
        }
        rig.server.restart().await.unwrap();
        rig.fill(n..n + 1);
        let delivery = soon(waiting).await.unwrap();
        assert_eq!(number(&delivery), n);
        delivery.ack().await.unwrap();
        event(&mut events, |e| matches!(e, Event::Reconnected { .. })).await;
        rig.server.stop().await;
    }
}

#[tokio::test]
async fn what_will_not_pass_fails_the_start_and_exclusive_keeps_others_out() {
    let rig = Rig::new().await;
    let missing = rig.client.listener("missing").pull().await.unwrap_err();
    assert_eq!(missing.hresult(), Some(Hresult::QUEUE_NOT_FOUND));
    let _only = rig.client.listener("q").exclusive().pull().await.unwrap();
    let other = rig.client.receiver("q").await.unwrap_err();
    assert_eq!(other.hresult(), Some(Hresult::SHARING_VIOLATION));
}

#[tokio::test]
async fn an_inbox_can_be_pulled_from() {
    let (client, sender) = with_inbox();
    let pull = Listener::new(client.inbox("q").unwrap()).pull().await.unwrap();
    assert!(pull.next_timeout(NOW).await.unwrap().is_none());
    sender.send(numbered(7)).await.unwrap();
    assert_eq!(number(&soon(pull.next()).await.unwrap()), 7);
}
