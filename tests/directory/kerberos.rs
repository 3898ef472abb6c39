//! `auth=kerberos` through the client, against Samba.
//!
//! Samba has no MSMQ interface. So a log-on that is right gets its tickets from the KDC, presents
//! one in a bind, and is told that the interface is missing. `rpc::kerberos` makes sealed calls.

use msmq::{Builder, Client, Finding, Step};
use msmq_mock_server::MockServer;

use crate::samba;

/// What `diagnose` says of the log-on, which a receiver must say too.
async fn failure(client: Client) -> String {
    let checks = client.diagnose(None).await.unwrap();
    let check = checks.into_iter().find(|check| check.step == Step::LogOn).unwrap();
    let Finding::Failed(why) = check.finding else { panic!("{check:?}") };
    assert_eq!(client.receiver("q").await.unwrap_err().to_string(), why);
    why
}

#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn a_client_gets_tickets_or_names_the_cause_and_never_tries_ntlm() {
    let Some(samba::Domain { host, name, user, password, .. }) = samba::enter() else { return };
    let client = |port: u16, password: &str, parameters: &str| {
        let url = format!("msmq://{name};{user}@{host}?rpc_port={port}&{parameters}");
        url.parse::<Builder>().unwrap().password(password).build().unwrap()
    };
    let kerberos = format!("auth=kerberos&kdc={host}");
    let why = failure(client(135, &password, &kerberos)).await;
    assert!(why.contains("does not offer interface"), "{why}");

    // The mock takes this account by NTLM, so any fallback would succeed.
    let mock = MockServer::builder().name(&host).queue("q");
    let mock = mock.user(&format!(r"{name}\{user}"), "only the mock's").start().await.unwrap();
    let port = mock.rpc_port();
    client(port, "only the mock's", "auth=ntlm").receiver("q").await.unwrap();
    let why = failure(client(port, "only the mock's", &kerberos)).await;
    assert!(why.contains(r"the password for LAB\Administrator is wrong"), "{why}");

    let mock = MockServer::builder().name(&host).queue("q");
    let mock = mock.user(&format!(r"{name}\{user}"), &password).start().await.unwrap();
    let port = mock.rpc_port();
    client(port, &password, "auth=ntlm").receiver("q").await.unwrap();
    for (parameters, expected) in [
        (
            format!("{kerberos}&spn=host/none.lab.test"),
            "does not know the service name host/none.lab.test",
        ),
        (format!("{kerberos}:89"), "cannot reach the KDC"),
        (format!("{kerberos}&keytab=missing.keytab"), "cannot be read"),
        // The ticket is good, and the server knows no Kerberos.
        (kerberos, "refused the connection"),
    ] {
        let why = failure(client(port, &password, &parameters)).await;
        assert!(why.contains(expected), "{why}");
    }
}
