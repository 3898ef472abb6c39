//! Reads addresses in every spelling that MSMQ, .NET, WCF and the service buses use.

use std::net::{IpAddr, SocketAddrV4};

use percent_encoding::percent_decode_str;
use uuid::Uuid;

use super::{Address, AddressError, AddressKind, Computer, QueuePath, Suffix, SystemQueue};
use crate::shown::shown;

// MS-MQMQ 2.1.1, in UTF-16 units.
const LONGEST_COMPUTER: usize = 256;
const LONGEST_QUEUE: usize = 124;
const LONGEST_SUBQUEUE: usize = 32;
/// In bytes. Only a list can come near it.
const LONGEST_ADDRESS: usize = 64 * 1024;

const PATH: &str = r"computer\private$\name";
const GUID: &str = "00000000-0000-0000-0000-000000000000";

pub(super) enum Mistake {
    Invalid { what: String, spelling: String },
    Unsupported(&'static str),
}

type Parsed<T> = Result<T, Mistake>;

fn wrong<T>(what: impl Into<String>, spelling: impl Into<String>) -> Parsed<T> {
    Err(Mistake::Invalid { what: what.into(), spelling: spelling.into() })
}

impl Mistake {
    fn in_text(self, text: &str) -> AddressError {
        let input = shown(text);
        match self {
            Self::Invalid { what, spelling } => {
                AddressError::Invalid { input, mistake: shown(&what), spelling: shown(&spelling) }
            }
            Self::Unsupported(what) => AddressError::Unsupported { input, what },
        }
    }
}

pub(super) fn address(text: &str, home: Option<&Computer>) -> Result<Address, AddressError> {
    any_form(unwrapped(text), home).and_then(validated).map_err(|mistake| mistake.in_text(text))
}

pub(super) fn checked(kind: AddressKind) -> Result<Address, AddressError> {
    let text = kind.to_string();
    validated(kind).map_err(|mistake| mistake.in_text(&text))
}

pub(super) fn no_suffix(address: &Address) -> AddressError {
    Mistake::Unsupported("a journal or subqueue of it").in_text(&address.to_string())
}

/// White space, and the invisible marks that files and web pages add.
fn blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

/// Drops what copying from a file, a page or source code leaves around an address.
fn unwrapped(text: &str) -> &str {
    let text = text.trim_matches(blank);
    [("\"", '"'), ("@\"", '"'), ("'", '\''), ("“", '”')]
        .into_iter()
        .find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close))
        .map_or(text, |inner| inner.trim_matches(blank))
}

/// `text` after `prefix`, in whatever case.
fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn after_format_prefix(text: &str) -> Option<&str> {
    after(text, "FormatName:").or_else(|| after(text, "msmq.formatname:")).map(str::trim_start)
}

