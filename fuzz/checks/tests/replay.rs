//! The fuzzers' checks on stored inputs, with no fuzzer.

use msmq_fuzz_checks::{TARGETS, files};

#[test]
fn every_seed_passes() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        assert!(!seeds.is_empty(), "{} has no seeds", target.name);
        for (index, seed) in seeds.iter().enumerate() {
            println!("{}: seed {index}", target.name);
            target.run(seed);
        }
    }
}

#[test]
fn every_input_that_showed_a_fault_passes() {
    let mut replayed = 0;
    for target in TARGETS {
        for (name, input) in files(&format!("fuzz/regressions/{}", target.name)) {
            println!("{}: {name}", target.name);
            target.run(&input);
            replayed += 1;
        }
    }
    assert!(replayed > 0, "fuzz/regressions is missing");
}
