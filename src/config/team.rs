//! A team as the config names it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Catalog, Mistake, Specialists};
use crate::card::Mode;
use crate::error::Error;
use crate::input::suggest;

/// A built-in team: a cheap planner, a strong worker that runs nothing, and a reviewer.
pub const PIPELINE: &str = "pipeline";
/// A cheap worker, with a strong advisor on every turn and a strong judge.
pub const DUAL: &str = "dual";
/// Another agent leads, and other vendors work.
pub const RELAY: &str = "relay";
/// A dispatcher, a specialist for each kind of work and a judge, all in Ollama.
pub const LOCAL: &str = "local";
pub(super) const BUILT_IN_TEAMS: [&str; 4] = [PIPELINE, DUAL, RELAY, LOCAL];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Team {
    /// Who may do the work, weakest first, each as `SOURCE[:MODEL[:EFFORT]]`. Required.
    pub workers: Vec<String>,
    /// The rights of a worker whose card names none. Default: `write`.
    pub mode: Option<Mode>,
    /// Who turns a request into cards. Default: the first worker.
    pub planner: Option<String>,
    /// Who writes tests for a card that has no failing check. Default: nobody.
    pub examiner: Option<String>,
    /// Who reviews a result. Default: the last worker of another family than its author.
    pub reviewer: Option<String>,
    /// Who watches the worker: each a worker, or a table with `worker` and `angle`. Default: nobody.
    #[serde(default)]
    pub advisors: Vec<AdvisorSpec>,
    /// When advisors look. Default: `signals`.
    #[serde(default)]
    pub watch: Waking,
    /// Who judges whether a result is what was asked for. Default: nobody.
    pub delivery: Option<String>,
    /// Who picks the specialist for a card that has no `kind`. Default: nobody.
    pub dispatcher: Option<String>,
    /// Who takes each kind of work. Default: one of the workers.
    #[serde(default)]
    pub specialists: BTreeMap<String, String>,
    /// Whether every job is planned, as with `--plan`. Default: false.
    #[serde(default)]
    pub plan: bool,
    /// Whether every job is reviewed, as with `--review`. Default: false.
    #[serde(default)]
    pub review: bool,
}

impl Team {
    /// All who are named, for any role; roughly weakest first.
    pub fn members(&self) -> impl Iterator<Item = &String> {
        let advisors = self.advisors.iter().map(|advisor| advisor.parts().0);
        let judges = [&self.examiner, &self.reviewer, &self.delivery].into_iter().flatten();
        let small = self.dispatcher.iter().chain(self.specialists.values());
        small.chain(&self.planner).chain(&self.workers).chain(advisors).chain(judges)
    }

    pub(super) fn validate(&self, catalog: &Catalog, specialists: &Specialists) -> Result<(), Mistake> {
        if self.workers.is_empty() {
            let error = Error::usage("a team has no workers").hint("List some, as in `workers = [\"deepseek\"]`.");
            return Err(("workers".to_owned(), error));
        }
        if let Some(kind) = self.specialists.keys().find(|kind| !specialists.contains_key(*kind)) {
            let hint = suggest(kind, specialists.keys().map(String::as_str));
            return Err((kind.clone(), Error::usage(format!("there is no specialist `{kind}`")).hint(hint)));
        }
        for worker in self.members() {
            catalog.parse(worker).map_err(|error| (worker.clone(), error))?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "an advisor is a worker, or { worker = \"…\", angle = \"…\" }")]
pub enum AdvisorSpec {
    Plain(String),
    Angled {
        /// Who advises. Required.
        worker: String,
        /// What it is to look for. Default: anything that goes wrong.
        angle: Option<String>,
    },
}

impl AdvisorSpec {
    /// The worker, and what it is to look for.
    pub fn parts(&self) -> (&String, Option<&String>) {
        match self {
            Self::Plain(worker) => (worker, None),
            Self::Angled { worker, angle } => (worker, angle.as_ref()),
        }
    }
}

/// When advisors look.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Waking {
    #[default]
    Signals,
    EveryTurn,
    OnRequest,
}
