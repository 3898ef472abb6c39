//! DCE/RPC connections in both roles, and the NTLM log-on inside them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use bytes::BytesMut;
use msmq_proto::rpc::ndr::Ndr;
use msmq_proto::rpc::remote_read::{Access, INTERFACE, OpenQueue, ShareMode};
use msmq_proto::rpc::{
    AuthError, AuthType, BindRejection, Binding, ClientConnection, ClientLimits, Credentials,
    Error, Fault, GroupId, Handshake, Host, Initiator, Interface, NtlmInitiator, Outcome, Output,
    QueueFormat, QueueId, ServerConfig, ServerConnection, Step, UserName,
};
use uuid::Uuid;

use crate::{Target, printable};

/// One byte that picks the role and the size of reads, then what the peer sends, or for a sealed
/// connection, the bits to flip in that.
pub const RPC: Target = Target { name: "rpc", check, seeds, memory: 1 << 20 };

/// One byte that picks a token, then what to replace it with, or the bits to flip in it.
pub const NTLM: Target =
    Target { name: "ntlm", check: check_logon, seeds: logon_seeds, memory: 1 << 20 };

const CALLS: usize = 3;

struct Accounts;

impl Host for Accounts {
    fn interfaces(&self) -> &[Interface] {
        &[INTERFACE]
    }

    fn join(&mut self, wanted: Option<GroupId>) -> Result<GroupId, BindRejection> {
        Ok(wanted.unwrap_or(GroupId(NonZeroU32::MIN)))
    }

    fn account(&self, name: &UserName) -> Option<Credentials> {
        Some(account()).filter(|account| account.name().matches(name))
    }
}

fn account() -> Credentials {
    Credentials::new(r"LAB\service", "secret")
}

fn ntlm() -> NtlmInitiator {
    NtlmInitiator::new(account(), UNIX_EPOCH)
}

fn server() -> ServerConnection {
    ServerConnection::new(ServerConfig::default(), 2103, UNIX_EPOCH)
}

fn handshake(initiator: Option<Box<dyn Initiator>>) -> Handshake {
    Handshake::new(Binding { interface: INTERFACE, group: None, multiplex: true }, initiator)
        .unwrap()
}

/// The last call takes two fragments.
fn call(index: usize) -> OpenQueue {
    let name = "q".repeat(if index + 1 == CALLS { 3000 } else { index });
    let queue = QueueFormat { id: QueueId::Direct(name), suffix_and_flags: 0 };
    OpenQueue::new(queue, Access::PEEK, ShareMode::SHARED, Uuid::max())
}

fn start_calls(handshake: Handshake) -> ClientConnection<usize> {
    let mut client = handshake.finish(ClientLimits::default()).unwrap();
    (0..CALLS).for_each(|index| client.submit(&call(index), index).unwrap());
    client
}

fn take(output: &mut Output) -> BytesMut {
    let bytes = BytesMut::from(output.bytes());
    output.handle_written(bytes.len());
    bytes
}

fn flip(bytes: &mut [u8], bits: &[u8]) {
    bytes.iter_mut().zip(bits).for_each(|(byte, bits)| *byte ^= bits);
}

/// What came of a stream, and the error that ended it.
type Seen<T> = (Vec<T>, Result<(), Error>);

/// Has the server read `stream`, `size` bytes at a time, and answer each call with its arguments.
fn serve(
    server: &mut ServerConnection,
    stream: &[u8],
    size: usize,
) -> Seen<Result<OpenQueue, Fault>> {
    let (mut calls, mut input) = (Vec::new(), BytesMut::new());
    let end = stream.chunks(size).try_for_each(|piece| {
        input.extend_from_slice(piece);
        while let Some(request) = server.handle_input(&mut input, &mut Accounts)? {
            let call = request.decode::<OpenQueue>();
            server.answer(request.id(), call.as_ref().map(|call| call as _).map_err(|f| *f))?;
            calls.push(call);
        }
        Ok(())
    });
    (calls, end.inspect_err(printable))
}

/// Has the client read `stream`, and checks that each call ends exactly once.
fn listen(
    mut client: ClientConnection<usize>,
    stream: &[u8],
    size: usize,
) -> Seen<(usize, Outcome)> {
    let (mut answers, mut input) = (Vec::new(), BytesMut::new());
    let end = stream.chunks(size).try_for_each(|piece| {
        input.extend_from_slice(piece);
        while let Some(answer) = client.handle_input(&mut input)? {
            answers.push((answer.tag, answer.outcome));
        }
        Ok(())
    });
    let mut tags: Vec<_> = client.abandon().iter().map(|call| call.tag).collect();
    tags.extend(answers.iter().map(|(tag, _)| tag));
    tags.sort_unstable();
    assert_eq!(tags, Vec::from_iter(0..CALLS));
    (answers, end.inspect_err(printable))
}

fn check(input: &[u8]) {
    let Some((&choice, stream)) = input.split_first() else { return };
    let size = 1 + usize::from(choice / 5);
    match choice % 5 {
        0 => {
            assert_eq!(serve(&mut server(), stream, size), serve(&mut server(), stream, usize::MAX))
        }
        role @ (1 | 2) => {
            let run = |size| {
                let mut client = handshake((role == 2).then(|| Box::new(ntlm()) as _));
                let mut rest = BytesMut::from(stream);
                let bound = client.handle_input(&mut rest).inspect_err(printable);
                (bound == Ok(true)).then(|| listen(start_calls(client), &rest, size))
            };
            assert_eq!(run(size), run(usize::MAX));
        }
        3 => _ = sealed_calls(Box::new(ntlm()), stream, &[]),
        _ => _ = sealed_calls(Box::new(ntlm()), &[], stream),
    }
}

