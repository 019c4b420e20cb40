//! A job as the ledger stores it. A new field needs a default, so that older records still open.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::course::Course;
use crate::card::Card;
use crate::error::{Error, Kind};
use crate::ledger::STANDING;
use crate::receipt::{Attempt, Discussion, Evidence, Status, Supervision, Verdict};
use crate::route::Choice;
use crate::supervise::Watch;
use crate::workspace::{Digest, Folder, Patch};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub created_at: jiff::Timestamp,
    pub folder: Folder,
    /// The branch that the work is meant for.
    pub branch: Option<String>,
    pub card: Card,
    #[serde(default)]
    pub course: Course,
    pub terms: Terms,
    /// What the user said on each `resume`.
    pub messages: Vec<String>,
    /// How many of them a worker has been told.
    pub messages_told: usize,

    pub status: Status,
    pub evidence: Evidence,
    pub summary: String,
    /// Of the error that ended it.
    #[serde(default)]
    pub cause: Option<Kind>,
    /// It has had its one second try after a clash.
    #[serde(default)]
    pub is_redone: bool,
    #[serde(default)]
    pub trip: Option<Trip>,
    pub question: Option<String>,
    pub notes: Vec<String>,
    pub next: Option<String>,
    pub attempts: Vec<Attempt>,
    pub conversation: Option<Conversation>,
    pub seconds: f64,
    /// Oldest first.
    #[serde(default)]
    pub verdicts: Vec<Verdict>,
    #[serde(default)]
    pub supervision: Option<Supervision>,
    #[serde(default)]
    pub discussion: Option<Discussion>,

    /// Work that is not in the user's folder, oldest first.
    pub kept: Vec<Patch>,
    /// The base on which `kept` passed every gate.
    pub passed_on: Option<Digest>,
    /// What each delivery did to the user's folder, oldest first.
    pub applied: Vec<Patch>,
    /// Counts deliveries and undos, so that recovery can tell whether a journal was finished.
    pub deliveries: u32,
    /// `gc --forget` has dropped the contents of the patches.
    pub is_forgotten: bool,
}

/// What the caller chose beyond the card. The config fills the gaps each time that the job runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    pub choice: Choice,
    pub network: bool,
    pub keep_aside: bool,
    /// The job ends with its cards.
    #[serde(default)]
    pub plan_only: bool,
    pub budget_usd: Option<f64>,
    pub retries: Option<u32>,
    pub timeout: Option<Duration>,
    /// The batch or queue that it is in.
    #[serde(default)]
    pub batch: Option<i64>,
    /// Its work is committed to this branch, and the folder stays as it is.
    #[serde(default)]
    pub branch: Option<String>,
    /// Another machine does the work.
    #[serde(default)]
    pub is_remote: bool,
    /// On that machine, its part of the money that it has in common with other jobs.
    #[serde(default)]
    pub share_usd: Option<f64>,
}

/// A job's stay on another machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trip {
    pub name: String,
    /// The row of the money that is set aside for it.
    pub(super) reservation: i64,
}

/// The latest worker's conversation: the worker's steps from `first_attempt` on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conversation {
    /// Only a worker of the same origin may continue it.
    pub origin: String,
    pub first_attempt: usize,
    /// The worker ended its turn, so its work is ready for the gates.
    pub has_answered: bool,
}

