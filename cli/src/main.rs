//! The `msmq` command.

fn main() {}
