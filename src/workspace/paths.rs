//! What a path from a model really names. Our file tools and prompt loaders go through here.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Entry, State, Workspace, files};
use crate::card::split;
use crate::error::{Error, Result};

const MOST_LINKS: usize = 40;
/// Output up to this size is passed on as it is.
const SHORT_OUTPUT: usize = 2000;

/// A path inside the workspace, with every link resolved.
pub struct Place {
    /// Relative to the root.
    pub path: String,
    /// Where its bytes are on this machine.
    pub real: PathBuf,
    is_read_only: bool,
}

impl Workspace<'_> {
    /// Refuses secret files and whatever is outside the workspace, in words meant for the model.
    pub fn resolve(&self, asked: &str) -> Result<Place> {
        if let Some(real) = self.saved_output(asked) {
            return Ok(Place { path: asked.to_owned(), real, is_read_only: true });
        }
        if asked.contains('\0') || asked.len() > 2000 || asked.split('/').any(|name| name.len() > 255) {
            return Err(Error::usage("That is not a valid path: it is too long, or holds a NUL. Choose another."));
        }
        let outside = || Error::usage(format!("{asked} is outside the project. Use a path relative to it."));
        let supplies = self.current_supplies();
        let locate = |path: &str| {
            let mut lenders = Path::new(path).ancestors().filter_map(|dir| Some((dir, supplies.get(dir)?.borrowed()?)));
            let lent =
                lenders.next().and_then(|(dir, source)| Some(source.join(Path::new(path).strip_prefix(dir).ok()?)));
            let is_read_only = lent.is_some();
            let real = lent.unwrap_or_else(|| self.slot.copy.join(path)).components().collect();
            Place { path: path.to_owned(), real, is_read_only }
        };
        // The parts still to walk, last first.
        let parts_of = |path: &str, from: &str| -> Option<Vec<String>> {
            let inside =
                [self.folder.path(), &self.slot.copy].iter().find_map(|root| Path::new(path).strip_prefix(root).ok());
            let whole = match inside {
                Some(inside) => inside.to_str()?.to_owned(),
                None if path.starts_with(['/', '~']) => return None,
                None => format!("{from}/{path}"),
            };
            Some(whole.rsplit('/').filter(|part| !["", "."].contains(part)).map(str::to_owned).collect())
        };

        let mut pending = parts_of(asked, &self.folder.dir).ok_or_else(outside)?;
        let mut path = String::new();
        let mut links = 0;
        while let Some(part) = pending.pop() {
            let next = crate::card::join(&path, &part).ok_or_else(outside)?;
            let real = locate(&next).real;
            if part.eq_ignore_ascii_case(".git") {
                return Err(Error::usage(format!("{asked} belongs to git. Use git commands to look at history.")));
            } else if crate::redact::is_secret_file(&part) && !real.is_dir() {
                return Err(Error::usage(format!(
                    "{asked} may hold secrets, so it cannot be opened. Work without it."
                )));
            }
            path = match real.read_link() {
                Err(_) => next,
                Ok(_) if links == MOST_LINKS => return Err(Error::usage(format!("{asked} is a loop of links."))),
                Ok(target) => {
                    links += 1;
                    pending.extend(target.to_str().and_then(|target| parts_of(target, &path)).ok_or_else(outside)?);
                    String::new()
                }
            };
        }
        if self.is_out_of_sight(&path) {
            return Err(Error::usage(format!("{asked} is not among the card's files. Work with those alone.")));
        }
        Ok(locate(&path))
    }

    /// Writes a file for the worker, keeping its permissions.
    pub fn write(&self, place: &Place, bytes: &[u8]) -> Result<()> {
        let shown = self.folder.shown(&place.path);
        if place.is_read_only {
            return Err(Error::usage(format!("{shown} is among dependencies or large data, which are read-only.")));
        }
        if let Some(reason) = self.refusal(&place.path) {
            return Err(Error::usage(format!("{shown} {reason}. Solve the task without changing it.")));
        }
        let present = files::look(&place.real)?;
        if present.as_ref().is_some_and(|found| !found.is_file()) || split(&place.path).1 == files::TEMPORARY {
            return Err(Error::usage(format!("{shown} is not a file. Name a file.")));
        }
        let mut work = self.work()?;
        let mode = Some(present.map_or(0o644, |found| found.mode() & 0o777));
        self.disturb(State::Worked { captured: false });
        files::make_parents(&self.slot.copy, &place.path)?;
        files::replace(&place.real, bytes, mode, false)?;
        // Only a walk can tell whether a new file is ignored, or what new ignore rules do.
        if let Some(before) = self.base().files.get(&place.path).filter(|_| !place.path.ends_with(".gitignore")) {
            work.set(&place.path, Some(*before), Some(Entry { content: self.store.put(bytes)?, mode }));
            self.work.replace(work);
            self.state.set(State::Worked { captured: true });
        }
        Ok(())
    }

    /// Fits output into about `limit` bytes, and saves the whole where tools and commands can read it.
    pub fn shorten_output(&self, text: &str, limit: usize) -> Result<String> {
        let Some(summary) =
            (text.len() > limit.min(SHORT_OUTPUT)).then(|| crate::output::summarize(text, limit)).flatten()
        else {
            return Ok(text.trim_end().to_owned());
        };
        let path = self.save_output(text.as_bytes())?;
        Ok(format!("{}\n[The whole output is in {}]", summary.trim_end(), path.display()))
    }

    /// Saves `bytes` where tools and commands can read them, and returns the path.
    pub fn save_output(&self, bytes: &[u8]) -> Result<PathBuf> {
        let name = format!("{}.txt", &super::Digest::of(bytes).hex()[..8]);
        let path = self.slot.path.join("setup/outputs").join(name);
        fs_err::write(&path, bytes)?;
        Ok(path)
    }

    fn saved_output(&self, asked: &str) -> Option<PathBuf> {
        let path = Path::new(asked);
        (path.parent()? == self.slot.path.join("setup/outputs") && path.is_file()).then(|| path.to_owned())
    }

    /// The project's files that `text` names, in the order of first mention.
    pub fn files_named_in(&self, text: &str) -> Vec<String> {
        let base = self.base();
        let work = self.work.borrow();
        let mut named = Vec::new();
        let mut seen = HashSet::new();
        for word in crate::output::path_words(text).filter(|word| word.contains(['.', '/'])) {
            let in_copy = Path::new(word).strip_prefix(&self.slot.copy).ok().and_then(Path::to_str).map(str::to_owned);
            let path = in_copy.or_else(|| self.folder.relative(word));
            let exists =
                |path: &String| work.changes.get(path).map_or(base.files.contains_key(path), |c| c.after.is_some());
            if let Some(path) = path.filter(|path| exists(path) && seen.insert(path.clone())) {
                named.push(path);
            }
        }
        named
    }
}
