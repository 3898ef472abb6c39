//! The server's side of a connection.

mod accept;

use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use foldhash::HashMap;

use super::channel::{Channel, Reassembly};
use super::ndr::{Ndr, Reader};
use super::ntlm::NtlmAcceptor;
use super::pdu::{
    self, AuthContext, CALL_HEADER_LEN, CallHeader, FaultBody, HEADER_LEN, Header, Pdu, flag, kind,
};
use super::verification::Seen;
use super::{
    AuthLevel, BindRejection, Call, Credentials, Error, Fault, GroupId, Interface, Output, UserName,
};

/// What a server's connections have in common.
#[derive(Debug, Clone)]
pub struct ServerConfig {
    /// The computer name that NTLM's challenge gives.
    pub name: String,
    /// Whether to agree to concurrent multiplexing, as Windows does (MS-RPCE 3.3.1.5.8).
    pub multiplex: bool,
    /// The largest request. The default is Windows' 4 MiB (MS-RPCE 3.3.3.5.4).
    pub max_request: usize,
    /// How many calls of one connection may await an answer; more get [`Fault::TOO_BUSY`]. The
    /// default is 1,024.
    pub max_pending: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { name: "MSMQ".into(), multiplex: true, max_request: 4 << 20, max_pending: 1024 }
    }
}

/// What a connection has to ask the server around it.
pub trait Host {
    /// The interfaces on offer.
    fn interfaces(&self) -> &[Interface];

    /// Puts the connection in an association group. It is called at most once.
    fn join(&mut self, wanted: Option<GroupId>) -> Result<GroupId, BindRejection>;

    /// The account that a client means by `name`.
    fn account(&self, name: &UserName) -> Option<Credentials>;
}

/// Tells a connection's calls apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId(u32);

/// A whole request, verified and decrypted.
#[derive(Debug)]
pub struct Request {
    seen: Seen,
    stub: Bytes,
}

impl Request {
    /// What to answer it by.
    pub fn id(&self) -> CallId {
        CallId(self.seen.call_id)
    }

    /// The interface, as the client named it.
    pub fn interface(&self) -> Interface {
        self.seen.interface
    }

    /// The method's number.
    pub fn opnum(&self) -> u16 {
        self.seen.opnum
    }

    /// Decodes the arguments, and checks any verification trailer after them.
    pub fn decode<C: Call>(&self) -> Result<C, Fault> {
        if !C::INTERFACE.serves(&self.interface()) || C::OPNUM != self.opnum() {
            return Err(Fault::UNKNOWN_METHOD);
        }
        let mut input = Reader::new(&self.stub);
        let call = input.get().map_err(|_| Fault::BAD_STUB_DATA)?;
        self.seen.verify(input).map(|()| call)
    }
}

#[derive(Debug)]
enum Logon {
    Anonymous,
    Challenged(AuthContext, NtlmAcceptor),
    /// `auth3` has no answer, so the failure waits for the first request (MS-RPCE 3.3.1.5.2.1).
    Failed(Error),
    User(UserName),
}

#[derive(Debug)]
struct Running {
    context_id: u16,
    orphaned: bool,
}

/// One accepted connection, from its bind on.
#[derive(Debug)]
pub struct ServerConnection {
    config: ServerConfig,
    port: u16,
    accepted_at: SystemTime,
    channel: Channel,
    group: Option<GroupId>,
    /// Which of the flags for multiplexing and header signing are agreed.
    flags: u8,
    logon: Logon,
    contexts: Vec<(u16, Interface)>,
    last_call_id: Option<u32>,
    request: Reassembly,
    running: HashMap<u32, Running>,
}

impl ServerConnection {
    /// A connection that was accepted on `port` at the time `now`.
    pub fn new(config: ServerConfig, port: u16, now: SystemTime) -> Self {
        Self {
            config,
            port,
            accepted_at: now,
            channel: Channel::new(),
            group: None,
            flags: 0,
            logon: Logon::Anonymous,
            contexts: Vec::new(),
            last_call_id: None,
            request: Reassembly::default(),
            running: HashMap::default(),
        }
    }

