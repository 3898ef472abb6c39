//! Runs a test beside a real domain controller.

use std::process::Command;

use crate::support::shared;

/// A Samba domain controller on 127.0.0.1, in a network namespace of the test's own.
pub struct Domain {
    /// The controller's DNS name.
    pub host: String,
    /// The Kerberos realm.
    pub realm: String,
    /// The NetBIOS domain name.
    pub name: String,
    /// An administrator.
    pub user: String,
    pub password: String,
}

/// Begins a test that needs a domain: `let Some(domain) = samba::enter() else { return };`.
///
/// The first time, it runs the calling test again under `with-samba-dc`, asserts that it passed
/// there, and returns `None`. In that second run it returns the domain, and the environment holds
/// the script's other `DC_` variables. Starting takes seconds, so make such tests few.
pub fn enter() -> Option<Domain> {
    let variable = |name| std::env::var(name).ok();
    if let Some(host) = variable("DC_HOST") {
        let [realm, name, user, password] = ["DC_REALM", "DC_DOMAIN", "DC_USER", "DC_PASSWORD"]
            .map(|name| variable(name).expect(name));
        return Some(Domain { host, realm, name, user, password });
    }
    let thread = std::thread::current();
    let test = thread.name().expect("the test's own thread");
    let output = Command::new(shared("peers/with-samba-dc"))
        .arg(std::env::current_exe().unwrap())
        .args([test, "--exact", "--include-ignored"])
        .output()
        .expect("with-samba-dc starts");
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains("ok. 1 passed"), "beside Samba:\n{out}\n{err}");
    None
}
