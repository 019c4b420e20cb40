//! Tokens and what they cost.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Fresh input: neither read from the cache nor written to it.
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    /// Includes `reasoning`.
    pub output: u64,
    pub reasoning: u64,
    /// The part of `cache_write` that went to a one-hour cache, which has a price of its own.
    #[serde(skip)]
    pub cache_write_hour: u64,
}

impl Usage {
    /// From an API whose input count includes what was read from and written to the cache.
    pub fn from_total(prompt: u64, cached: u64, cache_write: u64, output: u64, reasoning: u64) -> Self {
        let input = prompt.saturating_sub(cached).saturating_sub(cache_write);
        Self { input, cached, cache_write, output, reasoning, cache_write_hour: 0 }
    }

    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cached).saturating_add(self.cache_write)
    }

    /// What a running total holds beyond what has been `counted`.
    pub fn beyond(self, counted: Self) -> Self {
        self.with(counted, u64::saturating_sub)
    }

    fn with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            cached: combine(self.cached, other.cached),
            cache_write: combine(self.cache_write, other.cache_write),
            output: combine(self.output, other.output),
            reasoning: combine(self.reasoning, other.reasoning),
            cache_write_hour: combine(self.cache_write_hour, other.cache_write_hour),
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.with(other, u64::saturating_add);
    }
}

/// A cautious guess: English and code take about four bytes a token, and Chinese about three.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(3) as u64
}

/// USD per million tokens.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For fresh input. Required.
    pub input: f64,
    /// For output, reasoning included. Required.
    pub output: f64,
    /// For input that is read from the cache. Default: `input`.
    pub cached: Option<f64>,
    /// For input that is written to the cache. Default: `input`.
    pub cache_write: Option<f64>,
    /// For input that is written to a one-hour cache. Default: twice `input`.
    pub cache_write_hour: Option<f64>,
    /// The size of prompt, in tokens, past which the whole call has the `long` price. Default: none.
    pub above: Option<u64>,
    /// The price of a call with a prompt longer than `above`, with these same keys. Default: none.
    pub long: Option<Box<Price>>,
    /// The times at which every rate is lower. The first that matches a call applies. Default: none.
    #[serde(default)]
    pub discounts: Vec<Discount>,
}

/// A factor on a price, for calls at the times that meet all of its conditions.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Discount {
    /// From 0 to 1. Required.
    pub multiplier: f64,
    /// The instant at which it ends, such as `"2027-01-01T08:00:00Z"`. Default: never.
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// Ranges of hours in UTC, each from its first hour up to its second. Default: the whole day.
    pub hours_utc: Option<Vec<[i8; 2]>>,
    /// Days in UTC, from 1 for Monday to 7. Default: every day.
    pub weekdays: Option<Vec<i8>>,
}

impl Discount {
    fn applies_at(&self, time: Timestamp) -> bool {
        let utc = jiff::tz::Offset::UTC.to_datetime(time);
        let has_hour = |ranges: &Vec<[i8; 2]>| ranges.iter().any(|[start, end]| (*start..*end).contains(&utc.hour()));
        self.until.is_none_or(|end| time < end)
            && self.hours_utc.as_ref().is_none_or(has_hour)
            && self.weekdays.as_ref().is_none_or(|days| days.contains(&utc.weekday().to_monday_one_offset()))
    }

    fn is_valid(&self) -> bool {
        (0.0..=1.0).contains(&self.multiplier)
            && self.hours_utc.iter().flatten().all(|[start, end]| 0 <= *start && start < end && *end <= 24)
            && self.weekdays.iter().flatten().all(|day| (1..=7).contains(day))
    }
}

impl Price {
    /// What a metered model with no known price counts as toward limits.
    pub fn assumed() -> Self {
        Self { input: 15.0, output: 75.0, ..Self::default() }
    }

