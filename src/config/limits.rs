//! Limits on money, time and tries, and how their values are written.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most dollars that one job may be billed. Default: 5.
    #[serde(deserialize_with = "dollars")]
    #[schemars(range(min = 0))]
    pub budget_usd: f64,
    /// The most dollars that all jobs may be billed, since local midnight. Default: 50.
    #[serde(deserialize_with = "dollars")]
    #[schemars(range(min = 0))]
    pub daily_usd: f64,
    /// How many attempts may follow a card's first. Default: 2.
    pub retries: u32,
    /// The longest that one run of a job may take. Default: `60m`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// The longest that one check, or one install, may take. Default: `15m`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub check_timeout: Duration,
    /// The longest that one call waits for a provider that is overloaded or down. Default: `10m`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub outage_timeout: Duration,
    /// How often the delivery judge may send the work back. Default: 5.
    pub follow_ups: u32,
    /// How many tokens of evidence the delivery judge is shown. Default: 20000.
    pub judge_tokens: u64,
    /// How many model calls an advisor may make in one review. Default: 4.
    pub advisor_calls: usize,
    /// The share of a job's budget that all advisors may spend. Default: a third.
    #[serde(deserialize_with = "share")]
    #[schemars(range(min = 0, max = 1))]
    pub advisor_share: f64,
    /// The longest that a worker waits for its advisors. Default: `1m`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub advisor_wait: Duration,
    /// How often a worker may consult its advisors. Default: 3.
    pub consults: u32,
    /// The share of each window of a subscription that is left for you. Default: 0.2.
    #[serde(deserialize_with = "share")]
    #[schemars(range(min = 0, max = 1))]
    pub quota_reserve: f64,
    /// How long a queue's worker may be silent before another takes its job. Default: `30s`.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub lease: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            budget_usd: 5.0,
            daily_usd: 50.0,
            retries: 2,
            timeout: Duration::from_mins(60),
            check_timeout: Duration::from_mins(15),
            outage_timeout: Duration::from_mins(10),
            follow_ups: 5,
            judge_tokens: 20_000,
            advisor_calls: 4,
            advisor_share: 1.0 / 3.0,
            advisor_wait: Duration::from_mins(1),
            consults: 3,
            quota_reserve: 0.2,
            lease: Duration::from_secs(30),
        }
    }
}

/// Reads `90s`, `15m` or `1h 30m`; a bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let with_unit = if text.bytes().all(|byte| byte.is_ascii_digit()) { format!("{text}s") } else { text.to_owned() };
    let days_as_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = with_unit.parse::<jiff::Span>().and_then(|span| span.to_duration(days_as_hours));
    let duration = signed.ok().filter(|duration| duration.is_positive()).map(|duration| duration.unsigned_abs());
    duration.ok_or_else(|| format!("`{text}` is not a length of time; write it like 90s, 15m or 2h"))
}

pub fn check_dollars(amount: f64) -> Result<f64, String> {
    if amount.is_finite() && amount >= 0.0 {
        Ok(amount)
    } else {
        Err(format!("{amount} is not an amount of dollars; give 0 or more, like 2.5"))
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    check_dollars(f64::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = Some(f64::deserialize(deserializer)?).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| serde::de::Error::custom("a share is from 0 to 1, like 0.25"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn durations_are_read_as_people_write_them() {
        let seconds =
            ["90", "90s", "15m", "1h 30m", "2d", "500ms"].map(|text| parse_duration(text).unwrap().as_secs_f64());
        assert_eq!(seconds, [90.0, 90.0, 900.0, 5400.0, 172_800.0, 0.5]);
        assert!(["", "0", "-5m", "soon"].iter().all(|text| parse_duration(text).is_err()));
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_duration_is_above_zero_and_fits_the_clock(text in mangled(&["2d 1h 30m 15s"])) {
            if let Ok(duration) = parse_duration(&text) {
                prop_assert!(!duration.is_zero() && std::time::Instant::now().checked_add(duration).is_some());
            }
        }
    }
}
