//! The user's folder, and what git knows about it. Nothing here writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::card::split;
use crate::error::{Error, Result};
use crate::redact::is_secret_file;
use crate::sandbox::git;

const MOST_DIFFED: usize = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Folder {
    /// The top of the repository, or the folder itself where there is none.
    pub root: String,
    /// Where the user stood, relative to `root`. Commands run there.
    pub dir: String,
    /// Where the project's files are those of a commit, a name for that. The folder then only lends what git ignores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
}

pub struct Repository {
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Folder {
    pub fn current() -> Result<Self> {
        Self::at(&std::env::current_dir()?)
    }

    pub fn at(here: &Path) -> Result<Self> {
        let here = here.canonicalize().map_err(|error| {
            Error::usage(format!("the folder {} cannot be opened: {error}", here.display()))
                .hint("Name one that exists.")
        })?;
        let root = match Self::top_of(&here) {
            // A scratch folder that its repository ignores is a project of its own.
            Some(top) if top == here || !git(&here, &["check-ignore", "-q", "."], 1)?.status.success() => top,
            _ => &here,
        };
        let text = |path: &Path| {
            let error = || Error::usage(format!("{} is not a UTF-8 path", here.display())).hint("Rename the folder.");
            path.to_str().map(str::to_owned).ok_or_else(error)
        };
        Ok(Self { root: text(root)?, dir: text(here.strip_prefix(root).unwrap_or(&here))?, stage: None })
    }

    /// The repository that a folder is in.
    pub fn top_of(folder: &Path) -> Option<&Path> {
        folder.ancestors().find(|folder| folder.is_absolute() && is_repository(folder) && !is_too_wide(folder))
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.root)
    }

    /// Where the user stood.
    pub fn here(&self) -> String {
        format!("{}/{}", self.root, self.dir)
    }

    /// The repository's and the user's own ignore rules.
    pub fn excludes(&self) -> Result<Vec<ignore::gitignore::Gitignore>> {
        let own = self.repository()?.map(|found| found.common_dir.join("info/exclude"));
        Ok(own
            .into_iter()
            .chain(ignore::gitignore::gitconfig_excludes_path())
            .map(|file| super::scan::ignore_file("", &file))
            .collect())
    }

    /// Refuses a folder that cannot be a project.
    pub fn validate(&self) -> Result<()> {
        if is_too_wide(self.path()) {
            return Err(Error::usage(format!("{} holds your whole home, and a job copies its folder", self.root))
                .hint("Change to the project's folder."));
        }
        Ok(())
    }

    /// A name for this folder among our own files.
    pub(super) fn key(&self) -> String {
        let name = match &self.stage {
            Some(stage) => format!("{}\0{stage}", self.root),
            None => self.root.clone(),
        };
        blake3::hash(name.as_bytes()).to_hex()[..16].to_owned()
    }

    /// A path as the user would write it here, made relative to the root.
    pub fn relative(&self, path: &str) -> Option<String> {
        match Path::new(path).strip_prefix(&self.root) {
            Ok(inside) => crate::card::join("", inside.to_str()?),
            Err(_) if path.starts_with('/') => None,
            Err(_) => crate::card::join(&self.dir, path),
        }
    }

    /// The reverse of [`Self::relative`].
    pub fn shown(&self, path: &str) -> String {
        let dir: Vec<_> = self.dir.split('/').filter(|part| !part.is_empty()).collect();
        let shared = dir.iter().zip(path.split('/')).take_while(|(a, b)| *a == b).count();
        "../".repeat(dir.len() - shared) + path.splitn(shared + 1, '/').nth(shared).unwrap_or(".")
    }

