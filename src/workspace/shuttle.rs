//! Carries a project and a parcel to another machine and back, through a git remote.
//!
//! It has a repository of its own, with no filters, so bytes arrive as they left and the user's is never written.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::patch::Tree;
use super::{Folder, Patch, Snapshot, Store};
use crate::card::split;
use crate::error::{Error, Result};
use crate::output::pattern;
use crate::redact::is_secret_file;
use crate::sandbox::Git;

const REFS: &str = "refs/piecework";

pub struct Shuttle {
    repository: PathBuf,
    remote: String,
    /// What the ref `base` holds, so that only changes are sent again.
    sent: Option<Tree>,
}

impl Shuttle {
    pub fn open(repository: &Path, remote: &str) -> Result<Self> {
        if !repository.join("info/attributes").exists() {
            fs_err::create_dir_all(repository.join("info"))?;
            Git::at(repository).text(&["init", "--quiet", "--bare", "--template="])?;
            fs_err::write(repository.join("info/attributes"), "* -text -filter -ident -working-tree-encoding\n")?;
        }
        Ok(Self { repository: repository.to_owned(), remote: remote.to_owned(), sent: None })
    }

    /// Pushes `parcel` as `name`. With a `project`, its parent is that, which also stays on the remote under its own name.
    pub fn send(&mut self, name: &str, parcel: &[u8], project: Option<(&str, &Snapshot, &Store)>) -> Result<()> {
        let mut stream = std::io::BufWriter::new(tempfile::tempfile_in(&self.repository)?);
        let commit = |name: &str, parent: bool| {
            let from = if parent { format!("from {REFS}/base^0\n") } else { String::new() };
            format!("commit {REFS}/{name}\ncommitter piecework <piecework@localhost> now\ndata 0\n{from}")
        };
        let mut refs = vec![format!("+{REFS}/parcel:{REFS}/{name}")];
        if let Some((base, snapshot, store)) = project {
            let tree =
                Tree::from_iter(snapshot.files.clone().into_iter().filter(|(path, _)| !is_secret_file(split(path).1)));
            let changes = Patch::between(self.sent.as_ref().unwrap_or(&Tree::new()), &tree).changes;
            let mut stream = std::io::BufWriter::new(tempfile::tempfile_in(&self.repository)?);
            stream.write_all(commit("base", self.sent.take().is_some()).as_bytes())?;
            // Removals first, since a new file may take the place of a folder.
            for (path, _) in changes.iter().filter(|(_, change)| change.after.is_none()) {
                writeln!(stream, "D {}", quoted(path))?;
            }
            for (path, entry) in changes.iter().filter_map(|(path, change)| Some((path, change.after?))) {
                add_file(&mut stream, entry.git_mode(), path, &store.read(entry.content)?)?;
            }
            self.import(stream)?;
            self.sent = Some(tree);
            refs.push(format!("+{REFS}/base:{REFS}/{base}"));
        }
        stream.write_all(format!("{}deleteall\n", commit("parcel", project.is_some())).as_bytes())?;
        add_file(&mut stream, "100644", "parcel", parcel)?;
        self.import(stream)?;
        self.reach("push", &refs)
    }

    /// The parcel of that name. With a `store`, the project that came with it goes on its stage.
    pub fn receive(&self, name: &str, store: Option<&Store>) -> Result<Vec<u8>> {
        self.reach("fetch", &[format!("+{REFS}/{name}:{REFS}/received")])?;
        let git = Git::at(&self.repository);
        if let Some(store) = store {
            store.check_out(&self.repository, || git.text(&["rev-parse", &format!("{REFS}/received^")]))?;
        }
        git.fed(&["cat-file", "blob", &format!("{REFS}/received:parcel")], &[])
    }

    /// Takes these names off the remote, as far as it lets us.
    pub fn withdraw(&self, names: &[&str]) {
        let _ = self.reach("push", &Vec::from_iter(names.iter().map(|name| format!(":{REFS}/{name}"))));
    }

