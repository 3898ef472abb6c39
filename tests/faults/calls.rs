//! Remote calls that fail, are lost, or lose their answers.

use super::*;

const CODE: Hresult = Hresult::PRIVILEGE_NOT_HELD;

#[tokio::test]
async fn the_next_calls_of_a_kind_fail_and_later_ones_succeed() {
    let (server, client) = start((0..9).fold(mock(), |m, n| m.message("q", n.to_string()))).await;
    let receiver = client.receiver("q").await.unwrap();
    let attempt = async |call| match call {
        Call::Open => client.receiver("q").await.map(drop),
        Call::Receive | Call::Ack => receiver.receive().await?.ack().await,
        Call::Release => receiver.receive().await?.release().await,
        Call::Peek => receiver.peek().await.map(drop),
        Call::CreateCursor => receiver.browse().next().await.map(drop),
        Call::Move => receiver.receive().await?.move_to_subqueue(Some("aside")).await.map(drop),
        Call::Management => client.list_queues().await.map(drop),
        _ => receiver.purge().await,
    };
    use Call::*;
    for call in [Open, Receive, Ack, Release, Peek, CreateCursor, Move, Management, Purge] {
        let before = server.count("q").unwrap();
        server.inject(Fault::Fail(call, 2, CODE));
        for _ in 0..2 {
            assert_eq!(attempt(call).await.unwrap_err().hresult(), Some(CODE), "{call:?}");
        }
        assert_eq!(server.count("q").unwrap(), before, "{call:?}");
        attempt(call).await.unwrap();
    }
}

#[tokio::test]
async fn a_receiver_outlasts_failures_that_may_pass() {
    let fault = Fault::Fail(Call::Receive, 3, Hresult::SERVICE_NOT_AVAILABLE);
    let (_server, client) = start(mock().message("q", "7").fault(fault)).await;
    let mut events = client.events();
    assert_eq!(consume(&client.receiver("q").await.unwrap()).await, 7);
    let event = events.next().now_or_never().flatten();
    assert!(matches!(event, Some(msmq::Event::Disconnected { .. })), "{event:?}");
}

#[tokio::test]
async fn a_message_whose_ack_is_lost_is_either_gone_or_delivered_again() {
    for (fault, ran) in [(Fault::LoseCall(Call::Ack), false), (Fault::LoseAnswer(Call::Ack), true)]
    {
        let (server, client) = start(mock().message("q", "0").message("q", "1")).await;
        let receiver = client.receiver("q").await.unwrap();
        let delivery = receiver.receive().await.unwrap();
        server.inject(fault);
        // With a connection to spare, the client would simply try again.
        server.inject(Fault::Refuse(Protocol::Rpc));
        let error = delivery.ack().await.unwrap_err();
        assert!(matches!(error, Error::AckLost(_)), "{error}");
        server.heal().unwrap();
        server.wait_for_held("q", 0).await.unwrap();
        assert_eq!(consume(&receiver).await, usize::from(ran), "{fault:?}");
    }
}

#[tokio::test]
async fn a_receive_whose_answer_is_lost_leaves_nothing_held() {
    let fault = Fault::LoseAnswer(Call::Receive);
    let (server, client) = start(mock().message("q", "0").fault(fault)).await;
    let mut events = client.events();
    assert_eq!(consume(&client.receiver("q").await.unwrap()).await, 0);
    assert_eq!(server.count("q").unwrap(), 0);
    assert!(events.next().now_or_never().is_some());
}
