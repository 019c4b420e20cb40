//! The user's config and a project's, read once.

mod action;
mod catalog;
mod limits;
mod prices;
mod profile;
mod project;
mod reference;
mod source;
mod specialist;
mod team;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::action::Action;
pub use self::catalog::{Catalog, Lineage, WorkerSpec};
pub use self::limits::{Limits, check_dollars, parse_duration};
pub use self::prices::get_stale_prices_warning;
pub use self::profile::{Dialect, Layer, Profile, UsageLog};
pub use self::project::{MEMORY_FOLDER, PROJECT_FILE, ProjectConfig, WATCH_FILE};
pub use self::source::{Api, MIN_CONTEXT_TOKENS, ModelSpec, Schemas, Source, Weights};
use self::specialist::SpecialistSpec;
pub use self::specialist::{CODE, Engine, Grounds, Search, Sight, Specialist};
use self::team::BUILT_IN_TEAMS;
pub use self::team::{AdvisorSpec, DUAL, LOCAL, PIPELINE, RELAY, Team, Waking};
use crate::error::{Error, Result};
use crate::home::{Home, expand};
use crate::input::{Input, suggest};
use crate::role::{Prompts, Role};

/// What `[notify]` is told of a job.
pub const NOTICE: [&str; 6] = ["id", "status", "text", "goal", "folder", "next"];

/// An error, with the word of the config that it is about.
type Mistake = (String, Error);

/// Most commands never look at the specialists, so the built-in ones are parsed on first use.
type Specialists = LazyLock<BTreeMap<String, Specialist>, Box<dyn FnOnce() -> BTreeMap<String, Specialist> + Send>>;

pub struct Config {
    pub catalog: Catalog,
    pub limits: Limits,
    pub sandbox: SandboxChoice,
    pub prompts: Prompts,
    pub specialists: Specialists,
    pub actions: BTreeMap<String, Action>,
    pub search: Search,
    pub notify: Option<Action>,
    #[cfg_attr(not(feature = "temporal"), expect(dead_code, reason = "one config serves every build"))]
    pub temporal: Temporal,
    team: Option<Team>,
    teams: BTreeMap<String, Team>,
    projects: BTreeMap<String, Grants>,
}

/// The user's config for piecework. Every key is optional.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "piecework's config")]
struct ConfigFile {
    /// What confines commands. Default: `auto`, the best that works on this machine.
    sandbox: SandboxChoice,
    /// Where models answer, by name. A table with a built-in source's name changes that one.
    sources: BTreeMap<String, Source>,
    /// What is known of models, by `SOURCE:MODEL`. A table with a built-in model's name changes that one.
    models: BTreeMap<String, ModelSpec>,
    /// Who works. Default: a team made of what is found on this machine.
    team: Option<Team>,
    /// Further teams, for `--team NAME`.
    teams: BTreeMap<String, Team>,
    /// Limits on money, time and tries.
    limits: Limits,
    /// For each role, a file that replaces its prompt. A relative path starts from the config's folder.
    prompts: BTreeMap<Role, String>,
    /// Specialists, by kind of work. A table with a built-in specialist's name changes that one.
    specialists: BTreeMap<String, SpecialistSpec>,
    /// The commands and HTTP calls that the automation specialist may make, by name.
    actions: BTreeMap<String, Action>,
    /// Where the `search` tool asks.
    search: Search,
    /// An action that runs when a job of a batch or the queue needs you. Default: none.
    notify: Option<Action>,
    /// How to reach Temporal, for batches on other machines.
    temporal: Temporal,
    /// What commands may reach, by the absolute or `~/` path of a folder. It holds for all below that folder.
    projects: BTreeMap<String, Grants>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxChoice {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    None,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Temporal {
    /// The git remote that carries your folder and the results. Default: none, so `--remote` is needed.
    pub remote: Option<String>,
    /// Temporal's namespace. Default: `default`.
    pub namespace: Option<String>,
    /// Temporal's task queue. Default: `piecework`.
    pub task_queue: Option<String>,
    /// The variable that holds Temporal's API key. Default: no key.
    pub key_env: Option<String>,
    /// Whether to use TLS. Default: true with `key_env`, `ca`, `cert` or an https:// address.
    pub tls: Option<bool>,
    /// A PEM file of the authorities to trust. Default: the system's.
    pub ca: Option<String>,
    /// A PEM file with your client certificate. Default: none.
    pub cert: Option<String>,
    /// A PEM file with that certificate's private key. Default: none.
    pub cert_key: Option<String>,
}

/// What commands in one folder may reach. Only the user's config can give these.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// TCP ports on this machine that commands may connect to. Default: none.
    pub ports: Vec<u16>,
    /// Variables that are passed to commands, and redacted from what they print. Default: none.
    pub env: Vec<String>,
    /// Whether commands have the network. Default: false.
    pub network: bool,
    /// Inner hosts that `fetch` may reach, each perhaps with a port. Default: none.
    pub hosts: Vec<String>,
}

/// The JSON Schema of the user's config.
pub fn schema() -> serde_json::Value {
    reference::schema_of::<ConfigFile>()
}

/// The JSON Schema of a project's config.
pub fn project_schema() -> serde_json::Value {
    reference::schema_of::<ProjectConfig>()
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let input = Input::open(&home.config_file())?.unwrap_or(Input::new("", ""));
        Self::new(input.toml()?, home).map_err(|(word, error)| input.locate(&word, error))
    }

