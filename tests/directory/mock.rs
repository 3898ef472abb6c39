//! The directory against the mock, and a client that has one.

use std::time::Duration;

use msmq::{
    Address, Builder, Client, Directory, DirectoryError, Finding, Query, QueueSettings, Relation,
    Step, Uuid,
};
use msmq_mock_server::{Discard, MockServer, Queue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::lookups::{self, cause};

async fn start() -> (MockServer, Directory) {
    let server = MockServer::builder().name("app01.mock.test").start().await.unwrap();
    let directory = Directory::new(server.serve_directory().unwrap()).unwrap();
    (server, directory)
}

fn client(server: &MockServer, directory: Directory) -> Client {
    server.url().parse::<Builder>().unwrap().directory(directory).build().unwrap()
}

fn address_of(server: &MockServer) -> String {
    server.serve_directory().unwrap().replace("ldap://", "")
}

#[tokio::test]
async fn the_mock_passes_the_lookups() {
    let (server, directory) = start().await;
    lookups::all(&directory).await;
    for number in 0..lookups::MANY {
        server.create_queue(Queue::public(&format!("q{number:04}"))).unwrap();
    }
    // Spawned, to show that the calls are `Send`.
    tokio::spawn(async move { lookups::many_queues_all_come_back(&directory).await })
        .await
        .unwrap();
}

#[tokio::test]
async fn the_mocks_directory_is_its_own_public_queues() {
    let (server, directory) = start().await;
    server.create_queue("private").unwrap();
    server.create_queue(Queue::public("invoices").label("Billing").quota(2048)).unwrap();
    let client = client(&server, directory);
    let directory = client.directory().unwrap();
    let [found] = &directory.find(&Query::all()).await.unwrap()[..] else { panic!() };
    assert_eq!(
        (&*found.path, &*found.label, found.quota_kib),
        (r"app01\invoices", "Billing", Some(2))
    );
    assert_eq!(found.format_name, server.format_name(r".\invoices").unwrap());

    let closed = directory.create(r".\closed", &QueueSettings::new()).await.unwrap();
    let _pending = client.sender(&closed).unwrap().submit("no").await.unwrap();
    assert_eq!(server.wait_for_discards(1).await.unwrap()[0].reason, Discard::AccessDenied);

    let open = directory.create(r".\open", &QueueSettings::new().anyone_may_send()).await.unwrap();
    client.sender(&open).unwrap().send("yes").await.unwrap();
    directory.update(&open, &QueueSettings::new().journal(true)).await.unwrap();
    server.take(r".\open").unwrap().unwrap();
    assert_eq!(server.count(r".\open;JOURNAL").unwrap(), 1);
    directory.delete(&open).await.unwrap();
    assert!(server.count(r".\open").is_err());
    assert!(!client.queue_exists(&open).await.unwrap());
}

#[tokio::test]
async fn names_by_guid_work_like_any_other() {
    let (server, directory) = start().await;
    let client = client(&server, directory);
    for name in [r".\invoices", "orders"] {
        server.create_queue(name).unwrap();
        let queue = server.format_name(name).unwrap();
        client.sender(&queue).unwrap().send("one").await.unwrap();
        assert_eq!(client.queue_info(&queue).await.unwrap().messages, 1);
        let checks = client.diagnose(Some(&queue)).await.unwrap();
        assert_eq!(checks[0].step, Step::Directory);
        assert!(
            checks.iter().all(|check| matches!(check.finding, Finding::Passed(_))),
            "{checks:#?}"
        );
        let delivery = client.receiver(&queue).await.unwrap().receive().await.unwrap();
        assert_eq!(delivery.text().unwrap(), "one");
        delivery.ack().await.unwrap();
    }
    server.put(r".\invoices;parked", "two").unwrap();
    let parked = format!("{};parked", server.format_name(r".\invoices").unwrap());
    assert_eq!(
        client.receiver(parked).await.unwrap().receive().await.unwrap().text().unwrap(),
        "two"
    );
}

#[tokio::test]
async fn a_home_server_that_the_directory_lacks_still_has_its_private_queues() {
    let ((_other, directory), home) =
        (start().await, MockServer::builder().queue("q").start().await.unwrap());
    client(&home, directory)
        .sender(home.format_name("q").unwrap())
        .unwrap()
        .send("one")
        .await
        .unwrap();
    assert_eq!(home.count("q").unwrap(), 1);
}

#[tokio::test]
async fn a_queue_that_the_directory_lacks_is_not_sent_to() {
    let (server, directory) = start().await;
    let (client, queue) = (client(&server, directory), Address::public(Uuid::new_v4()));
    let expected = DirectoryError::NoSuchQueue(queue.clone());
    assert_eq!(cause(client.receiver(&queue).await), expected);
    let sender = client.sender(&queue).unwrap().timeout(Duration::from_secs(1));
    let error = sender.send("one").await.unwrap_err().to_string();
    assert!(error.contains("not sent") && error.contains(&expected.to_string()), "{error}");
    let [check] = &client.diagnose(Some(&queue)).await.unwrap()[..] else { panic!() };
    assert!(matches!(&check.finding, Finding::Failed(why) if *why == expected.to_string()));
}

#[tokio::test]
async fn a_sender_keeps_its_messages_while_the_directory_is_down() {
    let (server, _) = start().await;
    server.create_queue(r".\q").unwrap();
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        client(&server, Directory::new(format!("ldap://{}", relay.local_addr().unwrap())).unwrap());
    let sender = client.sender(server.format_name(r".\q").unwrap()).unwrap();
    let pending = sender.submit("kept").await.unwrap();
    drop(relay.accept().await.unwrap());
    let (mut from, _) = relay.accept().await.unwrap();
    assert!(sender.backlog().last_error.unwrap().to_string().contains("the directory at"));
    let mut to = TcpStream::connect(address_of(&server)).await.unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut from, &mut to).await });
    pending.await.unwrap();
    assert_eq!(server.count(r".\q").unwrap(), 1);
}

