//! The directory against Samba's domain controller.

use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use msmq::{
    Address, AddressKind, Builder, Client, DirectoryBuilder, DirectoryError, Query, QueueSettings,
    Relation,
};
use msmq_mock_server::MockServer;

use super::lookups::{self, cause};
use crate::samba::{self, Domain};

const COMPUTER: &str = "CN=APP01,OU=Servers\\, old,DC=lab,DC=test";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap()
}

fn run(program: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} {arguments:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn samba_tool(arguments: &[&str]) -> String {
    run("samba-tool", &[arguments, &["-s", &variable("DC_CONF")]].concat(), "")
}

/// Adds objects straight to the database, in one transaction. Only so can their GUIDs be chosen.
fn add(ldif: &str) {
    const SCRIPT: &str = "
import sys
from samba import auth, param, samdb
settings = param.LoadParm()
settings.load(sys.argv[1])
database = samdb.SamDB(lp=settings, session_info=auth.system_session())
database.transaction_start()
database.add_ldif(sys.stdin.read(), ['relax:0'])
database.transaction_commit()";
    run("/usr/bin/python3", &["-c", SCRIPT, &variable("DC_CONF")], ldif);
}

/// The computer `app01`, outside `CN=Computers`, with a queue manager of this GUID.
fn add_computer(host: &str, machine: msmq::Uuid) {
    add(&format!(
        "dn: OU=Servers\\, old,DC=lab,DC=test\nobjectClass: organizationalUnit\n\n\
         dn: {COMPUTER}\nobjectClass: computer\nsAMAccountName: APP01$\ndNSHostName: {host}\n\n\
         dn: CN=msmq,{COMPUTER}\nobjectClass: mSMQConfiguration\nobjectGUID: {machine}\n"
    ));
}

fn settings(domain: &Domain, url: &str) -> DirectoryBuilder {
    let builder = url.parse::<DirectoryBuilder>().unwrap().ca_file(variable("DC_CA"));
    builder.user(format!(r"{}\{}", domain.name, domain.user)).password(&domain.password)
}

#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn samba_passes_the_lookups() {
    let Some(domain) = samba::enter() else { return };
    add_computer("app01.lab.test", msmq::Uuid::new_v4());
    let directory = settings(&domain, &domain.host).build().unwrap();
    lookups::all(&directory).await;

    // What others write, we read; and what we write, they read.
    let (label, head) = (BASE64_STANDARD.encode("Crème (*)"), "a".repeat(55));
    let dn = format!("CN={head}-3f309b2f,CN=msmq,{COMPUTER}");
    add(&format!(
        "dn: {dn}\nobjectClass: mSMQQueue\nmSMQQueueNameExt: aaaaaaaaa\nmSMQLabelEx:: {label}\n\
         mSMQQueueQuota: -1\nobjectGUID: 00112233-4455-6677-8899-aabbccddeeff\n"
    ));
    let path = format!(r"app01.lab.test\{}", "a".repeat(64));
    let theirs = directory.delete(&path).await.unwrap();
    assert_eq!(theirs.format_name.to_string(), "PUBLIC=00112233-4455-6677-8899-aabbccddeeff");
    assert_eq!((&*theirs.label, theirs.quota_kib), ("Crème (*)", None));
    directory.create(&path, &QueueSettings::new().anyone_may_send()).await.unwrap();
    let rights = samba_tool(&["dsacl", "get", "--objectdn", &dn]);
    for grant in [
        "(OA;;CR;06bd3202-df3e-11d1-9c86-006008764d0e;;AN)",
        "(A;;RPLORC;;;WD)",
        "(A;;LC;;;AN)",
        ";;;DA)",
    ] {
        assert!(rights.contains(grant), "{rights}");
    }
    directory.delete(&path).await.unwrap();

    let queue = |n| format!("dn: CN=q{n:04},CN=msmq,{COMPUTER}\nobjectClass: mSMQQueue\n\n");
    add(&(0..lookups::MANY).map(queue).collect::<String>());
    lookups::many_queues_all_come_back(&directory).await;
    let on = |name| Query::all().computer(Relation::Equal, name);
    assert_eq!(directory.find(&on("dc1")).await.unwrap(), []);
    assert_eq!(directory.find(&on("app01.lab.test")).await.unwrap().len(), lookups::MANY);
}

