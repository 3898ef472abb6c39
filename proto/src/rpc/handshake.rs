//! The client's bind and log-on (MS-RPCE 3.3.1.5.2.1).

use std::num::NonZeroU32;

use bytes::BytesMut;

use super::bind::{Bind, BindAck, List, Proposal, Terms};
use super::call::NDR;
use super::channel::{Channel, Security};
use super::pdu::{self, AuthContext, FaultBody, Header, Pdu, Verifier, flag, kind};
use super::{
    AuthError, AuthLevel, AuthType, BindRejection, ClientConnection, ClientLimits, Error, Fault,
    GroupId, Initiator, Interface, Output, Step,
};

/// Every leg belongs to one call.
pub(super) const CALL_ID: u32 = 1;
/// A connection binds one interface.
pub(super) const CONTEXT_ID: u16 = 0;

/// What a client asks for, or has been granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Binding {
    /// The interface to call.
    pub interface: Interface,
    /// The association group, or none to start one.
    pub group: Option<GroupId>,
    /// Whether a call may start before the last is answered (MS-RPCE 3.3.1.5.8).
    pub multiplex: bool,
}

/// A client connection that is not ready for calls.
#[derive(Debug)]
pub struct Handshake {
    binding: Binding,
    channel: Channel,
    initiator: Option<Box<dyn Initiator>>,
    /// The kind of PDU that comes next, until the handshake is over.
    awaited: Option<u8>,
}

impl Handshake {
    /// Queues the bind. With an `initiator` every call will be sealed; without, anonymous.
    pub fn new(binding: Binding, initiator: Option<Box<dyn Initiator>>) -> Result<Self, Error> {
        let mut this = Self { binding, channel: Channel::new(), initiator, awaited: None };
        let token =
            match this.initiator.as_mut().map(|initiator| initiator.step(&[])).transpose()? {
                Some(Step::Continue(token)) => Some(token),
                Some(Step::Done { .. }) => {
                    return Err(AuthError::TooWeak("a two-way log-on").into());
                }
                None => None,
            };
        this.propose(kind::BIND, token.as_deref())?;
        this.awaited = Some(kind::BIND_ACK);
        Ok(this)
    }

    /// The bytes to send.
    pub fn output(&mut self) -> &mut Output {
        &mut self.channel.output
    }

    /// Consumes the whole PDUs in `input`, and tells whether the handshake is over.
    pub fn handle_input(&mut self, input: &mut BytesMut) -> Result<bool, Error> {
        while let Some(awaited) = self.awaited
            && let Some(pdu) = Pdu::split(input)?
        {
            match pdu.header.kind {
                kind if kind == awaited && pdu.header.call_id == CALL_ID => {
                    self.handle_ack(&pdu)?
                }
                kind::BIND_NAK => {
                    return Err(match BindRejection(pdu.body()?) {
                        BindRejection::UNSPECIFIED if self.binding.group.is_some() => {
                            Error::GroupGone
                        }
                        reason => Error::BindRejected(reason),
                    });
                }
                kind::FAULT => {
                    return Err(Error::LogonRefused(Fault(pdu.body::<FaultBody>()?.status)));
                }
                _ => return Err(Error::Violation("an unexpected answer to a bind")),
            }
        }
        Ok(self.awaited.is_none())
    }

    /// The connection, which takes over any unwritten output. `None` if the handshake is not over.
    pub fn finish<T>(self, limits: ClientLimits) -> Option<ClientConnection<T>> {
        self.awaited.is_none().then(|| ClientConnection::new(self.channel, self.binding, limits))
    }

    fn context(&self) -> Option<AuthContext> {
        let auth_type = self.initiator.as_ref()?.auth_type();
        Some(AuthContext { auth_type, level: AuthLevel::PRIVACY, id: 0 })
    }

    fn propose(&mut self, kind: u8, token: Option<&[u8]>) -> Result<(), Error> {
        let Binding { interface, group, multiplex } = self.binding;
        let verifier =
            self.context().zip(token).map(|(context, token)| Verifier { context, token });
        let flags = (u8::from(multiplex) * flag::MULTIPLEX)
            | (u8::from(verifier.is_some()) * flag::HEADER_SIGN);
        let group = group.map_or(0, |group| group.0.get());
        let bind = Bind {
            terms: Terms { max_send: pdu::MAX_FRAGMENT, max_receive: pdu::MAX_FRAGMENT, group },
            contexts: List(vec![Proposal {
                id: CONTEXT_ID,
                interface,
                transfer_syntaxes: vec![NDR],
            }]),
        };
        pdu::write(
            &mut self.channel.output.buffer,
            Header::whole(kind, flags, CALL_ID),
            &bind,
            verifier,
        )
    }

    fn handle_ack(&mut self, pdu: &Pdu) -> Result<(), Error> {
        let ack: BindAck = pdu.body()?;
        if !matches!(&ack.results.0[..], [verdict] if verdict.is_accepted()) {
            return Err(Error::InterfaceRejected(self.binding.interface));
        }
        if pdu.header.kind == kind::BIND_ACK {
            self.adopt_terms(pdu.header, &ack.terms)?;
        }
        let (Some(context), Some(initiator)) = (self.context(), &mut self.initiator) else {
            self.awaited = None;
            return Ok(());
        };
        let token = match pdu.verifier() {
            Some(verifier) if verifier.context == context => verifier.token,
            _ => return Err(AuthError::TooWeak("a log-on with packet privacy").into()),
        };
        match initiator.step(token)? {
            Step::Continue(token) => {
                self.propose(kind::ALTER_CONTEXT, Some(&token))?;
                self.awaited = Some(kind::ALTER_CONTEXT_RESP);
            }
            Step::Done { last, sealer } => {
                if let Some(token) = &last {
                    let header = Header::whole(kind::AUTH3, flag::HEADER_SIGN, CALL_ID);
                    let verifier = Some(Verifier { context, token });
                    pdu::write(&mut self.channel.output.buffer, header, &[0u8; 4], verifier)?;
                }
                self.channel.security = Some(Security { context, sealer });
                self.awaited = None;
            }
        }
        Ok(())
    }

    fn adopt_terms(&mut self, header: Header, terms: &Terms) -> Result<(), Error> {
        let group = NonZeroU32::new(terms.group).map(GroupId);
        if self.binding.group.is_some_and(|wanted| Some(wanted) != group) {
            return Err(Error::GroupGone);
        }
        // NTLMv2 peers sign the header whatever this flag says. Other providers obey it.
        let obeys_flag = self.context().is_some_and(|context| context.auth_type != AuthType::NTLM);
        if obeys_flag && !header.has(flag::HEADER_SIGN) {
            return Err(AuthError::TooWeak("signing PDU headers").into());
        }
        self.binding.group = group;
        self.binding.multiplex &= header.has(flag::MULTIPLEX);
        self.channel.agree_fragment(terms.max_receive);
        Ok(())
    }
}
