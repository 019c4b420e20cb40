//! Frees disk space. Caches can always be rebuilt; what jobs keep goes only when the user says so.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files;
use crate::error::Result;
use crate::home::Home;

const ABANDONED_AFTER: Duration = Duration::from_hours(30 * 24);

pub(super) fn cache_lock(home: &Home, key: &str) -> Result<PathBuf> {
    Ok(home.folder("locks")?.join(format!("cache-{key}")))
}

/// Drops the cache of each folder where no job is at work. Returns the bytes freed.
pub fn drop_idle_caches(home: &Home) -> Result<u64> {
    drop_caches(home, |_| true)
}

/// Drops the caches of folders that are gone, or have had no job for a month.
pub(super) fn drop_abandoned_caches(home: &Home) -> Result<u64> {
    drop_caches(home, |cache| {
        let marker = cache.join("folder");
        let idle = marker.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|at| at.elapsed().ok());
        !std::fs::read_to_string(marker).is_ok_and(|root| Path::new(&root).exists()) || idle > Some(ABANDONED_AFTER)
    })
}

fn drop_caches(home: &Home, is_chosen: impl Fn(&Path) -> bool) -> Result<u64> {
    let mut freed = 0;
    for entry in fs_err::read_dir(home.folder("cache")?)? {
        let entry = entry?;
        if is_chosen(&entry.path())
            && let Some(_lock) = files::try_lock(&cache_lock(home, &entry.file_name().to_string_lossy())?)?
        {
            // The index goes first: it vouches for the objects.
            files::remove(&entry.path().join("index"))?;
            freed += free(&entry.path())?;
        }
    }
    Ok(freed)
}

/// Drops the contents of a job's patches. Returns the bytes freed.
pub fn drop_kept(home: &Home, job: &str) -> Result<u64> {
    free(&home.data.join("kept").join(job))
}

fn free(folder: &Path) -> Result<u64> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let size = entries.filter_map(|entry| entry.metadata().ok()).filter(|found| found.is_file()).map(|f| f.len()).sum();
    files::remove(folder)?;
    Ok(size)
}
