//! What an attempt starts from: kept work, the last try, or the base.

use super::Work;
use crate::error::Result;
use crate::gate::Rejection;
use crate::output::{list, shorten};
use crate::prompt::{fence, fill};
use crate::workspace::Patch;

const FEEDBACK_BYTES: usize = 6000;

#[derive(Clone, Default)]
pub struct Start {
    pub patch: Patch,
    /// For the worker: why it is being asked again.
    pub news: String,
    pub failing_output: Option<String>,
    /// Whether a gate has rejected `patch` as wrong.
    pub is_retry: bool,
}

impl Work<'_> {
    /// Moves a resumed job's work onto today's base. Also says whether that work only waits for the gates.
    pub(super) fn take_up_kept_work(&self) -> Result<(Start, bool)> {
        let mut job = self.job.borrow_mut();
        let mut merged = self.workspace.merge(&job.kept)?;
        // Tests that clash with the user's files are for the examiner to write again, never for a worker.
        let clashing = Vec::from_iter(
            job.course.exams.extract_if(.., |exam| exam.files.iter().any(|file| merged.conflicts.contains(file))),
        );
        if !clashing.is_empty() {
            let files: Vec<_> = clashing.into_iter().flat_map(|exam| exam.files).collect();
            job.kept = job.kept.iter().map(|patch| patch.without(&files)).filter(|patch| !patch.is_empty()).collect();
            job.conversation = None;
            job.passed_on = None;
            merged = self.workspace.merge(&job.kept)?;
        }
        if merged.conflicts.iter().any(|path| job.course.floor.changes.contains_key(path))
            && !job.course.finished.is_empty()
        {
            job.course.join_cards(self.request);
            job.conversation = None;
        }
        let floor = self.workspace.merge(std::slice::from_ref(&job.course.floor))?.patch;
        job.course.floor = floor.filtered(|path| merged.patch.changes.contains_key(path));
        self.workspace.store.keep(&job.course.floor)?;
        let has_answered = job.conversation.as_ref().is_some_and(|conversation| conversation.has_answered);
        let is_finished = has_answered
            && job.messages_told == job.messages.len()
            && merged.conflicts.is_empty()
            && job.course.clash.is_none();
        let mut start =
            Start { patch: merged.patch, news: job.course.clash.clone().unwrap_or_default(), ..Start::default() };
        if !merged.conflicts.is_empty() {
            let lost = job.kept.iter().map(|patch| self.workspace.store.diff(&patch.only(&merged.conflicts)));
            let diff = String::from_utf8_lossy(&lost.collect::<Result<Vec<_>>>()?.concat()).into_owned();
            let values =
                [("files", &*list(&merged.conflicts)), ("diff", &*fence("diff", &shorten(&diff, 3 * FEEDBACK_BYTES)))];
            start.news = fill(include_str!("../../../prompts/conflict.md"), &values);
        }
        Ok((start, is_finished))
    }

    pub(super) fn retry(&self, patch: Patch, rejection: Rejection) -> Result<Start> {
        if rejection.is_follow_up {
            let news = fill(include_str!("../../../prompts/follow-up.md"), &[("next", &rejection.detail)]);
            return Ok(Start { patch, news, ..Start::default() });
        }
        let mut failure = self.explain(&rejection)?;
        if !rejection.put_back.is_empty() {
            failure +=
                &format!("\n\nThese files are back as they were, and must stay so: {}.", list(&rejection.put_back));
        }
        Ok(Start {
            patch: patch.without(&rejection.put_back).under(&self.floor().only(&rejection.put_back)),
            news: fill(include_str!("../../../prompts/retry.md"), &[("failure", &failure)]),
            failing_output: rejection.output,
            is_retry: true,
        })
    }

    /// After a message from the user, which stands in for anything that the judge had to say.
    pub(super) fn go_on(&self, patch: Patch, rejection: Option<Rejection>) -> Result<Start> {
        match rejection.filter(|rejection| !rejection.is_follow_up) {
            Some(rejection) => self.retry(patch, rejection),
            None => Ok(Start { patch, news: String::new(), ..Start::default() }),
        }
    }

    /// The next worker starts afresh, so that it inherits no wrong turn.
    pub(super) fn hand_over(&self, rejection: Rejection) -> Result<Start> {
        self.job.borrow_mut().conversation = None;
        let news = fill(include_str!("../../../prompts/handover.md"), &[("failure", &self.explain(&rejection)?)]);
        Ok(Start { patch: self.floor(), news, failing_output: self.checks.failing_output(), is_retry: false })
    }

    pub(super) fn explain(&self, rejection: &Rejection) -> Result<String> {
        let mut text = rejection.detail.clone();
        if let Some(output) = rejection.output.as_ref().filter(|output| !output.trim().is_empty()) {
            text += &format!("\n\n{}", fence("", &self.workspace.shorten_output(output, FEEDBACK_BYTES)?));
        }
        let left_behind = self.workspace.left_behind();
        if !left_behind.is_empty() {
            text += &format!(
                "\n\nIgnored and built files are not delivered, so the checks ran without your changes to: {}.",
                list(left_behind)
            );
        }
        Ok(text)
    }
}
