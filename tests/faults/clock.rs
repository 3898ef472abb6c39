//! Skipping time, and a wrong date.

use super::*;

#[tokio::test]
async fn skipped_time_expires_what_is_there_and_nothing_later() {
    let (server, client) = start(mock()).await;
    let sender = client.sender("q").unwrap();
    let lasting = |text, minutes| Message::new(text).time_to_be_received(minutes * MINUTE);
    sender.send(lasting("0", 10).dead_letter(true)).await.unwrap();
    sender.send(lasting("1", 60)).await.unwrap();
    server.advance(9 * MINUTE);
    assert_eq!(numbers(&server, "q"), [0, 1]);
    server.advance(2 * MINUTE);
    assert_eq!((numbers(&server, "q"), numbers(&server, "Deadletter$")), (vec![1], vec![0]));

    sender.send(lasting("2", 2)).await.unwrap();
    server.advance(MINUTE);
    assert_eq!(numbers(&server, "q"), [1, 2]);
    server.advance(Duration::MAX);
    assert_eq!(server.count("q").unwrap(), 0);
    sender.send(lasting("3", 1)).await.unwrap();
    assert_eq!(consume(&client.receiver("q").await.unwrap()).await, 3);
}

#[tokio::test]
async fn skipped_time_ends_a_hold_after_five_minutes() {
    let (server, client) = start(mock().message("q", "0")).await;
    let receiver = client.receiver("q").await.unwrap();
    let delivery = receiver.receive().await.unwrap();
    server.advance(4 * MINUTE);
    assert_eq!(server.held_count("q").unwrap(), 1);
    server.advance(MINUTE);
    assert_eq!(server.held_count("q").unwrap(), 0);
    assert!(matches!(delivery.ack().await, Err(Error::AckLate(_))));
    assert_eq!(consume(&receiver).await, 0);

    // A call that was waiting does not start its hold in the past.
    let later = async {
        server.wait_for_receivers("q", 1).await.unwrap();
        server.advance(60 * MINUTE);
        server.put("q", "1").unwrap();
    };
    assert_eq!(tokio::join!(consume(&receiver), later).0, 1);
}

#[tokio::test]
async fn skipped_time_runs_the_timers_of_the_binary_protocol() {
    let (server, client) = start(mock().ack_timing(msmq_mock_server::AckTiming::Slow)).await;
    let sender = client.sender("q").unwrap().confirm(Confirm::Transferred).timeout(MINUTE / 10);
    let pending = submit(&sender, 0..1, Mode::Express).await;
    server.wait_for("q", 1).await.unwrap();
    // The acknowledgment is due after 10 s, which is past the sender's timeout.
    server.advance(MINUTE);
    succeed(pending).await;

    let elsewhere = listener().build().unwrap();
    server.route("127.0.0.1", elsewhere.local_addr().unwrap());
    server.inject(Fault::Freeze(Protocol::Binary));
    let message = Message::new("1").time_to_reach_queue(MINUTE).dead_letter(true);
    server.forward(&server.address("q").unwrap(), message).await.unwrap();
    server.advance(2 * MINUTE);
    assert_eq!((server.outgoing_count(), numbers(&server, "Deadletter$")), (0, vec![1]));
}

#[tokio::test]
async fn a_wrong_date_shortens_or_lengthens_lifetimes() {
    let (server, client) = start(mock().fault(Fault::ClockAhead(10 * MINUTE))).await;
    let (sender, message) =
        (client.sender("q").unwrap(), Message::new("0").time_to_be_received(MINUTE));
    let error = sender.send(message.clone()).await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::Rejected(Class::NACK_REACH_QUEUE_TIMEOUT)));

    server.inject(Fault::ClockBehind(10 * MINUTE));
    sender.send(message).await.unwrap();
    server.advance(5 * MINUTE);
    assert_eq!(server.count("q").unwrap(), 1);
    server.heal().unwrap();
    assert_eq!(server.count("q").unwrap(), 0);
}
