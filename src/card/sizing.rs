//! A task's difficulty, from five questions that are worth up to two points each.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Card, split};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Sizing {
    /// How many files will change
    #[arg(long, value_name = "N")]
    pub files: Option<u32>,
    /// How many modules those are in
    #[arg(long, value_name = "N")]
    pub modules: Option<u32>,
    /// How clear the goal is
    #[arg(long)]
    pub clarity: Option<Clarity>,
    /// How much a mistake would break
    #[arg(long)]
    pub risk: Option<Risk>,
    /// How much has to be designed
    #[arg(long)]
    pub design: Option<Design>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Clarity {
    Clear,
    Partial,
    Vague,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    Medium,
    High,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Design {
    None,
    Some,
    New,
}

impl Sizing {
    pub fn or(self, other: Self) -> Self {
        Self {
            files: self.files.or(other.files),
            modules: self.modules.or(other.modules),
            clarity: self.clarity.or(other.clarity),
            risk: self.risk.or(other.risk),
            design: self.design.or(other.design),
        }
    }
}

impl Card {
    /// The points of each question, where the card answers it or shows the answer.
    pub fn points(&self) -> [(&'static str, Option<u8>); 5] {
        let Sizing { files, modules, clarity, risk, design } = self.sizing;
        let listed = |count: usize| (count > 0).then_some(count as u32);
        let files = files.or(listed(self.files.len()));
        let folders: BTreeSet<_> = self.files.iter().map(|file| split(file).0).collect();
        let modules = modules.or(listed(folders.len())).or(files.filter(|files| *files <= 1));
        let clarity = clarity.or((!self.acceptance_tests.is_empty()).then_some(Clarity::Clear));
        [
            ("files", files.map(|count| u8::from(count >= 2) + u8::from(count >= 5))),
            ("modules", modules.map(|count| u8::from(count >= 2) + u8::from(count >= 3))),
            ("clarity", clarity.map(|answer| answer as u8)),
            ("risk", risk.map(|answer| answer as u8)),
            ("design", design.map(|answer| answer as u8)),
        ]
    }

    /// From 0 to 10. A question with no answer counts one point.
    pub fn difficulty(&self) -> u8 {
        self.difficulty.unwrap_or_else(|| self.points().iter().map(|(_, points)| points.unwrap_or(1)).sum())
    }
}
