//! `msmq decode`

use std::num::ParseIntError;
use std::path::PathBuf;

use msmq::formatters::limits::MAX_BODY;
use msmq::{Body, BodyType};

use crate::body::Viewing;
use crate::exit::{Code, Failure, Outcome};
use crate::input;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The body's bytes, or - for stdin
    file: PathBuf,
    /// The message's body type: 0 for XML and raw bodies, 768 for binary, or a VARTYPE
    #[arg(long, value_name = "N", default_value = "0", value_parser = number)]
    body_type: u32,
    #[command(flatten)]
    viewing: Viewing,
}

fn number(text: &str) -> Result<u32, ParseIntError> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    hex.map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16))
}

pub fn run(args: Args, out: &mut Output) -> Outcome {
    let decoder = args.viewing.decoder();
    let bytes = input::read(&args.file, MAX_BODY >> 20, Code::Failed)?;
    let body = Body::new(bytes, BodyType(args.body_type));
    let failed = |error| Failure::new(error).at(args.file.display());
    if args.viewing.as_xml() {
        out.text(&decoder.text(&body).map_err(failed)?);
        return Ok(());
    }
    let decoded = decoder.inspect(&body).map_err(failed)?;
    if !out.is_table() {
        return out.json(&decoded);
    }
    out.text(&serde_json::to_string_pretty(&decoded).map_err(Failure::new)?);
    Ok(())
}
