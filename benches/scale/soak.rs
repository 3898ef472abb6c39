//! A steady, mixed load on clients and the mock in one process, whose memory must not grow.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use msmq::{Client, Message, Mode};
use msmq_mock_server::{MockServer, Protocol};
use serde_json::json;
use tokio::time::MissedTickBehavior;

use crate::{Outcome, Report, listening, median, message, resident, rounded, send, sender_to};

/// A round moves about 200 messages.
const ROUND: Duration = Duration::from_millis(100);
/// From the second fifth of the run to the last, as a fraction. The first is for warming up.
const MOST_GROWTH: f64 = 0.05;

pub async fn run(seconds: u64) -> Outcome<Report> {
    let mock = MockServer::builder().queue("q").queue("stale").transactional_queue("tx");
    let (server, listener) = (mock.start().await?, listening()?);
    server.route("127.0.0.1", listener.local_addr().ok_or("not listening")?);
    let (client, inbox, pusher) =
        (Client::new(server.url())?, listener.inbox("q")?, sender_to(&listener)?);
    let (plain, ordered, stale) =
        (client.sender("q")?, client.sender("tx")?, client.sender("stale")?);
    let (mut stream, receiver) =
        (client.receiver("q").await?.deliveries(), client.receiver("tx").await?);
    let (large, to_inbox) = (Message::new(vec![0; 300_000]), server.address("q")?);

    // The mock remembers its last 10,000 senders. With that table full, only a leak can grow.
    for _ in 0..10_000 {
        let visitor = Client::new(server.url())?;
        visitor.sender("tx")?.send(message().transactional()).await?;
        server.take("tx")?;
        visitor.close().await?;
    }

    let mut pace = tokio::time::interval(ROUND);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (started, mut samples, mut messages) = (Instant::now(), Vec::new(), 0);
    while started.elapsed().as_secs() < seconds.max(5) {
        pace.tick().await;
        let round = samples.len();
        samples.push(resident());

        send(&plain, &message(), 60).await?;
        send(&plain, &message().express(), 30).await?;
        send(&plain, &large, 1).await?;
        for _ in 0..91 {
            stream.next().await.ok_or("the stream ended")??.ack().await?;
        }

        send(&ordered, &message().mode(Mode::Transactional), 20).await?;
        drop(receiver.receive().await?);
        receiver.browse().next().await?;
        for _ in 0..20 {
            receiver.receive().await?.ack().await?;
        }
        assert!(receiver.receive_timeout(Duration::from_millis(1)).await?.is_none());
        let _cancelled = tokio::time::timeout(Duration::from_millis(1), receiver.receive()).await;
        send(&stale, &message().time_to_be_received(Duration::from_secs(5)), 10).await?;

        // A client that comes and goes is a new identity, with new connections and handles.
        let visitor = Client::new(server.url())?;
        visitor.sender("tx")?.send(message().transactional()).await?;
        visitor.receiver("tx").await?.receive().await?.ack().await?;
        visitor.list_queues().await?;
        visitor.close().await?;

        for _ in 0..20 {
            server.forward(&to_inbox, message()).await?;
        }
        let taking = async {
            for _ in 0..80 {
                inbox.receive().await?.ack().await?;
            }
            Ok(())
        };
        let message = message();
        tokio::try_join!(send(&pusher, &message, 60), taking)?;
        server.wait_until_forwarded().await?;
        messages += 91 + 20 + 10 + 1 + 80;

        match round % 100 {
            49 => _ = server.cut(Protocol::Both).await,
            99 => server.restart().await?,
            _ => {}
        }
    }

    let fifths = samples.chunks_exact(samples.len() / 5).map(|fifth| median(fifth.to_vec()));
    let mib: Vec<f64> = fifths.map(|bytes| rounded(bytes / f64::from(1 << 20))).collect();
    let growth = mib[4] / mib[1] - 1.0;
    let figures = json!({
        "seconds": seconds,
        "messages": messages,
        "visitors": samples.len(),
        "mib_by_fifth": mib,
        "growth_percent": rounded(100.0 * growth),
    });
    Ok(Report(figures, growth <= MOST_GROWTH))
}
