//! A kept copy of the project. One job holds it at a time, and the next finds its build caches warm.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use rayon::prelude::*;

use super::files;
use super::index::Index;
use super::outside::{self, Mirror, Supply};
use super::patch::Patch;
use super::scan::{Scanner, Standing};
use super::snapshot::{Snapshot, holds, tree_holds};
use super::store::Store;
use crate::error::Result;

/// A numbered place in a folder's cache, for a copy and the private folders that go with it.
pub struct Slot {
    pub path: PathBuf,
    pub copy: PathBuf,
    _held: std::fs::File,
}

/// What a copy is measured against.
pub struct Layout<'a> {
    pub store: &'a Store,
    pub base: &'a Snapshot,
    pub supplies: &'a BTreeMap<PathBuf, Supply>,
    pub named: &'a BTreeSet<String>,
    pub excludes: &'a [Gitignore],
    /// The user's folder, when commands see the copy under its own path rather than under that one.
    pub unmounted_root: Option<&'a Path>,
}

/// What a copy was found to hold.
pub struct Survey {
    /// From the base to the copy.
    pub patch: Patch,
    outside: Vec<PathBuf>,
    empty_dirs: Vec<String>,
}

impl Slot {
    pub fn claim(store: &Store) -> Result<Self> {
        let mut number = 0;
        loop {
            let path = store.cache.join(number.to_string());
            fs_err::create_dir_all(path.join("copy"))?;
            match files::try_lock(&path.join("lock"))? {
                Some(held) => return Ok(Self { copy: path.join("copy"), path, _held: held }),
                None => number += 1,
            }
        }
    }

    /// Empties one of the private folders.
    pub fn fresh(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path.join(name);
        files::remove(&folder)?;
        fs_err::create_dir(&folder)?;
        Ok(folder)
    }

    /// The paths of `work` belong to the project, like those of the base, whatever the ignore rules now say.
    pub fn survey(&self, layout: &Layout, index: &mut Index, work: &Patch) -> Result<Survey> {
        let standing = |path: &str| match layout.base.holds(path) {
            true => Standing::Kept,
            false if tree_holds(&work.changes, path) || holds(layout.named, path) => Standing::Tracked,
            false => Standing::Unknown,
        };
        let skips = |path: &Path| layout.supplies.contains_key(path);
        let scan =
            Scanner { root: &self.copy, excludes: layout.excludes, standing: &standing, skips: &skips }.scan()?;
        let patch = Patch::between(&layout.base.files, &index.tree(&self.copy, scan.files, layout.store)?);
        Ok(Survey { patch, outside: scan.outside, empty_dirs: scan.empty_dirs })
    }

    /// Makes the copy hold exactly the base and `patch`. Returns the changes outside the project that this wiped out.
    pub fn restore(
        &self,
        layout: &Layout,
        index: &mut Index,
        survey: Option<Survey>,
        patch: &Patch,
    ) -> Result<Vec<PathBuf>> {
        let wiped = self.restore_in_place(layout, index, survey, patch).or_else(|_| {
            // A command may have left anything, such as a folder that nobody can read.
            self.fresh("copy")?;
            self.restore_in_place(layout, index, None, patch)
        })?;
        index.save()?;
        Ok(wiped)
    }

    fn restore_in_place(
        &self,
        layout: &Layout,
        index: &mut Index,
        survey: Option<Survey>,
        patch: &Patch,
    ) -> Result<Vec<PathBuf>> {
        let root = &self.copy;
        let mut found = survey.map_or_else(|| self.survey(layout, index, patch), Ok)?;
        let needed = found.patch.reversed().then(patch);
        let is_spare = |dir: &str| layout.base.empty_dirs.contains(dir);

        found.outside.retain(|path| !outside::is_cache(&root.join(path)) || root.join(path).is_symlink());
        found.outside.iter().try_for_each(|path| files::remove(&root.join(path)))?;
        for dir in found.empty_dirs.iter().filter(|dir| !is_spare(dir)) {
            files::prune_parents(root, &format!("{dir}/"), is_spare);
        }
        let mut new = Vec::new();
        for (path, change) in &needed.changes {
            match (change.before, change.after) {
                (Some(_), Some(entry)) => {
                    files::replace(&root.join(path), &layout.store.read(entry.content)?, entry.mode, false)?;
                }
                (None, Some(entry)) => new.push((path, entry)),
                (_, None) => {
                    files::remove(&root.join(path))?;
                    files::prune_parents(root, path, is_spare);
                }
            }
        }
        let parents = new.iter().map(|(path, _)| crate::card::split(path).0);
        let dirs: BTreeSet<_> = parents.chain(layout.base.empty_dirs.iter().map(String::as_str)).collect();
        let is_a_file_now = |dir: &str| patch.changes.get(dir).is_some_and(|change| change.after.is_some());
        for dir in dirs.into_iter().filter(|dir| !dir.is_empty() && !is_a_file_now(dir)) {
            files::make_parents(root, &format!("{dir}/"))?;
        }
        new.par_iter().try_for_each(|(path, entry)| {
            files::create(&root.join(path), &layout.store.read(entry.content)?, entry.mode).map(drop)
        })?;

        found.outside.extend(self.supply(layout, index)?);
        Ok(found.outside)
    }

    /// Puts the ignored files in place. Returns those that had been changed.
    pub fn supply(&self, layout: &Layout, index: &mut Index) -> Result<Vec<PathBuf>> {
        let repoint = layout.unmounted_root.map(|root| (root, &*self.copy));
        let mirror = Mirror { since: index.mirrored_at, repoint, changed: Default::default() };
        for (path, supply) in layout.supplies {
            let target = self.copy.join(path);
            // The work may have put a file where this one's folder was.
            if files::make_parents(&self.copy, &path.to_string_lossy()).is_err() {
                continue;
            }
            if supply.borrowed().is_some() {
                files::remove(&target)?;
            }
            match supply {
                Supply::Mirrored(source) => mirror.sync(source, &target)?,
                Supply::Lent(source) if repoint.is_some() => fs_err::os::unix::fs::symlink(source, target)?,
                Supply::Lent(source) if source.is_file() => fs_err::write(target, "")?,
                Supply::Lent(_) | Supply::Overlaid(_) => fs_err::create_dir(target)?,
            }
        }
        if layout.supplies.values().any(|supply| supply.borrowed().is_none()) {
            index.mirrored_at = files::now();
            index.unsaved = true;
        }
        let changed = mirror.changed.into_inner().expect("no holder panics");
        Ok(changed.iter().filter_map(|path| Some(path.strip_prefix(&self.copy).ok()?.to_owned())).collect())
    }
}
