//! The workers of a job, and the roles around them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Talk;
use crate::card::Mode;
use crate::config::{Api, Lineage, Waking, get_stale_prices_warning};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::receipt::Evidence;
use crate::supervise::Advisor;
use crate::worker::Worker;

/// Who the user asked for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub to: Option<String>,
    pub team: Option<String>,
    /// The sources that were found when there was no team, between spaces. A resumed job stays with their accounts.
    pub found: Option<String>,
    pub plan: bool,
    pub review: bool,
    /// The job is a question, and no role but that of answering is played.
    pub talk: Option<Talk>,
    /// In the `relay` team, the family of the agent that leads.
    pub lead: Option<String>,
}

#[derive(Default)]
pub struct Team {
    /// The user's guess, weakest first.
    pub workers: Vec<Worker>,
    pub mode: Option<Mode>,
    /// Who may plan, cheapest first. Empty unless the job is to be planned.
    pub planners: Vec<Worker>,
    pub examiner: Option<Worker>,
    /// Who may review, best first. `None` unless the job is to be reviewed.
    pub reviewers: Option<Vec<Worker>>,
    pub has_named_reviewer: bool,
    pub advisors: Vec<Advisor>,
    pub waking: Waking,
    pub judge: Option<Worker>,
    /// No config names it, so its strongest worker is also its examiner, and the judge of what is not proven.
    pub is_made_up: bool,
    pub dispatcher: Option<Worker>,
    /// For each kind of work that has a specialist of its own.
    pub crews: BTreeMap<String, Self>,
    /// It is a crew: the first worker takes every attempt but the last.
    pub is_in_order: bool,
}

impl Team {
    /// By the team's order. The embedded model can only rewrite a file.
    pub fn strongest(&self) -> Option<&Worker> {
        at_hand(self.workers.iter().rev().filter(|worker| worker.model.api != Api::Embedded))
    }

    /// Who judges a result that has earned this much.
    pub fn judge_of(&self, evidence: Evidence) -> Option<&Worker> {
        self.judge.as_ref().or(self.strongest().filter(|_| self.is_made_up && evidence != Evidence::Proven))
    }

    pub fn planner(&self) -> Option<&Worker> {
        at_hand(self.planners.iter())
    }

    pub fn plans(&self) -> bool {
        !self.planners.is_empty()
    }

    /// The best reviewer that is known to be of another family than `author`, or else the one that the user named.
    pub fn reviewer(&self, author: &Lineage) -> Option<&Worker> {
        let reviewers = self.reviewers.iter().flatten();
        let is_akin = |reviewer: &&Worker| reviewer.model.lineage.is_same_family(author);
        at_hand(reviewers.clone().filter(|reviewer| is_akin(reviewer) == Some(false)))
            .or_else(|| at_hand(reviewers.filter(|reviewer| self.has_named_reviewer || is_akin(reviewer).is_none())))
    }

    /// Sends to rest those whom the ledger shows to be out of quota. Returns how many rest.
    pub fn note_quota(&self, ledger: &Ledger) -> Result<usize> {
        let members = self.all_workers().chain(&self.planners).chain(self.reviewers.iter().flatten());
        members.clone().try_for_each(|worker| worker.note_quota(ledger))?;
        for worker in members.clone() {
            members.clone().for_each(|other| other.inherit_source_failure(worker));
        }
        Ok(members.filter(|worker| worker.rest().is_some()).count())
    }

    pub fn all_workers(&self) -> impl Iterator<Item = &Worker> + Clone {
        self.workers.iter().chain(self.crews.values().flat_map(|crew| &crew.workers))
    }

    /// Why each source that rests does, if any does.
    pub fn rest(&self) -> Option<Error> {
        let mut rests: Vec<_> =
            self.all_workers().filter_map(|worker| Some((worker.model.source_name(), worker.rest()?))).collect();
        // Only the worker that was refused has the provider's own words, which are the longest.
        rests.sort_by_key(|(source, rest)| (*source, std::cmp::Reverse(rest.message.len())));
        rests.dedup_by_key(|(source, _)| *source);
        let rests = rests.into_iter().map(|(_, rest)| rest);
        rests.reduce(|all, next| Error { message: format!("{all}; {next}"), ..all })
    }

    /// Who works, and which account pays: a line for each role.
    pub fn describe(&self) -> Vec<String> {
        let reviewers = distinct(self.workers.iter().filter_map(|worker| self.reviewer(&worker.model.lineage)));
        let specialists = distinct(self.crews.values().map(|crew| &crew.workers[0]));
        let roles = [
            ("Workers", Vec::from_iter(&self.workers)),
            ("Dispatcher", Vec::from_iter(&self.dispatcher)),
            ("Specialists", specialists),
            ("Planner", Vec::from_iter(self.planner())),
            ("Examiner", Vec::from_iter(&self.examiner)),
            ("Advisors", self.advisors.iter().map(|advisor| &advisor.worker).collect()),
            ("Judge", Vec::from_iter(&self.judge)),
            ("Reviewer", reviewers),
        ];
        let played = roles.iter().filter(|(_, workers)| !workers.is_empty());
        let lines = played.map(|(role, workers)| format!("{role}: {}", with_payers(workers)));
        let has_built_in_prices =
            roles.iter().flat_map(|(_, workers)| workers).any(|worker| worker.model.has_built_in_price);
        lines.chain(has_built_in_prices.then(get_stale_prices_warning).flatten()).collect()
    }
}

/// Each once, in the order of their names.
fn distinct<'a>(workers: impl Iterator<Item = &'a Worker>) -> Vec<&'a Worker> {
    let by_name: BTreeMap<_, _> = workers.map(|worker| (&worker.model.name, worker)).collect();
    by_name.into_values().collect()
}

/// The first that has quota, or else the first, who then says when it will.
fn at_hand<'a>(workers: impl Iterator<Item = &'a Worker>) -> Option<&'a Worker> {
    workers.min_by_key(|worker| worker.rest().is_some())
}

pub fn with_payers(workers: &[&Worker]) -> String {
    let groups = workers.chunk_by(|a, b| a.payer() == b.payer()).map(|group| {
        let names: Vec<_> = group.iter().map(|worker| worker.model.name.as_str()).collect();
        format!("{} ({})", names.join(", "), group[0].payer())
    });
    groups.collect::<Vec<_>>().join(", ")
}
