//! One file's change: worked out, shown, and written with a way back.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::Edit;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::lead::short_hash;
use crate::output::clip;
use crate::redact::Secrets;

pub struct Change {
    pub path: PathBuf,
    pub reasons: Vec<&'static str>,
    pub(super) edits: Vec<Edit>,
}

/// What we last did to a file.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The file as it would be without us. `None` if we made it.
    original: Option<String>,
    written: blake3::Hash,
    /// The folders that we made for it, deepest first.
    folders: Vec<PathBuf>,
}

/// `None` stands for no file.
pub struct Versions {
    before: Option<String>,
    pub(super) after: Option<String>,
    /// What a removal would go back to.
    original: Option<String>,
}

impl Change {
    /// Reads the file as it is now. One that nobody has touched since our change goes back to its very bytes.
    pub fn versions(&self, home: &Home, is_removal: bool) -> Result<Versions> {
        let before = match std::fs::read(&self.path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => return Err(Error::usage(format!("{}: {error}", self.path.display()))),
            Ok(bytes) => Some(String::from_utf8(bytes).map_err(|_| self.unreadable("it is not UTF-8"))?),
        };
        let hash = before.as_ref().map(|text| blake3::hash(text.as_bytes()));
        let is_all_ours = self.edits.iter().all(|edit| matches!(edit, Edit::Whole(_)));
        let original = match self.record(home) {
            Some(record) if hash == Some(record.written) || is_all_ours => record.original,
            None if !is_removal => before.clone(),
            _ => self.edited(before.clone(), self.edits.iter().map(Edit::reversed))?,
        };
        let after = if is_removal { original.clone() } else { self.edited(before.clone(), self.edits.clone())? };
        Ok(Versions { before, after, original })
    }

    fn edited(&self, mut text: Option<String>, edits: impl IntoIterator<Item = Edit>) -> Result<Option<String>> {
        for edit in edits {
            text =
                edit.apply(&self.path.to_string_lossy(), text.as_deref()).map_err(|cause| self.unreadable(&cause))?;
        }
        Ok(text)
    }

    fn unreadable(&self, cause: &str) -> Error {
        Error::usage(format!("{} does not parse: {cause}", self.path.display()))
            .hint("Nothing was changed. Put it right, and run this again.")
    }

    /// Returns where the backup is, if there was a file to back up.
    pub fn write(&self, home: &Home, is_removal: bool) -> Result<Option<PathBuf>> {
        // The agent may have written to it while the user was reading.
        let Versions { before, after, original } = self.versions(home, is_removal)?;
        if before == after {
            return Ok(None);
        }
        let backups = home.folder("backups")?;
        let backup = before.map(|text| self.back_up(&backups, &text)).transpose()?;

        let mut folders = self.record(home).map(|record| record.folders).unwrap_or_default();
        if !is_removal {
            folders.extend(self.path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
            let record = Record {
                original,
                written: blake3::hash(after.as_deref().unwrap_or_default().as_bytes()),
                folders: folders.clone(),
            };
            replace(&self.record_path(home), &serde_json::to_string(&record)?)?;
        }

        match after {
            Some(text) => replace(&self.path, &text)?,
            None => fs_err::remove_file(&self.path)?,
        }
        if is_removal {
            for folder in folders {
                // One that holds anything else stays.
                let _ = std::fs::remove_dir(folder);
            }
            crate::workspace::remove(&self.record_path(home))?;
        }
        Ok(backup)
    }

    fn back_up(&self, folder: &Path, text: &str) -> Result<PathBuf> {
        let time = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S%.3f").to_string();
        let backup = folder.join(format!("{time}-{}", self.path.file_name().unwrap_or_default().display()));
        replace(&backup, text)?;
        Ok(backup)
    }

    fn record_path(&self, home: &Home) -> PathBuf {
        home.data.join("backups").join(format!("{}.record", short_hash(self.path.as_os_str().as_encoded_bytes())))
    }

    fn record(&self, home: &Home) -> Option<Record> {
        serde_json::from_slice(&std::fs::read(self.record_path(home)).ok()?).ok()
    }
}

impl Versions {
    /// Empty when nothing changes. It has no lines of context, since those may hold the user's keys.
    pub fn diff(&self) -> String {
        let [before, after] = [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default());
        let diff = similar::TextDiff::from_lines(before, after);
        let changes = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
        // So may a line that only gains a comma.
        let redactor = Secrets::from_environment(&[]).for_text();
        changes
            .map(|change| clip(&format!("{}{}", change.tag(), redactor.redact(change.value())), 600) + "\n")
            .collect()
    }
}

/// In one step, through a link, and with the owner and permissions that it had.
fn replace(path: &Path, text: &str) -> Result<()> {
    let dangling = || Some(path.with_file_name(path.read_link().ok()?));
    let path = path.canonicalize().ok().or_else(dangling).unwrap_or_else(|| path.to_owned());
    let folder = path.parent().expect("a file has a folder");
    fs_err::create_dir_all(folder)?;
    let cannot = |error: std::io::Error| {
        Error::fault(format!("{} cannot be written: {error}", path.display()))
            .hint("Make the change by hand: `--dry-run` shows it.")
    };
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(cannot)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(std::fs::Permissions::from_mode(old.mode()))?;
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
    }
    file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_data()).map_err(cannot)?;
    file.persist(&path).map(drop).map_err(|error| cannot(error.error))
}
