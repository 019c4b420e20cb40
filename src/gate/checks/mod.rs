//! The gate that runs the checks, and grades a result by what they show. `docs/evidence.md` states the rules.

mod baseline;
mod claims;
mod compare;
mod detect;
mod embedded_tests;
mod grading;
mod makefile;
mod mistakes;
mod originals;
mod repro;
mod runner;
mod scripts;
mod trouble;
mod vetting;

use async_trait::async_trait;

use self::compare::{Check, Kind};
use self::grading::Tally;
pub use self::mistakes::is_import;
pub use self::runner::Runner;
use super::{Gate, Rejection, Submission, Verdict};
use crate::card::Card;
use crate::config::ProjectConfig;
use crate::error::Result;
use crate::ledger::Meter;
use crate::progress::Progress;
use crate::receipt::Evidence;
use crate::workspace::{Patch, Workspace};

/// How the note on old failures starts.
pub const ALREADY_FAILING: &str = "Already failing before the change";

/// What a result is held to.
#[derive(Default)]
pub struct Standard {
    /// All cards so far, with the acceptance checks of the present one.
    pub card: Card,
    /// The checks of earlier cards, and those of a reviewer. They must pass, and prove nothing.
    pub guards: Vec<String>,
    pub repros: Vec<String>,
    /// The work of earlier cards, and the examiner's tests.
    pub floor: Patch,
    /// Those tests. They count as if the base had had them.
    pub exam: Patch,
    /// No card so far is about code, so the project's own checks are not run.
    pub is_prose: bool,
}

pub struct Checks<'a> {
    pub standard: Standard,
    project: &'a ProjectConfig,
    workspace: &'a Workspace<'a>,
    pub runner: Runner<'a>,
    /// Those that must pass come first.
    checks: Vec<Check>,
    /// What stays true whatever the next attempt does: what the base showed, and false claims.
    pub notes: Vec<String>,
}

impl<'a> Checks<'a> {
    pub fn new(
        project: &'a ProjectConfig,
        workspace: &'a Workspace<'a>,
        meter: Meter<'a>,
        progress: &'a Progress,
    ) -> Self {
        Self {
            standard: Standard::default(),
            project,
            workspace,
            runner: Runner::new(workspace, meter, progress),
            checks: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// With no change, what the base showed stands.
    fn judge_no_change(&mut self, summary: &str) -> Verdict {
        let Some(check) = self.checks.iter().find(|check| check.kind == Kind::Acceptance && check.fails_steadily())
        else {
            return Verdict::Passed { detail: "no file changed".to_owned(), evidence: Evidence::None };
        };
        self.notes.extend(claims::mismatch(summary, std::slice::from_ref(&check.base)));
        let detail = format!("no file changed, and `{}` still fails: {}", check.command, check.base.describe());
        Verdict::Failed(Rejection::with_output(detail, &check.base.output.text))
    }

    /// What one patch made flaky must neither excuse another, nor change what the base is known to fail.
    fn forget_flaky(&mut self) {
        for check in &mut self.checks {
            check.flaky = check.flaky_on_base.clone();
        }
    }
}

#[async_trait(?Send)]
impl Gate for Checks<'_> {
    fn name(&self) -> &'static str {
        "checks"
    }

    async fn judge(&mut self, submission: &Submission, notes: &mut Vec<String>) -> Result<Verdict> {
        // The judging of an earlier patch may have been broken off.
        self.forget_flaky();
        if let Some(failure) = &submission.install_failure {
            trouble::installer_is_down(failure)?;
            let detail = format!("the changed dependencies do not install with `{}`", failure.command);
            return Ok(Verdict::Failed(Rejection::with_output(detail, &failure.output.text)));
        }
        if submission.own.is_empty() {
            return Ok(self.judge_no_change(&submission.summary));
        }

        let mut tally = Tally::default();
        let verdict = self.grade(&submission.patch, &mut tally).await;
        self.notes.extend(claims::mismatch(&submission.summary, &tally.runs));
        notes.extend(tally.notes);
        for check in self.checks.iter().filter(|check| !check.flaky.is_empty()) {
            notes.push(format!("Flaky, so neither blocking nor proving: {}.", check.names(&check.flaky)));
        }
        self.forget_flaky();
        verdict
    }
}
