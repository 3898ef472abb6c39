//! The mock as a queue manager: its queues, its acknowledgments and its outgoing queues.

use msmq::{Acks, Class, Confirm, SendFailure};
use msmq_mock_server::{Discard, Error, Queue};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn classes(messages: &[ReceivedMessage]) -> Vec<Class> {
    messages.iter().map(ReceivedMessage::class).collect()
}

#[tokio::test]
async fn servers_are_apart_and_stop_on_drop() {
    let (first, second) = (server().start().await.unwrap(), server().start().await.unwrap());
    let client = settings(&first).build().unwrap();
    client.sender("q").unwrap().send("x").await.unwrap();
    assert_eq!((first.count("q").unwrap(), second.count("q").unwrap()), (1, 0));
    drop(first);
    let mut stream = tokio::net::TcpStream::connect((ANY_PORT.ip(), second.port())).await.unwrap();
    drop(second);
    let read = soon(tokio::io::AsyncReadExt::read_u8(&mut stream)).await;
    assert!(read.is_err());
}

#[tokio::test]
async fn queues_are_created_purged_and_deleted() {
    let server = MockServer::builder().insecure_nacks().start().await.unwrap();
    server.create_queue("new").unwrap();
    assert!(matches!(server.create_queue("NEW"), Err(Error::QueueExists(_))));
    assert!(matches!(server.count(r".\new"), Err(Error::NoSuchQueue(_))));
    let sender = sender(&server, "new");
    deliver(&sender, 3, Mode::Express).await;
    assert_eq!((server.purge("new").unwrap(), server.count("new").unwrap()), (3, 0));
    server.delete_queue("new").unwrap();
    assert!(matches!(sender.send("x").await.unwrap_err().failure(), SendFailure::Rejected(_)));
}

#[tokio::test]
async fn higher_priorities_come_first_and_received_messages_are_journalled() {
    let server = server().queue(Queue::new("kept").journal()).start().await.unwrap();
    let sender = sender(&server, "kept");
    for (body, priority) in [("3", 0), ("1", 3), ("0", 7), ("2", 3)] {
        sender.send(Message::new(body).priority(priority)).await.unwrap();
    }
    assert_eq!(numbers(&server.messages("kept").unwrap()), upto(4));
    server.take("kept").unwrap();
    assert_eq!(numbers(&server.messages("kept;JOURNAL").unwrap()), [0]);
}

#[tokio::test]
async fn an_expired_message_becomes_a_dead_letter() {
    let server = server().start().await.unwrap();
    server.put("q", Message::new("0").time_to_be_received(SECOND).dead_letter(true)).unwrap();
    let dead = server.wait_for("Deadletter$", 1).await.unwrap();
    assert_eq!(
        (classes(&dead), server.count("q").unwrap()),
        (vec![Class::NACK_RECEIVE_TIMEOUT], 0)
    );
}

#[tokio::test]
async fn administration_acknowledgments_follow_a_message() {
    let server = server().queue("admin").start().await.unwrap();
    let sender = sender(&server, "q").confirm(Confirm::Transferred);
    let all = Acks::REACHED | Acks::RECEIVED | Acks::NOT_REACHED | Acks::NOT_RECEIVED;
    let message = Message::new("x").admin_queue(server.address("admin").unwrap(), all);
    let taken = sender.send(message.clone()).await.unwrap();
    let purged = sender.send(message).await.unwrap();
    server.take("q").unwrap();
    server.purge("q").unwrap();
    let acks = server.wait_for("admin", 4).await.unwrap();
    let reached = Class::ACK_REACH_QUEUE;
    assert_eq!(classes(&acks), [reached, reached, Class::ACK_RECEIVE, Class::NACK_Q_PURGED]);
    assert!(
        acks.iter().filter_map(ReceivedMessage::correlation_id).eq([taken, purged, taken, purged])
    );
}

#[tokio::test]
async fn the_servers_quota_leaves_messages_with_their_sender() {
    let server = server().quota(3000).start().await.unwrap();
    let client = settings(&server).build().unwrap();
    let sender = client.sender("q").unwrap();
    sender.send(vec![0; 2000]).await.unwrap();
    let mut pending = sender.submit(vec![1; 2000]).await.unwrap();
    tokio::time::timeout(SHORT, &mut pending).await.unwrap_err();
    assert_eq!(server.purge("q").unwrap(), 1);
    pending.await.unwrap();
    assert_eq!(server.take("q").unwrap().unwrap().raw_body(), [1; 2000]);
}

#[tokio::test]
async fn it_forwards_to_an_inbox_along_its_routes_only() {
    let (server, client) = (server().start().await.unwrap(), listener().build().unwrap());
    let to = |mode| inbox(&client, mode).address().unwrap();
    assert!(matches!(server.forward(&to(Mode::Express), "x").await, Err(Error::NoRoute(_))));
    server.route("127.0.0.1", client.local_addr().unwrap());
    for mode in MODES {
        for number in 0..100 {
            server.forward(&to(mode), numbered(number, mode).journal(number == 0)).await.unwrap();
        }
        assert!(mode == Mode::Express || server.outgoing_count() == 100);
        assert_eq!(drain(&inbox(&client, mode), 100).await, upto(100));
        server.wait_until_forwarded().await.unwrap();
    }
    assert_eq!(numbers(&server.messages("Journal$").unwrap()), [0, 0, 0]);

    let misfit = numbered(0, Mode::Transactional).dead_letter(true);
    server.forward(&to(Mode::Express), misfit).await.unwrap();
    let class = Class::NACK_NOT_TRANSACTIONAL_Q;
    assert_eq!(classes(&server.wait_for("XactDeadletter$", 1).await.unwrap()), [class]);
    assert_eq!(server.discards()[0].reason, Discard::NotForwarded(class));
}

#[tokio::test]
async fn a_wait_that_fails_shows_what_was_discarded() {
    let server = server().wait_limit(SHORT).start().await.unwrap();
    sender(&server, "typo").confirm(Confirm::Transferred).send("x").await.unwrap();
    let error = server.wait_for("q", 1).await.unwrap_err().to_string();
    assert!(error.contains("typo") && error.contains("no such queue"), "{error}");
}
