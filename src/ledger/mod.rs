//! Every stored row, in SQLite. Any process can read a job's state here, so there is no daemon.

mod actions;
mod batches;
mod conversations;
mod jobs;
mod meter;
mod outcomes;
mod queue;
mod quota;
mod spending;
mod steps;
#[cfg(feature = "temporal")]
mod transfer;

use std::cell::RefCell;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
use serde::de::DeserializeOwned;

pub use self::conversations::Handoff;
pub use self::meter::{Budget, Meter, Outcome, Reporter, Reservation};
pub use self::outcomes::{Judged, Opinion, Past, Proof};
pub use self::queue::{Entry, Lease, STANDING};
pub use self::quota::Window;
pub use self::spending::{Spent, Work};
#[cfg(feature = "temporal")]
pub use self::transfer::Rows;
use crate::error::{Error, Result};
use crate::home::Home;

/// Append only: a ledger's format version is the number of these that it has had.
const MIGRATIONS: [M<'static>; 10] = [
    M::up(include_str!("1.sql")),
    M::up(include_str!("2.sql")),
    M::up(include_str!("3.sql")),
    M::up(include_str!("4.sql")),
    M::up(include_str!("5.sql")),
    M::up(include_str!("6.sql")),
    M::up(include_str!("7.sql")),
    M::up(include_str!("8.sql")),
    M::up(include_str!("9.sql")),
    M::up(include_str!("10.sql")),
];

pub struct Ledger {
    connection: Connection,
    lease: RefCell<Option<Lease>>,
}

impl Ledger {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.data.join("ledger.db");
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        // Without this, every command would end by waiting for the disk.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 400;")?;
        if version as usize > MIGRATIONS.len() {
            return Err(Error::fault(format!("{} was written by a newer piecework", path.display()))
                .hint("Upgrade piecework. The ledger is unchanged."));
        }
        if (version as usize) < MIGRATIONS.len() {
            // SQLite does not wait for another process that is switching the journal mode.
            let lock = std::fs::File::open(&home.data)?;
            lock.lock()?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            Migrations::from_slice(&MIGRATIONS).to_latest(&mut connection).map_err(Error::fault)?;
        }
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, lease: RefCell::default() })
    }

    /// All that `write` writes is kept, or none of it. Nothing is, for one whose lease has gone.
    pub fn atomically<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.connection.is_autocommit() {
            return write();
        }
        self.alone(|| self.check_lease().and_then(|()| write()))
    }

    /// No other process writes from the first read of `act` to its last write. It needs no lease, and cannot be nested.
    pub fn alone<T>(&self, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let outcome = act()?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// Whoever opens the ledger while no other process has it reads the whole journal first.
    pub fn empty_journal(&self) -> Result<()> {
        self.exists("PRAGMA wal_checkpoint(TRUNCATE)", []).map(drop)
    }

    /// Returns how many rows it changed.
    fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters)?)
    }

    fn write(&self, statement: &str, parameters: impl Params) -> Result<()> {
        self.execute(statement, parameters).map(drop)
    }

    /// Returns the new row's number.
    fn insert(&self, statement: &str, parameters: impl Params) -> Result<i64> {
        Ok(self.connection.prepare_cached(statement)?.insert(parameters)?)
    }

    fn exists(&self, query: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(query)?.exists(parameters)?)
    }

    /// The first value of each row.
    fn column<T: FromSql>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.rows(query, parameters, |row| Ok(row.get(0)?))
    }

    /// `None` for NULL, and for no row.
    fn value<T: FromSql>(&self, query: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.column::<Option<T>>(query, parameters)?.pop().flatten())
    }

    /// The JSON in the first column.
    fn records<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.rows(query, parameters, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))
    }

    /// A number, and the JSON in the second column.
    fn numbered_records<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<(i64, T)>> {
        self.rows(query, parameters, |row| Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?)))
    }

    fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl Fn(&rusqlite::Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.collect()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::fault(format!("the ledger cannot be used: {error}"))
            .hint("Check that the disk has room, and that ledger.db in piecework's data folder is yours and intact.")
    }
}
