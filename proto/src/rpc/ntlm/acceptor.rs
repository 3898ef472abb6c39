//! The server's half of an NTLM log-on (MS-NLMP 3.2.5.1).

use std::time::SystemTime;

use super::keys::{self, Key, Session, TO_CLIENT, TO_SERVER};
use super::message::Part::{Inline, Payload};
use super::message::{self, MIC, Pairs, Parser, VERSION, av, flag};
use crate::rpc::ndr::{Reader, from_utf16, utf16};
use crate::rpc::{AuthError, Credentials, Sealer, UserName};

/// The part of `NTLMv2_CLIENT_CHALLENGE` (2.2.2.7) before its pairs.
const BLOB_HEADER_LEN: usize = 8 /* versions */ + 8 /* time */ + 8 /* nonce */ + 4 /* reserved */;

/// A log-on that has been challenged.
#[derive(Debug)]
pub struct NtlmAcceptor {
    pub(super) negotiate: Vec<u8>,
    pub(super) challenge: Vec<u8>,
    pub(super) nonce: [u8; 8],
}

impl NtlmAcceptor {
    /// Challenges as a server in no domain, whose accounts are its own.
    pub fn new(negotiate: &[u8], server_name: &str, now: SystemTime) -> Result<Self, AuthError> {
        let asked: u32 = Parser::new(negotiate, 1)?.inline()?;
        message::require_strength(asked)?;
        let flags = (asked & flag::OFFERED) | flag::TARGET_INFO | flag::TARGET_TYPE_SERVER;
        let (name, time, nonce) = (utf16(server_name), message::filetime(now), keys::random()?);
        let names =
            [av::DOMAIN_NAME, av::COMPUTER_NAME, av::DNS_DOMAIN_NAME, av::DNS_COMPUTER_NAME];
        let mut pairs = Pairs(names.map(|id| (id, &name[..])).into());
        pairs.set(av::TIMESTAMP, &time);
        let challenge = message::build(
            2,
            &[
                Payload(&name),
                Inline(&flags.to_le_bytes()),
                Inline(&nonce),
                Inline(&[0; 8]),
                Payload(&pairs.to_bytes()?),
                Inline(if flags & flag::VERSION == 0 { &[0; 8] } else { &VERSION }),
            ],
        )?;
        Ok(Self { negotiate: negotiate.to_vec(), challenge, nonce })
    }

    pub fn challenge(&self) -> &[u8] {
        &self.challenge
    }

    pub fn accept(
        &self,
        authenticate: &[u8],
        account: impl FnOnce(&UserName) -> Option<Credentials>,
    ) -> Result<(UserName, Box<dyn Sealer>), AuthError> {
        let mut parser = Parser::new(authenticate, 3)?;
        let (_lm_response, response) = (parser.payload()?, parser.payload()?);
        let (domain, user) = (from_utf16(parser.payload()?), from_utf16(parser.payload()?));
        let (_workstation, encrypted_key) = (parser.payload()?, parser.payload()?);
        message::require_strength(parser.inline()?)?;
        // NTLMv1's response has 24 bytes, and a null session's none.
        let Some((proof, blob)) =
            response.split_first_chunk().filter(|(_, blob)| blob.len() > BLOB_HEADER_LEN)
        else {
            return Err(AuthError::TooWeak("NTLMv2"));
        };

        let name = UserName::from_ntlm_fields(&domain, &user);
        let account = account(&name).ok_or_else(|| AuthError::UnknownUser(name.clone()))?;
        let key = [&domain, ""] // 3.2.5.1.2 allows for clients that hash no domain.
            .map(|domain| keys::response_key(account.expose_password(), &user, domain))
            .into_iter()
            .find(|key| keys::same(&keys::hmac(key, &[&self.nonce, blob]), proof))
            .ok_or(AuthError::WrongPassword(name))?;
        let session_key = keys::exchange(&key, proof, Reader::over(encrypted_key).get()?);
        if Pairs::parse(&blob[BLOB_HEADER_LEN..])?.flags()? & av::HAS_MIC != 0 {
            self.check_mic(authenticate, &session_key)?;
        }
        Ok((account.name().clone(), Box::new(Session::new(&session_key, TO_CLIENT, TO_SERVER))))
    }

    fn check_mic(&self, authenticate: &[u8], session_key: &Key) -> Result<(), AuthError> {
        let mut input = Reader::over(authenticate);
        let (before, mic) = (input.raw(MIC.start)?, input.raw(MIC.len())?);
        let signed = [&self.negotiate, &self.challenge, before, &[0; 16], input.rest()];
        if keys::same(&keys::hmac(session_key, &signed), mic) {
            Ok(())
        } else {
            Err(AuthError::Tampered)
        }
    }
}
