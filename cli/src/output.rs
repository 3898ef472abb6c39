//! Stdout: JSON Lines for programs, and tables for people.

use std::io::{self, IsTerminal, Write};
use std::mem;

use serde::Serialize;

use crate::exit::{Code, Failure, Outcome};
use crate::terminal;

/// How much to gather before a write.
const FULL: usize = 128 * 1024;

/// Gathers lines until [`flush`](Self::flush), which `main` also calls at the end.
pub struct Output {
    buffer: Vec<u8>,
    is_terminal: bool,
    is_table: bool,
    has_heading: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let is_terminal = io::stdout().is_terminal();
        Self { buffer: Vec::new(), is_terminal, is_table: is_terminal && !json, has_heading: false }
    }

    pub fn is_table(&self) -> bool {
        self.is_table
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FULL
    }

    /// One line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Outcome {
        let start = self.buffer.len();
        if let Err(error) = serde_json::to_writer(&mut self.buffer, value) {
            self.buffer.truncate(start);
            return Err(Failure::new(format_args!("could not write JSON: {error}")));
        }
        if self.is_terminal {
            let line = self.buffer.split_off(start);
            self.buffer.extend(terminal::escape(&String::from_utf8_lossy(&line)).bytes());
        }
        self.buffer.push(b'\n');
        Ok(())
    }

    /// Plain text, which may have several lines.
    pub fn text(&mut self, text: &str) {
        if self.is_terminal {
            for line in text.lines() {
                let parts: Vec<_> = line.split('\t').map(terminal::escape).collect();
                self.buffer.extend(parts.join("\t").bytes().chain([b'\n']));
            }
        } else {
            self.buffer.extend_from_slice(text.strip_suffix('\n').unwrap_or(text).as_bytes());
            self.buffer.push(b'\n');
        }
    }

    /// One row of a table whose `columns` are each a heading and a width.
    pub fn row<const N: usize>(&mut self, columns: [(&str, usize); N], cells: [String; N]) {
        if !mem::replace(&mut self.has_heading, true) {
            self.row(columns, columns.map(|(heading, _)| heading.to_owned()));
        }
        let padded = columns.iter().zip(&cells);
        let padded = padded.map(|((_, width), cell)| format!("{:width$}", terminal::escape(cell)));
        self.text(padded.collect::<Vec<_>>().join("  ").trim_end());
    }

    /// A record as JSON, or on a terminal as a [`row`](Self::row).
    pub fn record<const N: usize>(
        &mut self,
        value: &impl Serialize,
        columns: [(&str, usize); N],
        cells: impl FnOnce() -> [String; N],
    ) -> Outcome {
        if !self.is_table {
            return self.json(value);
        }
        self.row(columns, cells());
        Ok(())
    }

    /// Hands every line to the system. A slow reader holds up only the caller, so connections stay
    /// alive. If the call is cancelled, the lines may or may not be written.
    pub async fn flush(&mut self) -> Outcome {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut buffer = mem::take(&mut self.buffer);
        let write = tokio::task::spawn_blocking(move || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&buffer).and_then(|()| stdout.flush())?;
            buffer.clear();
            Ok(buffer)
        });
        self.buffer =
            write.await.unwrap_or_else(|panic| Err(io::Error::other(panic))).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::BrokenPipe => Failure::with(Code::ClosedPipe, error),
                    _ => Failure::new(format_args!("could not write to stdout: {error}")),
                }
            })?;
        Ok(())
    }

    /// As [`flush`](Self::flush), for receipts: the work goes on even if nobody reads them.
    pub async fn flush_receipts(&mut self) -> Outcome {
        match self.flush().await {
            Err(failure) if failure.code == Code::ClosedPipe => Ok(()),
            other => other,
        }
    }
}
