//! What the tests share.

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// A path in the folder of outside peers and vectors: `MSMQ_SHARED`, or `shared` beside the checkout.
pub fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    std::env::var_os("MSMQ_SHARED").map_or_else(beside, PathBuf::from).join(path)
}

/// Property tests try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1801), failure_persistence: None, ..Config::default() }
}
