//! From `data/leads.toml`, which explains the fields, to the changes for one lead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::change::Change;
use super::document::Edit;
use crate::config::Profile;
use crate::error::{Error, Result};
use crate::home::{expand, variable, variables};
use crate::lead::Lead;
use crate::sandbox::{is_endpoint_variable, is_network_variable};

static RECIPES: LazyLock<BTreeMap<Lead, Recipe>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../data/leads.toml")).expect("built-in data is valid"));

/// Under the five minutes that the leads are given, which is also how long a provider keeps their cache.
const WAIT: &str = "270s";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    files: BTreeMap<String, Vec<String>>,
    pub probe: Probe,
    edits: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probe {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub input: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    file: String,
    why: Why,
    #[serde(default)]
    at: Vec<String>,
    set: Option<Value>,
    add: Option<Value>,
    holds: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Why {
    Tools,
    Approval,
    Greeting,
    Skill,
    Advice,
    Judge,
    Supervision,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Text {
    Skill,
    Opencode,
    Omp,
}

/// How a lead is to start us.
#[derive(Clone)]
pub struct Ourselves {
    pub program: String,
    /// `PIECEWORK_HOME`, if it is set.
    pub home: Option<String>,
    /// Keys, paths and network settings. Some leads keep these variables from their servers unless they are named.
    pub variables: Vec<String>,
    /// For a probe.
    pub mark: Option<String>,
}

impl Why {
    fn explain(self) -> &'static str {
        match self {
            Self::Tools => {
                "adds piecework's tools, which spend within your limits and apply finished jobs without asking"
            }
            Self::Approval => "lets them run without a prompt",
            Self::Greeting => "gives a new conversation the notes of others, and any hand-off",
            Self::Skill => "tells the agent how to use piecework from the shell",
            Self::Advice => "shows your advisor each step, and passes its notes on",
            Self::Judge => "has your judge read a turn's work, and send the agent back if it is not done",
            Self::Supervision => {
                "shows your advisor each step, and has your judge send the agent back if it is not done"
            }
        }
    }

    fn supervises(self) -> bool {
        matches!(self, Self::Advice | Self::Judge | Self::Supervision)
    }
}

impl Recipe {
    pub fn of(lead: Lead) -> &'static Self {
        &RECIPES[&lead]
    }

    /// Those of supervision that the lead's hooks cannot serve.
    pub fn missing_roles(&self) -> Vec<&'static str> {
        let has = |why| self.edits.iter().any(|step| step.why == why || step.why == Why::Supervision);
        let roles = [(Why::Advice, "advisor"), (Why::Judge, "judge")];
        roles.into_iter().filter(|(why, _)| !has(*why)).map(|(_, role)| role).collect()
    }

    /// The user's file of that name.
    pub fn path(&self, file: &str) -> Result<PathBuf> {
        self.files[file]
            .iter()
            .find_map(|place| expand(place))
            .ok_or_else(|| Error::usage("your home folder is not known").hint("Set HOME."))
    }

    /// Each with the usual place of its file.
    pub fn changes(
        &'static self,
        lead: Lead,
        ourselves: &Ourselves,
        supervises: bool,
    ) -> Result<Vec<(&'static str, Change)>> {
        let mut changes: Vec<(&str, Change)> = Vec::new();
        for step in self.edits.iter().filter(|step| supervises || !step.why.supervises()) {
            let usual = self.files[&step.file].last().expect("a file has a place");
            if changes.iter().all(|(other, _)| other != usual) {
                changes.push((usual, Change { path: self.path(&step.file)?, reasons: Vec::new(), edits: Vec::new() }));
            }
            let (_, change) = changes.iter_mut().find(|(other, _)| other == usual).expect("it has been added");
            change.edits.push(step.edit(lead, ourselves));
            change.reasons.push(step.why.explain());
            change.reasons.dedup();
        }
        Ok(changes)
    }
}