    pub fn is_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cached, self.cache_write, self.cache_write_hour];
        rates.iter().flatten().all(|rate| rate.is_finite() && *rate >= 0.0)
            && self.above.is_some() == self.long.is_some()
            && self.long.as_ref().is_none_or(|long| long.is_valid())
            && self.discounts.iter().all(Discount::is_valid)
    }

    pub fn scale(self, factor: f64) -> Self {
        let scale_rate = |rate: Option<f64>| rate.map(|rate| rate * factor);
        Self {
            input: self.input * factor,
            output: self.output * factor,
            cached: scale_rate(self.cached),
            cache_write: scale_rate(self.cache_write),
            cache_write_hour: scale_rate(self.cache_write_hour),
            long: self.long.map(|long| long.scale(factor).into()),
            ..self
        }
    }

    /// What a call that was made at `time` costs.
    pub fn compute_cost_at(&self, usage: &Usage, time: Timestamp) -> f64 {
        let discount = self.discounts.iter().find(|discount| discount.applies_at(time));
        self.cost(usage) * discount.map_or(1.0, |discount| discount.multiplier)
    }

    /// Before any discount.
    pub fn cost(&self, usage: &Usage) -> f64 {
        self.for_prompt(usage.prompt()).parts(usage).iter().sum()
    }

    /// What fresh input, cached input, writes to the cache and output cost, at the rates for a short prompt.
    pub fn parts(&self, usage: &Usage) -> [f64; 4] {
        let hour = usage.cache_write_hour.min(usage.cache_write);
        let cost = |tokens: u64, rate: f64| tokens as f64 * rate / 1e6;
        [
            cost(usage.input, self.input),
            cost(usage.cached, self.cached.unwrap_or(self.input)),
            cost(usage.cache_write - hour, self.cache_write.unwrap_or(self.input))
                + cost(hour, self.cache_write_hour.unwrap_or(2.0 * self.input)),
            cost(usage.output, self.output),
        ]
    }

    /// A first guess at an agent's whole attempt: a dozen turns over a context that grows to 40,000 tokens.
    pub fn of_an_attempt(&self) -> f64 {
        12.0 * self.cost(&Usage { input: 3_000, cached: 20_000, output: 700, ..Usage::default() })
    }

    /// The most that a prompt of this size costs, and the cost of each token of the reply.
    pub fn ceiling(&self, prompt: u64) -> (f64, f64) {
        let rates = self.for_prompt(prompt);
        (prompt as f64 * rates.input.max(rates.cache_write.unwrap_or(0.0)) / 1e6, rates.output / 1e6)
    }

    fn for_prompt(&self, prompt: u64) -> &Self {
        match (self.above, &self.long) {
            (Some(above), Some(long)) if prompt > above => long,
            _ => self,
        }
    }
}

/// Sums of floats end in noise that nobody was billed for.
pub fn tidy(usd: f64) -> f64 {
    (usd * 1e12).round() / 1e12 + 0.0
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// A count for people, such as 12.3k.
pub fn tokens(count: u64) -> String {
    let unit = [(1e9, "B"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| count as f64 >= size * 0.99995);
    unit.map_or_else(|| count.to_string(), |(size, letter)| format!("{:.1}{letter}", count as f64 / size))
}

/// Dollars for people, with enough digits that a small cost does not read as zero.
pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".to_owned(),
        Some(0.0) => "$0".to_owned(),
        Some(cost) if cost >= 0.1 => format!("${cost:.2}"),
        Some(cost) => format!("${cost:.digits$}", digits = (1.0 - cost.log10().floor()).min(9.0) as usize),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn price() -> Price {
        Price { input: 5.0, output: 25.0, cached: Some(0.5), cache_write: Some(6.25), ..Price::default() }
    }

    #[test]
    fn a_long_prompt_prices_the_whole_call_higher() {
        let long = Price { input: 10.0, output: 50.0, ..Price::default() };
        let price = Price { above: Some(100_000), long: Some(Box::new(long)), ..price() };
        assert_eq!(price.cost(&Usage::from_total(100_000, 0, 0, 10_000, 0)), 0.75);
        assert_eq!(price.cost(&Usage::from_total(200_000, 0, 0, 10_000, 0)), 2.5);
    }

    #[test]
    fn a_discount_applies_only_within_its_times() {
        let discounts = "input = 1e6\noutput = 0\ndiscounts = [{ multiplier = 0.25, until = '2027-01-01T08:00:00Z' }, \
            { multiplier = 0.5, hours_utc = [[4, 6]], weekdays = [5] }]";
        let price: Price = toml::from_str(discounts).unwrap();
        let times = ["01-01T07:59:59", "01-01T08:00:00", "01-08T04:00:00", "01-08T06:00:00", "01-09T04:00:00"];
        let usage = Usage { input: 1, ..Usage::default() };
        let costs = times
            .map(|time| price.clone().scale(2.0).compute_cost_at(&usage, format!("2027-{time}Z").parse().unwrap()));
        assert_eq!(costs, [0.5, 2.0, 1.0, 2.0, 2.0]);
    }

    #[test]
    fn small_costs_keep_two_digits() {
        let shown = [Some(0.00025), Some(0.031), Some(3.441), Some(0.0), None].map(dollars);
        assert_eq!(shown, ["$0.00025", "$0.031", "$3.44", "$0", "unknown"]);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn no_split_of_a_prompt_costs_more_than_its_ceiling(parts in [0..1_000_000u64, 0..1_000_000, 0..1_000_000]) {
            let prompt = parts.iter().sum();
            let usage = Usage::from_total(prompt, parts[0], parts[1], 700, 100);
            let (fixed, per_token) = price().ceiling(prompt);
            prop_assert_eq!((usage.input, usage.prompt()), (parts[2], prompt));
            prop_assert!(price().cost(&usage) <= fixed + 700.0 * per_token + 1e-9);
        }
    }
}