/// Logs on and calls, with bits flipped in the requests and the responses. Checks that whatever
/// gets through is unchanged, and returns how many calls were served and how many answered.
fn sealed_calls(initiator: Box<dyn Initiator>, requests: &[u8], responses: &[u8]) -> [usize; 2] {
    let (mut client, mut server) = (handshake(Some(initiator)), server());
    let _refusal_is_in_the_output = serve(&mut server, &take(client.output()), usize::MAX);
    if client.handle_input(&mut take(server.output())).inspect_err(printable) != Ok(true) {
        return [0, 0];
    }
    let _auth3_has_no_answer = serve(&mut server, &take(client.output()), usize::MAX);
    let mut client = start_calls(client);

    let mut stream = take(client.output());
    flip(&mut stream, requests);
    let (served, _) = serve(&mut server, &stream, usize::MAX);
    served.iter().enumerate().for_each(|(index, seen)| assert_eq!(seen, &Ok(call(index))));

    let mut stream = take(server.output());
    flip(&mut stream, responses);
    let mut answered = 0;
    for (index, outcome) in listen(client, &stream, usize::MAX).0 {
        if let Outcome::Response(stub) = outcome {
            assert_eq!(OpenQueue::from_stub(&stub), Ok(call(index)));
            answered += 1;
        }
    }
    [served.len(), answered]
}

/// What each side sends on a connection that is anonymous, and on one that is sealed.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![
        vec![3; 1],
        vec![4; 1],
        [vec![3], vec![0; 300]].concat(),
        [vec![4], vec![0; 300]].concat(),
    ];
    for role in [1, 2] {
        let (mut client, mut server) =
            (handshake((role == 2).then(|| Box::new(ntlm()) as _)), server());
        let bind = take(client.output());
        serve(&mut server, &bind, 1).1.unwrap();
        let ack = take(server.output());
        assert_eq!(client.handle_input(&mut ack.clone()), Ok(true));
        let requests = take(start_calls(client).output());
        serve(&mut server, &requests, 1).1.unwrap();
        let responses = take(server.output());
        for end in [400, usize::MAX] {
            seeds.push([&[0], &bind[..], &requests[..end.min(requests.len())]].concat());
            seeds.push([&[role], &ack[..], &responses[..end.min(responses.len())]].concat());
        }
    }
    seeds
}

const NEGOTIATE: u8 = 0;
const CHALLENGE: u8 = 1;
const AUTHENTICATE: u8 = 2;

/// Changes one of the three tokens on its way.
#[derive(Debug)]
struct Meddler {
    inner: NtlmInitiator,
    token: u8,
    replace: bool,
    with: Vec<u8>,
    changed: Arc<AtomicBool>,
}

impl Meddler {
    fn pass(&self, token: u8, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        match (token == self.token, self.replace) {
            (true, true) => bytes.clone_from(&self.with),
            (true, false) => flip(&mut bytes, &self.with),
            (false, _) => {}
        }
        self.changed.fetch_or(bytes != original, Relaxed);
        bytes
    }
}

impl Initiator for Meddler {
    fn auth_type(&self) -> AuthType {
        AuthType::NTLM
    }

    fn step(&mut self, token: &[u8]) -> Result<Step, AuthError> {
        let token = if token.is_empty() { Vec::new() } else { self.pass(CHALLENGE, token) };
        Ok(match self.inner.step(&token)? {
            Step::Continue(token) => Step::Continue(self.pass(NEGOTIATE, &token)),
            Step::Done { last, sealer } => {
                Step::Done { last: last.map(|token| self.pass(AUTHENTICATE, &token)), sealer }
            }
        })
    }
}

fn check_logon(input: &[u8]) {
    let Some((&choice, with)) = input.split_first() else { return };
    let (token, replace, changed) = (choice % 3, choice / 3 % 2 == 1, Arc::default());
    let meddler =
        Meddler { inner: ntlm(), token, replace, with: with.into(), changed: Arc::clone(&changed) };
    let counts = sealed_calls(Box::new(meddler), &[], &[]);
    if !changed.load(Relaxed) {
        assert_eq!(counts, [CALLS; 2]);
    } else if token != CHALLENGE {
        // A challenge that has lost its timestamp gets no MIC (MS-NLMP 3.1.5.1.2).
        assert_eq!(counts, [0; 2], "a changed token was accepted");
    }
}

fn logon_seeds() -> Vec<Vec<u8>> {
    let token_of = |pdu: &[u8]| {
        pdu[pdu.len() - usize::from(u16::from_le_bytes([pdu[10], pdu[11]]))..].to_vec()
    };
    let (mut client, mut server) = (handshake(Some(Box::new(ntlm()))), server());
    let bind = take(client.output());
    serve(&mut server, &bind, 1).1.unwrap();
    let ack = take(server.output());
    assert_eq!(client.handle_input(&mut ack.clone()), Ok(true));
    let tokens = [bind, ack, take(client.output())].map(|pdu| token_of(&pdu));
    let both = |(choice, token): (u8, Vec<u8>)| {
        [[vec![choice], vec![0; token.len()]].concat(), [vec![choice + 3], token].concat()]
    };
    (0..).zip(tokens).flat_map(both).collect()
}
