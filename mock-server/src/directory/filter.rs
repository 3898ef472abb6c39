//! Search filters (RFC 4511 4.5.1.7).

use std::cmp::Ordering;

use msmq_proto::directory::attribute;

use super::ber::Elements;
use super::tree::Entry;

const DEEPEST: usize = 32;

/// Whether `entry` passes; `None` if the filter is malformed, or of a kind that is not served.
pub(super) fn passes(
    entry: &Entry,
    (tag, mut parts): (u8, Elements<'_>),
    depth: usize,
) -> Option<bool> {
    let inner = |filter| passes(entry, filter, (depth < DEEPEST).then_some(depth + 1)?);
    match tag {
        0xa0 => parts.try_fold(true, |all, filter| Some(all && inner(filter)?)),
        0xa1 => parts.try_fold(false, |any, filter| Some(any || inner(filter)?)),
        0xa2 => Some(!inner(parts.next()?)?),
        0xa3 => compare(entry, parts, Ordering::is_eq),
        0xa4 => {
            // Of substrings, only the initial one.
            let (name, mut pieces) = (parts.text()?, parts.contents()?);
            let ((0x80, start), None) = (pieces.next()?, pieces.next()) else { return None };
            Some(
                entry
                    .get(name)
                    .is_some_and(|value| folded(name, value).starts_with(&folded(name, start.0))),
            )
        }
        0xa5 => compare(entry, parts, Ordering::is_ge),
        0xa6 => compare(entry, parts, Ordering::is_le),
        0x87 => Some(entry.get(str::from_utf8(parts.0).ok()?).is_some()),
        _ => None,
    }
}

fn compare(entry: &Entry, mut parts: Elements<'_>, holds: fn(Ordering) -> bool) -> Option<bool> {
    let (name, wanted) = (parts.text()?, parts.contents()?.0);
    Some(entry.get(name).is_some_and(|value| holds(folded(name, value).cmp(&folded(name, wanted)))))
}

/// Text compares without regard to case, and GUIDs as they are.
fn folded(name: &str, value: &[u8]) -> Vec<u8> {
    match [attribute::GUID, attribute::TYPE].iter().any(|guid| guid.eq_ignore_ascii_case(name)) {
        true => value.to_vec(),
        false => String::from_utf8_lossy(value).to_uppercase().into_bytes(),
    }
}