#[tokio::test]
async fn no_password_goes_to_a_server_without_tls() {
    let (server, _) = start().await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ca = concat!(env!("CARGO_MANIFEST_DIR"), "/directory/unrelated-ca.pem");
    let url = format!("ldap://LAB;alice:hunter2@{}", relay.local_addr().unwrap());
    let directory = url.parse::<msmq::DirectoryBuilder>().unwrap().ca_file(ca).build().unwrap();
    assert!(!format!("{directory:?}").contains("hunter2"));
    let record = async {
        let (mut from, _) = relay.accept().await.unwrap();
        let (mut answers, mut requests) =
            TcpStream::connect(address_of(&server)).await.unwrap().into_split();
        let (mut sent, (mut reader, mut writer)) = (Vec::new(), from.split());
        let forward = async {
            while let Ok(count @ 1..) = reader.read_buf(&mut sent).await {
                requests.write_all(&sent[sent.len() - count..]).await.unwrap();
            }
        };
        tokio::select! { () = forward => {}, _ = tokio::io::copy(&mut answers, &mut writer) => {} }
        String::from_utf8_lossy(&sent).into_owned()
    };
    let query = Query::all();
    let (found, sent) = tokio::join!(directory.find(&query), record);
    assert!(cause(found).to_string().contains("refuses StartTLS"));
    assert!(sent.contains("1.3.6.1.4.1.1466.20037") && !sent.contains("hunter2"), "{sent:?}");
}

#[test]
fn wrong_settings_are_named_without_the_password() {
    let not_a_certificate = concat!(env!("CARGO_MANIFEST_DIR"), "/main.rs").replace('@', "%40");
    for (url, expected) in [
        ("http://u:hunter2@dc1", "ldaps://"),
        ("ldaps://u@dc1", "both a user and a password"),
        ("ldaps://u:hunter2@dc1?verify=no", "is not ca"),
        ("ldaps://u:hunter2@dc1/DC=lab,DC=test", "more than a server"),
        ("ldaps://u:hunter2@dc1?ca=missing.pem", "cannot be read"),
        (&format!("ldaps://u:hunter2@dc1?ca={not_a_certificate}"), "holds no certificate"),
    ] {
        let error = cause(Directory::new(url)).to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_is_silent_or_talks_nonsense_gives_an_error() {
    for answer in [
        &b""[..],
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        b"\x30\x05\x02\x01\x01\x64\x00\x30\x0c\x02\x01\x01\x65\x07\x0a\x01\x00\x04\x00\x04\x00",
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ldap://{}", listener.local_addr().unwrap());
        let builder = url.parse::<msmq::DirectoryBuilder>().unwrap();
        let directory = builder.timeout(Duration::from_millis(200)).build().unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(answer).await.unwrap();
            stream
        };
        let query = Query::all().label(Relation::Equal, "x");
        let (found, _open) = tokio::join!(directory.find(&query), serve);
        assert!(matches!(
            cause(found),
            DirectoryError::Unreachable { .. } | DirectoryError::Malformed(_)
        ));
    }
}
