//! What the fuzzers check. Each [`Target`] panics on an input that shows a fault.

mod address;
mod body;
#[allow(dead_code, reason = "the formatters' tests use the rest")]
#[path = "../../../tests/formatters/contoso.rs"]
mod contoso;
mod ndr;
mod packet;
mod rpc;
mod session;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

pub use address::ADDRESS;
pub use body::{ACTIVEX, NBFX, NRBF, XML};
pub use ndr::NDR;
pub use packet::PACKET;
pub use rpc::{NTLM, RPC};
pub use session::SESSION;

/// Every target.
pub const TARGETS: [Target; 10] =
    [ACTIVEX, ADDRESS, NBFX, NDR, NRBF, NTLM, PACKET, RPC, SESSION, XML];

/// What each byte of input may add to a target's memory: several decoded forms are held at once.
const MEMORY_PER_BYTE: usize = 512;

/// One fuzzer's checks.
#[derive(Debug)]
pub struct Target {
    /// Its name for `cargo fuzz run`.
    pub name: &'static str,
    check: fn(&[u8]),
    /// Makes valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The most that the smallest input may have allocated at once.
    memory: usize,
}

impl Target {
    /// Checks one input, and the memory that this takes.
    pub fn run(&self, input: &[u8]) {
        let peak = allocation_counter::measure(|| (self.check)(input)).bytes_max;
        let limit = self.memory + MEMORY_PER_BYTE * input.len();
        assert!(peak <= limit as u64, "{} bytes of input took {peak} of memory", input.len());
    }
}

/// A path from the top of the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The names and contents of the files in `folder`, in order. None if there is no such folder.
pub fn files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(in_repository(folder)).into_iter().flatten().map(Result::unwrap);
    let read = |e: fs::DirEntry| (e.file_name().display().to_string(), fs::read(e.path()).unwrap());
    let mut files: Vec<_> = entries.map(read).collect();
    files.sort();
    files
}

/// Checks that an error can be shown, and sends a terminal no commands.
#[track_caller]
fn printable(error: &impl fmt::Display) {
    let text = error.to_string();
    assert!(!text.is_empty() && !text.contains(char::is_control), "{text:?}");
}