    pub fn check(&self) -> Result<()> {
        self.reach("ls-remote", &[format!("{REFS}/none")])
    }

    fn import(&self, stream: std::io::BufWriter<std::fs::File>) -> Result<()> {
        let file = stream.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        Git::at(&self.repository).reading(&["fast-import", "--quiet", "--force", "--date-format=now"], file).map(drop)
    }

    fn reach(&self, command: &str, refs: &[String]) -> Result<()> {
        let words =
            Vec::from_iter([command, "--quiet", "--", &self.remote].into_iter().chain(refs.iter().map(String::as_str)));
        let hint =
            "Check the remote's address, and that this machine may push to it without being asked for a password.";
        Git::at(&self.repository)
            .with("GIT_TERMINAL_PROMPT", "0")
            .text(&words)
            .map(drop)
            .map_err(|error| Error::fault(error.message).hint(hint))
    }
}

fn add_file(stream: &mut impl Write, mode: &str, path: &str, bytes: &[u8]) -> std::io::Result<()> {
    writeln!(stream, "M {mode} inline {}\ndata {}", quoted(path), bytes.len())?;
    stream.write_all(bytes)
}

fn quoted(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl Folder {
    /// A remote's name stands for its address, and a path is made absolute.
    pub fn remote_address(&self, remote: &str) -> Result<String> {
        let named = Git::at(self.path()).text(&["remote", "get-url", "--", remote]).ok();
        let path =
            named.as_ref().map_or_else(|| PathBuf::from(remote), |address| self.path().join(address)).canonicalize();
        let address =
            path.map_or_else(|_| named.unwrap_or_else(|| remote.to_owned()), |path| path.display().to_string());
        if pattern!(r"^https?://[^/]*@|://[^/]*:[^/]*@").is_match(&address) {
            return Err(Error::usage("the remote's address holds a login, which Temporal would store")
                .hint("Use SSH or a credential helper."));
        }
        Ok(address)
    }

    pub fn has_remote(&self, address: &str) -> bool {
        let names = Git::at(self.path())
            .text(&["remote"])
            .ok()
            .filter(|_| self.repository().is_ok_and(|found| found.is_some()));
        names
            .iter()
            .flat_map(|names| names.lines())
            .any(|name| self.remote_address(name).is_ok_and(|own| own == address))
    }
}

impl Store {
    /// A place for a shuttle's repository, which goes with the cache.
    pub fn hangar(&self) -> Result<PathBuf> {
        let place = self.cache.join("shuttle");
        Ok(fs_err::create_dir_all(&place).map(|()| place)?)
    }

    /// All that another machine needs to use these patches.
    pub fn pack<'a>(&self, patches: impl Iterator<Item = &'a Patch>) -> Result<Vec<Vec<u8>>> {
        std::collections::HashSet::<_>::from_iter(patches.flat_map(Patch::contents))
            .into_iter()
            .map(|digest| self.read(digest))
            .collect()
    }

    /// Makes a patch from another machine one of ours. git knows only two modes, so those of `folder` are put back.
    pub fn adopt(&self, patch: &mut Patch, folder: &Folder) -> Result<()> {
        for (path, change) in &mut patch.changes {
            if crate::card::join("", path).as_ref() != Some(path)
                || path.split('/').any(|name| name.eq_ignore_ascii_case(".git"))
            {
                return Err(Error::fault(format!(
                    "another machine has sent a change to {path}, which is no part of the project"
                )));
            }
            let (Some(before), Some(present)) = (&mut change.before, self.take(&self.files_of(folder), path)?) else {
                continue;
            };
            if before.git_mode() == present.git_mode() {
                change
                    .after
                    .iter_mut()
                    .filter(|after| after.mode == before.mode)
                    .for_each(|after| after.mode = present.mode);
                before.mode = present.mode;
            }
        }
        self.keep(patch)
    }
}
