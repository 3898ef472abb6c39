//! The server's half of the bind and the log-on (MS-RPCE 3.3.1.5.2.1, 3.3.1.5.6).

use std::num::NonZeroU32;

use super::{Host, Logon, ServerConnection};
use crate::rpc::bind::{Bind, BindAck, BindNak, List, Proposal, SecondaryAddress, Terms, Verdict};
use crate::rpc::call::NDR;
use crate::rpc::channel::Security;
use crate::rpc::ntlm::NtlmAcceptor;
use crate::rpc::pdu::{self, Header, Pdu, Verifier, flag, kind};
use crate::rpc::{AuthLevel, AuthType, BindRejection, Error, GroupId};

const MAX_CONTEXTS: usize = 64;

impl ServerConnection {
    pub(super) fn handle_bind(&mut self, pdu: &Pdu, host: &mut impl Host) -> Result<(), Error> {
        let bind: Bind = pdu.body()?;
        let challenge = pdu.verifier().map(|verifier| self.challenge(verifier)).transpose()?;
        let wanted = NonZeroU32::new(bind.terms.group).map(GroupId);
        self.group = Some(host.join(wanted).map_err(Error::BindRejected)?);
        let offered = flag::HEADER_SIGN | (u8::from(self.config.multiplex) * flag::MULTIPLEX);
        self.flags = pdu.header.flags & offered;
        self.channel.agree_fragment(bind.terms.max_receive);
        self.acknowledge(pdu, &bind, challenge, host)
    }

    /// Adds interfaces, and may carry either of the client's NTLM tokens.
    pub(super) fn handle_alter_context(
        &mut self,
        pdu: &Pdu,
        host: &impl Host,
    ) -> Result<(), Error> {
        let bind: Bind = pdu.body()?;
        let mut challenge = None;
        let current = self.channel.security.as_ref().map(|security| security.context);
        match (&self.logon, pdu.verifier()) {
            (Logon::Failed(error), _) => return Err(error.clone()),
            (_, None) => {}
            // Earlier calls must not come to be taken for the user's.
            (Logon::Anonymous, Some(verifier)) if self.last_call_id.is_none() => {
                challenge = Some(self.challenge(verifier)?);
                self.flags |= pdu.header.flags & flag::HEADER_SIGN;
            }
            (Logon::Challenged(..), Some(_)) => self.authenticate(pdu, host)?,
            (_, Some(verifier)) if Some(verifier.context) == current => {}
            // We do not offer security context multiplexing (MS-RPCE 3.3.1.5.4).
            _ => return Err(Error::Violation("a second security context")),
        }
        self.acknowledge(pdu, &bind, challenge, host)
    }

    pub(super) fn handle_auth3(&mut self, pdu: &Pdu, host: &impl Host) -> Result<(), Error> {
        match self.authenticate(pdu, host) {
            Err(error @ Error::Auth(_)) => self.logon = Logon::Failed(error),
            other => other?,
        }
        Ok(())
    }

    pub(super) fn write_bind_nak(&mut self, call_id: u32, error: &Error) -> Result<(), Error> {
        let BindRejection(reason) = match error {
            Error::BindRejected(reason) => *reason,
            Error::Auth(_) => BindRejection::INVALID_CHECKSUM,
            _ => BindRejection::PROTOCOL_ERROR,
        };
        let (header, nak) =
            (Header::whole(kind::BIND_NAK, 0, call_id), BindNak { reason, versions: [1, 5, 0] });
        pdu::write(&mut self.channel.output.buffer, header, &nak, None)
    }

    fn challenge(&mut self, Verifier { context, token }: Verifier<'_>) -> Result<Vec<u8>, Error> {
        if context.auth_type != AuthType::NTLM {
            return Err(Error::BindRejected(BindRejection::UNKNOWN_AUTH_TYPE));
        }
        if !(AuthLevel::CONNECT..=AuthLevel::PRIVACY).contains(&context.level) {
            return Err(Error::Violation("an unknown authentication level"));
        }
        let acceptor = NtlmAcceptor::new(token, &self.config.name, self.accepted_at)?;
        let challenge = acceptor.challenge().to_vec();
        self.logon = Logon::Challenged(context, acceptor);
        Ok(challenge)
    }

    fn authenticate(&mut self, pdu: &Pdu, host: &impl Host) -> Result<(), Error> {
        match (&self.logon, pdu.verifier()) {
            (Logon::Challenged(context, acceptor), Some(verifier))
                if verifier.context == *context =>
            {
                let (user, sealer) = acceptor.accept(verifier.token, |name| host.account(name))?;
                self.channel.security = Some(Security { context: *context, sealer });
                self.logon = Logon::User(user);
                Ok(())
            }
            _ => Err(Error::Violation("a log-on token that answers no challenge")),
        }
    }

    fn acknowledge(
        &mut self,
        pdu: &Pdu,
        bind: &Bind,
        challenge: Option<Vec<u8>>,
        host: &impl Host,
    ) -> Result<(), Error> {
        let (kind, port) = match pdu.header.kind {
            kind::BIND => (kind::BIND_ACK, SecondaryAddress::new(self.port)),
            _ => (kind::ALTER_CONTEXT_RESP, SecondaryAddress::default()),
        };
        let terms = Terms {
            max_send: self.channel.max_fragment(),
            max_receive: bind.terms.max_send.clamp(pdu::MIN_FRAGMENT, pdu::MAX_FRAGMENT),
            group: self.group.map_or(0, |group| group.0.get()),
        };
        let results =
            List(bind.contexts.0.iter().map(|context| self.judge(context, host)).collect());
        let verifier = pdu.verifier().zip(challenge.as_deref());
        let verifier = verifier.map(|(theirs, token)| Verifier { token, ..theirs });
        let header = Header::whole(kind, self.flags, pdu.header.call_id);
        pdu::write(
            &mut self.channel.output.buffer,
            header,
            &BindAck { terms, port, results },
            verifier,
        )
    }

    /// Bind time feature negotiation is rejected like any unknown transfer syntax, which tells
    /// the client that there are no features (MS-RPCE 3.3.1.5.3).
    fn judge(&mut self, proposal: &Proposal, host: &impl Host) -> Verdict {
        if !host.interfaces().iter().any(|offered| offered.serves(&proposal.interface)) {
            return Verdict::UNKNOWN_INTERFACE;
        }
        if !proposal.transfer_syntaxes.contains(&NDR) {
            return Verdict::UNKNOWN_TRANSFER_SYNTAX;
        }
        match self.contexts.iter().find(|(id, _)| *id == proposal.id) {
            Some((_, bound)) if *bound == proposal.interface => {}
            Some(_) => return Verdict::UNKNOWN_INTERFACE,
            None if self.contexts.len() >= MAX_CONTEXTS => return Verdict::LIMIT_EXCEEDED,
            None => self.contexts.push((proposal.id, proposal.interface)),
        }
        Verdict::ACCEPTED
    }
}
