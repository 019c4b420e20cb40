//! A job's private view of the project: copies, snapshots, apply and undo.

mod apply;
mod clean;
mod commands;
mod copy;
mod files;
mod folder;
mod history;
mod index;
mod install;
mod merge;
mod outside;
mod patch;
mod paths;
mod python;
mod room;
mod scan;
#[cfg(feature = "temporal")]
mod shuttle;
mod snapshot;
mod stage;
mod store;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::Gitignore;

pub use self::apply::{FolderLock, Journal};
pub use self::clean::{drop_idle_caches, drop_kept};
use self::copy::{Layout, Slot, Survey};
pub use self::files::{remove, try_lock};
pub use self::folder::Folder;
use self::folder::Repository;
use self::index::Index;
pub use self::install::InstallFailure;
use self::install::Installs;
pub use self::merge::Merged;
use self::outside::Supply;
pub use self::patch::{Change, Digest, Entry, Patch};
pub use self::paths::Place;
pub use self::room::Room;
#[cfg(feature = "temporal")]
pub use self::shuttle::Shuttle;
pub use self::snapshot::Snapshot;
pub use self::store::Store;
use crate::card::Scope;
use crate::config::{Config, Grants};
use crate::error::Result;
use crate::home::Home;
use crate::progress::Progress;
use crate::redact::{Redactor, Secrets};
use crate::sandbox::Sandbox;

/// All that a workspace is opened with.
pub struct Setup<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub folder: Folder,
    pub store: &'a Store,
    /// Paths that the user's cards name, which are part of the work even where git ignores them.
    pub named: BTreeSet<String>,
    pub grants: Grants,
    pub secrets: Secrets,
    pub progress: Progress,
}

/// The base, the work on top of it, and the copy that shows one or the other.
pub struct Workspace<'a> {
    pub folder: Folder,
    pub store: &'a Store,
    pub grants: Grants,
    pub sandbox: Sandbox,
    pub secrets: Secrets,
    pub redactor: Redactor,
    output_redactor: Option<Redactor>,
    named: BTreeSet<String>,
    /// What the role that has the copy may change.
    scope: RefCell<Scope>,
    home: &'a Home,
    config: &'a Config,
    progress: Progress,
    repository: Option<Repository>,
    excludes: Vec<Gitignore>,
    slot: Slot,
    index: RefCell<Index>,
    base: RefCell<Rc<Snapshot>>,
    /// How the user's ignored files reach the copy.
    supplies: RefCell<BTreeMap<PathBuf, Supply>>,
    installs: RefCell<Installs>,
    work: RefCell<Patch>,
    state: Cell<State>,
    history_built_at: Cell<i64>,
    /// The last look at the copy, for as long as nothing has changed there.
    survey: Cell<Option<Survey>>,
    left_behind: RefCell<BTreeSet<String>>,
}

/// What the copy holds.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Exactly the base and the patch with this digest.
    Exactly(Digest),
    /// That, and whatever a check has left.
    Checked(Digest),
    Unknown,
    /// The worker's changes; `captured` when `work` lists them all.
    Worked {
        captured: bool,
    },
}

impl<'a> Workspace<'a> {
    pub fn open(setup: Setup<'a>) -> Result<Self> {
        let Setup { home, config, folder, store, named, grants, mut secrets, progress } = setup;
        let sandbox = Sandbox::probe(config.sandbox, folder.path(), &store.cache.join("sandbox"))?;
        let repository = folder.repository()?;
        let excludes = folder.excludes()?;
        let base = Snapshot::take(home, &folder, &excludes, &named, store)?;

        let dotenvs = base.outside.iter().filter(|path| crate::redact::is_dotenv(outside::name_of(path)));
        dotenvs.for_each(|path| secrets.add_dotenv(&folder.path().join(path)));
        grants.env.iter().for_each(|name| secrets.add(name, &crate::home::variable(name).unwrap_or_default()));

        let slot = Slot::claim(store)?;
        let workspace = Self {
            redactor: secrets.for_text(),
            output_redactor: secrets.for_output(),
            index: Index::load(slot.path.join("index")).into(),
            supplies: supplies(&folder, &base, &sandbox).into(),
            base: Rc::new(base).into(),
            installs: RefCell::default(),
            work: RefCell::default(),
            state: State::Unknown.into(),
            survey: Cell::default(),
            history_built_at: Cell::default(),
            left_behind: RefCell::default(),
            secrets,
            folder,
            store,
            named,
            scope: RefCell::default(),
            grants,
            sandbox,
            home,
            config,
            progress,
            repository,
            excludes,
            slot,
        };
        workspace.prepare_commands()?;
        Ok(workspace)
    }

