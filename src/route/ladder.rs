//! One card's climb: the planned steps, and a new plan when a worker drops out or the steps run out.

use super::Router;
use crate::config::Api;
use crate::error::Result;
use crate::ledger::Proof;
use crate::worker::Worker;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Retry,
    Climb,
    Person,
}

pub struct Ladder<'r, 'a> {
    router: &'r Router<'a>,
    proof: Proof,
    /// The worker whose turn it is, and those who are to follow.
    steps: Vec<usize>,
    failed: Vec<usize>,
    /// Workers that have no more ideas.
    barred: Vec<usize>,
    retries_left: u32,
}

impl<'r, 'a> Ladder<'r, 'a> {
    /// `origin` is that of a conversation to continue, whose worker then comes first.
    pub fn new(router: &'r Router<'a>, proof: Proof, retries: u32, origin: Option<&str>) -> Result<Self> {
        let is_fit =
            |worker: &Worker| worker.rest().is_none() && (proof != Proof::Missing || worker.model.api != Api::Embedded);
        let mut workers = router.team.workers.iter();
        let continued = workers.position(|worker| is_fit(worker) && origin == Some(&worker.model.origin()));
        let steps = continued.map_or_else(|| router.first_plan(proof, retries), |worker| Ok(vec![worker]))?;
        Ok(Self { router, proof, steps, failed: Vec::new(), barred: Vec::new(), retries_left: retries })
    }

    pub fn worker(&self) -> &'a Worker {
        &self.router.team.workers[self.steps[0]]
    }

    pub fn describe(&self) -> String {
        let describe = |turns: &[usize]| {
            let name = &self.router.team.workers[turns[0]].model.name;
            if turns.len() == 1 { name.clone() } else { format!("{name} up to {} times", turns.len()) }
        };
        self.steps.chunk_by(|a, b| a == b).map(describe).collect::<Vec<_>>().join(", then ")
    }

    /// Whether it has ended with attempts left, because none was likely enough to help.
    pub fn has_given_up(&self) -> bool {
        self.retries_left > 0 && self.barred.is_empty()
    }

    /// Whether it has ended with attempts left that a worker might have taken, had it any quota.
    pub fn is_held_up(&self) -> bool {
        let is_waiting = |(place, worker): (usize, &Worker)| worker.rest().is_some() && !self.barred.contains(&place);
        self.retries_left > 0 && self.router.team.workers.iter().enumerate().any(is_waiting)
    }

    /// Whether another worker could take the present attempt.
    pub fn has_fallback(&self) -> bool {
        let excluded = [&self.barred[..], &self.steps[..1]].concat();
        let is_candidate = |(index, worker): (usize, &Worker)| {
            !excluded.contains(&index) && worker.rest().is_none() && worker.model.api != Api::Embedded
        };
        self.router.team.workers.iter().enumerate().any(is_candidate)
    }

    /// Gives the present attempt to another, which is no retry and no failure. Returns whether there is one.
    pub fn pass_over_resting(&mut self) -> bool {
        self.steps = self.router.plan(self.proof, &self.failed, &self.barred, self.retries_left as usize + 1);
        !self.steps.is_empty()
    }

    /// `is_stale` says that the attempt changed nothing or repeated an earlier patch, so its worker has no more ideas.
    pub fn after_failure(&mut self, is_stale: bool) -> Next {
        let worker = self.steps.remove(0);
        self.failed.push(worker);
        if is_stale {
            self.barred.push(worker);
        }
        if self.steps.is_empty() || is_stale && self.steps[0] == worker || self.worker().rest().is_some() {
            self.steps = self.router.plan(self.proof, &self.failed, &self.barred, self.retries_left as usize);
        }
        let Some(&next) = self.steps.first() else { return Next::Person };
        self.retries_left -= 1;
        if next == worker { Next::Retry } else { Next::Climb }
    }
}
