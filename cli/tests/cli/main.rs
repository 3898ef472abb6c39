//! The real binary, against the mock.

mod basics;
#[cfg(feature = "directory")]
mod directory;
mod inbox;
mod lines;
mod moving;
mod reading;
mod sending;
mod store;
mod support;
mod triggers;