fn any_form(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    if text.is_empty() {
        return wrong("it is empty", PATH);
    }
    if text.len() > LONGEST_ADDRESS {
        return wrong(format!("it is longer than {LONGEST_ADDRESS} bytes"), PATH);
    }
    if text.contains(r"\\") {
        let parts: Vec<&str> = text.split('\\').filter(|part| !part.is_empty()).collect();
        return wrong("its backslashes are doubled", parts.join(r"\"));
    }
    if let Some(rest) = after(text, "net.msmq://") {
        return wcf_uri(rest, home);
    }
    if after(text, "Label:").is_some() {
        return wrong("a label takes a search of the directory", format!("its path, {PATH}"));
    }
    if after(text, "msmq://").is_some() {
        return wrong("it is a server's URL", format!("the queue's name, or {PATH}"));
    }
    if ["OS:", "TCP:", "HTTP://", "HTTPS://"].iter().any(|start| after(text, start).is_some()) {
        return wrong("DIRECT= is missing", format!("DIRECT={text}"));
    }
    if after_format_prefix(text).is_some() || keyword(text).is_some() {
        return format_names(text, home);
    }
    path_name(text, home)
}

fn keyword(text: &str) -> Option<(&'static str, &str)> {
    let (word, rest) = text.split_once('=')?;
    ["DIRECT", "PUBLIC", "PRIVATE", "MACHINE", "DL", "CONNECTOR", "MULTICAST"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(word.trim_end()))
        .map(|known| (known, rest.trim_start()))
}

fn format_names(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    if !text.contains(',') {
        return format_name(text, home);
    }
    let element = |text: &str| {
        let address = validated(format_name(text.trim_matches(blank), home)?)?;
        if address.is_read_only() {
            return wrong(format!("a list cannot hold the read-only {address}"), "it by itself");
        }
        Ok(address)
    };
    text.split(',').map(element).collect::<Parsed<_>>().map(AddressKind::List)
}

fn format_name(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    let text = after_format_prefix(text).unwrap_or(text);
    let Some((word, rest)) = keyword(text) else {
        let meant = path_name(text, None).map_or(format!("DIRECT=OS:{PATH}"), |k| k.to_string());
        return wrong("FormatName: and commas take format names, such as DIRECT=…", meant);
    };
    let (name, suffix) = split_suffix(rest);
    match word {
        "DIRECT" => direct(rest, home),
        "PUBLIC" => Ok(AddressKind::Public { guid: guid(word, name)?, suffix }),
        "PRIVATE" => {
            let (machine, digits) = name.split_once('\\').unwrap_or((name, ""));
            let machine = guid(word, machine)?;
            let plain = digits.len() <= 8 && !digits.starts_with('+');
            match u32::from_str_radix(digits, 16) {
                Ok(number) if plain => Ok(AddressKind::Private { machine, number, suffix }),
                _ => wrong(
                    "the queue's number takes 1 to 8 hex digits",
                    format!(r"PRIVATE={machine}\0000001a"),
                ),
            }
        }
        "MACHINE" => {
            let (machine, queue) = rest.split_once(';').unwrap_or((rest, ""));
            let machine = guid(word, machine)?;
            let queue = system_queue(queue, &format!("MACHINE={machine}"))?;
            Ok(AddressKind::Machine { machine, queue })
        }
        "DL" => {
            let (list, domain) = rest.split_once('@').map_or((rest, None), |(a, b)| (a, Some(b)));
            let domain = domain.map(str::to_owned);
            Ok(AddressKind::DistributionList { guid: guid(word, list)?, domain })
        }
        "CONNECTOR" => guid(word, rest).map(AddressKind::Connector),
        _ => match rest.parse::<SocketAddrV4>() {
            Ok(group) if group.ip().is_multicast() => Ok(AddressKind::Multicast(group)),
            _ => wrong(
                "multicast takes an address from 224.0.0.0 to 239.255.255.255, and a port",
                "MULTICAST=233.252.0.1:8001",
            ),
        },
    }
}

fn guid(word: &str, text: &str) -> Parsed<Uuid> {
    match Uuid::try_parse(text) {
        Ok(guid) if text.len() == GUID.len() => Ok(guid),
        Ok(guid) => wrong("a GUID has hyphens and no braces", format!("{word}={guid}")),
        Err(_) => wrong(format!("`{text}` is not a GUID"), format!("{word}={GUID}")),
    }
}

/// What follows `DIRECT=`.
pub(super) fn direct(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    if after(text, "SPX:").or(after(text, "IPX:")).is_some() {
        return Err(Mistake::Unsupported("the SPX/IPX transport"));
    }
    for (scheme, secure) in [("HTTP://", false), ("HTTPS://", true)] {
        if let Some(rest) = after(text, scheme) {
            return http(rest, secure);
        }
    }
    let (server, path) = text.split_once('\\').unwrap_or((text, ""));
    let computer = if let Some(name) = after(server, "OS:") {
        home.filter(|_| name == ".").cloned().unwrap_or_else(|| Computer::Os(name.to_owned()))
    } else if let Some(host) = after(server, "TCP:") {
        match (ip(host), host.rsplit_once(':').and_then(|(host, _)| ip(host))) {
            (Some(ip), _) => Computer::Tcp(ip),
            (None, Some(ip)) => {
                return wrong("a TCP name has no port", format!(r"DIRECT=TCP:{ip}\{path}"));
            }
            (None, None) => {
                return wrong(
                    "TCP: takes an IP address, and a computer's name goes with OS:",
                    format!(r"DIRECT=OS:{host}\{path}"),
                );
            }
        }
    } else {
        let meant = Computer::new(server.split_once(':').map_or(server, |(_, host)| host));
        return wrong("the protocol, OS: or TCP:, is missing", format!(r"DIRECT={meant}\{path}"));
    };
    if server.contains('/') {
        let meant = format!("DIRECT={}", text.replacen('/', r"\", 2));
        return wrong("backslashes separate its parts, not slashes", meant);
    }
    on_computer(computer, path)
}

fn http(text: &str, secure: bool) -> Parsed<AddressKind> {
    let text = text.replace('\\', "/");
    let (authority, path) = text.split_once('/').unwrap_or((&text, ""));
    let Some(path) = after(path, "msmq/") else {
        let scheme = if secure { "HTTPS" } else { "HTTP" };
        return wrong("/msmq is missing", format!("DIRECT={scheme}://{authority}/msmq/{path}"));
    };
    let queue = match after(path, "private$/") {
        Some(name) => QueuePath::Private(name.to_owned()),
        None => QueuePath::Public(path.to_owned()),
    };
    Ok(AddressKind::Http { secure, authority: authority.to_owned(), queue })
}

fn wcf_uri(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    let (host, path) = text.split_once('/').unwrap_or((text, ""));
    if let Some(name) = after(path, "private$/") {
        let meant = format!("net.msmq://{host}/private/{name}");
        return wrong("a net.msmq URI has no dollar sign after private", meant);
    }
    let Ok(path) = percent_decode_str(path).decode_utf8() else {
        return wrong("its percent escapes are not UTF-8", "net.msmq://computer/private/name");
    };
    let path =
        after(&path, "private/").map_or(path.to_string(), |name| format!(r"private$\{name}"));
    on_computer(computer(host, home), &path)
}

fn path_name(text: &str, home: Option<&Computer>) -> Parsed<AddressKind> {
    if text.to_ascii_lowercase().contains("private$/") {
        return wrong("backslashes separate its parts, not slashes", text.replacen('/', r"\", 2));
    }
    let on_home = |path: &str| match home {
        Some(home) => on_computer(home.clone(), path),
        None => wrong("it names no computer, and no server is set", format!(r"computer\{path}")),
    };
    if after(text, r"private$\").is_some() {
        return on_home(text);
    }
    if let Some((host, path)) = text.split_once('\\') {
        return on_computer(computer(host, home), path);
    }
    match text.split_once('@') {
        Some((_, host)) if host.contains('@') => wrong("it has two at signs", "queue@computer"),
        Some((name, host)) => on_computer(computer(host, home), &format!(r"private$\{name}")),
        None if dotnet_system_queue(text).is_some() || after(text, "system$;").is_some() => {
            on_home(text)
        }
        None => on_home(&format!(r"private$\{text}")),
    }
}

pub(super) fn ip(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host).parse().ok()
}

fn computer(host: &str, home: Option<&Computer>) -> Computer {
    home.filter(|_| host == ".").cloned().unwrap_or_else(|| Computer::new(host))
}

/// Reads what follows the computer.
fn on_computer(computer: Computer, path: &str) -> Parsed<AddressKind> {
    let system = match after(path, "system$;") {
        Some(name) => Some(system_queue(name, &format!(r"{}\SYSTEM$", computer.host()))?),
        None => dotnet_system_queue(path),
    };
    if let Some(queue) = system {
        return Ok(AddressKind::Direct { computer, queue: QueuePath::System(queue), suffix: None });
    }
    let (path, suffix) = match path.rsplit_once('\\') {
        Some((queue, last)) if last.eq_ignore_ascii_case("Journal$") => {
            (queue, Some(Suffix::Journal))
        }
        _ => split_suffix(path),
    };
    let queue = match (after(path, r"private$\"), after(path, r"private\")) {
        (Some(name), _) => QueuePath::Private(name.to_owned()),
        (_, Some(name)) => {
            let meant = format!(r"DIRECT={computer}\private$\{name}");
            return wrong("the dollar sign of private$ is missing", meant);
        }
        _ if path.eq_ignore_ascii_case("private$") => QueuePath::Private(String::new()),
        _ => QueuePath::Public(path.to_owned()),
    };
    Ok(AddressKind::Direct { computer, queue, suffix })
}

fn split_suffix(text: &str) -> (&str, Option<Suffix>) {
    match text.split_once(';') {
        None => (text, None),
        Some((queue, s)) if s.eq_ignore_ascii_case("JOURNAL") => (queue, Some(Suffix::Journal)),
        Some((queue, name)) => (queue, Some(Suffix::Subqueue(name.to_owned()))),
    }
}

fn system_queue(name: &str, before: &str) -> Parsed<SystemQueue> {
    match name.to_ascii_uppercase().as_str() {
        "JOURNAL" => Ok(SystemQueue::Journal),
        "DEADLETTER" => Ok(SystemQueue::DeadLetter),
        "DEADXACT" => Ok(SystemQueue::TransactionalDeadLetter),
        _ => wrong(
            "the system queues are JOURNAL, DEADLETTER and DEADXACT",
            format!("{before};DEADLETTER"),
        ),
    }
}

fn dotnet_system_queue(name: &str) -> Option<SystemQueue> {
    match name.to_ascii_lowercase().as_str() {
        "journal$" => Some(SystemQueue::Journal),
        "deadletter$" => Some(SystemQueue::DeadLetter),
        "xactdeadletter$" => Some(SystemQueue::TransactionalDeadLetter),
        _ => None,
    }
}

/// Checks every name inside, so that the canonical text reads back as the same address.
fn validated(kind: AddressKind) -> Parsed<Address> {
    const NOT_IN_COMPUTER: &str = "\\/:;,=@\"*?<>|[] ";
    match &kind {
        AddressKind::Direct { computer, queue, suffix } => {
            match computer {
                Computer::Os(name) if name.parse::<IpAddr>().is_err() => {
                    check_name("computer", name, LONGEST_COMPUTER, NOT_IN_COMPUTER)?;
                }
                _ => {}
            }
            if matches!(queue, QueuePath::System(_)) && suffix.is_some() {
                return Err(Mistake::Unsupported("a journal or subqueue of a system queue"));
            }
            check_queue(queue)?;
            check_suffix(suffix.as_ref())?;
        }
        AddressKind::Http { authority, queue, .. } => {
            check_name("computer", authority, LONGEST_COMPUTER, ";,=@\"*?<>| ")?;
            check_queue(queue)?;
        }
        AddressKind::Public { suffix, .. } | AddressKind::Private { suffix, .. } => {
            check_suffix(suffix.as_ref())?;
        }
        AddressKind::DistributionList { domain: Some(name), .. } => {
            check_name("domain", name, LONGEST_COMPUTER, NOT_IN_COMPUTER)?;
        }
        _ => {}
    }
    Ok(Address::new(kind))
}

const NOT_IN_QUEUE: &str = "\\;+,\"";

fn check_queue(queue: &QueuePath) -> Parsed<()> {
    match queue {
        QueuePath::System(_) => Ok(()),
        QueuePath::Public(name) | QueuePath::Private(name)
            if dotnet_system_queue(name).is_some()
                || ["private$", "system$"].iter().any(|word| word.eq_ignore_ascii_case(name)) =>
        {
            wrong(format!("`{name}` is reserved"), PATH)
        }
        QueuePath::Public(name) | QueuePath::Private(name) => {
            check_name("queue", name, LONGEST_QUEUE, NOT_IN_QUEUE)
        }
    }
}

fn check_suffix(suffix: Option<&Suffix>) -> Parsed<()> {
    match suffix {
        Some(Suffix::Subqueue(name)) if name.eq_ignore_ascii_case("JOURNAL") => {
            wrong("JOURNAL is not a subqueue", "another name")
        }
        Some(Suffix::Subqueue(name)) => {
            check_name("subqueue", name, LONGEST_SUBQUEUE, NOT_IN_QUEUE)
        }
        _ => Ok(()),
    }
}

fn check_name(role: &str, name: &str, longest: usize, forbidden: &str) -> Parsed<()> {
    let length = name.encode_utf16().count();
    if length == 0 {
        return wrong(format!("the {role} name is empty"), PATH);
    }
    if length > longest {
        let what = format!("the {role} name has {length} characters");
        return wrong(what, format!("a name of at most {longest}"));
    }
    if name.trim_matches(blank) != name {
        return wrong(
            format!("the {role} name starts or ends with a space"),
            name.trim_matches(blank),
        );
    }
    match name.chars().find(|c| c.is_control() || forbidden.contains(*c)) {
        Some(c) => wrong(
            format!("the {role} name cannot hold `{c}`"),
            format!("{PATH}, with none of {} in that name", forbidden.trim()),
        ),
        None => Ok(()),
    }
}