    /// `None` on a detached HEAD, for a stage, and outside a repository.
    pub fn branch(&self) -> Result<Option<String>> {
        let Some(repository) = self.repository()?.filter(|_| self.stage.is_none()) else { return Ok(None) };
        let head = fs_err::read_to_string(repository.git_dir.join("HEAD"))?;
        Ok(match head.trim().strip_prefix("ref: refs/heads/") {
            // With reftables, the file is only a stand-in.
            Some(".invalid") => {
                self.ask_git(&["symbolic-ref", "--quiet", "--short", "HEAD"], 1)?.lines().next().map(str::to_owned)
            }
            name => name.map(str::to_owned),
        })
    }

    /// A line for each path, as `git status` has it.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        Ok(self
            .ask_git(&["status", "--porcelain", "--untracked-files=normal"], 0)?
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// The paths in `first` come first, and only those are shown whole if they are new. Secret files are left out.
    pub fn uncommitted_diff(&self, first: &[String]) -> Result<String> {
        let paths = |arguments: &[&str]| {
            let listing = self.ask_git(arguments, 128)?;
            let shown = listing.split_terminator('\0').filter(|path| !is_secret_file(split(path).1)).map(str::to_owned);
            Ok::<(Vec<_>, Vec<_>), Error>(shown.partition(|path| first.contains(path)))
        };
        let diff = |against: &str, paths: &[&str]| {
            let options =
                ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", against, "--"];
            self.ask_git(&[&options, paths].concat(), 1)
        };
        let diff_of_changed = |paths: Vec<String>| {
            let paths: Vec<_> = paths.iter().take(MOST_DIFFED).map(String::as_str).collect();
            if paths.is_empty() { Ok(String::new()) } else { diff("HEAD", &paths) }
        };
        let (changed_first, other_changed) = paths(&["diff", "HEAD", "--name-only", "-z", "--"])?;
        let (new_first, other_new) = paths(&["ls-files", "-zo", "--exclude-standard"])?;

        let mut text = diff_of_changed(changed_first)?;
        for path in new_first.iter().take(MOST_DIFFED) {
            text += &diff("--no-index", &["/dev/null", path])?;
        }
        if !other_new.is_empty() {
            text += &format!("Other new files: {}\n", crate::output::list(other_new));
        }
        Ok(text + &diff_of_changed(other_changed)?)
    }

    pub(super) fn tracked(&self) -> Result<BTreeSet<String>> {
        let listing = self.ask_git(&["ls-files", "-z", "--recurse-submodules"], 0)?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Follows git's own pointer files, since starting git for it would be a tenth of a small job.
    pub(super) fn repository(&self) -> Result<Option<Repository>> {
        if !is_repository(self.path()) {
            return Ok(None);
        }
        let pointer = |file: PathBuf| {
            std::fs::read_to_string(file).ok().map(|text| text.trim_start_matches("gitdir: ").trim_end().to_owned())
        };
        let git_dir =
            fs_err::canonicalize(self.path().join(pointer(self.path().join(".git")).as_deref().unwrap_or(".git")))?;
        let common_dir = fs_err::canonicalize(git_dir.join(pointer(git_dir.join("commondir")).unwrap_or_default()))?;
        Ok(Some(Repository { git_dir, common_dir }))
    }

    /// Empty outside a repository.
    fn ask_git(&self, arguments: &[&str], tolerated: i32) -> Result<String> {
        if !is_repository(self.path()) {
            return Ok(String::new());
        }
        Ok(String::from_utf8_lossy(&git(self.path(), arguments, tolerated)?.stdout).into_owned())
    }
}

fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.is_file() || git.join("HEAD").exists()
}

fn is_too_wide(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_written_from_where_the_user_stands() {
        let folder = Folder { root: "/p".into(), dir: "app/web".into(), stage: None };
        for (shown, path) in [("a.js", "app/web/a.js"), ("../b.js", "app/b.js"), ("../../lib/c.js", "lib/c.js")] {
            assert_eq!((folder.shown(path), folder.relative(shown)), (shown.into(), Some(path.into())));
        }
        assert_eq!(["/p/x", "/etc/x", "../../../x"].map(|path| folder.relative(path)), [Some("x".into()), None, None]);
    }
}