pub fn new_id() -> String {
    format!("{}-{:04x}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..))
}

impl Job {
    pub(super) fn new(folder: Folder, branch: Option<String>, card: Card, cards: Vec<Card>, terms: Terms) -> Self {
        Self {
            id: new_id(),
            created_at: jiff::Timestamp::now(),
            folder,
            branch,
            card,
            course: Course { cards, ..Course::default() },
            terms,
            messages: Vec::new(),
            messages_told: 0,
            status: Status::Queued,
            evidence: Evidence::None,
            summary: String::new(),
            cause: None,
            is_redone: false,
            trip: None,
            question: None,
            notes: Vec::new(),
            next: None,
            attempts: Vec::new(),
            conversation: None,
            seconds: 0.0,
            verdicts: Vec::new(),
            supervision: None,
            discussion: None,
            kept: Vec::new(),
            passed_on: None,
            applied: Vec::new(),
            deliveries: 0,
            is_forgotten: false,
        }
    }

    pub fn name(&self) -> String {
        self.card.name()
    }

    /// Everything that the job changed or would change, oldest first.
    pub fn patches(&self) -> impl Iterator<Item = &Patch> {
        self.applied.iter().chain(&self.kept)
    }

    /// The patches whose contents must stay in the store.
    pub(super) fn stored_patches(&self) -> impl Iterator<Item = &Patch> {
        self.patches().chain([&self.course.floor])
    }

    /// What the workers of all cards said. An answer with a schema stands alone, so that it still parses.
    pub(super) fn whole_summary(&self) -> String {
        let earlier = self.course.finished.iter().map(|finished| finished.summary.as_str());
        let earlier = earlier.filter(|_| !self.course.unexamined(&self.card).wants_json());
        earlier.chain([self.summary.as_str()]).collect::<Vec<_>>().join("\n\n").trim().to_owned()
    }

    /// Adds a message from the user.
    pub(super) fn hear(&mut self, message: String) {
        // Only a worker remembers its own question.
        let is_remembered = self.conversation.as_ref().is_some_and(|conversation| !conversation.has_answered);
        self.messages.push(match self.question.as_ref().filter(|_| !is_remembered) {
            Some(question) => format!("{message}\n(The question was: {question})"),
            None => message,
        });
        self.course.overrule_reviews();
        if self.passed_on.is_some() {
            self.course.join_cards(&self.card);
        }
        if self.terms.plan_only {
            self.course.cards.clear();
        }
    }

    /// Hands the present card to another specialist, who starts afresh.
    pub fn replace_kind(&mut self, kind: String) {
        let is_alone = self.course.cards.len() < 2;
        let present = self.course.cards.get_mut(self.course.finished.len());
        for card in present.into_iter().chain(is_alone.then_some(&mut self.card)) {
            card.kind = Some(kind.clone());
            card.tools = Vec::new();
        }
        self.conversation = None;
    }

    /// Gives the present card other acceptance checks, if there are any.
    pub fn replace_checks(&mut self, checks: Vec<String>) {
        if checks.is_empty() {
            return;
        }
        let present = self.course.finished.len();
        let is_last = self.course.is_at_last_card();
        self.course.exams.iter_mut().filter(|exam| exam.card == present).for_each(|exam| exam.commands.clear());
        match self.course.cards.get_mut(present) {
            Some(card) if !is_last => card.acceptance_tests = checks,
            Some(card) => {
                card.acceptance_tests.clear();
                self.card.acceptance_tests = checks;
            }
            None => self.card.acceptance_tests = checks,
        }
    }

    pub(super) fn close_watch(&mut self, watch: Option<Watch>) {
        if let Some(watch) = watch.filter(Watch::has_advisors) {
            watch.close(self.supervision.get_or_insert_default());
        }
    }

    /// The user's messages from number `from` on, for a model.
    pub(super) fn said(&self, from: usize) -> String {
        self.messages[from..].iter().map(|message| format!("The user says: {message}")).collect::<Vec<_>>().join("\n\n")
    }

    /// Whether there is work, and all of it is in the user's folder.
    pub fn is_applied(&self) -> bool {
        !self.applied.is_empty() && self.kept.is_empty()
    }

    /// Whether it has work that the folder lacks, though it is done.
    pub fn is_withheld(&self) -> bool {
        self.status == Status::Done && !self.kept.is_empty()
    }

    /// Whether all of the work passed the gates and is in the user's folder.
    pub fn is_delivered(&self) -> bool {
        self.is_applied() && self.passed_on.is_some()
    }

    pub fn files(&self) -> Vec<String> {
        self.patches().flat_map(|patch| patch.changes.keys().cloned()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Records why the job cannot go on.
    pub fn end_with(&mut self, error: &Error) {
        self.status = error.status();
        self.cause = Some(error.kind);
        self.next.clone_from(&error.hint);
        self.course.has_a_lapse |= error.kind == Kind::Lapse;
        match error.kind {
            Kind::NeedsUser | Kind::Clash | Kind::Blocked => self.question = Some(error.message.clone()),
            Kind::Stopped => {}
            _ => self.notes.insert(0, error.message.clone()),
        }
    }

    /// The usual next step in this state.
    pub(super) fn advice(&self) -> Option<String> {
        let id = &self.id;
        let has_work = !self.kept.is_empty();
        Some(match self.status {
            Status::Queued if self.terms.batch == Some(STANDING) => {
                "`piecework q work` does the queue's jobs.".to_owned()
            }
            Status::Queued if self.terms.batch.is_some() => {
                "`piecework batch FILE --resume` goes on with its batch.".to_owned()
            }
            Status::Queued | Status::Running => {
                format!("`piecework show {id}` follows it, and `piecework stop {id}` ends it.")
            }
            Status::Done if has_work => {
                format!("`piecework diff {id}` shows the work, and `piecework apply {id}` applies it.")
            }
            Status::Done => return None,
            Status::NeedsUser => format!("Answer with `piecework resume {id} \"…\"`."),
            _ if has_work => {
                format!("`piecework diff {id}` shows the work so far, and `piecework resume {id} [MESSAGE]` goes on.")
            }
            _ => format!("`piecework resume {id} [MESSAGE]` tries again."),
        })
    }
}
