//! The binary protocol's two roles under random faults, on a fake clock. A seed fixes a whole run.
//!
//! `MSMQ_SEEDS=7` runs one seed and prints its steps. `MSMQ_SEEDS=0..100000` runs a range.

mod ledger;
mod program;
mod step;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use step::Step;
use world::World;

const USUAL_SEEDS: Range<u64> = 0..400;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("MSMQ_SEEDS").ok()?;
    let number = |text: &str| text.parse().expect("MSMQ_SEEDS is a seed or a range, like 0..1000");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// Runs the seeds, and returns how often each notable thing happened.
fn run(seeds: Range<u64>) -> BTreeMap<&'static str, usize> {
    let (mut totals, trace) = (BTreeMap::new(), seeds.end == seeds.start + 1);
    for seed in seeds {
        let simulate = || {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (steps, mut world) = (Step::script(&mut rng), World::new(rng, trace));
            steps.into_iter().for_each(|step| world.take(step));
            world.finish()
        };
        let Ok(seen) = catch_unwind(AssertUnwindSafe(simulate)) else {
            panic!("seed {seed} failed; run it alone with MSMQ_SEEDS={seed}");
        };
        seen.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    totals
}

#[test]
fn nothing_is_lost_under_faults() {
    let chosen = chosen_seeds();
    let totals = run(chosen.clone().unwrap_or(USUAL_SEEDS));
    println!("{totals:#?}");
    // A simulation that no longer gets to these would pass for nothing.
    for what in ledger::NOTABLE.iter().filter(|_| chosen.is_none()) {
        assert!(totals.contains_key(what), "no seed led to: {what}");
    }
}

/// Each of these once showed a fault.
#[test]
fn rare_seeds_pass() {
    for seed in [777, 22_761] {
        assert!(run(seed..seed + 1).contains_key("refused"));
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert_eq!(run(0..10), run(0..10));
}
