//! What a command may read, write and reach, as data that each sandbox translates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::network::{is_certificate_variable, is_network_variable};
use crate::error::Result;
use crate::home::{Home, expand, variable, variables};

#[derive(Deserialize)]
pub(super) struct Defaults {
    variables: Vec<String>,
    pub certificate_variables: Vec<String>,
    pub connection_variables: Vec<String>,
    pub endpoint_variables: Vec<String>,
    network_variables: Vec<String>,
    hidden: Vec<String>,
    linked_caches: Vec<String>,
    linked_configs: Vec<String>,
}

pub(super) static DEFAULTS: LazyLock<Defaults> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/sandbox.toml")).expect("built-in data is valid"));

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Hidden,
    /// The rest show another path here, and need a sandbox with mounts.
    ReadFrom(PathBuf),
    WriteTo(PathBuf),
    /// Writes succeed, and vanish when the command ends.
    OverlayOf(PathBuf),
}

/// Everything can be read and nothing written, except as the rule for the nearest folder says.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// In this order a folder comes before what it holds.
    pub rules: BTreeMap<PathBuf, Access>,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    pub network: bool,
    pub ports: Vec<u16>,
    /// On macOS, where an agent may keep its login.
    pub(super) keychain: bool,
}

impl Policy {
    /// Hides credentials and our own files, and passes on the variables that toolchains need.
    pub fn new(home: &Home, network: bool, key_names: &[&str]) -> Self {
        let mut policy = Self { network, ..Self::default() };
        // Most are not there, and each rule costs a mount.
        let hidden =
            DEFAULTS.hidden.iter().filter_map(|path| expand(path)).chain([home.config_file(), home.data.clone()]);
        let readable = hidden.filter(|path| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok());
        for real in BTreeSet::from_iter(readable.flat_map(|path| path.canonicalize())) {
            if !real.ancestors().any(|above| policy.rules.contains_key(above)) {
                policy.set(real, Access::Hidden);
            }
        }
        let passed = DEFAULTS.variables.iter().chain(DEFAULTS.network_variables.iter().filter(|_| network));
        let passes = |name: &str| {
            passed.clone().any(|pattern| match pattern.strip_suffix('*') {
                Some(start) => name.starts_with(start) && !crate::redact::has_secret_name(name),
                None => name == pattern,
            })
        };
        let is_for_the_network = |name: &str| is_certificate_variable(name) || network && is_network_variable(name);
        policy.env = variables()
            .filter(|(name, _)| (passes(name) || is_for_the_network(name)) && !key_names.contains(&&**name))
            .collect();
        // Without it, bash looks the user up at every start.
        policy.env.entry("SHELL".to_owned()).or_insert_with(|| "/bin/sh".to_owned());
        policy.env.entry("PATH".to_owned()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".to_owned());
        policy
    }

    /// Opens the network, but shows no installer's config, as a grant of the network would.
    pub fn connect(&mut self) {
        self.network = true;
        self.env.extend(variables().filter(|(name, _)| is_network_variable(name)));
    }

    /// Grants macOS's Keychain. Saving a renewed login replaces the keychain file, so its directory is writable.
    pub fn open_keychain(&mut self) {
        self.keychain = true;
        if let Some(directory) = expand("~/Library/Keychains").and_then(|path| path.canonicalize().ok()) {
            self.set(directory, Access::Write);
        }
    }

    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().find_map(|above| self.rules.get(above)) == Some(&Access::Hidden)
    }

    /// Shows the folder that a program is installed in, where that lies in a hidden one.
    pub fn reveal_program(&mut self, program: &Path) {
        let is_hidden = |path: &Path| self.rules.get(path) == Some(&Access::Hidden);
        if let Some(installed) = program.ancestors().find(|path| path.parent().is_some_and(is_hidden)) {
            self.rules.entry(installed.to_owned()).or_insert(Access::Read);
        }
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.rules.insert(path.into(), access);
    }

    pub fn set_variable(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
    }

    /// Puts a folder first in a variable such as `PATH`.
    pub fn prepend(&mut self, name: &str, folder: &Path) {
        let rest = self.env.get(name).map(|rest| format!(":{rest}")).unwrap_or_default();
        self.set_variable(name, format!("{}{rest}", folder.display()));
    }

    /// Fills private cache and config folders with links to the toolchains in the user's own.
    pub fn link_toolchains(&mut self, cache: &Path, config: &Path) -> Result<()> {
        let kinds = [
            ("XDG_CACHE_HOME", "~/.cache", &DEFAULTS.linked_caches, cache),
            ("XDG_CONFIG_HOME", "~/.config", &DEFAULTS.linked_configs, config),
        ];
        for (name, default, toolchains, private) in kinds {
            // Once a command has had the folder, it may be a link to anywhere.
            let is_new = std::fs::create_dir(private).is_ok();
            self.set_variable(name, private);
            let Some(own) = variable(name).map(PathBuf::from).or_else(|| expand(default)) else { continue };
            // An installer's config may hold a registry's password, and only matters with the network.
            for toolchain in toolchains.iter().filter(|name| self.network || !["pip", "uv"].contains(&name.as_str())) {
                let Ok(real) = own.join(toolchain).canonicalize() else { continue };
                if is_new {
                    fs_err::os::unix::fs::symlink(&real, private.join(toolchain))?;
                }
                self.rules.insert(real, Access::Read);
            }
        }
        Ok(())
    }

    /// Shows again those parts of the private folder `shared`, such as `/tmp`, that the command is pointed at.
    pub(super) fn reveal_named(&mut self, shared: &Path, script: &str) {
        let texts = self.env.values().map(String::as_str).chain([script, "/etc/resolv.conf"]);
        let words = texts.flat_map(|text| text.split([':', ' ', '\'', '"', '=', ';', '\n']));
        let named = words.filter(|word| word.starts_with('/')).filter_map(|word| Path::new(word).canonicalize().ok());
        let paths: Vec<_> = named.chain([self.dir.clone()]).collect();
        for path in paths {
            let Some(first) = path.strip_prefix(shared).ok().and_then(|rest| rest.iter().next()) else { continue };
            // Under /run, the neighbours of a toolchain are sockets that lead out of the sandbox.
            let shown = if shared == Path::new("/tmp") { shared.join(first) } else { path };
            if shown.is_file() || shown.is_dir() && (shared == Path::new("/tmp") || shown.ends_with("bin")) {
                self.rules.entry(shown).or_insert(Access::Read);
            }
        }
    }
}
