//! A commit in place of the user's files: for a batch on a branch, and for work on another machine.
//!
//! The stage is a checkout in the cache. Only git writes to it, and no worker sees it.

use std::path::{Path, PathBuf};

use super::{Folder, Patch, Store, files};
use crate::error::{Error, Result};
use crate::sandbox::Git;

impl Store {
    /// Where the project's files are.
    pub fn files_of(&self, folder: &Folder) -> PathBuf {
        if folder.stage.is_some() { self.cache.join("stage") } else { folder.path().to_owned() }
    }

    /// Makes the stage hold a commit of the repository in `repository`.
    pub(super) fn check_out(&self, repository: &Path, commit: impl Fn() -> Result<String>) -> Result<()> {
        let (stage, memo) = (self.cache.join("stage"), self.cache.join("stage.commit"));
        if std::fs::read_to_string(&memo).ok() == Some(commit()?) {
            return Ok(());
        }
        let _writing = self.lock_files(true)?;
        // A branch may have moved on while this waited, and the stage must never go back.
        let commit = &commit()?;
        let index = self.cache.join("stage.index");
        if !memo.exists() {
            // A checkout that was cut short has left anything.
            [&stage, &index, &index.with_extension("index.lock")]
                .into_iter()
                .try_for_each(|path| files::remove(path))?;
        }
        files::remove(&memo)?;
        fs_err::create_dir_all(&stage)?;
        let git = Git::at(repository).with("GIT_INDEX_FILE", &index).with("GIT_WORK_TREE", &stage);
        git.text(&[
            "-c",
            "core.sparseCheckout=false",
            "read-tree",
            "-u",
            "--reset",
            "--no-recurse-submodules",
            commit,
        ])?;
        Ok(fs_err::write(memo, commit)?)
    }

    /// Brings the stage to the tip of a branch.
    pub fn follow(&self, folder: &Folder, branch: &str) -> Result<()> {
        self.check_out(folder.path(), || tip(folder, branch)?.ok_or_else(|| gone(branch)))
    }

    /// Adds one commit to a branch whose tip the stage holds. The user's index and files stay as they are.
    pub fn commit(&self, folder: &Folder, branch: &str, patch: &Patch, message: &str) -> Result<()> {
        if folder.checked_out()?.iter().any(|name| name == branch) {
            return Err(Error::blocked(format!("Nothing was committed, because the branch {branch} is checked out."))
                .hint("Switch to another, and resume the batch."));
        }
        let parent =
            self.lock_files(false).and_then(|_reading| Ok(fs_err::read_to_string(self.cache.join("stage.commit"))?))?;
        let scratch = tempfile::tempdir_in(&self.cache)?;
        let git = Git::at(folder.path()).with("GIT_INDEX_FILE", scratch.path().join("index"));
        let mut entries = String::new();
        for (path, change) in &patch.changes {
            let (mode, object) = match change.after {
                None => ("0", "0".repeat(parent.len())),
                Some(entry) => {
                    let filters =
                        if entry.mode.is_some() { format!("--path={path}") } else { "--no-filters".to_owned() };
                    (
                        entry.git_mode(),
                        git.text(&["hash-object", "-w", &filters, "--", &self.path(entry.content).to_string_lossy()])?,
                    )
                }
            };
            entries += &format!("{mode} {object}\t{path}\0");
        }
        git.text(&["read-tree", &parent])?;
        git.fed(&["update-index", "--replace", "-z", "--index-info"], entries.as_bytes())?;
        let tree = git.text(&["write-tree"])?;
        let commit_as =
            |who: &[&str]| git.fed(&[who, &["commit-tree", "-p", &parent, &tree]].concat(), message.as_bytes());
        let commit = commit_as(&[])
            .or_else(|_| commit_as(&["-c", "user.name=piecework", "-c", "user.email=piecework@localhost"]))?;
        git.text(&["update-ref", &format!("refs/heads/{branch}"), String::from_utf8_lossy(&commit).trim(), &parent])
            .map(drop)
    }
}

fn gone(branch: &str) -> Error {
    Error::blocked(format!("The branch {branch} is gone.")).hint("Make it again, or start a new batch.")
}

fn tip(folder: &Folder, branch: &str) -> Result<Option<String>> {
    let found =
        crate::sandbox::git(folder.path(), &["rev-parse", "--verify", "--quiet", &format!("refs/heads/{branch}")], 1)?;
    Ok(String::from_utf8_lossy(&found.stdout).lines().next().map(str::to_owned))
}

impl Folder {
    /// Starts a branch at HEAD, or makes sure that one that `has_begun` is still there.
    pub fn start_branch(&self, branch: &str, has_begun: bool) -> Result<()> {
        let git = Git::at(self.path());
        let name = format!("refs/heads/{branch}");
        let head = self.repository()?.and_then(|_| git.text(&["rev-parse", "--verify", "HEAD^{commit}"]).ok());
        let head = head.ok_or_else(|| {
            Error::usage("`--branch` needs a git repository with a commit").hint("Commit your files first.")
        })?;
        if branch.starts_with('-') || branch == "HEAD" || git.text(&["check-ref-format", &name]).is_err() {
            return Err(
                Error::usage(format!("`{branch}` is no name for a branch")).hint("Use one like `piecework/pages`.")
            );
        }
        let base = if has_begun { tip(self, branch)?.ok_or_else(|| gone(branch))? } else { head };
        if git.text(&["cat-file", "-e", &format!("{base}:{}", self.dir)]).is_err() {
            return Err(Error::usage(format!("{} is in no commit, so the branch would lack it", self.dir))
                .hint("Commit it first."));
        }
        match tip(self, branch)? {
            _ if has_begun => Ok(()),
            Some(_) => Err(Error::usage(format!("there is a branch {branch} already"))
                .hint("Name a new one, or go on with `--resume`.")),
            None => git
                .text(&["update-ref", &name, &base, ""])
                .map(drop)
                .map_err(|error| Error::usage(error).hint("Name another branch.")),
        }
    }

    /// The branches that the repository's worktrees are on.
    fn checked_out(&self) -> Result<Vec<String>> {
        let listing = Git::at(self.path()).text(&["worktree", "list", "--porcelain"])?;
        Ok(listing.lines().filter_map(|line| line.strip_prefix("branch refs/heads/")).map(str::to_owned).collect())
    }
}
