//! The store's file: opening it, its version, and its transactions.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use msmq_proto::mqqb::Counters;
use redb::{
    Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};
use uuid::Uuid;

use super::StoreError;

/// Raise it with any change to a table, and migrate from every earlier one.
const VERSION: u64 = 1;
/// redb's default of 1 GiB would fill with messages that are read once.
const CACHE: usize = 32 * 1024 * 1024;

/// `version` must keep its name and type for ever.
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What is counted across all tables.
#[derive(Debug, Clone, Copy)]
pub(super) struct Meta {
    /// The outbox's queue manager.
    pub(super) identity: Uuid,
    pub(super) counters: Counters,
    /// The place of the newest message in any inbox.
    pub(super) arrivals: u64,
    pub(super) commits: u64,
    /// How many ids the duplicate history has.
    pub(super) history: u64,
}

#[derive(Debug)]
pub(super) struct Disk {
    folder: PathBuf,
    /// `None` after a failure: redb has to be opened again.
    database: Option<Database>,
    pub(super) meta: Meta,
    /// Held while the database is closed, too.
    _lock: File,
}

impl Disk {
    /// `prepare` creates the tables of a new store.
    pub(super) fn open(
        folder: &Path,
        now: u32,
        prepare: impl FnOnce(&WriteTransaction) -> Result<(), Failure>,
    ) -> Result<Self, StoreError> {
        let failed =
            |source: Failure| StoreError::Disk { folder: folder.to_owned(), source: source.into() };
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
        let lock = lock.map_err(|error| failed(error.into()))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(folder.to_owned()),
            TryLockError::Error(error) => failed(error.into()),
        })?;
        if !file(folder).try_exists().map_err(|error| failed(error.into()))? {
            create(folder, now, prepare).map_err(failed)?;
        }
        let database = open(folder).map_err(failed)?;
        let found = number(&database, "version").map_err(failed)?;
        if found > VERSION {
            return Err(StoreError::TooNew { folder: folder.to_owned(), found, known: VERSION });
        }
        let meta = Meta::read(&database).map_err(failed)?;
        Ok(Self { folder: folder.to_owned(), database: Some(database), meta, _lock: lock })
    }

    pub(super) fn read<T>(
        &mut self,
        read: impl FnOnce(&ReadTransaction) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let result = self.database().and_then(|database| read(&database.begin_read()?));
        result.map_err(|failure| self.failed(failure))
    }

    /// Runs `change` in a transaction, and returns once that is on disk. After an error it is not.
    pub(super) fn write<T>(
        &mut self,
        change: impl FnOnce(&WriteTransaction, &mut Meta) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let (mut value, mut commits) = (None, 0);
        let attempt = || {
            let transaction = self.database()?.begin_write()?;
            let mut meta = Meta { commits: self.meta.commits + 1, ..self.meta };
            (value, commits) = (Some(change(&transaction, &mut meta)?), meta.commits);
            meta.write(&transaction)?;
            transaction.commit()?;
            self.meta = meta;
            Ok(())
        };
        let error = { attempt }().err().map(|failure| self.failed(failure));
        // A commit that reports a failure may have reached the disk all the same.
        let committed = error.is_none() || self.database().is_ok() && self.meta.commits == commits;
        value.filter(|_| committed).ok_or_else(|| error.unwrap_or(StoreError::Closed))
    }

    fn database(&mut self) -> Result<&Database, Failure> {
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                let database = open(&self.folder)?;
                self.meta = Meta::read(&database)?;
                database
            }
        };
        Ok(self.database.insert(database))
    }

    fn failed(&mut self, failure: Failure) -> StoreError {
        self.database = None;
        StoreError::Disk { folder: self.folder.clone(), source: failure.into() }
    }
}

fn file(folder: &Path) -> PathBuf {
    folder.join("store.redb")
}

fn open(folder: &Path) -> Result<Database, Failure> {
    Ok(Database::builder().set_cache_size(CACHE).open(file(folder))?)
}

/// Builds the file under another name, so that a kill never leaves half a store.
fn create(
    folder: &Path,
    now: u32,
    prepare: impl FnOnce(&WriteTransaction) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let unfinished = folder.join("store.new");
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(&unfinished)?;

    let (database, identity) = (Database::create(&unfinished)?, Uuid::new_v4());
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("version", VERSION)?;
    Meta { identity, counters: Counters::new(identity, now), arrivals: 0, commits: 0, history: 0 }
        .write(&transaction)?;
    prepare(&transaction)?;
    transaction.commit()?;
    drop(database);
    fs::rename(unfinished, file(folder))?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

fn number(database: &Database, name: &str) -> Result<u64, Failure> {
    let value = database.begin_read()?.open_table(META)?.get(name)?.map(|value| value.value());
    value.ok_or_else(|| format!("it has no `{name}`").into())
}

impl Meta {
    const NAMES: [&str; 8] = [
        "identity-high",
        "identity-low",
        "ticket",
        "sequence",
        "transaction",
        "arrivals",
        "commits",
        "history",
    ];

    fn read(database: &Database) -> Result<Self, Failure> {
        let mut values = [0; 8];
        for (value, name) in values.iter_mut().zip(Self::NAMES) {
            *value = number(database, name)?;
        }
        let [high, low, ticket, sequence, transaction, arrivals, commits, history] = values;
        let counters = Counters { ticket, sequence, transaction: transaction as u32 };
        Ok(Self { identity: Uuid::from_u64_pair(high, low), counters, arrivals, commits, history })
    }

    fn write(&self, transaction: &WriteTransaction) -> Result<(), Failure> {
        let ((high, low), Counters { ticket, sequence, transaction: id }) =
            (self.identity.as_u64_pair(), self.counters);
        let values =
            [high, low, ticket, sequence, id.into(), self.arrivals, self.commits, self.history];
        let mut table = transaction.open_table(META)?;
        for (name, value) in Self::NAMES.into_iter().zip(values) {
            table.insert(name, value)?;
        }
        Ok(())
    }
}
