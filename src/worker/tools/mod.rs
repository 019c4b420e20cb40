//! The tools of our agent. Each is one file, and one line in `TOOLS` or, if it is a specialist's, in `Kit::tools`.
//!
//! A usage error goes back to the model, so its message says what to do next. Any other error ends the job.

mod action;
mod ask_user;
mod bash;
mod edit;
pub mod fetch;
mod glob;
mod grep;
mod mismatch;
pub mod python;
mod read;
pub mod search;
pub mod sql;
mod text_file;
mod write;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::action::Deeds;
pub use self::ask_user::AskUser;
pub use self::fetch::fetched;
pub use self::text_file::{TextFile, read_text};
pub use self::write::write_text;
use crate::card::Mode;
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::role::Role;
use crate::workspace::{Place, Workspace};

/// Each tool that works on the project, with the least mode that has it.
const TOOLS: &[(&dyn Tool, Mode)] = &[
    (&read::Read, Mode::Read),
    (&grep::Grep, Mode::Read),
    (&glob::Glob, Mode::Read),
    (&write::Write, Mode::Edit),
    (&edit::Edit, Mode::Edit),
    (&bash::Bash, Mode::Write),
];

pub fn of(role: Role, mode: Mode) -> Vec<&'static dyn Tool> {
    let allowed = TOOLS.iter().filter(|(_, least)| mode >= *least).map(|(tool, _)| *tool);
    allowed.chain(may_ask(role).then_some(&AskUser as &dyn Tool)).collect()
}

/// Whether the tool of this name, ours or an agent's, cannot change a file.
pub fn is_reading_tool(name: &str) -> bool {
    ["read", "grep", "glob"].iter().any(|tool| tool.eq_ignore_ascii_case(name))
}

pub fn may_ask(role: Role) -> bool {
    matches!(role, Role::Worker | Role::Examiner)
}

pub enum Outcome {
    Done(String),
    Failed(String),
    /// Done, and nothing more is asked of the model.
    Last(String),
    /// Ends the attempt until the user answers.
    Question(String),
}

#[async_trait(?Send)]
pub trait Tool {
    fn spec(&self) -> ToolSpec<'_>;

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome>;
}

pub struct Arguments {
    pub values: Map<String, Value>,
    /// About how many bytes of result the model's context can take.
    pub room: usize,
}

impl Arguments {
    pub fn text(&self, name: &str) -> Result<&str> {
        let missing =
            || Error::usage(format!("`{name}` is missing or not a string, so nothing ran. Call again with it."));
        self.values.get(name).and_then(Value::as_str).ok_or_else(missing)
    }

    /// Small models often quote their numbers, so a string that holds the value will do.
    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.values.get(name).filter(|value| !value.is_null() && *value != "") else {
            return Ok(None);
        };
        let parsed = T::deserialize(value).or_else(|_| serde_json::from_str(value.as_str().unwrap_or_default()));
        parsed.map(Some).map_err(|_| Error::usage(format!("`{name}` cannot be {value}. Fix it or leave it out.")))
    }
}

/// A schema of required strings, and optional arguments with their types.
pub fn parameters(required: &[&str], optional: &[(&str, &str)]) -> Value {
    let typed = required.iter().map(|name| (*name, "string")).chain(optional.iter().copied());
    let properties: Value = typed.map(|(name, kind)| (name, json!({"type": kind}))).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// The project's files under the `path` argument, as the model would write them. Naming an ignored folder opens it.
fn files_under(arguments: &Arguments, workspace: &Workspace) -> Result<Vec<String>> {
    let asked = arguments.optional::<String>("path")?.unwrap_or_else(|| ".".to_owned());
    let place = workspace.resolve(&asked)?;
    if place.real.is_file() {
        return Ok(vec![asked]);
    }
    if !place.real.exists() {
        return Err(Error::usage(format!("There is no {asked}. Leave `path` out to search everything.")));
    }
    let mut paths = workspace.files()?;
    paths.retain(|path| std::path::Path::new(path).starts_with(&place.path));
    if paths.is_empty() && !place.path.is_empty() {
        paths = ignored_files(&place);
    }
    Ok(paths.iter().map(|path| workspace.folder.shown(path)).collect())
}

fn ignored_files(folder: &Place) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(&folder.real).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    let files = entries.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let path_of = |file: ignore::DirEntry| {
        Some(format!("{}/{}", folder.path, file.path().strip_prefix(&folder.real).ok()?.to_str()?))
    };
    files.take(100_000).filter_map(path_of).collect()
}