    fn new(mut file: ConfigFile, home: &Home) -> Result<Self, Mistake> {
        let mut catalog = Catalog::new(file.sources, file.models)?;
        for (name, action) in &file.actions {
            action.validate(name).map_err(|error| (format!("actions.{name}"), error))?;
        }
        if let Some(notify) = &mut file.notify {
            notify.take_texts(&NOTICE);
            notify.validate("notify").map_err(|error| ("[notify]".to_owned(), error))?;
        }
        let actions_keys = file.actions.values().chain(&file.notify).map(|action| &action.key_env);
        let other_keys = actions_keys.chain([&file.search.key_env, &file.temporal.key_env]);
        catalog.other_keys = other_keys.flatten().cloned().collect();

        let action_names: Vec<_> = file.actions.keys().cloned().collect();
        let own = Specialist::own(file.specialists, &action_names, home)?;
        let specialists = Specialists::new(Box::new(move || Specialist::with_built_in(own, &action_names)));
        for team in file.team.iter().chain(file.teams.values()) {
            team.validate(&catalog, &specialists)?;
        }

        let mut prompts = BTreeMap::new();
        for (role, path) in &file.prompts {
            prompts.insert(*role, read_prompt(home, path)?);
        }
        Ok(Self {
            catalog,
            specialists,
            prompts: Prompts(prompts),
            limits: file.limits,
            sandbox: file.sandbox,
            actions: file.actions,
            search: file.search,
            notify: file.notify,
            temporal: file.temporal,
            team: file.team,
            teams: file.teams,
            projects: file.projects,
        })
    }

    /// The named team, or the default one if there is one. A built-in team is filled from the default one.
    pub fn team(&self, name: Option<&str>) -> Result<Option<&Team>> {
        let Some(name) = name.filter(|name| !self.is_built_in(name)) else { return Ok(self.team.as_ref()) };
        self.teams.get(name).map(Some).ok_or_else(|| {
            let nearest = suggest(name, self.teams.keys().map(String::as_str).chain(BUILT_IN_TEAMS));
            Error::usage(format!("there is no team `{name}`"))
                .hint(format!("{nearest} Teams are `[teams.NAME]` tables."))
        })
    }

    /// For a job from another machine, which may be started again on a third with no record of what it ran.
    pub fn drop_actions(&mut self) {
        let actions = std::mem::take(&mut self.actions);
        for specialist in self.specialists.values_mut() {
            specialist.tools.retain(|tool| !actions.contains_key(tool));
        }
    }

    pub fn is_built_in(&self, team: &str) -> bool {
        BUILT_IN_TEAMS.contains(&team) && !self.teams.contains_key(team)
    }

    /// The grants of the nearest folder at or above `folder` that has any.
    pub fn grants(&self, folder: &Path) -> Grants {
        let resolved = self.projects.iter().filter_map(|(key, grants)| {
            let path = expand(key).filter(|path| path.is_absolute())?.canonicalize().ok()?;
            folder.starts_with(&path).then_some((path, grants))
        });
        resolved.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, grants)| grants.clone()).unwrap_or_default()
    }
}

/// A relative `path` starts from the config's folder.
fn read_prompt(home: &Home, path: &str) -> Result<String, Mistake> {
    let file = home.config.join(expand(path).unwrap_or_else(|| path.into()));
    let error = match Input::open(&file) {
        Ok(Some(input)) if !input.text.trim().is_empty() => return Ok(input.text.replace("\r\n", "\n")),
        Ok(_) => Error::usage(format!("the prompt {} is missing or empty", file.display()))
            .hint("`piecework prompt ROLE` prints the built-in one to start from."),
        Err(error) => error,
    };
    Err((path.to_owned(), error))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    pub const SAMPLE: &str = r#"sandbox = "landlock"
[sources.lab]
kind = "openai-chat"
base_url = "http://127.0.0.1:8080/v1"
headers = { Authorization = "Bearer made-up-lab-key" }
[models."lab:small"]
context = 32768
price = { input = 0.1, output = 0.4, above = 1000, long = { input = 1, output = 4 } }
[team]
workers = ["lab:small", "deepseek"]
mode = "edit"
advisors = ["lab:small", { worker = "openai", angle = "安全" }]
specialists = { text = "lab:small" }
[limits]
timeout = "90s"
advisor_share = 0.5
[specialists.data]
tools = ["sql", "actions"]
[actions.refund]
url = "https://example.com/{order}"
arguments = { order = "integer" }
timeout = "5s"
[projects."~/shop"]
ports = [5432]
"#;

    fn load(text: &str) -> Result<Config> {
        let home = Home { config: "/nowhere".into(), data: "/nowhere".into() };
        Config::new(Input::new("config", text).toml()?, &home).map_err(|(_, error)| error)
    }

    #[test]
    fn a_specialist_in_the_config_lies_over_the_built_in_one() {
        let specialists = load(SAMPLE).unwrap().specialists;
        assert_eq!(specialists["data"].tools, ["sql", "refund"]);
        assert_eq!(specialists["data"].gate, Grounds::Figures);
        assert_eq!(specialists["automation"].tools, ["refund"]);
    }

    #[test]
    fn a_key_in_a_source_s_headers_is_a_secret() {
        let redactor = load(SAMPLE).unwrap().catalog.secrets().for_text();
        assert_eq!(redactor.redact("bad key made-up-lab-key"), format!("bad key {}", crate::redact::MARK));
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_config_is_usable_or_a_usage_error(text in mangled(&[SAMPLE])) {
            match load(&text) {
                Ok(config) => {
                    let mut members = config.team.iter().flat_map(Team::members);
                    prop_assert!(members.all(|worker| config.catalog.parse(worker).is_ok()));
                    prop_assert!(config.catalog.sources.values().all(|source| source.kind.is_some()));
                }
                Err(error) => prop_assert!(error.exit_code() == 2 && error.hint.is_some(), "{error}"),
            }
        }
    }
}
