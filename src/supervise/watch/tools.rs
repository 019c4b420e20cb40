//! The two tools between a worker and its advisors: `consult`, which is the watch itself, and `advise`.

use async_trait::async_trait;
use serde::Deserialize;

use super::Watch;
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::output::clip;
use crate::progress::Update;
use crate::receipt::{Advice, Severity};
use crate::worker::{Arguments, Outcome, Tool, parameters};
use crate::workspace::{Patch, Workspace};

#[async_trait(?Send)]
impl Tool for Watch<'_> {
    fn spec(&self) -> ToolSpec<'_> {
        let description = "Ask a stronger model, which has seen your work so far. Use it before a hard choice, or when you are stuck.";
        ToolSpec { name: "consult", description, parameters: parameters(&["question"], &[]) }
    }

    async fn run(&self, arguments: Arguments, _: &Workspace<'_>) -> Result<Outcome> {
        self.ask(arguments.text("question")?)?;
        self.catch_up().await;
        let answers = self.state.borrow_mut().answers.take().unwrap_or_default().join("\n\n");
        if answers.trim().is_empty() {
            return Ok(Outcome::Done("The advisor has no answer. Go on.".to_owned()));
        }
        Ok(Outcome::Done(answers))
    }
}

impl Watch<'_> {
    fn ask(&self, question: &str) -> Result<()> {
        let mut state = self.state.borrow_mut();
        if state.consults == self.limits.consults {
            return Err(Error::usage("You have used up your consultations. Go on by yourself."));
        }
        state.consults += 1;
        state.answers = Some(Vec::new());
        state.calls.push(format!("it asks you, and waits for your answer: {}", question.replace('\n', " ")));
        self.bell.notify_waiters();
        Ok(())
    }
}

/// An advisor's one way to speak, for one review.
pub struct Advise<'a> {
    pub watch: &'a Watch<'a>,
    pub advisor: &'a str,
    /// The work when the review began.
    pub seen: Patch,
}

impl Advise<'_> {
    /// Whether any of the files that these words name has changed since the review began.
    fn has_changed<'w>(&self, words: impl Iterator<Item = &'w str>) -> bool {
        let workspace = self.watch.site.workspace;
        let changed = workspace.work().unwrap_or_default().since(&self.seen);
        words.filter_map(|word| workspace.folder.relative(word)).any(|path| changed.changes.contains_key(&path))
    }

    pub fn post(&self, severity: Severity, note: &str, path: Option<&str>) -> Result<(), &'static str> {
        let site = self.watch.site;
        let redactor = &site.workspace.redactor;
        let note = clip(&redactor.redact(note).replace('\n', " "), 1500);
        let is_a_blocker = severity == Severity::Blocker;
        let is_stale = self.has_changed(path.into_iter().chain(crate::output::path_words(&note)));
        let path = path.map(|path| clip(&redactor.redact(path), 200));

        let state = &mut *self.watch.state.borrow_mut();
        // An answer goes back as the result of the question.
        let severity = if state.answers.is_some() {
            Severity::Nit
        } else {
            state.filter.admit(severity, &note, path.as_deref(), is_stale, state.turns.len())?
        };
        let advice = Advice { advisor: self.advisor.to_owned(), severity, note, path };
        (site.progress)(Update::Say(format!("Advice from {}, {}", self.advisor, advice.describe())));
        match &mut state.answers {
            Some(answers) => answers.push(advice.note.clone()),
            None => state.waiting.push(advice.clone()),
        }
        state.has_a_blocker |= is_a_blocker && !is_stale && state.answers.is_none();
        state.report.notes.push(advice);
        self.watch.bell.notify_waiters();
        Ok(())
    }
}

#[async_trait(?Send)]
impl Tool for Advise<'_> {
    fn spec(&self) -> ToolSpec<'_> {
        let mut parameters = parameters(&["severity", "note"], &[("path", "string")]);
        parameters["properties"]["severity"]["enum"] = serde_json::json!(["nit", "concern", "blocker"]);
        ToolSpec { name: "advise", description: "Send the worker a note, and end this review.", parameters }
    }

    async fn run(&self, arguments: Arguments, _: &Workspace<'_>) -> Result<Outcome> {
        let severity = Severity::deserialize(serde_json::json!(arguments.text("severity")?.to_lowercase()))
            .map_err(|_| Error::usage("`severity` is nit, concern or blocker. Call again."))?;
        let posted =
            self.post(severity, arguments.text("note")?, arguments.text("path").ok().filter(|path| !path.is_empty()));
        Ok(Outcome::Last(posted.err().unwrap_or("Sent.").to_owned()))
    }
}
