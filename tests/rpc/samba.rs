//! Our client against Samba's RPC server.

use std::net::SocketAddr;

use futures_util::future::try_join_all;
use msmq_proto::rpc::{self as proto, Credentials, Fault, endpoint_mapper, remote_read};
use msmq_transport::rpc::{Auth, CallError, Client, ConnectOptions, Error, map_endpoint};

use super::samr;
use crate::samba;

const MAPPER: (&str, u16) = ("127.0.0.1", endpoint_mapper::PORT);

pub async fn connect(options: &ConnectOptions) -> Result<Client, Error> {
    let port = map_endpoint(MAPPER, samr::INTERFACE, &ConnectOptions::default()).await?;
    Client::connect(SocketAddr::from(([127, 0, 0, 1], port)), samr::INTERFACE, options).await
}

/// Sealed calls that are fragmented both ways, pipelined, and shared across a group.
pub async fn exercise(auth: Auth) {
    let options = ConnectOptions { auth, ..Default::default() };
    let first = connect(&options).await.unwrap();
    assert!(first.is_multiplexed());
    let domain = samr::open_builtin_domain(&first).await.unwrap();
    let counts = [1000, 1, 2, 3, 4, 900];
    try_join_all(counts.map(|count| samr::look_up(&first, domain, count))).await.unwrap();

    let joining = ConnectOptions { group: first.group(), multiplex: false, ..options.clone() };
    let second = connect(&joining).await.unwrap();
    assert!(!second.is_multiplexed());
    try_join_all([5, 6].map(|count| samr::look_up(&second, domain, count))).await.unwrap();

    let stranger = connect(&options).await.unwrap();
    let foreign = samr::look_up(&stranger, domain, 1).await;
    assert!(matches!(foreign, Err(CallError::Fault(Fault::CONTEXT_MISMATCH))), "{foreign:?}");
    samr::open_builtin_domain(&stranger).await.expect("a fault leaves the ciphers in step");
}

#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn ntlm_calls_are_sealed_and_fragmented_both_ways() {
    let Some(samba::Domain { host, realm, name, user, password }) = samba::enter() else { return };
    let ntlm = |user: &str, password: &str| Auth::Ntlm(Credentials::new(user, password));
    exercise(ntlm(&format!(r"{name}\{user}"), &password)).await;
    for user in [&format!("{user}@{realm}"), &user] {
        let options = ConnectOptions { auth: ntlm(user, &password), ..Default::default() };
        samr::open_builtin_domain(&connect(&options).await.unwrap()).await.expect(user);
    }

    let options = ConnectOptions { auth: ntlm(&user, "wrong"), ..Default::default() };
    let refused = samr::open_builtin_domain(&connect(&options).await.unwrap()).await;
    assert!(matches!(refused, Err(CallError::LogonRefused(_))), "{refused:?}");

    let group = Some(proto::GroupId(0x1234_5678.try_into().unwrap()));
    let gone = connect(&ConnectOptions { group, ..Default::default() }).await;
    assert!(matches!(gone, Err(Error::Protocol(proto::Error::GroupGone))), "{gone:?}");
    let by_name = (host, endpoint_mapper::PORT);
    let unknown = map_endpoint(by_name, remote_read::INTERFACE, &ConnectOptions::default()).await;
    assert!(matches!(unknown, Err(Error::NotRegistered { .. })), "{unknown:?}");
}
