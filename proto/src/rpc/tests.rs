//! The two state machines, wired back to back.

use std::time::UNIX_EPOCH;

use bytes::{Bytes, BytesMut};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::ndr::{DecodeError, Ndr, Reader, Writer};
use super::pdu::{Header, flag, kind};
use super::*;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(135), failure_persistence: None, ..Config::default() }
}

#[derive(Debug, Clone, PartialEq)]
struct Echo(Bytes);

impl Ndr for Echo {
    fn encode(&self, out: &mut Writer<'_>) {
        out.count(self.0.len()).raw(&self.0);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let len = input.count()?;
        input.bytes(len).map(Self)
    }
}

call::calls! { remote_read::INTERFACE; 1: Echo => Echo, }

fn echo(len: usize) -> Echo {
    Echo((0..len).map(|index| (index % 251) as u8).collect())
}

fn alice() -> Credentials {
    Credentials::new("alice", "secret")
}

impl Host for Groups {
    fn interfaces(&self) -> &[Interface] {
        &[remote_read::INTERFACE]
    }

    fn join(&mut self, wanted: Option<GroupId>) -> Result<GroupId, BindRejection> {
        self.join(wanted, [127, 0, 0, 1].into())
    }

    fn account(&self, _: &UserName) -> Option<Credentials> {
        Some(alice())
    }
}

fn take(output: &mut Output) -> BytesMut {
    let bytes = BytesMut::from(output.bytes());
    output.handle_written(bytes.len());
    bytes
}

fn handshake(sealed: bool) -> Handshake {
    let binding = Binding { interface: remote_read::INTERFACE, group: None, multiplex: true };
    let initiator = sealed.then(|| Box::new(NtlmInitiator::new(alice(), UNIX_EPOCH)) as _);
    Handshake::new(binding, initiator).unwrap()
}

fn serve(server: &mut ServerConnection, mut input: BytesMut) -> Result<Vec<Request>, Error> {
    std::iter::from_fn(|| server.handle_input(&mut input, &mut Groups::new(1)).transpose())
        .collect()
}

struct Pair {
    client: ClientConnection<usize>,
    server: ServerConnection,
}

impl Pair {
    fn new(sealed: bool) -> Self {
        Self::with(sealed, ServerConfig::default(), ClientLimits::default())
    }

    fn with(sealed: bool, config: ServerConfig, limits: ClientLimits) -> Self {
        let (mut client, mut server) =
            (handshake(sealed), ServerConnection::new(config, 2103, UNIX_EPOCH));
        serve(&mut server, take(client.output())).unwrap();
        assert_eq!(client.handle_input(&mut take(server.output())), Ok(true));
        serve(&mut server, take(client.output())).unwrap();
        Self { client: client.finish(limits).unwrap(), server }
    }

    /// Submits a call tagged with its length, and returns its bytes.
    fn request(&mut self, len: usize) -> BytesMut {
        self.client.submit(&echo(len), len).unwrap();
        take(self.client.output())
    }

    /// Has the server echo each request, and returns its bytes.
    fn respond(&mut self, requests: BytesMut) -> Result<BytesMut, Error> {
        for request in serve(&mut self.server, requests)? {
            let call = request.decode::<Echo>();
            self.server.answer(
                request.id(),
                call.as_ref().map(|call| call as _).map_err(|fault| *fault),
            )?;
        }
        Ok(take(self.server.output()))
    }

    fn response(&mut self, len: usize) -> BytesMut {
        let request = self.request(len);
        self.respond(request).unwrap()
    }

    fn outcome(&mut self, mut input: BytesMut) -> Result<Option<Outcome>, Error> {
        Ok(self.client.handle_input(&mut input)?.map(|answer| answer.outcome))
    }

    fn assert_echoes(&mut self, len: usize) {
        let response = self.response(len);
        assert_eq!(
            self.outcome(response),
            Ok(Some(Outcome::Response(echo(len).to_stub()))),
            "{len}"
        );
    }
}

fn fragments(mut bytes: BytesMut) -> Vec<BytesMut> {
    std::iter::from_fn(|| pdu::Pdu::split(&mut bytes).unwrap()).map(|pdu| pdu.bytes).collect()
}

#[test]
fn stubs_of_every_length_around_a_fragment_s_edge_survive() {
    for (sealed, room) in [(false, 5808), (true, 5792)] {
        let mut pair = Pair::new(sealed);
        pair.assert_echoes(room - 60);
        (0..20)
            .chain(room - 24..room + 20)
            .chain(3 * room - 6..3 * room)
            .for_each(|len| pair.assert_echoes(len));
        let lengths: Vec<_> = fragments(pair.request(2 * room)).iter().map(BytesMut::len).collect();
        assert_eq!(lengths, if sealed { [5840, 5840, 64] } else { [5832, 5832, 28] });
    }
}

