//! Reads, writes and removes files without ever following a link that a worker may have planted.

use std::fs::{Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::error::{Error, Result};

/// Larger files are lent to a job read-only instead of being copied and tracked.
pub const FILE_LIMIT: u64 = 64 << 20;

/// Fixed, so that recovery knows what a crash may have left.
pub const TEMPORARY: &str = ".piecework-tmp";

/// `None` when nothing is there.
pub fn look(path: &Path) -> Result<Option<Metadata>> {
    match fs_err::symlink_metadata(path) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// The folders above a relative path, nearest first.
pub fn parents(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// A file's bytes and permissions, or a link's target and `None`.
pub fn read(path: &Path, metadata: &Metadata) -> Result<(Vec<u8>, Option<u32>)> {
    if metadata.is_symlink() {
        return Ok((fs_err::read_link(path)?.into_os_string().into_vec(), None));
    }
    if metadata.len() > FILE_LIMIT {
        return Err(Error::fault(format!("{} has grown past the limit of 64 MiB", path.display()))
            .hint("Add it to .gitignore, or keep it smaller."));
    }
    Ok((fs_err::read(path)?, Some(metadata.mode() & 0o777)))
}

/// Creates the real folders above `path`.
pub fn make_parents(root: &Path, path: &str) -> Result<()> {
    for parent in parents(path).rev() {
        let folder = root.join(parent);
        if look(&folder)?.is_some_and(|metadata| !metadata.is_dir()) {
            return Err(Error::needs_user(format!("{path} cannot be written, because {parent} is not a folder")));
        }
        fs_err::create_dir_all(folder)?;
    }
    Ok(())
}

/// Writes where nothing is yet.
pub fn create(target: &Path, bytes: &[u8], mode: Option<u32>) -> Result<Option<fs_err::File>> {
    let Some(mode) = mode else {
        fs_err::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(bytes), target)?;
        return Ok(None);
    };
    let mut file = fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(target)?;
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    Ok(Some(file))
}

/// Replaces a file in one step. With `durable`, the bytes are on the disk before they take its name.
pub fn replace(target: &Path, bytes: &[u8], mode: Option<u32>, durable: bool) -> Result<()> {
    Draft::write(target, bytes, mode, durable)?.rename()
}

/// A file's next version, which lies beside it as [`TEMPORARY`]. Whatever has that name goes when this is dropped.
pub struct Draft<'a> {
    target: &'a Path,
    temporary: PathBuf,
}

impl<'a> Draft<'a> {
    pub fn write(target: &'a Path, bytes: &[u8], mode: Option<u32>, durable: bool) -> Result<Self> {
        let draft = Self { target, temporary: target.with_file_name(TEMPORARY) };
        remove(&draft.temporary)?;
        if let Some(file) = create(&draft.temporary, bytes, mode)? {
            if let Some(old) = look(target)? {
                look_newer(file.file(), &old)?;
                // Only root may give a file away, and only root needs to.
                let _ = std::os::unix::fs::fchown(file.file(), Some(old.uid()), Some(old.gid()));
            }
            if durable {
                file.sync_data()?;
            }
        }
        Ok(draft)
    }

    pub fn rename(self) -> Result<()> {
        Ok(fs_err::rename(&self.temporary, self.target)?)
    }

    /// Has the two files trade names in one step. Returns whether the file system can.
    pub fn swap(&self) -> bool {
        // In this order, the last that a watcher hears of the target is its arrival.
        renameat_with(CWD, self.target, CWD, &self.temporary, RenameFlags::EXCHANGE).is_ok()
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.temporary);
    }
}

/// Caches such as Python's know a file by its size and the second of its last change, so one of the two must move.
fn look_newer(file: &std::fs::File, old: &Metadata) -> std::io::Result<()> {
    let new = file.metadata()?;
    if new.len() == old.len() && (0..5).contains(&(old.mtime() - new.mtime())) {
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(old.mtime() as u64 + 1))?;
    }
    Ok(())
}

/// Removes whatever is at `path`, read-only folders included.
pub fn remove(path: &Path) -> Result<()> {
    match look(path)? {
        None => Ok(()),
        Some(metadata) if !metadata.is_dir() => Ok(fs_err::remove_file(path)?),
        Some(_) if std::fs::remove_dir_all(path).is_ok() => Ok(()),
        Some(_) => {
            fs_err::set_permissions(path, Permissions::from_mode(0o700))?;
            fs_err::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            Ok(fs_err::remove_dir(path)?)
        }
    }
}

/// Removes the folders above `path` that are now empty.
pub fn prune_parents(root: &Path, path: &str, spare: impl Fn(&str) -> bool) {
    for parent in parents(path) {
        // A crash may have come before the inner ones were made.
        let is_gone =
            || std::fs::remove_dir(root.join(parent)).err().is_none_or(|error| error.kind() == ErrorKind::NotFound);
        if spare(parent) || !is_gone() {
            break;
        }
    }
}

/// Opens a file to lock. The lock ends when the file is closed, however the process ends.
pub fn lock_file(path: &Path) -> Result<std::fs::File> {
    Ok(fs_err::OpenOptions::new().append(true).create(true).open(path)?.into_file())
}

/// `None` while another holds the lock.
pub fn try_lock(path: &Path) -> Result<Option<std::fs::File>> {
    let file = lock_file(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(std::fs::TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}

/// When anything about the file last changed. Unlike the time of modification, no program can set it.
pub fn changed_at(metadata: &Metadata) -> i64 {
    metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_folder_is_pruned_though_the_one_inside_it_was_never_made() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("own/new")).unwrap();
        prune_parents(root.path(), "own/new/missing/file", |dir| dir == "own");
        assert_eq!(["own", "own/new"].map(|dir| root.path().join(dir).exists()), [true, false]);
    }
}
