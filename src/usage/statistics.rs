//! Figures from samples, each with its 95% interval.

use serde::Serialize;

const Z: f64 = 1.96;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// The size of the sample.
    pub n: usize,
}

impl Estimate {
    /// Wilson's interval, which also holds for few cases and near the ends.
    pub fn share(hits: usize, n: usize) -> Option<Self> {
        let size = n as f64;
        let value = hits as f64 / size;
        let middle = value + Z * Z / size / 2.0;
        let reach = Z * (value * (1.0 - value) / size + (Z / size / 2.0).powi(2)).sqrt();
        let [low, high] = [middle - reach, middle + reach].map(|end| (end / (1.0 + Z * Z / size)).clamp(0.0, 1.0));
        (n > 0).then_some(Self { value, low, high, n })
    }

    /// The sum of the amounts, for each case that counts. The interval is by the delta method, and needs two cases.
    pub fn per_case(cases: &[(f64, bool)]) -> Option<Self> {
        let n = cases.len();
        let counted = cases.iter().filter(|(_, counts)| *counts).count() as f64;
        let value = cases.iter().map(|(amount, _)| amount).sum::<f64>() / counted;
        let freedom = n as f64 - 1.0;
        let squares: f64 =
            cases.iter().map(|(amount, counts)| (amount - if *counts { value } else { 0.0 }).powi(2)).sum();
        // Close to Student's t.
        let t = Z + 2.37 / freedom + 2.82 / freedom.powi(2) + 5.56 / freedom.powi(3);
        let reach = if n > 1 { t * (squares * n as f64 / freedom).sqrt() / counted } else { f64::INFINITY };
        (counted > 0.0).then_some(Self { value, low: (value - reach).max(0.0), high: value + reach, n })
    }

    /// Whether chance does not explain the gap.
    pub fn differs_from(self, other: Self) -> bool {
        (self.value - other.value).abs() > (self.high - self.value).hypot(other.high - other.value) + 1e-12
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_textbook() {
        let ends =
            |estimate: Option<Estimate>| estimate.map(|estimate| format!("{:.2} {:.2}", estimate.low, estimate.high));
        assert_eq!(ends(Estimate::share(8, 10)).unwrap(), "0.49 0.94");
        assert_eq!(
            ends(Estimate::per_case(&[1.0, 2.0, 3.0, 4.0, 5.0].map(|amount| (amount, true)))).unwrap(),
            "1.01 4.99"
        );
        assert_eq!((Estimate::share(0, 0), Estimate::per_case(&[(1.0, false)])), (None, None));
    }
}
