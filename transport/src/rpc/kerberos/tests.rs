use msmq_proto::rpc::{AuthError, Credentials, Error, Sealer};
use picky_krb::constants::error_codes::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::Kerberos;
use super::keytab::newest_key;
use super::wrap::Wrapper;

fn settings(user: &str, server: &str) -> Kerberos {
    Kerberos::with_password(Credentials::new(user, "secret"), server)
}

#[test]
fn the_realm_comes_from_the_user_or_else_from_the_server() {
    for (user, server, realm) in [
        ("alice@users.test", "mq.lab.test", Some("USERS.TEST")),
        (r"LAB\alice", "mq.lab.test", Some("LAB.TEST")),
        (r"OTHER\alice", "mq.lab.test", Some("OTHER")),
        ("alice", "mq.lab.test", Some("LAB.TEST")),
        ("alice", "mq", None),
        ("alice", "127.0.0.1", None),
    ] {
        assert_eq!(settings(user, server).user_realm().ok().as_deref(), realm, "{user} {server}");
    }
    assert_eq!(settings("alice", "mq").realm("Set").user_realm().unwrap(), "Set");
}

#[test]
fn a_keytab_gives_the_user_s_newest_aes_key() {
    let entry = |user: &[u8; 3], key_type, key, full_version: &[u8]| {
        let principal = [&[0, 1, 0, 1, b'R', 0, 3][..], user].concat();
        let record = [&principal[..], &[0; 8], &[9, 0, key_type, 0, 1, key], full_version].concat();
        [&(record.len() as u32).to_be_bytes()[..], &record].concat()
    };
    let deleted = vec![0xFF, 0xFF, 0xFF, 0xFE, 0, 0];
    let entries = [
        vec![5, 2],
        entry(b"bob", 18, 1, &[0, 0, 1, 9]),
        deleted,
        entry(b"bob", 18, 2, &[]),
        entry(b"bob", 23, 3, &[0, 0, 2, 9]),
        entry(b"eve", 18, 4, &[0, 0, 2, 9]),
    ];
    let file = entries.concat();
    assert_eq!(newest_key(&file, "Bob", "R"), Ok(&[1][..]));
    assert!(newest_key(&file, "bob", "OTHER").unwrap_err().contains("no AES-256 key"));
    assert!((0..file.len()).all(|len| newest_key(&file[..len], "eve", "R").is_err()));
}

#[test]
fn wrapped_pdus_open_only_unchanged_and_in_order() {
    let client = || Wrapper::new(vec![7; 32].into(), 10, u64::from(u32::MAX)).unwrap();
    let mut server = client().into_server();
    let clear: Vec<u8> = (0..64).collect();
    let [first, second] = [(); 2].map(|()| {
        let mut pdu = [&clear[..], &[0; 76]].concat();
        let (signed, token) = pdu.split_at_mut(64);
        server.seal(signed, 24..56, token).unwrap();
        pdu
    });
    let open = |client: &mut Wrapper, pdu: &[u8]| {
        let mut signed = pdu[..64].to_vec();
        client.unseal(&mut signed, 24..56, &pdu[64..]).map(|()| signed)
    };
    let mut in_order = client();
    assert_eq!([&first, &second].map(|pdu| open(&mut in_order, pdu).unwrap()), [&clear[..]; 2]);
    assert_eq!(open(&mut in_order, &second), Err(Error::BadSignature), "replayed");

    let mut renumbered = second.clone();
    renumbered[64..80].copy_from_slice(&first[64..80]);
    assert_eq!(open(&mut client(), &renumbered), Err(Error::BadSignature), "one was dropped");
    for at in (0..64).chain(80..first.len()) {
        let mut changed = first.clone();
        changed[at] ^= 1;
        assert_eq!(open(&mut client(), &changed), Err(Error::BadSignature), "byte {at}");
    }
    assert!((64..first.len()).all(|len| open(&mut client(), &first[..len]).is_err()));
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    assert!(content.len() < 128);
    [&[tag, content.len() as u8], content].concat()
}

/// A `KRB-ERROR` (RFC 4120 5.9.1).
fn krb_error(code: u32) -> Vec<u8> {
    let field = |number: u8, tag, content: &[u8]| der(0xA0 + number, &der(tag, content));
    let name = [field(0, 2, &[2]), field(1, 0x30, &der(0x1B, b"krbtgt"))].concat();
    let fields = [
        field(0, 2, &[5]),
        field(1, 2, &[30]),
        field(4, 0x18, b"20200101000000Z"),
        field(5, 2, &[0]),
        field(6, 2, &[code as u8]),
        field(9, 0x1B, b"LAB.TEST"),
        field(10, 0x30, &name),
    ];
    der(0x7E, &der(0x30, &fields.concat()))
}

#[tokio::test]
async fn clock_skew_is_named_whether_the_kdc_or_the_server_reports_it() {
    let kdc = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kerberos = settings("alice", "mq.lab.test").kdc(kdc.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = kdc.accept().await {
            let mut request = vec![0; stream.read_u32().await.unwrap() as usize];
            stream.read_exact(&mut request).await.unwrap();
            let reply = krb_error(KRB_AP_ERR_SKEW);
            stream.write_u32(reply.len() as u32).await.unwrap();
            stream.write_all(&reply).await.unwrap();
        }
    });
    assert_eq!(kerberos.initiator().await.err(), Some(AuthError::ClockSkew));

    for code in [KRB_AP_ERR_SKEW, KRB_AP_ERR_TKT_EXPIRED, KRB_AP_ERR_TKT_NYV, KDC_ERR_NEVER_VALID] {
        let in_spnego = der(0xA1, &der(0x30, &der(0xA2, &der(4, &krb_error(code)))));
        assert_eq!(super::logon::explain(&kerberos, &in_spnego), Some(AuthError::ClockSkew));
    }
}
