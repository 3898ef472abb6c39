//! What a restart keeps and what it loses.

use std::net::Ipv4Addr;

use tokio::net::TcpStream;

use super::*;

#[tokio::test]
async fn recoverable_messages_and_the_identity_survive_and_express_ones_do_not() {
    let (server, client) = start(mock()).await;
    for (number, mode) in MODES.into_iter().enumerate() {
        client.sender(queue(mode)).unwrap().send(numbered(number, mode)).await.unwrap();
    }
    let (name, url) = (server.format_name("q").unwrap(), server.url());
    server.stop().await;
    for port in [server.port(), server.rpc_port(), server.epm_port()] {
        let error = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
    }
    let meanwhile = submit(&client.sender("q").unwrap(), 3..4, Mode::Express).await;

    server.restart().await.unwrap();
    succeed(meanwhile).await;
    assert_eq!((numbers(&server, "q"), numbers(&server, "tx")), (vec![1, 3], vec![2]));
    assert_eq!(server.url(), url);
    assert_eq!(consume(&client.receiver(name).await.unwrap()).await, 1);
}

#[tokio::test]
async fn handles_and_holds_are_lost() {
    let messages = mock().message("q", numbered(0, Mode::Express)).message("q", "1");
    let (server, client) = start(messages).await;
    let receiver = client.receiver("q").exclusive().await.unwrap();
    let held = [receiver.receive().await.unwrap(), receiver.receive().await.unwrap()];
    server.restart().await.unwrap();
    assert_eq!((server.held_count("q").unwrap(), numbers(&server, "q")), (0, vec![1]));
    for delivery in held {
        let error = delivery.ack().await.unwrap_err();
        assert!(matches!(error, Error::AckLate(_) | Error::AckLost(_)), "{error}");
    }
    assert_eq!(consume(&receiver).await, 1);

    let restart = async {
        server.wait_for_receivers("q", 1).await.unwrap();
        server.stop().await;
        server.put("q", "2").unwrap();
        server.restart().await.unwrap();
    };
    assert_eq!(tokio::join!(consume(&receiver), restart).0, 2);
}

#[tokio::test]
async fn resends_are_known_and_their_acknowledgments_are_kept() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let (server, client) = start(mock()).await;
        let sender = client.sender(queue(mode)).unwrap();
        succeed(submit(&sender, 0..1, mode).await).await;
        sender.flush().await.unwrap();
        // A message is stored, and neither that nor its confirmation reaches the sender.
        server.inject(Fault::CutAfter(Protocol::Binary, 3));
        server.inject(Fault::Refuse(Protocol::Binary));
        let pending = submit(&sender, 1..9, mode).await;
        server.wait_for(queue(mode), 2).await.unwrap();
        server.stop().await;
        server.heal().unwrap();
        server.restart().await.unwrap();

        succeed(pending).await;
        sender.flush().await.unwrap();
        assert_eq!(numbers(&server, queue(mode)), upto(9), "{mode}");
        assert!(duplicates(&server) > 0, "{mode}");
    }
}

#[tokio::test]
async fn outgoing_queues_keep_their_recoverable_messages() {
    let (server, client) = (mock().start().await.unwrap(), listener().build().unwrap());
    server.route("127.0.0.1", client.local_addr().unwrap());
    server.inject(Fault::Freeze(Protocol::Binary));
    for (number, mode) in MODES.into_iter().enumerate() {
        server
            .forward(&server.address(queue(mode)).unwrap(), numbered(number, mode))
            .await
            .unwrap();
    }
    server.stop().await;
    assert_eq!(server.outgoing_count(), 2);
    server.heal().unwrap();
    server.restart().await.unwrap();
    for (inbox, expected) in [(client.inbox("q"), 1), (client.transactional_inbox("tx"), 2)] {
        let delivery = soon(inbox.unwrap().receive()).await.unwrap();
        assert_eq!(number(&delivery), expected);
        delivery.ack().await.unwrap();
    }
    server.wait_until_forwarded().await.unwrap();
}

#[tokio::test]
async fn a_stream_of_messages_comes_through_many_restarts() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let (server, client) = start(mock()).await;
        let (sender, mut pending) = (client.sender(queue(mode)).unwrap(), Vec::new());
        for round in 0..5 {
            pending.extend(submit(&sender, round * 300..(round + 1) * 300, mode).await);
            server.wait_for(queue(mode), round * 300 + 20).await.unwrap();
            server.restart().await.unwrap();
        }
        succeed(pending).await;
        assert!(numbers(&server, queue(mode)) == upto(1500), "{mode}");
    }
}
