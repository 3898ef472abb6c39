//! A million 1 KiB messages in one queue: their memory, and what they do to each operation.

use std::time::{Duration, Instant};

use msmq::{By, Client, LookupId, Receiver, Sender};
use msmq_mock_server::MockServer;
use serde_json::json;

use crate::{BODY, Outcome, Report, median, message, resident, rounded, send};

const MESSAGES: usize = 1_000_000;
const MOST_MEMORY: f64 = 1.6;
const MOST_SLOWDOWN: f64 = 2.0;
const ROUNDS: usize = 15;
/// Of each operation in a round.
const BATCH: usize = 1000;

struct Rig {
    server: MockServer,
    sender: Sender,
    receiver: Receiver,
}

impl Rig {
    async fn new() -> Outcome<Self> {
        let server = MockServer::builder().queue("q").start().await?;
        let client = Client::new(server.url())?;
        Ok(Self { sender: client.sender("q")?, receiver: client.receiver("q").await?, server })
    }

    /// Microseconds for a send, a lookup and a receive with its ack. It leaves the depth as it was.
    async fn round(&self) -> Outcome<[f64; 3]> {
        let each = |started: Instant| started.elapsed().as_secs_f64() * 1e6 / BATCH as f64;
        let started = Instant::now();
        send(&self.sender, &message(), BATCH).await?;
        let sending = each(started);

        // The mock numbers its messages in order, so these ids are spread over the whole queue.
        let first = self.receiver.peek().await?.lookup_id().ok_or("no lookup id")?;
        let (depth, started) = (self.server.count("q")?, Instant::now());
        for step in 0..BATCH {
            let id = LookupId(first.0 + (step * 618_041 % depth) as u64);
            let found = self.receiver.peek_by(By::LookupId(id), Duration::ZERO).await?;
            assert_eq!(found.and_then(|message| message.lookup_id()), Some(id));
        }
        let looking = each(started);

        let started = Instant::now();
        for _ in 0..BATCH {
            let delivery = self.receiver.receive().await?;
            assert_eq!(delivery.raw_body().len(), BODY);
            delivery.ack().await?;
        }
        Ok([sending, looking, each(started)])
    }
}

pub async fn run() -> Outcome<Report> {
    let (empty, full) = (Rig::new().await?, Rig::new().await?);
    let (before, started) = (resident(), Instant::now());
    for _ in 0..MESSAGES / 10_000 {
        send(&full.sender, &message(), 10_000).await?;
    }
    let (seconds, memory) =
        (started.elapsed().as_secs_f64(), (resident() - before) / (MESSAGES * BODY) as f64);

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push([empty.round().await?, full.round().await?]);
    }
    assert_eq!([empty.server.count("q")?, full.server.count("q")?], [0, MESSAGES]);

    let mut figures = json!({ "memory_ratio": rounded(memory), "fill_seconds": rounded(seconds) });
    let mut met = memory <= MOST_MEMORY;
    for (index, name) in ["send", "lookup", "receive"].into_iter().enumerate() {
        let [empty, full] =
            [0, 1].map(|rig| median(rounds.iter().map(|r| r[rig][index]).collect()));
        met &= full / empty <= MOST_SLOWDOWN;
        let [empty, full, slowdown] = [empty, full, full / empty].map(rounded);
        figures[name] = json!({ "empty_us": empty, "full_us": full, "slowdown": slowdown });
    }
    Ok(Report(figures, met))
}
