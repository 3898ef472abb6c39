//! The mock as a program: its ready line and its flags.

#![cfg(feature = "cli")]

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use msmq::Client;
use serde_json::Value;

struct Mock {
    child: Child,
    ready: Value,
}

impl Mock {
    fn start(args: &[&str]) -> Self {
        let mut child = command(args).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, ready: serde_json::from_str(&line.unwrap().unwrap()).unwrap() }
    }

    fn url(&self) -> &str {
        self.ready["url"].as_str().unwrap()
    }

    fn anonymous_url(&self) -> String {
        format!("msmq://{}", self.url().split_once('@').unwrap().1)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _may_have_ended = self.child.kill();
        self.child.wait().unwrap();
    }
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_msmq-mock-server"));
    command.args(args);
    command
}

#[tokio::test]
async fn the_ready_line_is_all_that_a_client_needs() {
    let mock =
        Mock::start(&["--port", "0", "--queue", "orders", "--transactional-queue", "ledger"]);
    for port in ["port", "rpc_port", "epm_port"] {
        TcpStream::connect(format!("127.0.0.1:{}", mock.ready[port])).unwrap();
    }
    let client = Client::new(mock.url()).unwrap();
    client.sender("orders").unwrap().send("text").await.unwrap();
    let queues = client.list_queues().await.unwrap();
    let kinds: Vec<_> = queues.iter().map(|queue| (queue.messages, queue.transactional)).collect();
    assert_eq!(kinds, [(0, Some(true)), (1, Some(false))]);
    assert!(Client::new(mock.anonymous_url()).unwrap().receiver("orders").await.is_err());
}

#[tokio::test]
async fn it_takes_users_a_name_and_anonymous_calls() {
    let users = ["--user", r"CORP\ann:p@ss:1", "--user", "bob:two"];
    let others = ["--queue", "orders", "--name", "app01", "--allow-anonymous"];
    let mock = Mock::start(&[&users[..], &others].concat());
    assert!(mock.url().starts_with("msmq://CORP;ann:p%40ss%3A1@"), "{}", mock.url());
    let as_bob = mock.anonymous_url().replace("//", "//bob:two@");
    for url in [format!("{}&name=app01", mock.url()), as_bob, mock.anonymous_url()] {
        Client::new(url).unwrap().receiver("orders").await.unwrap();
    }
    let misnamed = Client::new(format!("{}&name=app02", mock.url())).unwrap();
    assert!(misnamed.receiver("orders").await.is_err());
}

#[test]
fn a_taken_port_or_a_user_without_a_password_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for args in [["--port", &port], ["--rpc-port", &port], ["--epm-port", &port], ["--user", "ann"]]
    {
        let output = command(&args).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{args:?}");
        assert!(output.stderr.starts_with(b"error: "), "{output:?}");
    }
}

#[cfg(unix)]
#[test]
fn it_stops_cleanly_on_sigterm() {
    let mut mock = Mock::start(&[]);
    let kill = format!("kill -TERM {}", mock.child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert!(mock.child.wait().unwrap().success());
}
