//! Reads counts and failing names from what test runners print. Each runner is one file and one line in `READERS`.

mod cargo;
mod go;
mod jest;
mod node;
mod pytest;
mod unittest;
mod vitest;

use std::collections::BTreeSet;

const READERS: &[fn(&str, &mut Report)] =
    &[pytest::read, unittest::read, cargo::read, go::read, jest::read, vitest::read, node::read];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub passed: u64,
    /// Tests that ran and failed. A file that did not load is not one.
    pub failed: u64,
    /// Includes expected failures.
    pub skipped: u64,
}

impl Counts {
    pub fn ran(&self) -> u64 {
        self.passed + self.failed
    }
}

/// All that the runners in one command's output said. Empty for any other command.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    pub counts: Option<Counts>,
    /// Failing tests, and files that did not load.
    pub failing: BTreeSet<String>,
    /// How many summaries the counts add up.
    pub summaries: usize,
    /// A runner stopped early or could not load a file, so there are tests that it never saw.
    pub partial: bool,
    /// A runner has counted errors, which are no failed tests.
    has_errors: bool,
}

impl Report {
    pub fn read(output: &str) -> Self {
        let mut report = Self::default();
        for read in READERS {
            read(output, &mut report);
        }
        report
    }

    fn add(&mut self, passed: u64, failed: u64, skipped: u64) {
        let total = self.counts.get_or_insert_default();
        total.passed += passed;
        total.failed += failed;
        total.skipped += skipped;
        self.summaries += 1;
    }

    fn fail(&mut self, name: &str) {
        self.failing.insert(name.trim().to_owned());
    }

    pub fn has_failures(&self) -> bool {
        !self.failing.is_empty()
            || self.partial
            || self.has_errors
            || self.counts.is_some_and(|counts| counts.failed > 0)
    }

    pub fn found_no_tests(&self) -> bool {
        self.counts == Some(Counts::default()) && self.failing.is_empty()
    }

    /// "12 passed, 1 failed"
    pub fn tally(&self) -> Option<String> {
        let Counts { passed, failed, skipped } = self.counts?;
        let mut tally = format!("{passed} passed");
        if failed > 0 {
            tally += &format!(", {failed} failed");
        }
        if skipped > 0 {
            tally += &format!(", {skipped} skipped");
        }
        Some(tally)
    }
}

/// Small enough that no sum of them overflows.
fn number(text: &str) -> Option<u64> {
    text.trim().parse::<u32>().ok().map(u64::from)
}

/// Adds up the numbers that stand before any of `labels`, as in "3 failed, 2 passed".
fn count(summary: &str, labels: &[&str]) -> u64 {
    let words: Vec<_> = summary.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.windows(2).filter(|pair| labels.contains(&pair[1])).filter_map(|pair| number(pair[0])).sum()
}

/// What stands before `separator`, or all of it.
fn before<'a>(text: &'a str, separator: &str) -> &'a str {
    text.split_once(separator).map_or(text, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn assert_reads(output: &str, counts: Option<[u64; 3]>, failing: &[&str], partial: bool) {
        let report = Report::read(output);
        assert_eq!(report.counts.map(|counts| [counts.passed, counts.failed, counts.skipped]), counts);
        assert_eq!(Vec::from_iter(&report.failing), failing);
        assert_eq!(report.partial, partial);
    }

    #[test]
    fn other_output_gives_an_empty_report() {
        assert_eq!(Report::read("ok\nFAILED to connect\nERROR 3 files\nTests: none\n2 passed"), Report::default());
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn runs_in_one_output_add_up(runs in prop::collection::vec((0..5usize, 1..9999u64, 0..99u64), 1..6)) {
            let line = |&(runner, passed, failed): &(usize, u64, u64)| match runner {
                0 => format!("==== {failed} failed, {passed} passed in 1.20s ====\n"),
                1 => format!("Ran {} tests in 0.1s\n\nFAILED (failures={failed})\n", passed + failed),
                2 => format!("test result: FAILED. {passed} passed; {failed} failed; 0 ignored\n"),
                3 => format!("Tests:       {failed} failed, {passed} passed, {} total\n", passed + failed),
                _ => format!("# tests 1\n# pass {passed}\n# fail {failed}\n# duration_ms 3\n"),
            };
            let counts = Report::read(&runs.iter().map(line).collect::<String>()).counts.unwrap();
            prop_assert_eq!(counts.passed, runs.iter().map(|run| run.1).sum::<u64>());
            prop_assert_eq!(counts.failed, runs.iter().map(|run| run.2).sum::<u64>());
        }

        #[test]
        fn scraps_of_runner_output_are_read_safely(
            output in "((FAIL|ERROR|Ran|not ok|--- FAIL:|Tests:|●|✖|# pass|ℹ fail|test result:|failures:|OK)?[ 0-9函(\\[]{0,24}\n){0,12}"
        ) {
            let report = Report::read(&output);
            prop_assert_eq!(report.counts.is_some(), report.summaries > 0);
        }
    }

    const SAMPLES: [&str; 7] = [
        "== short test summary info ==\nFAILED t.py::a - no\nSUBFAILED(i=1) t.py::b\n== 2 failed, 3 passed in 0.1s ==\n",
        "======\nERROR: t (unittest.loader._FailedTest.t)\nNo module named 't'\nRan 4 tests in 0.1s\n\nFAILED (errors=1, skipped=2)\n",
        "failures:\n    bad\n\ntest result: FAILED. 1 passed; 1 failed\n Summary [ 0.2s] 2/9 tests run: 1 failed\n FAIL [ 0.2s] (2/9) a b\n",
        "=== RUN   TestA\n--- FAIL: TestA (0.00s)\nFAIL\tshop\t0.002s\nok  \tdb\t(cached)\n",
        "FAIL ./a.test.js (5.1 s)\n  ● g › bad\nTests:       1 failed, 1 passed, 2 total\n",
        " FAIL  a.test.js > bad\n      Tests  1 failed | 1 passed (2)\n",
        "not ok 1 - a\n✖ b (1ms)\n# pass 1\n# fail 2\n# duration_ms 4.6\n",
    ];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_failure_counts_whatever_came_before_it(text in crate::fuzz::mangled(&SAMPLES)) {
            let report = Report::read(&format!("{text}\nfailures:\n    last\n\ntest result: FAILED. 0 passed; 1 failed\n"));
            prop_assert!(report.failing.contains("last") && report.counts.unwrap().failed > 0);
        }

        #[test]
        fn line_ends_make_no_difference(text in crate::fuzz::mangled(&SAMPLES)) {
            let text = text.replace('\r', "");
            prop_assert_eq!(Report::read(&text), Report::read(&text.replace('\n', "\r\n")));
        }
    }
}
