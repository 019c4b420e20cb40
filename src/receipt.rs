//! What a job did, how strong the evidence is, who did it and what it cost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::card::Card;
use crate::cost::Usage;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    Interrupted,
    Done,
    Failed,
    NeedsUser,
    OverLimit,
    Error,
    Cancelled,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::NeedsUser => "needs_user",
            Self::OverLimit => "over_limit",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done | Self::Queued | Self::Running => 0,
            Self::Failed => 1,
            Self::NeedsUser => 3,
            Self::OverLimit => 4,
            Self::Error | Self::Interrupted => 5,
            Self::Cancelled => 130,
        }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

/// The grade of a result, weakest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    #[default]
    None,
    Reviewed,
    Checked,
    Proven,
}

impl Evidence {
    /// The grade's name, and what it means.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::None => ("none", "no check or model has confirmed this result"),
            Self::Reviewed => ("reviewed", "only a model has looked"),
            Self::Checked => ("checked", "nothing regressed, but no check proves the task"),
            Self::Proven => ("proven", "a check failed before the change and passes after it"),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub worker: String,
    /// In a job of several cards, the place of this attempt's, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<usize>,
    pub gates: Vec<GateResult>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GateResult {
    pub gate: String,
    pub passed: bool,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeedState {
    /// It waits for the user's approval.
    Asked,
    Approved,
    /// Nobody has seen it end.
    Started,
    Succeeded,
    Failed,
}

/// One call of one of the user's actions.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Deed {
    /// Its row in the ledger, or 0.
    #[serde(skip)]
    pub number: i64,
    #[serde(skip)]
    pub card: usize,
    pub attempt: usize,
    pub name: String,
    pub arguments: serde_json::Value,
    pub state: DeedState,
    pub output: String,
}

impl Deed {
    pub fn has_started(&self) -> bool {
        !matches!(self.state, DeedState::Asked | DeedState::Approved)
    }

    pub fn call(&self) -> String {
        format!("{} {}", self.name, self.arguments)
    }

    pub fn describe(&self) -> String {
        let ending = match self.state {
            DeedState::Asked | DeedState::Approved => "has not run",
            DeedState::Started => "was started, with an unknown outcome",
            DeedState::Succeeded => "succeeded",
            DeedState::Failed => "failed",
        };
        format!("{} {ending}", crate::output::clip(&self.call(), 160))
    }
}

/// A person's word on a result.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub ok: bool,
    pub reason: Option<String>,
    /// The latest attempt when it was given.
    pub attempt: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Nit,
    Concern,
    Blocker,
}

/// An advisor's note, with the severity that it was delivered with.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub advisor: String,
    pub severity: Severity,
    pub note: String,
    pub path: Option<String>,
}

impl Advice {
    pub fn describe(&self) -> String {
        let place = self.path.as_ref().map(|path| format!(" on {path}")).unwrap_or_default();
        format!("{}{place}: {}", format!("{:?}", self.severity).to_lowercase(), self.note)
    }
}

/// What the advisors did.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Supervision {
    pub notes: Vec<Advice>,
    pub reviews: usize,
    /// Of the workers.
    pub turns: usize,
    /// Those that no advisor finished looking at.
    pub unwatched_turns: usize,
    /// Reviews that failed or were stopped.
    pub problems: Vec<String>,
}

/// What a panel made of a question.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Discussion {
    /// How often the panelists answered each other.
    pub rounds: u32,
    /// The last of each panelist.
    pub positions: Vec<Position>,
    #[serde(flatten)]
    pub conclusion: Option<Conclusion>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    /// The others know it only by this letter.
    pub panelist: char,
    pub worker: String,
    pub answer: String,
    /// It failed in a later round.
    pub has_left: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Conclusion {
    pub agree: Vec<String>,
    pub differ: Vec<String>,
    pub recommendation: String,
}

impl Conclusion {
    pub fn describe(&self) -> String {
        let bullets = |points: &[String]| {
            if points.is_empty() { " nothing".to_owned() } else { format!("\n- {}", points.join("\n- ")) }
        };
        let agree = bullets(&self.agree);
        let differ = bullets(&self.differ);
        format!("They agree on:{agree}\n\nThey differ on:{differ}\n\nRecommendation: {}", self.recommendation)
    }
}

/// What the meter has recorded for a job. A cost is `None` when a price is unknown.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Spend {
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub cost_by_role: BTreeMap<String, Option<f64>>,
    pub cost_estimated: bool,
    /// Some of the work was on a subscription. The costs above show it at API prices.
    pub subscription: bool,
    /// The cost without that work.
    pub billed_usd: Option<f64>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Receipt {
    pub id: String,
    /// The `id` of its card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<String>,
    pub status: Status,
    pub evidence: Evidence,
    pub goal: String,
    pub folder: PathBuf,
    pub summary: String,
    pub question: Option<String>,
    pub notes: Vec<String>,
    /// What the person can do now.
    pub next: Option<String>,
    pub files: Vec<String>,
    pub applied: bool,
    /// Where the job was planned, or given as a list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Card>,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Deed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Where the team has advisors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supervision: Option<Supervision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discussion: Option<Discussion>,
    #[serde(flatten)]
    pub spend: Spend,
    pub seconds: f64,
    pub seconds_by_role: BTreeMap<String, f64>,
}

impl Receipt {
    pub fn name(&self) -> String {
        crate::card::name(self.card.as_deref(), &self.goal)
    }

    /// Why it is not done.
    pub fn reason(&self) -> String {
        let rejection =
            self.attempts.iter().flat_map(|attempt| &attempt.gates).rfind(|gate| !gate.passed).map(|gate| &gate.detail);
        let note = self.notes.first().filter(|_| self.status != Status::Cancelled);
        self.question
            .as_ref()
            .or(rejection.filter(|_| self.status == Status::Failed))
            .or(note)
            .cloned()
            .unwrap_or_default()
    }
}
