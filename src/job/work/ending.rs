//! The end of a run: work that has passed is delivered, and any other is kept.

use std::collections::HashSet;

use super::Work;
use crate::card::Mode;
use crate::config::{Api, Sight};
use crate::error::{Error, Result};
use crate::gate::Submission;
use crate::job::site;
use crate::output::list;
use crate::receipt::{Evidence, Status};
use crate::worker::Worker;

impl Work<'_> {
    pub(super) async fn finish(&mut self, submission: &Submission, author: &Worker) -> Result<Status> {
        let mut job = self.job.borrow().clone();
        if submission.patch.is_empty() {
            if self.card.mode() != Mode::Read && self.sight() == Sight::Project && job.applied.is_empty() {
                self.notes.push("No file changed.".to_owned());
            }
            return Ok(Status::Done);
        }
        for command in self.workspace.install_commands() {
            self.notes.push(format!("Dependencies changed. To get them, run `{command}`."));
        }
        self.distrust_embedded(author, job.evidence)?;

        // A card that changed nothing ran no check on the work of the others.
        let checked_earlier = job.course.checked_on().filter(|_| submission.own.is_empty());
        job.passed_on = checked_earlier.or(Some(self.workspace.base().digest));
        self.job.borrow_mut().passed_on = job.passed_on;
        if !job.terms.keep_aside {
            self.stage("applying");
            site::redact(&mut job, &self.workspace.redactor);
            let delivered = self.desk.deliver(&mut job, self.request, self.workspace, &mut self.checks).await;
            self.job.replace(job);
            delivered?;
        }
        Ok(Status::Done)
    }

    pub(super) fn distrust_embedded(&self, author: &Worker, evidence: Evidence) -> Result<()> {
        if author.model.api == Api::Embedded && evidence != Evidence::Proven {
            let id = self.site.meter.job;
            return Err(Error::needs_user("The embedded model's work is not proven, so it was not applied.")
                .hint(format!("Read `piecework diff {id}`, and `piecework apply {id}` if it is right.")));
        }
        Ok(())
    }

    /// Keeps what a worker had done when it was stopped, and puts the notes on the receipt.
    pub fn wrap_up(mut self) -> Result<()> {
        let kept = if self.is_mid_attempt { self.checkpoint() } else { Ok(()) };
        let present = self.take_notes();
        let job = &mut *self.job.borrow_mut();
        job.close_watch(self.watch.take());

        let of_exams = job.course.exams.iter().flat_map(|exam| &exam.note);
        let of_earlier_cards = job.course.finished.iter().flat_map(|finished| &finished.notes);
        let mut seen = HashSet::new();
        job.notes.extend(of_exams.chain(of_earlier_cards).chain(&present).filter(|note| seen.insert(*note)).cloned());
        kept
    }

    pub(super) fn take_notes(&mut self) -> Vec<String> {
        let left_behind = self.workspace.left_behind();
        if !left_behind.is_empty() {
            let files = list(left_behind);
            self.notes
                .push(format!("Left behind, as they are ignored by git, built, or links out of the project: {files}."));
        }
        let of_the_kit = self.kit.iter_mut().flat_map(|kit| kit.notes.drain(..));
        self.notes.drain(..).chain(self.checks.notes.drain(..)).chain(of_the_kit).collect()
    }
}
