//! Drives `sspi` through the exchanges with the KDC and the server.

use std::{fmt, io};

use futures_util::FutureExt;
use msmq_proto::rpc::{AuthError, AuthType, Initiator, Step};
use picky_krb::constants::error_codes as code;
use picky_krb::gss_api::{MicToken, NegTokenTarg1};
use picky_krb::messages::KrbError;
use sspi::generator::GeneratorState;
use sspi::{
    BufferType, ClientRequestFlags, CredentialsBuffers, DataRepresentation, KerberosConfig,
    Negotiate, NegotiateConfig, NetworkProtocol, NetworkRequest, SecurityBuffer, SecurityStatus,
    Sspi, SspiImpl,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use super::wrap::Wrapper;
use super::{Identity, Kerberos};

const KDC_PORT: u16 = 88;
/// Far above any ticket: Windows' tokens end at 64 KiB.
const MAX_KDC_REPLY: u32 = 1 << 20;
/// The NetBIOS address in our requests, which `sspi` insists on sending.
const WORKSTATION: &str = "MSMQ-CLIENT";

/// What packet privacy asks of a provider (MS-RPCE 2.2.2.12, 3.3.1.5.2.2).
const REQUIREMENTS: ClientRequestFlags = ClientRequestFlags::USE_DCE_STYLE
    .union(ClientRequestFlags::MUTUAL_AUTH)
    .union(ClientRequestFlags::REPLAY_DETECT)
    .union(ClientRequestFlags::SEQUENCE_DETECT)
    .union(ClientRequestFlags::INTEGRITY)
    .union(ClientRequestFlags::CONFIDENTIALITY);

pub fn failed(cause: impl fmt::Display) -> AuthError {
    AuthError::Provider(cause.to_string())
}

pub struct Logon {
    settings: Kerberos,
    context: Negotiate,
    credentials: Option<CredentialsBuffers>,
    first_token: Option<Vec<u8>>,
    /// The sequence number of each side's `mechListMIC`, after which its PDUs count on.
    our_sequence: Option<u64>,
    their_sequence: Option<u64>,
}

impl Logon {
    pub async fn start(
        settings: Kerberos,
        kdc: &str,
        credentials: sspi::Credentials,
    ) -> Result<Self, AuthError> {
        let config = KerberosConfig::new_with_kdc_url(&format!("tcp://{kdc}"), WORKSTATION.into());
        // With this list `sspi` neither offers NTLM nor falls back to it.
        let config =
            NegotiateConfig::new(Box::new(config), Some("kerberos".into()), WORKSTATION.into());
        let mut logon = Self {
            settings,
            context: Negotiate::new_client(config).map_err(failed)?,
            credentials: Some(credentials.try_into().map_err(failed)?),
            first_token: None,
            our_sequence: None,
            their_sequence: None,
        };
        logon.first_token = Some(logon.advance(&[], ask_kdc).await?.1);
        Ok(logon)
    }

    /// Gives `sspi` a token, and returns whether it is done and its next token.
    async fn advance<F: Future<Output = Result<Vec<u8>, AuthError>>>(
        &mut self,
        token: &[u8],
        kdc: impl Fn(NetworkRequest) -> F,
    ) -> Result<(bool, Vec<u8>), AuthError> {
        let mut input = [SecurityBuffer::new(token.to_vec(), BufferType::Token)];
        let mut output = [SecurityBuffer::new(Vec::new(), BufferType::Token)];
        let exchange = async {
            let mut call = (self.context.initialize_security_context())
                .with_credentials_handle(&mut self.credentials)
                .with_context_requirements(REQUIREMENTS)
                .with_target_data_representation(DataRepresentation::Native)
                .with_target_name(&self.settings.service_name)
                .with_input(&mut input)
                .with_output(&mut output);
            let mut generator =
                self.context.initialize_security_context_impl(&mut call).map_err(failed)?;
            let (mut state, mut last_heard) = (generator.start(), token.to_vec());
            loop {
                match state {
                    GeneratorState::Suspended(request) => last_heard = kdc(request).await?,
                    GeneratorState::Completed(Ok(done)) => {
                        return Ok(done.status == SecurityStatus::Ok);
                    }
                    GeneratorState::Completed(Err(error)) => {
                        return Err(
                            explain(&self.settings, &last_heard).unwrap_or_else(|| failed(error))
                        );
                    }
                }
                state = generator.resume(Ok(last_heard.clone()));
            }
        };
        // `sspi` logs its tokens and state, which do not belong in an application's log.
        let done = exchange.with_subscriber(Dispatch::none()).await?;
        let [SecurityBuffer { buffer, .. }] = output;
        Ok((done, buffer))
    }
}

impl Initiator for Logon {
    fn auth_type(&self) -> AuthType {
        AuthType::NEGOTIATE
    }

    fn step(&mut self, token: &[u8]) -> Result<Step, AuthError> {
        if let Some(first) = self.first_token.take() {
            return Ok(Step::Continue(first));
        }
        let no_kdc = |_| std::future::ready(Err(failed("the server asked for another ticket")));
        let (done, ours) =
            self.advance(token, no_kdc).now_or_never().ok_or_else(|| failed("it stalled"))??;
        self.our_sequence = mic_sequence(&ours).or(self.our_sequence);
        self.their_sequence = mic_sequence(token);
        if !done {
            return Ok(Step::Continue(ours));
        }
        let (Some(sent), Some(received)) = (self.our_sequence, self.their_sequence) else {
            return Err(AuthError::TooWeak("signing SPNEGO's list of mechanisms"));
        };
        let key = self.context.query_context_session_key().map_err(failed)?.session_key;
        let sealer = Box::new(Wrapper::new(key, sent.wrapping_add(1), received.wrapping_add(1))?);
        Ok(Step::Done { last: Some(ours).filter(|token| !token.is_empty()), sealer })
    }
}

impl fmt::Debug for Logon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logon").field("settings", &self.settings).finish_non_exhaustive()
    }
}

