//! Listeners that call a handler for a batch.

use super::*;

fn batches_failing_for(
    bad: &'static [usize],
) -> (impl Fn(Vec<Incoming>) -> Handled + use<>, Log<Vec<usize>>) {
    let (tell, told) = log();
    let handler = move |batch: Vec<Incoming>| {
        let numbers: Vec<_> = batch.iter().map(|message| number(message)).collect();
        let fails = numbers.iter().any(|n| bad.contains(n));
        tell.send(numbers).unwrap();
        ready(if fails { Err("bad".into()) } else { Ok(()) })
    };
    (handler, told)
}

#[tokio::test]
async fn a_batch_ends_at_its_size_or_after_its_longest_wait() {
    for (count, wait, expected) in
        [(8, LONG, vec![upto(4), vec![4, 5, 6, 7]]), (1, SHORT, vec![upto(1)])]
    {
        let (rig, (handler, mut batches)) = (Rig::new().await, batches_failing_for(&[]));
        rig.fill(0..count);
        let _running = rig.client.listener("q").handle_batches(4, wait, handler).await.unwrap();
        rig.server.wait_until_empty("q").await.unwrap();
        assert_eq!(batches.so_far(), expected);
    }
}

#[tokio::test]
async fn a_failed_batch_is_released_whole_and_only_the_message_at_fault_is_parked() {
    for ordered in [false, true] {
        let (rig, (handler, mut batches)) = (Rig::new().await, batches_failing_for(&[2]));
        rig.fill(0..8);
        let listener = rig.client.listener("q").policy(quick().attempts(2));
        let listener = if ordered { listener.ordered() } else { listener };
        let _running = listener.handle_batches(4, 5 * SHORT, handler).await.unwrap();
        rig.server.wait_until_empty("q").await.unwrap();
        assert_eq!(rig.numbers("q;poison"), [2]);

        let (failed, done): (Vec<_>, Vec<_>) =
            batches.so_far().into_iter().partition(|batch| batch.contains(&2));
        assert_eq!(failed, [upto(4), vec![2], vec![2]]);
        let done = if ordered { done.concat() } else { sorted(done.concat()) };
        assert_eq!(done, [0, 1, 3, 4, 5, 6, 7]);
    }
}

#[tokio::test]
async fn an_inbox_is_handled_in_batches() {
    let ((client, sender), (handler, mut batches)) = (with_inbox(), batches_failing_for(&[]));
    let listener = Listener::new(client.inbox("q").unwrap()).policy(quick().then(Then::Stop));
    let _running = listener.handle_batches(3, LONG, handler).await.unwrap();
    for n in 0..3 {
        sender.send(numbered(n)).await.unwrap();
    }
    assert_eq!(batches.next().await, [0, 1, 2]);
    sender.flush().await.unwrap();
}
