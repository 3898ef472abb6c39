//! A thousand clients at once: sending to the mock, waiting on it over sealed RPC, and sending to
//! an inbox. Every connection stays open to the end.

use std::collections::HashSet;
use std::time::Instant;

use futures_util::future::try_join_all;
use msmq::{Client, Delivery, Sender};
use msmq_mock_server::{MockServer, Protocol};
use serde_json::json;

use crate::{Outcome, Report, listening, message, resident, rounded, send, sender_to};

const CLIENTS: usize = 1000;
const EACH: usize = 20;

async fn send_all(senders: &[Sender]) -> Outcome {
    let message = message();
    try_join_all(senders.iter().map(|sender| send(sender, &message, EACH))).await.map(drop)
}

/// Receives and acknowledges `count` messages, and returns their ids.
async fn take(
    count: usize,
    receive: impl AsyncFn() -> Result<Delivery, msmq::Error>,
) -> Outcome<Vec<msmq::MessageId>> {
    let mut ids = Vec::new();
    for _ in 0..count {
        let delivery = receive().await?;
        ids.push(delivery.id());
        delivery.ack().await?;
    }
    Ok(ids)
}

pub async fn run() -> Outcome<Report> {
    let (server, listener) = (MockServer::builder().queue("q").start().await?, listening()?);
    let (before, started) = (resident(), Instant::now());
    let clients = (0..CLIENTS).map(|_| Client::new(server.url())).collect::<Result<Vec<_>, _>>()?;
    let senders = clients.iter().map(|client| client.sender("q")).collect::<Result<Vec<_>, _>>()?;
    let receivers = try_join_all(clients.iter().map(|c| c.receiver("q").into_future())).await?;
    let pulling = try_join_all(receivers.iter().map(|r| take(EACH, async || r.receive().await)));
    let sending = async {
        server.wait_for_receivers("q", CLIENTS).await?;
        send_all(&senders).await
    };
    let pulled: HashSet<_> = tokio::try_join!(pulling, sending)?.0.into_iter().flatten().collect();
    let (mock_seconds, started) = (started.elapsed().as_secs_f64(), Instant::now());

    let inbox = listener.inbox("q")?;
    let pushers = (0..CLIENTS).map(|_| sender_to(&listener)).collect::<Outcome<Vec<_>>>()?;
    let taking = take(CLIENTS * EACH, async || inbox.receive().await);
    let pushed: HashSet<_> = tokio::try_join!(taking, send_all(&pushers))?.0.into_iter().collect();

    let to_inbox = pushers.iter().filter(|sender| sender.backlog().connected).count();
    let open = [server.connections(Protocol::Binary), server.connections(Protocol::Rpc), to_inbox];
    let figures = json!({
        "open": { "binary": open[0], "sealed_rpc": open[1], "inbox": open[2] },
        "messages": { "mock": pulled.len(), "inbox": pushed.len() },
        "seconds": { "mock": rounded(mock_seconds), "inbox": rounded(started.elapsed().as_secs_f64()) },
        "kib_a_connection_both_ends": rounded((resident() - before) / 1024.0 / open.iter().sum::<usize>() as f64),
    });
    let all_came = [pulled.len(), pushed.len()] == [CLIENTS * EACH; 2];
    Ok(Report(figures, all_came && open.iter().all(|count| *count >= CLIENTS)))
}