#[test]
fn no_byte_of_a_sealed_call_can_be_changed() {
    for at in 0..Pair::new(true).response(5).len() {
        let mut pair = Pair::new(true);
        let mut response = pair.response(5);
        response[at] ^= 0x10;
        assert!(!matches!(pair.outcome(response), Ok(Some(_))), "response byte {at}");
    }
    for at in 0..Pair::new(true).request(5).len() {
        let mut pair = Pair::new(true);
        let mut request = pair.request(5);
        request[at] ^= 0x10;
        assert_eq!(
            serve(&mut pair.server, request).unwrap_or_default().len(),
            0,
            "request byte {at}"
        );
    }
}

#[test]
fn a_sealed_connection_takes_nothing_in_the_clear() {
    let (mut clear, mut sealed) = (Pair::new(false), Pair::new(true));
    sealed.request(5);
    assert_eq!(sealed.outcome(clear.response(5)), Err(Error::BadSignature));
    assert_eq!(sealed.respond(clear.request(5)), Err(Error::BadSignature));

    let mut server = ServerConnection::new(ServerConfig::default(), 2103, UNIX_EPOCH);
    serve(&mut server, take(handshake(false).output())).unwrap();
    let stripped = handshake(true).handle_input(&mut take(server.output()));
    assert!(matches!(stripped, Err(Error::Auth(AuthError::TooWeak(_)))));
}

fn fault(call_id: u32, status: u32) -> BytesMut {
    let header = Header::whole(kind::FAULT, 0, call_id).to_bytes(32, 0);
    [&header[..], &[0; 8], &status.to_le_bytes(), &[0; 4]].concat()[..].into()
}

#[test]
fn a_forged_fault_shows_at_the_next_answer() {
    let mut pair = Pair::new(true);
    let _suppressed = pair.response(5);
    assert_eq!(pair.outcome(fault(2, 0xC00E_0003)), Ok(Some(Outcome::Fault(Fault(0xC00E_0003)))));
    let next = pair.response(6);
    assert_eq!(pair.outcome(next), Err(Error::BadSignature));
    assert!(matches!(pair.outcome(fault(3, 0)), Err(Error::Violation(_))));
}

#[test]
fn a_fault_with_a_wrong_signature_is_reported_and_ends_the_connection() {
    let mut pair = Pair::new(true);
    let response = pair.response(5);
    let mut signed = fault(2, 0xC00E_0003);
    signed.extend_from_slice(&response[response.len() - 24..]);
    (signed[8], signed[10], signed[34]) = (56, 16, 0); // frag_length, auth_length, padding
    assert_eq!(pair.outcome(signed), Ok(Some(Outcome::Fault(Fault(0xC00E_0003)))));
    assert_eq!(pair.client.poll_failure(), Some(Error::BadSignature));
}

#[test]
fn access_denied_is_a_refused_log_on_only_before_a_sealed_answer() {
    let mut pair = Pair::new(true);
    pair.request(1);
    assert_eq!(pair.outcome(fault(2, 5)), Ok(Some(Outcome::LogonRefused(Fault::ACCESS_DENIED))));
    let mut pair = Pair::new(true);
    pair.assert_echoes(1);
    pair.request(1);
    assert_eq!(pair.outcome(fault(3, 5)), Ok(Some(Outcome::Fault(Fault::ACCESS_DENIED))));
}

#[test]
fn responses_may_interleave_but_requests_may_not() {
    let mix = |a, b| {
        let pairs = fragments(a).into_iter().zip(fragments(b));
        pairs.flat_map(|(a, b)| [a, b]).flatten().collect::<BytesMut>()
    };
    let mut pair = Pair::new(false);
    let mut responses = mix(pair.response(7000), pair.response(8000));
    for len in [7000, 8000] {
        let Answer { tag, outcome } = pair.client.handle_input(&mut responses).unwrap().unwrap();
        assert_eq!((tag, outcome), (len, Outcome::Response(echo(len).to_stub())));
    }
    let requests = mix(pair.request(7000), pair.request(8000));
    assert_eq!(pair.respond(requests), Err(Error::Violation("interleaved requests")));
}

#[test]
fn the_server_insists_on_rising_ids_and_on_the_agreed_multiplexing() {
    let mut pair = Pair::new(false);
    let request = pair.request(1);
    pair.respond(request.clone()).unwrap();
    assert_eq!(pair.respond(request), Err(Error::Violation("a call id that does not rise")));
    assert_eq!(take(pair.server.output())[24..28], Fault::PROTOCOL_ERROR.0.to_le_bytes());

    let config = ServerConfig { multiplex: false, ..Default::default() };
    let mut exclusive = Pair::with(false, config, ClientLimits::default());
    let both = [pair.request(1), pair.request(2)].into_iter().flatten().collect();
    assert!(matches!(exclusive.respond(both), Err(Error::Violation(_))));
}

