//! Concurrent sends to an outbox, against one fsync each and against redb by itself.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use msmq::Client;
use redb::{Database, TableDefinition};
use tempfile::TempDir;

use crate::pull::body;
use crate::push::runtime;
use crate::{Outcome, compare};

const COUNT: usize = 20_000;
/// The sends that are waiting at any time, and so the most that a commit can hold.
const AT_ONCE: usize = 256;

pub fn against_fsync() -> Outcome {
    Ok(compare(outbox, fsync_each))
}

pub fn against_redb() -> Outcome {
    Ok(compare(outbox, redb_in_batches))
}

/// On the disk of the build, as the system's temporary folder may be in memory.
fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn outbox() -> f64 {
    let folder = folder();
    runtime().block_on(async {
        // Nothing listens there: the destination is down.
        let client =
            Client::builder().server("127.0.0.1").port(1).store(folder.path()).build().unwrap();
        let (outbox, start) = (&client.outbox("orders").unwrap(), Instant::now());
        let send = async |number| _ = outbox.send(body(number)).await.unwrap();
        stream::iter(0..COUNT).for_each_concurrent(AT_ONCE, send).await;
        let rate = COUNT as f64 / start.elapsed().as_secs_f64();
        assert_eq!(client.store().unwrap().status().waiting, COUNT as u64);
        client.close().await.unwrap();
        rate
    })
}

fn fsync_each() -> f64 {
    const COUNT: usize = 300;
    let folder = folder();
    let (mut file, start) = (File::create(folder.path().join("log")).unwrap(), Instant::now());
    for number in 0..COUNT {
        file.write_all(&body(number)).and_then(|()| file.sync_data()).unwrap();
    }
    COUNT as f64 / start.elapsed().as_secs_f64()
}

fn redb_in_batches() -> f64 {
    const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("messages");
    let folder = folder();
    let (database, start) =
        (Database::create(folder.path().join("plain.redb")).unwrap(), Instant::now());
    for first in (0..COUNT).step_by(AT_ONCE) {
        let transaction = database.begin_write().unwrap();
        let mut table = transaction.open_table(TABLE).unwrap();
        for number in first..COUNT.min(first + AT_ONCE) {
            table.insert(number as u64, &body(number)[..]).unwrap();
        }
        drop(table);
        transaction.commit().unwrap();
    }
    COUNT as f64 / start.elapsed().as_secs_f64()
}
