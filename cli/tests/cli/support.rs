//! Runs the binary, and reads what it prints.

use std::process::Stdio;
use std::time::Duration;

use msmq_mock_server::MockServer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// A server with the queues `orders`, `other` and the transactional `ledger`.
pub async fn server() -> MockServer {
    let builder = MockServer::builder().queue("orders").queue("other");
    builder.transactional_queue("ledger").start().await.unwrap()
}

/// The command, with no server.
pub fn bare(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_msmq"));
    command.args(args).env_remove("MSMQ_URL").env_remove("MSMQ_PASSWORD").kill_on_drop(true);
    for name in ["URL", "USER", "PASSWORD", "CA"] {
        command.env_remove(format!("MSMQ_LDAP_{name}"));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The command, with `server` as its home.
pub fn msmq(server: &MockServer, args: &[&str]) -> Command {
    let mut command = bare(args);
    command.env("MSMQ_URL", server.url());
    command
}

/// Fails the test if `work` hangs.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it hangs")
}

pub trait Run {
    fn start(&mut self) -> Running;

    /// Runs to the end, with `input` on stdin.
    async fn feed(&mut self, input: impl AsRef<[u8]>) -> Finished {
        let mut running = self.start();
        let mut stdin = running.stdin.take().unwrap();
        let write = async move { stdin.write_all(input.as_ref()).await };
        tokio::join!(write, running.finish()).1
    }

    async fn run(&mut self) -> Finished {
        self.feed("").await
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        let mut child = self.spawn().unwrap();
        let stdout = child.stdout.take().map(BufReader::new);
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Running { stdin: child.stdin.take(), stdout, stderr, child }
    }
}

pub struct Running {
    pub child: Child,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
}

impl Running {
    /// The next line of stdout.
    pub async fn line(&mut self) -> Value {
        let mut line = String::new();
        in_time(self.stdout.as_mut().unwrap().read_line(&mut line)).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The next line of stderr.
    pub async fn note(&mut self) -> String {
        let mut line = String::new();
        in_time(self.stderr.read_line(&mut line)).await.unwrap();
        line.trim_end().to_owned()
    }

    /// Sends a signal such as `TERM`.
    #[cfg(unix)]
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// Closes stdin, and waits for the end and the rest of the output.
    pub async fn finish(mut self) -> Finished {
        drop(self.stdin);
        let (mut stdout, mut stderr) = (String::new(), String::new());
        let read_stdout = async {
            if let Some(pipe) = &mut self.stdout {
                pipe.read_to_string(&mut stdout).await.unwrap();
            }
        };
        let read_stderr = self.stderr.read_to_string(&mut stderr);
        let all = async { tokio::join!(self.child.wait(), read_stdout, read_stderr).0 };
        Finished { code: in_time(all).await.unwrap().code(), stdout, stderr }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The lines of a run that succeeded.
    #[track_caller]
    pub fn ok(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.lines()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, saying: &str) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(self.stderr.contains(saying), "{}", self.stderr);
        self
    }
}

/// Puts `count` messages in a queue, labelled with their numbers from 0, and returns the labels.
pub fn fill(server: &MockServer, queue: &str, count: usize) -> Vec<String> {
    let labels: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    for label in &labels {
        server.put(queue, msmq::Message::new("text").label(label)).unwrap();
    }
    labels
}

/// The labels of a queue's messages, in order.
pub fn labels(server: &MockServer, queue: &str) -> Vec<String> {
    server.messages(queue).unwrap().iter().map(|message| message.label()).collect()
}

/// The labels of message lines.
pub fn labels_of(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["label"].as_str().unwrap()).collect()
}