#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn certificates_passwords_and_rights_are_checked() {
    let Some(domain) = samba::enter() else { return };
    add_computer("app01.lab.test", msmq::Uuid::new_v4());
    let find = async |builder: DirectoryBuilder| builder.build()?.find(&Query::all()).await;
    let usual = || settings(&domain, &domain.host);
    let start_tls = || settings(&domain, &format!("ldap://{}", domain.host));
    find(start_tls().user(format!("{}@{}", domain.user, domain.realm))).await.unwrap();

    let folder = tempfile::tempdir().unwrap();
    let pem = std::fs::read_to_string(variable("DC_CA")).unwrap();
    let base64: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let utf16 = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    for bytes in [
        BASE64_STANDARD.decode(base64).unwrap(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        std::fs::write(folder.path().join("ca.cer"), bytes).unwrap();
        find(usual().ca_file(folder.path().join("ca.cer"))).await.unwrap();
    }

    let unrelated = concat!(env!("CARGO_MANIFEST_DIR"), "/directory/unrelated-ca.pem");
    for (builder, expected) in [
        (usual().ca_file(unrelated), "as the CA file"),
        (start_tls().ca_file(unrelated), "as the CA file"),
        (settings(&domain, "localhost"), "full DNS name"),
        (settings(&domain, "127.0.0.1"), "full DNS name"),
        (usual().password("wrong"), "password is wrong"),
        (usual().user("").password(""), "give a user and a password"),
        (settings(&domain, "dc1.lab.test:637"), "does not answer"),
    ] {
        let error = cause(find(builder).await).to_string();
        assert!(error.contains(expected), "{error}");
    }

    samba_tool(&["user", "add", "alice", &domain.password]);
    let wrong = usual().user(r"LAB\alice").password("wrong").build().unwrap();
    samba_tool(&["domain", "passwordsettings", "set", "--account-lockout-threshold=3"]);
    for _ in 0..5 {
        assert!(matches!(
            cause(wrong.find(&Query::all()).await),
            DirectoryError::LogonRefused { .. }
        ));
    }
    // The account has not been locked out.
    let (alice, admin) = (usual().user(r"LAB\alice").build().unwrap(), usual().build().unwrap());
    let plain = QueueSettings::new();
    assert_eq!(cause(alice.create(r"app01\hers", &plain).await), DirectoryError::AccessDenied);
    let theirs = admin.create(r"app01\theirs", &plain).await.unwrap();
    assert_eq!(alice.queue(&theirs).await.unwrap(), theirs);
    assert_eq!(
        cause(alice.update(&theirs, &plain.clone().label("x")).await),
        DirectoryError::AccessDenied
    );
    assert_eq!(cause(alice.delete(&theirs).await), DirectoryError::AccessDenied);

    // Allowed only to create, she has every right on what she creates.
    let parent = format!("CN=msmq,{COMPUTER}");
    samba_tool(&["dsacl", "set", "--objectdn", &parent, "--sddl", "(A;;CC;;;AU)"]);
    let hers = alice.create(r"app01\hers", &plain).await.unwrap();
    alice.update(&hers, &plain.label("x")).await.unwrap();
    alice.delete(&hers).await.unwrap();
}

/// The network is the test's own, so a mock can have Windows' ports.
#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn names_by_guid_lead_to_another_server_and_credentials_do_not() {
    let Some(domain) = samba::enter() else { return };
    let other = MockServer::builder().port(1801).epm_port(135).queue("orders").queue(r".\invoices");
    let open = other.clone().bind([127, 0, 0, 2].into()).allow_anonymous().start().await.unwrap();
    let [private, public] = ["orders", r".\invoices"].map(|name| open.format_name(name).unwrap());
    let (AddressKind::Private { machine, .. }, AddressKind::Public { guid, .. }) =
        (private.kind(), public.kind())
    else {
        unreachable!()
    };
    add_computer("127.0.0.2", *machine);
    add(&format!(
        "dn: CN=invoices,CN=msmq,{COMPUTER}\nobjectClass: mSMQQueue\nobjectGUID: {guid}\n"
    ));

    let directory = settings(&domain, &domain.host).build().unwrap();
    let home = MockServer::builder().user("alice", "secret").start().await.unwrap();
    let with_home = home.url().parse::<Builder>().unwrap();
    let clients =
        [with_home, Client::builder()].map(|b| b.directory(directory.clone()).build().unwrap());
    let dead_letters: Address = format!("MACHINE={machine};DEADLETTER").parse().unwrap();
    for client in &clients {
        open.put("Deadletter$", "one").unwrap();
        for queue in [&private, &public] {
            client.sender(queue).unwrap().send("one").await.unwrap();
        }
        for queue in [&private, &public, &dead_letters] {
            let delivery = client.receiver(queue).await.unwrap().receive().await.unwrap();
            assert_eq!(delivery.text().unwrap(), "one");
            delivery.ack().await.unwrap();
        }
    }

    // This one would take the home server's account.
    open.stop().await;
    let _strict = other.bind([127, 0, 0, 2].into()).user("alice", "secret").start().await.unwrap();
    let error = clients[0].receiver(&public).await.unwrap_err().to_string();
    assert!(error.contains("refuses anonymous calls"), "{error}");
}
