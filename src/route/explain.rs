//! A route with its reasons, for a person or a lead agent.

use serde::Serialize;

use super::Router;
use super::search::Step;
use crate::card::{Card, Mode};
use crate::cost::percent;
use crate::error::Result;
use crate::ledger::Proof;
use crate::worker::Worker;

/// At or below this, telling a worker takes about as long as making the change.
const TRIVIAL: u8 = 1;
const TOO_BIG: u8 = 8;

/// A cost is `None` where a price is unknown.
#[derive(Serialize)]
pub struct Route {
    pub kind: String,
    pub difficulty: u8,
    pub examiner: Option<String>,
    pub ladder: Vec<Rung>,
    /// With escalation.
    pub chance: f64,
    /// Of the examiner and the workers.
    pub expected_cost_usd: Option<f64>,
    /// One attempt by the strongest worker, to compare with.
    pub strongest: Option<Rung>,
    pub why: Vec<String>,
    pub advice: Option<Advice>,
}

#[derive(Serialize)]
pub struct Rung {
    pub worker: String,
    /// If it comes to this step.
    pub chance: f64,
    pub cost_usd: Option<f64>,
    /// How many of the worker's attempts the figures rest on.
    pub attempts_seen: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    Split,
    DoItYourself,
}

impl Router<'_> {
    /// Runs nothing, so it takes the card's acceptance checks to be failing.
    pub fn explain(&self, card: &Card, retries: u32) -> Result<Route> {
        let (proof, examiner) = self.expected_proof(card, retries)?;
        let forecast = self.forecast(proof, &self.first_plan(proof, retries)?);
        let ladder: Vec<_> = forecast.steps.iter().map(|step| self.rung(step)).collect();
        let exam = examiner.map_or(Ok(Some(0.0)), |examiner| self.exam_dollars(examiner))?;
        let is_priced = ladder.iter().all(|rung| rung.cost_usd.is_some())
            && examiner.is_none_or(|examiner| examiner.model.spec.price.is_some());
        let difficulty = card.difficulty();
        Ok(Route {
            kind: card.kind(),
            examiner: examiner.map(|examiner| examiner.model.name.clone()),
            chance: rounded(forecast.chance, 3),
            expected_cost_usd: exam.filter(|_| is_priced).map(|exam| rounded(exam + forecast.dollars, 6)),
            strongest: self.strongest().map(|worker| self.rung(&self.forecast(proof, &[worker]).steps[0])),
            why: self.reasons(card, proof, forecast.steps[0].worker),
            advice: advice(difficulty, forecast.chance),
            difficulty,
            ladder,
        })
    }

    /// Where the card's failing check will come from, and the examiner if that is who writes it.
    fn expected_proof(&self, card: &Card, retries: u32) -> Result<(Proof, Option<&Worker>)> {
        if card.mode() == Mode::Read {
            Ok((Proof::Missing, None))
        } else if !card.acceptance_tests.is_empty() {
            Ok((Proof::Given, None))
        } else if self.team.plans() {
            Ok((Proof::Planned, None))
        } else {
            let examiner = self.examiner(retries)?;
            Ok((if examiner.is_some() { Proof::Examined } else { Proof::Missing }, examiner))
        }
    }

    fn rung(&self, step: &Step) -> Rung {
        let model = &self.team.workers[step.worker].model;
        Rung {
            worker: model.name.clone(),
            chance: rounded(step.chance, 3),
            cost_usd: model.spec.price.as_ref().map(|_| rounded(step.dollars, 6)),
            attempts_seen: self.costs.seen[step.worker] as u32,
        }
    }

    fn reasons(&self, card: &Card, proof: Proof, first: usize) -> Vec<String> {
        let mut reasons = Vec::new();
        if self.team.is_in_order {
            reasons.push("This kind of work has a specialist, who starts.".to_owned());
        } else {
            reasons.push(about_the_check(card, proof).to_owned());
            reasons.extend(self.about_the_start(proof, first).map(str::to_owned));
        }

        let leak = self.trusts[proof as usize].leak;
        if proof != Proof::Missing && leak >= 0.005 {
            let missed = percent(leak);
            reasons.push(format!(
                "You have overruled or undone what such checks passed, so they are taken to miss {missed} of mistakes."
            ));
        }
        reasons.push(about_the_difficulty(card));
        reasons.push(match self.costs.seen.iter().sum::<usize>() {
            0 => {
                "No attempt by this team is in the ledger, so the figures are guesses from its order and prices.".into()
            }
            seen => format!("The figures rest on the attempts by this team that are in the ledger: {seen}."),
        });
        reasons
    }

    fn about_the_start(&self, proof: Proof, first: usize) -> Option<&'static str> {
        if proof == Proof::Missing || self.team.workers.len() == 1 {
            None
        } else if Some(first) == self.strongest() {
            Some("No cheaper start is about as likely to succeed and costs less.")
        } else {
            Some("Of the ladders that are about as likely to succeed as the strongest worker, this may cost least.")
        }
    }
}

fn about_the_check(card: &Card, proof: Proof) -> &'static str {
    match proof {
        Proof::Given => "This assumes that a check fails now, and so would catch a mistake.",
        Proof::Planned => "This assumes that the planner writes a check that fails now. Its cost comes on top.",
        Proof::Examined => "No check was given, so the examiner writes tests first.",
        Proof::Missing if card.mode() == Mode::Read => "No check can judge an answer, so the strongest worker starts.",
        Proof::Missing => {
            "No check would catch a mistake, so the strongest worker starts. Give a `--check` that fails now."
        }
    }
}

fn about_the_difficulty(card: &Card) -> String {
    if let Some(given) = card.difficulty {
        return format!("The difficulty of {given} was given.");
    }
    let points = card.points().map(|(name, points)| match points {
        Some(points) => format!("{name} {points}"),
        None => format!("{name} 1 (assumed)"),
    });
    format!("The difficulty is the sum of these points, which flags of the same names set: {}.", points.join(", "))
}

fn advice(difficulty: u8, chance: f64) -> Option<Advice> {
    match difficulty {
        ..=TRIVIAL => Some(Advice::DoItYourself),
        TOO_BIG.. => Some(Advice::Split),
        _ => (difficulty > 5 && chance < 0.5).then_some(Advice::Split),
    }
}

fn rounded(value: f64, digits: i32) -> f64 {
    (value * 10f64.powi(digits)).round() / 10f64.powi(digits)
}
