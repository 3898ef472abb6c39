//! The client's half of an NTLM log-on (MS-NLMP 3.1.5.1).

use std::time::SystemTime;

use super::keys::{self, Key, Session, TO_CLIENT, TO_SERVER};
use super::message::Part::{Inline, Payload};
use super::message::{self, MIC, Pairs, Parser, VERSION, av, flag};
use crate::rpc::ndr::{DecodeError, utf16};
use crate::rpc::{AuthError, AuthType, Credentials, Initiator, Step};

/// The start of `NTLMv2_CLIENT_CHALLENGE` (2.2.2.7).
const BLOB_VERSIONS: [u8; 8] = [1, 1, 0, 0, 0, 0, 0, 0];

/// Logs on with NTLMv2.
#[derive(Debug)]
pub struct NtlmInitiator {
    credentials: Credentials,
    now: SystemTime,
}

impl NtlmInitiator {
    /// One log-on. `now` is used only if the server does not tell its own time.
    pub fn new(credentials: Credentials, now: SystemTime) -> Self {
        Self { credentials, now }
    }

    pub(super) fn authenticate(
        &self,
        challenge: &[u8],
        nonce: [u8; 8],
        session_key: Key,
    ) -> Result<Vec<u8>, AuthError> {
        let mut parser = Parser::new(challenge, 2)?;
        let _target_name = parser.payload()?;
        let flags = parser.inline::<u32>()? & (flag::OFFERED | flag::TARGET_INFO);
        message::require_strength(flags)?;
        let (server_nonce, _reserved) = (parser.inline::<[u8; 8]>()?, parser.inline::<[u8; 8]>()?);
        let mut pairs = Pairs::parse(parser.payload()?)?;
        if pairs.get(av::COMPUTER_NAME).and(pairs.get(av::DOMAIN_NAME)).is_none() {
            return Err(AuthError::TooWeak("naming itself in its NTLM challenge"));
        }

        // A server that tells its time is recent enough for a MIC and the pairs that came with it.
        let server_time = pairs.get(av::TIMESTAMP);
        let av_flags = (pairs.flags()? | av::HAS_MIC).to_le_bytes();
        if server_time.is_some() {
            pairs.set(av::FLAGS, &av_flags);
            pairs.set(av::CHANNEL_BINDINGS, &[0; 16]);
            pairs.set(av::TARGET_NAME, &[]);
        }
        let own_time = message::filetime(self.now);
        let time = server_time.unwrap_or(&own_time);
        let blob =
            [&BLOB_VERSIONS[..], time, &nonce, &[0; 4], &pairs.to_bytes()?, &[0; 4]].concat();

        let (domain, user) = self.credentials.name().ntlm_fields();
        let key = keys::response_key(self.credentials.expose_password(), user, domain);
        let proof = keys::hmac(&key, &[&server_nonce, &blob]);
        let lmv2_response = match server_time {
            Some(_) => vec![0; 24],
            None => [&keys::hmac(&key, &[&server_nonce, &nonce])[..], &nonce].concat(),
        };
        let mut authenticate = message::build(
            3,
            &[
                Payload(&lmv2_response),
                Payload(&[&proof[..], &blob].concat()),
                Payload(&utf16(domain)),
                Payload(&utf16(user)),
                Payload(&[]), // Workstation
                Payload(&keys::exchange(&key, &proof, session_key)),
                Inline(&flags.to_le_bytes()),
                Inline(if flags & flag::VERSION == 0 { &[0; 8] } else { &VERSION }),
                Inline(&[0; 16]), // MIC
            ],
        )?;
        let mic = keys::hmac(&session_key, &[&negotiate()?, challenge, &authenticate]);
        authenticate[MIC].copy_from_slice(&mic);
        Ok(authenticate)
    }
}

pub(super) fn negotiate() -> Result<Vec<u8>, DecodeError> {
    let flags = flag::OFFERED.to_le_bytes();
    message::build(1, &[Inline(&flags), Payload(&[]), Payload(&[]), Inline(&VERSION)])
}

impl Initiator for NtlmInitiator {
    fn auth_type(&self) -> AuthType {
        AuthType::NTLM
    }

    fn step(&mut self, token: &[u8]) -> Result<Step, AuthError> {
        if token.is_empty() {
            return Ok(Step::Continue(negotiate()?));
        }
        let session_key = keys::random()?;
        let last = Some(self.authenticate(token, keys::random()?, session_key)?);
        Ok(Step::Done { last, sealer: Box::new(Session::new(&session_key, TO_SERVER, TO_CLIENT)) })
    }
}
