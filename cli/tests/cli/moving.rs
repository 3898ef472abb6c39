//! `msmq move`.

use msmq::{Class, Message, Mode};
use msmq_mock_server::{MockServer, Queue};

use crate::support::{Run, fill, labels, labels_of, msmq, server};

#[tokio::test]
async fn copies_keep_their_order_and_fit_the_kind_of_queue() {
    let server = server().await;
    let all = fill(&server, "orders", 300);
    let first = server.messages("orders").unwrap()[0].id().to_string();
    let planned = msmq(&server, &["move", "orders", "ledger", "--all", "--dry-run"]).run().await;
    assert_eq!(labels_of(&planned.ok()), all);
    assert_eq!(server.count("ledger").unwrap(), 0);

    let receipts = msmq(&server, &["move", "orders", "ledger", "--all"]).run().await.ok();
    let copy = &server.messages("ledger").unwrap()[0];
    assert_eq!(receipts[0]["id"], first);
    assert_eq!(receipts[0]["new_id"], copy.id().to_string());
    assert_eq!(copy.mode(), Mode::Transactional);
    assert_eq!((labels(&server, "ledger"), server.count("orders").unwrap()), (all.clone(), 0));

    msmq(&server, &["move", "ledger", "other", "--count", "10"]).run().await.ok();
    msmq(&server, &["move", "ledger", "other"]).run().await.ok();
    assert_eq!(labels(&server, "other"), all[..11]);
    msmq(&server, &["move", "orders", "other"]).run().await.fails(3, "no message");
    msmq(&server, &["move", "orders", "other", "--all"]).run().await.ok();
}

#[tokio::test]
async fn moving_a_queue_into_itself_ends() {
    let server = server().await;
    let all = fill(&server, "orders", 300);
    let receipts = msmq(&server, &["move", "orders", "orders", "--all"]).run().await.ok();
    assert_eq!((receipts.len(), labels(&server, "orders")), (300, all));
}

#[tokio::test]
async fn an_original_stays_unless_its_copy_is_confirmed() {
    let builder = MockServer::builder().queue("orders").queue(Queue::new("small").quota(5000));
    let server = builder.start().await.unwrap();
    let all = fill(&server, "orders", 100);
    let args = ["move", "orders", "missing", "--all", "--timeout", "1s"];
    assert_ne!(msmq(&server, &args).run().await.code, Some(0));
    assert_eq!(labels(&server, "orders"), all);

    let run = msmq(&server, &["move", "orders", "small", "--all"]).run().await;
    assert_eq!(run.fails(5, "the original stays").lines().len(), server.count("small").unwrap());
    assert_eq!([labels(&server, "small"), labels(&server, "orders")].concat(), all);
    assert!(run.stderr.lines().count() < 5, "{}", run.stderr);
}

#[tokio::test]
async fn within_a_queue_a_message_keeps_its_id() {
    let server = server().await;
    fill(&server, "orders", 3);
    let id = server.messages("orders").unwrap()[1].id();
    msmq(&server, &["move", "orders", "orders;poison", "--id", &id.to_string()]).run().await.ok();
    assert_eq!(server.messages("orders;poison").unwrap()[0].id(), id);
    msmq(&server, &["move", "orders;poison", "orders", "--all"]).run().await.ok();
    assert!(server.messages("orders").unwrap().iter().any(|message| message.id() == id));
    msmq(&server, &["move", "orders", "other;poison"]).run().await.fails(2, "cannot be sent to");
}

#[tokio::test]
async fn dead_letters_go_back_as_normal_messages() {
    let server = MockServer::start().await.unwrap();
    for queue in ["gone", "one", "two"] {
        server.create_queue(Queue::new(queue).transactional()).unwrap();
        server.put(queue, Message::new("").label(queue).transactional().dead_letter(true)).unwrap();
        server.purge(queue).unwrap();
    }
    server.delete_queue("gone").unwrap();
    let dead = r".\SYSTEM$;DEADXACT";
    assert!(server.messages(dead).unwrap()[1].class().is_negative());
    let run = msmq(&server, &["move", dead, "--to-original", "--all"]).run().await;
    assert_eq!(labels_of(&run.fails(5, "moved 2 of 3").lines()), ["one", "two"]);
    for queue in ["one", "two"] {
        let revived = server.take(queue).unwrap().unwrap();
        assert_eq!((revived.label().as_str(), revived.class()), (queue, Class::NORMAL));
    }
    assert_eq!(labels(&server, dead), ["gone"]);
}
