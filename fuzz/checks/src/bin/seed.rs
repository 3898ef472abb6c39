//! Writes each target's starting inputs, and those that once showed a fault, to `fuzz/corpus`.

use std::{fs, io};

use msmq_fuzz_checks::{TARGETS, files, in_repository};

fn main() -> io::Result<()> {
    for target in TARGETS {
        let folder = in_repository("fuzz/corpus").join(target.name);
        fs::create_dir_all(&folder)?;
        let saved = files(&format!("fuzz/regressions/{}", target.name));
        let inputs = (target.seeds)().into_iter().chain(saved.into_iter().map(|(_, input)| input));
        for (index, input) in inputs.enumerate() {
            fs::write(folder.join(format!("seed-{index}")), input)?;
        }
    }
    Ok(())
}
