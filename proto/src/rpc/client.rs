//! The client's side of a bound connection.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use foldhash::HashMap;

use super::channel::{Channel, Reassembly};
use super::handshake::{CALL_ID, CONTEXT_ID};
use super::ndr::Writer;
use super::pdu::{CALL_HEADER_LEN, CallHeader, FAULT_LEN, FaultBody, Header, Pdu, kind};
use super::{Binding, Call, Error, Fault, Output, verification};

/// MS-RPCE 3.3.3.5.2, product note 123.
const LAST_CALL_ID: u32 = 0x7FFF_FFFF;

/// Bounds on a client connection's memory.
#[derive(Debug, Clone, Copy)]
pub struct ClientLimits {
    /// The largest answer. The default of 16 MiB holds a 4 MiB message with any headers.
    pub max_answer: usize,
    /// How many calls may be at a multiplexing server at once. The default is 1,024.
    pub max_in_flight: usize,
    /// How many more may wait for their turn. The default is 65,536.
    pub max_waiting: usize,
}

impl Default for ClientLimits {
    fn default() -> Self {
        Self { max_answer: 16 << 20, max_in_flight: 1024, max_waiting: 1 << 16 }
    }
}

/// The end of a call.
#[derive(Debug)]
pub struct Answer<T> {
    /// What the call was submitted with.
    pub tag: T,
    /// What the server said.
    pub outcome: Outcome,
}

/// What the server said to a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The response's stub, verified if the connection is sealed.
    Response(Bytes),
    /// The call failed.
    Fault(Fault),
    /// The call failed as the first does after a bad log-on. The connection is of no further use.
    LogonRefused(Fault),
}

/// A call that its connection did not outlive.
#[derive(Debug, PartialEq, Eq)]
pub struct Unanswered<T> {
    /// What the call was submitted with.
    pub tag: T,
    /// Whether the whole request was written. If not, the server cannot have run it.
    pub sent: bool,
}

#[derive(Debug)]
struct InFlight<T> {
    tag: T,
    /// The position in the stream at which the request ends.
    end: u64,
    answer: Reassembly,
}

#[derive(Debug)]
struct Waiting<T> {
    tag: T,
    opnum: u16,
    stub: BytesMut,
}

/// A connection that is ready for calls. Each carries a tag `T`, which comes back exactly once.
#[derive(Debug)]
pub struct ClientConnection<T> {
    channel: Channel,
    binding: Binding,
    limits: ClientLimits,
    last_call_id: u32,
    in_flight: HashMap<u32, InFlight<T>>,
    waiting: VecDeque<Waiting<T>>,
    /// Whether a verification trailer has yet to be sent.
    bind_unverified: bool,
    /// Whether the server has yet to show that it accepted the log-on.
    logon_unconfirmed: bool,
    failure: Option<Error>,
}

impl<T> ClientConnection<T> {
    pub(super) fn new(channel: Channel, binding: Binding, mut limits: ClientLimits) -> Self {
        limits.max_in_flight = if binding.multiplex { limits.max_in_flight.max(1) } else { 1 };
        let sealed = channel.security.is_some();
        Self {
            channel,
            binding,
            limits,
            last_call_id: CALL_ID,
            in_flight: HashMap::default(),
            waiting: VecDeque::new(),
            bind_unverified: sealed,
            logon_unconfirmed: sealed,
            failure: None,
        }
    }

    /// What the server granted.
    pub fn binding(&self) -> Binding {
        self.binding
    }

    /// The bytes to send.
    pub fn output(&mut self) -> &mut Output {
        &mut self.channel.output
    }

    /// How many calls have no answer yet.
    pub fn pending(&self) -> usize {
        self.in_flight.len() + self.waiting.len()
    }

    /// The id and the tag of the first call that has no answer yet. It looks at every call.
    pub fn oldest(&self) -> Option<(u32, &T)> {
        self.in_flight.iter().map(|(id, call)| (*id, &call.tag)).min_by_key(|(id, _)| *id)
    }

    /// Why the connection cannot go on, once that is so.
    pub fn poll_failure(&self) -> Option<Error> {
        let exhausted = self.last_call_id == LAST_CALL_ID && self.in_flight.is_empty();
        self.failure.clone().or(exhausted.then_some(Error::CallIdsExhausted))
    }

    /// Starts a call of the bound interface, or queues it for its turn. Calls go out in the order
    /// of submission. If the queue is full, the tag comes straight back.
    pub fn submit<C: Call>(&mut self, call: &C, tag: T) -> Result<(), T> {
        let encode = |out: &mut Writer<'_>| _ = out.put(call).align(C::PAD_TO);
        if self.waiting.is_empty() && self.may_send() {
            self.send(C::OPNUM, encode, tag);
        } else if self.waiting.len() < self.limits.max_waiting {
            let mut stub = BytesMut::with_capacity(64);
            encode(&mut Writer::new(&mut stub));
            self.waiting.push_back(Waiting { tag, opnum: C::OPNUM, stub });
        } else {
            return Err(tag);
        }
        Ok(())
    }

