//! Runs the checks on a result, on the worker's version and with the original check files, and grades what they show.

use std::rc::Rc;

use super::compare::{Breach, Check, Kind, Run};
use super::originals::Originals;
use super::scripts::Reach;
use super::{ALREADY_FAILING, Checks, trouble};
use crate::error::Result;
use crate::gate::{Rejection, Verdict};
use crate::output::list;
use crate::receipt::Evidence;
use crate::workspace::Patch;

/// How a check fares with the check files put back.
enum Control {
    Holds,
    HadNothingToRun,
    /// It passes only in the worker's version, which the card allows.
    Allowed,
    /// Code and tests changed together.
    TestsFollow,
    /// With its run on the originals.
    Weakened(Rc<Run>),
}

/// What the checks have shown of one result so far.
#[derive(Default)]
pub struct Tally {
    /// In the order of the checks.
    pub runs: Vec<Rc<Run>>,
    pub notes: Vec<String>,
    evidence: Evidence,
    /// Existing tests that changed with the card's leave.
    changed_tests: Option<String>,
    /// Asked only if nothing else is wrong.
    question: Option<Verdict>,
}

impl Checks<'_> {
    pub(super) async fn grade(&mut self, patch: &Patch, tally: &mut Tally) -> Result<Verdict> {
        let mut rejection = self.run_group(true, patch, tally).await?;
        if rejection.is_none() {
            self.add_brought(patch).await?;
            rejection = self.run_group(false, patch, tally).await?;
        }
        if let Some(verdict) = rejection.map(Verdict::Failed).or(tally.question.take()) {
            return Ok(verdict);
        }

        if let Some(files) = &tally.changed_tests {
            tally.evidence = tally.evidence.min(Evidence::Checked);
            tally.notes.push(format!("The result rests on tests that the worker changed: {files}."));
        }
        self.restate_old_failures(tally);
        let shown: Vec<_> = self.checks.iter().zip(&tally.runs).map(|(check, run)| describe(check, run)).collect();
        let detail = if shown.is_empty() { "there are no checks".to_owned() } else { shown.join("; ") };
        Ok(Verdict::Passed { detail, evidence: tally.evidence })
    }

    /// The result may have mended some of what failed on the base.
    fn restate_old_failures(&mut self, tally: &mut Tally) {
        self.notes.retain(|note| !note.starts_with(ALREADY_FAILING));
        for (check, run) in self.checks.iter().zip(&tally.runs).filter(|(check, _)| !check.must_pass()) {
            self.notes.extend(self.already_failing(check, &(&check.old_failures() & &run.failures())));
            let mended = &(&check.base.failures() - &run.failures()) - &check.flaky;
            if tally.evidence != Evidence::Proven && !mended.is_empty() {
                tally.notes.push(format!("No longer failing: {}.", check.names(&mended)));
            }
            if run.is_blind() {
                tally.notes.push(format!(
                    "`{}` fails with and without the change, so it could not catch a regression. Make it pass in your \
                     own shell, with its environment active, or name other `checks` in .piecework/config.toml.",
                    check.command
                ));
            }
        }
    }

    /// Runs the checks that must pass, or the others: on the worker's version, then with the originals.
    async fn run_group(&mut self, must_pass: bool, patch: &Patch, tally: &mut Tally) -> Result<Option<Rejection>> {
        let group: Vec<_> =
            (0..self.checks.len()).filter(|index| self.checks[*index].must_pass() == must_pass).collect();
        if group.is_empty() {
            return Ok(None);
        }
        let commands = self.checks.iter().filter(|check| check.kind != Kind::Repro).map(|check| &*check.command);
        let originals = Originals::of(patch, commands, &self.standard, self.project, self.workspace)?;
        let may_shrink = self.standard.card.may_change_tests && !originals.changed.is_empty();

        for &index in &group {
            let run = self.measure(index, patch, "the result").await?;
            tally.runs.push(run.clone());
            if self.checks[index].breach(&run, may_shrink).is_some() {
                self.learn_unseen_failures(index).await?;
            }
            let check = &self.checks[index];
            if let Some(breach) = check.breach(&run, may_shrink) {
                trouble::is_blocked(&check.command, &run, self.workspace).or_else(|error| check.excuse(error))?;
                tally.notes.extend(too_wide(check, &run));
                return Ok(Some(rejection(&check.command, &run, &breach, originals)));
            }
        }
        for index in group {
            let control = self.control(index, patch, &originals, &tally.runs[index]).await?;
            if let Some(rejection) = self.weigh(index, control, &originals, tally) {
                return Ok(Some(rejection));
            }
        }
        Ok(None)
    }

    /// Runs one check on a patch, and once more if something fails that did not fail on the base.
    async fn measure(&mut self, index: usize, patch: &Patch, on: &str) -> Result<Rc<Run>> {
        let check = &mut self.checks[index];
        let run = self.runner.run(patch, on, &check.command).await?;
        if run.has_ended() && !check.new_failures(&run).is_empty() && !run.report.found_no_tests() {
            let again = self.runner.run_again(patch, on, &check.command).await?;
            check.learn_flaky(&run, &again);
        }
        Ok(run)
    }

    /// `theirs` is the check's run on the worker's own version.
    async fn control(&mut self, index: usize, patch: &Patch, originals: &Originals, theirs: &Run) -> Result<Control> {
        if originals.changed.is_empty() || matches!(self.checks[index].kind, Kind::Brought | Kind::Repro) {
            return Ok(Control::Holds);
        }
        let ours = self.measure(index, &originals.patch, "the result with the original check files").await?;
        let check = &self.checks[index];
        let disputed = &(&ours.failures() - &theirs.failures()) - &check.flaky;
        let is_short = check.shortfall(&ours).is_some();
        if disputed.is_empty() && !is_short {
            return Ok(Control::Holds);
        }

        let reach = Reach::of(&check.command, &self.standard.card, self.workspace, &self.standard.exam);
        let base = self.workspace.base();
        let had_checks = reach.has_script(self.workspace) || originals.changed.iter().any(|path| base.holds(path));
        if !is_short && trouble::had_nothing_to_run(&ours, had_checks) {
            return Ok(Control::HadNothingToRun);
        } else if self.standard.card.may_change_tests {
            return Ok(Control::Allowed);
        } else if originals.patch.since(&self.standard.exam).is_empty() || !originals.are_all_tests {
            return Ok(Control::Weakened(ours));
        }

        // Tests that follow the code fail on the old code. Tests that were merely weakened pass there too.
        let only_tests = originals.only_check_files(patch, self.workspace)?.under(&self.standard.exam);
        let on_old_code = self.runner.run(&only_tests, "the base with the worker's tests", &check.command).await?;
        let failures = on_old_code.failures();
        let is_complete =
            on_old_code.report.counts.is_some() && !on_old_code.report.partial && !check.base.report.partial;
        let is_gutted = is_complete && !(&disputed & &check.base.failures()).is_subset(&failures);
        if is_gutted || failures.is_subset(&theirs.failures()) {
            return Ok(Control::Weakened(ours));
        }
        Ok(Control::TestsFollow)
    }

    /// Adds to the tally what a check is worth that passes on the worker's version.
    fn weigh(&self, index: usize, control: Control, originals: &Originals, tally: &mut Tally) -> Option<Rejection> {
        let check = &self.checks[index];
        let run = &tally.runs[index];
        let files = list(&originals.changed);
        if matches!(control, Control::Allowed) || check.shortfall(run).is_some() {
            tally.changed_tests = Some(files.clone());
        }

        let dispute = format!("`{}` passes only with the worker's version of {files}", check.command);
        let doubt = match control {
            Control::Holds => originals.doubt(&check.command),
            Control::HadNothingToRun => Some(format!("`{}` rests on what the worker wrote.", check.command)),
            Control::Allowed => None,
            Control::TestsFollow => {
                let question = format!(
                    "The worker changed the code and updated existing tests to match: {files}. May they change?"
                );
                tally.question = Some(Verdict::NeedsUser { detail: dispute, question });
                None
            }
            Control::Weakened(ours) => {
                let detail = format!("{dispute}, which the task does not ask to change");
                let put_back = originals.separate.clone();
                return Some(Rejection { put_back, ..Rejection::with_output(detail, &ours.output.text) });
            }
        };
        tally.evidence = tally.evidence.max(check.evidence(run, doubt.is_none()));
        if check.kind == Kind::Acceptance {
            tally.notes.extend(doubt);
        }
        None
    }
}

