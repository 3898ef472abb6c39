//! The part of BER that LDAP uses: one-byte tags and definite lengths (RFC 4511 5.1).

pub(super) const INTEGER: u8 = 0x02;
pub(super) const STRING: u8 = 0x04;
pub(super) const ENUMERATED: u8 = 0x0a;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;

/// A run of elements, each a tag and its contents. It ends at one that is cut short.
#[derive(Debug, Clone, Copy)]
pub(super) struct Elements<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = (u8, Elements<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let [tag, first, rest @ ..] = self.0 else { return None };
        let (length, rest) = match first.checked_sub(0x80) {
            None => (usize::from(*first), rest),
            Some(count) => {
                let (length, rest) = rest.split_at_checked(count.into())?;
                (number(length)?, rest)
            }
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some((*tag, Elements(contents)))
    }
}

impl<'a> Elements<'a> {
    pub(super) fn contents(&mut self) -> Option<Self> {
        self.next().map(|(_, contents)| contents)
    }

    pub(super) fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.contents()?.0).ok()
    }

    pub(super) fn number(&mut self) -> Option<usize> {
        number(self.contents()?.0)
    }
}

pub(super) fn number(bytes: &[u8]) -> Option<usize> {
    bytes.iter().try_fold(0usize, |sum, byte| Some(sum.checked_mul(256)? | usize::from(*byte)))
}

/// One element, whose contents are `parts` end to end.
pub(super) fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let length = match u8::try_from(contents.len()) {
        Ok(short @ ..0x80) => vec![short],
        _ => [&[0x84][..], &(contents.len() as u32).to_be_bytes()].concat(),
    };
    [&[tag][..], &length, &contents].concat()
}
