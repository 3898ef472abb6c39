//! The Sender against the mock, over sockets.

use msmq::{Acks, Body, BodyType, Class, Confirm, MessageId, NotSent, SendError, SendFailure};
use msmq::{InvalidMessage, Unconfirmed, Uuid};
use msmq_mock_server::{AckTiming, Discard, Queue};

use super::*;

/// Where the mock pretends to see us. It dials only its routes, which lead to loopback.
const OUTSIDE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub fn with_every_property(body: &str) -> Message {
    Message::new(Body::new(body.to_owned(), BodyType::BYTES))
        .label("größe 😀")
        .priority(6)
        .correlation_id(MessageId { source: Uuid::from_u128(7), number: 8 })
        .extension(&b"odd"[..])
        .application_tag(9)
        .time_to_reach_queue(Duration::from_secs(600))
        .time_to_be_received(Duration::from_secs(700))
        .response_queue(r"app01\private$\answers".parse().unwrap())
        .journal(true)
        .dead_letter(true)
        .connector_type(Uuid::from_u128(10))
        .sender_sid("S-1-5-21-1-2-3-1000".parse().unwrap())
}

fn is_unconfirmed(error: &SendError) -> bool {
    matches!(error.failure(), SendFailure::Unconfirmed(Unconfirmed::NoAcknowledgment(_)))
}

fn rejection(error: &SendError) -> Class {
    let SendFailure::Rejected(class) = error.failure() else { panic!("{error}") };
    *class
}

/// Sends a message that is never answered, once the server has surely read it.
async fn unanswered(sender: &Sender, read: impl Future) -> SendError {
    let pending = sender.clone().timeout(5 * SHORT).submit("lost").await.unwrap();
    read.await;
    pending.await.unwrap_err()
}

#[tokio::test]
async fn every_property_arrives() {
    let server = server().start().await.unwrap();
    let mut message = with_every_property("body");
    let id = sender(&server, "q").send(message.clone()).await.unwrap();
    let arrived = server.take("q").unwrap().unwrap();
    assert_eq!((arrived.id(), arrived.sender_sid()), (id, message.sender_sid.take()));
    assert_eq!(arrived.to_copy().unwrap(), message);
    assert!(arrived.sent_time().elapsed().unwrap() < Duration::from_secs(60));
}

#[tokio::test]
async fn every_kind_arrives_in_order_at_any_window_and_timing() {
    for (window, timing, count) in
        [(64, AckTiming::Prompt, 10_000), (1, AckTiming::Prompt, 50), (64, AckTiming::Slow, 50)]
    {
        futures_util::future::join_all(MODES.map(async |mode| {
            let server = server().window(window).ack_timing(timing).start().await.unwrap();
            deliver(&sender(&server, queue(mode)), count, mode).await;
            assert_eq!(numbers(&server.messages(queue(mode)).unwrap()), upto(count));
        }))
        .await;
    }
}

#[tokio::test]
async fn a_worn_connection_is_replaced_without_loss() {
    let server = server().start().await.unwrap();
    deliver(&sender(&server, "tx"), 66_000, Mode::Transactional).await;
    assert!(numbers(&server.messages("tx").unwrap()) == upto(66_000));
}

#[tokio::test]
async fn a_silent_discard_is_never_a_success() {
    let server = server().queue(Queue::new("locked").only_senders([])).start().await.unwrap();
    let alias = settings(&server).name("alias").build().unwrap();
    let cases = [
        (sender(&server, "missing"), Discard::NoSuchQueue),
        (sender(&server, "locked"), Discard::AccessDenied),
        (alias.sender("q").unwrap(), Discard::WrongServerName),
    ];
    futures_util::future::join_all(cases.iter().map(async |(sender, reason)| {
        let error = unanswered(sender, server.wait_for_discards(3)).await;
        assert!(is_unconfirmed(&error) && error.to_string().contains("no such queue"), "{error}");
        let discards = server.discards();
        assert!(discards.iter().any(|d| Some(d.message.id()) == error.id() && d.reason == *reason));
    }))
    .await;
    // Unless the caller has opted out.
    sender(&server, "missing").confirm(Confirm::Transferred).send("lost").await.unwrap();
}