impl Step {
    fn edit(&self, lead: Lead, ourselves: &Ourselves) -> Edit {
        let plugin = |text: &str| {
            let helper = include_str!("../../../data/plugins/hook.ts").replace("export function", "function");
            helper.replace("\"piecework hook\"", &Value::from(ourselves.hook(lead)).to_string())
                + text.split_once('\n').unwrap_or_default().1
        };
        match (self.holds, &self.add) {
            (Some(Text::Skill), _) => Edit::Whole(Some(include_str!("../../../skills/piecework/SKILL.md").to_owned())),
            (Some(Text::Opencode), _) => Edit::Whole(Some(plugin(include_str!("../../../data/plugins/opencode.ts")))),
            (Some(Text::Omp), _) => Edit::Whole(Some(plugin(include_str!("../../../data/plugins/omp.ts")))),
            (None, Some(item)) => {
                let sign = if item.is_string() { item.to_string() } else { Ourselves::sign(lead) };
                Edit::Item { at: self.at.clone(), sign, value: Some(ourselves.fill(item, lead)) }
            }
            (None, None) => Edit::Set(self.at.clone(), self.set.as_ref().map(|value| ourselves.fill(value, lead))),
        }
    }
}

impl Ourselves {
    /// By the name on the `PATH` if that is this program, since that name outlasts an upgrade.
    pub fn find(key_names: &[&str]) -> Result<Self> {
        let own = std::env::current_exe()?;
        let listed = which::which("piecework")
            .ok()
            .filter(|path| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == own));
        let home = variable("PIECEWORK_HOME").map(std::path::absolute).transpose()?;
        let other_names = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "OLLAMA_HOST"];
        let is_needed = |name: &str| {
            key_names.contains(&name)
                || other_names.contains(&name)
                || is_network_variable(name)
                || is_endpoint_variable(name)
                || Profile::is_login_variable(name)
        };
        let names = variables().map(|(name, _)| name).filter(|name| is_needed(name) && variable(name).is_some());
        Ok(Self {
            program: listed.unwrap_or(own).to_string_lossy().into_owned(),
            home: home.map(|home| home.to_string_lossy().into_owned()),
            variables: Vec::from_iter(BTreeSet::from_iter(names)),
            mark: None,
        })
    }

    /// How our hook's command ends, wherever piecework is installed. An exit code of 2 would block the user.
    pub fn sign(lead: Lead) -> String {
        format!(" hook {} || true # piecework", lead.name())
    }

    fn hook(&self, lead: Lead) -> String {
        let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let home = self.home.as_deref().map(|home| format!("PIECEWORK_HOME={} ", quote(home)));
        format!("{}{}{}", home.unwrap_or_default(), quote(&self.program), Self::sign(lead))
    }

    fn fill(&self, value: &Value, lead: Lead) -> Value {
        match value {
            Value::String(text) if text == "{program}" => self.program.clone().into(),
            Value::String(text) if text == "{hook}" => self.hook(lead).into(),
            Value::Array(items) => self.fill_list(items, lead).into(),
            Value::Object(fields) => self.fill_table(fields, lead).into(),
            other => other.clone(),
        }
    }

    fn fill_list(&self, items: &[Value], lead: Lead) -> Vec<Value> {
        let mut list = Vec::new();
        for item in items {
            match item.as_str() {
                Some("{server}") => {
                    list.extend(["mcp", "--wait", WAIT].map(Value::from));
                    if let Some(mark) = &self.mark {
                        list.extend(["--mark", mark].map(Value::from));
                    }
                }
                Some("{env}") => list.extend(self.variables.iter().cloned().map(Value::from)),
                _ => list.push(self.fill(item, lead)),
            }
        }
        list
    }

    fn fill_table(&self, fields: &Map<String, Value>, lead: Lead) -> Map<String, Value> {
        let mut table = Map::new();
        for (key, value) in fields {
            if key != "env" && key != "environment" {
                table.insert(key.clone(), self.fill(value, lead));
                continue;
            }
            let environment = self.environment(value["{env}"].as_str());
            if !environment.is_empty() {
                table.insert(key.clone(), environment.into());
            }
        }
        table
    }

    /// `form` is how the lead is told to pass a variable on, if it must be.
    fn environment(&self, form: Option<&str>) -> Map<String, Value> {
        let mut environment = Map::new();
        if let Some(form) = form {
            environment.extend(self.variables.iter().map(|name| (name.clone(), form.replace("{name}", name).into())));
        }
        if let Some(home) = &self.home {
            environment.insert("PIECEWORK_HOME".to_owned(), home.clone().into());
        }
        environment
    }
}
