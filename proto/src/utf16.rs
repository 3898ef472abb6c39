//! Little-endian UTF-16, the text of every MSMQ protocol.

pub(crate) fn append(text: &str, out: &mut Vec<u8>) {
    out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
}

pub(crate) fn units(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u16> {
    bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes)
}

/// Windows allows unpaired surrogates, which become U+FFFD.
pub(crate) fn to_string(bytes: &[u8]) -> String {
    char::decode_utf16(units(bytes)).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
