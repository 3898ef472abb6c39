//! Wrap tokens (RFC 4121 4.2) as RPC lays them out (MS-KILE 3.4.5.4.1), on `sspi`'s own ciphers.
//!
//! `sspi` has its own, but it checks no sequence number, accepts unencrypted tokens, and panics on
//! a large filler count.

use std::fmt;
use std::ops::Range;

use ctutils::CtEq;
use msmq_proto::rpc::{AuthError, Error, Sealer};
use picky_krb::constants::key_usages::{ACCEPTOR_SEAL, INITIATOR_SEAL};
use picky_krb::crypto::CipherSuite;
use sspi::Secret;

use super::logon::failed;

const HEADER_LEN: usize = 16;
/// `EC`: one block of filler.
const FILLER_LEN: usize = 16;
/// `RRC`. The ciphertext is rotated by this and the filler, which brings its tail into the token.
const ROTATION: usize = HEADER_LEN + 12 /* checksum */;
const TOKEN_LEN_WITHOUT_FILLER: usize = HEADER_LEN + ROTATION + 16 /* confounder */;

const SENT_BY_ACCEPTOR: u8 = 1;
const SEALED: u8 = 2;
const ACCEPTOR_SUBKEY: u8 = 4;

/// The header as it is encrypted: with a rotation count of zero.
fn header(direction: u8, filler: usize, sequence: u64) -> Vec<u8> {
    let start = [5, 4, direction | SEALED | ACCEPTOR_SUBKEY, 0xFF];
    [&start[..], &(filler as u16).to_be_bytes(), &[0, 0], &sequence.to_be_bytes()].concat()
}

/// The flag and the key usage of one direction, and its next sequence number.
#[derive(Debug)]
struct Direction {
    flag: u8,
    usage: i32,
    sequence: u64,
}

impl Direction {
    /// What follows the data in the next token's plaintext, after the filler.
    fn next_header(&mut self, filler: usize) -> Vec<u8> {
        let header = header(self.flag, filler, self.sequence);
        self.sequence = self.sequence.wrapping_add(1);
        header
    }
}

pub struct Wrapper {
    suite: CipherSuite,
    key: Secret<Vec<u8>>,
    outgoing: Direction,
    incoming: Direction,
}

impl Wrapper {
    /// The client's side, with the server's subkey and each direction's next sequence number.
    pub fn new(key: Secret<Vec<u8>>, outgoing: u64, incoming: u64) -> Result<Self, AuthError> {
        let suite = match key.as_ref().len() {
            16 => CipherSuite::Aes128CtsHmacSha196,
            32 => CipherSuite::Aes256CtsHmacSha196,
            _ => return Err(AuthError::TooWeak("AES keys")),
        };
        let outgoing = Direction { flag: 0, usage: INITIATOR_SEAL, sequence: outgoing };
        let incoming =
            Direction { flag: SENT_BY_ACCEPTOR, usage: ACCEPTOR_SEAL, sequence: incoming };
        Ok(Self { suite, key, outgoing, incoming })
    }

    #[cfg(test)]
    pub fn into_server(self) -> Self {
        Self { outgoing: self.incoming, incoming: self.outgoing, ..self }
    }

    fn open(&mut self, pdu: &mut [u8], secret: Range<usize>, token: &[u8]) -> Option<()> {
        let filler = token.len().checked_sub(TOKEN_LEN_WITHOUT_FILLER)?;
        let header = self.incoming.next_header(filler);
        let mut ciphertext = [&token[HEADER_LEN..], &pdu[secret.clone()]].concat();
        ciphertext.rotate_left(ROTATION + filler);
        let (cipher, key, usage) = (self.suite.cipher(), self.key.as_ref(), self.incoming.usage);
        let opened = cipher.decrypt_no_checksum(key, usage, &ciphertext).ok()?;
        let (data, tail) = opened.plaintext.split_at_checked(secret.len())?;
        pdu[secret].copy_from_slice(data);
        let signed = [&opened.confounder, &*pdu, tail].concat();
        let checksum = cipher.encryption_checksum(key, usage, &signed).ok()?;
        // The copy of the header that counts is the encrypted one.
        (bool::from(checksum[..].ct_eq(&opened.checksum[..])) && tail.ends_with(&header))
            .then_some(())
    }
}

impl Sealer for Wrapper {
    fn token_len(&self) -> usize {
        TOKEN_LEN_WITHOUT_FILLER + FILLER_LEN
    }

    fn seal(
        &mut self,
        pdu: &mut [u8],
        secret: Range<usize>,
        token: &mut [u8],
    ) -> Result<(), Error> {
        let mut header = self.outgoing.next_header(FILLER_LEN);
        let tail = [&[0; FILLER_LEN][..], &header].concat();
        let (cipher, key, usage) = (self.suite.cipher(), self.key.as_ref(), self.outgoing.usage);
        let plaintext = [&pdu[secret.clone()], &tail].concat();
        let sealed = cipher.encrypt_no_checksum(key, usage, &plaintext).map_err(failed)?;
        let signed = [&sealed.confounder, &*pdu, &tail].concat();
        let mut ciphertext = sealed.encrypted;
        ciphertext.extend(cipher.encryption_checksum(key, usage, &signed).map_err(failed)?);
        ciphertext.rotate_right(ROTATION + FILLER_LEN);

        let (in_token, in_body) = ciphertext.split_at(token.len() - HEADER_LEN);
        header[6..8].copy_from_slice(&(ROTATION as u16).to_be_bytes());
        token.copy_from_slice(&[&header, in_token].concat());
        pdu[secret].copy_from_slice(in_body);
        Ok(())
    }

    fn unseal(&mut self, pdu: &mut [u8], secret: Range<usize>, token: &[u8]) -> Result<(), Error> {
        self.open(pdu, secret, token).ok_or(Error::BadSignature)
    }
}

impl fmt::Debug for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wrapper").field("suite", &self.suite).finish_non_exhaustive()
    }
}
