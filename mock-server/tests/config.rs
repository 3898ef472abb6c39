//! The binary's `--config` file.

#![cfg(feature = "cli")]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use msmq::{Client, Hresult, Mode};

struct Mock(Child);

impl Drop for Mock {
    fn drop(&mut self) {
        let _may_have_ended = self.0.kill();
        self.0.wait().unwrap();
    }
}

/// The running mock and its URL, or what it printed as it failed.
fn start(file: impl AsRef<[u8]>, flags: &[&str]) -> Result<(Mock, String), String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mock.toml"), file).unwrap();
    std::fs::write(folder.path().join("order.xml"), "<order/>").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_msmq-mock-server"));
    command.arg("--config").arg(folder.path().join("mock.toml")).args(flags);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let Some(line) = BufReader::new(child.stdout.take().unwrap()).lines().next() else {
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        return Err(String::from_utf8(output.stderr).unwrap());
    };
    let ready: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
    Ok((Mock(child), ready["url"].as_str().unwrap().to_owned()))
}

fn manual() -> String {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/testing.md");
    std::fs::read_to_string(page).unwrap()
}

#[tokio::test]
async fn the_manual_s_file_gives_what_it_describes() {
    let manual = manual();
    let file = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let (_mock, url) = start(file, &[]).unwrap();
    assert!(url.starts_with("msmq://CORP;app:secret@"), "{url}");
    let client = Client::new(format!("{url}&name=app01")).unwrap();
    let error = client.receiver("orders").await.unwrap_err();
    assert_eq!(error.hresult(), Some(Hresult::INSUFFICIENT_RESOURCES));

    let delivery = client.receiver("orders").await.unwrap().receive().await.unwrap();
    assert_eq!(delivery.decode::<String>().unwrap(), "two boxes");
    assert_eq!((delivery.label().as_str(), delivery.priority()), ("rush", 5));
    delivery.ack().await.unwrap();
    assert_eq!(client.queue_info("orders").await.unwrap().messages, 0);
    client.receiver("orders;JOURNAL").await.unwrap().try_peek().await.unwrap().unwrap();
    let ledger = client.receiver("ledger").await.unwrap().peek().await.unwrap();
    assert_eq!((ledger.raw_body(), ledger.mode()), (&b"<order/>"[..], Mode::Transactional));
    assert_eq!(client.queue_info("ledger").await.unwrap().messages, 3);

    let auditor = Client::new(url.replace("app:secret", "auditor:other")).unwrap();
    auditor.receiver("orders").peek_only().await.unwrap();
    let denied = [auditor.receiver("orders").await.err(), auditor.list_queues().await.err()];
    assert_eq!(denied.map(|error| error?.hresult()), [Some(Hresult::ACCESS_DENIED); 2]);
}

#[test]
fn every_fault_in_the_manual_s_table_is_read() {
    let manual = manual();
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| `Fault::"));
    let keys = rows.map(|row| row.split('`').nth(2).unwrap());
    let faults: Vec<_> = keys.map(|key| format!("[[fault]]\n{key}\n")).collect();
    assert_eq!(faults.len(), 17);
    start(faults.concat(), &[]).map(drop).unwrap();
}

#[tokio::test]
async fn flags_add_to_the_file_and_override_it_however_windows_saved_it() {
    let file = "\u{feff}name = 'old'\r\n[[queue]]\r\nname = 'bücher'\r\n[[message]]\r\nqueue = 'B'\r\nraw = 'x'\r\n";
    let utf16: Vec<u8> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [file.as_bytes(), &utf16] {
        let (_mock, url) = start(saved, &["--name", "new", "--transactional-queue", "b"]).unwrap();
        let client = Client::new(format!("{url}&name=new")).unwrap();
        client.sender("bücher").unwrap().send("").await.unwrap();
        assert_eq!(client.receiver("b").await.unwrap().peek().await.unwrap().raw_body(), b"x");
    }
}

#[test]
fn a_mistake_is_told_with_its_line_and_without_the_password() {
    let message = "[[queue]]\nname = 'q'\n[[message]]\nqueue = 'q'\n";
    for (file, line, cause) in [
        ("port = 0\nqueues = []", 2, "unknown field `queues`"),
        ("[[queue]]\nname = 'q'\ntransactionl = true", 3, "unknown field `transactionl`"),
        ("[[queue]]\nname = \"private$\\orders\"", 2, "use single quotes"),
        ("[[queue]]\nname = \"private$\\test\"", 2, "use single quotes"),
        ("[[queue]]\nname = 'q'\nrights = { \"CORP\\bob\" = 'peek' }", 3, "use single quotes"),
        ("[[message]]\nqueue = 'q'\nfile = \"C:\\Users\\a.xml\"", 3, "use single quotes"),
        ("[[user]]\nname = 'a'\npassword = 271828", 3, "in quotes"),
        ("[[user]]\nname = 'a'\npassword = '271828", 3, "string"),
        ("[[queue]]\nname = 'q'\n[[queue]]\nname = 'private$\\Q'", 4, "twice"),
        ("\n[[message]]\nqueue = 'q'", 2, "creates `q`"),
        (&format!("{message}priority = 9"), 3, "priority"),
        (&format!("{message}file = 'missing.xml'"), 3, "missing.xml"),
        (&format!("{message}raw = ''\ntext = ''"), 3, "one of"),
        ("[[fault]]\ndelay = { on = 'rpc', by = 20 }", 2, "its unit"),
        ("[[fault]]\ndelay = { on = 'rpc', by = '1s', to = 1 }", 2, "to"),
        ("[[fault]]\nexplode = 1", 2, "unknown variant `explode`"),
        ("readings = ['none']", 1, "no_multiplexing"),
    ] {
        let error = start(file, &[]).map(drop).unwrap_err();
        let told = error.split_once(&format!("mock.toml, line {line}: ")).map(|(_, told)| told);
        assert!(told.is_some_and(|told| told.contains(cause)), "{file}\n{error}");
        assert!(!error.contains("271828"), "{error}");
    }
}
