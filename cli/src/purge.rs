//! `msmq purge`

use serde_json::json;

use crate::connect::Connect;
use crate::exit::{Failure, Outcome};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The queue to empty
    queue: String,
    /// Confirm that its messages are to be deleted for good
    #[arg(long)]
    yes: bool,
}

pub async fn run(args: Args, connect: &Connect, out: &mut Output) -> Outcome {
    let client = connect.client()?;
    let queue = connect.address(&client, &args.queue)?;
    if !args.yes {
        let warning = format_args!("this deletes every message of {queue} for good; add --yes");
        return Err(Failure::usage(warning));
    }
    let receiver = client.receiver(&queue).await?;
    receiver.purge().await?;
    receiver.close().await;
    let queue = queue.to_string();
    out.record(&json!({ "queue": queue, "purged": true }), [("PURGED", 0)], || [queue.clone()])
}
