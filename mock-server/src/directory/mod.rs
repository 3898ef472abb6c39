//! As much of LDAP (RFC 4511) as it takes to find, create, change and delete public queues.

mod ber;
mod filter;
mod tree;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use msmq_transport::mqqb::Node;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::manager::Manager;
use crate::{Error, MockServer};
use ber::{ENUMERATED, Elements, INTEGER, SEQUENCE, SET, STRING, element};
use tree::{Code, Entry, Setting, Tree};

pub(crate) use tree::Listing;

const MOST_CONNECTIONS: usize = 256;
const LARGEST_REQUEST: usize = 1 << 20;
/// Active Directory's default MaxPageSize (MS-ADTS 3.1.1.3.4.6).
const LARGEST_PAGE: usize = 1000;
/// RFC 2696
const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";

// Requests' tags (RFC 4511 4.2 to 4.12)
const BIND: u8 = 0x60;
const SEARCH: u8 = 0x63;
const MODIFY: u8 = 0x66;
const ADD: u8 = 0x68;
const DELETE: u8 = 0x4a;
const EXTENDED: u8 = 0x77;
const CONTROLS: u8 = 0xa0;

/// The directory.
impl MockServer {
    /// Serves the public queues over LDAP on a free loopback port, and returns the URL to give to
    /// a `Directory`. What is created, changed or deleted there happens to the server at once.
    ///
    /// It has no TLS, and so takes no user or password.
    pub fn serve_directory(&self) -> Result<String, Error> {
        let (_runtime, address) =
            (self.node.runtime().enter(), SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let failed = |source| Error::Listen { address, source };
        let listener = msmq_transport::bind(address).map_err(failed)?;
        let url = format!("ldap://{}", listener.local_addr().map_err(failed)?);
        // Its address stands for its DNS name, so that no test depends on DNS.
        tokio::spawn(accept(listener, self.node.clone(), self.ip.to_string()));
        Ok(url)
    }
}

async fn accept(listener: TcpListener, node: Node<Manager>, host: String) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let session = serve(msmq_transport::accept(&listener).await.0, node.clone(), host.clone());
        tokio::spawn(async move { (session.await, drop(permit)) });
    }
}

/// Answers until the client leaves, or sends what is not served.
async fn serve(mut stream: TcpStream, node: Node<Manager>, host: String) -> Option<()> {
    let mut buffer = BytesMut::new();
    while buffer.len() <= LARGEST_REQUEST && buffer.first().is_none_or(|tag| *tag == SEQUENCE) {
        let mut unread = Elements(&buffer);
        let Some(request) = unread.contents() else {
            stream.read_buf(&mut buffer).await.ok().filter(|count| *count > 0)?;
            continue;
        };
        let answer =
            node.with(|e| answer(&mut Tree { manager: &mut e.host, host: &host }, request))?;
        buffer.advance(buffer.len() - unread.0.len());
        stream.write_all(&answer).await.ok()?;
    }
    None
}

fn answer(tree: &mut Tree<'_>, mut request: Elements<'_>) -> Option<Vec<u8>> {
    let (id, (tag, mut fields)) = (element(INTEGER, &[request.contents()?.0]), request.next()?);
    let done = |tag: u8, outcome: Result<(), Code>, controls: &[u8]| {
        let code = element(ENUMERATED, &[&[outcome.err().unwrap_or(Code::Success) as u8]]);
        let empty = element(STRING, &[]);
        element(SEQUENCE, &[&id, &element(tag, &[&code, &empty, &empty]), controls])
    };
    let (reply, outcome) = match tag {
        BIND => match fields.nth(2)? {
            (0x80, Elements([])) => (0x61, Ok(())),
            _ => (0x61, Err(Code::ConfidentialityRequired)),
        },
        SEARCH => {
            let (mut found, page) = (Vec::new(), page(request.contents()));
            let outcome =
                search(tree, fields, page, |entry| found.extend(element(SEQUENCE, &[&id, entry])))?;
            let controls = page.and(outcome.ok()).map(page_control).unwrap_or_default();
            return Some([found, done(0x65, outcome.map(drop), &controls)].concat());
        }
        MODIFY => {
            // Only `replace`.
            let change = |(_, mut change): (u8, _)| {
                Elements::number(&mut change).filter(|operation| *operation == 2)?;
                setting(change.next()?)
            };
            let (dn, changes) =
                (fields.text()?, fields.contents()?.map(change).collect::<Option<Vec<_>>>());
            (
                0x67,
                changes
                    .ok_or(Code::UnwillingToPerform)
                    .and_then(|changes| tree.modify(dn, &changes)),
            )
        }
        ADD => (
            0x69,
            tree.add(fields.text()?, &fields.contents()?.map(setting).collect::<Option<Vec<_>>>()?),
        ),
        DELETE => (0x6b, tree.delete(str::from_utf8(fields.0).ok()?)),
        // As RFC 4511 4.14.1 has it for a server without TLS.
        EXTENDED => (0x78, Err(Code::ProtocolError)),
        _ => return None,
    };
    Some(done(reply, outcome, &[]))
}

