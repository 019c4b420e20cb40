//! Looks at a worker's files when it says that it is done, so that a slip costs one more turn and not the attempt.
//!
//! It is an inbox, and so reaches our agent, a model without tools and other vendors' agents in the same way.

use std::cell::{Cell, RefCell};

use async_trait::async_trait;

use super::start::Start;
use crate::error::Result;
use crate::gate::ContentGate;
use crate::prompt::fill;
use crate::receipt::Severity;
use crate::transcript::Event;
use crate::wordings::WORDINGS;
use crate::worker::{Inbox, is_reading_tool};
use crate::workspace::Patch;

/// What the attempt is expected to leave in the files.
#[derive(Clone, Copy, PartialEq)]
pub enum Expectation {
    /// The task may be a question.
    Nothing,
    /// A change, if the worker speaks of one.
    ClaimedChange,
    /// A change, since a check fails without one.
    Change,
}

pub struct TurnReview<'a> {
    inner: &'a dyn Inbox,
    content_gate: ContentGate<'a>,
    /// What was there before this card's worker, and before this attempt.
    starting_patch: Patch,
    attempt_patch: Patch,
    /// Whether a gate has rejected `attempt_patch`.
    is_after_rejection: bool,
    /// Whether the worker has used a tool that can write, in this attempt.
    has_written: Cell<bool>,
    expectation: Cell<Expectation>,
    has_reported_damage: Cell<bool>,
    latest_reply: RefCell<String>,
    correction: RefCell<Option<Result<String>>>,
}

impl<'a> TurnReview<'a> {
    pub fn new(
        inner: &'a dyn Inbox,
        content_gate: ContentGate<'a>,
        starting_patch: Patch,
        start: &Start,
        expectation: Expectation,
    ) -> Self {
        Self {
            inner,
            content_gate,
            starting_patch,
            attempt_patch: start.patch.clone(),
            is_after_rejection: start.is_retry,
            expectation: expectation.into(),
            has_written: Cell::default(),
            has_reported_damage: Cell::default(),
            latest_reply: RefCell::default(),
            correction: RefCell::default(),
        }
    }

    /// Each kind of correction is given once in an attempt. After that, the gates decide.
    fn find_correction(&self) -> Result<Option<String>> {
        let patch = self.content_gate.workspace.work()?;
        if patch.changes == self.attempt_patch.changes {
            // A worker that continues earlier work may rightly sum up changes that are already there. One that has
            // written the rejected patch again has made no slip, and the ladder drops it for the repeat.
            let has_earlier_work = patch.changes != self.starting_patch.changes;
            let is_missing =
                (!has_earlier_work || self.is_after_rejection && !self.has_written.get()) && self.is_change_missing();
            self.expectation.update(|expectation| if is_missing { Expectation::Nothing } else { expectation });
            return Ok(is_missing.then(|| include_str!("../../../prompts/no-change.md").trim().to_owned()));
        }
        if self.has_reported_damage.get() {
            return Ok(None);
        }
        let Some(rejection) = self.content_gate.inspect_patch(&patch.since(&self.starting_patch))? else {
            return Ok(None);
        };
        self.has_reported_damage.set(true);
        let values = [("problems", &*rejection.detail), ("originals", rejection.output.as_deref().unwrap_or_default())];
        Ok(Some(fill(include_str!("../../../prompts/damaged-files.md"), &values)))
    }

    fn is_change_missing(&self) -> bool {
        let reply = self.latest_reply.borrow().to_lowercase().replace('’', "'");
        let wordings = &WORDINGS.final_reply;
        let prose = reply.split("```").step_by(2).collect::<String>();
        let is_declined = || wordings.declines_change.is_match(&prose);
        let is_claim =
            |sentence: &str| wordings.claims_change.is_match(sentence) && !wordings.declines_change.is_match(sentence);
        let mut sentences =
            prose.split(['\n', '。']).flat_map(|line| line.split(". ")).flat_map(|part| part.split(", but "));
        let shows_result = reply.contains("```") || prose.trim_start().starts_with("done. ");
        let mut is_claimed = || sentences.any(is_claim) || shows_result && !is_declined();
        match self.expectation.get() {
            Expectation::Nothing => false,
            Expectation::Change if !self.is_after_rejection => is_claimed() || !is_declined(),
            _ => reply.trim().is_empty() || is_claimed(),
        }
    }
}

#[async_trait(?Send)]
impl Inbox for TurnReview<'_> {
    fn see(&self, turn: &[Event]) {
        if let Some(reply) = turn.iter().rev().find_map(Event::reply) {
            self.latest_reply.replace(reply.text.clone());
        }
        let is_write =
            |event: &Event| matches!(event, Event::ToolResult { name, failed: false, .. } if !is_reading_tool(name));
        self.has_written.update(|has_written| has_written || turn.iter().any(is_write));
        self.inner.see(turn);
    }

    fn take(&self) -> Result<Option<String>> {
        let messages = self.correction.take().transpose()?.into_iter().chain(self.inner.take()?);
        Ok(messages.reduce(|correction, notes| format!("{correction}\n\n{notes}")))
    }

    async fn interruption(&self, severity: Severity) {
        self.inner.interruption(severity).await;
    }

    async fn last_word(&self) -> bool {
        self.correction.replace(self.find_correction().transpose());
        let has_correction = self.correction.borrow().is_some();
        has_correction || self.inner.last_word().await
    }
}
