//! Runs checks, records each run in the transcript, and remembers results by tree and command.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use super::compare::Run;
use crate::error::Result;
use crate::ledger::Meter;
use crate::output::{pattern, shorten};
use crate::progress::{Progress, Update};
use crate::sandbox::Output;
use crate::transcript::Event;
use crate::workspace::{Digest, Patch, Workspace};

const RECORDED_BYTES: usize = 16 << 10;

pub struct Runner<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    /// Says under which job and attempt runs are recorded.
    pub meter: Meter<'a>,
    progress: &'a Progress,
    /// By tree, command, and whether it was the second run.
    known: HashMap<(Tree, String, bool), Rc<Run>>,
}

/// A base and a patch.
type Tree = [Digest; 2];

impl<'a> Runner<'a> {
    pub fn new(workspace: &'a Workspace<'a>, meter: Meter<'a>, progress: &'a Progress) -> Self {
        Self { workspace, meter: Meter { role: "checks", ..meter }, progress, known: HashMap::new() }
    }

    /// `on` says in words what the patch is.
    pub async fn run(&mut self, patch: &Patch, on: &str, command: &str) -> Result<Rc<Run>> {
        self.remembered(patch, on, command, false).await
    }

    /// A second opinion, from a tree that is as clean as the first.
    pub async fn run_again(&mut self, patch: &Patch, on: &str, command: &str) -> Result<Rc<Run>> {
        self.remembered(patch, on, command, true).await
    }

    pub(super) async fn run_without_project(&self, command: &str) -> Result<Rc<Run>> {
        let started = Instant::now();
        self.record(command, "an empty folder", self.workspace.run_without_project(command).await?, started)
    }

    pub(super) fn warn(&self, line: &str) {
        (self.progress)(Update::Say(self.workspace.redactor.redact(line)));
    }

    async fn remembered(&mut self, patch: &Patch, on: &str, command: &str, is_second: bool) -> Result<Rc<Run>> {
        let key = ([self.workspace.base().digest, patch.digest()], command.to_owned(), is_second);
        if !self.known.contains_key(&key) {
            self.known.insert(key.clone(), self.execute(patch, on, command).await?);
        }
        Ok(self.known[&key].clone())
    }

    async fn execute(&self, patch: &Patch, on: &str, command: &str) -> Result<Rc<Run>> {
        let started = Instant::now();
        (self.progress)(Update::Doing(self.workspace.redactor.redact(command)));
        // Go counts its tests only when it is verbose.
        let script = if command.contains("go test") && !command.contains("-json") {
            pattern!(r"(?-u)\bgo test\b").replace_all(command, "go test -v")
        } else {
            command.into()
        };
        self.record(command, on, self.workspace.run_check(patch, &script).await?, started)
    }

    fn record(&self, command: &str, on: &str, output: Output, started: Instant) -> Result<Rc<Run>> {
        let run = Run::new(output).redacted(self.workspace.output_redactor());
        let event = Event::Check {
            command: self.workspace.redactor.redact(command),
            on: on.to_owned(),
            passed: run.failures().is_empty(),
            detail: run.describe(),
            output: shorten(&run.output.text, RECORDED_BYTES).into_owned(),
        };
        let Meter { ledger, job, role, attempt, .. } = self.meter;
        ledger.add_step(job, role, attempt, started.elapsed().as_secs_f64(), &event)?;
        Ok(Rc::new(run))
    }
}