fn mic_sequence(token: &[u8]) -> Option<u64> {
    let mic = picky_asn1_der::from_bytes::<NegTokenTarg1>(token).ok()?.0.mech_list_mic.0?;
    Some(MicToken::decode(&mic.0.0[..]).ok()?.seq_num)
}

/// Names the cause, if `message` holds a `KRB-ERROR` (RFC 4120 5.9.1) that a user can act on.
/// `sspi` gives one error kind to several causes, and does not look for one in a server's token.
pub fn explain(settings: &Kerberos, message: &[u8]) -> Option<AuthError> {
    const KRB_ERROR_TAG: u8 = 0x7E;
    // It may be framed for TCP, or wrapped for SPNEGO with or without a GSS header.
    let mut starts = (0..message.len().min(64)).filter(|&at| message[at] == KRB_ERROR_TAG);
    let error: KrbError = starts.find_map(|at| picky_asn1_der::from_bytes(&message[at..]).ok())?;
    let service = &settings.service_name;
    Some(match (error.0.error_code.0, &settings.identity) {
        // Our tickets are new, so only a clock can make one expired or not yet valid.
        (
            code::KRB_AP_ERR_SKEW
            | code::KRB_AP_ERR_TKT_NYV
            | code::KRB_AP_ERR_TKT_EXPIRED
            | code::KDC_ERR_NEVER_VALID,
            _,
        ) => AuthError::ClockSkew,
        (code::KDC_ERR_S_PRINCIPAL_UNKNOWN, _) => AuthError::UnknownService(service.clone()),
        (code::KDC_ERR_C_PRINCIPAL_UNKNOWN, _) => AuthError::UnknownUser(settings.user().clone()),
        (code::KDC_ERR_PREAUTH_FAILED, Identity::Password(_)) => {
            AuthError::WrongPassword(settings.user().clone())
        }
        (code::KDC_ERR_PREAUTH_FAILED, Identity::Keytab(user, path)) => AuthError::Keytab {
            path: path.clone(),
            problem: format!("has a wrong or old key for {user}; export it again"),
        },
        (code::KRB_AP_ERR_MODIFIED, _) => failed(format!(
            "the service name {service} belongs to another account than the server's"
        )),
        _ => return None,
    })
}

/// One exchange over TCP (RFC 4120 7.2.2). `sspi` wants the length left on the reply.
async fn ask_kdc(request: NetworkRequest) -> Result<Vec<u8>, AuthError> {
    let (host, port) = (request.url.host_str().unwrap_or_default(), request.url.port());
    let address = format!("{host}:{}", port.unwrap_or(KDC_PORT));
    let exchange = async {
        if request.protocol != NetworkProtocol::Tcp {
            return Err(io::Error::other("only TCP is supported"));
        }
        let mut stream = TcpStream::connect(&address).await?;
        stream.write_all(&request.data).await?;
        let len = stream.read_u32().await?;
        if len > MAX_KDC_REPLY {
            return Err(io::Error::other("its reply is not Kerberos"));
        }
        let mut reply = len.to_be_bytes().to_vec();
        reply.resize(4 + len as usize, 0);
        stream.read_exact(&mut reply[4..]).await?;
        Ok(reply)
    };
    let reply = exchange.await;
    reply.map_err(|error| AuthError::KdcUnreachable { address, cause: error.to_string() })
}
