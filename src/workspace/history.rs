//! A private `.git` for the copy, so that git works there and reaches nothing of the user's.

use std::path::Path;

use super::files;
use super::folder::Repository;
use super::outside::Mirror;
use crate::error::Result;

/// Whether the copy's `.git` is there, and nothing in it has changed since that time.
pub fn is_untouched(copy: &Path, since: i64) -> bool {
    let mut entries = ignore::WalkBuilder::new(copy.join(".git")).standard_filters(false).build();
    let is_old = |path: &Path| path.symlink_metadata().is_ok_and(|found| files::changed_at(&found) <= since);
    entries.all(|entry| entry.is_ok_and(|entry| is_old(entry.path())))
}

/// Replaces the copy's `.git`. It borrows the user's objects, which commands see at `objects`.
///
/// The user's git config stays behind, since remote URLs often hold tokens.
pub fn rebuild(copy: &Path, repository: Option<&Repository>, objects: &Path) -> Result<()> {
    let private = copy.join(".git");
    files::remove(&private)?;
    let Some(Repository { git_dir, common_dir }) = repository else { return Ok(()) };
    fs_err::create_dir_all(private.join("objects/info"))?;
    fs_err::write(private.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;

    let mirror = Mirror { since: 0, repoint: None, changed: Default::default() };
    let shared = ["refs", "packed-refs", "reftable", "shallow", "info"].map(|name| (common_dir, name));
    for (source, name) in [(git_dir, "HEAD"), (git_dir, "index")].into_iter().chain(shared) {
        if let Ok(real) = source.join(name).canonicalize() {
            mirror.sync(&real, &private.join(name))?;
        }
    }
    let own = std::fs::read_to_string(common_dir.join("config")).unwrap_or_default().to_lowercase();
    let formats =
        own.lines().map(str::trim).filter(|line| line.starts_with("objectformat") || line.starts_with("refstorage"));
    let config =
        formats.fold("[core]\nrepositoryformatversion = 1\n[extensions]\n".to_owned(), |all, line| all + line + "\n");
    Ok(fs_err::write(private.join("config"), config)?)
}
