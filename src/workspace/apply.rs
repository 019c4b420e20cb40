//! The only code that writes to the user's folder: under one lock, with a journal, and only the job's paths.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::{self, Draft};
use super::folder::Folder;
use super::merge::Merged;
use super::patch::{Entry, Patch};
use super::store::Store;
use crate::error::{Error, Result};
use crate::home::Home;

/// Written before the first file changes, and removed once the ledger knows of the last.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub job: String,
    /// The job's count of deliveries and undos once this one is done.
    pub delivery: u32,
    pub folder: Folder,
    patch: Patch,
}

impl Journal {
    /// Every journal on the disk: of a crash, or of a delivery that is under way.
    pub fn all(home: &Home) -> Result<Vec<Self>> {
        let entries = std::fs::read_dir(home.data.join("journals")).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(&entry.path().join("journal.json")).transpose()).collect()
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        Ok(std::fs::read(path).ok().map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }
}

/// The right to change one folder.
pub struct FolderLock {
    folder: Folder,
    journal: PathBuf,
    _held: std::fs::File,
}

impl FolderLock {
    pub async fn acquire(home: &Home, folder: &Folder) -> Result<Self> {
        loop {
            match Self::try_acquire(home, folder)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Duration::from_millis(3)).await,
            }
        }
    }

    pub fn try_acquire(home: &Home, folder: &Folder) -> Result<Option<Self>> {
        let place = home.folder(format!("journals/{}", folder.key()))?;
        let lock = |held| Self { folder: folder.clone(), journal: place.join("journal.json"), _held: held };
        Ok(files::try_lock(&place.join("lock"))?.map(lock))
    }

    /// Keeps other queued jobs from landing on these files, for as long as the result is kept.
    pub async fn reserve(home: &Home, folder: &Folder, paths: &[String]) -> Result<Vec<std::fs::File>> {
        // Files share 4,096 locks, so that neither the locks nor the open files grow with a project.
        let place = home.folder(format!("journals/{}", folder.key()))?;
        let locks = std::collections::BTreeSet::from_iter(
            paths.iter().take(16).map(|path| place.join(&blake3::hash(path.as_bytes()).to_hex()[..3])),
        );
        loop {
            match locks.iter().map(|lock| files::try_lock(lock)).collect::<Result<Option<_>>>()? {
                Some(held) => return Ok(held),
                None => tokio::time::sleep(Duration::from_millis(fastrand::u64(5..20))).await,
            }
        }
    }

    /// The journal that a crash left in this folder.
    pub fn unfinished(&self) -> Result<Option<Journal>> {
        Journal::read(&self.journal)
    }

    /// What `patches` would do to the folder as it is now.
    pub fn merge(&self, store: &Store, patches: &[Patch]) -> Result<Merged> {
        store.merge(patches, |path| store.take(&store.files_of(&self.folder), path))
    }

    /// Writes all of the patch and calls `record`, or leaves the folder as it was.
    pub fn apply(
        &self,
        store: &Store,
        job: &str,
        delivery: u32,
        patch: &Patch,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        store.keep(patch)?;
        store.flush_replaced(patch)?;
        let journal = Journal { job: job.to_owned(), delivery, folder: self.folder.clone(), patch: patch.clone() };
        files::replace(&self.journal, &serde_json::to_vec(&journal)?, Some(0o600), true)?;
        let _writing = store.lock_files(true)?;
        let outcome = self.write(store, patch).and_then(|()| record());
        if outcome.is_err() {
            self.roll_back(store, &journal)?;
        }
        self.close_journal()?;
        outcome
    }

    /// Takes back whatever part of a journal was written. Returns the files that the user has since changed too much.
    pub fn roll_back(&self, store: &Store, journal: &Journal) -> Result<Vec<String>> {
        let root = self.folder.path();
        for path in journal.patch.changes.keys() {
            if !files::parents(path).any(|parent| root.join(parent).is_symlink()) {
                files::remove(&root.join(path).with_file_name(files::TEMPORARY))?;
            }
        }
        let merged = self.merge(store, &[journal.patch.reversed()])?;
        self.write(store, &merged.patch)?;
        for (path, _) in journal.patch.changes.iter().filter(|(_, change)| change.before.is_none()) {
            files::prune_parents(root, path, |dir| journal.patch.spare_dirs.contains(dir));
        }
        Ok(merged.conflicts)
    }

    pub fn close_journal(&self) -> Result<()> {
        files::remove(&self.journal)
    }

    fn write(&self, store: &Store, patch: &Patch) -> Result<()> {
        let root = self.folder.path();
        // Removals first, since a new file may take the place of a folder, or the reverse.
        for (path, change) in patch.changes.iter().filter(|(_, change)| change.after.is_none()) {
            self.expect(store, path, change.before)?;
            fs_err::remove_file(root.join(path))?;
            files::prune_parents(root, path, |dir| patch.spare_dirs.contains(dir));
        }
        for (path, change) in &patch.changes {
            if let Some(after) = change.after {
                self.write_file(store, path, change.before, after)?;
            }
        }
        Ok(())
    }

    /// The user may save the file at any moment, so it is looked at last, and once more when it is out of their reach.
    fn write_file(&self, store: &Store, path: &str, before: Option<Entry>, after: Entry) -> Result<()> {
        let root = self.folder.path();
        let target = root.join(path);
        files::make_parents(root, path)?;
        let draft = Draft::write(&target, &store.read(after.content)?, after.mode, true)?;
        self.expect(store, path, before)?;
        if before.is_none() || !draft.swap() {
            return draft.rename();
        }
        let replaced = store.take(root, &Path::new(path).with_file_name(files::TEMPORARY).to_string_lossy());
        if replaced.ok() != Some(before) {
            draft.swap();
            return Err(unexpected(path));
        }
        Ok(())
    }

    fn expect(&self, store: &Store, path: &str, entry: Option<Entry>) -> Result<()> {
        let root = self.folder.path();
        let is_as_expected = match entry {
            Some(_) => store.take(root, path)? == entry,
            None => files::look(&root.join(path))?.is_none(),
        };
        if is_as_expected { Ok(()) } else { Err(unexpected(path)) }
    }
}

fn unexpected(path: &str) -> Error {
    Error::needs_user(format!("{path} is not what this job expects to find there"))
        .hint("If it was being saved just then, run `piecework apply` or `undo` for this job again.")
}
