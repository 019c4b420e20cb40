//! A job's calls and steps as JSON, to go from one machine's ledger to another's.

use super::meter::Limit;
use super::{Ledger, Meter};
use crate::error::{Kind, Result};

#[derive(Clone, Copy)]
pub enum Rows {
    Calls,
    Steps,
}

impl Rows {
    /// The table, and the columns that travel.
    fn shape(self) -> (&'static str, &'static str) {
        match self {
            Self::Calls => (
                "calls",
                "role, attempt, worker, started_at, input, cached, cache_write, output, reasoning, cost_usd, counted_usd, estimated, thread, subscription",
            ),
            Self::Steps => ("steps", "role, attempt, seconds, event"),
        }
    }
}

pub struct Allowance {
    /// Of the reservation.
    pub row: i64,
    pub own_usd: f64,
    pub share_usd: f64,
}

impl Meter<'_> {
    /// Reserves what a job may spend elsewhere: what is left of its budget, and at most an equal share of what it has in
    /// common with `sharers` jobs.
    pub fn set_aside(&self, sharers: usize) -> Result<Allowance> {
        self.ledger.atomically(|| {
            let away = "SELECT count(DISTINCT job) FROM queue JOIN calls USING (job)
                        WHERE batch = (SELECT batch FROM queue WHERE job = ?1) AND state = 'leased' AND worker = 'temporal'";
            let away: u32 = self.ledger.value(away, [self.job])?.unwrap_or_default();
            let limits = self.limits()?;
            let least_left = |kind| {
                let left = limits.iter().filter(|limit| limit.kind == kind).map(Limit::left);
                left.fold(f64::MAX, f64::min).max(0.0)
            };
            let own_usd = least_left(Kind::OverLimit);
            let share_usd = least_left(Kind::Exhausted) / (sharers as f64 - f64::from(away)).max(1.0);

            let insert = "INSERT INTO calls (job, role, attempt, worker, started_at, input, cost_usd, counted_usd)
                          VALUES (?1, ?2, 0, 'temporal', unixepoch(), 0, 0, ?3)";
            let row = self.ledger.insert(insert, (self.job, self.role, own_usd.min(share_usd)))?;
            Ok(Allowance { row, own_usd, share_usd })
        })
    }
}

impl Ledger {
    /// What exported calls count toward limits.
    pub fn counted_in(&self, calls: &str) -> Result<f64> {
        let (_, columns) = Rows::Calls.shape();
        let place = columns.split(", ").position(|column| column == "counted_usd").expect("it travels");
        let sum = self.value("SELECT total(value ->> ?2) FROM json_each(?1)", (calls, place as i64))?;
        Ok(sum.unwrap_or_default())
    }

    /// An array of rows, without the first `skip`.
    pub fn export(&self, rows: Rows, job: &str, skip: usize) -> Result<String> {
        let (table, columns) = rows.shape();
        let query = format!(
            "SELECT json_group_array(json_array({columns})) FROM (SELECT * FROM {table} WHERE job = ?1 ORDER BY number LIMIT -1 OFFSET ?2)"
        );
        Ok(self.value(&query, (job, skip as i64))?.unwrap_or_default())
    }

    /// Returns how many there were.
    pub fn import(&self, rows: Rows, job: &str, exported: &str) -> Result<usize> {
        let (table, columns) = rows.shape();
        let values =
            Vec::from_iter((0..columns.split(',').count()).map(|place| format!("value ->> {place}"))).join(", ");
        self.execute(
            &format!("INSERT INTO {table} (job, {columns}) SELECT ?1, {values} FROM json_each(?2) ORDER BY key"),
            (job, exported),
        )
    }
}
