//! What every directory must do. It starts with no queues, and has the computer `app01`.

use std::time::{Duration, SystemTime};

use msmq::Relation::{self, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use msmq::{Directory, DirectoryError, Error, Query, QueueSettings, Uuid};

const RELATIONS: [Relation; 6] = [Equal, NotEqual, Less, Greater, LessOrEqual, GreaterOrEqual];
pub const MANY: usize = 5000;

/// Runs every test but [`many_queues_all_come_back`], and leaves no queue behind.
pub async fn all(directory: &Directory) {
    labels_stay_text(directory).await;
    clear(directory).await;
    each_relation_holds(directory).await;
    clear(directory).await;
    odd_and_long_names_come_back(directory).await;
    properties_are_set_and_changed(directory).await;
    mistakes_are_named(directory).await;
    assert_eq!(names(directory, Query::all()).await, [""; 0]);
}

pub fn cause<T: std::fmt::Debug>(result: Result<T, Error>) -> DirectoryError {
    match result {
        Err(Error::Directory(error)) => error,
        other => panic!("{other:?}"),
    }
}

async fn names(directory: &Directory, query: Query) -> Vec<String> {
    directory.find(&query).await.unwrap().iter().map(|queue| queue.name().to_owned()).collect()
}

async fn clear(directory: &Directory) {
    for queue in directory.find(&Query::all()).await.unwrap() {
        directory.delete(&queue).await.unwrap();
    }
}

async fn labels_stay_text(directory: &Directory) {
    let labels = [
        "*",
        "a*",
        "abc",
        "(a",
        r"a\2a",
        r"\",
        "x)(cn=*",
        "Crème brûlée",
        "注文",
        &"é".repeat(124),
    ];
    for (number, label) in labels.iter().enumerate() {
        let settings = QueueSettings::new().label(*label);
        assert_eq!(
            directory.create(format!(r"app01\q{number}"), &settings).await.unwrap().label,
            *label
        );
    }
    for (number, label) in labels.iter().enumerate() {
        for label in [label.to_string(), label.to_uppercase()] {
            assert_eq!(
                names(directory, Query::all().label(Equal, &label)).await,
                [format!("q{number}")],
                "{label}"
            );
        }
        assert_eq!(
            names(directory, Query::all().label(NotEqual, label)).await.len(),
            labels.len() - 1
        );
    }
}

async fn each_relation_holds(directory: &Directory) {
    // These GUIDs are also UTF-8, which an LDAP library may take for text.
    let type_id = |byte| Uuid::from_bytes([byte; 16]);
    let first = directory.create(r"app01\0", &QueueSettings::new()).await.unwrap();
    for (name, label, byte) in [("a", "Alpha", 0x41), ("b", "bravo", 0x42), ("c", "Charlie", 0xc3)]
    {
        let settings = QueueSettings::new().label(label).type_id(type_id(byte));
        assert_eq!(
            directory.create(format!(r"app01\{name}"), &settings).await.unwrap().type_id,
            type_id(byte)
        );
    }
    let check = async |expected: [&str; 6], query: &dyn Fn(Relation) -> Query| {
        for (relation, expected) in RELATIONS.into_iter().zip(expected) {
            assert_eq!(
                names(directory, query(relation)).await.concat(),
                expected,
                "{:?}",
                query(relation)
            );
        }
    };
    let (middle, least) =
        (["b", "0ac", "0a", "c", "0ab", "bc"], ["0", "abc", "", "abc", "0", "0abc"]);
    check(middle, &|r| Query::all().label(r, "BRAVO")).await;
    check(least, &|r| Query::all().label(r, "")).await;
    check(middle, &|r| Query::all().type_id(r, type_id(0x42))).await;
    check(least, &|r| Query::all().type_id(r, Uuid::nil())).await;

    let all = "0abc";
    let (above, below) = (["", all, "", all, "", all], ["", all, all, "", all, ""]);
    let hour = Duration::from_secs(3600);
    for (expected, time) in [(above, SystemTime::now() - hour), (below, SystemTime::now() + hour)] {
        check(expected, &|r| Query::all().created(r, time)).await;
        check(expected, &|r| Query::all().modified(r, time)).await;
    }
    let only_first = || Query::all().label(Equal, "");
    let exact = ["0", "", "", "", "0", "0"];
    check(exact, &|r| only_first().created(r, first.created)).await;
    check(exact, &|r| only_first().modified(r, first.modified)).await;
    check(exact, &|r| only_first().computer(r, "APP01")).await;
    assert_eq!(names(directory, Query::all().computer(Less, "app02")).await.concat(), all);
}

async fn odd_and_long_names_come_back(directory: &Directory) {
    let long = |end: &str| "n".repeat(123) + end;
    let odd = ["#a=b<c>", "a*", "a(b)", "crème brûlée", "a/b"].map(String::from);
    let limits =
        ["n".repeat(63), "n".repeat(64), long("1"), long("2"), "=#".repeat(40), "é".repeat(70)];
    let mut created = Vec::new();
    for name in odd.iter().chain(&limits) {
        let queue =
            directory.create(format!(r"app01\{name}"), &QueueSettings::new()).await.unwrap();
        assert_eq!(queue.path, format!(r"app01\{name}"));
        created.push(queue);
    }
    for queue in created {
        assert_eq!(directory.queue(&queue).await.unwrap(), queue);
        let again = directory.create(queue.path.to_uppercase(), &QueueSettings::new()).await;
        assert!(matches!(cause(again), DirectoryError::QueueExists(_)));
        assert_eq!(directory.delete(&queue.path).await.unwrap(), queue);
    }
}

async fn properties_are_set_and_changed(directory: &Directory) {
    let settings =
        QueueSettings::new().label("old").transactional().journal(true).anyone_may_send();
    let made = directory
        .create(r"APP01\Orders", &settings.quota_kib(3_000_000_000).journal_quota_kib(7))
        .await
        .unwrap();
    assert_eq!(
        (&*made.path, &*made.label, made.transactional, made.journal),
        (r"app01\orders", "old", true, true)
    );
    assert_eq!((made.quota_kib, made.journal_quota_kib), (Some(3_000_000_000), Some(7)));
    assert_eq!(directory.update(&made, &QueueSettings::new()).await.unwrap(), made);

    let changes = QueueSettings::new().label("new").journal(false).quota_kib(None);
    let changed = directory.update(&made.path, &changes).await.unwrap();
    assert_eq!((&*changed.label, changed.transactional, changed.journal), ("new", true, false));
    assert_eq!((changed.quota_kib, changed.journal_quota_kib), (None, Some(7)));
    assert_eq!((&changed.format_name, changed.created), (&made.format_name, made.created));
    assert_eq!(directory.update(&made, &QueueSettings::new().label("")).await.unwrap().label, "");

    directory.delete(&made).await.unwrap();
    assert_eq!(cause(directory.delete(&made).await), DirectoryError::NoSuchQueue(made.format_name));
}

async fn mistakes_are_named(directory: &Directory) {
    let plain = QueueSettings::new();
    assert_eq!(
        cause(directory.create(r"app02\q", &plain).await),
        DirectoryError::NoSuchComputer("app02".into())
    );
    assert_eq!(
        cause(directory.find(&Query::all().computer(Equal, "app*")).await),
        DirectoryError::NoSuchComputer("app*".into())
    );
    assert!(matches!(cause(directory.queue(r"app01\*").await), DirectoryError::NoSuchQueue(_)));
    assert!(
        cause(directory.create(r"app01\private$\q", &plain).await)
            .to_string()
            .contains("New-MsmqQueue")
    );
    let long_label = plain.clone().label("x".repeat(125));
    assert!(cause(directory.create(r"app01\q", &long_label).await).to_string().contains("124"));
    assert!(
        cause(directory.update(r"app01\q", &plain.transactional()).await)
            .to_string()
            .contains("at creation")
    );
}

/// For a directory with the queues `q0000` to `q4999`.
pub async fn many_queues_all_come_back(directory: &Directory) {
    let expected: Vec<_> = (0..MANY).map(|number| format!("q{number:04}")).collect();
    assert!(names(directory, Query::all()).await == expected);
}