    /// Hides more than `redactor`: for what commands print, and for files that they may have written.
    pub fn output_redactor(&self) -> &Redactor {
        self.output_redactor.as_ref().unwrap_or(&self.redactor)
    }

    pub fn redactor_for(&self, path: &str) -> &Redactor {
        if self.base().files.contains_key(path) { &self.redactor } else { self.output_redactor() }
    }

    pub fn confine(&self, scope: Scope) {
        self.scope.replace(scope);
    }

    /// Why a path may not change, if it may not.
    pub fn refusal(&self, path: &str) -> Option<&'static str> {
        self.scope.borrow().refusal(path).or(self.is_out_of_sight(path).then_some("is not among the card's files"))
    }

    fn is_out_of_sight(&self, path: &str) -> bool {
        let is_the_users = || {
            self.base().files.contains_key(path)
                || self.base().outside.iter().any(|dir| Path::new(path).starts_with(dir))
        };
        self.scope.borrow().named.as_ref().is_some_and(|named| !named.contains(path) && is_the_users())
    }

    pub fn base(&self) -> Rc<Snapshot> {
        self.base.borrow().clone()
    }

    /// Takes the user's folder as it is now for the base. Returns whether it had changed.
    pub fn rebase(&self) -> Result<bool> {
        let now = Snapshot::take(self.home, &self.folder, &self.excludes, &self.named, self.store)?;
        let has_changed = now.digest != self.base().digest;
        if has_changed {
            self.supplies.replace(supplies(&self.folder, &now, &self.sandbox));
            self.base.replace(Rc::new(now));
            self.disturb(State::Unknown);
        }
        Ok(has_changed)
    }

    /// What `patches` would do to the base.
    pub fn merge(&self, patches: &[Patch]) -> Result<Merged> {
        let base = self.base();
        self.store.merge(patches, |path| Ok(base.files.get(path).copied()))
    }

    /// Makes the copy hold the base, exactly this patch, and the dependencies that the two declare.
    async fn stage(&self, patch: &Patch) -> Result<()> {
        self.install(patch).await?;
        let state = self.state.replace(State::Unknown);
        let survey = self.survey.take();
        if state != State::Exactly(patch.digest()) {
            let wiped = self.with_layout(|layout, index| self.slot.restore(layout, index, survey, patch))?;
            if matches!(state, State::Worked { .. }) {
                let listed = wiped.iter().filter(|path| !outside::is_build_output(path));
                self.left_behind.borrow_mut().extend(listed.map(|path| path.display().to_string()));
            }
            if !history::is_untouched(&self.slot.copy, self.history_built_at.get()) {
                history::rebuild(&self.slot.copy, self.repository.as_ref(), &self.objects_seen())?;
                self.history_built_at.set(files::now());
            }
            if state != State::Checked(patch.digest()) {
                self.slot.fresh("tmp")?;
            }
        }
        self.state.set(State::Exactly(patch.digest()));
        Ok(())
    }

    /// A file's text in the base with `patch`.
    pub fn text_with(&self, patch: &Patch, path: &str) -> Option<String> {
        let entry = patch.changes.get(path).map_or_else(|| self.base().files.get(path).copied(), |change| change.after);
        self.store.text(Some(entry?)).ok()
    }

    /// Hands the copy to a worker, with `patch` as its work so far.
    pub async fn begin_work(&self, patch: Patch) -> Result<()> {
        self.stage(&patch).await?;
        if patch.is_empty() {
            self.left_behind.take();
        }
        self.work.replace(patch);
        Ok(())
    }

    /// The worker's changes so far.
    pub fn work(&self) -> Result<Patch> {
        if self.state.get() == (State::Worked { captured: false }) {
            let base = self.base();
            let survey = self.with_layout(|layout, index| self.slot.survey(layout, index, &self.work.borrow()))?;
            let mut patch = survey.patch.clone();
            self.survey.set(Some(survey));
            self.drop_escaping_links(&mut patch)?;
            self.drop_by_products(&mut patch)?;
            let parents = patch.changes.keys().flat_map(|path| files::parents(path));
            patch.spare_dirs = parents.filter(|dir| base.empty_dirs.contains(*dir)).map(str::to_owned).collect();
            self.work.replace(patch);
            self.state.set(State::Worked { captured: true });
        }
        Ok(self.work.borrow().clone())
    }

    /// Takes the copy back from the worker. Returns its patch, with the lock files that the installer updated.
    pub async fn end_work(&self) -> Result<(Patch, Option<InstallFailure>)> {
        let mut patch = self.work()?;
        let failure = self.install(&patch).await?;
        self.add_updated_locks(&mut patch);
        self.work.replace(patch.clone());
        self.stage(&patch).await?;
        Ok((patch, failure))
    }

    /// Changes that the worker made and that are no part of its patch.
    pub fn left_behind(&self) -> BTreeSet<String> {
        self.left_behind.borrow().clone()
    }

    /// The project's files, with the worker's changes.
    pub fn files(&self) -> Result<Vec<String>> {
        Ok(self.work()?.applied_to(&self.base().files).into_keys().collect())
    }

    /// The files at and below where the user stands, as they would write them. Those that git ignores one by one count.
    pub fn visible_files(&self) -> Result<Vec<String>> {
        let base = self.base();
        let ignored = base
            .outside
            .iter()
            .filter(|path| self.folder.path().join(path).is_file())
            .filter_map(|path| path.to_str().map(str::to_owned));
        let shown = self.files()?.into_iter().chain(ignored).map(|path| self.folder.shown(&path));
        Ok(shown.filter(|path| !path.starts_with('.') && !path.contains("/.")).collect())
    }

    /// A folder for what is no part of the work. Commands can read it, and the next job finds it empty.
    pub fn shelf(&self) -> PathBuf {
        self.slot.path.join("setup")
    }

    /// Notes that the copy is about to change in ways that we cannot follow.
    fn disturb(&self, state: State) {
        self.state.set(state);
        self.survey.take();
    }

    /// A link out of the project would let a check, and later the user, read what is no part of the patch.
    fn drop_escaping_links(&self, patch: &mut Patch) -> Result<()> {
        for (path, change) in patch.changes.clone() {
            let Some(link) = change.after.filter(|entry| entry.mode.is_none()) else { continue };
            let target = self.store.text(Some(link))?;
            if target.starts_with('/') || crate::card::join(crate::card::split(&path).0, &target).is_none() {
                let inside = format!("{path}/");
                patch.changes.retain(|other, _| *other != path && !other.starts_with(&inside));
                self.left_behind.borrow_mut().insert(path);
            }
        }
        Ok(())
    }

    /// `go build` and `cc` leave programs where no `.gitignore` expects them.
    fn drop_by_products(&self, patch: &mut Patch) -> Result<()> {
        for (path, change) in patch.changes.clone() {
            let Some(new) = change.after.filter(|_| change.before.is_none() && !self.named.contains(&path)) else {
                continue;
            };
            if outside::is_by_product(&self.store.path(new.content))? {
                patch.changes.remove(&path);
                self.left_behind.borrow_mut().insert(path);
            }
        }
        Ok(())
    }

    /// The user's ignored files, with freshly installed dependencies in place of theirs.
    fn current_supplies(&self) -> BTreeMap<PathBuf, Supply> {
        let mut supplies = self.supplies.borrow().clone();
        supplies.extend(self.installs.borrow().active().flat_map(|install| install.folders.iter().cloned()));
        supplies
    }

    fn with_layout<T>(&self, act: impl FnOnce(&Layout, &mut Index) -> Result<T>) -> Result<T> {
        let layout = Layout {
            store: self.store,
            base: &self.base(),
            supplies: &self.current_supplies(),
            named: &self.named,
            excludes: &self.excludes,
            unmounted_root: (!self.sandbox.has_mounts()).then(|| self.folder.path()),
        };
        act(&layout, &mut self.index.borrow_mut())
    }
}

fn supplies(folder: &Folder, base: &Snapshot, sandbox: &Sandbox) -> BTreeMap<PathBuf, Supply> {
    let supply =
        |path: &PathBuf| Some((path.clone(), Supply::choose(folder.path().join(path), sandbox.has_overlays())?));
    base.outside.iter().filter_map(supply).collect()
}
