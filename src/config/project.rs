//! What a project may say about itself.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::input::Input;

pub const PROJECT_FILE: &str = ".piecework/config.toml";
/// What a project asks advisors to watch for.
pub const WATCH_FILE: &str = ".piecework/watch.md";
pub const MEMORY_FOLDER: &str = ".piecework/memory";

/// A project's own config. It comes with a clone, so it can name only checks and paths.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "A project's config for piecework")]
pub struct ProjectConfig {
    /// Shell commands that guard against regressions, or `[]` for none. Default: those that are detected.
    pub checks: Option<Vec<String>>,
    /// Globs of further files that belong to the checks. Default: none.
    pub check_files: Vec<String>,
    /// Globs of the only paths that may change. Default: any path.
    pub allow: Vec<String>,
    /// Globs of paths that may not change. Default: none.
    pub protect: Vec<String>,
}

impl ProjectConfig {
    pub fn load(root: &Path) -> Result<Self> {
        let path = root.join(PROJECT_FILE);
        // An error quotes the wrong line, so a link must not lead us to a file that is not the project's.
        if path.canonicalize().is_ok_and(|real| real != path || !real.is_file()) {
            return Err(Error::usage(format!("{} is not a plain file", path.display())).hint("Replace it with one."));
        }
        let Some(input) = Input::open(&path)? else { return Ok(Self::default()) };
        let config: Self = input.toml().map_err(|error| {
            let hint = error.hint.clone().unwrap_or_default();
            error.hint(format!("{hint} A project's config may name only checks and paths; the rest goes in your own."))
        })?;
        for glob in config.check_files.iter().chain(&config.allow).chain(&config.protect) {
            crate::card::globs("", std::slice::from_ref(glob)).map_err(|error| input.locate(glob, error))?;
        }
        Ok(config)
    }
}
