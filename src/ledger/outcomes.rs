//! How attempts turned out, and what people made of them.

use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::error::Result;
use crate::receipt::Evidence;

/// How many of each worker's latest attempts count. Models change, and this bounds the time that routing takes.
const REMEMBERED: u32 = 400;

/// Who wrote the check that can prove a result, most trusted first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    Given,
    Planned,
    Examined,
    Missing,
}

impl Proof {
    pub const ALL: [Self; 4] = [Self::Given, Self::Planned, Self::Examined, Self::Missing];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Opinion {
    Right,
    Wrong,
    Undone,
}

/// An attempt that the gates have judged.
pub struct Judged<'a> {
    pub job: &'a str,
    pub attempt: usize,
    pub worker: &'a str,
    pub after: &'a [&'a str],
    pub kind: &'a str,
    pub difficulty: u8,
    pub proof: Proof,
    /// `None` when it was rejected.
    pub grade: Option<Evidence>,
}

/// A judged attempt, as the router reads it.
pub struct Past {
    pub worker: String,
    pub after: Vec<String>,
    pub is_same_kind: bool,
    pub difficulty: u8,
    pub proof: Proof,
    pub grade: Option<Evidence>,
    pub opinion: Option<Opinion>,
    /// How many attempts, by anyone, have come after it.
    pub age: u32,
    pub dollars: Option<f64>,
    pub seconds: f64,
}

impl Ledger {
    /// The attempt also bears the cost of its worker's unjudged ones before it. Judged again, it can only gain a grade.
    pub fn add_outcome(&self, judged: &Judged) -> Result<()> {
        let insert = "WITH judged (attempt) AS (SELECT coalesce(max(attempt), 0) FROM outcomes WHERE job = ?1),
            own AS (SELECT attempt, cost_usd FROM calls
                    WHERE job = ?1 AND role = 'worker' AND worker = ?3 AND attempt > (SELECT * FROM judged))
            INSERT INTO outcomes (job, attempt, worker, after, kind, difficulty, proof, grade, cost_usd, seconds)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
                (SELECT iif(count(cost_usd) = count(*), total(cost_usd), NULL) FROM own),
                (SELECT total(seconds) FROM steps WHERE job = ?1 AND role = 'worker' AND attempt IN (SELECT attempt FROM own)))
            ON CONFLICT (job, attempt) DO UPDATE SET grade = coalesce(grade, ?8)";
        let &Judged { job, attempt, worker, after, kind, difficulty, proof, grade } = judged;
        let row =
            (job, attempt as i64, worker, serde_json::to_string(after)?, kind, difficulty, word(proof), word(grade));
        self.write(insert, row)
    }

    /// Forgets the rejections after attempt `since`, for which a wrong test was to blame.
    pub fn drop_rejections(&self, job: &str, since: usize) -> Result<()> {
        let delete = "DELETE FROM outcomes WHERE job = ?1 AND attempt > ?2 AND grade IS NULL";
        self.write(delete, (job, since as i64))
    }

    /// A verdict is about the `last` attempt. If that passed, it is also about those after `since` that did.
    pub fn set_verdict(&self, job: &str, since: usize, last: usize, opinion: Opinion) -> Result<()> {
        let update =
            "UPDATE outcomes SET opinion = ?4 WHERE job = ?1 AND (attempt = ?3 OR attempt > ?2 AND grade NOT NULL
                      AND EXISTS (SELECT 1 FROM outcomes WHERE job = ?1 AND attempt = ?3 AND grade NOT NULL))";
        self.write(update, (job, since as i64, last as i64, word(opinion)))
    }

    /// A verdict stands whatever happens to the files.
    pub fn set_undone(&self, job: &str, is_undone: bool) -> Result<()> {
        let update = "UPDATE outcomes SET opinion = iif(?2, 'undone', NULL)
                      WHERE job = ?1 AND grade NOT NULL AND coalesce(opinion, 'undone') = 'undone'";
        self.write(update, (job, is_undone))
    }

    pub fn past_attempts(&self, worker: &str, kind: &str) -> Result<Vec<Past>> {
        let query = "SELECT after, kind = ?2, difficulty, proof, grade, opinion, cost_usd, seconds,
                     (SELECT max(number) FROM outcomes) - number
                     FROM outcomes WHERE worker = ?1 ORDER BY number DESC LIMIT ?3";
        self.rows(query, (worker, kind, REMEMBERED), |row| {
            let text = |column| row.get_ref(column).map(|value| value.as_str().ok());
            Ok(Past {
                worker: worker.to_owned(),
                after: serde_json::from_str(text(0)?.unwrap_or_default())?,
                is_same_kind: row.get(1)?,
                difficulty: row.get(2)?,
                proof: from_word(text(3)?.unwrap_or_default())?,
                grade: text(4)?.map(from_word).transpose()?,
                opinion: text(5)?.map(from_word).transpose()?,
                dollars: row.get(6)?,
                seconds: row.get(7)?,
                age: row.get(8)?,
            })
        })
    }

    /// What this worker has cost as the examiner of a job, over its latest.
    pub fn examiner_cost(&self, worker: &str) -> Result<Option<f64>> {
        let query =
            "SELECT avg(cost) FROM (SELECT sum(cost_usd) AS cost FROM calls WHERE role = 'examiner' AND worker = ?1
                     GROUP BY job ORDER BY job DESC LIMIT 20)";
        Ok(self.connection.query_row(query, [worker], |row| row.get(0))?)
    }
}

fn word(value: impl Serialize) -> Option<String> {
    serde_json::to_value(value).ok()?.as_str().map(str::to_owned)
}

fn from_word<T: DeserializeOwned>(word: &str) -> Result<T> {
    Ok(T::deserialize(StrDeserializer::<serde_json::Error>::new(word))?)
}
