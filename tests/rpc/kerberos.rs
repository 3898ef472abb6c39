//! Kerberos against Samba's KDC and RPC server.

use std::path::Path;
use std::process::Command;

use msmq_proto::rpc::{self as proto, AuthError, Credentials, UserName};
use msmq_transport::rpc::{Auth, ConnectOptions, Error, Kerberos};

use super::samba::{connect, exercise};
use super::samr;
use crate::samba;

fn samba_tool(arguments: &[&str]) {
    let config = std::env::var("DC_CONF").unwrap();
    let output = Command::new("samba-tool").args(arguments).args(["-s", &config]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn export_keytab(user: &str, path: &Path) {
    samba_tool(&["domain", "exportkeytab", path.to_str().unwrap(), "--principal", user]);
}

async fn log_on(kerberos: Kerberos) -> Result<(), Error> {
    let options = ConnectOptions { auth: Auth::Kerberos(kerberos), ..Default::default() };
    let client = tokio::spawn(async move { connect(&options).await }).await.unwrap()?;
    samr::open_builtin_domain(&client).await.unwrap();
    Ok(())
}

async fn refusal(kerberos: Kerberos) -> AuthError {
    match log_on(kerberos).await {
        Err(Error::Protocol(proto::Error::Auth(error))) => error,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
#[ignore = "needs Samba and the shared peers"]
async fn kerberos_calls_are_sealed_and_fragmented_and_failures_named() {
    let Some(samba::Domain { host, realm, name, user, password }) = samba::enter() else { return };
    let as_user = |user: &str, password: &str| {
        Kerberos::with_password(Credentials::new(user, password), &host).kdc("127.0.0.1")
    };
    let admin = as_user(&format!("{user}@{realm}"), &password);
    exercise(Auth::Kerberos(admin.clone())).await;
    log_on(as_user(&format!(r"{name}\{user}"), &password)).await.unwrap();
    log_on(as_user(&user, &password).service_name(format!("ldap/{host}"))).await.unwrap();

    // NTLM would succeed in the first and the last of these.
    let unknown = refusal(admin.clone().service_name("host/127.0.0.1")).await;
    assert_eq!(unknown, AuthError::UnknownService("host/127.0.0.1".into()));
    assert_eq!(
        refusal(as_user(&user, "wrong")).await,
        AuthError::WrongPassword(UserName::new(&user))
    );
    assert_eq!(
        refusal(as_user("nobody", "x")).await,
        AuthError::UnknownUser(UserName::new("nobody"))
    );
    let no_kdc = refusal(admin.clone().kdc("127.0.0.1:89")).await;
    assert!(matches!(no_kdc, AuthError::KdcUnreachable { .. }), "{no_kdc:?}");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("service.keytab");
    let service = Kerberos::with_keytab(UserName::new("service"), &path, &host).kdc("127.0.0.1:88");
    assert!(refusal(service.clone()).await.to_string().contains("cannot be read"));
    samba_tool(&["user", "add", "service", "--random-password"]);
    export_keytab("service", &path);
    exercise(Auth::Kerberos(service.clone())).await;
    samba_tool(&["user", "setpassword", "service", "--random-password"]);
    let stale = refusal(service.clone()).await;
    assert!(stale.to_string().contains("wrong or old key"), "{stale}");
    export_keytab("service", &path);
    log_on(service).await.unwrap();

    samba_tool(&["spn", "add", "host/other.lab.test", "service"]);
    let other_account = log_on(admin.service_name("host/other.lab.test")).await.unwrap_err();
    assert!(other_account.to_string().contains("service name"), "{other_account}");
}
