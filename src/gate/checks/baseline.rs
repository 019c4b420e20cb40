//! Gathers a job's checks, and learns what each does on the base.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::compare::{Check, Kind, Run};
use super::originals::Originals;
use super::scripts::Reach;
use super::{ALREADY_FAILING, Checks, Standard, detect, trouble};
use crate::card::{Mode, is_named_like_a_test, split};
use crate::error::{Error, Result};
use crate::workspace::Patch;

impl Checks<'_> {
    /// Runs are remembered, so a new standard costs only what is new in it.
    pub async fn baseline(&mut self, standard: Standard) -> Result<()> {
        self.standard = standard;
        self.checks.clear();
        self.notes.clear();
        if self.standard.card.mode() == Mode::Read {
            return Ok(());
        }

        let acceptance = self.standard.card.acceptance_tests.clone();
        // Tests by the workers of earlier cards prove no more than any worker's.
        let commands = acceptance.iter().map(String::as_str);
        let base = Originals::of(&self.standard.floor, commands, &self.standard, self.project, self.workspace)?.patch;
        for command in &acceptance {
            if !self.checks.iter().any(|check| check.command == *command) {
                self.add_acceptance(command, &base).await?;
            }
        }
        for command in self.standard.guards.clone() {
            self.add_guard(&command, Kind::Guard);
        }
        for command in self.standard.repros.clone() {
            self.add_repro(&command);
        }
        if !self.standard.is_prose {
            self.add_project_checks().await?;
        }
        Ok(())
    }

    async fn add_project_checks(&mut self) -> Result<()> {
        for command in self.project.checks.iter().flatten() {
            let command = detect::from_root(&self.workspace.folder, command);
            if !self.has(&command) {
                let check = self.first_run(&command, Kind::Project, &Patch::default()).await??;
                self.add_project_check(check);
            }
        }
        for alternatives in self.detected(&Patch::default()) {
            // Nobody asked for these, so one that cannot run is only a note.
            match self.first_that_runs(&alternatives, Kind::Detected, &Patch::default()).await? {
                Ok(check) => self.add_project_check(check),
                Err(problem) => self.notes.push(format!("The project's own tests were not run: {problem}.")),
            }
        }
        Ok(())
    }

    pub fn add_repro(&mut self, command: &str) {
        self.add_guard(command, Kind::Repro);
    }

    fn add_guard(&mut self, command: &str, kind: Kind) {
        if !self.checks.iter().any(|check| check.must_pass() && check.command == command) {
            let place = self.checks.partition_point(Check::must_pass);
            self.checks.insert(place, Check::new(command, kind, Rc::new(Run::of_nothing())));
        }
    }

    /// The acceptance checks that can prove the task.
    pub fn provers(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().filter(|check| check.can_prove()).map(|check| &check.command)
    }

    pub fn has_baseline(&self) -> bool {
        !self.checks.is_empty()
    }

    /// What the first acceptance check that can prove the task printed on the base.
    pub fn failing_output(&self) -> Option<String> {
        self.checks.iter().find(|check| check.can_prove()).map(|check| check.base.output.text.clone())
    }

    /// Takes up the tests of a kind that only the result has, as in a new project.
    pub(super) async fn add_brought(&mut self, patch: &Patch) -> Result<()> {
        self.checks.retain(|check| check.kind != Kind::Brought);
        let old = detect::detect(self.workspace, &Patch::default());
        for alternatives in self.detected(patch).iter().filter(|new| old.iter().all(|old| old[0] != new[0])) {
            if let Ok(check) = self.first_that_runs(alternatives, Kind::Brought, patch).await? {
                self.checks.push(Check { base: Rc::new(Run::of_nothing()), ..check });
            }
        }
        Ok(())
    }

    async fn add_acceptance(&mut self, command: &str, base: &Patch) -> Result<()> {
        let mut check = self.first_run(command, Kind::Acceptance, base).await??;
        trouble::is_blocked(command, &check.base, self.workspace)?;
        if check.fails_steadily() {
            self.notes.extend(trouble::withheld_variables(command, &check.base, self.workspace)?);
        }
        // A failure that does not repeat would prove any patch.
        if check.can_prove() && check.base.has_ended() {
            let again = self.runner.run_again(base, "the base", command).await?;
            check.learn_flaky(&check.base.clone(), &again);
            check.flaky_on_base = check.flaky.clone();
        } else if check.base.report.found_no_tests() {
            self.runner.warn(&format!("`{command}` finds no tests. If its path or name is wrong, stop with Ctrl-C."));
            self.notes.push(format!("`{command}` found no tests before the change, so it proves nothing."));
        } else if check.base.failures().is_empty() {
            self.notes.push(format!("`{command}` already passed before the change, so it proves nothing."));
        }
        self.checks.push(check);
        Ok(())
    }

    fn add_project_check(&mut self, check: Check) {
        let is_explained = self.checks.iter().any(|other| other.can_prove() && other.base.is_blind());
        if check.base.is_blind() && !is_explained {
            let command = &check.command;
            let outcome = check.base.describe();
            self.runner.warn(&format!("`{command}` fails already ({outcome}), so it may not catch a regression."));
        }
        let acceptance = self.checks.iter().filter(|other| other.kind == Kind::Acceptance);
        let failures = acceptance.fold(check.base.failures(), |failures, other| &failures - &other.base.report.failing);
        self.notes.extend(self.already_failing(&check, &failures));
        self.checks.push(check);
    }

    pub(super) fn already_failing(&self, check: &Check, failures: &BTreeSet<String>) -> Option<String> {
        if failures.is_empty() || check.base.report.found_no_tests() {
            return None;
        }
        let blocked = trouble::is_blocked(&check.command, &check.base, self.workspace).err();
        let hint = blocked.and_then(|error| error.hint).map(|hint| format!(" {hint}")).unwrap_or_default();
        Some(format!("{ALREADY_FAILING}: {}.{hint}", check.names(failures)))
    }

    /// A test of what is yet to be written keeps all of its package from compiling, and so hides what failed before.
    pub(super) async fn learn_unseen_failures(&mut self, index: usize) -> Result<()> {
        let check = &mut self.checks[index];
        if check.must_pass() || !check.base.is_blind() && !check.base.report.partial {
            return Ok(());
        }
        let base = self.workspace.base();
        let mut without_them = Patch::default();
        for path in self.workspace.files_named_in(&check.base.output.text) {
            if is_named_like_a_test(split(&path).1) {
                without_them.set(&path, base.files.get(&path).copied(), None);
            }
        }
        if !without_them.is_empty() {
            let run =
                self.runner.run(&without_them, "the base without the tests that do not load", &check.command).await?;
            check.failing_unseen.clone_from(&run.report.failing);
        }
        Ok(())
    }

    fn has(&self, command: &str) -> bool {
        self.checks.iter().any(|check| detect::are_alike(&check.command, command))
    }

    /// The detected checks that the job does not have yet.
    fn detected(&self, patch: &Patch) -> Vec<Vec<String>> {
        if self.project.checks.is_some() || self.standard.is_prose {
            return Vec::new();
        }
        let mut found = detect::detect(self.workspace, patch);
        found.retain(|alternatives| !alternatives.iter().any(|command| self.has(command)));
        found
    }

    /// The inner error says why the check cannot start.
    pub(super) async fn first_run(&mut self, command: &str, kind: Kind, patch: &Patch) -> Result<Result<Check>> {
        let on = if kind == Kind::Brought { "the result" } else { "the base" };
        let check = Check::new(command, kind, self.runner.run(patch, on, command).await?);
        let reach = Reach::of(command, &self.standard.card, self.workspace, patch);
        let is_new_project = kind != Kind::Brought && self.workspace.base().files.is_empty();
        Ok(trouble::cannot_start(&check, &reach, &self.standard.card, is_new_project).map(|()| check))
    }

    /// The inner error says why none of the commands will do.
    async fn first_that_runs(&mut self, alternatives: &[String], kind: Kind, patch: &Patch) -> Result<Result<Check>> {
        let mut fallback = Err(Error::fault("none was found"));
        for command in alternatives {
            match self.first_run(command, kind, patch).await? {
                Ok(check) if check.base.report.found_no_tests() => {
                    fallback = fallback.or(Err(Error::fault(format!("`{command}` found none"))));
                }
                Ok(check) if kind == Kind::Detected && !check.base.has_ended() => {
                    return Ok(Err(Error::fault(format!("`{command}` {}", check.base.output.exit))));
                }
                // A script may stop at a linter's old complaint, where the runner alone gets to the tests.
                Ok(check) if check.base.is_blind() && check.base.is_bare() => fallback = fallback.or(Ok(check)),
                Ok(check) => return Ok(Ok(check)),
                Err(error) => fallback = fallback.or(Err(error)),
            }
        }
        Ok(fallback)
    }
}
