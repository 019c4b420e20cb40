//! Jobs that wait their turn, and the leases of those that have it.

use std::time::Duration;

use super::Ledger;
use crate::error::{Error, Result};
use crate::receipt::Status;

/// The batch that the standing queue is.
pub const STANDING: i64 = 0;

/// The start of a query for the jobs that need `?1`, the nearest first.
const LATER: &str = "WITH RECURSIVE later (job) AS (
    SELECT job FROM needs WHERE need = ?1 UNION SELECT needs.job FROM needs JOIN later ON need = later.job";

/// The right to work on a job and to write of it, until someone else is given it.
#[derive(Debug, Clone)]
pub struct Lease {
    pub job: String,
    pub fence: i64,
}

pub struct Entry {
    pub job: String,
    pub name: String,
    pub digest: String,
    pub has_ended: bool,
}

impl Ledger {
    /// One that is there already goes to the end, and waits again unless it `has_ended`.
    pub fn put_in_queue(&self, batch: i64, entry: &Entry, needs: &[&str]) -> Result<()> {
        self.execute("DELETE FROM needs WHERE job = ?1", [&entry.job])?;
        for need in needs {
            self.execute("INSERT OR IGNORE INTO needs VALUES (?1, ?2)", (&entry.job, need))?;
        }
        let insert = "INSERT INTO queue (job, batch, name, digest, unmet)
            VALUES (?1, ?2, ?3, ?4, (SELECT count(*) FROM needs JOIN jobs ON id = need WHERE job = ?1 AND status != 'done'))
            ON CONFLICT DO UPDATE SET number = (SELECT max(number) + 1 FROM queue), unmet = excluded.unmet,
                state = iif(?5, 'ended', 'waiting'), until = 0";
        self.write(insert, (&entry.job, batch, &entry.name, &entry.digest, entry.has_ended))
    }

    /// For one that has ended. It goes to the end.
    pub fn wait_again(&self, job: &str) -> Result<()> {
        let update = "UPDATE queue SET number = (SELECT max(number) + 1 FROM queue), state = 'waiting' WHERE job = ?1";
        self.write(update, [job])
    }

    pub fn drop_from_queue(&self, job: &str) -> Result<()> {
        self.write("DELETE FROM queue WHERE job = ?1", [job])
    }

    /// In their order.
    pub fn queue(&self, batch: i64) -> Result<Vec<Entry>> {
        let query = "SELECT job, name, digest, state = 'ended' FROM queue WHERE batch = ?1 ORDER BY number";
        self.rows(query, [batch], |row| {
            let (job, name, digest, has_ended) = row.try_into()?;
            Ok(Entry { job, name, digest, has_ended })
        })
    }

    /// How many of a batch's jobs have one of these statuses.
    pub fn count_in_batch(&self, batch: i64, statuses: &[Status]) -> Result<usize> {
        let query = "SELECT count(*) FROM queue JOIN jobs ON id = job
                     WHERE batch = ?1 AND +status IN (SELECT value FROM json_each(?2))";
        let names = serde_json::to_string(&Vec::from_iter(statuses.iter().map(|status| status.name())))?;
        Ok(self.value::<u32>(query, (batch, names))?.unwrap_or_default() as usize)
    }

    pub fn needs(&self, job: &str) -> Result<Vec<String>> {
        self.column("SELECT need FROM needs WHERE job = ?1", [job])
    }

    /// Whether `job` needs `other`, directly or through others.
    pub fn builds_on(&self, job: &str, other: &str) -> Result<bool> {
        let query = format!("{LATER}) SELECT 1 FROM later WHERE job = ?2 LIMIT 1");
        self.exists(&query, (other, job))
    }

    /// Whether one of the nearest jobs that build on `job` has landed on any of these files.
    pub fn is_built_over(&self, job: &str, files: &[String]) -> Result<bool> {
        let query = format!(
            "{LATER} LIMIT 100) SELECT 1 FROM later JOIN landings USING (job), json_each(record, '$.files')
             WHERE value IN (SELECT value FROM json_each(?2)) LIMIT 1"
        );
        self.exists(&query, (job, serde_json::to_string(files)?))
    }

