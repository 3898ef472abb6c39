//! NTLMv2's keys (MS-NLMP 3.3.2) and session security (3.4).

use std::fmt;
use std::ops::Range;

use ctutils::CtEq;
use hmac::{Hmac, KeyInit, Mac};
use md4::Md4;
use md5::{Digest, Md5};
use rc4::{Rc4, StreamCipher};

use crate::rpc::credentials::uppercase;
use crate::rpc::ndr::utf16;
use crate::rpc::{AuthError, Error, Sealer};

pub type Key = [u8; 16];

pub fn random<const N: usize>() -> Result<[u8; N], AuthError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| AuthError::Provider(error.to_string()))?;
    Ok(bytes)
}

fn keyed<T: KeyInit>(key: &Key) -> T {
    T::new_from_slice(key).expect("HMAC and RC4 take 16-byte keys")
}

fn finish(mut mac: Hmac<Md5>, parts: &[&[u8]]) -> Key {
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

pub fn hmac(key: &Key, parts: &[&[u8]]) -> Key {
    finish(keyed(key), parts)
}

/// Compares in constant time.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

/// `NTOWFv2`.
pub fn response_key(password: &str, user: &str, domain: &str) -> Key {
    hmac(&Md4::digest(utf16(password)).into(), &[&utf16(&uppercase(user)), &utf16(domain)])
}

/// Encrypts or decrypts the session key under the `SessionBaseKey`, which in NTLMv2 is also the
/// key exchange key (3.4.5.1).
pub fn exchange(response_key: &Key, proof: &Key, mut session_key: Key) -> Key {
    keyed::<Rc4>(&hmac(response_key, &[proof])).apply_keystream(&mut session_key);
    session_key
}

/// `SIGNKEY` and `SEALKEY` (3.4.5.2, 3.4.5.3).
pub fn derive(session_key: &Key, direction: &str, purpose: &str) -> Key {
    let constant = format!("session key to {direction} {purpose} key magic constant\0");
    Md5::new().chain_update(session_key).chain_update(constant).finalize().into()
}

pub const TO_SERVER: &str = "client-to-server";
pub const TO_CLIENT: &str = "server-to-client";

/// Runs the cipher a word at a time: given a fixed size, its loop is unrolled and a third faster.
#[inline]
fn crypt(cipher: &mut Rc4, bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut::<8>();
    for word in words {
        let mut stream = [0; 8];
        cipher.write_keystream(&mut stream);
        *word = (u64::from_ne_bytes(*word) ^ u64::from_ne_bytes(stream)).to_ne_bytes();
    }
    cipher.apply_keystream(rest);
}

struct Direction {
    /// Keyed once, and cloned for each PDU.
    mac: Hmac<Md5>,
    cipher: Rc4,
    sequence: u32,
}

impl Direction {
    fn new(session_key: &Key, direction: &str) -> Self {
        let mac = keyed(&derive(session_key, direction, "signing"));
        Self { mac, cipher: keyed(&derive(session_key, direction, "sealing")), sequence: 0 }
    }

    /// Passes the secret through `step`, which gives the checksum its clear text and runs the cipher.
    /// A block at a time, as the processor can overlap the two.
    #[inline]
    fn checksum(
        &mut self,
        pdu: &mut [u8],
        secret: Range<usize>,
        step: impl Fn(&mut Hmac<Md5>, &mut Rc4, &mut [u8]),
    ) -> Key {
        let mut mac = self.mac.clone();
        mac.update(&self.sequence.to_le_bytes());
        mac.update(&pdu[..secret.start]);
        // So that the blocks are MD5's own, and need no copying.
        let start = secret.end.min((secret.start + 4).next_multiple_of(64) - 4);
        step(&mut mac, &mut self.cipher, &mut pdu[secret.start..start]);
        for block in pdu[start..secret.end].chunks_mut(64) {
            step(&mut mac, &mut self.cipher, block);
        }
        finish(mac, &[&pdu[secret.end..]])
    }

    /// `NTLMSSP_MESSAGE_SIGNATURE` (2.2.2.9.2, 3.4.4.2). The cipher must have passed the message.
    fn signature(&mut self, checksum: Key) -> [u8; 16] {
        let mut signature = [0; 16];
        signature[0] = 1;
        signature[4..12].copy_from_slice(&checksum[..8]);
        signature[12..].copy_from_slice(&self.sequence.to_le_bytes());
        self.cipher.apply_keystream(&mut signature[4..12]);
        self.sequence = self.sequence.wrapping_add(1);
        signature
    }
}

pub struct Session {
    outgoing: Direction,
    incoming: Direction,
}

impl Session {
    pub fn new(session_key: &Key, outgoing: &str, incoming: &str) -> Self {
        let [outgoing, incoming] = [outgoing, incoming].map(|way| Direction::new(session_key, way));
        Self { outgoing, incoming }
    }
}

impl Sealer for Session {
    fn token_len(&self) -> usize {
        16
    }

    fn seal(
        &mut self,
        pdu: &mut [u8],
        secret: Range<usize>,
        token: &mut [u8],
    ) -> Result<(), Error> {
        let checksum = self.outgoing.checksum(pdu, secret, |mac, cipher, block| {
            mac.update(block);
            crypt(cipher, block);
        });
        token.copy_from_slice(&self.outgoing.signature(checksum));
        Ok(())
    }

    fn unseal(&mut self, pdu: &mut [u8], secret: Range<usize>, token: &[u8]) -> Result<(), Error> {
        let checksum = self.incoming.checksum(pdu, secret, |mac, cipher, block| {
            crypt(cipher, block);
            mac.update(block);
        });
        let expected = self.incoming.signature(checksum);
        if same(&expected, token) { Ok(()) } else { Err(Error::BadSignature) }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealing_in_pieces_equals_one_pass_of_each_primitive() {
        let key = [7; 16];
        let mut session = Session::new(&key, TO_SERVER, TO_CLIENT);
        let mut cipher: Rc4 = keyed(&derive(&key, TO_SERVER, "sealing"));
        for len in 0..200 {
            let mut pdu: Vec<u8> = (0..24 + len + 8).map(|index| index as u8).collect();
            let (secret, mut whole, mut token) = (24..24 + len, pdu.clone(), [0; 16]);
            let parts = [&(len as u32).to_le_bytes()[..], &whole];
            let mut checksum = hmac(&derive(&key, TO_SERVER, "signing"), &parts);
            cipher.apply_keystream(&mut whole[secret.clone()]);
            cipher.apply_keystream(&mut checksum[..8]);
            session.seal(&mut pdu, secret, &mut token).unwrap();
            assert_eq!((pdu, &token[4..12]), (whole, &checksum[..8]), "{len}");
        }
    }
}