#[test]
fn size_limits_hold_with_or_without_a_hint() {
    for hint in [true, false] {
        let first_two = |bytes| {
            let mut fragments = fragments(bytes);
            fragments.iter_mut().filter(|_| !hint).for_each(|fragment| fragment[16..20].fill(0));
            fragments[..2].concat()[..].into()
        };
        let config = ServerConfig { max_request: 9000, ..Default::default() };
        let limits = ClientLimits { max_answer: 9000, ..Default::default() };
        let too_large = Error::TooLarge { size: if hint { 20_004 } else { 11_616 }, limit: 9000 };
        let mut pair = Pair::with(false, config, limits);
        let request = first_two(pair.request(20_000));
        assert_eq!(pair.respond(request), Err(too_large.clone()));
        assert_eq!(pair.outcome(first_two(Pair::new(false).response(20_000))), Err(too_large));
    }
}

#[test]
fn pending_calls_are_bounded_on_both_sides() {
    let config = ServerConfig { max_pending: 1, ..Default::default() };
    let limits = ClientLimits { max_in_flight: 2, max_waiting: 1, ..Default::default() };
    let mut pair = Pair::with(false, config, limits);
    let submitted = [1, 2, 3, 4].map(|tag| pair.client.submit(&echo(0), tag));
    assert_eq!(submitted, [Ok(()), Ok(()), Ok(()), Err(4)]);
    assert_eq!(serve(&mut pair.server, take(pair.client.output())).unwrap().len(), 1);
    let busy = take(pair.server.output());
    assert_eq!(pair.outcome(busy), Ok(Some(Outcome::Fault(Fault::TOO_BUSY))));

    let all_but_one = pair.client.output().bytes().len() - 1;
    pair.client.output().handle_written(all_but_one);
    let left = [Unanswered { tag: 1, sent: true }, Unanswered { tag: 3, sent: false }];
    assert_eq!(pair.client.abandon(), left);
}

#[test]
fn a_connection_ends_before_its_call_ids_pass_windows_limit() {
    let mut pair = Pair::new(false);
    pair.client.leave_call_ids(1);
    let last = pair.response(1);
    assert_eq!(last[12..16], 0x7FFF_FFFF_u32.to_le_bytes());
    assert!(pair.request(2).is_empty());
    assert!(matches!(pair.outcome(last), Ok(Some(Outcome::Response(_)))));
    assert_eq!(pair.client.poll_failure(), Some(Error::CallIdsExhausted));
    assert_eq!(pair.client.abandon(), [Unanswered { tag: 2, sent: false }]);
}

#[test]
fn an_orphaned_call_is_forgotten_and_a_cancelled_one_answered() {
    let bare = |kind, call_id| BytesMut::from(&Header::whole(kind, 0, call_id).to_bytes(16, 0)[..]);
    let mut pair = Pair::new(false);
    for (kind, call_id, answered) in [(kind::CANCEL, 2, true), (kind::ORPHANED, 3, false)] {
        let requests = [pair.request(1), bare(kind, call_id)].into_iter().flatten().collect();
        assert_eq!(!pair.respond(requests).unwrap().is_empty(), answered);
    }
    let start = fragments(pair.request(7000)).remove(0);
    assert_eq!(start[3], flag::FIRST);
    pair.respond(start).unwrap();
    pair.respond(bare(kind::ORPHANED, 4)).unwrap();
    pair.assert_echoes(2);
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// Each of the five messages of a first call is damaged in turn.
    #[test]
    fn damage_to_any_message_never_changes_a_sealed_answer(
        sealed: bool,
        target in 0..5,
        changes: [(usize, u8); 2],
    ) {
        let mut message = 0;
        let mut wire = |output: &mut Output| {
            let mut bytes = take(output);
            if message == target && !bytes.is_empty() {
                let len = bytes.len();
                changes.iter().for_each(|&(at, byte)| bytes[at % len] = byte);
            }
            message += 1;
            bytes
        };
        let mut exchange = || {
            let mut client = handshake(sealed);
            let mut server = ServerConnection::new(ServerConfig::default(), 2103, UNIX_EPOCH);
            serve(&mut server, wire(client.output())).ok()?;
            client.handle_input(&mut wire(server.output())).ok()?;
            serve(&mut server, wire(client.output())).ok()?;
            let mut client = client.finish(ClientLimits::default())?;
            client.submit(&echo(9), ()).ok()?;
            let request = serve(&mut server, wire(client.output())).ok()?.pop()?;
            server.answer(request.id(), Ok(&request.decode::<Echo>().ok()?)).ok()?;
            client.handle_input(&mut wire(server.output())).ok()?
        };
        if let (Some(Answer { outcome: Outcome::Response(stub), .. }), true) = (exchange(), sealed) {
            prop_assert_eq!(stub, echo(9).to_stub());
        }
    }
}