    /// Of the first job whose needs are met.
    pub fn take_lease(&self, batch: i64, holder: &str, length: Duration) -> Result<Option<Lease>> {
        let next = "SELECT number FROM queue
                    WHERE batch = ?1 AND state = 'waiting' AND unmet = 0 AND until <= unixepoch('subsec')
                    ORDER BY number LIMIT 1";
        // An idle worker asks often, and should not take the lock for writing to hear that there is nothing.
        if !self.exists(next, [batch])? {
            return Ok(None);
        }
        let update = format!(
            "UPDATE queue SET state = 'leased', holder = ?2, until = unixepoch('subsec') + ?3, fence = fence + 1
             WHERE number = ({next}) RETURNING job, fence"
        );
        Ok(self.rows(&update, (batch, holder, length.as_secs_f64()), lease)?.pop())
    }

    pub fn renew_leases(&self, batch: i64, holder: &str, length: Duration) -> Result<()> {
        let update =
            "UPDATE queue SET until = unixepoch('subsec') + ?3 WHERE batch = ?1 AND state = 'leased' AND holder = ?2";
        self.write(update, (batch, holder, length.as_secs_f64()))
    }

    /// Each with its holder, and whether it has run out.
    pub fn leases(&self, batch: i64) -> Result<Vec<(Lease, String, bool)>> {
        let query =
            "SELECT job, fence, holder, until < unixepoch('subsec') FROM queue WHERE batch = ?1 AND state = 'leased'";
        self.rows(query, [batch], |row| Ok((lease(row)?, row.get(2)?, row.get(3)?)))
    }

    /// The job ends, or waits `again` for so long. Returns whether the lease still held.
    pub fn end_lease(&self, lease: &Lease, again: Option<Duration>) -> Result<bool> {
        let update = "UPDATE queue SET state = iif(?3 IS NULL, 'ended', 'waiting'), until = unixepoch('subsec') + ifnull(?3, 0), fence = fence + 1
                      WHERE job = ?1 AND fence = ?2";
        Ok(self.execute(update, (&lease.job, lease.fence, again.map(|wait| wait.as_secs_f64())))? > 0)
    }

    /// Whether a job is at work, or can start without a person's help.
    pub fn has_prospects(&self, batch: i64) -> Result<bool> {
        let query = "SELECT 1 FROM queue WHERE batch = ?1 AND state = 'leased'
                     UNION ALL SELECT 1 FROM queue WHERE batch = ?1 AND state = 'waiting' AND unmet = 0";
        self.exists(query, [batch])
    }

    /// From here on, this connection writes of that job only while the lease holds.
    pub fn hold(&self, lease: Option<Lease>) {
        self.lease.replace(lease);
    }

    pub fn is_leased(&self) -> bool {
        self.lease.borrow().is_some()
    }

    pub fn check_lease(&self) -> Result<()> {
        let Some(Lease { job, fence }) = &*self.lease.borrow() else { return Ok(()) };
        if self.exists("SELECT 1 FROM queue WHERE job = ?1 AND fence = ?2", (job, fence))? {
            Ok(())
        } else {
            Err(Error::fault(format!("the job {job} has gone to another worker")))
        }
    }

    pub fn pause(&self, source: &str, length: Duration) -> Result<()> {
        let insert = "INSERT INTO pauses VALUES (?1, unixepoch('subsec') + ?2)
                      ON CONFLICT DO UPDATE SET until = max(until, excluded.until)";
        self.write(insert, (source, length.as_secs_f64()))
    }

    /// What is left of it.
    pub fn pause_of(&self, source: &str) -> Result<Option<Duration>> {
        let left = self.value("SELECT until - unixepoch('subsec') FROM pauses WHERE source = ?1", [source])?;
        Ok(left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
    }

    /// How long until a source that has run out has something again. `reserve` is the share of a window that is the user's.
    pub fn next_reset(&self, reserve: f64) -> Result<Option<Duration>> {
        let query = "SELECT max(0, min(at) - unixepoch('subsec')) FROM (
                         SELECT ifnull(resets_at, seen_at + 60) AS at FROM quota WHERE used + ?1 >= 1 - 1e-9 UNION ALL SELECT until FROM pauses
                     ) WHERE at > unixepoch() - 2";
        Ok(self.value(query, [reserve])?.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
    }
}

/// From a row's first two columns.
fn lease(row: &rusqlite::Row<'_>) -> Result<Lease> {
    Ok(Lease { job: row.get(0)?, fence: row.get(1)? })
}
