//! `msmq list`

use serde::Serialize;

use crate::connect::Connect;
use crate::exit::Outcome;
use crate::output::Output;

#[derive(Serialize)]
struct Line<'a> {
    queue: String,
    messages: u64,
    bytes: u64,
    transactional: Option<bool>,
    subqueues: &'a [String],
}

pub async fn run(connect: &Connect, out: &mut Output) -> Outcome {
    let queues = connect.client()?.list_queues().await?;
    let width = queues.iter().map(|info| info.queue.to_string().chars().count()).max().unwrap_or(0);
    let columns =
        [("QUEUE", width), ("MESSAGES", 8), ("BYTES", 10), ("TRANSACTIONAL", 13), ("SUBQUEUES", 0)];
    for info in &queues {
        let line = Line {
            queue: info.queue.to_string(),
            messages: info.messages,
            bytes: info.bytes,
            transactional: info.transactional,
            subqueues: &info.subqueues,
        };
        out.record(&line, columns, || {
            let kind = line.transactional.map_or("unknown", |is| if is { "yes" } else { "no" });
            let (messages, bytes) = (format!("{:8}", line.messages), line.bytes.to_string());
            [line.queue.clone(), messages, bytes, kind.to_owned(), line.subqueues.join(", ")]
        })?;
    }
    Ok(())
}
