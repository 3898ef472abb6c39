//! The two programs, from start to exit.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use msmq_mock_server::MockServer;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::rig;

/// Cargo gives a benchmark only its own package's programs, so these are built here.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let build =
        ["build", "--quiet", "--release", "--bins", "-p", "msmq-cli", "-p", "msmq-mock-server"];
    assert!(Command::new(env!("CARGO")).args(build).status().unwrap().success());
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release")
});

fn msmq(server: &MockServer, args: &[&str]) -> Command {
    let mut command = Command::new(PROGRAMS.join("msmq"));
    command.args(args).env("MSMQ_URL", server.url()).stdout(Stdio::null());
    command
}

fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    assert!(command.status().unwrap().success());
    start.elapsed()
}

fn file(text: String) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

pub async fn send(count: usize) -> Duration {
    let (server, _) = rig(0).await;
    let lines = file(format!("{}\n", json!({ "body": "x".repeat(980) })).repeat(count));
    let time = time(msmq(&server, &["send", "q", "--jsonl"]).arg(lines.path()));
    assert_eq!(server.count("q").unwrap(), count);
    time
}

pub async fn receive(count: usize) -> Duration {
    let (server, _) = rig(count).await;
    let time = time(&mut msmq(&server, &["receive", "q", "--all"]));
    assert_eq!(server.count("q").unwrap(), 0);
    time
}

pub async fn peek_and_send(count: usize) -> Duration {
    let (server, _) = rig(count).await;
    let mut peek = msmq(&server, &["peek", "q", "--all"]).stdout(Stdio::piped()).spawn().unwrap();
    let time =
        time(msmq(&server, &["send", "other", "--jsonl", "-"]).stdin(peek.stdout.take().unwrap()));
    assert!(peek.wait().unwrap().success() && server.count("other").unwrap() == count);
    time
}

pub async fn move_all(count: usize) -> Duration {
    let (server, _) = rig(count).await;
    let time = time(&mut msmq(&server, &["move", "q", "other", "--all"]));
    assert_eq!(server.count("other").unwrap(), count);
    time
}

/// Each message runs `true`.
pub async fn triggers(count: usize) -> Duration {
    let (server, _) = rig(count).await;
    let trigger = "trigger = [{ name = 't', queue = 'q', mode = 'receive', rules = ['r'] }]";
    let file = file(format!("{trigger}\nrule = [{{ name = 'r', run = ['true'] }}]"));
    let mut command = msmq(&server, &["triggers"]);
    let start = Instant::now();
    let mut running = command.arg(file.path()).stderr(Stdio::null()).spawn().unwrap();
    let (emptied, time) = (server.wait_until_empty("q").await, start.elapsed());
    running.kill().and_then(|()| running.wait()).unwrap();
    emptied.map(|()| time).unwrap()
}

/// Until it is ready, with `count` messages from its configuration.
pub async fn start_mock(count: usize) -> Duration {
    let text = "x".repeat(980);
    let config = file(format!(
        "queue = [{{ name = 'q' }}]\nmessage = [{{ queue = 'q', text = '{text}', count = {count} }}]"
    ));
    let mut command = Command::new(PROGRAMS.join("msmq-mock-server"));
    let start = Instant::now();
    let mut mock =
        command.arg("--config").arg(config.path()).stdout(Stdio::piped()).spawn().unwrap();
    let (ready, time) =
        (BufReader::new(mock.stdout.take().unwrap()).lines().next(), start.elapsed());
    mock.kill().and_then(|()| mock.wait()).unwrap();
    assert!(ready.unwrap().unwrap().contains("msmq://"));
    time
}
