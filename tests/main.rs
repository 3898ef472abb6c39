//! The integration tests, as one binary.
//!
//! Tests marked `#[ignore = "needs …"]` use outside peers or data, and `.ci/run` runs them.

mod conformance;
mod directory;
mod faults;
mod formatters;
mod limits;
mod listeners;
mod mqqb;
mod pair;
mod remote;
mod rig;
mod rpc;
mod samba;
mod simulation;
mod store;
mod support;
