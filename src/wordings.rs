//! The tables of `data/wordings.toml`, and the type in which data files hold regular expressions.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::Deserialize;

pub static WORDINGS: LazyLock<Wordings> =
    LazyLock::new(|| toml::from_str(include_str!("../data/wordings.toml")).expect("built-in data is valid"));

#[derive(Deserialize)]
pub struct Wordings {
    pub placeholder: PlaceholderWordings,
    pub final_reply: FinalReplyWordings,
    pub agent_failure: AgentFailureWordings,
}

#[derive(Deserialize)]
pub struct PlaceholderWordings {
    pub certain: LazyRegex,
    pub likely: LazyRegex,
    pub retained: LazyRegex,
    pub deliberate: LazyRegex,
}

#[derive(Deserialize)]
pub struct FinalReplyWordings {
    pub claims_change: LazyRegex,
    pub declines_change: LazyRegex,
}

#[derive(Deserialize)]
pub struct AgentFailureWordings {
    pub truncated: LazyRegex,
    pub retired_login: LazyRegex,
    pub policy: LazyRegex,
    pub certificate: LazyRegex,
    pub billing: LazyRegex,
    pub unknown_model: LazyRegex,
    pub quota: LazyRegex,
    pub rate_limit: LazyRegex,
    pub short_limit: LazyRegex,
    pub unreachable: LazyRegex,
    pub login: LazyRegex,
    pub unavailable: LazyRegex,
}

/// A pattern that is compiled on first use, since most jobs need few of them.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct LazyRegex {
    pattern: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl std::ops::Deref for LazyRegex {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new(&self.pattern).expect("built-in patterns are valid"))
    }
}
