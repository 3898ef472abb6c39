//! `msmq triggers`

use std::fs;

use msmq::Message;
use tempfile::TempDir;

use crate::support::*;

const RULE: &str = "[[rule]]\nname = 'r'\nrun = ['true']\n";
const TRIGGER: &str = "[[trigger]]\nname = 't'\nqueue = 'orders'\nrules = ['r']\n";

fn file(folder: &TempDir, text: impl AsRef<[u8]>) -> String {
    let path = folder.path().join("triggers.toml");
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_file_is_checked_whole_and_a_mistake_has_its_line() {
    let folder = TempDir::new().unwrap();
    let good = format!("{TRIGGER}{RULE}");
    let cases = [
        ("'orders'", r#""private$\orders""#, 3, "single quotes"),
        ("'orders'", r#""private$\new""#, 3, "single quotes"),
        ("['true']", r#"["C:\temp\new.exe"]"#, 7, "single quotes"),
        ("'orders'", "“orders”", 3, "straight quotes"),
        ("rules = ['r']", "rules = ['s']", 4, "no [[rule]] named"),
        ("rules =", "mode = 'take'\nrules =", 4, "`peek` or `receive`"),
        ("rules =", "on_failure = 'park'\nrules =", 4, "mode = \"receive\""),
        ("run =", "when = { label = 'x' }\nrun =", 7, "unknown field"),
        ("run =", "when = { priority_equals = 8 }\nrun =", 7, "0 to 7"),
        ("'true'", "'{label}'", 7, "cannot come from a message"),
        ("'true'", "'sh', '-c', 'echo {label}'", 7, "could run commands"),
        ("'true'", "'true', '{lable}'", 7, "no property"),
        (
            "[[rule]]",
            "[[trigger]]\nname = 't'\nqueue = 'q'\nrules = ['r']\n[[rule]]",
            6,
            "name of its own",
        ),
    ];
    for (right, wrong, line, saying) in cases {
        let path = file(&folder, good.replace(right, wrong));
        let checked = bare(&["triggers", &path, "--check"]).run().await;
        checked.fails(2, saying).fails(2, &format!("line {line}:"));
    }
    let crlf = format!("\u{feff}{}", good.replace('\n', "\r\n"));
    for bytes in [crlf.encode_utf16().flat_map(u16::to_le_bytes).collect(), crlf.into_bytes()] {
        let checked = bare(&["triggers", &file(&folder, bytes), "--check"]).run().await;
        assert!(checked.ok().is_empty() && checked.stderr.contains("no mistake"));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_gets_properties_as_arguments_and_the_body_on_stdin_and_no_secret() {
    let (folder, server) = (TempDir::new().unwrap(), server().await);
    let label = "rush; $(echo x) '{id}' \"y\"";
    let id = server.put("orders", Message::new("two boxes").label(label).priority(5)).unwrap();
    server.put("orders", Message::new("").label("rush")).unwrap();
    let rule = r#"
        mode = "receive"
        [[rule]]
        name = "r"
        when = { label_contains = "rush", priority_greater_than = 4 }
        run = ["sh", "-c", 'printf "%s|" "$@" "$(cat)" "$MSMQ_URL"', "sh", "{label}", "{id}", "{trigger}:{{x}}"]
    "#;
    let mut running =
        msmq(&server, &["triggers", &file(&folder, [TRIGGER, rule].concat())]).start();
    assert!(running.note().await.starts_with("running"));
    let mut first = [0];
    in_time(tokio::io::AsyncReadExt::read_exact(running.stdout.as_mut().unwrap(), &mut first))
        .await
        .unwrap();
    running.signal("TERM").await;
    let finished = running.finish().await;
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    assert_eq!(
        format!("{}{}", first[0] as char, finished.stdout),
        format!("{label}|{id}|t:{{x}}|two boxes||")
    );
    assert_eq!(labels(&server, "orders"), ["rush"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_that_fails_crashes_hangs_or_is_missing_meets_the_policy() {
    for run in
        ["['false']", "['sh', '-c', 'kill -9 $$']", "['sh', '-c', 'sleep 600; :']", "['./missing']"]
    {
        let (folder, server) = (TempDir::new().unwrap(), server().await);
        fill(&server, "orders", 2);
        let policy = "mode = 'receive'\ntimeout = '200ms'\nattempts = 2\nbackoff = '1ms'\nerror_queue = 'other'\n";
        let text = [TRIGGER, policy, &RULE.replace("['true']", run)].concat();
        let running = msmq(&server, &["triggers", &file(&folder, text)]).start();
        server.wait_until_empty("orders").await.unwrap();
        running.signal("TERM").await;
        // It ends only once no program has stdout any more.
        let finished = running.finish().await;
        assert!(
            finished.ok().is_empty() && finished.stderr.contains("attempt 2"),
            "{}",
            finished.stderr
        );
        assert_eq!(server.count("other").unwrap(), 2);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn with_a_state_file_a_restart_fires_only_for_new_messages() {
    let (folder, server) = (TempDir::new().unwrap(), server().await);
    let rule = RULE.replace("'true'", "'echo', '{label}'");
    let path = file(&folder, ["state_file = 'seen'\n", TRIGGER, &rule].concat());
    for number in 0..3 {
        server.put("orders", Message::new("").label(number.to_string())).unwrap();
        let mut running = msmq(&server, &["triggers", &path]).start();
        assert_eq!(running.line().await, number);
        running.signal("TERM").await;
        assert!(running.finish().await.ok().is_empty());
    }
    assert!(folder.path().join("seen").is_file() && server.count("orders").unwrap() == 3);
}
