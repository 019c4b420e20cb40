//! What agents have last reported of their accounts: the windows of a subscription, or that there is none.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::cost::percent;
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Its length, such as `5-hour`.
    pub name: String,
    /// A word in the names of the models that it limits, unless it limits all.
    pub models: Option<String>,
    /// From 0 to 1.
    pub used: f64,
    pub resets_at: Option<Timestamp>,
}

impl Window {
    pub fn name_of(minutes: u64) -> Option<String> {
        match minutes {
            1440.. => Some(format!("{}-day", minutes / 1440)),
            60.. => Some(format!("{}-hour", minutes / 60)),
            _ => None,
        }
    }

    /// Whether a subscription with these `windows` includes no further calls, so that any credits pay.
    pub fn leave_no_quota(windows: &[Self]) -> bool {
        windows.is_empty() || windows.iter().any(|window| window.used >= 1.0)
    }

    /// As far as its name tells.
    pub fn seconds(&self) -> Option<i64> {
        let (count, unit) = self.name.split_once('-')?;
        Some(i64::from(count.parse::<u16>().ok()?) * if unit.starts_with("day") { 86_400 } else { 3600 })
    }

    pub fn describe(&self) -> String {
        let Some(resets_at) = self.resets_at else { return "it has not said when that ends".to_owned() };
        let resets =
            resets_at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        format!("the {} window is {} used, and resets at {resets}", self.name, percent(self.used))
    }
}

impl Ledger {
    pub fn set_metered(&self, source: &str) -> Result<()> {
        self.write("REPLACE INTO metered_logins VALUES (?1, unixepoch())", [source])
    }

    /// Whether the login that the user has had since `logged_in_at` has turned out to be metered.
    pub fn is_metered(&self, source: &str, logged_in_at: Option<i64>) -> Result<bool> {
        let query = "SELECT 1 FROM metered_logins WHERE source = ?1 AND seen_at >= ?2";
        self.exists(query, (source, logged_in_at))
    }

    /// `models` is a word in the names of the models that paid credits cover, unless they cover all.
    pub fn set_credits(&self, source: &str, models: Option<&str>, expires_at: Timestamp) -> Result<()> {
        let values = (source, models.unwrap_or_default(), expires_at.as_second());
        self.write("REPLACE INTO credits VALUES (?1, ?2, ?3)", values)
    }

    pub fn clear_credits(&self, source: &str, model: &str) -> Result<()> {
        self.write("DELETE FROM credits WHERE source = ?1 AND instr(?2, models)", (source, model))
    }

    pub fn is_on_credits(&self, source: &str, model: &str) -> Result<bool> {
        let query = "SELECT 1 FROM credits WHERE source = ?1 AND instr(?2, models) AND expires_at > unixepoch()";
        self.exists(query, (source, model))
    }

    /// Unless a later report is known.
    pub fn set_window(&self, source: &str, window: &Window, seen_at: Timestamp) -> Result<()> {
        let insert = "INSERT INTO quota VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                      ON CONFLICT DO UPDATE SET models = ?3, used = ?4, resets_at = ?5, seen_at = ?6 WHERE ?6 >= seen_at";
        let resets_at = window.resets_at.map(Timestamp::as_second);
        self.write(insert, (source, &window.name, &window.models, window.used, resets_at, seen_at.as_second()))
    }

    /// Every source's that has not reset, with the second when it was reported.
    pub fn open_windows(&self) -> Result<Vec<(String, Window, i64)>> {
        let query = "SELECT name, models, used, resets_at, source, seen_at FROM quota WHERE resets_at > unixepoch() ORDER BY source, resets_at";
        self.rows(query, [], |row| Ok((row.get(4)?, window(row)?, row.get(5)?)))
    }

    /// Those that have not reset since, which without a time is taken to be a minute later. One that was used up is tried
    /// again after an hour: the user may have bought more.
    pub fn windows(&self, source: &str) -> Result<Vec<Window>> {
        let query = "SELECT name, models, used, resets_at FROM quota
                     WHERE source = ?1 AND ifnull(resets_at, seen_at + 60) > unixepoch()
                     AND (used < 1 OR seen_at > unixepoch() - 3600)
                     ORDER BY resets_at";
        self.rows(query, [source], window)
    }
}

fn window(row: &rusqlite::Row<'_>) -> Result<Window> {
    let (name, models, used, seconds): (_, _, _, Option<i64>) = row.try_into()?;
    Ok(Window { name, models, used, resets_at: seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()) })
}
