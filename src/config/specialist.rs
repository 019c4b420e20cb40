//! Specialists: a prompt, tools, a temperature, a context and a gate for one kind of work.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::source::{MIN_CONTEXT_TOKENS, settings};
use super::{Mistake, read_prompt};
use crate::card::{Card, Mode};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::input::suggest;

pub const CODE: &str = "code";
/// Among a specialist's tools, it stands for every action.
const ACTIONS: &str = "actions";
pub const TOOLS: [&str; 12] =
    ["read", "grep", "glob", "write", "edit", "bash", "ask_user", "sql", "python", "search", "fetch", ACTIONS];

static BUILT_IN: LazyLock<BTreeMap<String, SpecialistSpec>> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/specialists.toml")).expect("built-in data is valid"));

settings! {
    /// How one kind of work is done.
    SpecialistSpec {
        /// What work it takes, in a few words, for the dispatcher. Required for a new specialist.
        about: String,
        /// Requests that are for it, for the dispatcher. Default: none.
        examples: Vec<String>,
        /// A file with its prompt, from the config's folder. Default: the built-in one, or one made of `about`.
        prompt: String,
        /// Its tools: built-in ones, actions by name, or `actions` for all of those. Required for a new specialist.
        tools: Vec<String>,
        /// What of its answer the tools' results must bear out. Default: `checks`, which adds nothing to the card's.
        gate: Grounds,
        /// Its model's temperature, from 0 to 2. Default: the provider's.
        temperature: f64,
        /// The context that Ollama loads its model with, in tokens. Default: 16384.
        context: u64,
    }
}

impl SpecialistSpec {
    fn validate(&self, kind: &str, actions: &[String]) -> Result<()> {
        let wrong =
            |problem: &str, hint: &str| Err(Error::usage(format!("the specialist `{kind}` {problem}")).hint(hint));
        let (Some(_), Some(tools)) = (&self.about, &self.tools) else {
            return wrong("needs `about` and `tools`", "Say in a few words what work it takes, and list its tools.");
        };
        let known: Vec<_> = TOOLS.into_iter().chain(actions.iter().map(String::as_str)).collect();
        let is_in_range = self.context.is_none_or(|context| context >= MIN_CONTEXT_TOKENS)
            && self.temperature.is_none_or(|value| (0.0..=2.0).contains(&value));

        if let Some(tool) = tools.iter().find(|tool| !known.contains(&tool.as_str())) {
            wrong(&format!("has no tool `{tool}` to use"), &suggest(tool, known))
        } else if kind != kind.trim().to_lowercase() {
            wrong("has capitals or spaces in its name", "Write the name in lower case.")
        } else if !is_in_range {
            wrong("has a `context` or `temperature` out of range", "Give 256 tokens or more, and from 0 to 2.")
        } else {
            Ok(())
        }
    }
}

/// What of an answer must be borne out by the tools' results.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grounds {
    /// Nothing: the card's schema and checks are all.
    #[default]
    Checks,
    Quotes,
    Figures,
    Actions,
}

/// How much of the project a role can see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    Project,
    /// The files that the card names, and those that it writes.
    Named,
    Nothing,
}

#[derive(Debug, Clone)]
pub struct Specialist {
    /// The kind of work, for the dispatcher.
    pub about: String,
    pub examples: Vec<String>,
    /// `None` for that of any worker.
    pub prompt: Option<String>,
    /// With each action by its name.
    pub tools: Vec<String>,
    pub gate: Grounds,
    pub temperature: Option<f64>,
    pub context: u64,
}

impl Specialist {
    /// Those that the user has written, each over the built-in one of its name.
    pub(super) fn own(
        specs: BTreeMap<String, SpecialistSpec>,
        actions: &[String],
        home: &Home,
    ) -> Result<BTreeMap<String, Self>, Mistake> {
        let mut own = BTreeMap::new();
        for (kind, spec) in specs {
            let spec = spec.over(BUILT_IN.get(&kind).cloned().unwrap_or_default());
            spec.validate(&kind, actions).map_err(|error| (format!("specialists.{kind}"), error))?;
            let prompt = spec.prompt.as_ref().map(|path| read_prompt(home, path)).transpose()?;
            let specialist = Self::new(&kind, spec, prompt, actions);
            own.insert(kind, specialist);
        }
        Ok(own)
    }

    pub(super) fn with_built_in(mut own: BTreeMap<String, Self>, actions: &[String]) -> BTreeMap<String, Self> {
        for (kind, spec) in BUILT_IN.iter() {
            own.entry(kind.clone()).or_insert_with(|| Self::new(kind, spec.clone(), None, actions));
        }
        own
    }

    fn new(kind: &str, spec: SpecialistSpec, own_prompt: Option<String>, actions: &[String]) -> Self {
        let about = spec.about.unwrap_or_default();
        let usual_prompt = match built_in_prompt(kind) {
            Some(prompt) => Some(prompt.to_owned()),
            None => (kind != CODE).then(|| format!("Your work is to {about}.")),
        };
        let spelled_out = |tool: String| if tool == ACTIONS { actions.to_vec() } else { vec![tool] };
        Self {
            about,
            examples: spec.examples.unwrap_or_default(),
            prompt: own_prompt.or(usual_prompt),
            tools: spec.tools.into_iter().flatten().flat_map(spelled_out).collect(),
            gate: spec.gate.unwrap_or_default(),
            temperature: spec.temperature,
            context: spec.context.unwrap_or(16_384),
        }
    }

    pub fn has(&self, tool: &str) -> bool {
        self.tools.iter().any(|own| own == tool)
    }

    pub fn actions(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().filter(|tool| !TOOLS.contains(&tool.as_str()))
    }

    pub fn sight(&self) -> Sight {
        if self.has("grep") || self.has("glob") || self.has("bash") {
            Sight::Project
        } else if self.has("read") || self.has("write") || self.has("edit") {
            Sight::Named
        } else {
            Sight::Nothing
        }
    }

    /// Why it cannot take a card, if it cannot.
    pub fn misfit(&self, card: &Card) -> Option<String> {
        if let Some(tool) = card.tools.iter().find(|tool| !self.has(tool)) {
            Some(format!("it has no tool `{tool}`"))
        } else if self.mode() == Mode::Read && !card.acceptance_tests.is_empty() {
            Some("it changes no file, so the card's checks would never run".to_owned())
        } else if card.mode() != Mode::Write && self.actions().next().is_some() {
            Some("actions run only in `write` mode".to_owned())
        } else {
            None
        }
    }

    /// The least rights in the project that its tools need.
    pub fn mode(&self) -> Mode {
        if self.has("bash") {
            Mode::Write
        } else if self.has("write") || self.has("edit") {
            Mode::Edit
        } else {
            Mode::Read
        }
    }
}

fn built_in_prompt(kind: &str) -> Option<&'static str> {
    match kind {
        "text" => Some(include_str!("../../prompts/specialist-text.md")),
        "research" => Some(include_str!("../../prompts/specialist-research.md")),
        "data" => Some(include_str!("../../prompts/specialist-data.md")),
        "automation" => Some(include_str!("../../prompts/specialist-automation.md")),
        _ => None,
    }
}

/// Where the `search` tool asks.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// The search engine. Default: `searxng`.
    pub kind: Engine,
    /// Its address. Default: `SEARXNG_URL`, or that of Brave's API.
    pub url: Option<String>,
    /// The variable that holds its key, which Brave needs. Default: no key.
    pub key_env: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Searxng,
    Brave,
}
