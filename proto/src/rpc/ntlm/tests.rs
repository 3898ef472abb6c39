use std::time::{Duration, UNIX_EPOCH};

use super::initiator::negotiate;
use super::keys::{self, Session, TO_CLIENT, TO_SERVER};
use super::message::{MIC, Parser, flag};
use super::{NtlmAcceptor, NtlmInitiator};
use crate::rpc::ndr::utf16;
use crate::rpc::{AuthError, Credentials, Error, Sealer, UserName};

// The example of MS-NLMP 4.2.4.
const SESSION_KEY: [u8; 16] = [0x55; 16];
const CHALLENGE: &str = "4e544c4d53535000020000000c000c003800000033828ae20123456789abcdef\
    00000000000000002400240044000000060070170000000f530065007200760065007200\
    02000c0044006f006d00610069006e0001000c0053006500720076006500720000000000";
const AUTHENTICATE: &str = "4e544c4d5353500003000000180018006c00000054005400840000000c000c00\
    480000000800080054000000100010005c00000010001000d8000000358288e20501280a0000000f\
    44006f006d00610069006e00550073006500720043004f004d0050005500540045005200\
    86c35097ac9cec102554764a57cccc19aaaaaaaaaaaaaaaa68cd0ab851e51c96aabc927bebef6a1c\
    01010000000000000000000000000000aaaaaaaaaaaaaaaa00000000\
    02000c0044006f006d00610069006e0001000c005300650072007600650072000000000000000000\
    c5dad2544fc9799094ce1ce90bc9d03e";
const SEALED: &str = "54e50165bf1936dc996020c1811b0f06fb5f";
const SIGNATURE: &str = "010000007fb38ec5c55d497600000000";

fn hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

fn user() -> Credentials {
    Credentials::new(r"Domain\User", "Password")
}

fn answer(credentials: Credentials, challenge: &[u8]) -> Result<Vec<u8>, AuthError> {
    let year_1601 = UNIX_EPOCH - Duration::from_secs(11_644_473_600);
    NtlmInitiator::new(credentials, year_1601).authenticate(challenge, [0xAA; 8], SESSION_KEY)
}

fn acceptor() -> NtlmAcceptor {
    NtlmAcceptor::new(&negotiate().unwrap(), "SERVER", UNIX_EPOCH).unwrap()
}

fn accept(acceptor: &NtlmAcceptor, token: &[u8]) -> Result<UserName, AuthError> {
    let account = |name: &UserName| Some(user()).filter(|user| user.name().matches(name));
    acceptor.accept(token, account).map(|(name, _)| name)
}

#[test]
fn the_keys_of_the_example() {
    let key = keys::response_key("Password", "User", "Domain");
    assert_eq!(key[..], hex("0c868a403bfd7a93a3001ef22ef02e3f"));
    let base_key = keys::hmac(&key, &[&hex("68cd0ab851e51c96aabc927bebef6a1c")]);
    assert_eq!(base_key[..], hex("8de40ccadbc14a82f15cb0ad0de95ca3"));
    let derived = |purpose| keys::derive(&SESSION_KEY, TO_SERVER, purpose);
    assert_eq!(derived("sealing")[..], hex("59f600973cc4960a25480a7c196e4c58"));
    assert_eq!(derived("signing")[..], hex("4788dc861b4782f35d43fd98fe1a2d39"));
}

#[test]
fn the_client_gives_the_responses_of_the_example() {
    let (ours, theirs) = (answer(user(), &hex(CHALLENGE)).unwrap(), hex(AUTHENTICATE));
    let (mut ours, mut theirs) = (Parser::new(&ours, 3).unwrap(), Parser::new(&theirs, 3).unwrap());
    for field in ["LMv2", "NTLMv2", "domain", "user", "workstation", "session key"] {
        let (ours, theirs) = (ours.payload().unwrap(), theirs.payload().unwrap());
        assert_eq!(ours, if field == "workstation" { &[] } else { theirs }, "{field}");
    }
}

#[test]
fn the_client_seals_as_the_example() {
    let (mut text, mut token) = (utf16("Plaintext"), [0; 16]);
    Session::new(&SESSION_KEY, TO_SERVER, TO_CLIENT).seal(&mut text, 0..18, &mut token).unwrap();
    assert_eq!((text, token.to_vec()), (hex(SEALED), hex(SIGNATURE)));
}

#[test]
fn the_server_accepts_the_example_and_unseals_it_once() {
    let nonce = 0x0123_4567_89AB_CDEF_u64.to_be_bytes();
    let acceptor = NtlmAcceptor { negotiate: Vec::new(), challenge: hex(CHALLENGE), nonce };
    let (_, mut sealer) = acceptor.accept(&hex(AUTHENTICATE), |_| Some(user())).unwrap();
    let mut text = hex(SEALED);
    sealer.unseal(&mut text, 0..18, &hex(SIGNATURE)).unwrap();
    assert_eq!(text, utf16("Plaintext"));
    assert_eq!(sealer.unseal(&mut hex(SEALED), 0..18, &hex(SIGNATURE)), Err(Error::BadSignature));
}

#[test]
fn the_server_tells_users_and_passwords_apart() {
    let acceptor = acceptor();
    let log_on = |name, password| {
        accept(&acceptor, &answer(Credentials::new(name, password), acceptor.challenge()).unwrap())
    };
    for name in [r"DOMAIN\user", "user@domain.test", "user"] {
        assert_eq!(log_on(name, "Password").as_ref(), Ok(user().name()));
    }
    assert_eq!(log_on("user", "password"), Err(AuthError::WrongPassword(UserName::new("user"))));
    assert_eq!(log_on("other", "Password"), Err(AuthError::UnknownUser(UserName::new("other"))));
}

#[test]
fn the_mic_covers_all_three_messages() {
    let mut acceptor = acceptor();
    let token = answer(user(), acceptor.challenge()).unwrap();
    let mut without_mic = token.clone();
    without_mic[MIC].fill(0);
    assert_eq!(accept(&acceptor, &without_mic), Err(AuthError::Tampered));
    acceptor.challenge[32] ^= 1;
    assert_eq!(accept(&acceptor, &token), Err(AuthError::Tampered));
    acceptor.challenge[32] ^= 1;
    acceptor.negotiate[32] ^= 1;
    assert_eq!(accept(&acceptor, &token), Err(AuthError::Tampered));
}

#[test]
fn neither_side_settles_for_less() {
    let without = |mut message: Vec<u8>, at: usize, flag: u32| {
        message[at..at + 4]
            .iter_mut()
            .zip(flag.to_le_bytes())
            .for_each(|(byte, bit)| *byte &= !bit);
        message
    };
    for flag in [
        flag::SIGN,
        flag::SEAL,
        flag::EXTENDED_SESSION_SECURITY,
        flag::KEYS_128,
        flag::KEY_EXCHANGE,
    ] {
        let client = answer(user(), &without(hex(CHALLENGE), 20, flag));
        assert!(matches!(client, Err(AuthError::TooWeak(_))), "{flag:x}");
        let server = NtlmAcceptor::new(&without(negotiate().unwrap(), 12, flag), "S", UNIX_EPOCH);
        assert!(matches!(server, Err(AuthError::TooWeak(_))), "{flag:x}");
    }
    let mut version_1 = hex(AUTHENTICATE);
    version_1[20] = 24;
    assert_eq!(accept(&acceptor(), &version_1), Err(AuthError::TooWeak("NTLMv2")));
}
