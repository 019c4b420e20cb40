//! Remembers the hash of each file by its stamp, so that a folder is read once and only looked at afterwards.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::files;
use super::patch::{Digest, Entry, Tree};
use super::scan::Stamp;
use super::store::Store;
use crate::error::Result;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// Sorted by path.
    known: Vec<(String, Stamp, Entry)>,
    /// For a copy: when its ignored files last matched the user's.
    pub mirrored_at: i64,
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    pub unsaved: bool,
}

impl Index {
    /// A missing or damaged index only costs time.
    pub fn load(file: PathBuf) -> Self {
        let stored = std::fs::read(&file).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Self { file, ..stored.unwrap_or_default() }
    }

    pub fn save(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unsaved) {
            let temporary = self.file.with_extension(fastrand::u64(..).to_string());
            fs_err::write(&temporary, postcard::to_stdvec(self).expect("an index serialises"))?;
            fs_err::rename(temporary, &self.file)?;
        }
        Ok(())
    }

    /// The tree that a scan found. Every file that had to be read is now in the store.
    pub fn tree(&mut self, root: &Path, mut scanned: Vec<(String, Stamp)>, store: &Store) -> Result<Tree> {
        let started = files::now();
        scanned.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut known = self.known.iter().peekable();
        let mut recall = |(path, stamp): &(String, Stamp)| {
            while known.next_if(|old| old.0 < *path).is_some() {}
            known.next_if(|old| old.0 == *path).filter(|old| old.1 == *stamp).map(|old| old.2)
        };
        let mut entries: Vec<_> = scanned.iter().map(&mut recall).collect();
        let recalled = entries.iter().flatten().count();
        let unread = scanned.iter().zip(&entries).filter(|(_, entry)| entry.is_none());
        let has_read_much = unread.map(|((_, stamp), _)| stamp.size).sum::<u64>() > 1 << 20;
        entries
            .par_iter_mut()
            .zip(&scanned)
            .filter(|(entry, _)| entry.is_none())
            .try_for_each(|(entry, (path, _))| store.take(root, path).map(|taken| *entry = taken))?;

        // Rewriting a large index takes longer than reading a few files again.
        if (scanned.len().max(self.known.len()) - recalled) * 1000 > recalled || has_read_much {
            let settled = scanned.iter().zip(&entries).filter(|((_, stamp), _)| has_settled(stamp, started));
            self.known = settled.filter_map(|((path, stamp), entry)| Some((path.clone(), *stamp, (*entry)?))).collect();
            self.unsaved = true;
        }
        Ok(scanned.into_iter().zip(entries).filter_map(|((path, _), entry)| Some((path, entry?))).collect())
    }

    pub fn contents(&self) -> impl Iterator<Item = Digest> {
        self.known.iter().map(|(_, _, entry)| entry.content)
    }
}

/// A file that changed within one tick of the file system's clock could change again and keep its stamp.
fn has_settled(stamp: &Stamp, now: i64) -> bool {
    const SECOND: i64 = 1_000_000_000;
    let tick = if stamp.changed_at % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
    stamp.changed_at + tick < now
}
