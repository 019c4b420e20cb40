//! A job's way through its cards: which there are, which are finished, and the checks that models have added.

use serde::{Deserialize, Serialize};

use crate::card::{Card, Mode};
use crate::gate::Standard;
use crate::receipt::Evidence;
use crate::workspace::{Digest, Patch};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// In the order to do them. Empty where the job's own card is the only one.
    pub cards: Vec<Card>,
    /// Who wrote them, unless the user did.
    pub planner: Option<String>,
    /// The cards before the present one. The last card stays the present one.
    pub finished: Vec<Finished>,
    /// What every attempt starts from: the work of those cards, and the examiner's tests.
    pub floor: Patch,
    pub exams: Vec<Exam>,
    /// Commands that confirmed a reviewer's findings.
    pub repros: Vec<String>,
    /// What the judge and the reviewer have said of the present card's results, so that none is looked at twice.
    pub reviews: Vec<Reviewed>,
    /// A planner, examiner or reviewer gave something that could not be used, or workers kept failing a test.
    pub has_a_lapse: bool,
    /// How many attempts there had been when a result last passed.
    pub passed_at: usize,
    /// What the jobs that a queued one needs have come to.
    pub received: String,
    /// Checks of other jobs that its work has broken, and that must pass from now on.
    pub neighbours: Vec<String>,
    /// Why its work did not fit the folder, until a worker has been told.
    pub clash: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    /// `None` for a card that changed nothing.
    pub evidence: Option<Evidence>,
    /// What it passed on.
    pub base: Digest,
    pub summary: String,
    pub notes: Vec<String>,
}

/// Tells one result from another: the patch, and the answer where that is what the card asks for.
pub type Fingerprint = (Digest, Option<Digest>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reviewed {
    #[serde(default)]
    pub gate: String,
    pub result: Fingerprint,
    /// `None` for a rejection.
    pub evidence: Option<Evidence>,
    pub detail: String,
    pub output: Option<String>,
    pub notes: Vec<String>,
}

/// An examiner's turn at a card. It has no commands where nothing came of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exam {
    /// The card's place in the order.
    pub card: usize,
    pub by: String,
    pub commands: Vec<String>,
    pub files: Vec<String>,
    /// For the receipt.
    pub note: Option<String>,
    /// How many of the user's messages it has seen.
    pub messages: usize,
    pub has_looked_again: bool,
    /// The attempt whose failure made it correct its tests.
    pub corrected_at: Option<usize>,
}

impl Course {
    pub fn is_at_last_card(&self) -> bool {
        self.finished.len() + 1 >= self.cards.len()
    }

    /// Every card, with the rules of the user's `request` and the examiner's commands.
    fn all_cards(&self, request: &Card) -> Vec<Card> {
        let mut cards = request.parts(&self.cards);
        self.exams.iter().for_each(|exam| cards[exam.card].acceptance_tests.extend(exam.commands.iter().cloned()));
        cards
    }

    pub fn card(&self, request: &Card) -> Card {
        self.all_cards(request).swap_remove(self.finished.len())
    }

    /// The present card as it was written.
    pub fn unexamined(&self, request: &Card) -> Card {
        request.parts(&self.cards).swap_remove(self.finished.len())
    }

    /// The latest for the present card.
    pub fn exam(&self) -> Option<&Exam> {
        self.exams.last().filter(|exam| exam.card == self.finished.len())
    }

    /// The part of `patch` that examiners wrote.
    pub fn exam_files(&self, patch: &Patch) -> Patch {
        patch.filtered(|path| self.exams.iter().any(|exam| exam.files.iter().any(|file| file == path)))
    }

    /// What the present card's results are held to. The checks of earlier cards must go on passing.
    pub fn standard(&self, request: &Card) -> Standard {
        let cards = &self.all_cards(request)[..=self.finished.len()];
        let (present, earlier) = cards.split_last().expect("the range holds the present card");
        let acceptance_tests = present.acceptance_tests.clone();
        let earlier = earlier.iter().filter(|card| card.mode() != Mode::Read);
        Standard {
            card: Card { acceptance_tests, mode: present.mode, ..Card::joined(cards) },
            guards: earlier.flat_map(|card| &card.acceptance_tests).chain(&self.neighbours).cloned().collect(),
            repros: self.repros.clone(),
            exam: self.exam_files(&self.floor),
            floor: self.floor.clone(),
            is_prose: false,
        }
    }

    /// What `patch` is held to as the whole of the job's work.
    pub fn whole_standard(&self, request: &Card, patch: &Patch) -> Standard {
        let exam = self.exam_files(patch);
        Standard {
            card: Card::joined(&self.all_cards(request)),
            guards: self.neighbours.clone(),
            repros: self.repros.clone(),
            floor: exam.clone(),
            is_prose: false,
            exam,
        }
    }

    /// The user has the last word on what a judge, a reviewer or another job's check found.
    pub fn overrule_reviews(&mut self) {
        (self.repros, self.reviews, self.neighbours) = Default::default();
    }

    /// Goes on with all cards as one, for work that no single card covers: a further request, or a conflict.
    pub fn join_cards(&mut self, request: &Card) {
        if self.cards.len() > 1 {
            self.cards = vec![Card::joined(&request.parts(&self.cards))];
            self.floor = self.exam_files(&self.floor);
            self.exams.iter_mut().for_each(|exam| exam.card = 0);
            self.finished.clear();
        }
    }

    /// The base on which the checks last saw the work of the finished cards.
    pub fn checked_on(&self) -> Option<Digest> {
        self.finished.iter().rfind(|finished| finished.evidence.is_some()).map(|finished| finished.base)
    }

    /// A change is as well proven as the weakest of its parts. `present` is `None` if that card changed nothing.
    pub fn grade(&self, present: Option<Evidence>) -> Option<Evidence> {
        self.finished.iter().filter_map(|finished| finished.evidence).chain(present).min()
    }
}

/// For the worker of a card that needs that answer.
pub fn earlier_answer(goal: &str, answer: &str) -> String {
    format!("\n\nAn earlier card asked: {goal}\nIts answer: {answer}")
}
