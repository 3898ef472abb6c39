//! The messages that `send` is given: one body, or JSON Lines read by a thread of their own.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::{mem, thread, vec};

use encoding_rs_io::DecodeReaderBytesBuilder;
use msmq::{Body, Client, Message};
use tokio::sync::mpsc;

use crate::body::Formatter;
use crate::exit::{Code, Failure, Outcome};
use crate::{input, line};

/// In MiB. A line holds a body twice, and decoded it can be many times its 4 MiB.
const LONGEST_LINE: usize = 256;
/// In MiB. UTF-16 text shrinks as it is encoded; the sender applies the exact limit.
const LARGEST_TEXT_FILE: usize = 8;
const LARGEST_RAW_FILE: usize = 4;
const LARGEST_BATCH: usize = 256;
const NOT_TEXT: &str = "is not UTF-8, or UTF-16 with a BOM; save it as UTF-8";

/// A message with the number of its line, if it came from one.
pub type Item = (Option<u64>, Outcome<Message>);

/// Messages in order. The first that is an error is the last.
pub struct Source {
    ready: vec::IntoIter<Item>,
    batches: Option<mpsc::Receiver<Vec<Item>>>,
}

impl Source {
    pub fn one(body: Body) -> Self {
        Self { ready: vec![(None, Ok(Message::new(body)))].into_iter(), batches: None }
    }

    pub fn file(path: &Path, format: Formatter) -> Outcome<Self> {
        if format == Formatter::Raw {
            return Ok(Self::one(input::read(path, LARGEST_RAW_FILE, Code::NotSent)?.into()));
        }
        let bytes = input::read(path, LARGEST_TEXT_FILE, Code::NotSent)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed || text.contains('\0') {
            let message = format_args!("{} {NOT_TEXT}, or use --format raw", path.display());
            return Err(Failure::usage(message));
        }
        Ok(Self::one(format.text(text.into_owned())?))
    }

    pub fn lines(path: &Path, format: Option<Formatter>, client: Client) -> Outcome<Self> {
        let file = input::open(path)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let (path, (send, batches)) = (path.to_owned(), mpsc::channel(2));
        let read = move || {
            let mut reader = BufReader::with_capacity(256 * 1024, text);
            let (mut bytes, mut batch) = (Vec::new(), Vec::new());
            for number in 1.. {
                bytes.clear();
                let mut limited = reader.by_ref().take((LONGEST_LINE << 20) as u64 + 1);
                let message = match limited.read_until(b'\n', &mut bytes) {
                    Ok(0) => break,
                    Ok(_) => message(&bytes, format, &client).transpose(),
                    Err(error) => Some(Err(input::unreadable(&path, &error))),
                };
                let failed = matches!(message, Some(Err(_)));
                batch.extend(message.map(|message| (Some(number), message)));
                // Nothing is held back over a read that could block.
                let is_due = batch.len() == LARGEST_BATCH || !reader.buffer().contains(&b'\n');
                let is_unwanted =
                    (is_due || failed) && send.blocking_send(mem::take(&mut batch)).is_err();
                if failed || is_unwanted {
                    break;
                }
            }
        };
        // Bodies nest up to a thousand levels deep.
        thread::Builder::new().stack_size(8 << 20).spawn(read).map_err(Failure::new)?;
        Ok(Self { ready: vec::IntoIter::default(), batches: Some(batches) })
    }

    pub async fn next(&mut self) -> Option<Item> {
        loop {
            if let Some(item) = self.ready.next() {
                return Some(item);
            }
            self.ready = self.batches.as_mut()?.recv().await?.into_iter();
        }
    }
}

/// `None` for a blank line.
fn message(bytes: &[u8], format: Option<Formatter>, client: &Client) -> Outcome<Option<Message>> {
    if bytes.len() > LONGEST_LINE << 20 {
        return Err(Failure::usage(format_args!("it is longer than {LONGEST_LINE} MiB")));
    }
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Failure::usage(format_args!("the text {NOT_TEXT}")))?;
    // Files that were joined have a BOM each, and DOS tools end one with Ctrl-Z.
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a');
    (!text.is_empty()).then(|| line::parse(text, format, client)).transpose()
}