fn describe(check: &Check, run: &Run) -> String {
    let remark = if run.is_blind() {
        " (as before, so it checked nothing)"
    } else if run.failures().is_empty() {
        ""
    } else {
        " (no new failure)"
    };
    format!("`{}`: {}{remark}", check.command, run.describe())
}

/// A whole suite as the acceptance check makes its unrelated failures part of the task.
fn too_wide(check: &Check, run: &Run) -> Option<String> {
    let before = &check.base.report.failing;
    let now = &run.report.failing;
    let has_mended_others = !now.is_empty() && now.len() < before.len() && now.is_subset(before);
    (check.kind == Kind::Acceptance && has_mended_others).then(|| {
        format!(
            "What still fails did so before the change: {}. If that is no part of the task, resume with a narrower `--check`.",
            list(now)
        )
    })
}

fn rejection(command: &str, run: &Run, breach: &Breach, originals: Originals) -> Rejection {
    let (Breach::Fails(what) | Breach::Short(what)) = breach;
    let mut rejection = Rejection::with_output(format!("`{command}` {what}"), &run.output.text);
    rejection.failing = run.failures().into_iter().map(|test| (command.to_owned(), test)).collect();
    if matches!(breach, Breach::Short(_)) && !originals.changed.is_empty() {
        rejection.detail += &format!(", after changes to {}", list(&originals.changed));
        rejection.put_back = originals.separate;
    }
    rejection
}
