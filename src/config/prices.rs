//! The built-in models of `data/prices.toml`, which is parsed only when one of them is asked for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use serde::Deserialize;

use super::ModelSpec;

const SOURCE: &str = include_str!("../../data/prices.toml");
const MAX_AGE_DAYS: i64 = 90;

pub(super) static PRICE_LIST: LazyLock<PriceList> =
    LazyLock::new(|| toml::from_str(SOURCE).expect("built-in data is valid"));

#[derive(Deserialize)]
pub(super) struct PriceList {
    checked_on: Date,
    pub models: BTreeMap<String, ModelSpec>,
}

/// `name` is `SOURCE:MODEL`.
pub(super) fn find_built_in_model(name: &str) -> Option<ModelSpec> {
    if SOURCE.contains(name) { PRICE_LIST.models.get(name).cloned() } else { None }
}

/// `None` while the built-in prices are recent enough.
pub fn get_stale_prices_warning() -> Option<String> {
    describe_staleness(jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date())
}

fn describe_staleness(today: Date) -> Option<String> {
    let checked_on = PRICE_LIST.checked_on;
    let age_days = today.duration_since(checked_on).as_hours() / 24;
    (age_days > MAX_AGE_DAYS).then(|| {
        format!(
            "The built-in prices are from {checked_on}, {age_days} days ago, so costs may be wrong. \
             Update piecework, or set each model's `price` in the config."
        )
    })
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    #[test]
    fn prices_are_stale_after_90_days() {
        assert_eq!(describe_staleness(PRICE_LIST.checked_on + 90.days()), None);
        let warning = describe_staleness(PRICE_LIST.checked_on + 91.days()).unwrap();
        assert!(warning.contains(&format!("from {}, 91 days ago", PRICE_LIST.checked_on)), "{warning}");
    }
}
