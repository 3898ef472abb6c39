//! `msmq directory`, and the other commands with a directory.

use msmq_mock_server::{MockServer, Queue};
use serde_json::{Value, json};

use crate::support::{Finished, Run, bare, msmq, server};

async fn with_directory(server: &MockServer, args: &[&str]) -> Finished {
    msmq(server, args).args(["--ldap-url", &server.serve_directory().unwrap()]).run().await
}

fn paths(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["path"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn find_takes_each_relation() {
    let server = server().await;
    for (name, label) in [("a", "(a*"), ("b", r"é\"), ("c", "éz"), ("d", "ö")] {
        server.create_queue(Queue::public(name).label(label)).unwrap();
    }
    let find = async |args: &[&str]| {
        let found = with_directory(&server, &[&["directory", "find"], args].concat()).await;
        paths(&found.ok()).concat().replace(r"localhost\", "")
    };
    assert_eq!(find(&[]).await, "abcd");
    assert_eq!(find(&["--label", "(a*", "--computer", "LOCALHOST"]).await, "a");
    assert_eq!(find(&["--label", "*"]).await, "");
    for (relation, expected) in
        [("eq", "b"), ("ne", "acd"), ("lt", "ac"), ("gt", "d"), ("le", "abc"), ("ge", "bd")]
    {
        assert_eq!(find(&["--label", r"É\", "--relation", relation]).await, expected, "{relation}");
    }
}

#[tokio::test]
async fn a_created_queue_is_sent_to_by_its_format_name_and_deleted() {
    let (server, kind) = (server().await, "00112233-4455-6677-8899-aabbccddeeff");
    let create = ["directory", "create", r".\Ledger", "--label", "Books", "--type", kind];
    let flags = ["--transactional", "--journal", "--quota-kib", "64", "--anyone-may-send"];
    let created = with_directory(&server, &[&create[..], &flags].concat()).await.ok();
    let name = server.format_name(r".\ledger").unwrap().to_string();
    let fields = ["path", "label", "format_name", "transactional", "journal", "quota_kib"];
    let expected = json!([r"localhost\ledger", "Books", name, true, true, 64]);
    assert_eq!(json!(fields.map(|field| &created[0][field])), expected);
    assert_eq!(with_directory(&server, &["directory", "find", "--type", kind]).await.ok(), created);
    with_directory(&server, &create).await.fails(1, "exists already");

    with_directory(&server, &["send", &name, "one", "--transactional"]).await.ok();
    assert_eq!(with_directory(&server, &["receive", &name]).await.ok()[0]["body"], "one");
    let steps = with_directory(&server, &["doctor", &name]).await.ok();
    assert_eq!([&steps[0]["step"], &steps[0]["status"]], ["directory", "ok"]);

    let delete = ["directory", "delete", r"localhost\ledger"];
    assert_eq!(with_directory(&server, &delete).await.ok(), created);
    with_directory(&server, &delete).await.fails(1, "has no public queue");
    with_directory(&server, &["doctor", &name])
        .await
        .fails(1, "directory: the directory has no public queue");
}

#[tokio::test]
async fn mistakes_are_named() {
    let server = server().await;
    bare(&["directory", "find"]).run().await.fails(2, "--ldap-url");
    with_directory(&server, &["directory", "create", "orders"]).await.fails(2, "names no computer");
    with_directory(&server, &["directory", "delete", r".\private$\orders"])
        .await
        .fails(2, "Remove-MsmqQueue");
    assert_eq!(server.count("orders").unwrap(), 0);
    with_directory(&server, &["directory", "find", "--ldap-user", "u"])
        .await
        .fails(2, "MSMQ_LDAP_PASSWORD");
    with_directory(&server, &["directory", "find", "--ldap-ca", "none.pem"])
        .await
        .fails(2, "none.pem cannot be read");
    let misplaced = bare(&["directory", "find", "ldaps://u:hunter2@dc1"]).run().await;
    assert!(!misplaced.fails(2, "--ldap-url").stderr.contains("hunter2"));
}

#[cfg(feature = "kerberos")]
#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn the_directory_and_kerberos_work_against_samba() {
    const SCRIPT: &str = r#"
        set -eu
        export MSMQ_LDAP_PASSWORD=$DC_PASSWORD MSMQ_PASSWORD=$DC_PASSWORD
        ldap() { "$0" "$@" --ldap-url "ldaps://$DC_HOST" --ldap-user "$DC_USER@$DC_REALM" --ldap-ca "$DC_CA"; }
        printf 'dn: CN=msmq,CN=DC1,OU=Domain Controllers,DC=lab,DC=test\nobjectClass: mSMQConfiguration\n' |
            LDAPTLS_CACERT=$DC_CA ldapadd -x -H "ldaps://$DC_HOST" -D "$DC_USER@$DC_REALM" -w "$DC_PASSWORD" >&2
        ldap directory create 'dc1\a' --label 'Crème (*\'
        ldap directory create 'dc1.lab.test\b' --label 'Crème (x\'
        ldap directory find --label 'crème (*\'
        ldap directory delete 'DC1\a'
        ldap directory find
        ! ldap doctor --url "msmq://$DC_DOMAIN;$DC_USER@$DC_HOST?auth=kerberos&kdc=$DC_HOST&spn=host/none""#;
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared");
    let shared = std::env::var("MSMQ_SHARED").unwrap_or(beside.to_owned());
    let mut command = tokio::process::Command::new(format!("{shared}/peers/with-samba-dc"));
    let output =
        command.args(["bash", "-c", SCRIPT, env!("CARGO_BIN_EXE_msmq")]).output().await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let stdout = stdout.lines().filter(|line| line.starts_with('{')).collect::<Vec<_>>().join("\n");
    let lines = Finished { code: output.status.code(), stdout, stderr }.ok();

    assert_eq!(paths(&lines[..5]), [r"dc1\a", r"dc1\b", r"dc1\a", r"dc1\a", r"dc1\b"]);
    assert_eq!(lines[2]["label"], r"Crème (*\");
    let step = |name: &str| lines.iter().find(|line| line["step"] == name).unwrap();
    assert_eq!(step("directory")["status"], "ok");
    assert!(step("log-on")["detail"].as_str().unwrap().contains("service name host/none"));
}
