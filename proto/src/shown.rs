//! Other people's text in our messages.

/// Makes text safe and short enough to quote in a terminal or a log.
pub(crate) fn shown(text: &str) -> String {
    shown_up_to(300, text)
}

/// Escapes control characters, and cuts the text after `longest` characters.
#[doc(hidden)]
pub fn shown_up_to(longest: usize, text: &str) -> String {
    let mut shown = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == longest => return shown + "…",
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}