    /// Consumes PDUs from `input` until one ends a call. Repeat until there is no answer.
    pub fn handle_input(&mut self, input: &mut BytesMut) -> Result<Option<Answer<T>>, Error> {
        loop {
            self.poll_failure().map_or(Ok(()), Err)?;
            let Some(mut pdu) = Pdu::split(input)? else { return Ok(None) };
            let outcome = match pdu.header.kind {
                kind::RESPONSE => self.handle_response(&mut pdu)?,
                kind::FAULT => Some(self.handle_fault(&mut pdu)?),
                kind::SHUTDOWN => return Err(Error::Shutdown),
                _ => return Err(Error::Violation("a PDU that is not an answer")),
            };
            let Some(outcome) = outcome else { continue };
            let call = self.in_flight.remove(&pdu.header.call_id).ok_or(UNKNOWN_CALL)?;
            while self.may_send()
                && let Some(next) = self.waiting.pop_front()
            {
                self.send(next.opnum, |out| _ = out.raw(&next.stub), next.tag);
            }
            return Ok(Some(Answer { tag: call.tag, outcome }));
        }
    }

    /// Gives up the calls that have no answer, in the order of submission. Write nothing after this.
    pub fn abandon(&mut self) -> Vec<Unanswered<T>> {
        let written = self.channel.output.written();
        let mut in_flight: Vec<_> = self.in_flight.drain().collect();
        in_flight.sort_by_key(|(call_id, _)| *call_id);
        let started = in_flight.into_iter().map(|(_, call)| (call.tag, call.end <= written));
        let waiting = self.waiting.drain(..).map(|call| (call.tag, false));
        started.chain(waiting).map(|(tag, sent)| Unanswered { tag, sent }).collect()
    }

    fn may_send(&self) -> bool {
        self.in_flight.len() < self.limits.max_in_flight
            && self.last_call_id < LAST_CALL_ID
            && self.failure.is_none()
    }

    fn send(&mut self, opnum: u16, stub: impl FnOnce(&mut Writer<'_>), tag: T) {
        self.last_call_id += 1;
        let header = Header::whole(kind::REQUEST, 0, self.last_call_id);
        let room = self.channel.room();
        let written = self.channel.write_call(header, CONTEXT_ID, opnum, |out| {
            stub(out);
            // The trailer may not straddle fragments, so it goes with the first request it fits.
            if self.bind_unverified && out.len() + verification::MAX_LEN <= room {
                self.bind_unverified = false;
                verification::write(out, self.binding.interface);
            }
        });
        let end = if written.is_ok() { self.channel.output.end() } else { u64::MAX };
        self.failure = written.err();
        self.in_flight.insert(header.call_id, InFlight { tag, end, answer: Reassembly::default() });
    }

    fn handle_response(&mut self, pdu: &mut Pdu) -> Result<Option<Outcome>, Error> {
        let (header, CallHeader { alloc_hint, .. }) = (pdu.header, pdu.body()?);
        let fragment = self.channel.open(pdu, CALL_HEADER_LEN)?;
        self.logon_unconfirmed = false;
        let call = self.in_flight.get_mut(&header.call_id).ok_or(UNKNOWN_CALL)?;
        let stub = call.answer.push(header, alloc_hint, fragment, self.limits.max_answer)?;
        Ok(stub.map(Outcome::Response))
    }

    fn handle_fault(&mut self, pdu: &mut Pdu) -> Result<Outcome, Error> {
        let fault = Fault(pdu.body::<FaultBody>()?.status);
        if fault.0 == 0 {
            return Err(Error::Violation("a fault that reports success")); // MS-RPCE 3.3.2.5.1
        }
        // A signed fault advances the cipher. One that fails its check is worth as much as an
        // unsigned one, so it is still reported, but nothing after it can be verified.
        if pdu.verifier().is_some() {
            self.failure = self.channel.open(pdu, FAULT_LEN).err();
        }
        let refusals = [Fault::ACCESS_DENIED, Fault::SECURITY_PACKAGE, Fault::PROTOCOL_ERROR];
        if self.logon_unconfirmed && refusals.contains(&fault) {
            self.failure = Some(Error::LogonRefused(fault));
            return Ok(Outcome::LogonRefused(fault));
        }
        Ok(Outcome::Fault(fault))
    }

    #[cfg(test)]
    pub(super) fn leave_call_ids(&mut self, count: u32) {
        self.last_call_id = LAST_CALL_ID - count;
    }
}

const UNKNOWN_CALL: Error = Error::Violation("an answer to no call");
