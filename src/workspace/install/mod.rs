//! Installs the dependencies that the work declares, privately. The user's own are never written.
//!
//! The installer has the network, so it sees manifests and lock files only, and runs no package's code.

mod cargo;
mod go;
mod node;
mod python;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::outside::Supply;
use super::patch::{Change, Digest, Patch, Tree};
use super::{Workspace, files};
use crate::card::split;
use crate::error::Result;
use crate::progress::Update;
use crate::sandbox::{Access, Output, Policy};

const ECOSYSTEMS: [Ecosystem; 4] = [node::ECOSYSTEM, python::ECOSYSTEM, cargo::ECOSYSTEM, go::ECOSYSTEM];

struct Ecosystem {
    /// The dependency entries in a file. `None` when the file is not one of this ecosystem's manifests.
    declared: fn(path: &str, text: &str) -> Option<BTreeSet<String>>,
    locks: &'static [&'static str],
    /// Further files that the installer may see, by the end of their names.
    also_sees: &'static [&'static str],
    plan: fn(&Stage) -> Result<Plan>,
}

/// A folder that holds what the installer may see.
struct Stage<'a> {
    project: &'a Path,
    /// For what is installed outside the project.
    private: &'a Path,
    user_folder: &'a Path,
    tree: &'a Tree,
    /// The manifests and lock files whose dependencies changed, with their entries before and after.
    changed: &'a BTreeMap<String, [BTreeSet<String>; 2]>,
}

#[derive(Default)]
struct Plan {
    /// Runs with the network.
    download: String,
    /// Runs afterwards, without it.
    build: Option<String>,
    /// What the user runs to get the same.
    user_command: String,
    /// Lock files that join the work even where the project had none.
    required_locks: Vec<String>,
    /// Folders of the project that the install replaces.
    folders: Vec<PathBuf>,
    /// Variables for commands, each used only if the install made its folder.
    variables: Vec<(&'static str, PathBuf)>,
}

pub struct Install {
    pub folders: Vec<(PathBuf, Supply)>,
    private: PathBuf,
    plan: Plan,
    locks: Tree,
    failure: Option<InstallFailure>,
}

#[derive(Clone)]
pub struct InstallFailure {
    pub command: String,
    pub output: Output,
}

impl InstallFailure {
    pub fn describe(&self) -> String {
        let output = crate::output::shorten(self.output.text.trim(), 3000);
        format!("Installing the changed dependencies failed ({}):\n{output}", self.output.exit)
    }
}

#[derive(Default)]
pub struct Installs {
    done: HashMap<Digest, Rc<Install>>,
    active: Vec<Rc<Install>>,
}

impl Installs {
    pub fn active(&self) -> impl Iterator<Item = &Install> {
        self.active.iter().map(|install| &**install).filter(|install| install.failure.is_none())
    }
}

impl Install {
    /// Lets commands use what was installed.
    pub fn amend(&self, policy: &mut Policy) {
        policy.set(&self.private, Access::Read);
        for (name, folder) in self.plan.variables.iter().filter(|(_, folder)| folder.exists()) {
            if name.ends_with("PATH") { policy.prepend(name, folder) } else { policy.set_variable(name, folder) }
        }
    }
}

impl Workspace<'_> {
    /// The commands that give the user the dependencies of what was last staged.
    pub fn install_commands(&self) -> Vec<String> {
        self.installs.borrow().active().map(|install| install.plan.user_command.clone()).collect()
    }

    /// Makes the dependencies that `patch` declares the active ones. Each set is installed once.
    pub(super) async fn install(&self, patch: &Patch) -> Result<Option<InstallFailure>> {
        let mut active = Vec::new();
        for ecosystem in &ECOSYSTEMS {
            let changed = self.changed_manifests(ecosystem, patch)?;
            if changed.is_empty() {
                continue;
            }
            let key = Digest::of_value(&(self.base().digest, &changed));
            let known = self.installs.borrow().done.get(&key).cloned();
            let install = match known {
                Some(install) => install,
                None => Rc::new(self.run_installer(ecosystem, patch, &changed, key).await?),
            };
            self.installs.borrow_mut().done.insert(key, install.clone());
            active.push(install);
        }
        let failure = active.iter().find_map(|install| install.failure.clone());
        self.installs.borrow_mut().active = active;
        Ok(failure)
    }

    pub(super) fn add_updated_locks(&self, patch: &mut Patch) {
        let base = self.base();
        let installs = self.installs.borrow();
        for (path, entry) in installs.active().flat_map(|install| &install.locks) {
            if self.refusal(path).is_none() {
                patch.set(path, base.files.get(path).copied(), Some(*entry));
            }
        }
    }

