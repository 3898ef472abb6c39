//! Measures us and a baseline in alternation, and prints their ratio: one JSON line a case.
//!
//! `cargo bench --bench ratios [-- CASE...]` runs the cases named, or all of them.

mod formatters;
mod listener;
mod mock_start;
mod nats;
mod pull;
mod push;
mod queue;
mod store;

use serde_json::json;

/// Median rates, in operations a second.
struct Rates {
    ours: f64,
    baseline: f64,
}

/// The rates, or what has to be installed to measure them.
type Outcome = Result<Rates, String>;

type Case = (&'static str, fn() -> Outcome);

const CASES: &[Case] = &[
    ("push-1k", push::express_1k),
    ("push-1k-acked", push::recoverable_1k),
    ("push-64k", push::express_64k),
    ("pull-serial", pull::serial),
    ("pull-latency", pull::latency),
    ("queue-1k", queue::unsealed),
    ("queue-1k-sealed", queue::sealed),
    ("listener", listener::empty_handler),
    ("binary-1k", formatters::binary_1k),
    ("binary-1m", formatters::binary_1m),
    ("xml-1k", formatters::xml_1k),
    ("xml-1m", formatters::xml_1m),
    ("mock-start", mock_start::run),
    ("outbox-fsync", store::against_fsync),
    ("outbox-redb", store::against_redb),
];

/// Runs both sides in turn, so that a busy machine slows them alike. Each returns its rate.
fn compare(mut ours: impl FnMut() -> f64, mut baseline: impl FnMut() -> f64) -> Rates {
    const ROUNDS: usize = 7;
    let median = |mut rates: Vec<f64>| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    };
    let (ours, baseline) = (0..ROUNDS).map(|_| (ours(), baseline())).unzip();
    Rates { ours: median(ours), baseline: median(baseline) }
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    let chosen = |case: &str| wanted.is_empty() || wanted.iter().any(|name| name == case);
    for (case, run) in CASES.iter().filter(|(case, _)| chosen(case)) {
        let line = match run() {
            Ok(Rates { ours, baseline }) => json!({
                "case": case,
                "ours": (ours * 10.0).round() / 10.0,
                "baseline": (baseline * 10.0).round() / 10.0,
                "ratio": (ours / baseline * 1000.0).round() / 1000.0,
            }),
            Err(missing) => json!({ "case": case, "skipped": missing }),
        };
        println!("{line}");
    }
}
