//! Moves patches onto files that have changed since, and shows patches as diffs. git does the line work.

use std::ffi::OsString;

use super::files;
use super::patch::{Change, Entry, Patch};
use super::store::Store;
use crate::error::Result;
use crate::sandbox::git;

pub struct Merged {
    /// From the present files to the result, for every path that merged.
    pub patch: Patch,
    pub conflicts: Vec<String>,
}

impl Store {
    /// Applies `patches`, in order, to the files that `present` gives.
    pub(super) fn merge(&self, patches: &[Patch], present: impl Fn(&str) -> Result<Option<Entry>>) -> Result<Merged> {
        let mut merged = Merged { patch: Patch::default(), conflicts: Vec::new() };
        for patch in patches {
            merged.patch.spare_dirs.extend(patch.spare_dirs.iter().cloned());
            for (path, change) in &patch.changes {
                let so_far = match merged.patch.changes.get(path) {
                    Some(so_far) => *so_far,
                    None => present(path).map(|entry| Change { before: entry, after: entry })?,
                };
                match self.merge_file(*change, so_far.after)? {
                    Some(result) => merged.patch.set(path, so_far.before, result),
                    None => merged.conflicts.push(path.clone()),
                }
            }
        }
        Ok(merged)
    }

    /// `None` on a conflict.
    fn merge_file(&self, change: Change, present: Option<Entry>) -> Result<Option<Option<Entry>>> {
        if let Some(result) = pick(change.before, change.after, present) {
            return Ok(Some(result));
        }
        let (Some(base), Some(ours), Some(theirs)) = (change.before, change.after, present) else { return Ok(None) };
        let are_files = [base, ours, theirs].iter().all(|entry| entry.mode.is_some());
        let Some(mode) = pick(base.mode, ours.mode, theirs.mode).filter(|_| are_files) else { return Ok(None) };
        let content = match pick(base.content, ours.content, theirs.content) {
            Some(content) => content,
            None => {
                let mut arguments = ["merge-file", "--stdout", "--quiet"].map(OsString::from).to_vec();
                arguments.extend([theirs, base, ours].map(|entry| self.path(entry.content).into()));
                // The exit code counts the conflicts, or is 255 for binary files.
                let output = git(&self.cache, &arguments, 255)?;
                if !output.status.success() {
                    return Ok(None);
                }
                self.put(&output.stdout)?
            }
        };
        Ok(Some(Some(Entry { content, mode })))
    }

    /// A diff that `git apply` takes.
    pub fn diff(&self, patch: &Patch) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir_in(&self.cache)?;
        let sides = ["a", "b"].map(|side| scratch.path().join(side));
        sides.iter().try_for_each(fs_err::create_dir)?;
        for (path, change) in &patch.changes {
            for (side, entry) in sides.iter().zip([change.before, change.after]) {
                let Some(entry) = entry else { continue };
                files::make_parents(side, path)?;
                files::create(&side.join(path), &self.read(entry.content)?, entry.mode)?;
            }
        }
        let options = "-c core.autocrlf=false diff --no-index --no-renames --no-prefix --no-color --no-ext-diff --no-textconv --binary a b";
        let mut diff = git(scratch.path(), &options.split(' ').collect::<Vec<_>>(), 1)?.stdout;
        diff.split_mut(|byte| *byte == b'\n').for_each(name_both_sides);
        Ok(diff)
    }
}

/// Between two folders, git heads a new file with `b/x b/x` and a deleted one with `a/x a/x`.
fn name_both_sides(line: &mut [u8]) {
    const HEAD: &[u8] = b"diff --git ";
    if line.starts_with(HEAD) {
        let names = &mut line[HEAD.len()..];
        let quote = usize::from(names[0] == b'"');
        names[quote] = b'a';
        names[names.len() / 2 + 1 + quote] = b'b';
    }
}

/// A three-way merge of values that cannot be split. `None` when both sides changed, and differently.
fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if theirs == base || theirs == ours { Some(ours) } else { (ours == base).then_some(theirs) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::home::Home;
    use crate::workspace::Folder;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn both_edits_survive_or_there_is_a_conflict(ours in 0..9usize, theirs in 0..9usize, crlf: bool) {
            let temporary = tempfile::tempdir().unwrap();
            let home = Home { config: temporary.path().into(), data: temporary.path().into() };
            let store = Store::open(&home, &Folder { root: "/".into(), ..Folder::default() }, "job").unwrap();
            let file = |edits: &[(usize, &str)]| {
                let word = |line| edits.iter().find(|edit| edit.0 == line).map_or("行", |edit| edit.1);
                let end = if crlf { "\r\n" } else { "\n" };
                let text: String = (0..9).map(|line| format!("{} {line}{end}", word(line))).collect();
                Some(Entry { content: store.put(text.as_bytes()).unwrap(), mode: Some(0o644) })
            };
            let mut patch = Patch::default();
            patch.set("f", file(&[]), file(&[(ours, "ours")]));
            let users = file(&[(theirs, "theirs")]);

            let merged = store.merge(&[patch.clone()], |_| Ok(users)).unwrap();
            prop_assert_eq!(merged.conflicts.is_empty(), ours.abs_diff(theirs) > 1);
            if let Some(change) = merged.patch.changes.get("f") {
                prop_assert_eq!(change.after, file(&[(ours, "ours"), (theirs, "theirs")]));
                let undone = store.merge(&[patch.reversed()], |_| Ok(change.after)).unwrap();
                prop_assert_eq!(undone.patch.changes["f"].after, users);
            }
        }
    }
}
