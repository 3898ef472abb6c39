//! What users type and save: durations, and files or stdin.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::exit::{Code, Failure, Outcome};

/// Reads `500ms`, `30s`, `1m30s` or `2d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parse = || {
        let span: Span = text.trim().to_lowercase().parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let zero = (text == "0").then_some(Duration::ZERO);
    zero.or_else(parse).ok_or_else(|| "give a number and its unit, as in 500ms, 30s or 5m".into())
}

/// A file, or stdin for `-`.
pub fn open(path: &Path) -> Outcome<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| unreadable(path, &error))?))
}

/// All of a file or of stdin. More than `limit` MiB fails with `code`.
pub fn read(path: &Path, limit: usize, code: Code) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut limited = open(path)?.take((limit << 20) as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
    if bytes.len() > limit << 20 {
        let message = format_args!("{} is larger than the limit of {limit} MiB", path.display());
        return Err(Failure::with(code, message));
    }
    Ok(bytes)
}

pub fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::usage(format_args!("could not read {}: {error}", path.display()))
}
