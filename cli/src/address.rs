//! `msmq address`

use crate::connect::Connect;
use crate::exit::Outcome;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// A path name, a format name, a net.msmq URI or queue@machine
    address: String,
}

pub fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    out.text(&connect.address(&connect.client()?, &args.address)?.to_string());
    Ok(())
}
