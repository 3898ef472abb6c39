//! Who logs on.

use std::fmt;

/// An account's name: `DOMAIN\user`, `user@domain`, or plain `user`, which leaves the domain to
/// the server.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct UserName(String);

impl UserName {
    /// A name in any of the three forms.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// The name without its domain.
    pub fn user(&self) -> &str {
        self.parts().1
    }

    /// The domain, which is empty in a plain name.
    pub fn domain(&self) -> &str {
        self.parts().0
    }

    /// Whether both can name one account. Case is ignored, a plain name fits any domain, and
    /// `LAB` fits `lab.test`.
    pub fn matches(&self, other: &Self) -> bool {
        let same = |a, b| uppercase(a) == uppercase(b);
        let fits = |short, long: &str| {
            let first_label = long.split_once('.').map_or(long, |(label, _)| label);
            str::is_empty(short) || uppercase(short) == uppercase(first_label)
        };
        let (a, b) = (self.domain(), other.domain());
        same(self.user(), other.user()) && (same(a, b) || fits(a, b) || fits(b, a))
    }

    fn parts(&self) -> (&str, &str) {
        let principal = || self.0.rsplit_once('@').map(|(user, domain)| (domain, user));
        self.0.split_once('\\').or_else(principal).unwrap_or(("", &self.0))
    }

    /// NTLM's `DomainName` and `UserName`. `user@domain` goes whole, as its suffix need not be the
    /// name of a domain.
    pub(super) fn ntlm_fields(&self) -> (&str, &str) {
        self.0.split_once('\\').unwrap_or(("", &self.0))
    }

    pub(super) fn from_ntlm_fields(domain: &str, user: &str) -> Self {
        Self(if domain.is_empty() { user.to_owned() } else { format!("{domain}\\{user}") })
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Upper case with one UTF-16 unit for each, as Windows has it: `ß` does not become `SS`.
pub(super) fn uppercase(text: &str) -> String {
    let upper = |c: char| match c.to_uppercase() {
        mut upper if upper.len() == 1 && c.len_utf16() == 1 => upper.next().unwrap_or(c),
        _ => c,
    };
    text.chars().map(upper).collect()
}

/// A user and a password. `Debug` leaves the password out.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    name: UserName,
    password: String,
}

impl Credentials {
    /// `name` is `DOMAIN\user`, `user@domain` or `user`.
    pub fn new(name: impl Into<String>, password: impl Into<String>) -> Self {
        Self { name: UserName::new(name), password: password.into() }
    }

    /// The account's name.
    pub fn name(&self) -> &UserName {
        &self.name
    }

    /// The password, for a security provider.
    pub fn expose_password(&self) -> &str {
        &self.password
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("name", &self.name.0).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_across_their_three_forms() {
        let account = UserName::new(r"LAB\Zoë");
        for name in [r"lab\zoË", "zoë@lab.test", "ZOË"] {
            assert!(account.matches(&UserName::new(name)), "{name}");
        }
        for name in [r"OTHER\zoë", "zoë@other.lab", "zoe", r"LAB\"] {
            assert!(!account.matches(&UserName::new(name)), "{name}");
        }
        assert!(!UserName::new("a@lab.one").matches(&UserName::new("a@lab.two")));
    }

    #[test]
    fn upper_case_keeps_the_length() {
        assert_eq!(uppercase("straße-é"), "STRAßE-É");
    }

    #[test]
    fn debug_hides_the_password() {
        let shown = format!("{:?}", Credentials::new("alice", "hunter2"));
        assert!(shown.contains("alice") && !shown.contains("hunter2"), "{shown}");
    }
}
