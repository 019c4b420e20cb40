//! The actions that jobs have run, so that none runs twice.

use super::Ledger;
use crate::error::Result;
use crate::receipt::{Deed, DeedState};

impl Ledger {
    /// Oldest first.
    pub fn deeds(&self, job: &str) -> Result<Vec<Deed>> {
        let query = "SELECT number, card, attempt, name, arguments, json_quote(state), output FROM actions WHERE job = ?1 ORDER BY number";
        self.rows(query, [job], |row| {
            let (number, card, attempt, name, arguments, state, output): (_, u32, u32, _, _, _, _) = row.try_into()?;
            Ok(Deed {
                number,
                card: card as usize,
                attempt: attempt as usize,
                name,
                arguments,
                state: serde_json::from_value(state)?,
                output,
            })
        })
    }

    /// Adds it, or replaces the one of its number. Not even a power cut loses it afterwards.
    pub fn save_deed(&self, job: &str, deed: &mut Deed) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO actions VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7 ->> '$', ?8)";
        let values = (
            deed.number,
            job,
            deed.card as i64,
            deed.attempt as i64,
            &deed.name,
            &deed.arguments,
            serde_json::to_string(&deed.state)?,
            &deed.output,
        );
        self.connection.pragma_update(None, "synchronous", "FULL")?;
        deed.number = self.atomically(|| self.insert(insert, values))?;
        Ok(self.connection.pragma_update(None, "synchronous", "NORMAL")?)
    }

    /// For one that never started.
    pub fn drop_deed(&self, deed: &Deed) -> Result<()> {
        self.write("DELETE FROM actions WHERE number = ?1", [deed.number])
    }

    /// Settles what a job has asked leave for. Returns whether there was anything.
    pub fn answer_asked(&self, job: &str, is_approved: bool) -> Result<bool> {
        let asked: Vec<_> = self.deeds(job)?.into_iter().filter(|deed| !deed.has_started()).collect();
        for deed in &asked {
            if is_approved {
                self.save_deed(job, &mut Deed { state: DeedState::Approved, ..deed.clone() })?
            } else {
                self.drop_deed(deed)?
            }
        }
        Ok(!asked.is_empty())
    }
}
