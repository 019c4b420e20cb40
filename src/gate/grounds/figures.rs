//! Every figure in an answer must come from a tool's result or from the question.

use super::Finding;
use super::numerals::{Figure, Value, figures, in_words, printed};
use crate::output::{list, pattern};
use crate::transcript::Use;

/// A typed number above this is no rate or count of days, but data.
const LARGEST_FACTOR: f64 = 366.0;
/// The amounts that may be stated, in order. Signs do not count, since "a drop of 5" states -5.
#[derive(Default)]
pub struct Known(Vec<f64>);

impl Known {
    /// From people, who spell numbers in every way.
    pub fn of(text: &str) -> Self {
        let mut known = Self::default();
        let values = figures(text).flat_map(|figure| figure.readings).flatten().map(|value| value.amount);
        known.add(values.chain(in_words(text).map(|(_, amount)| amount)));
        known
    }

    pub fn add(&mut self, amounts: impl IntoIterator<Item = f64>) {
        self.0.extend(amounts);
        self.0.sort_by(f64::total_cmp);
    }

    fn has(&self, Value { amount, slack }: Value) -> bool {
        let slack = slack + amount * 1e-14;
        let nearest = self.0.get(self.0.partition_point(|known| *known < amount - slack));
        // An amount too large for a float would have room for every other.
        amount.is_finite() && nearest.is_some_and(|known| *known <= amount + slack)
    }

    fn has_exactly(&self, amount: f64) -> bool {
        self.has(Value { amount, slack: 0.0 })
    }

    /// The figures of `answer` that are not among these.
    pub fn lacks<'a>(&self, answer: &'a str) -> Vec<&'a str> {
        let is_borne_out =
            |figure: &Figure| figure.readings.iter().any(|values| values.iter().all(|value| self.has(*value)));
        let mut lacking: Vec<_> =
            figures(answer).filter(|figure| !is_borne_out(figure)).map(|figure| figure.text).collect();
        // Beside figures, such words are only prose: "the two regions".
        if figures(answer).next().is_none() {
            let unknown = in_words(answer).filter(|(_, amount)| *amount != 1.0 && !self.has_exactly(*amount));
            lacking.extend(unknown.map(|(word, _)| word));
        }
        lacking.dedup();
        lacking
    }
}

pub fn check(answer: &str, question: &str, uses: &[Use]) -> Finding {
    let mut known = Known::of(question);
    for used in uses.iter().filter(|used| !used.failed) {
        known.add(amounts_shown_by(used, &known));
    }
    let lacking = known.lacks(answer);
    let has_queried = uses.iter().any(|used| ["sql", "python"].contains(&&*used.call.name));
    if !lacking.is_empty() {
        Err(format!(
            "these figures come from no tool's result: {}. Have a query compute each from the tables, and state only what it returns",
            list(lacking)
        ))
    } else if has_queried && uses.iter().all(|used| used.failed) {
        Err("no query has succeeded, so nothing bears the answer out".to_owned())
    } else if uses.is_empty() {
        Ok("no tool was called, and the answer has no figure of its own".to_owned())
    } else if figures(answer).next().is_none() {
        Ok("the answer states no figure".to_owned())
    } else {
        Ok("every figure is from a result or the question".to_owned())
    }
}

/// The amounts in a call's result that the model has not itself put there.
fn amounts_shown_by(used: &Use, known: &Known) -> Vec<f64> {
    let is_sql = used.call.name == "sql";
    let arguments = used.call.object().unwrap_or_default();
    let code = Vec::from_iter(arguments.values().filter_map(|value| value.as_str())).join("\n");
    let code = pattern!(r"(?m)(#|--) .*$|^from \S+ import.*").replace_all(&code, "");
    let mut typed = typed_in(&code, is_sql);
    typed.retain(|amount| !known.has_exactly(*amount));

    // A sum of figures that the model typed is no better than they are.
    let reads_data = pattern!(r"(?i)\bfrom\b\s*[^\s(]|\bdb\b|open\(|read_|connect\(").is_match(&code);
    let is_a_factor = |amount: &f64| amount.log10().fract() == 0.0 || reads_data && *amount <= LARGEST_FACTOR;
    if !typed.iter().all(is_a_factor) {
        return Vec::new();
    }

    let lines = used.output.lines().filter(|line| !line.starts_with("[There are more rows") && !line.starts_with("[…"));
    let mut amounts: Vec<_> = lines.clone().flat_map(printed).filter(|amount| !typed.contains(amount)).collect();
    let rows = lines.skip(1).filter(|line| *line != "[No rows.]").count();
    // One row is more often a sum than a count of rows.
    if is_sql && rows != 1 && !used.output.contains("[There are more") {
        amounts.push(rows as f64);
    }
    amounts
}

