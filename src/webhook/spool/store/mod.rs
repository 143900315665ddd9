//! The SQLite file that holds the webhooks. This file opens and maintains it, `queue` has what a running router asks of
//! it, and `operator` has what the commands ask. Every call blocks.

mod entry;
mod operator;
mod queue;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, Params, Row, Transaction, TransactionBehavior};

pub use self::entry::{Entry, EntryState, Envelope, Tally, encode_fields};
pub use self::operator::{Filter, Selection};
pub use self::queue::Completeness;
use super::error::Error;
use crate::platform::file_id;

pub const FILE_NAME: &str = "spool.db";
const FORMAT: u32 = 1;
/// "IRSP" in ASCII. It tells our file from any other SQLite database.
const APPLICATION_ID: u32 = 0x4952_5350;
/// A store up to this size is checked whole in a few hundredths of a second. In a larger one, damage shows when it is met.
const QUICKLY_CHECKED: u64 = 32 << 20;
/// The write-ahead log is moved into the store at this many pages, which is 2 MiB.
const CHECKPOINT_PAGES: u32 = 512;

/// How far a transaction has come when its commit returns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives the router's death, but perhaps not the machine's.
    Written,
    /// It is on the disk, along with everything before it.
    Synced,
}

pub struct Store {
    connection: Connection,
    path: PathBuf,
    file_id: Option<u64>,
}

impl Store {
    /// The file must exist. An empty one becomes a new store.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE_NAME);
        let metadata = path.metadata()?;
        let (size, file_id) = (metadata.len(), file_id(&metadata));
        // SQLite would take the file for a new one, and delete the log.
        if size == 0 && path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0) {
            return Err(Error::Damaged("its file is empty, though its log is not".into()));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&path, flags)?;
        // Closing must change nothing, since the store may have turned out to be damaged.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.set_prepared_statement_cache_capacity(32);
        let store = Self { connection, path, file_id };
        store.create_or_recognise()?;
        // The image has no folder for temporary files.
        store.set("temp_store", "memory")?;
        store.set("wal_autocheckpoint", CHECKPOINT_PAGES)?;
        store.set("journal_size_limit", 4 << 20)?;
        if size <= QUICKLY_CHECKED {
            store.check()?;
        }
        Ok(store)
    }

    fn create_or_recognise(&self) -> Result<(), Error> {
        let tables: u32 = self.connection.query_one("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        if tables == 0 {
            self.set("auto_vacuum", "incremental")?;
            self.set("journal_mode", "wal")?;
            self.transaction(Durability::Synced, || {
                self.connection.execute_batch(include_str!("schema.sql"))?;
                self.set("application_id", APPLICATION_ID)?;
                self.set("user_version", FORMAT)
            })?;
        }
        match (self.get("application_id")?, self.get("user_version")?) {
            (APPLICATION_ID, FORMAT) => Ok(()),
            (APPLICATION_ID, later) if later > FORMAT => Err(Error::LaterFormat(later)),
            _ => Err(Error::Damaged("it is some other program's database".into())),
        }
    }

    /// Reads every page.
    pub fn check(&self) -> Result<(), Error> {
        let report: String = self.connection.query_one("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if report == "ok" { Ok(()) } else { Err(Error::Damaged(report.lines().last().unwrap_or_default().into())) }
    }

    fn get<T: FromSql>(&self, pragma: &str) -> Result<T, Error> {
        Ok(self.connection.pragma_query_value(None, pragma, |row| row.get(0))?)
    }

    fn set(&self, pragma: &str, value: impl rusqlite::ToSql) -> Result<(), Error> {
        Ok(self.connection.pragma_update(None, pragma, value)?)
    }

    /// Gives the number of rows that it changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize, Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// Nothing of `work` remains unless all of it succeeds.
    pub fn transaction<T>(&self, durability: Durability, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.set("synchronous", if durability == Durability::Synced { "full" } else { "normal" })?;
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Fails if the file has been removed or replaced. Writing on would acknowledge webhooks that no later router
    /// finds.
    pub fn check_not_replaced(&self) -> Result<(), Error> {
        let is_same = self.path.metadata().is_ok_and(|metadata| file_id(&metadata) == self.file_id);
        if is_same { Ok(()) } else { Err(Error::Io("its file has been removed or replaced".into())) }
    }

    /// A number that changes whenever another process has changed the store.
    pub fn outside_changes(&self) -> Result<i64, Error> {
        self.get("data_version")
    }

    /// Gives some unused pages back to the disk, and says whether more are left.
    pub fn shrink(&self) -> Result<bool, Error> {
        let unused: u32 = self.get("freelist_count")?;
        if unused > 0 {
            self.connection.pragma(None, "incremental_vacuum", CHECKPOINT_PAGES, |_| Ok(()))?;
        }
        Ok(unused > CHECKPOINT_PAGES)
    }

    /// Moves what the log holds into the store's own file. With an empty log it writes nothing.
    pub fn checkpoint(&self) -> Result<(), Error> {
        Ok(self.connection.pragma(None, "wal_checkpoint", "passive", |_| Ok(()))?)
    }

    /// Leaves the whole store in its one file.
    pub fn close(self) -> Result<(), Error> {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        self.connection.close().map_err(|(_, error)| error.into())
    }
}
