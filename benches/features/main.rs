//! Times each feature at two sizes, ten times apart: one JSON line a case, with microseconds an item.
//!
//! `cargo bench --bench features [-- CASE...]`. Messages have 1 KiB, and remote read is sealed.

mod bodies;
mod library;
mod programs;

use std::time::{Duration, Instant};

use msmq::{Client, Message, xml};
use msmq_mock_server::MockServer;
use serde_json::json;

/// Times `work`, after whatever set-up the case has done.
async fn timed(work: impl Future<Output = ()>) -> Duration {
    let start = Instant::now();
    work.await;
    start.elapsed()
}

fn message() -> Message {
    Message::new(xml::encode(&"x".repeat(980)).unwrap()).label("order")
}

/// A mock with `count` messages in `q`, and a client.
async fn rig(count: usize) -> (MockServer, Client) {
    let mock = MockServer::builder().queue("q").queue("other").transactional_queue("tx");
    let server = mock.wait_limit(Duration::from_mins(5)).start().await.unwrap();
    let (client, message) = (Client::new(server.url()).unwrap(), message());
    (0..count).for_each(|_| _ = server.put("q", message.clone()).unwrap());
    (server, client)
}

fn case(name: &str, small: usize, run: impl AsyncFn(usize) -> Duration) {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
        return;
    }
    let [each, at_ten_times] = [small, 10 * small].map(|size| {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let mut times = [(); 3].map(|()| runtime().unwrap().block_on(run(size)));
        times.sort();
        (times[1].as_secs_f64() * 1e7 / size as f64).round() / 10.0
    });
    println!("{}", json!({ "case": name, "items": small, "us": each, "us_at_10x": at_ten_times }));
}

fn main() {
    case("send-serial", 2000, library::send_serially);
    case("send", 10_000, async |count| library::send("q", message(), count).await);
    case("send-transactional", 10_000, async |count| {
        library::send("tx", message().transactional(), count).await
    });
    case("receive-4mb", 4, library::receive_large);
    case("browse", 10_000, library::browse);
    case("find", 10_000, library::find);
    case("listener", 10_000, async |count| library::listen(count, |l| l.concurrency(8)).await);
    case("listener-ordered", 2000, async |count| library::listen(count, |l| l.ordered()).await);
    case("trigger-peek", 10_000, async |count| library::trigger(count, |t| t).await);
    case("trigger-receive", 10_000, async |count| library::trigger(count, |t| t.receive()).await);
    case("request", 2000, library::request);
    case("store-to-store", 5000, library::store_to_store);
    case("wcf", 4000, async |items| bodies::to_json(bodies::wcf(items)));
    case("dataset", 3000, async |rows| bodies::to_json(bodies::dataset(rows)));
    case("cli-send", 10_000, programs::send);
    case("cli-receive", 10_000, programs::receive);
    case("cli-peek-send", 10_000, programs::peek_and_send);
    case("cli-move", 10_000, programs::move_all);
    case("cli-triggers", 100, programs::triggers);
    case("mock-program", 5000, programs::start_mock);
}
