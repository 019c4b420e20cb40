//! The transcripts of jobs.

use std::collections::BTreeMap;

use super::Ledger;
use crate::error::Result;
use crate::transcript::{Event, Step};

impl Ledger {
    pub fn add_step(&self, job: &str, role: &str, attempt: usize, seconds: f64, event: &Event) -> Result<()> {
        let insert = "INSERT INTO steps (job, role, attempt, seconds, event) VALUES (?1, ?2, ?3, ?4, ?5)";
        let row = (job, role, attempt as i64, seconds, serde_json::to_string(event)?);
        self.atomically(|| self.write(insert, row))
    }

    pub fn steps(&self, job: &str) -> Result<Vec<Step>> {
        self.rows("SELECT role, attempt, seconds, event FROM steps WHERE job = ?1 ORDER BY number", [job], |row| {
            let event = serde_json::from_str(&row.get::<_, String>(3)?)?;
            Ok(Step { role: row.get(0)?, attempt: row.get::<_, u32>(1)? as usize, seconds: row.get(2)?, event })
        })
    }

    pub fn seconds_by_role(&self, job: &str) -> Result<BTreeMap<String, f64>> {
        let query = "SELECT role, round(sum(seconds), 3) FROM steps WHERE job = ?1 GROUP BY role";
        Ok(self.rows(query, [job], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }
}
