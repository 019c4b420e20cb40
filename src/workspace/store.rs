//! File contents by hash, as raw bytes.
//!
//! A folder's cache holds its snapshots and copies, and can be dropped whenever no job uses it. What a job's patches
//! need is linked into `kept/<job>`, where no clean-up reaches by itself.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::files;
use super::folder::Folder;
use super::index::Index;
use super::patch::{Digest, Entry, Patch};
use crate::error::{Error, Result};
use crate::home::Home;

pub struct Store {
    pub(super) cache: PathBuf,
    objects: PathBuf,
    kept: PathBuf,
    /// Shared by every job in the folder.
    in_use: File,
}

impl Store {
    pub fn open(home: &Home, folder: &Folder, job: &str) -> Result<Self> {
        let in_use = files::lock_file(&super::clean::cache_lock(home, &folder.key())?)?;
        in_use.lock_shared()?;
        let cache = home.data.join("cache").join(folder.key());
        let is_new = !cache.exists();
        fs_err::create_dir_all(cache.join("objects"))?;
        fs_err::write(cache.join("folder"), &folder.root)?;
        if is_new {
            super::clean::drop_abandoned_caches(home)?;
        }
        Ok(Self { objects: cache.join("objects"), cache, kept: home.data.join("kept").join(job), in_use })
    }

    /// Held alone while the project's files are written and shared while they are read, so no job starts from half a change.
    pub(super) fn lock_files(&self, is_to_write: bool) -> Result<File> {
        let lock = files::lock_file(&self.cache.join("writing"))?;
        if is_to_write {
            lock.lock()?
        } else {
            lock.lock_shared()?
        }
        Ok(lock)
    }

    pub(super) fn folder_index(&self) -> Index {
        Index::load(self.cache.join("index"))
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let path = self.objects.join(digest.hex());
        if !path.metadata().is_ok_and(|stored| stored.len() == bytes.len() as u64) {
            let temporary = path.with_extension(fastrand::u64(..).to_string());
            fs_err::write(&temporary, bytes)?;
            fs_err::rename(temporary, path)?;
        }
        Ok(digest)
    }

    /// Stores what is at `path` now. `None` unless that is a file or a link, reached through real folders.
    pub(super) fn take(&self, root: &Path, path: &str) -> Result<Option<Entry>> {
        let full = root.join(path);
        let Some(metadata) = files::look(&full)?.filter(|found| found.is_file() || found.is_symlink()) else {
            return Ok(None);
        };
        if files::parents(path).any(|parent| root.join(parent).is_symlink()) {
            return Ok(None);
        }
        let (bytes, mode) = files::read(&full, &metadata)?;
        Ok(Some(Entry { content: self.put(&bytes)?, mode }))
    }

    pub(super) fn path(&self, digest: Digest) -> PathBuf {
        let kept = self.kept.join(digest.hex());
        if kept.exists() { kept } else { self.objects.join(digest.hex()) }
    }

    /// 0 for a missing file, which `read` then reports.
    pub fn get_size(&self, digest: Digest) -> u64 {
        self.path(digest).metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn read(&self, digest: Digest) -> Result<Vec<u8>> {
        let path = self.path(digest);
        std::fs::read(&path).ok().filter(|bytes| Digest::of(bytes) == digest).ok_or_else(|| {
            Error::fault(format!("the stored file {} is missing or damaged", path.display()))
                .hint("`piecework gc` drops the cache, and the next job rebuilds it.")
        })
    }

    /// The text of a file, or nothing where there is none.
    pub fn text(&self, entry: Option<Entry>) -> Result<String> {
        let bytes = entry.map(|entry| self.read(entry.content)).transpose()?.unwrap_or_default();
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    /// Puts a patch's contents out of the reach of clean-up.
    pub fn keep(&self, patch: &Patch) -> Result<()> {
        for digest in patch.contents() {
            let kept = self.kept.join(digest.hex());
            if !kept.exists() {
                fs_err::create_dir_all(&self.kept)?;
                let object = self.objects.join(digest.hex());
                if std::fs::hard_link(&object, &kept).is_err() {
                    files::replace(&kept, &self.read(digest)?, Some(0o600), false)?;
                }
            }
        }
        Ok(())
    }

    /// Waits until the bytes that a patch is about to replace are on the disk.
    pub(super) fn flush_replaced(&self, patch: &Patch) -> Result<()> {
        let mut replaced = patch.changes.values().filter_map(|change| change.before);
        replaced.try_for_each(|entry| Ok(fs_err::File::open(self.path(entry.content))?.sync_all()?))
    }

    /// Drops what only the job's drafts needed and, if no other job is at work here, what the folder no longer holds.
    pub fn tidy<'a>(self, patches: impl Iterator<Item = &'a Patch>) -> Result<()> {
        remove_unlisted(&self.kept, patches.flat_map(Patch::contents).collect())?;
        self.in_use.unlock()?;
        if self.in_use.try_lock().is_ok() {
            remove_unlisted(&self.objects, self.folder_index().contents().collect())?;
        }
        Ok(())
    }
}

fn remove_unlisted(folder: &Path, listed: HashSet<Digest>) -> Result<()> {
    for entry in std::fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        let digest = blake3::Hash::from_hex(entry.file_name().as_encoded_bytes());
        if !digest.is_ok_and(|digest| listed.contains(&Digest(digest))) {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
