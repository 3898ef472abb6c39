//! The state file: the messages that each peeking trigger has dealt with.
//!
//! It is text. The first line gives the version, `trigger NAME` starts each trigger's part, with the
//! name percent-encoded, and every other line is a message id.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use msmq_proto::MessageId;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Error;

const HEADER: &str = "msmq-triggers-state ";
const VERSION: &str = "1";

pub(super) type Ids = BTreeMap<String, Vec<MessageId>>;

#[derive(Debug)]
pub(super) struct StateFile {
    path: PathBuf,
    /// A file of its own, as the state's is replaced by each write.
    _lock: File,
}

impl StateFile {
    /// Locks and reads it, and writes it once, so that one that cannot be written fails now.
    pub(super) fn open(path: PathBuf) -> Result<(Self, Ids), Error> {
        let lock = File::create(path.with_added_extension("lock")).map_err(|e| failed(&path, e))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => failed(&path, "another process uses it; give each its own"),
            TryLockError::Error(error) => failed(&path, error),
        })?;
        let ids = match fs::read_to_string(&path) {
            Ok(text) => parse(&text).map_err(|problem| failed(&path, problem))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ids::new(),
            Err(error) => return Err(failed(&path, error)),
        };
        let file = Self { path, _lock: lock };
        file.write(&ids)?;
        Ok((file, ids))
    }

    /// Replaces the file whole, so that a crash leaves the old one or the new.
    pub(super) fn write(&self, ids: &Ids) -> Result<(), Error> {
        let write = || {
            let new = self.path.with_added_extension("new");
            let mut file = BufWriter::new(File::create(&new)?);
            writeln!(file, "{HEADER}{VERSION}")?;
            for (name, ids) in ids {
                writeln!(file, "trigger {}", utf8_percent_encode(name, NON_ALPHANUMERIC))?;
                ids.iter().try_for_each(|id| writeln!(file, "{id}"))?;
            }
            file.into_inner()?.sync_all()?;
            fs::rename(new, &self.path)
        };
        write().map_err(|error: io::Error| failed(&self.path, error))
    }
}

fn parse(text: &str) -> Result<Ids, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    match lines.next().map(|(_, line)| line.strip_prefix(HEADER)) {
        None | Some(Some(VERSION)) => {}
        Some(Some(other)) => {
            return Err(format!("it has version {other:?}, and only {VERSION} is known; upgrade"));
        }
        Some(None) => return Err("it is some other kind of file; name another".to_owned()),
    }
    let (mut ids, mut part) = (Ids::new(), None);
    for (number, line) in lines {
        let damaged = || format!("line {number} is damaged; delete the file to start afresh");
        match line.strip_prefix("trigger ") {
            Some(name) => {
                let name = percent_decode_str(name).decode_utf8().map_err(|_| damaged())?;
                part = Some(ids.entry(name.into_owned()).or_default());
            }
            None => part.as_mut().ok_or_else(damaged)?.push(line.parse().map_err(|_| damaged())?),
        }
    }
    Ok(ids)
}

fn failed(path: &Path, problem: impl ToString) -> Error {
    Error::StateFile { path: path.to_owned(), problem: problem.to_string() }
}
