//! Batches, and the order in which their jobs' work has landed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ledger;
use crate::error::Result;

impl Ledger {
    /// Returns its number. With none, it is a new one.
    pub fn save_batch(
        &self,
        number: Option<i64>,
        [folder, file]: [&str; 2],
        budget_usd: Option<f64>,
        record: &impl Serialize,
    ) -> Result<i64> {
        let insert = "INSERT INTO batches (number, folder, file, budget_usd, record) VALUES (?1, ?2, ?3, ?4, ?5)
                      ON CONFLICT DO UPDATE SET budget_usd = ?4, record = ?5 RETURNING number";
        let values = (number, folder, file, budget_usd, serde_json::to_string(record)?);
        Ok(self.column(insert, values)?.remove(0))
    }

    /// With a `table`, only one whose cards were filled from that.
    pub fn latest_batch<T: DeserializeOwned>(
        &self,
        [folder, file]: [&str; 2],
        table: Option<&str>,
    ) -> Result<Option<(i64, T)>> {
        let query = "SELECT number, record FROM batches WHERE folder = ?1 AND file = ?2 AND (?3 IS NULL OR record ->> 'each' = ?3)
                     ORDER BY number DESC LIMIT 1";
        Ok(self.numbered_records(query, (folder, file, table))?.pop())
    }

    /// The folder and file of the latest batch that has either.
    pub fn similar_batch(&self, [folder, file]: [&str; 2]) -> Result<Option<(String, String)>> {
        let query = "SELECT folder, file FROM batches WHERE folder = ?1 OR file = ?2 ORDER BY number DESC LIMIT 1";
        Ok(self.rows(query, (folder, file), |row| Ok(row.try_into()?))?.pop())
    }

    /// At API prices, as far as they are known.
    pub fn cost_of_batch(&self, batch: i64) -> Result<f64> {
        let query = "SELECT total(cost_usd) FROM queue JOIN calls USING (job) WHERE batch = ?1";
        Ok(self.connection.query_row(query, [batch], |row| row.get(0))?)
    }

    pub fn add_landing(&self, batch: i64, job: &str, record: &impl Serialize) -> Result<()> {
        let values = (batch, job, serde_json::to_string(record)?);
        self.write("REPLACE INTO landings (batch, job, record) VALUES (?1, ?2, ?3)", values)
    }

    /// Up to `most` of those before the number `before`, the latest first.
    pub fn landings<T: DeserializeOwned>(&self, batch: i64, before: i64, most: u32) -> Result<Vec<(i64, T)>> {
        let query =
            "SELECT number, record FROM landings WHERE batch = ?1 AND number < ?2 ORDER BY number DESC LIMIT ?3";
        self.numbered_records(query, (batch, before, most))
    }

    /// The quickest run of a check in a job.
    pub fn seconds_of_check(&self, job: &str, command: &str) -> Result<f64> {
        let query = "SELECT min(seconds) FROM steps WHERE job = ?1 AND role = 'checks' AND event ->> 'command' = ?2";
        Ok(self.value(query, (job, command))?.unwrap_or_default())
    }
}
