//! Days, in the user's time zone.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use crate::error::{Error, Result};

/// Both days are in it.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Period {
    pub since: Option<Date>,
    pub until: Option<Date>,
}

pub fn today() -> Date {
    jiff::ZonedDateTime::now().date()
}

/// `7d` is the first of the last seven days.
pub fn parse_date(text: &str) -> Result<Date, String> {
    let days = match text.to_lowercase().as_str() {
        "today" => Some(1),
        "yesterday" => Some(2),
        text => text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()).filter(|days| *days > 0),
    };
    let date = days.map_or_else(|| text.parse(), |days| today().checked_sub((i32::from(days) - 1).days()));
    date.map_err(|_| "give a date like 2027-01-31, `today`, `yesterday`, or `7d` for the last seven days".to_owned())
}

impl Period {
    pub fn new(since: Option<Date>, until: Option<Date>) -> Result<Self> {
        match since.zip(until) {
            Some((since, until)) if since > until => {
                Err(Error::usage(format!("{since} is after {until}")).hint("Swap the two dates."))
            }
            _ => Ok(Self { since, until }),
        }
    }

    /// So many days, up to that one.
    pub fn ending(until: Date, days: u16) -> Self {
        Self { since: Some(until.saturating_sub((i32::from(days) - 1).days())), until: Some(until) }
    }

    /// Since 1970.
    pub fn seconds(self) -> Range<i64> {
        let midnight = |date: Date| Some(date.to_zoned_datetime(TimeZone::system()).ok()?.timestamp().as_second());
        // The calendar's very first and last days have no midnight.
        let start = self.since.map_or(0, |since| midnight(since).unwrap_or(if since > today() { i64::MAX } else { 0 }));
        let end = self.until.and_then(|until| midnight(until.tomorrow().ok()?)).unwrap_or(i64::MAX);
        start..end
    }
}

/// Tells the day of many times, of which most lie close to the one before.
pub struct Calendar {
    zone: TimeZone,
    /// The latest quarter of an hour, and its day. Every time zone's midnight falls on one.
    quarter: i64,
    day: Date,
}

impl Calendar {
    pub fn new() -> Self {
        Self { zone: TimeZone::system(), quarter: i64::MIN, day: Date::ZERO }
    }

    pub fn day(&mut self, second: i64) -> Date {
        if self.quarter != second / 900 {
            self.quarter = second / 900;
            self.day = self.zone.to_datetime(Timestamp::from_second(second).unwrap_or_default()).date();
        }
        self.day
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_date_that_is_read_can_be_written_back_and_makes_a_period(
            text in "[0-9]{1,6}[dD]|-?[0-9]{4}-[01][0-9]-[0-3][0-9]|9999-12-31|.{0,8}",
        ) {
            if let Ok(date) = parse_date(&text) {
                prop_assert_eq!(parse_date(&date.to_string()), Ok(date));
                let seconds = Period::ending(date, 7).seconds();
                prop_assert!(seconds.start < seconds.end);
            }
        }
    }
}
