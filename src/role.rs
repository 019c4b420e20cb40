//! The parts that a model can play, and what each is told.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::card::Mode;
use crate::prompt::fill;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Worker,
    Planner,
    Examiner,
    Reviewer,
    Advisor,
    Delivery,
    Panelist,
    Dispatcher,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Planner => "planner",
            Self::Examiner => "examiner",
            Self::Reviewer => "reviewer",
            Self::Advisor => "advisor",
            Self::Delivery => "delivery",
            Self::Panelist => "panelist",
            Self::Dispatcher => "dispatcher",
        }
    }

    /// The part of the system prompt that the user may replace.
    pub fn prompt(self) -> &'static str {
        match self {
            Self::Worker => include_str!("../prompts/worker.md"),
            Self::Planner => include_str!("../prompts/planner.md"),
            Self::Examiner => include_str!("../prompts/examiner.md"),
            Self::Reviewer => include_str!("../prompts/reviewer.md"),
            Self::Advisor => include_str!("../prompts/advisor.md"),
            Self::Delivery => include_str!("../prompts/delivery.md"),
            Self::Panelist => include_str!("../prompts/panelist.md"),
            Self::Dispatcher => include_str!("../prompts/dispatcher.md"),
        }
        .trim()
    }
}

/// How a role's commands run.
#[derive(Clone, Copy, Default)]
pub struct Commands {
    pub has_network: bool,
    /// We run them, and not a vendor's agent, so we can install dependencies in between.
    pub are_ours: bool,
}

/// The user's own prompts.
pub struct Prompts(pub BTreeMap<Role, String>);

impl Prompts {
    /// The role's prompt, and what the code relies on: its rights, and the form of its answer.
    pub fn system(&self, role: Role, mode: Mode, commands: Commands) -> String {
        let terms = match (role, mode) {
            (Role::Worker, Mode::Read) | (Role::Panelist, _) => include_str!("../prompts/rights-read.md"),
            (Role::Worker, Mode::Edit) => include_str!("../prompts/rights-edit.md"),
            (Role::Worker, Mode::Write) => include_str!("../prompts/rights-write.md"),
            (Role::Planner, _) => include_str!("../prompts/planner-answer.md"),
            (Role::Examiner, _) => include_str!("../prompts/examiner-answer.md"),
            (Role::Reviewer, _) => include_str!("../prompts/reviewer-answer.md"),
            (Role::Advisor, _) => include_str!("../prompts/advisor-answer.md"),
            (Role::Dispatcher, _) => include_str!("../prompts/dispatcher-answer.md"),
            (Role::Delivery, _) => include_str!("../prompts/delivery-answer.md"),
        };
        let network = if commands.has_network { "the network" } else { "no network" };
        let installed = if commands.are_ours { "before your next command" } else { "before the checks" };
        let prompt = self.0.get(&role).map_or(role.prompt(), |own| own.trim());
        format!("{prompt}\n\n{}", fill(terms, &[("network", network), ("installed", installed)]))
    }
}
