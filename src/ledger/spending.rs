//! What was spent, and what came of it: our own calls and jobs, and the calls in the logs of the user's agents.

use std::collections::HashSet;
use std::ops::Range;

use super::Ledger;
use crate::cost::Usage;
use crate::error::Result;

/// Calls that are alike, within a quarter of an hour.
pub struct Spent {
    /// Seconds since 1970.
    pub at: i64,
    pub folder: String,
    pub worker: String,
    pub role: String,
    pub is_subscribed: bool,
    pub calls: u32,
    pub unpriced: u32,
    pub estimated: u32,
    pub usage: Usage,
    /// Of those that have a price.
    pub cost_usd: f64,
}

/// A job that has ended, and whose work the gates have judged.
pub struct Work {
    pub is_done: bool,
    /// A person has undone it, or called it wrong.
    pub is_overruled: bool,
    pub rejections: u32,
    pub workers: u32,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
    /// Who had it last, and what that one used.
    pub worker: String,
    pub usage: Usage,
}

/// A log's path, its agent, its record, and whether an earlier parser wrote that.
type LogRow = (String, String, Vec<u8>, bool);

impl Ledger {
    pub fn spending(&self, seconds: Range<i64>) -> Result<Vec<Spent>> {
        let query = "SELECT input, cached, cache_write, output, reasoning, quarter * 900, folder, worker, role, subscription, calls, unpriced, estimated, cost_usd
                     FROM spending WHERE quarter >= ?1 / 900 AND quarter < ?2 / 900 AND calls > 0 AND worker != 'temporal'";
        self.rows(query, (seconds.start, seconds.end), |row| {
            Ok(Spent {
                usage: usage(row)?,
                at: row.get(5)?,
                folder: row.get(6)?,
                worker: row.get(7)?,
                role: row.get(8)?,
                is_subscribed: row.get(9)?,
                calls: row.get(10)?,
                unpriced: row.get(11)?,
                estimated: row.get(12)?,
                cost_usd: row.get(13)?,
            })
        })
    }

    /// Up to `most` of the latest that began in this time, in one folder or in all. An id starts with its day in some time zone.
    pub fn work(&self, seconds: Range<i64>, folder: Option<&str>, most: u32) -> Result<Vec<Work>> {
        let query = "WITH chosen AS MATERIALIZED (
                SELECT id, status, record ->> 'seconds' AS seconds, (SELECT worker FROM outcomes WHERE job = id ORDER BY attempt DESC) AS last
                FROM jobs WHERE id BETWEEN strftime('%Y%m%d', ?1 - 86400, 'unixepoch') AND strftime('%Y%m%d~', ?2 + 86400, 'unixepoch')
                    AND unixepoch(record ->> 'created_at') BETWEEN ?1 AND ?2 - 1
                    AND +folder = ifnull(?3, folder) AND +status NOT IN ('queued', 'running') AND last NOT NULL
                ORDER BY id DESC LIMIT ?4
            ), judged AS MATERIALIZED (
                SELECT chosen.*, total(opinion IN ('wrong', 'undone')) > 0 AS is_overruled, sum(grade IS NULL) AS rejections, count(DISTINCT worker) AS workers
                FROM chosen CROSS JOIN outcomes ON job = id GROUP BY id
            )
            SELECT ifnull(sum(input * own), 0), ifnull(sum(cached * own), 0), ifnull(sum(cache_write * own), 0), ifnull(sum(output * own), 0), 0,
                   status = 'done', is_overruled, rejections, workers, seconds, iif(count(cost_usd) = count(own), total(cost_usd), NULL), last
            FROM (SELECT *, role = 'worker' AND worker = last AS own FROM judged LEFT JOIN calls ON job = id) GROUP BY id";
        self.rows(query, (seconds.start, seconds.end.min(1 << 36), folder, most), |row| {
            Ok(Work {
                usage: usage(row)?,
                is_done: row.get(5)?,
                is_overruled: row.get(6)?,
                rejections: row.get(7)?,
                workers: row.get(8)?,
                seconds: row.get(9)?,
                cost_usd: row.get(10)?,
                worker: row.get(11)?,
            })
        })
    }

    /// In seconds since 1970.
    pub fn time_of_first_job(&self) -> Result<Option<i64>> {
        self.value("SELECT unixepoch(record ->> 'created_at') FROM jobs ORDER BY number LIMIT 1", [])
    }

    /// Those of these conversations with agents that a job of ours has had.
    pub fn own_threads(&self, threads: &[&str]) -> Result<HashSet<String>> {
        let query =
            "SELECT value FROM json_each(?1) WHERE value != '' AND EXISTS (SELECT 1 FROM calls WHERE thread = value)";
        Ok(HashSet::from_iter(self.column::<String>(query, [serde_json::to_string(threads)?])?))
    }

    pub fn logs(&self) -> Result<Vec<LogRow>> {
        self.rows("SELECT path, agent, record, is_stale FROM logs", [], |row| Ok(row.try_into()?))
    }

    pub fn save_log(&self, path: &str, agent: &str, record: &[u8]) -> Result<()> {
        self.write("REPLACE INTO logs (path, agent, record) VALUES (?1, ?2, ?3)", (path, agent, record))
    }
}

/// From a row's first five columns.
pub(super) fn usage(row: &rusqlite::Row<'_>) -> Result<Usage> {
    let count = |column: usize| row.get::<_, i64>(column).map(|count| count as u64);
    Ok(Usage {
        input: count(0)?,
        cached: count(1)?,
        cache_write: count(2)?,
        output: count(3)?,
        reasoning: count(4)?,
        cache_write_hour: 0,
    })
}
