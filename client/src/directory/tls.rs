//! Whom the directory's certificate must come from, and whom it must name.

use std::path::Path;
use std::sync::Arc;

use msmq_proto::mqqb::Server;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::DirectoryError;

pub(super) fn config(
    server: &Server,
    ca_file: Option<&Path>,
) -> Result<Arc<ClientConfig>, DirectoryError> {
    let failed = |problem: String| DirectoryError::Tls { server: server.to_string(), problem };
    let provider = CryptoProvider::get_default().cloned().or_else(own_provider).ok_or_else(|| {
        failed("the built-in cryptography does not run on this processor; install a default CryptoProvider for rustls".into())
    })?;
    let mut roots = RootCertStore::empty();
    match ca_file {
        Some(path) => read_authorities(path, &mut roots)
            .map_err(|problem| DirectoryError::CaFile { path: path.to_owned(), problem })?,
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .map_err(|_| {
            failed("this system trusts no certificate authority; give a CA file".into())
        })?;
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| failed(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier(verifier)));
    Ok(Arc::new(config.with_no_client_auth()))
}

/// Graviola panics on a processor that lacks these instructions.
fn own_provider() -> Option<Arc<CryptoProvider>> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("aes") && has!("pclmulqdq") && has!("bmi1") && has!("adx") && has!("avx2") {
            return Some(rustls_graviola::default_provider().into());
        }
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        if has!("neon") && has!("aes") && has!("pmull") && has!("sha2") {
            return Some(rustls_graviola::default_provider().into());
        }
    }
    None
}

/// Windows exports a certificate as DER or as PEM, and names both `.cer`.
fn read_authorities(path: &Path, roots: &mut RootCertStore) -> Result<(), String> {
    const LARGEST: u64 = 4 << 20;
    let unreadable = |error| format!("cannot be read: {error}");
    if std::fs::metadata(path).map_err(unreadable)?.len() > LARGEST {
        return Err("is over 4 MiB; give the certificate of the domain's authority".into());
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).collect();
    let pem: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()).collect();
    let pem = pem.map_err(|_| "has a damaged PEM block; export the certificate again")?;
    roots.add_parsable_certificates(pem.into_iter().chain([CertificateDer::from(&bytes[..])]));
    match roots.is_empty() {
        true => {
            Err("holds no certificate; export the authority's as X.509, in Base64 or DER".into())
        }
        false => Ok(()),
    }
}

/// The cause of a failed handshake, and its remedy.
pub(super) fn explain(error: &Error) -> String {
    let remedy = match error {
        Error::InvalidCertificate(error) if is_wrong_name(error) => {
            "use the domain controller's full DNS name, as its certificate has it"
        }
        Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => {
            "give the certificate of the authority that issued the domain controller's as the CA file"
        }
        Error::InvalidCertificate(_) => "check the domain controller's certificate, and this clock",
        _ => {
            "ldaps:// is for port 636 and ldap:// for 389, and the server must offer TLS 1.2 with ECDHE and AES-GCM"
        }
    };
    format!("{error}; {remedy}")
}

fn is_wrong_name(error: &CertificateError) -> bool {
    matches!(
        error,
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }
    )
}

/// The web's rules, but for one: a certificate with no alternative names at all may name the
/// server in its subject (RFC 4513 3.1.3), as Samba's and many made by hand do.
#[derive(Debug)]
struct Verifier(Arc<WebPkiServerVerifier>);

fn subject_names(certificate: &CertificateDer<'_>, server: &ServerName<'_>) -> bool {
    let (Ok((_, certificate)), ServerName::DnsName(server)) =
        (x509_parser::parse_x509_certificate(certificate), server)
    else {
        return false;
    };
    let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    matches!(certificate.subject_alternative_name(), Ok(None))
        && name.is_some_and(|name| name.eq_ignore_ascii_case(server.as_ref()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.0.verify_server_cert(certificate, chain, server, ocsp, now) {
            // The name is checked last, so the chain has passed.
            Err(Error::InvalidCertificate(error))
                if is_wrong_name(&error) && subject_names(certificate, server) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