    fn changed_manifests(
        &self,
        ecosystem: &Ecosystem,
        patch: &Patch,
    ) -> Result<BTreeMap<String, [BTreeSet<String>; 2]>> {
        let mut changed = BTreeMap::new();
        let mut locks = BTreeMap::new();
        for (path, &Change { before, after }) in patch.changes.iter().filter(|(_, change)| change.after.is_some()) {
            if ecosystem.locks.contains(&split(path).1) && before.is_some() {
                locks
                    .insert(path.clone(), [before, after].map(|entry| entry.iter().map(|e| e.content.hex()).collect()));
            } else if (ecosystem.declared)(path, "").is_some() {
                let declared =
                    |entry| Ok::<_, crate::error::Error>((ecosystem.declared)(path, &self.store.text(entry)?));
                let entries = [declared(before)?.unwrap_or_default(), declared(after)?.unwrap_or_default()];
                if entries[0] != entries[1] {
                    changed.insert(path.clone(), entries);
                }
            }
        }
        // The installer rewrites lock files, so they count only where no manifest has changed.
        Ok(if changed.is_empty() { locks } else { changed })
    }

    async fn run_installer(
        &self,
        ecosystem: &Ecosystem,
        patch: &Patch,
        changed: &BTreeMap<String, [BTreeSet<String>; 2]>,
        key: Digest,
    ) -> Result<Install> {
        let place = self.slot.path.join("installs").join(&key.hex()[..12]);
        let project = place.join("project");
        let private = place.join("private");
        files::remove(&place)?;
        [&project, &private].into_iter().try_for_each(fs_err::create_dir_all)?;
        let tree = patch.applied_to(&self.base().files);
        let is_lock = |path: &str| ecosystem.locks.contains(&split(path).1);
        for (path, entry) in tree.iter().filter(|(_, entry)| entry.mode.is_some()) {
            if is_lock(path)
                || (ecosystem.declared)(path, "").is_some()
                || ecosystem.also_sees.iter().any(|end| path.ends_with(end))
            {
                files::make_parents(&project, path)?;
                files::create(&project.join(path), &self.store.read(entry.content)?, Some(0o644))?;
            }
        }
        let stage =
            Stage { project: &project, private: &private, user_folder: self.folder.path(), tree: &tree, changed };
        let plan = (ecosystem.plan)(&stage)?;

        (self.progress)(Update::Doing(format!("installing dependencies: {}", plan.user_command)));
        let mut failure = None;
        for (script, network) in [(Some(&plan.download), true), (plan.build.as_ref(), false)] {
            let Some(script) = script.filter(|_| failure.is_none()) else { continue };
            let mut policy = self.policy_for(&project, &place, network)?;
            policy.set(&private, Access::Write);
            policy.set_variable("PRIVATE", &private);
            let output = self.redacted(self.sandbox.run(policy, script, self.config.limits.check_timeout).await?);
            failure = (!output.succeeded()).then(|| InstallFailure { command: plan.user_command.clone(), output });
        }

        let mut locks = Tree::new();
        for path in tree.keys().filter(|path| is_lock(path)).chain(&plan.required_locks) {
            if let Some(updated) = self.store.take(&project, path)?.filter(|updated| updated.mode.is_some()) {
                let mode = tree.get(path).map_or(updated.mode, |entry| entry.mode);
                locks.insert(path.clone(), super::Entry { mode, ..updated });
            }
        }
        // Install scripts have run here, so only a real folder is trusted.
        let is_real =
            |folder: &&PathBuf| project.join(folder).canonicalize().is_ok_and(|real| real == project.join(folder));
        let supply = |folder: &PathBuf| {
            Some((folder.clone(), Supply::choose(project.join(folder), self.sandbox.has_overlays())?))
        };
        let folders = plan.folders.iter().filter(is_real).filter_map(supply).collect();
        Ok(Install { folders, private, plan, locks, failure })
    }
}

impl Stage<'_> {
    /// For each changed manifest, the nearest folder at or above it that `is_top` accepts, or else its own.
    fn tops(&self, is_top: impl Fn(&Path) -> bool) -> BTreeSet<&str> {
        let top = |path| files::parents(path).chain([""]).find(|dir| is_top(&self.project.join(dir)));
        self.changed.keys().map(|path| top(path).unwrap_or(split(path).0)).collect()
    }
}

/// One shell command that runs `command` in each of `dirs`.
fn in_each<'a>(dirs: impl IntoIterator<Item = &'a str>, command: impl Fn(&str) -> String) -> String {
    let step = |dir| match dir {
        "" => command(dir),
        dir => format!("(cd {} && {})", quote(&format!("./{dir}")), command(dir)),
    };
    dirs.into_iter().map(step).collect::<Vec<_>>().join(" && ")
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".to_owned(), String::from)
}
