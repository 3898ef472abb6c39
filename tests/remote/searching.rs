//! Getting one particular message.

use futures_util::FutureExt;
use msmq::{By, Hresult, MessageId};
use msmq_mock_server::{Call, Fault};

use super::*;

#[tokio::test]
async fn a_search_waits_even_for_a_message_that_lands_behind_its_cursor() {
    let rig = Rig::new().await;
    rig.fill(0..3);
    let (receiver, id) = (rig.open("q").await, MessageId::from_bytes([3; 20]));
    assert!(receiver.receive_by(By::CorrelationId(id), SHORT).await.unwrap().is_none());
    for priority in [0, 7] {
        let (found, ()) = tokio::join!(receiver.receive_by(By::CorrelationId(id), LONG), async {
            rig.server.wait_for_receivers("q", 1).await.unwrap();
            rig.server.put("q", numbered(9).priority(priority).correlation_id(id)).unwrap();
        });
        found.unwrap().unwrap().ack().await.unwrap();
    }
    assert_eq!(rig.numbers("q"), [0, 1, 2]);
}

#[tokio::test]
async fn a_cursor_keeps_its_place_through_cancellations_cuts_and_failed_calls() {
    for (reading, rig) in Rig::every_reading(mock()).await {
        rig.fill(0..1000);
        let (mut cursor, mut seen) = (rig.open("q").await.browse(), Vec::new());
        loop {
            let at_once = cursor.next().now_or_never();
            let next = match at_once {
                Some(next) => next,
                None => cursor.next().await,
            };
            let Some(message) = next.unwrap() else { break };
            seen.push(number(&message));
            match seen.len() {
                100 => rig.server.inject(Fault::LoseAnswer(Call::Peek)),
                400 => rig.server.restart().await.unwrap(),
                700 => rig.server.inject(Fault::Fail(Call::Peek, 1, Hresult::INVALID_HANDLE)),
                _ => {}
            }
        }
        assert_eq!(seen, upto(1000), "{reading:?}");
    }
}
