//! What is known of each coding agent's program: `data/agents.toml`, which explains the fields.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use serde_json::Value;

use super::{Api, Source};

static PROFILES: LazyLock<BTreeMap<String, Profile>> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/agents.toml")).expect("built-in data is valid"));
static UNKNOWN: LazyLock<Profile> = LazyLock::new(Profile::default);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub title: Option<String>,
    pub tested: Option<String>,
    pub install: Option<String>,
    pub log_in: Option<String>,
    /// The family of its own models, and a variable that is set in the commands that it runs.
    pub family: Option<String>,
    pub sign: Option<String>,
    /// The arguments that make it speak its protocol.
    pub serve: Vec<String>,
    pub moved: BTreeMap<String, String>,
    pub logins: Vec<String>,
    pub login_variables: Vec<String>,
    pub uses_keychain: bool,
    pub gateway: Option<Gateway>,
    pub retired_login: Option<RetiredLogin>,
    pub copies: Vec<String>,
    pub keeps: BTreeMap<String, Vec<String>>,
    /// Files of a project that it must not see.
    pub masks: Vec<String>,
    /// Its own login is a subscription if its kept settings and its variables, as JSON, match the one and not the other.
    pub subscribed_if: Option<String>,
    pub metered_if: Option<String>,
    /// Marks the lines of its stderr that tell of a failed call.
    pub retry_sign: Option<String>,
    /// It has saved the conversation when it says that a turn has ended, so nobody need wait for it to exit.
    pub saves_each_turn: bool,
    pub log: Option<UsageLog>,
    pub always: Layer,
    /// For a role with no tools, where it can be given fewer than those for reading.
    pub bare: Option<Layer>,
    pub read: Layer,
    pub edit: Layer,
    pub write: Layer,
    pub own: Layer,
    pub key: Option<Layer>,
    pub url: Option<Layer>,
    pub model: Option<Layer>,
    pub effort: Option<Layer>,
}

/// What else an agent needs when the user's environment names a gateway.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gateway {
    pub url_variable: String,
    /// Variables with the gateway's credentials, which take the place of the agent's login.
    pub credential_variables: Vec<String>,
    /// The agent ignores `url_variable`, so that becomes the `base_url` of a source that has this `key_env`.
    pub key_env: Option<String>,
}

/// A kind of login that the vendor no longer serves.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetiredLogin {
    /// A regex that the kept settings, as JSON, match.
    pub pattern: String,
    /// Variables and files that show the login to be of another kind, if any of them is present.
    pub unless_variables: Vec<String>,
    pub unless_files: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layer {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub files: BTreeMap<String, Value>,
}

/// Where an agent logs its calls, and how to read them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UsageLog {
    /// Of JSON Lines whose paths hold the conversation's id; or, with `query`, an SQLite file. It writes to the first.
    pub folders: Vec<String>,
    /// It gets a conversation's id or NULL, and a time. It gives the records that have changed since, each with its time.
    pub query: Option<String>,
    /// How much of the id is in the path.
    pub name_length: Option<usize>,
    /// A pattern that is in every line worth reading.
    pub wanted: String,
    #[serde(skip)]
    pattern: OnceLock<regex::bytes::Regex>,
    pub dialect: Dialect,
    /// A job hears of every call without the log.
    pub is_streamed: bool,
    /// A call is logged only once its tools have ended.
    pub waits_for_tools: bool,
    /// Beside a log, the file that names its folder.
    pub folder_file: Option<String>,
    /// In a log that is one JSON value, a pointer to the records.
    pub records: Option<String>,
    /// The rest are JSON pointers into a record, or empty.
    pub id: String,
    pub time: String,
    pub thread: String,
    /// Beside `thread`: a depth, or the word "subagent".
    pub subagent: String,
    pub cwd: String,
    pub model: String,
    pub input: String,
    pub cached: String,
    pub cache_write: String,
    pub output: String,
    pub reasoning: String,
    pub cost: String,
    pub error: String,
    pub finish_reason: String,
    pub input_has_cache: bool,
    pub output_lacks_reasoning: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Mapped,
    Claude,
    Codex,
}

impl UsageLog {
    /// A copy, since threads that share a regex wait for each other.
    pub fn wanted(&self) -> regex::bytes::Regex {
        self.pattern.get_or_init(|| regex::bytes::Regex::new(&self.wanted).expect("built-in data is valid")).clone()
    }
}

impl Profile {
    /// An ACP agent is known by its source's name or its program's. Any other has an empty profile.
    pub fn of(name: &str, source: &Source) -> &'static Self {
        let program = source.command.iter().flatten().next().map(|program| crate::card::split(program).1);
        let speaking_acp = |name: &str| PROFILES.get(name).filter(|_| name != "claude" && name != "codex");
        let known = match source.kind {
            Some(Api::Claude) => PROFILES.get("claude"),
            Some(Api::Codex) => PROFILES.get("codex"),
            _ => speaking_acp(name).or_else(|| speaking_acp(program?)),
        };
        known.unwrap_or(&UNKNOWN)
    }

    /// Each agent's name, with its profile and its log.
    pub fn with_logs() -> impl Iterator<Item = (&'static str, &'static Self, &'static UsageLog)> {
        PROFILES.iter().filter_map(|(name, profile)| Some((name.as_str(), profile, profile.log.as_ref()?)))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PROFILES.get(name)
    }

    /// Whether some agent logs in with the variable `name`.
    pub fn is_login_variable(name: &str) -> bool {
        PROFILES.values().any(|profile| {
            let credentials = profile.gateway.iter().flat_map(|gateway| &gateway.credential_variables);
            profile.login_variables.iter().chain(credentials).any(|listed| listed == name)
        })
    }

    /// The agent that has started us, if one has.
    pub fn caller() -> Option<(&'static str, &'static Self)> {
        let is_calling = |(_, profile): &(_, &Self)| profile.sign.as_deref().and_then(crate::home::variable).is_some();
        PROFILES.iter().map(|(name, profile)| (name.as_str(), profile)).find(is_calling)
    }

    pub fn callers_family() -> Option<String> {
        Self::caller()?.1.family.clone()
    }
}