#[tokio::test]
async fn a_rejection_names_its_class_and_hands_the_message_back() {
    let server = server().insecure_nacks().start().await.unwrap();
    for (queue, mode, class) in [
        ("q", Mode::Transactional, Class::NACK_NOT_TRANSACTIONAL_Q),
        ("tx", Mode::Express, Class::NACK_NOT_TRANSACTIONAL_MSG),
        ("missing", Mode::Recoverable, Class::NACK_BAD_DST_Q),
    ] {
        let error = sender(&server, queue).send(numbered(1, mode)).await.unwrap_err();
        assert_eq!((rejection(&error), error.messages()), (class, &[numbered(1, mode)][..]));
    }
}

#[tokio::test]
async fn a_rejected_transactional_message_blocks_nothing() {
    for confirm in [Confirm::Queued, Confirm::Transferred] {
        let small = Queue::new("small").transactional().quota(5000);
        let server = server().queue(small).start().await.unwrap();
        let sender = sender(&server, "small").confirm(confirm);
        let error = sender.send_transaction(["0", &"9".repeat(6000), "1"]).await.unwrap_err();
        let SendFailure::Unconfirmed(Unconfirmed::Partly { delivered: 2, total: 3, failure }) =
            error.failure()
        else {
            panic!("{error}")
        };
        assert!(matches!(**failure, SendFailure::Rejected(Class::NACK_Q_EXCEED_QUOTA)));
        sender.send(numbered(2, Mode::Transactional)).await.unwrap();
        sender.flush().await.unwrap();

        let arrived = server.messages("small").unwrap();
        assert_eq!(numbers(&arrived), upto(3));
        let marks = arrived.iter().map(|m| m.transaction().map(|t| (t.first, t.last)).unwrap());
        assert_eq!(Vec::from_iter(marks), [(true, false), (false, true), (true, true)]);
    }
}

#[tokio::test]
async fn behind_nat_only_one_acknowledgment_is_asked_for() {
    let server = server().clients_behind_nat(OUTSIDE.into()).start().await.unwrap();
    let sender = sender(&server, "q").timeout(SHORT);
    assert!(is_unconfirmed(&unanswered(&sender, server.wait_for("q", 1)).await));
    for outcome in send_all(&sender, 20, Mode::Recoverable).await {
        assert!(matches!(outcome.unwrap_err().failure(), SendFailure::NotSent(NotSent::NoWayBack)));
    }
    assert_eq!((server.count("q").unwrap(), server.stranded_acks().len()), (1, 1));

    let advertised = settings(&server).advertise(OUTSIDE.into()).build().unwrap();
    for mode in MODES {
        deliver(&advertised.sender(queue(mode)).unwrap(), 20, mode).await;
    }
    assert_eq!(server.stranded_acks().len(), 1);
}

#[tokio::test]
async fn acknowledgments_count_on_a_connection_that_the_server_opens() {
    let server = server().dial_back().clients_behind_nat(OUTSIDE.into()).start().await.unwrap();
    let client = settings(&server).listen(ANY_PORT).advertise(OUTSIDE.into()).build().unwrap();
    server.route(&OUTSIDE.to_string(), client.local_addr().unwrap());
    for mode in MODES {
        deliver(&client.sender(queue(mode)).unwrap(), 200, mode).await;
    }
    let error = client.sender("q").unwrap().send(numbered(0, Mode::Transactional)).await;
    assert_eq!(rejection(&error.unwrap_err()), Class::NACK_NOT_TRANSACTIONAL_Q);
    assert!(server.stranded_acks().is_empty());
}

#[tokio::test]
async fn a_list_goes_to_each_queue_and_says_how_many_got_it() {
    let server = server().queue("other").start().await.unwrap();
    let list = |a, b| format!("{},{}", server.address(a).unwrap(), server.address(b).unwrap());
    deliver(&sender(&server, &list("q", "other")), 100, Mode::Recoverable).await;
    for queue in ["q", "other"] {
        assert_eq!(numbers(&server.messages(queue).unwrap()), upto(100));
    }
    let error = sender(&server, &list("q", "tx")).send("one of two").await.unwrap_err();
    assert!(error.to_string().contains("1 of 2 arrived"), "{error}");
    assert_eq!(error.destination(), &server.address("tx").unwrap());
}

#[tokio::test]
async fn format_names_and_host_names_reach_the_queue() {
    let server = server().queue(Queue::public("open")).start().await.unwrap();
    let client = Client::builder().server("localhost").port(server.port()).build().unwrap();
    for queue in ["q", r".\open"] {
        client.sender(queue).unwrap().send("0").await.unwrap();
        client.sender(server.format_name(queue).unwrap()).unwrap().send("1").await.unwrap();
        assert_eq!(numbers(&server.messages(queue).unwrap()), [0, 1]);
    }
    let transactional = client.sender(server.format_name("tx").unwrap()).unwrap();
    deliver(&transactional, 3, Mode::Transactional).await;
}

