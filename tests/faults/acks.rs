//! Acknowledgments that come late, never, twice or another way; duplicates; and a small window.

use super::*;

#[tokio::test]
async fn without_session_acks_a_sender_stops_at_its_window() {
    for (window, mode) in [(64, Mode::Recoverable), (5, Mode::Transactional), (1, Mode::Express)] {
        let (server, client) = start(mock()).await;
        let sender = client.sender(queue(mode)).unwrap().confirm(Confirm::Transferred);
        succeed(submit(&sender, 0..1, mode).await).await;
        // The open connection hears of the window with the next SessionAck.
        server.inject(Fault::Window(window));
        succeed(submit(&sender, 1..2, mode).await).await;
        server.inject(Fault::WithholdSessionAcks);
        let (pending, full) = (submit(&sender, 2..100, mode).await, 2 + usize::from(window));
        server.wait_for(queue(mode), full).await.unwrap();
        stays_pending(sender.flush()).await;
        assert_eq!(server.count(queue(mode)).unwrap(), full, "{mode}");
        server.heal().unwrap();
        succeed(pending).await;
        assert_eq!(numbers(&server, queue(mode)), upto(100), "{mode}");
    }
}

#[tokio::test]
async fn a_sender_keeps_what_is_confirmed_but_not_reported_stored() {
    for (fault, mode) in [
        (Fault::WithholdStored, Mode::Recoverable),
        (Fault::WithholdStored, Mode::Transactional),
        (Fault::Withhold(Ack::Order), Mode::Transactional),
    ] {
        let (server, client) = start(mock().fault(fault)).await;
        let sender = client.sender(queue(mode)).unwrap();
        succeed(submit(&sender, 0..100, mode).await).await;
        stays_pending(sender.flush()).await;
        assert_eq!(sender.backlog().messages, 100, "{fault:?}");
        server.cut(Protocol::Binary).await;
        server.wait_for_discards(100).await.unwrap();
        server.heal().unwrap();
        sender.flush().await.unwrap();
        assert_eq!(numbers(&server, queue(mode)), upto(100), "{fault:?}");
    }
}

#[tokio::test]
async fn a_withheld_confirmation_counts_when_it_comes_on_a_later_connection() {
    let (server, client) = start(mock().fault(Fault::Withhold(Ack::Admin))).await;
    let mut pending = Box::pin(client.sender("q").unwrap().submit("0").await.unwrap());
    server.wait_for("q", 1).await.unwrap();
    stays_pending(&mut pending).await;
    server.restart().await.unwrap();
    server.heal().unwrap();
    pending.await.unwrap();
    assert_eq!(numbers(&server, "q"), [0]);
}

#[tokio::test]
async fn a_lost_confirmation_leaves_a_send_unconfirmed() {
    let (server, client) = start(mock().fault(Fault::Lose(Ack::Admin))).await;
    let error = client.sender("q").unwrap().timeout(5 * SHORT).send("0").await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::Unconfirmed(_)), "{error}");
    assert_eq!(numbers(&server, "q"), [0]);
}

#[tokio::test]
async fn a_rejection_waits_for_its_final_ack() {
    let (server, client) = start(mock().fault(Fault::Withhold(Ack::Final))).await;
    let sender = client.sender("missing").unwrap();
    let mut pending = Box::pin(sender.submit(numbered(0, Mode::Transactional)).await.unwrap());
    server.wait_for_discards(1).await.unwrap();
    stays_pending(&mut pending).await;
    server.heal().unwrap();
    let error = pending.await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::Rejected(Class::NACK_BAD_DST_Q)), "{error}");
}

#[tokio::test]
async fn repeated_acknowledgments_do_no_harm() {
    let repeating = mock().queue("admin").fault(Fault::Repeat(Ack::Admin));
    let (server, client) = start(repeating.fault(Fault::Repeat(Ack::Order))).await;
    let admin = server.address("admin").unwrap();
    server.put("q", Message::new("").admin_queue(admin, Acks::REACHED)).unwrap();
    assert_eq!(server.count("admin").unwrap(), 2);

    let sender = client.sender("tx").unwrap();
    succeed(submit(&sender, 0..200, Mode::Transactional).await).await;
    sender.flush().await.unwrap();
    assert_eq!(numbers(&server, "tx"), upto(200));
}

#[tokio::test]
async fn acknowledgments_come_on_a_new_connection() {
    for ack in [Ack::Admin, Ack::Order] {
        let server = mock().fault(Fault::DialBack(ack)).start().await.unwrap();
        let client = listener().server("127.0.0.1").port(server.port()).build().unwrap();
        let sender = client.sender("tx").unwrap();
        let pending = submit(&sender, 0..10, Mode::Transactional).await;
        server.wait_for("tx", 1).await.unwrap();
        stays_pending(sender.flush()).await;
        assert!(!server.stranded_acks().is_empty(), "{ack:?}");
        server.route("127.0.0.1", client.local_addr().unwrap());
        succeed(pending).await;
        sender.flush().await.unwrap();
        assert_eq!(server.connections(Protocol::Binary), 2, "{ack:?}");
    }
}

#[tokio::test]
async fn a_duplicate_has_the_id_to_tell_it_by() {
    let (server, client) = start(mock().fault(Fault::Duplicate(2))).await;
    let (sender, receiver) = (client.sender("q").unwrap(), client.receiver("q").await.unwrap());
    let (sent, put) = (sender.send("").await.unwrap(), server.put("q", "").unwrap());
    let last = sender.send("").await.unwrap();
    for id in [sent, sent, put, put, last] {
        let delivery = receiver.receive().await.unwrap();
        assert_eq!(delivery.id(), id);
        delivery.ack().await.unwrap();
    }
    assert_eq!(server.count("q").unwrap(), 0);
}

#[tokio::test]
async fn a_repeat_that_is_refused_does_not_deny_that_the_message_was_delivered() {
    let (server, client) = start(mock().fault(Fault::Lose(Ack::Order))).await;
    let sender = client.sender("tx").unwrap().confirm(Confirm::Transferred);
    let pending = submit(&sender, 0..1, Mode::Transactional).await.remove(0);
    server.wait_for("tx", 1).await.unwrap();
    server.take("tx").and(server.delete_queue("tx")).unwrap();
    server.cut(Protocol::Binary).await;
    let error = soon(pending.into_future()).await.unwrap_err();
    let repeat =
        matches!(error.failure(), SendFailure::Unconfirmed(msmq::Unconfirmed::RepeatRejected(_)));
    assert!(repeat, "{error}");
}

#[tokio::test]
async fn a_transactional_dead_letter_is_reported_to_its_sender() {
    let (server, client) = start(mock()).await;
    let (sender, mut events) = (client.sender("tx").unwrap(), client.events());
    let sent = sender.send(numbered(0, Mode::Transactional).dead_letter(true)).await.unwrap();
    sender.flush().await.unwrap();
    server.purge("tx").unwrap();
    let event = soon(events.next()).await.unwrap();
    let told =
        matches!(event, msmq::Event::NotReceived { id, class: Class::NACK_Q_PURGED } if id == sent);
    assert!(told, "{event:?}");
}
