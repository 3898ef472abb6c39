//! A nats-server on a free loopback port.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// It stops when it is dropped.
pub struct Nats {
    pub address: String,
    process: Child,
    _store: Option<TempDir>,
}

impl Nats {
    /// The program, or what to install.
    pub fn find() -> Result<String, String> {
        // Debian puts it in /usr/sbin, which is not on every user's path.
        let works = |path: &&str| Command::new(path).arg("--version").output().is_ok();
        let path = ["nats-server", "/usr/sbin/nats-server"].into_iter().find(works);
        Ok(path.ok_or("needs nats-server (Debian: apt install nats-server)")?.to_owned())
    }

    /// Returns once the server says that it is ready.
    pub fn start(program: &str, jetstream: bool) -> Self {
        let mut command = Command::new(program);
        command.args(["-a", "127.0.0.1", "-p", "-1"]).stderr(Stdio::piped());
        let store = jetstream.then(|| TempDir::new().unwrap());
        if let Some(store) = &store {
            command.args(["-js", "-sd"]).arg(store.path());
        }
        let mut nats =
            Self { address: String::new(), process: command.spawn().unwrap(), _store: store };
        for line in BufReader::new(nats.process.stderr.as_mut().unwrap()).lines() {
            let line = line.unwrap();
            if let Some((_, address)) = line.split_once("Listening for client connections on ") {
                nats.address = address.to_owned();
            } else if line.contains("Server is ready") {
                break;
            }
        }
        assert!(!nats.address.is_empty(), "nats-server did not start");
        nats
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
