//! Addresses as people paste them. Nothing here is resolved or connected to.

use msmq::{Address, AddressError, Client, Computer, Error, QueuePath};
use proptest::prelude::*;

use crate::support::seeded;

/// Each input with its canonical form, or with `error`.
fn table() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("addresses.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split('\t')).map(|mut row| (row.next().unwrap(), row.next().unwrap()))
}

fn canonical(text: &str) -> String {
    text.parse::<Address>().map_or("error".to_owned(), |address| address.to_string())
}

#[test]
fn every_line_of_the_table_holds_however_it_is_pasted() {
    assert!(table().count() > 60);
    let wrappings = [
        ("", ""),
        (" \t", "\r\n"),
        ("\u{feff}", "\u{a0}"),
        ("\"", "\""),
        ("@\"", "\""),
        ("“", "”"),
    ];
    for (input, expected) in table() {
        for (before, after) in wrappings {
            let pasted = format!("{before}{input}{after}");
            assert_eq!(canonical(&pasted), expected, "{pasted:?}");
        }
        assert_eq!(canonical(expected), expected);
    }
}

#[test]
fn an_error_names_the_mistake_and_shows_the_right_spelling() {
    let guid = "3f2b8c1e-5a47-4d09-9b6e-71c0a2d4e8f5";
    let direct = r"DIRECT=OS:app01\private$\orders";
    for (input, mistake, spelling) in [
        ("orders", "no computer", r"computer\private$\orders"),
        ("app01/private$/orders", "not slashes", r"app01\private$\orders"),
        (r"DIRECT=OS:app01\\private$\\orders", "doubled", direct),
        (r"DIRECT=OS:app01\private\orders", "dollar sign", direct),
        (r"DIRECT=app01\private$\orders", "protocol", direct),
        (r"OS:app01\private$\orders", "DIRECT= is missing", direct),
        (r"FormatName:app01\private$\orders", "take format names", direct),
        (r"DIRECT=TCP:app01\private$\orders", "takes an IP address", direct),
        (r"DIRECT=TCP:192.0.2.10:1801\q", "no port", r"DIRECT=TCP:192.0.2.10\q"),
        ("DIRECT=HTTP://app01/q", "/msmq is missing", "DIRECT=HTTP://app01/msmq/q"),
        ("net.msmq://app01/private$/q", "no dollar sign", "net.msmq://app01/private/q"),
        (&format!("PUBLIC={{{guid}}}"), "no braces", &format!("PUBLIC={guid}")),
        (r"app01\SYSTEM$;POISON", "system queues are", r"app01\SYSTEM$;DEADLETTER"),
    ] {
        let error = input.parse::<Address>().unwrap_err().to_string();
        assert!(
            error.contains(mistake) && error.ends_with(&format!("write {spelling}")),
            "{error}"
        );
    }
    let error = "app01\\a\x1b[2Jb".parse::<Address>().unwrap_err().to_string();
    assert!(!error.contains('\x1b'), "{error:?}");
}

#[tokio::test]
async fn what_cannot_be_reached_is_not_supported() {
    let client = Client::builder().build().unwrap();
    for (input, what) in [
        ("DIRECT=HTTP://app01/msmq/private$/orders", "HTTP"),
        ("MULTICAST=233.252.0.1:8001", "multicast"),
        ("DL=3f2b8c1e-5a47-4d09-9b6e-71c0a2d4e8f5", "distribution list"),
        (r"DIRECT=SPX:00000012:00a0234f7500\orders", "SPX"),
    ] {
        let error = client.sender(input).unwrap_err();
        assert!(matches!(error, Error::Address(AddressError::Unsupported { .. })), "{error}");
        assert!(
            error.to_string().split_once("cannot be used").unwrap().1.contains(what),
            "{error}"
        );
    }
    assert!(matches!(client.sender(r"app01\private$\q;JOURNAL"), Err(Error::ReadOnly(_))));
}

#[test]
fn addresses_are_built_from_parts_and_ignore_case() {
    let private = Address::direct(Computer::new("App01"), QueuePath::Private("Orders".into()));
    assert_eq!(private.unwrap(), "orders@app01".parse().unwrap());
    let public = Address::direct(Computer::new("[2001:db8::1]"), QueuePath::Public("q".into()));
    assert_eq!(public.unwrap().to_string(), r"DIRECT=TCP:2001:db8::1\q");
    Address::direct(Computer::new("app01"), QueuePath::Private("q;JOURNAL".into())).unwrap_err();
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn whatever_parses_reads_back_from_its_canonical_form(
        row in any::<prop::sample::Index>(),
        at in any::<prop::sample::Index>(),
        removed in 0..4usize,
        added in r#"[\\/;:,@=$%." İß0a\[\]]{0,3}"#,
    ) {
        let mut text: Vec<char> = row.get(&table().collect::<Vec<_>>()).0.chars().collect();
        let at = at.index(text.len());
        text.splice(at..text.len().min(at + removed), added.chars());
        if let Ok(address) = String::from_iter(text).parse::<Address>() {
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}

#[test]
fn invisible_marks_around_the_names_of_a_list_are_dropped() {
    let clean: msmq::Address = r"DIRECT=OS:a\q,DIRECT=OS:b\q".parse().unwrap();
    assert_eq!("DIRECT=OS:a\\q\u{200b},\u{feff}DIRECT=OS:b\\q".parse().ok(), Some(clean));
}
