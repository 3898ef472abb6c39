//! What to look for, as an LDAP filter (MS-MQDSSM 3.1.6.4.2.2, RFC 4515).

use std::cmp::Ordering;
use std::time::SystemTime;

use jiff::Timestamp;
use msmq_proto::directory::{TIME_FORMAT, attribute};
use uuid::Uuid;

use super::DirectoryError;

/// How a queue's property must compare with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
}

impl Relation {
    fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::Greater => ordering.is_gt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }
}

/// Conditions for [`Directory::find`](crate::Directory::find), which must all hold. With none,
/// every public queue is found.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Query {
    filters: Vec<Result<String, DirectoryError>>,
    computers: Vec<(Relation, String)>,
}

impl Query {
    /// Every public queue.
    pub fn all() -> Self {
        Self::default()
    }

    /// By label, without regard to case and in the directory's order. `*` is no wildcard, and a
    /// queue without a label has the empty one.
    pub fn label(self, relation: Relation, label: &str) -> Self {
        let value = escaped(label.as_bytes());
        self.and(Ok(comparison(attribute::LABEL, relation, &value, label.is_empty())))
    }

    /// By type. GUIDs are ordered as [`Uuid::to_bytes_le`] is, and a queue without a type has the
    /// nil one.
    pub fn type_id(self, relation: Relation, id: Uuid) -> Self {
        let value = escaped(&id.to_bytes_le());
        self.and(Ok(comparison(attribute::TYPE, relation, &value, id.is_nil())))
    }

    /// By the time of creation, in whole seconds.
    pub fn created(self, relation: Relation, time: SystemTime) -> Self {
        self.time(attribute::CREATED, relation, time)
    }

    /// By the time of the last change, in whole seconds.
    pub fn modified(self, relation: Relation, time: SystemTime) -> Self {
        self.time(attribute::MODIFIED, relation, time)
    }

    /// By the computer's short or full name. Short names are what is ordered.
    pub fn computer(mut self, relation: Relation, name: &str) -> Self {
        self.computers.push((relation, name.to_lowercase()));
        self
    }

    fn time(self, name: &str, relation: Relation, time: SystemTime) -> Self {
        let time = Timestamp::try_from(time).ok().filter(|time| time.as_second() >= 0);
        let value = time.map(|time| time.strftime(TIME_FORMAT).to_string());
        let value = value.ok_or(DirectoryError::Invalid("a time must lie between 1970 and 9999"));
        self.and(value.map(|value| comparison(name, relation, &value, false)))
    }

    fn and(mut self, filter: Result<String, DirectoryError>) -> Self {
        self.filters.push(filter);
        self
    }

    pub(super) fn filter(&self) -> Result<String, DirectoryError> {
        self.filters.iter().cloned().collect()
    }

    /// The one computer to search, if there is one.
    pub(super) fn only_computer(&self) -> Option<&str> {
        self.computers.iter().find(|(relation, _)| *relation == Relation::Equal).map(|(_, n)| &**n)
    }

    /// A queue's computer is only in its distinguished name, which LDAP cannot filter by.
    pub(super) fn allows_computer(&self, computer: &str) -> bool {
        let searched = |(relation, name): &&(Relation, String)| {
            *relation == Relation::Equal && Some(&**name) == self.only_computer()
        };
        self.computers.iter().filter(|condition| !searched(condition)).all(|(relation, name)| {
            relation.holds(computer.cmp(name.split('.').next().unwrap_or(name)))
        })
    }
}

/// Any bytes as a filter's value.
pub(super) fn escaped(value: &[u8]) -> String {
    value.iter().map(|byte| format!(r"\{byte:02x}")).collect()
}

/// LDAP has only `=`, `<=` and `>=`, and an absent attribute passes none. To MSMQ it has the least
/// value (MS-MQDSSM 3.1.6.11.2); `is_least` says that `value` is that one.
fn comparison(name: &str, relation: Relation, value: &str, is_least: bool) -> String {
    let absent = format!("(!({name}=*))");
    let equal = match is_least {
        true if value.is_empty() => absent,
        true => format!("(|{absent}({name}={value}))"),
        false => format!("({name}={value})"),
    };
    let at_least =
        if is_least { "(objectClass=*)".to_owned() } else { format!("({name}>={value})") };
    match relation {
        Relation::Equal => equal,
        Relation::NotEqual => format!("(!{equal})"),
        Relation::Less => format!("(!{at_least})"),
        Relation::Greater => format!("(&{at_least}(!{equal}))"),
        Relation::LessOrEqual => format!("(|(!{at_least}){equal})"),
        Relation::GreaterOrEqual => at_least,
    }
}
