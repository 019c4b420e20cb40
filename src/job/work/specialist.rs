//! What changes where a card is a specialist's: who picks it, its rights, its tools and its gate.

use super::Work;
use super::judge::{Ruling, record};
use std::collections::BTreeSet;

use crate::card::{Card, Mode, Scope};
use crate::config::{Grounds, Sight, Specialist};
use crate::error::{Error, Result};
use crate::gate::{Claims, Gate, GroundsGate, Rejection, Submission, Verdict};
use crate::job::Job;
use crate::output::path_words;
use crate::receipt::Evidence;
use crate::transcript::uses;
use crate::worker::{Deeds, Kit, only_output};
use crate::workspace::Patch;

impl<'a> Work<'a> {
    /// Gives each card that has no kind its specialist. A retry or a `resume` never comes here again.
    pub(super) async fn dispatch(&mut self) -> Result<()> {
        let is_open = |job: &Job| job.attempts.is_empty() && job.course.exams.is_empty();
        let Some(dispatcher) = self.team.dispatcher.as_ref().filter(|_| is_open(&self.job.borrow())) else {
            return Ok(());
        };
        let name = &dispatcher.model.name;
        let mut cards = self.request.parts(&self.job.borrow().course.cards);
        for place in Vec::from_iter((0..cards.len()).filter(|place| cards[*place].kind.is_none())) {
            self.stage(&format!("dispatching: {name}"));
            let card = crate::plan::dispatch(dispatcher, self.site, &cards[place], self.config).await?;
            cards[place] = card.map_err(|problem| {
                Error::lapse(format!("the dispatcher {name} named no kind of work, though asked twice: {problem}"))
                    .hint(format!("Name it with `piecework resume {} --kind KIND`.", self.site.meter.job))
            })?;
            self.say(&format!("Kind: {}", cards[place].kind()));
            let job = &mut *self.job.borrow_mut();
            job.course.cards.resize_with(cards.len(), || Card::from_goal(&self.request.goal));
            let stored = &mut job.course.cards[place];
            let Card { kind, files, tools, criteria, protect, .. } = cards[place].clone();
            stored.kind = kind;
            stored.files = files;
            stored.tools = tools;
            stored.criteria = criteria;
            stored.protect = protect;
            self.desk.save(job)?;
        }
        Ok(())
    }

    /// Takes up the present card, with its specialist's tools. Their files are read as `work` has them.
    pub(super) async fn equip(&mut self, work: &Patch) -> Result<()> {
        self.card = self.job.borrow().course.card(self.request);
        self.kit = None;
        let Some(specialist) = self.team.specialist(&self.card, self.config) else { return Ok(()) };
        self.workspace.confine(Scope::default());
        self.workspace.begin_work(work.clone()).await?;
        self.kit = Some(Kit::pack(specialist.clone(), &self.card, &self.question(), self.config, self.site).await?);
        self.card.mode = Some(self.mode_of(&self.card));
        Ok(())
    }

    /// No more rights than its specialist's tools need.
    pub(super) fn mode_of(&self, card: &Card) -> Mode {
        self.specialist().map_or(card.mode(), |specialist| specialist.mode().min(card.mode()))
    }

    /// The user's files that a specialist with no tools to search may see.
    pub(super) fn named_files(&self, scope: &Scope) -> BTreeSet<String> {
        let folder = &self.workspace.folder;
        let question = self.question();
        let named = self
            .card
            .files
            .iter()
            .map(String::as_str)
            .chain(path_words(&question))
            .filter_map(|path| folder.relative(path));
        let base = self.workspace.base();
        let is_meant = |path: &&String| {
            !self.card.allow.is_empty() && scope.refusal(path).is_none()
                || path.contains(' ') && question.contains(&folder.shown(path))
        };
        named.chain(base.files.keys().filter(is_meant).cloned()).chain(self.job.borrow().files()).collect()
    }

    pub(super) fn specialist(&self) -> Option<&Specialist> {
        self.kit.as_ref().map(|kit| &kit.specialist)
    }

    pub(super) fn sight(&self) -> Sight {
        self.specialist().map_or(Sight::Project, Specialist::sight)
    }

    /// What the answer must fit, where the card does not say.
    pub(super) fn own_schema(&self) -> Option<serde_json::Value> {
        self.specialist().filter(|specialist| specialist.gate == Grounds::Quotes).map(|_| crate::schema::of::<Claims>())
    }

    pub(super) fn deeds(&self) -> Deeds<'a> {
        Deeds { meter: self.site.meter, card: self.job.borrow().course.finished.len() }
    }

    pub(super) async fn check_grounds(&mut self, submission: &Submission) -> Result<Ruling> {
        let Some(specialist) = self.kit.as_ref().map(|kit| &kit.specialist) else { return Ok(Ok(Evidence::None)) };
        let is_to_write = specialist.sight() == Sight::Named
            && self.card.mode() != Mode::Read
            && self.job.borrow().applied.is_empty();
        if let Some(output) =
            only_output(&self.card, self.workspace).filter(|_| is_to_write && submission.own.is_empty())
        {
            let rejection = Rejection { detail: format!("{output} was not written"), ..Rejection::default() };
            return record(self.job, self.workspace, "output", Verdict::Failed(rejection));
        }
        let events = self.desk.conversation(&self.job.borrow())?;
        let deeds = self.deeds().of_this_card()?;
        let known_before = if self.job.borrow().messages.is_empty() { 0 } else { self.site.meter.attempt };
        let question = &format!("{}\n{}", self.question(), self.earlier_answers());
        let uses = &uses(&events);
        self.returned =
            BTreeSet::from_iter(uses.iter().filter(|used| !used.failed).map(|used| used.output)).into_iter().collect();
        let mut gate = GroundsGate { specialist, question, uses, deeds: &deeds, known_before };
        record(self.job, self.workspace, gate.name(), gate.judge(submission, &mut self.notes).await?)
    }

    /// The user's own words. A dispatcher's criteria are not among them.
    fn question(&self) -> String {
        let card = Card {
            criteria: self.request.criteria.clone(),
            output_schema: None,
            input_schema: None,
            ..self.card.clone()
        };
        let texts = [&card.goal].into_iter().chain(card.rules()).chain(&card.criteria).chain(&card.files);
        texts.chain(&self.job.borrow().messages).map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
