//! Sets a check's run on a result beside its run on the base. Pure decisions only.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::output::{Report, clip, list};
use crate::receipt::Evidence;
use crate::redact::Redactor;
use crate::sandbox::{Exit, Output};

/// Stands for the whole command, where it names no failing test.
const WHOLE: &str = "";

pub struct Run {
    pub output: Output,
    pub report: Report,
    /// The output before redaction, which can garble it. It is for matching, never for showing.
    raw: Option<String>,
}

impl Run {
    pub fn new(output: Output) -> Self {
        Self { report: Report::read(&output.text), output, raw: None }
    }

    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        self.report.failing = self.report.failing.iter().map(|name| redactor.redact(name)).collect();
        let text = redactor.redact(&self.output.text);
        self.raw = (text != self.output.text).then(|| std::mem::replace(&mut self.output.text, text));
        self
    }

    /// The first line that `matches` in its raw form, in its redacted one.
    pub fn find_line(&self, matches: impl Fn(&str) -> bool) -> Option<&str> {
        let index = self.raw.as_ref().unwrap_or(&self.output.text).lines().position(matches)?;
        Some(self.output.text.lines().nth(index).unwrap_or_default())
    }

    /// The base of a check that is run only on results.
    pub fn of_nothing() -> Self {
        Self::new(Output { exit: Exit::Code(0), text: String::new() })
    }

    /// Whether it ended by itself. One that had to be stopped is not worth waiting for twice.
    pub fn has_ended(&self) -> bool {
        matches!(self.output.exit, Exit::Code(_))
    }

    /// A runner's own count of failures stands even where a pipe has lost its exit code.
    pub fn failures(&self) -> BTreeSet<String> {
        let mut failures = self.report.failing.clone();
        let has_failed = !self.output.succeeded() || self.counts_a_failure();
        if has_failed && failures.is_empty() || !self.has_ended() {
            failures.insert(WHOLE.to_owned());
        }
        failures
    }

    pub fn describe(&self) -> String {
        if self.report.found_no_tests() {
            return "no tests ran".to_owned();
        }
        match self.report.tally().filter(|_| self.has_ended()) {
            Some(tally) if self.counts_a_failure() || self.output.succeeded() => tally,
            Some(tally) => format!("{tally}, {}", self.output.exit),
            None if self.failures().is_empty() => "passed".to_owned(),
            None if self.report.partial => format!("did not build or load, {}", self.output.exit),
            None => self.output.exit.to_string(),
        }
    }

    /// Whether it failed before any test ran, or cannot say that one did. It would do the same with any other fault.
    pub fn is_blind(&self) -> bool {
        !self.failures().is_empty() && self.report.counts.is_none_or(|counts| counts.ran() == 0)
    }

    /// Whether it has neither counts nor names.
    pub fn is_bare(&self) -> bool {
        self.report.counts.is_none() && self.report.failing.is_empty()
    }

    fn counts_a_failure(&self) -> bool {
        self.report.counts.is_some_and(|counts| counts.failed > 0)
    }

    /// The names among `failures`, or else the last line of an unknown runner.
    fn cause(&self, failures: &BTreeSet<String>) -> Option<String> {
        let names = list(failures.iter().filter(|name| *name != WHOLE));
        if !names.is_empty() {
            return Some(names);
        }
        let last_line = self.output.text.lines().rfind(|line| !line.trim().is_empty())?;
        self.report.counts.is_none().then(|| clip(last_line, 120))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Named for this task. It must pass, and only it can prove.
    Acceptance,
    /// It must pass, and proves nothing: the check of an earlier card.
    Guard,
    /// The same, from a reviewer. What it runs is the work, so it makes no file a check file.
    Repro,
    /// From the project's config. This and the rest guard against regressions.
    Project,
    Detected,
    /// Detected in the result, and not in the base.
    Brought,
}

pub struct Check {
    pub command: String,
    pub kind: Kind,
    pub base: Rc<Run>,
    /// Tests that have given both results on one tree.
    pub flaky: BTreeSet<String>,
    pub flaky_on_base: BTreeSet<String>,
    /// What fails on the base once the test files that keep it from loading are taken away.
    pub failing_unseen: BTreeSet<String>,
}

/// Why a run does not count as passing, as words that follow the command.
#[derive(Debug, PartialEq)]
pub enum Breach {
    Fails(String),
    /// Less was tested than on the base.
    Short(String),
}

impl Check {
    pub fn new(command: &str, kind: Kind, base: Rc<Run>) -> Self {
        let [flaky, flaky_on_base, failing_unseen] = Default::default();
        Self { command: command.to_owned(), kind, base, flaky, flaky_on_base, failing_unseen }
    }

    pub fn must_pass(&self) -> bool {
        matches!(self.kind, Kind::Acceptance | Kind::Guard | Kind::Repro)
    }

    pub fn old_failures(&self) -> BTreeSet<String> {
        &self.base.failures() | &self.failing_unseen
    }

    pub fn fails_steadily(&self) -> bool {
        !self.base.failures().is_subset(&self.flaky)
    }

    pub fn can_prove(&self) -> bool {
        self.kind == Kind::Acceptance && self.fails_steadily() && !self.base.report.found_no_tests()
    }

    pub fn learn_flaky(&mut self, first: &Run, second: &Run) {
        for (failed, other) in [(first, second), (second, first)] {
            // A run that stopped early has not passed the tests that it never reached.
            let saw_all = other.failures().is_empty() || !other.report.partial && !other.failures().contains(WHOLE);
            if saw_all {
                let mut only_once = &failed.failures() - &other.failures();
                only_once.retain(|name| name != WHOLE || other.failures().is_empty());
                self.flaky.extend(only_once);
            }
        }
    }