/// The numbers in code that could come straight back as its result. Filters and settings cannot.
fn typed_in(code: &str, is_sql: bool) -> Vec<f64> {
    let harmless = pattern!(concat!(
        r#"(?i)([=!<>]=|[<>]|\b(limit|offset|like|between|and|in|by))\s*\(?\s*['"]?%?-?[\d.:/-]+(\s*,\s*\d+)*"#,
        // Last arguments, as in `round(a, 2)`.
        r"|(,\s*\d\d?\s*)+\)",
        // Counting.
        r"|\b(then|else) [01]\b|[+-]=\s*1\b|=\s*0\b",
        // Indexes and formats.
        r"|\[[-\d:]+\]|\.\df",
        // Percentages, and `count(1)`.
        r"|[*/]\s*1(00)?(\.0)?\b|\(1\)|\b1(00)?\.0\s*\*",
    ));
    let code = harmless.replace_all(code, " ");
    let code = if is_sql { pattern!(r#"=\s*['"]?-?[\d.:/-]+"#).replace_all(&code, " ") } else { code };
    pattern!(r"(?-u)\b\d+(\.\d+)?\b").find_iter(&code).filter_map(|number| number.as_str().parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transcript::ToolCall;

    /// Each use is a query, and what it returned.
    fn passes(answer: &str, uses: &[(&str, &str)]) -> bool {
        let call = |query: &str| ToolCall {
            id: String::new(),
            name: "sql".into(),
            arguments: serde_json::json!({"query": query}).to_string(),
        };
        let calls: Vec<_> = uses.iter().map(|(query, _)| call(query)).collect();
        let uses: Vec<_> =
            calls.iter().zip(uses).map(|(call, (_, output))| Use { call, output, failed: false }).collect();
        check(answer, "What were the top three in 2024?", &uses).is_ok()
    }

    #[test]
    fn rounding_and_separators_pass_and_other_figures_do_not() {
        let result = [("SELECT round(sum(a), 3), avg(b) FROM t LIMIT 5", "1234567.891 | 0.256")];
        let right = [
            "It is 1234567.891.",
            "$1,234,567.89",
            "1.234.567,9 €",
            "1 234 568 in 2024",
            "1.2 million",
            "123.5万",
            "about 1,200,000",
            "25.6% in Q3",
            "0,26",
            "The top 3:\n1. a\n2. b",
            "The top three are those.",
        ];
        for answer in right {
            assert!(passes(answer, &result), "{answer}");
        }
        let wrong = [
            "1,234,567.88",
            "1,200,000",
            "1.3 million",
            "about 2,000,000",
            "25%",
            "USD999",
            "There are 5.",
            "There are seven.",
            "7.",
            "总计是88元",
            "CAD5000",
            "1e+999",
            "$0.256M",
            "Some forty thousand.",
        ];
        for answer in wrong {
            assert!(!passes(answer, &result), "{answer}");
        }
    }

    #[test]
    fn a_figure_that_the_model_typed_into_a_query_is_still_invented() {
        assert!(!passes("4711", &[("SELECT 4711", "4711\n4711")]));
        assert!(!passes("4711", &[("SELECT 4711 AS total FROM t", "total\n4711")]));
        assert!(!passes("4711", &[("SELECT 4700 + 11 AS total", "total\n4711")]));
        for query in [
            "SELECT 4700 + 11 FROM t",
            "SELECT coalesce(sum(a), 4711) FROM t",
            "SELECT CASE WHEN a THEN 4711 END FROM t",
        ] {
            assert!(!passes("4711", &[(query, "total\n4711")]), "{query}");
        }
        assert!(passes("There are 2 regions.", &[("SELECT region FROM t", "region\nN\nS")]));
        assert!(passes("It rose by 20.", &[("SELECT a, b FROM t", "50 | 30"), ("SELECT 50 - 30 AS rise", "rise\n20")]));
        assert!(passes("2 in 2023", &[("SELECT year, round(avg(a), 2) FROM t WHERE year = 2023", "2023 | 2")]));
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_result_may_be_rounded_but_not_changed(cents in 10_000..99_999_999u64, junk in "[0-9.,'e+ 万%-]{0,12}") {
            let amount = cents as f64 / 100.0;
            let result = [("SELECT sum(a) FROM t", &*amount.to_string())];
            let [whole, tenths, off] = [format!("{amount:.0}"), format!("{amount:.1}"), format!("{:.2}", amount + 0.01)];
            prop_assert!(passes(&whole, &result) && passes(&tenths, &result) && !passes(&off, &result));
            prop_assert!(Known::of(&junk).lacks(&junk).len() <= figures(&junk).filter(|figure| figure.readings.is_empty()).count());
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn nothing_known_bears_out_no_figure(answer in crate::fuzz::mangled(&["About $1,234.50 in Q3, or 1.2 million.\n1. 25.6%\n2. 1 234,5万, 1.5e+30 on 1.2.2024"])) {
            let mut known = Known::default();
            known.add([f64::MIN]);
            let lacking = known.lacks(&answer);
            prop_assert!(figures(&answer).all(|figure| lacking.contains(&figure.text) && answer.contains(figure.text)));
        }
    }
}