    /// The bytes to send.
    pub fn output(&mut self) -> &mut Output {
        &mut self.channel.output
    }

    /// Whether the client has bound, and finished any log-on.
    pub fn is_established(&self) -> bool {
        self.group.is_some() && !matches!(self.logon, Logon::Challenged(..))
    }

    /// Whether a request has begun and lacks its last fragment.
    pub fn is_mid_request(&self) -> bool {
        self.request.is_started()
    }

    /// The account that has logged on, as [`Host::account`] named it.
    pub fn user(&self) -> Option<&UserName> {
        if let Logon::User(name) = &self.logon { Some(name) } else { None }
    }

    /// How the connection's calls are protected.
    pub fn auth_level(&self) -> AuthLevel {
        self.channel.security.as_ref().map_or(AuthLevel::NONE, |security| security.context.level)
    }

    /// Consumes PDUs from `input` until one completes a request. Repeat until there is none.
    ///
    /// After an error, send the output, which tells the client, and close the connection.
    pub fn handle_input(
        &mut self,
        input: &mut BytesMut,
        host: &mut impl Host,
    ) -> Result<Option<Request>, Error> {
        while let Some(mut pdu) = Pdu::split(input)? {
            match self.handle_pdu(&mut pdu, host) {
                Ok(None) => {}
                Ok(request) => return Ok(request),
                Err(error) => return self.refuse(pdu.header, &error).and(Err(error)),
            }
        }
        Ok(None)
    }

    /// Queues the answer to a request.
    pub fn answer(&mut self, id: CallId, answer: Result<&dyn Ndr, Fault>) -> Result<(), Error> {
        let Some(Running { context_id, orphaned: false }) = self.running.remove(&id.0) else {
            return Ok(());
        };
        match answer {
            Ok(response) => {
                let header = Header::whole(kind::RESPONSE, 0, id.0);
                self.channel.write_call(header, context_id, 0, |out| response.encode(out))
            }
            Err(fault) => self.write_fault(id.0, context_id, 0, fault),
        }
    }

    fn handle_pdu(
        &mut self,
        pdu: &mut Pdu,
        host: &mut impl Host,
    ) -> Result<Option<Request>, Error> {
        match (pdu.header.kind, self.group) {
            (kind::REQUEST, Some(_)) => return self.handle_request(pdu),
            (kind::BIND, None) => self.handle_bind(pdu, host)?,
            (kind::ALTER_CONTEXT, Some(_)) => self.handle_alter_context(pdu, host)?,
            (kind::AUTH3, Some(_)) => self.handle_auth3(pdu, host)?,
            (kind::CANCEL | kind::ORPHANED, Some(_)) => self.handle_cancel(pdu)?,
            _ => return Err(Error::Violation("a PDU out of sequence")),
        }
        Ok(None)
    }

    fn handle_request(&mut self, pdu: &mut Pdu) -> Result<Option<Request>, Error> {
        match &self.logon {
            Logon::Anonymous | Logon::User(_) => {}
            Logon::Challenged(..) => return Err(Error::Violation("a request during the log-on")),
            Logon::Failed(error) => return Err(error.clone()),
        }
        if pdu.bytes.len() > pdu::MAX_FRAGMENT.into() {
            return Err(Error::Violation("a fragment larger than agreed"));
        }
        let (header, CallHeader { alloc_hint, context_id, opnum }) = (pdu.header, pdu.body()?);
        let call_id = header.call_id;
        self.check_sequence(header)?;
        let start = CALL_HEADER_LEN + if header.has(flag::OBJECT_UUID) { 16 } else { 0 };
        let fragment = self.channel.open(pdu, start)?;
        let Some(stub) =
            self.request.push(header, alloc_hint, fragment, self.config.max_request)?
        else {
            return Ok(None);
        };

        let fault = match self.contexts.iter().find(|(id, _)| *id == context_id) {
            None => Fault::UNKNOWN_INTERFACE,
            Some(_) if self.running.len() >= self.config.max_pending => Fault::TOO_BUSY,
            Some(&(_, interface)) => {
                self.running.insert(call_id, Running { context_id, orphaned: false });
                let header_signing = self.flags & flag::HEADER_SIGN != 0;
                let seen = Seen { header_signing, interface, call_id, context_id, opnum };
                return Ok(Some(Request { seen, stub }));
            }
        };
        self.write_fault(call_id, context_id, flag::DID_NOT_EXECUTE, fault).map(|()| None)
    }