    /// What fails in `run`, and is neither flaky nor known to have failed on the base.
    pub fn new_failures(&self, run: &Run) -> BTreeSet<String> {
        let before = self.old_failures();
        let failed_count = |run: &Run| run.report.counts.map(|counts| counts.failed);
        // A test that the base never reached is not known to have failed there.
        let failed_before =
            |name: &String| before.contains(name) && (name != WHOLE || failed_count(run) <= failed_count(&self.base));
        run.failures().into_iter().filter(|name| !self.flaky.contains(name) && !failed_before(name)).collect()
    }

    /// `may_shrink` allows for tests that the task removes.
    pub fn breach(&self, run: &Run, may_shrink: bool) -> Option<Breach> {
        let had_tests = self.base.report.counts.is_some_and(|base| base.ran() > 0);
        if had_tests && run.report.found_no_tests() && !may_shrink {
            return Some(Breach::Short("found no tests".to_owned()));
        }
        let failures = if self.must_pass() { &run.failures() - &self.flaky } else { self.new_failures(run) };
        if !failures.is_empty() {
            let verb = if self.must_pass() {
                "fails"
            } else if self.base.is_blind() {
                "could not run on the base, and now fails"
            } else {
                "has new failures"
            };
            let cause = run.cause(&failures).map(|cause| format!(" ({cause})")).unwrap_or_default();
            return Some(Breach::Fails(format!("{verb}: {}{cause}", run.describe())));
        }
        if may_shrink && run.report.counts.is_some() {
            return None;
        }
        self.shortfall(run).map(Breach::Short)
    }

    pub fn shortfall(&self, run: &Run) -> Option<String> {
        let base = &self.base.report;
        let before = base.counts.filter(|_| !base.found_no_tests())?;
        let stopped_at_a_failure =
            !run.failures().is_empty() && (run.report.partial || run.report.summaries < base.summaries);
        let base_saw_less = base.partial || base.summaries < run.report.summaries && !self.base.failures().is_empty();
        match run.report.counts {
            _ if stopped_at_a_failure => None,
            None => Some("gave no test counts, where the base did".to_owned()),
            Some(now) if now.ran() < before.ran() => {
                Some(format!("ran fewer tests: {}, where the base ran {}", now.ran(), before.ran()))
            }
            Some(now) if now.skipped > before.skipped && !(base_saw_less && now.ran() > before.ran()) => {
                Some(format!("skipped more tests: {}, where the base skipped {}", now.skipped, before.skipped))
            }
            Some(now) if now.ran() == 0 && base.partial => Some("ran no tests".to_owned()),
            Some(_) => None,
        }
    }

    /// What a run with no breach is worth. `is_own` says that the worker had no hand in what ran.
    pub fn evidence(&self, run: &Run, is_own: bool) -> Evidence {
        let has_passed_something = run.report.counts.map_or(run.failures().is_empty(), |counts| counts.passed > 0);
        match (has_passed_something, is_own && self.can_prove()) {
            (false, _) => Evidence::None,
            (true, false) => Evidence::Checked,
            (true, true) => Evidence::Proven,
        }
    }

    /// Drops an error about the sandbox where the base already showed it, since then it is not why the result fails.
    pub fn excuse(&self, error: Error) -> Result<()> {
        if !self.must_pass() && !self.base.failures().is_empty() { Ok(()) } else { Err(error) }
    }

    pub fn names(&self, failures: &BTreeSet<String>) -> String {
        list(failures.iter().map(|name| if name == WHOLE { format!("`{}`", self.command) } else { name.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(code: u8, failing: &[&str], summary: &str) -> Run {
        let names: String = failing.iter().map(|name| format!("{name}\n")).collect();
        Run::new(Output {
            exit: Exit::Code(code),
            text: format!("= short test summary info =\n{names}{summary} in 1.0s\n"),
        })
    }

    fn check(kind: Kind, base: Run) -> Check {
        Check::new("pytest", kind, Rc::new(base))
    }

    #[test]
    fn a_pipe_that_loses_the_exit_code_hides_no_failure() {
        let check = check(Kind::Acceptance, run(0, &["FAILED t.py::a"], "1 failed"));
        assert!(check.can_prove());
        assert_eq!(check.breach(&check.base, false), Some(Breach::Fails("fails: 0 passed, 1 failed (t.py::a)".into())));
    }

    #[test]
    fn skips_in_a_file_that_the_base_could_not_load_are_not_new() {
        let check = check(Kind::Acceptance, run(2, &["ERROR t.py"], "1 error"));
        assert_eq!(check.breach(&run(0, &[], "3 passed, 1 skipped"), false), None);
        assert!(matches!(check.breach(&run(0, &[], "4 skipped"), false), Some(Breach::Short(_))));
    }

    #[test]
    fn one_failure_does_not_excuse_another() {
        let check = check(Kind::Detected, run(1, &["FAILED t.py::a", "ERROR u.py"], "1 failed, 5 passed, 1 error"));
        let after = run(1, &["FAILED t.py::ab", "FAILED u.py::x"], "2 failed, 5 passed");
        assert_eq!(Vec::from_iter(check.new_failures(&after)), ["t.py::ab", "u.py::x"]);
    }

    #[test]
    fn a_crash_on_the_second_run_makes_nothing_flaky() {
        let mut check = check(Kind::Acceptance, run(0, &[], "2 passed"));
        let crash = Run::new(Output { exit: Exit::Code(139), text: String::new() });
        check.learn_flaky(&run(1, &["FAILED t.py::a"], "1 failed, 1 passed"), &crash);
        assert_eq!(check.flaky, BTreeSet::new());
    }
}
