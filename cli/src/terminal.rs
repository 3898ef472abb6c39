//! Text for people: notes and progress on stderr, with nothing in it that a terminal would obey.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// The width of the progress line that stderr shows now.
static PROGRESS_WIDTH: AtomicUsize = AtomicUsize::new(0);

/// Spells out control characters and changes of writing direction, as JSON would.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str(r"\n"),
            '\r' => escaped.push_str(r"\r"),
            '\t' => escaped.push_str(r"\t"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                let _infallible = write!(escaped, r"\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// One line on stderr.
pub fn note(text: impl Display) {
    overwrite_progress(&(escape(&text.to_string()) + "\n"));
}

fn overwrite_progress(text: &str) {
    let erase = match PROGRESS_WIDTH.swap(0, Ordering::Relaxed) {
        0 => String::new(),
        width => format!("\r{:width$}\r", ""),
    };
    let _nowhere_to_report = io::stderr().write_all((erase + text).as_bytes());
}

/// A running count on stderr, if that is a terminal and the work lasts.
pub struct Progress {
    verb: &'static str,
    done: usize,
    total: Option<usize>,
    /// When to show it next; `None` for never.
    due: Option<Instant>,
}

impl Progress {
    /// For work that prints a line for each message. On a terminal, those lines are the progress.
    pub fn new(verb: &'static str, total: Option<usize>) -> Self {
        let mut progress = Self::of_silent_work(verb);
        progress.total = total;
        progress.due.take_if(|_| io::stdout().is_terminal());
        progress
    }

    pub fn of_silent_work(verb: &'static str) -> Self {
        let due = io::stderr().is_terminal().then(|| Instant::now() + Duration::from_millis(500));
        Self { verb, done: 0, total: None, due }
    }

    pub fn add(&mut self, count: usize) {
        self.done += count;
        if self.due.is_some_and(|due| due <= Instant::now()) {
            self.due = Some(Instant::now() + Duration::from_millis(100));
            let of = self.total.map_or(String::new(), |total| format!(" of {total}"));
            let line = format!("{} {}{of}", self.verb, self.done);
            overwrite_progress(&line);
            PROGRESS_WIDTH.store(line.len(), Ordering::Relaxed);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.due.is_some() {
            overwrite_progress("");
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escaping_leaves_nothing_that_a_terminal_obeys() {
        let escaped = super::escape("é\\ \x1b[2J\u{9b}\x7f\r\n\u{202e}");
        assert_eq!(escaped, r"é\ \u001b[2J\u009b\u007f\r\n\u202e");
    }
}
