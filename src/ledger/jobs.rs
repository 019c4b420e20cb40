//! Jobs, and what is sent to them while they run.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ledger;
use crate::error::Result;
use crate::receipt::Status;

impl Ledger {
    pub fn save_job(&self, id: &str, folder: &str, status: Status, record: &impl Serialize) -> Result<()> {
        let insert = "INSERT INTO jobs (id, folder, status, record) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE
             SET status = ?3, record = ?4, stop_requested = stop_requested AND ?3 IN ('queued', 'running')";
        let values = (id, folder, status.name(), serde_json::to_string(record)?);
        self.atomically(|| self.write(insert, values))
    }

    pub fn job<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        Ok(self.records("SELECT record FROM jobs WHERE id = ?1", [id])?.pop())
    }

    /// The newest jobs first, of one folder or of all.
    pub fn jobs<T: DeserializeOwned>(&self, folder: Option<&str>, limit: Option<u32>) -> Result<Vec<T>> {
        let filter = if folder.is_some() { "folder = ?1" } else { "?1 IS NULL" };
        let query = format!("SELECT record FROM jobs WHERE {filter} ORDER BY number DESC LIMIT ?2");
        self.records(&query, (folder, limit.map_or(-1, i64::from)))
    }

    pub fn note_revisit(&self, folder: &str, id: &str) -> Result<()> {
        self.write("REPLACE INTO revisits SELECT ?1, ?2, max(number) FROM jobs", (folder, id))
    }

    /// The job that was last started or revisited in a folder.
    pub fn last_id(&self, folder: &str) -> Result<Option<String>> {
        let query = "SELECT ifnull((SELECT job FROM revisits WHERE folder = ?1 AND newest >= number), id)
                     FROM jobs WHERE folder = ?1 ORDER BY number DESC LIMIT 1";
        Ok(self.column(query, [folder])?.pop())
    }

    /// The newest of those that have ended in any other way than done or cancelled.
    pub fn troubled_jobs<T: DeserializeOwned>(&self, most: u32) -> Result<Vec<T>> {
        let query =
            "SELECT record FROM jobs WHERE status IN ('needs_user', 'failed', 'over_limit', 'error', 'interrupted')
                     ORDER BY number DESC LIMIT ?1";
        self.records(query, [most])
    }

    /// The newest first, from the one before the job `before`.
    pub fn jobs_before<T: DeserializeOwned>(&self, before: &str, most: u32) -> Result<Vec<T>> {
        let query = "SELECT record FROM jobs WHERE number < ifnull((SELECT number FROM jobs WHERE id = ?1), 1 << 62) ORDER BY number DESC LIMIT ?2";
        self.records(query, (before, most))
    }

    /// The jobs that failed, that a person has judged or in which a role lapsed, oldest first.
    pub fn failed_or_judged_ids(&self) -> Result<Vec<String>> {
        let query = "SELECT id FROM jobs WHERE status = 'failed' OR json_array_length(record, '$.verdicts')
                     OR record ->> '$.course.has_a_lapse' ORDER BY number";
        self.column(query, [])
    }

    /// A few of the ids that start with `prefix`.
    pub fn ids_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT id FROM jobs WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id DESC LIMIT 5";
        self.column(query, [prefix])
    }

    /// Those that a process should be holding. One that waits in a queue has none yet.
    pub fn live_ids(&self) -> Result<Vec<String>> {
        let query = "SELECT id FROM jobs WHERE status IN ('queued', 'running')
                     AND (status = 'running' OR NOT EXISTS (SELECT 1 FROM queue WHERE job = id AND state != 'ended'))";
        self.column(query, [])
    }

    pub fn request_stop(&self, id: &str) -> Result<()> {
        let update = "UPDATE jobs SET stop_requested = 1 WHERE id = ?1 AND status IN ('queued', 'running')";
        self.write(update, [id])
    }

    pub fn stop_requested(&self, id: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM jobs WHERE id = ?1 AND stop_requested", [id])
    }

    /// Returns whether the job was there to take it.
    pub fn post_message(&self, id: &str, text: &str) -> Result<bool> {
        let insert = "INSERT INTO messages (job, text) SELECT id, ?2 FROM jobs WHERE id = ?1 AND status IN ('queued', 'running')";
        Ok(self.execute(insert, (id, text))? > 0)
    }

    /// Each with its number, oldest first.
    pub fn messages(&self, id: &str) -> Result<Vec<(i64, String)>> {
        self.rows("SELECT number, text FROM messages WHERE job = ?1 ORDER BY number", [id], |row| Ok(row.try_into()?))
    }

    pub fn drop_messages(&self, id: &str, up_to: i64) -> Result<()> {
        self.write("DELETE FROM messages WHERE job = ?1 AND number <= ?2", (id, up_to))
    }
}
