//! The user's folder at one moment, uncommitted and untracked files included.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::folder::Folder;
use super::patch::{Digest, Tree};
use super::scan::{Scanner, Standing};
use super::store::Store;
use crate::error::Result;
use crate::home::Home;

pub struct Snapshot {
    pub files: Tree,
    /// Equal for two snapshots exactly when their files are.
    pub digest: Digest,
    pub(super) outside: BTreeSet<PathBuf>,
    pub(super) empty_dirs: BTreeSet<String>,
}

impl Snapshot {
    /// Whether `path` is a file of the project, or a folder above one.
    pub fn holds(&self, path: &str) -> bool {
        tree_holds(&self.files, path)
    }

    /// `named` are paths that count as tracked.
    pub fn take(
        home: &Home,
        folder: &Folder,
        excludes: &[Gitignore],
        named: &BTreeSet<String>,
        store: &Store,
    ) -> Result<Self> {
        let (tracked, mut index) = rayon::join(|| folder.tracked(), || store.folder_index());
        let tracked = tracked?;
        let standing = |path: &str| {
            if holds(&tracked, path) || folder.stage.is_none() && holds(named, path) {
                Standing::Tracked
            } else {
                Standing::Unknown
            }
        };
        let our_own =
            [&home.data, &home.config_file()].map(|path| path.strip_prefix(folder.path()).ok().map(Path::to_owned));
        let skips = |path: &Path| our_own.iter().flatten().any(|own| own == path);
        let _reading = store.lock_files(false)?;
        let root = store.files_of(folder);
        let mut scan = Scanner { root: folder.path(), excludes, standing: &standing, skips: &skips }.scan()?;
        if folder.stage.is_some() {
            let staged =
                Scanner { root: &root, excludes: &[], standing: &|_| Standing::Tracked, skips: &|_| false }.scan()?;
            // A submodule is an empty folder there.
            let submodules = staged.empty_dirs.iter().map(PathBuf::from).filter(|dir| folder.path().join(dir).is_dir());
            let paths = BTreeSet::from_iter(staged.files.iter().map(|(path, _)| path.clone()));
            scan.outside.retain(|path| !holds(&paths, &path.to_string_lossy()));
            scan.outside.extend(submodules);
            scan.files = staged.files;
            scan.empty_dirs = Vec::new();
        }
        let files = index.tree(&root, scan.files, store)?;
        index.save()?;
        Ok(Self {
            digest: Digest::of_value(&files),
            files,
            outside: scan.outside.into_iter().collect(),
            empty_dirs: scan.empty_dirs.into_iter().collect(),
        })
    }
}

/// Whether `path` is one of `paths`, or a folder above one.
pub(super) fn holds(paths: &BTreeSet<String>, path: &str) -> bool {
    paths.contains(path) || paths.range(below(path)).next().is_some()
}

/// The same, for the paths of a tree.
pub(super) fn tree_holds<T>(tree: &BTreeMap<String, T>, path: &str) -> bool {
    tree.contains_key(path) || tree.range(below(path)).next().is_some()
}

/// Every path in a folder. `0` is the character after `/`.
fn below(folder: &str) -> std::ops::Range<String> {
    format!("{folder}/")..format!("{folder}0")
}
