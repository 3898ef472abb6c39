//! Log-ons, rights, sharing and finding the port.

use msmq::{Authentication, Error, Finding, Hresult, Step};
use msmq_mock_server::{Queue, Right};

use super::*;

const PASSWORD: &str = "p@ss:w/rd#ü?";

async fn guarded() -> Rig {
    let secret = Queue::new("secret").grant(r"LAB\alice", Right::Receive).grant("bob", Right::Peek);
    let users =
        mock().user(r"LAB\alice", PASSWORD).limited_user("bob", "b").limited_user("eve", "e");
    Rig::on(users.queue(secret)).await
}

fn client_of(rig: &Rig, user: &str, password: &str) -> Client {
    rig.settings().user(user).password(password).build().unwrap()
}

#[tokio::test]
async fn a_user_is_named_in_any_of_three_ways() {
    let rig = guarded().await;
    rig.client.receiver("secret").await.unwrap();
    for user in [r"lab\ALICE", "alice@LAB", "alice"] {
        client_of(&rig, user, PASSWORD).receiver("secret").await.unwrap();
    }
    for user in [r"LAB\alice", "LAB;alice", "LAB%5Calice", "alice@lab", "alice%40lab"] {
        let url = format!("msmq://{user}@127.0.0.1?rpc_port={}", rig.server.rpc_port());
        let client = url.parse::<Builder>().unwrap().password(PASSWORD).build().unwrap();
        client.receiver("secret").await.expect(user);
    }
}

#[tokio::test]
async fn a_wrong_password_or_none_is_refused_and_never_shown() {
    let rig = guarded().await;
    let anonymous = rig.settings().authentication(Authentication::None).build().unwrap();
    for client in
        [client_of(&rig, "alice", "hunter2"), client_of(&rig, "mallory", "hunter2"), anonymous]
    {
        let error = client.receiver("q").await.unwrap_err();
        assert!(
            matches!(&error, Error::Rpc(e) if e.is_logon_refused() && !e.is_transient()),
            "{error}"
        );
        let shown = format!("{error} {error:?} {client:?} {:?}", rig.settings());
        assert!(
            shown.contains("password") && !shown.contains("hunter2") && !shown.contains("w/rd")
        );
    }
    assert_eq!(rig.server.refusals().len(), 3);
    for url in [
        "msmq://a:hunter2/x@h",
        "msmq://a:hunter2@h:x",
        "http://a:hunter2@h",
        "msmq://a:1?hunter2@h",
    ] {
        assert!(!Client::new(url).unwrap_err().to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn rights_decide_who_may_peek_and_who_may_receive() {
    let rig = guarded().await;
    rig.server.put("secret", "x").unwrap();
    let (bob, eve) = (client_of(&rig, "bob", "b"), client_of(&rig, "eve", "e"));
    let denied = Some(Hresult::ACCESS_DENIED);
    assert_eq!(eve.receiver("secret").peek_only().await.unwrap_err().hresult(), denied);
    assert_eq!(bob.receiver("secret").await.unwrap_err().hresult(), denied);
    assert_eq!(bob.receiver("secret;poison").await.unwrap_err().hresult(), denied);

    let peeker = bob.receiver("secret").peek_only().await.unwrap();
    assert!(peeker.try_peek().await.unwrap().is_some());
    assert_eq!(peeker.try_receive().await.unwrap_err().hresult(), denied);
    assert_eq!(peeker.purge().await.unwrap_err().hresult(), Some(Hresult::STATUS_ACCESS_DENIED));
    assert_eq!(bob.list_queues().await.unwrap_err().hresult(), denied);
    assert!(eve.queue_exists("secret").await.unwrap() && !eve.queue_exists("other").await.unwrap());
}

#[tokio::test]
async fn the_port_comes_from_the_endpoint_mapper_and_the_name_from_the_settings() {
    let rig = Rig::on(mock().name("app01").user("alice", "a")).await;
    let settings = Client::builder()
        .server("localhost")
        .epm_port(rig.server.epm_port())
        .user("alice")
        .password("a");
    let by_alias = settings.clone().build().unwrap();
    assert_eq!(by_alias.receiver("q").await.unwrap_err().hresult(), Some(Hresult::QUEUE_NOT_FOUND));
    assert_eq!(by_alias.list_queues().await.unwrap_err().hresult(), Some(Hresult::QUEUE_NOT_FOUND));

    let client = settings.name("APP01").build().unwrap();
    for queue in ["q", r"app01\private$\q", "net.msmq://localhost/private/q"] {
        client.receiver(queue).await.expect(queue);
    }
    assert_eq!(client.list_queues().await.unwrap().len(), 2);
}

#[tokio::test]
async fn diagnosis_names_the_step_that_fails_and_touches_no_message() {
    let rig = guarded().await;
    rig.server.put("secret", "x").unwrap();
    let elsewhere = rig.server.epm_port();
    let unmapped = Client::builder()
        .server("127.0.0.1")
        .port(rig.server.port())
        .epm_port(rig.server.rpc_port());
    for (settings, queue, expected, advice) in [
        (rig.settings(), "secret", vec![], ""),
        (rig.settings().port(elsewhere), "secret", vec![Step::BinaryPort], "firewall"),
        (unmapped, "secret", vec![Step::EndpointMapper, Step::LogOn], "rpc_port"),
        (rig.settings().password("wrong"), "secret", vec![Step::LogOn], "password"),
        (
            rig.settings().user("bob").password("b"),
            "secret",
            vec![Step::OpenQueue],
            "Receive Message",
        ),
        (rig.settings(), "missing", vec![Step::OpenQueue], "`name`"),
    ] {
        let client = settings.build().unwrap();
        let checks = client.diagnose(Some(&client.address(queue).unwrap())).await.unwrap();
        let failed = checks.iter().filter(|check| matches!(check.finding, Finding::Failed(_)));
        assert_eq!(
            failed.clone().map(|check| check.step).collect::<Vec<_>>(),
            expected,
            "{checks:?}"
        );
        assert!(format!("{:?}", failed.collect::<Vec<_>>()).contains(advice), "{checks:?}");
    }
    assert_eq!((rig.server.count("secret").unwrap(), rig.server.discards().len()), (1, 0));
}

#[tokio::test]
async fn a_path_name_with_the_home_servers_short_name_is_the_home_servers() {
    let rig = Rig::on(mock().name("localhost.corp.example")).await;
    let client = rig.settings().name("localhost.corp.example").build().unwrap();
    client.sender(r"LOCALHOST\private$\q").unwrap().send(numbered(1)).await.unwrap();
    let delivery = first(&client.receiver(r"localhost\private$\q").await.unwrap()).await;
    assert_eq!(number(&delivery), 1);
}
