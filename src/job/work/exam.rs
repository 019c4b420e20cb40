//! When the examiner writes tests, and what happens when workers keep failing one.

use std::collections::BTreeSet;

use super::Work;
use crate::card::{Card, Mode, split};
use crate::config::Sight;
use crate::error::{Error, Result};
use crate::gate::{Rejection, Submission};
use crate::job::course::Exam;
use crate::job::site;
use crate::ledger::Proof;
use crate::output::{clip, list};
use crate::plan::{Examination, Tests};
use crate::prompt::fill;
use crate::receipt::Evidence;
use crate::route::Router;
use crate::worker::{Answer, Worker};
use crate::workspace::Patch;

/// The examiner's tests that attempt after attempt has failed, each with its command.
#[derive(Default)]
pub struct Dispute {
    latest: BTreeSet<(String, String)>,
    repeated: BTreeSet<(String, String)>,
}

impl Dispute {
    pub fn question(&self, id: &str) -> Option<Error> {
        let names = self
            .repeated
            .iter()
            .map(|(command, test)| if test.is_empty() { format!("`{command}`") } else { test.clone() });
        let question = format!(
            "The workers keep failing a test that the examiner wrote and stands by: {}. Is it right?",
            list(names)
        );
        let hint = format!(
            "`piecework diff {id}` shows the test and the last try. Say what is right with `piecework resume {id} \"…\"`."
        );
        (!self.repeated.is_empty()).then(|| Error::needs_user(question).hint(hint))
    }
}

