//! Gates decide whether a result is done.

mod checks;
mod content;
mod delivery;
mod grounds;
mod output;
mod review;
mod scope;

use std::collections::BTreeSet;

use async_trait::async_trait;

pub use self::checks::{ALREADY_FAILING, Checks, Runner, Standard, is_import};
pub use self::content::ContentGate;
pub use self::delivery::Delivery;
pub use self::grounds::{Claims, GroundsGate};
pub use self::output::Output;
use self::output::OutputGate;
pub use self::review::Review;
pub use self::scope::ScopeGate;
use crate::card::{Card, Mode};
use crate::error::{Error, Result};
use crate::receipt::Evidence;
use crate::workspace::{InstallFailure, Patch, Workspace};

pub const DELIVERY: &str = "delivery";

/// A worker's result.
pub struct Submission {
    /// All that would be delivered.
    pub patch: Patch,
    /// The part of it that was there before the worker: earlier cards, and the examiner's tests.
    pub floor: Patch,
    /// The rest.
    pub own: Patch,
    /// What the worker says that it did.
    pub summary: String,
    pub install_failure: Option<InstallFailure>,
}

impl Submission {
    pub fn new(patch: Patch, floor: &Patch) -> Self {
        Self { own: patch.since(floor), floor: floor.clone(), patch, summary: String::new(), install_failure: None }
    }

    /// The worker's own changes, for a model to read.
    fn diff(&self, workspace: &Workspace) -> Result<String> {
        let diff = String::from_utf8_lossy(&workspace.store.diff(&self.own)?).into_owned();
        let files = diff.split("\ndiff --git ").map(|file| file.split("\nGIT binary patch\n").next().unwrap_or(file));
        Ok(workspace.output_redactor().redact(&files.collect::<Vec<_>>().join("\ndiff --git ")))
    }

    /// What a model's approval is worth. An empty patch earns nothing.
    fn reviewed(&self, card: &Card) -> Evidence {
        if self.own.is_empty() && card.mode() != Mode::Read { Evidence::None } else { Evidence::Reviewed }
    }
}

pub enum Verdict {
    /// The gate had nothing to do.
    Idle,
    Passed {
        detail: String,
        evidence: Evidence,
    },
    Failed(Rejection),
    NeedsUser {
        detail: String,
        question: String,
    },
}

#[derive(Clone, Default)]
pub struct Rejection {
    /// One line, for the receipt.
    pub detail: String,
    /// What the failing command printed.
    pub output: Option<String>,
    /// Files that return to their originals before the worker tries again.
    pub put_back: Vec<String>,
    /// The command that failed on the worker's patch, with each of its failing tests; the name is empty where it gave none.
    pub failing: BTreeSet<(String, String)>,
    /// Commands that confirmed a reviewer's findings, and that must pass from now on.
    pub repros: Vec<String>,
    /// The work is not wrong but unfinished, so the same worker goes on and no retry is used up.
    pub is_follow_up: bool,
}

impl Rejection {
    fn new(detail: String) -> Self {
        Self { detail, ..Self::default() }
    }

    fn with_output(detail: String, output: &str) -> Self {
        Self { output: Some(output.to_owned()), ..Self::new(detail) }
    }
}

#[async_trait(?Send)]
pub trait Gate {
    fn name(&self) -> &'static str;

    /// An error means that the gate is unavailable, which is neither a pass nor the worker's fault.
    /// What the person should know, whatever the verdict, goes in `notes`.
    async fn judge(&mut self, submission: &Submission, notes: &mut Vec<String>) -> Result<Verdict>;
}

/// The gates that run nothing and ask no model, in order. They come before the checks.
pub fn first_gates<'a>(content_gate: ContentGate<'a>) -> Vec<Box<dyn Gate + 'a>> {
    let ContentGate { card, workspace, .. } = content_gate;
    let mut gates: Vec<Box<dyn Gate>> = Vec::new();
    if card.mode() != Mode::Read {
        gates.push(Box::new(ScopeGate(workspace)));
    }
    gates.push(Box::new(OutputGate(card, workspace)));
    gates.push(Box::new(content_gate));
    gates
}

fn unusable(role: &str, name: &str, problem: &str, job: &str) -> Error {
    Error::lapse(format!("the {role} {name} gave no usable answer: {problem}"))
        .hint(format!("The work is kept. `piecework resume {job}` asks the {role} again."))
}