/// A port that is ours, and refuses connections until a server takes it over.
fn refusing_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(ANY_PORT).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

#[tokio::test]
async fn it_works_while_the_server_is_down() {
    let (_reserved, port) = refusing_port();
    let sender = sender_to(port, "q");
    let waiting = sender.submit("0").await.unwrap();
    let error = sender.clone().timeout(SHORT).send("9").await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::NotSent(NotSent::Unreachable(_))), "{error}");
    let backlog = sender.backlog();
    assert!(backlog.messages == 1 && !backlog.connected);
    assert!(backlog.last_error.unwrap().to_string().contains(&port.to_string()));

    let server = server().port(port).start().await.unwrap();
    waiting.await.unwrap();
    assert_eq!(numbers(&server.messages("q").unwrap()), [0]);
}

#[tokio::test]
async fn a_full_backlog_pushes_back_and_close_hands_it_all_back() {
    let (_reserved, port) = refusing_port();
    let sender = sender_to(port, "q");
    for number in 0..8192 {
        drop(sender.submit(numbered(number, Mode::Recoverable)).await.unwrap());
    }
    let sender = sender.timeout(SHORT);
    let refused = sender.submit("one too many").await.unwrap_err();
    assert!(matches!(refused.failure(), SendFailure::NotSent(_)) && refused.id().is_none());
    assert_eq!(sender.flush().await.unwrap_err().waiting, 8192);

    let failed = sender.close().await.unwrap_err().failed;
    assert!(failed.iter().all(|e| matches!(e.failure(), SendFailure::NotSent(NotSent::Closed))));
    let expected = (0..8192).map(|number| numbered(number, Mode::Recoverable));
    assert!(failed.into_iter().flat_map(SendError::into_messages).eq(expected));
}

#[tokio::test]
async fn a_failure_that_nobody_awaited_comes_back_from_flush() {
    let server = server().start().await.unwrap();
    let sender = sender(&server, "tx");
    drop(sender.submit("not transactional").await.unwrap());
    let failed = sender.flush().await.unwrap_err().failed;
    assert_eq!(Vec::from_iter(failed.iter().map(rejection)), [Class::NACK_NOT_TRANSACTIONAL_MSG]);
    sender.flush().await.unwrap();
}

#[tokio::test]
async fn a_dropped_client_still_delivers_and_a_closed_one_refuses() {
    let server = server().start().await.unwrap();
    drop(sender(&server, "q").submit("0").await.unwrap());
    server.wait_for("q", 1).await.unwrap();

    let client = settings(&server).build().unwrap();
    let sender = client.sender("q").unwrap();
    client.close().await.unwrap();
    let error = sender.send("1").await.unwrap_err();
    assert!(matches!(error.failure(), SendFailure::NotSent(NotSent::Closed)));
}

#[tokio::test]
async fn clients_from_one_configuration_share_no_identity() {
    let server = server().start().await.unwrap();
    let settings = settings(&server);
    let send = async || settings.clone().build().unwrap().sender("q").unwrap().send("x").await;
    assert_ne!(send().await.unwrap().source, send().await.unwrap().source);
    assert_eq!(server.count("q").unwrap(), 2);
}

#[tokio::test]
async fn its_own_administration_queue_needs_confirm_transferred() {
    let server = server().start().await.unwrap();
    let message = Message::new("x").admin_queue(server.address("q").unwrap(), Acks::REACHED);
    let error = sender(&server, "q").send(message).await.unwrap_err();
    let own = matches!(
        error.failure(),
        SendFailure::NotSent(NotSent::Invalid(InvalidMessage::OwnAdminQueue))
    );
    assert!(own, "{error}");
}

// Other systems have only the one loopback address.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_dials_from_the_address_that_it_listens_on() {
    let server = server().start().await.unwrap();
    let client = settings(&server).listen("127.0.0.2:0".parse().unwrap()).build().unwrap();
    // The mock has no route to it, so the confirmation can come only on our own connection.
    client.sender("q").unwrap().send("text").await.unwrap();
    assert_eq!(server.count("q").unwrap(), 1);
}
