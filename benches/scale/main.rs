//! Measures the client and the mock at scale, on loopback: one JSON line a case, and a failing exit
//! status if one misses its target.
//!
//! `cargo bench --bench scale -- million | connections | soak [SECONDS]`
//!
//! Each case reads the process's resident memory, so each takes a process of its own. `million`
//! needs 1.5 GB, and `connections` 8,000 file descriptors (`ulimit -n`).

mod connections;
mod million;
mod soak;

use std::process::ExitCode;

use msmq::{Client, Message, Sender};
use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const BODY: usize = 1024;

/// The figures, and whether they meet their targets.
struct Report(Value, bool);

fn resident() -> f64 {
    memory_stats::memory_stats().expect("the system tells no memory use").physical_mem as f64
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn message() -> Message {
    Message::new(vec![b'x'; BODY])
}

/// Pipelines `count` copies of `message`, and waits until each is confirmed and stored.
async fn send(sender: &Sender, message: &Message, count: usize) -> Outcome {
    let mut pending = Vec::with_capacity(count);
    for _ in 0..count {
        pending.push(sender.submit(message.clone()).await?);
    }
    for pending in pending {
        pending.await?;
    }
    Ok(sender.flush().await?)
}

fn listening() -> Outcome<Client> {
    Ok(Client::builder().listen("127.0.0.1:0".parse()?).inbox("q").build()?)
}

/// A new client's sender to the inbox of `listener`.
fn sender_to(listener: &Client) -> Outcome<Sender> {
    let port = listener.local_addr().ok_or("not listening")?.port();
    Ok(Client::builder().server("127.0.0.1").port(port).build()?.sender("q")?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<ExitCode> {
    let words: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    let Report(figures, met) = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["million"] => million::run().await?,
        ["connections"] => connections::run().await?,
        ["soak"] => soak::run(600).await?,
        ["soak", seconds] => soak::run(seconds.parse()?).await?,
        _ => return Err("name one case: million, connections or soak [SECONDS]".into()),
    };
    println!("{}", serde_json::json!({ "case": words[0], "met": met, "figures": figures }));
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