impl Work<'_> {
    /// Has tests written if no check fails, or looked at again if the user has spoken since. Returns `work` with them.
    pub(super) async fn examine(&mut self, router: &Router<'_>, work: Patch) -> Result<Patch> {
        let last = self.job.borrow().course.exam().cloned();
        let messages = self.job.borrow().messages.len();
        if self.card.mode() == Mode::Read
            || self.sight() != Sight::Project
            || last.as_ref().is_some_and(|exam| exam.messages == messages)
        {
            return Ok(work);
        } else if let Some(exam) = last.filter(|_| self.proof == Proof::Examined) {
            return Ok(self.look_again(exam, "", &work).await?.unwrap_or(work));
        }
        // A worker that is under way was chosen for a card without tests, so only the user's word brings in an examiner.
        let is_under_way = self.job.borrow().conversation.is_some();
        if self.proof != Proof::Missing
            || is_under_way && (self.team.is_made_up || self.job.borrow().messages_told == messages)
        {
            return Ok(work);
        }
        let Some(examiner) = router.examiner(self.retries)? else { return Ok(work) };
        let card = self.job.borrow().course.finished.len();
        let mut exam = Exam { card, by: examiner.model.name.clone(), messages, ..Exam::default() };
        let news = format!("{}\n\nWrite the tests for this task.", self.messages());
        let tests = self.sit(examiner, &exam, news.trim()).await?.unwrap_or_else(|problem| {
            self.job.borrow_mut().course.has_a_lapse = true;
            exam.note = Some(format!("The examiner {} gave no usable test: {}", exam.by, clip(&problem, 400)));
            Tests::default()
        });
        self.job.borrow_mut().course.exams.push(exam.clone());
        self.take_tests(exam, tests, &work).await
    }

    /// Notes which of the examiner's tests failed. When it has corrected them, returns the work to judge again.
    pub(super) async fn weigh_dispute(
        &mut self,
        dispute: &mut Dispute,
        submission: &Submission,
        rejection: &Rejection,
    ) -> Result<Option<Patch>> {
        let exam = self.job.borrow().course.exam().cloned();
        // A worker that gives up has shown nothing about the tests.
        let Some(mut exam) = exam.filter(|_| !submission.own.is_empty()) else { return Ok(None) };
        // The project's own checks, such as a linter, may fail on its files too.
        let is_its_own = |(command, test): &&(String, String)| {
            let text = if test.is_empty() { rejection.output.as_deref().unwrap_or_default() } else { test };
            exam.commands.contains(command) || exam.files.iter().any(|file| text.contains(split(file).1))
        };
        let failing = rejection.failing.iter().filter(is_its_own).cloned().collect();
        *dispute = Dispute { repeated: &dispute.latest & &failing, latest: failing };
        if dispute.repeated.is_empty() || exam.has_looked_again {
            return Ok(None);
        }
        let news = format!("Two attempts in a row have failed them. The latest: {}", self.explain(rejection)?);
        exam.has_looked_again = true;
        self.job.borrow_mut().course.has_a_lapse = true;
        let corrected = self
            .retry_with_failover(async |work| work.look_again(exam.clone(), &news, &submission.patch).await)
            .await?;
        if corrected.is_some() {
            *dispute = Dispute::default();
        }
        Ok(corrected)
    }

    /// Returns `work` with the corrected tests, if the examiner has corrected any.
    async fn look_again(&mut self, mut exam: Exam, failure: &str, work: &Patch) -> Result<Option<Patch>> {
        let author = self.team.workers.iter().find(|worker| worker.model.name == exam.by);
        let author = author.map(|author| self.team.strongest().filter(|_| author.rest().is_some()).unwrap_or(author));
        let Some(examiner) = self.team.examiner.as_ref().or(author) else { return Ok(None) };
        let files = list(exam.files.iter().map(|path| self.workspace.folder.shown(path)));
        let commands = list(exam.commands.iter().map(|command| format!("`{command}`")));
        let news = [failure, &self.messages()].join("\n\n");
        let news = fill(
            include_str!("../../../prompts/examiner-again.md"),
            &[("files", &files), ("commands", &commands), ("news", news.trim())],
        );
        let old = Tests { commands: exam.commands.clone(), files: self.own_tests(&exam) };
        // Only the user's word can take the tests away.
        let is_a_correction =
            |tests: &Tests| !tests.is_same_as(&old) && (failure.is_empty() || !tests.commands.is_empty());
        let corrected = self.sit(examiner, &exam, &news).await?.ok().filter(is_a_correction);

        let attempt = self.job.borrow().attempts.len();
        let passed_at = self.job.borrow().course.passed_at;
        exam.messages = self.job.borrow().messages.len();
        if corrected.is_some() {
            exam.by = examiner.model.name.clone();
            exam.corrected_at = (!failure.is_empty()).then_some(attempt);
            self.desk.ledger.drop_rejections(self.site.meter.job, passed_at)?;
        }
        let is_corrected = corrected.is_some();
        Ok(Some(self.take_tests(exam, corrected.unwrap_or(old), work).await?).filter(|_| is_corrected))
    }

    /// One turn of the examiner, in a copy that holds nothing of the present card's workers.
    async fn sit(&mut self, examiner: &Worker, exam: &Exam, news: &str) -> Result<Answer<Tests>> {
        self.stage(&format!("examining: {}", examiner.model.name));
        let folder = &self.workspace.folder;
        let draft = self.own_tests(exam);
        let before = self.floor().filtered(|path| !draft.changes.contains_key(path));
        let card = self.job.borrow().course.unexamined(self.request);
        let mut scope = site::scope(folder, &Card { allow: Vec::new(), ..card.clone() }, self.project)?;
        scope.is_only_tests = true;
        scope.sealed = before.changes.keys().cloned().collect();
        self.workspace.confine(scope);
        let allowed = &site::scope(folder, &card, self.project)?;
        let examination = Examination { site: self.site, card: &card, news, before: &before, draft: &draft, allowed };
        let tests = examination.run(examiner, &mut self.checks).await;
        // The job may go on without it.
        if tests.as_ref().is_err_and(Error::is_from_provider) {
            self.open_card().await?;
        }
        tests
    }

    /// Puts `tests` in the place of those that `exam`, the latest, had. Returns `work` with the same change.
    async fn take_tests(&mut self, exam: Exam, tests: Tests, work: &Patch) -> Result<Patch> {
        let without_old = |patch: &Patch| patch.without(&exam.files);
        let [floor, work] = [&self.floor(), work].map(|patch| without_old(patch).under(&tests.files));
        let files: Vec<_> = tests.files.changes.keys().cloned().collect();
        let note = match (&tests.commands[..], &files[..]) {
            ([], _) if exam.commands.is_empty() && exam.note.is_some() => exam.note.clone(),
            ([], _) => Some(format!("The examiner {} found nothing that a command could test.", exam.by)),
            (commands, []) => Some(format!("The examiner {} chose the checks: {}.", exam.by, list(commands))),
            (_, files) => Some(format!("The examiner {} wrote the tests in {}.", exam.by, list(files))),
        };
        self.workspace.store.keep(&floor)?;
        {
            let job = &mut *self.job.borrow_mut();
            // The kept work may hold more than `work`, which lacks what conflicts with the user's edits.
            if floor.changes != job.course.floor.changes {
                job.kept = job
                    .kept
                    .iter()
                    .map(without_old)
                    .chain([tests.files.clone()])
                    .filter(|patch| !patch.is_empty())
                    .collect();
                job.passed_on = None;
                job.evidence = Evidence::None;
            }
            job.course.floor = floor;
            job.course.exams.pop();
            job.course.exams.push(Exam { commands: tests.commands, files, note, ..exam.clone() });
            self.desk.save(job)?;
        }
        self.open_card().await.map(|()| work)
    }

    fn own_tests(&self, exam: &Exam) -> Patch {
        self.floor().only(&exam.files)
    }
}
