//! The tables of `data/quirks.toml`: finish reasons, markers in a reply's text, and the wordings of errors.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::wordings::LazyRegex;

const SOURCE: &str = include_str!("../../data/quirks.toml");

pub static QUIRKS: LazyLock<Quirks> = LazyLock::new(|| toml::from_str(SOURCE).expect("built-in data is valid"));

#[derive(Deserialize)]
pub struct Quirks {
    finish_reasons: BTreeMap<FinishClass, Vec<String>>,
    pub reply_text: ReplyText,
    pub errors: Vec<ErrorRule>,
    pub error_details: ErrorDetails,
}

/// How a reply ended. Only the calls and the text of a `Normal` one are acted on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishClass {
    Normal,
    MaxTokens,
    ContextOverflow,
    /// The provider could not parse what the model wrote.
    Malformed,
    /// A content filter stopped it.
    Blocked,
    /// The provider failed in the middle of it.
    Interrupted,
}

#[derive(Deserialize)]
pub struct ReplyText {
    pub reasoning_delimiters: Vec<[String; 2]>,
    pub leading_reasoning_delimiters: Vec<[String; 2]>,
    pub call_markers: Vec<String>,
    pub call_introduction: LazyRegex,
    pub example_introduction: LazyRegex,
}

#[derive(Deserialize)]
pub struct ErrorRule {
    pub class: ErrorClass,
    pub pattern: LazyRegex,
    pub when: Option<Condition>,
    /// The user's next step after a permanent error.
    #[serde(default)]
    pub hint: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    Transient,
    MalformedCall,
    /// Signed reasoning in the history is no longer accepted.
    StaleReasoning,
    ContextOverflow,
    /// The requested length of the reply is above the model's maximum.
    OutputLimit,
    NoTools,
    InvalidKey,
    /// Permanent for this request.
    Policy,
    /// Permanent for this model.
    Model,
    /// Permanent for every model of the source.
    Account,
}

/// What an error must have, beside its wording, for a rule to apply.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// A status that is worth a retry.
    Retryable,
    /// A status that blames the request's content, or none.
    InvalidRequest,
    /// No stated delay.
    NoDelay,
}

#[derive(Deserialize)]
pub struct ErrorDetails {
    pub context_size: LazyRegex,
    pub delay: LazyRegex,
    pub statuses: BTreeMap<String, u16>,
}

impl Quirks {
    pub fn classify_finish_reason(&self, reason: &str) -> Option<FinishClass> {
        let is_listed = |reasons: &[String]| reasons.iter().any(|listed| listed.eq_ignore_ascii_case(reason));
        self.finish_reasons.iter().find(|(_, reasons)| is_listed(reasons)).map(|(class, _)| *class)
    }
}
