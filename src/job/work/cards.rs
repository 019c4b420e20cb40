//! Gets the cards, and moves from one to the next.

use super::Work;
use crate::card::Card;
use crate::config::Sight;
use crate::error::{Error, Result};
use crate::gate::{ALREADY_FAILING, Submission};
use crate::job::course::{Finished, earlier_answer};
use crate::job::{Job, site};
use crate::ledger::Proof;
use crate::memory::Memory;
use crate::output::{clip, list};
use crate::prompt::fill;
use crate::receipt::Evidence;
use crate::worker::{Kit, Worker};

impl Work<'_> {
    /// A job is planned once, and never after a worker has started.
    pub(super) async fn plan(&mut self) -> Result<()> {
        let is_open = |job: &Job| job.course.cards.is_empty() && job.attempts.is_empty() && job.course.exams.is_empty();
        let Some(planner) = self.team.planner().filter(|_| is_open(&self.job.borrow())) else { return Ok(()) };
        self.stage(&format!("planning: {}", planner.model.name));
        let cards = crate::plan::plan(
            planner,
            self.site,
            self.request,
            &self.messages(),
            &Vec::from_iter(self.config.specialists.keys()),
            &mut self.checks,
        )
        .await?;
        let mut job = self.job.borrow_mut();
        let cards = cards.map_err(|problem| {
            Error::lapse(format!(
                "the planner {} gave no usable card, though asked twice: {problem}",
                planner.model.name
            ))
            .hint("If its checks are right, install what they need and resume. Otherwise write the card yourself, or name a stronger `planner` in the config.")
        })?;
        job.course.cards = cards;
        job.course.planner = Some(planner.model.name.clone());
        self.desk.save(&job)
    }

    /// Finds a later card's check that cannot start, before a worker is paid for the first.
    pub(super) async fn try_later_checks(&mut self) -> Result<()> {
        let job = self.job.borrow().clone();
        if job.attempts.is_empty() && job.course.cards.len() > 1 {
            self.checks.standard.card = Card::joined(&self.request.parts(&job.course.cards));
            for command in self.checks.standard.card.acceptance_tests.clone() {
                self.checks.obstacle(&command, None).await?.map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    /// Sets the scope and the checks for the present card, and learns who wrote the check that can prove it.
    pub(super) async fn open_card(&mut self) -> Result<()> {
        let folder = &self.workspace.folder;
        let course = self.job.borrow().course.clone();
        let mut standard = course.standard(self.request);
        let card = course.card(self.request);
        self.card = Card { mode: Some(self.mode_of(&card)), ..card };
        let is_prose = |card: &Card| {
            self.team.specialist(card, self.config).is_some_and(|specialist| specialist.sight() != Sight::Project)
        };
        standard.is_prose = self.request.parts(&course.cards)[..=course.finished.len()].iter().all(is_prose);
        standard.card.mode = self.card.mode;
        let mut scope = site::scope(folder, &self.card, self.project)?;
        scope.sealed.extend(standard.exam.changes.keys().cloned());
        scope.named = (self.sight() == Sight::Named).then(|| self.named_files(&scope));
        self.workspace.confine(scope);
        self.checks.baseline(standard).await?;
        let author = |command: &String| {
            if self.request.acceptance_tests.contains(command) {
                Proof::Given
            } else if course.exams.iter().any(|exam| exam.commands.contains(command)) {
                Proof::Examined
            } else if course.planner.is_some() {
                Proof::Planned
            } else {
                Proof::Given
            }
        };
        self.proof = self.checks.provers().map(author).min().unwrap_or(Proof::Missing);
        Ok(())
    }

    pub(super) fn announce_card(&self) {
        let course = &self.job.borrow().course;
        let place = course.finished.len();
        let count = course.cards.len();
        if let Some(card) = course.cards.get(place).filter(|_| count > 1 || course.planner.is_some()) {
            self.say(&format!("Card {} of {count}: {}", place + 1, clip(&card.goal, 200)));
        }
    }

    pub(super) fn next_card(&mut self, submission: &Submission, author: &Worker) -> Result<()> {
        let evidence = (!submission.own.is_empty()).then(|| self.job.borrow().evidence);
        self.distrust_embedded(author, evidence.unwrap_or_default())?;
        let base = self.workspace.base().digest;
        let mut notes = self.take_notes();
        // A later card may mend those, and the last says what is left.
        notes.retain(|note| !note.starts_with(ALREADY_FAILING));
        let finished = Finished { evidence, base, summary: submission.summary.clone(), notes };
        let mut job = self.job.borrow_mut();
        job.course.finished.push(finished);
        job.course.floor = submission.patch.clone();
        job.course.reviews.clear();
        job.conversation = None;
        job.evidence = Evidence::None;
        job.summary = String::new();
        site::redact(&mut job, &self.workspace.redactor);
        self.desk.save(&job)
    }

    /// The present card, with what else a worker must know: the answers that it needs, whose the tests are, and the
    /// notes that bear on it.
    pub(super) fn card_for_worker(&self) -> Card {
        let mut card = self.card.clone();
        card.goal += &self.earlier_answers();
        let tests = &self.checks.standard.exam;
        if !tests.is_empty() {
            let files = list(tests.changes.keys().map(|path| self.workspace.folder.shown(path)));
            card.goal += &format!("\n\n{}", fill(include_str!("../../../prompts/examined.md"), &[("files", &files)]));
        }
        // What goes to a researcher may end up in a search.
        let may_search =
            self.specialist().is_some_and(|specialist| specialist.has("search") || specialist.has("fetch"));
        if !may_search && let Some(notes) = Memory::of(&self.desk.home, &self.workspace.folder).bearing_on(&self.card) {
            card.goal += &format!("\n\n{notes}");
        }
        // A small model does what it read last.
        if let Some(briefing) = self.kit.as_ref().and_then(Kit::briefing) {
            card.goal = format!("{briefing}\n\n{}", card.goal);
            card.files = Vec::new();
        }
        card
    }

    /// Those of the cards that the present one needs, where they changed no file.
    pub(super) fn earlier_answers(&self) -> String {
        let course = &self.job.borrow().course;
        let is_needed = |card: &Card| card.id.as_ref().is_some_and(|id| self.card.needs.contains(id));
        let needed = course
            .cards
            .iter()
            .zip(&course.finished)
            .filter(|(card, finished)| is_needed(card) && finished.evidence.is_none());
        needed
            .map(|(card, finished)| earlier_answer(&card.goal, &finished.summary))
            .chain([course.received.clone()])
            .collect()
    }

    pub(super) fn messages(&self) -> String {
        self.job.borrow().said(0)
    }
}
