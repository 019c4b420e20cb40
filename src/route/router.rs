//! What the ledger says of a team, for one card.

use super::Team;
use super::costs::Costs;
use super::lessons::{Lesson, Stage, Trust};
use super::odds::Odds;
use super::search::{Forecast, Search};
use crate::card::Card;
use crate::config::Api;
use crate::cost::Price;
use crate::error::{Error, Result};
use crate::ledger::{Ledger, Proof};
use crate::worker::Worker;

/// How many attempts are planned at once.
const HORIZON: usize = 3;
/// The share of an attempt's cost that writing its tests is assumed to take, until the ledger knows.
const EXAM_SHARE: f64 = 0.4;

pub struct Router<'a> {
    pub team: &'a Team,
    ledger: &'a Ledger,
    odds: Odds,
    pub(super) costs: Costs,
    pub(super) trusts: [Trust; 4],
}

impl<'a> Router<'a> {
    pub fn learn(team: &'a Team, card: &Card, ledger: &'a Ledger) -> Result<Self> {
        let names: Vec<_> = team.workers.iter().map(|worker| worker.model.name.as_str()).collect();
        let kind = card.kind();
        let difficulty = card.difficulty();
        let mut past = Vec::new();
        for name in &names {
            past.extend(ledger.past_attempts(name, &kind)?);
        }
        let trusts = Proof::ALL.map(|proof| Trust::in_check(proof, &past));
        let lessons = Lesson::all(&past, &names, &trusts);
        let listed: Vec<_> = team.workers.iter().map(listed_cost).collect();
        Ok(Self {
            odds: Odds::learn(names.len(), &lessons, difficulty),
            costs: Costs::learn(&listed, Price::assumed().of_an_attempt(), &lessons, difficulty),
            team,
            ledger,
            trusts,
        })
    }

    /// Who should take the next `attempts`, after those who have `failed`. Empty when no step is worth taking.
    pub(super) fn plan(&self, proof: Proof, failed: &[usize], barred: &[usize], attempts: usize) -> Vec<usize> {
        let resting = (0..self.team.workers.len()).filter(|worker| self.team.workers[*worker].rest().is_some());
        let barred = &Vec::from_iter(barred.iter().copied().chain(resting));
        if self.team.is_in_order {
            return self.plan_in_order(failed, barred, attempts);
        }
        let length = attempts.min(HORIZON);
        if proof != Proof::Missing {
            return self.search(proof, failed, barred).cheapest(length);
        }
        // No check would catch a weaker worker's mistake, whenever it was made.
        match self.strongest() {
            Some(worker) if !barred.contains(&worker) => vec![worker; length],
            _ => Vec::new(),
        }
    }

    /// A crew's specialist takes every attempt but the last, and a job's only one.
    fn plan_in_order(&self, failed: &[usize], barred: &[usize], attempts: usize) -> Vec<usize> {
        let last_worker = self.team.workers.len() - 1;
        let has_one_attempt = attempts == 1 && failed.is_empty();
        let mut steps = Vec::new();
        for attempt in 1..=attempts.min(HORIZON + 1) {
            let worker = if attempt == attempts && !has_one_attempt { last_worker } else { 0 };
            if !barred.contains(&worker) {
                steps.push(worker);
            }
        }
        if steps.is_empty() && attempts > 0 && !barred.contains(&last_worker) {
            steps.push(last_worker);
        }
        steps
    }

    /// The ladder of a new job.
    pub(super) fn first_plan(&self, proof: Proof, retries: u32) -> Result<Vec<usize>> {
        let ladder = self.plan(proof, &[], &[], retries as usize + 1);
        if !ladder.is_empty() {
            return Ok(ladder);
        }
        let problem = "The only worker is the tiny embedded model, and no failing check would catch its mistakes.";
        let hint = "Run again with a `--check` that fails now, or get a real worker: `piecework agents` says how.";
        Err(self.team.rest().unwrap_or_else(|| Error::needs_user(problem).hint(hint)))
    }

    pub(super) fn forecast(&self, proof: Proof, ladder: &[usize]) -> Forecast {
        self.search(proof, &[], &[]).forecast(ladder)
    }

    /// The worker that is most likely to get it right at the first go. The embedded model is never trusted with that,
    /// and one that is out of quota is passed over.
    pub(super) fn strongest(&self) -> Option<usize> {
        let skill = |worker: &usize| self.odds.skill(*worker, Stage::First);
        let real = (0..self.team.workers.len()).filter(|worker| self.team.workers[*worker].model.api != Api::Embedded);
        let real = real.filter(|worker| self.team.workers[*worker].rest().is_none());
        real.max_by(|a, b| skill(a).total_cmp(&skill(b)))
    }

    /// Who writes tests for a card that has no failing check, if anyone should.
    pub fn examiner(&self, retries: u32) -> Result<Option<&'a Worker>> {
        let Some(strongest) = self.strongest().filter(|_| self.team.is_made_up) else {
            return Ok(self.team.examiner.as_ref());
        };
        let examiner = &self.team.workers[strongest];
        let alone = self.forecast(Proof::Missing, &[strongest]);
        let ladder = self.forecast(Proof::Examined, &self.first_plan(Proof::Examined, retries)?);
        let exam = self.exam_dollars(examiner)?.unwrap_or_default() + EXAM_SHARE * (alone.total - alone.dollars);
        let is_cheaper = (exam + ladder.total) / ladder.chance < alone.total / alone.chance;
        let starts_cheap = ladder.steps[0].worker != strongest;
        Ok((is_cheaper && starts_cheap && examiner.model.calls_tools()).then_some(examiner))
    }

    /// `None` when the examiner's price is unknown.
    pub(super) fn exam_dollars(&self, examiner: &Worker) -> Result<Option<f64>> {
        let place = self.team.workers.iter().position(|worker| worker.model.name == examiner.model.name);
        let listed = listed_cost(examiner);
        let attempt = place.map(|worker| self.costs.dollars(worker, Stage::First)).or(listed);
        Ok(self.ledger.examiner_cost(&examiner.model.name)?.or(attempt.map(|dollars| dollars * EXAM_SHARE)))
    }

    fn search<'s>(&'s self, proof: Proof, failed: &'s [usize], barred: &'s [usize]) -> Search<'s> {
        let leak = if proof == Proof::Missing { 1.0 } else { self.trusts[proof as usize].leak };
        Search { odds: &self.odds, costs: &self.costs, leak, failed, barred }
    }
}

/// What a typical attempt costs at a worker's price, where that is known.
fn listed_cost(worker: &Worker) -> Option<f64> {
    worker.model.spec.price.as_ref().map(Price::of_an_attempt)
}
