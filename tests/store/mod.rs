//! The durable outbox and inbox. The command's tests kill them.

mod inbox;
mod outbox;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use msmq::store::StoreError;
use msmq::{Builder, Client, Error, Message, ReceivedMessage};
use tempfile::TempDir;

use crate::rig::{LONG, mock, number, numbered};

/// A client whose home server is down.
fn offline(folder: &TempDir) -> Builder {
    Client::builder().server("127.0.0.1").port(1).store(folder.path())
}

#[tokio::test]
async fn a_folder_has_one_user_at_a_time() {
    let folder = TempDir::new().unwrap();
    let first = offline(&folder).build().unwrap();
    assert!(matches!(offline(&folder).build(), Err(Error::Store(StoreError::InUse(_)))));
    let outbox = first.outbox("q").unwrap();
    first.close().await.unwrap();
    assert!(matches!(outbox.send("late").await, Err(Error::Store(StoreError::Closed))));
    offline(&folder).build().unwrap();
    assert!(matches!(
        Client::new("127.0.0.1").unwrap().outbox("q"),
        Err(Error::Store(StoreError::None))
    ));
}

#[tokio::test]
async fn a_newer_format_or_another_file_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    offline(&folder).build().unwrap().close().await.unwrap();
    let file = folder.path().join("store.redb");
    let database = redb::Database::open(&file).unwrap();
    let transaction = database.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, u64>::new("meta");
    transaction.open_table(meta).unwrap().insert("version", 2).unwrap();
    transaction.commit().unwrap();
    drop(database);
    let refused = offline(&folder).build().unwrap_err();
    assert!(
        matches!(refused, Error::Store(StoreError::TooNew { found: 2, known: 1, .. })),
        "{refused}"
    );

    std::fs::write(&file, "not a store").unwrap();
    assert!(matches!(offline(&folder).build(), Err(Error::Store(StoreError::Disk { .. }))));
    assert_eq!(std::fs::read(&file).unwrap(), b"not a store");
}
