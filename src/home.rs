//! Where piecework keeps its own files.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Home {
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Home {
    /// Finds the config and data folders, and creates the data folder for this user's eyes only.
    pub fn find() -> Result<Self> {
        let (config, data) = match variable("PIECEWORK_HOME") {
            Some(folder) => (std::path::absolute(&folder)?, PathBuf::from(folder)),
            None => {
                let folders = etcetera::base_strategy::choose_native_strategy()
                    .map_err(|error| Error::usage(error).hint("Set HOME or PIECEWORK_HOME."))?;
                let config = if cfg!(target_os = "macos") { folders.data_dir() } else { folders.config_dir() };
                (config.join("piecework"), folders.data_dir().join("piecework"))
            }
        };
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&data).map_err(|error| {
            Error::fault(format!("cannot create {}: {error}", data.display()))
                .hint("Set PIECEWORK_HOME to a folder that you can write to.")
        })?;
        Ok(Self { config, data: fs_err::canonicalize(data)? })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// A folder under the data folder, created on first use.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.data.join(name);
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }
}

/// An environment variable, where empty means unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Every environment variable that is text.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Expands a leading `~` or `$NAME`. `None` when that variable is unset.
pub fn expand(path: &str) -> Option<PathBuf> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let start = match first.strip_prefix('$') {
        Some(name) => PathBuf::from(variable(name)?),
        None if first == "~" => std::env::home_dir()?,
        None => return Some(PathBuf::from(path)),
    };
    Some(start.join(rest.trim_start_matches('/')).components().collect())
}
