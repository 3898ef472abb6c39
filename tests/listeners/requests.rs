//! Request and reply.

use futures_util::future::join_all;
use msmq::{Client, MessageId, Requester, Running};

use super::*;

/// Answers each number in `q` with its double.
async fn doubling(client: &Client) -> Running {
    let answer = async |request: Incoming| {
        request.reply(numbered(2 * number(&request))).await?;
        Ok(())
    };
    client.listener("q").concurrency(8).handle(answer).await.unwrap()
}

async fn ask(requester: &Requester, n: usize) {
    let answer = requester.request(numbered(n)).await.unwrap();
    assert_eq!(number(&answer), 2 * n);
    answer.ack().await.unwrap();
}

#[tokio::test]
async fn callers_who_share_a_response_queue_each_get_their_own_answers() {
    let rig = Rig::on(mock().queue("replies")).await;
    let strangers = numbered(999).correlation_id(MessageId::from_bytes([1; 20]));
    rig.server.put("replies", strangers).unwrap();
    let (_service, other) = (doubling(&rig.client).await, rig.settings().build().unwrap());
    let ours = rig.client.requester("q", "replies").await.unwrap();
    let theirs = other.requester("q", "replies").await.unwrap();
    join_all((0..200).map(|n| ask([&ours, &theirs][n % 2], n))).await;
    assert_eq!(rig.numbers("replies"), [999]);
}

#[tokio::test]
async fn an_answer_suits_a_transactional_response_queue() {
    let rig = Rig::new().await;
    let _service = doubling(&rig.client).await;
    ask(&rig.client.requester("q", "tx").await.unwrap(), 4).await;
}

#[tokio::test]
async fn no_answer_in_time_is_an_error_and_a_late_one_stays_in_the_queue() {
    let rig = Rig::on(mock().queue("replies")).await;
    let requester = rig.client.requester("q", "replies").await.unwrap();
    let unanswered = requester.clone().timeout(5 * SHORT).request(numbered(1)).await;
    let Err(Error::NoReply { id, .. }) = unanswered else { panic!("{unanswered:?}") };

    let request = first(&rig.open("q").await).await;
    request.reply(numbered(2)).await.unwrap();
    request.ack().await.unwrap();
    let _service = doubling(&rig.client).await;
    ask(&requester, 5).await;
    let [late] = &rig.server.messages("replies").unwrap()[..] else { panic!("not one answer") };
    assert_eq!(late.correlation_id(), Some(id));
}

#[tokio::test]
async fn a_request_that_is_rejected_or_names_no_response_queue_says_so() {
    let rig = Rig::new().await;
    let rejected = rig.client.requester("tx", "q").await.unwrap().request("plain").await;
    assert!(matches!(rejected, Err(Error::Send(_))), "{rejected:?}");
    rig.fill(0..1);
    let answered = first(&rig.open("q").await).await.reply("to whom?").await;
    assert!(matches!(answered, Err(Error::NoResponseQueue(_))), "{answered:?}");
}

#[tokio::test]
async fn answers_can_come_to_an_inbox() {
    let rig = Rig::new().await;
    let sender = rig.settings().listen("127.0.0.1:0".parse().unwrap()).inbox("replies");
    let caller = sender.build().unwrap();
    let inbox = caller.inbox("replies").unwrap();
    rig.server.route("127.0.0.1", caller.local_addr().unwrap());
    let (to, mut events) = (inbox.address().unwrap(), caller.events());
    let requester = Requester::new(caller.sender("q").unwrap(), inbox).await.unwrap();

    // The server's own application answers, as it is the server that dials port 1801.
    let service = async {
        let request = rig.server.wait_for("q", 1).await.unwrap().remove(0);
        assert_eq!(request.response_queue(), Some(to.clone()));
        rig.server.forward(&to, numbered(999)).await.unwrap();
        rig.server.forward(&to, numbered(6).correlation_id(request.id())).await.unwrap();
    };
    tokio::join!(ask(&requester, 3), service);
    let unclaimed = event(&mut events, |e| matches!(e, Event::Unclaimed { .. })).await;
    assert!(matches!(unclaimed, Event::Unclaimed { message, .. } if number(&message) == 999));
    rig.server.wait_until_forwarded().await.unwrap();
}