    /// MS-RPCE 3.3.1.5.8 and 3.3.3.5.2.
    fn check_sequence(&mut self, header: Header) -> Result<(), Error> {
        let last = self.last_call_id.replace(header.call_id);
        let exclusive = self.flags & flag::MULTIPLEX == 0;
        // A client cannot have seen an answer that is still here.
        let overlaps = || {
            self.running.values().any(|call| !call.orphaned)
                || !self.channel.output.bytes().is_empty()
        };
        Err(Error::Violation(match self.request.is_started() {
            true if last != Some(header.call_id) => "interleaved requests",
            false if last >= Some(header.call_id) => "a call id that does not rise",
            false if exclusive && overlaps() => {
                "a second call on a connection that is not multiplexed"
            }
            _ => return Ok(()),
        }))
    }

    /// A cancel is a hint that a method may ignore, as ours do. An orphaned call wants no answer.
    fn handle_cancel(&mut self, pdu: &mut Pdu) -> Result<(), Error> {
        // Unsigned, either could come from anyone; signed, either advances the cipher.
        if pdu.verifier().is_none() && self.auth_level() > AuthLevel::CONNECT {
            return Ok(());
        }
        self.channel.open(pdu, HEADER_LEN)?;
        if pdu.header.kind == kind::ORPHANED {
            if let Some(call) = self.running.get_mut(&pdu.header.call_id) {
                call.orphaned = true;
            } else if self.last_call_id == Some(pdu.header.call_id) {
                self.request = Reassembly::default();
            }
        }
        Ok(())
    }

    /// Tells the client why the connection ends (MS-RPCE 3.3.3.5.3, 3.3.3.5.4, 3.3.3.5.7).
    fn refuse(&mut self, header: Header, error: &Error) -> Result<(), Error> {
        if header.kind == kind::BIND {
            return self.write_bind_nak(header.call_id, error);
        }
        let fault = match error {
            Error::Auth(_) | Error::TooLarge { .. } => Fault::ACCESS_DENIED,
            Error::BadSignature => Fault::SECURITY_PACKAGE,
            Error::BindRejected(BindRejection::UNKNOWN_AUTH_TYPE) => Fault::UNKNOWN_AUTH_SERVICE,
            _ => Fault::PROTOCOL_ERROR,
        };
        self.write_fault(header.call_id, 0, flag::DID_NOT_EXECUTE, fault)
    }

    /// Faults go unsigned: MS-RPCE 3.3.1.5.2.2 protects requests and responses only.
    fn write_fault(
        &mut self,
        call_id: u32,
        context_id: u16,
        flags: u8,
        fault: Fault,
    ) -> Result<(), Error> {
        let call = CallHeader { alloc_hint: pdu::FAULT_LEN as u32, context_id, opnum: 0 };
        let body = PaddedFault { fault: FaultBody { call, status: fault.0 }, reserved: 0 };
        let header = Header::whole(kind::FAULT, flags, call_id);
        pdu::write(&mut self.channel.output.buffer, header, &body, None)
    }
}

super::ndr::ndr_struct! {
    struct PaddedFault {
        pub fault: FaultBody,
        pub reserved: u32,
    }
}
