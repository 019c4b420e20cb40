//! Whether each subscription lasts until its windows reset.

use jiff::Timestamp;
use serde::Serialize;

use crate::error::Result;
use crate::ledger::{Ledger, Window};

/// Before this share of a window has passed, its pace says little, unless half of it is used.
const EARLY: f64 = 0.05;

#[derive(Serialize)]
pub struct Pace {
    pub source: String,
    #[serde(flatten)]
    pub window: Window,
    /// When the agent last reported it.
    pub seen_at: Timestamp,
    /// `None` where it is too early to tell.
    pub lasts: Option<bool>,
    pub runs_out_at: Option<Timestamp>,
}

pub fn paces(ledger: &Ledger) -> Result<Vec<Pace>> {
    Ok(ledger.open_windows()?.into_iter().map(|(source, window, seen_at)| Pace::new(source, window, seen_at)).collect())
}

impl Pace {
    /// The pace is the mean from the window's start to its last report.
    fn new(source: String, window: Window, seen_at: i64) -> Self {
        let time = |second| Timestamp::from_second(second).unwrap_or_default();
        let end = window.resets_at.unwrap_or_default().as_second();
        let tells_the_pace =
            |start: &i64| window.used >= 0.5 || (seen_at - start) as f64 >= (end - start) as f64 * EARLY;
        let empty_at = if window.used >= 1.0 {
            Some(seen_at as f64)
        } else {
            let start = window.seconds().map(|length| end - length).filter(tells_the_pace);
            start.map(|start| start as f64 + (seen_at - start) as f64 / window.used)
        };
        let runs_out_at = empty_at.filter(|at| *at < end as f64).map(|at| time(at as i64));
        Self { source, window, seen_at: time(seen_at), lasts: empty_at.map(|_| runs_out_at.is_none()), runs_out_at }
    }

    pub fn outlook(&self) -> String {
        let resets = self.window.resets_at.map(clock).unwrap_or_default();
        let when = self.runs_out_at.map(clock).unwrap_or_default();
        match self.lasts {
            _ if self.window.used >= 1.0 => format!("used up; resets {resets}"),
            Some(true) => format!("this pace lasts until the reset, {resets}"),
            Some(false) => format!("at this pace it runs out {when}, before the reset, {resets}"),
            None => format!("too early to tell the pace; resets {resets}"),
        }
    }
}

pub fn clock(at: Timestamp) -> String {
    let is_near = at.duration_since(Timestamp::now()).abs().as_hours() < 72;
    at.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime(if is_near { "%a %H:%M" } else { "%b %-d %H:%M" })
        .to_string()
}
