//! What past attempts are worth as evidence: how likely each result was right, and how far each kind of check holds.

use crate::ledger::{Opinion, Past, Proof};
use crate::receipt::Evidence;

/// How many results it takes to move the trust in a kind of check halfway.
const TRUST_INERTIA: f64 = 10.0;
/// People say so more often when a result is wrong, so their silence counts a little in the check's favour.
const SILENCE: f64 = 0.2;
/// How many wrong results a check is assumed to have caught before the ledger began.
const CAUGHT_BEFORE: f64 = 20.0;

/// How likely a result that was undone is right, and how much that says. People also undo for reasons of their own.
const UNDONE: (f64, f64) = (0.3, 0.5);

/// One attempt.
pub struct Lesson {
    pub worker: usize,
    /// Who had failed the card before, in order. `None` is a worker of another team.
    pub after: Vec<Option<usize>>,
    pub is_same_kind: bool,
    pub difficulty: u8,
    /// How likely its result was right, and how many sure verdicts that is worth.
    pub right: f64,
    pub weight: f64,
    pub age: u32,
    pub dollars: Option<f64>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    First,
    /// After another worker has failed.
    Takeover,
    Retry,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::First, Self::Takeover, Self::Retry];

    pub fn of<T: PartialEq>(worker: T, previous: Option<T>) -> Self {
        previous.map_or(Self::First, |previous| if previous == worker { Self::Retry } else { Self::Takeover })
    }
}

impl Lesson {
    /// `team` names the workers, and `attempts` are in its order.
    pub fn all(attempts: &[Past], team: &[&str], trusts: &[Trust; 4]) -> Vec<Self> {
        let place = |name: &str| team.iter().position(|other| *other == name);
        let lesson = |past: &Past| {
            let (right, weight) = worth(past, &trusts[past.proof as usize]);
            Some(Self {
                worker: place(&past.worker)?,
                after: past.after.iter().map(|name| place(name)).collect(),
                is_same_kind: past.is_same_kind,
                difficulty: past.difficulty,
                right,
                weight,
                age: past.age,
                dollars: past.dollars,
                seconds: past.seconds,
            })
        };
        attempts.iter().filter_map(lesson).collect()
    }

    /// One worker's, out of lessons that are in the order of the team.
    pub fn of(lessons: &[Self], worker: usize) -> &[Self] {
        let [start, end] = [worker, worker + 1].map(|worker| lessons.partition_point(|lesson| lesson.worker < worker));
        &lessons[start..end]
    }

    pub fn stage(&self) -> Stage {
        Stage::of(Some(self.worker), self.after.last().copied())
    }

    /// Easy, middling and hard tasks are counted apart.
    pub fn is_about_as_hard_as(&self, difficulty: u8) -> bool {
        let band = |difficulty: u8| [4, 7].iter().filter(|from| difficulty >= **from).count();
        band(self.difficulty) == band(difficulty)
    }
}

/// How likely an attempt's result was right, and how much that says beside a check's verdict.
fn worth(past: &Past, trust: &Trust) -> (f64, f64) {
    // Where a pass says little, a failure must say as little, or such jobs would only ever count against a worker.
    let weight = if past.proof == Proof::Missing { 0.2 } else { 1.0 };
    match (past.opinion, past.grade) {
        (Some(Opinion::Undone), _) => UNDONE,
        (Some(opinion), _) => (f64::from(opinion == Opinion::Right), 2.0),
        (None, None) => (0.0, weight),
        (None, Some(Evidence::None)) => (0.0, 0.0),
        (None, Some(grade)) => ((usually_right(past.proof, grade) - trust.loss).max(0.0), weight),
    }
}

fn usually_right(proof: Proof, grade: Evidence) -> f64 {
    match grade {
        Evidence::Proven if proof == Proof::Given => 0.99,
        Evidence::Proven => 0.95,
        Evidence::Checked => 0.75,
        Evidence::Reviewed | Evidence::None => 0.7,
    }
}

/// How people have judged what one kind of check passed.
pub struct Trust {
    /// How much less often those results are right than their grade suggests.
    loss: f64,
    /// The share of wrong results that the check lets through, beyond the usual.
    pub leak: f64,
}

impl Trust {
    pub fn in_check(proof: Proof, attempts: &[Past]) -> Self {
        let mut passed = 0.0;
        let mut caught = CAUGHT_BEFORE;
        let mut surprise = 0.0;
        let mut heard = TRUST_INERTIA;
        for past in attempts.iter().filter(|past| past.proof == proof) {
            let Some(usual) = past.grade.map(|grade| usually_right(proof, grade)) else {
                caught += 1.0;
                continue;
            };
            let (right, weight) = match past.opinion {
                Some(Opinion::Right) => (1.0, 1.0),
                Some(Opinion::Wrong) => (0.0, 1.0),
                Some(Opinion::Undone) => UNDONE,
                None => (usual, SILENCE),
            };
            passed += 1.0;
            surprise += (usual - right) * weight;
            heard += weight;
        }
        let loss = (surprise / heard).max(0.0);
        Self { loss, leak: loss * passed / (loss * passed + caught) }
    }
}