fn setting((_, mut attribute): (u8, Elements<'_>)) -> Option<Setting<'_>> {
    Some((attribute.text()?, attribute.contents()?.contents().map(|value| value.0)))
}

/// The size of the page that is asked for, and its cookie: the place where the last one ended.
fn page(controls: Option<Elements<'_>>) -> Option<(usize, usize)> {
    let control =
        controls?.map(|(_, control)| control).find(|c| { *c }.text() == Some(PAGED_RESULTS))?;
    let mut value = control.last()?.1.contents()?;
    Some((value.number()?.clamp(1, LARGEST_PAGE), value.number()?))
}

fn page_control(ended_at: Option<usize>) -> Vec<u8> {
    let cookie = ended_at.map(|place| place.to_be_bytes().to_vec()).unwrap_or_default();
    let value = element(SEQUENCE, &[&element(INTEGER, &[&[0]]), &element(STRING, &[&cookie])]);
    let control = [element(STRING, &[PAGED_RESULTS.as_bytes()]), element(STRING, &[&value])];
    element(CONTROLS, &[&element(SEQUENCE, &[&control.concat()])])
}

/// Emits a page of entries. If more follow, the outcome is the place of the last one.
fn search(
    tree: &Tree<'_>,
    mut fields: Elements<'_>,
    page: Option<(usize, usize)>,
    mut emit: impl FnMut(&[u8]),
) -> Option<Result<Option<usize>, Code>> {
    let (base, scope, filter, wanted) =
        (fields.text()?, fields.number()?, fields.nth(4)?, fields.contents()?);
    let (mut room, mut last) = page.unwrap_or((LARGEST_PAGE, 0));
    let entries = match tree.entries(base, scope != 0, last) {
        Ok(entries) if scope != 1 => entries,
        refused => return Some(Err(refused.err().unwrap_or(Code::UnwillingToPerform))),
    };
    for entry in entries {
        match filter::passes(&entry, filter, 0) {
            None => return Some(Err(Code::UnwillingToPerform)),
            Some(false) => {}
            Some(true) if room == 0 => {
                return Some(page.map(|_| Some(last)).ok_or(Code::SizeLimitExceeded));
            }
            Some(true) => {
                emit(&encoded(&entry, wanted));
                (room, last) = (room - 1, entry.place);
            }
        }
    }
    Some(Ok(None))
}

/// A SearchResultEntry with the attributes `wanted`, or with all.
fn encoded(entry: &Entry, wanted: Elements<'_>) -> Vec<u8> {
    let is_wanted = |name: &str| {
        wanted.0.is_empty() || { wanted }
            .any(|(_, w)| w.0 == b"*" || w.0.eq_ignore_ascii_case(name.as_bytes()))
    };
    let attribute = |(name, value): &(&str, Vec<u8>)| {
        element(
            SEQUENCE,
            &[&element(STRING, &[name.as_bytes()]), &element(SET, &[&element(STRING, &[value])])],
        )
    };
    let attributes: Vec<u8> =
        entry.attributes.iter().filter(|(name, _)| is_wanted(name)).flat_map(attribute).collect();
    element(0x64, &[&element(STRING, &[entry.dn.as_bytes()]), &element(SEQUENCE, &[&attributes])])
}
