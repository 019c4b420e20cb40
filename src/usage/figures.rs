//! What some calls add up to.

use serde::Serialize;

use crate::cost::{Price, Usage, dollars, tidy};

#[derive(Debug, Clone, Copy, Default)]
pub struct Figures {
    pub usage: Usage,
    pub calls: u64,
    pub estimated: u64,
    pub billed: Sum,
    /// At API prices.
    pub subscribed: Sum,
    /// The dollars for fresh input, cached input, writes to the cache and output, as far as the rates are known.
    pub by_kind: [f64; 4],
}

/// Dollars, beside calls whose price is not known.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    pub priced_usd: f64,
    pub unpriced: u64,
}

impl Sum {
    pub fn usd(self) -> Option<f64> {
        (self.unpriced == 0).then(|| tidy(self.priced_usd))
    }

    pub fn describe(self) -> String {
        match (self.usd(), tidy(self.priced_usd)) {
            (None, priced @ 1e-9..) => format!("{} + unknown", dollars(Some(priced))),
            (usd, _) => dollars(usd),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self { priced_usd: self.priced_usd + other.priced_usd, unpriced: self.unpriced + other.unpriced }
    }
}

impl Figures {
    /// `price` divides the cost among the kinds of token.
    pub fn new(calls: u64, usage: Usage, cost: Sum, price: Option<&Price>, is_subscribed: bool) -> Self {
        let parts = price.map_or([0.0; 4], |price| price.parts(&usage));
        let scale = cost.priced_usd / parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let [billed, subscribed] = if is_subscribed { [Sum::default(), cost] } else { [cost, Sum::default()] };
        Self {
            usage,
            calls,
            estimated: 0,
            billed,
            subscribed,
            by_kind: parts.map(|part| if part > 0.0 { part * scale } else { 0.0 }),
        }
    }

    pub fn cost(&self) -> Sum {
        self.billed.plus(self.subscribed)
    }

    /// Of the output.
    pub fn reasoning_share(&self) -> Option<f64> {
        (self.usage.output > 0).then(|| self.usage.reasoning as f64 / self.usage.output as f64)
    }
}

impl std::ops::AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.calls += other.calls;
        self.estimated += other.estimated;
        self.billed = self.billed.plus(other.billed);
        self.subscribed = self.subscribed.plus(other.subscribed);
        self.by_kind = std::array::from_fn(|kind| self.by_kind[kind] + other.by_kind[kind]);
    }
}

impl std::iter::Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|figures| sum += figures);
        sum
    }
}

impl Serialize for Figures {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cost = self.cost();
        let fields = serde_json::json!({
            "input": self.usage.input,
            "cached": self.usage.cached,
            "cache_write": self.usage.cache_write,
            "output": self.usage.output,
            "reasoning": self.usage.reasoning,
            "cost_usd": cost.usd(),
            "billed_usd": self.billed.usd(),
            "subscription_usd": self.subscribed.usd(),
            "priced_usd": tidy(cost.priced_usd),
            "calls": self.calls,
            "unpriced_calls": cost.unpriced,
            "estimated_calls": self.estimated,
        });
        fields.serialize(serializer)
    }
}
