//! Walks a folder and sorts what it holds: the project's own files, and the rest.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::files::{self, FILE_LIMIT};
use super::outside;
use crate::error::{Error, Result};

const MOST_FILES: usize = 1_000_000;

/// What changes whenever a file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub changed_at: i64,
    inode: u64,
}

#[derive(Default)]
pub struct Scan {
    pub files: Vec<(String, Stamp)>,
    /// Ignored, secret, huge, or with a name that is not UTF-8. A folder stands for all that it holds.
    pub outside: Vec<PathBuf>,
    pub empty_dirs: Vec<String>,
}

/// A decision about a path that overrides the ignore rules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// In the project whatever its size, or a folder above such a file.
    Kept,
    /// In the project unless it is huge, or a folder above such a file.
    Tracked,
    Unknown,
}

pub struct Scanner<'a> {
    pub root: &'a Path,
    /// The repository's and the user's own ignore rules.
    pub excludes: &'a [Gitignore],
    /// Asked only about paths that would be left outside.
    pub standing: &'a (dyn Fn(&str) -> Standing + Sync),
    /// Paths that are not looked at.
    pub skips: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// The `.gitignore` files from a folder up to the root.
struct Rules<'a> {
    own: Option<Gitignore>,
    above: Option<&'a Rules<'a>>,
    /// Inside an ignored folder that holds tracked files.
    all_ignored: bool,
}

impl Scanner<'_> {
    pub fn scan(&self) -> Result<Scan> {
        self.folder("", None, false, &AtomicUsize::new(0))
    }

    fn folder(&self, dir: &str, above: Option<&Rules>, all_ignored: bool, seen: &AtomicUsize) -> Result<Scan> {
        let folder = self.root.join(dir);
        let entries = fs_err::read_dir(&folder)?.collect::<Result<Vec<_>, _>>()?;
        if seen.fetch_add(entries.len(), Ordering::Relaxed) + entries.len() > MOST_FILES {
            return Err(Error::fault(format!("{} holds more than the limit of a million files", self.root.display()))
                .hint("Add data and build folders to .gitignore."));
        }
        let has_rules =
            entries.iter().any(|e| e.file_name() == ".gitignore" && e.file_type().is_ok_and(|t| t.is_file()));
        let rules = Rules { own: has_rules.then(|| ignore_file(dir, &folder.join(".gitignore"))), above, all_ignored };

        let mut scan = Scan::default();
        let mut subfolders = Vec::new();
        for entry in &entries {
            let name = entry.file_name();
            let path = Path::new(dir).join(&name);
            if name.eq_ignore_ascii_case(".git") || name == files::TEMPORARY || (self.skips)(&path) {
                continue;
            }
            let metadata = match entry.metadata() {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            let Some((name, text)) = name.to_str().zip(path.to_str()).filter(|_| is_ordinary(&metadata)) else {
                scan.outside.push(path);
                continue;
            };
            let is_dir = metadata.is_dir();
            let ignored =
                self.is_ignored(&rules, &path, is_dir) || outside::is_never_source(name, is_dir.then(|| entry.path()));
            let is_inside = match (ignored, !is_dir && metadata.len() > FILE_LIMIT) {
                _ if !is_dir && crate::redact::is_dotenv(name) => false,
                (false, false) => true,
                (_, huge) => match (self.standing)(text) {
                    Standing::Kept => true,
                    Standing::Tracked => !huge,
                    Standing::Unknown => false,
                },
            };
            match (is_inside, is_dir) {
                (false, _) => scan.outside.push(path),
                (true, true) => subfolders.push((text.to_owned(), ignored)),
                (true, false) => scan.files.push((text.to_owned(), Stamp::of(&metadata))),
            }
        }
        drop(entries);
        if scan.files.is_empty() && subfolders.is_empty() && !dir.is_empty() {
            scan.empty_dirs.push(dir.to_owned());
        }
        let below = subfolders.par_iter().map(|(dir, ignored)| self.folder(dir, Some(&rules), *ignored, seen));
        for below in below.collect::<Result<Vec<_>>>()? {
            scan.files.extend(below.files);
            scan.outside.extend(below.outside);
            scan.empty_dirs.extend(below.empty_dirs);
        }
        Ok(scan)
    }

    fn is_ignored(&self, rules: &Rules, path: &Path, is_dir: bool) -> bool {
        let nested = std::iter::successors(Some(rules), |rules| rules.above).filter_map(|rules| rules.own.as_ref());
        let mut verdicts = nested.chain(self.excludes).map(|file| file.matched(path, is_dir));
        rules.all_ignored || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), changed_at: files::changed_at(metadata), inode: metadata.ino() }
    }
}

pub fn is_ordinary(metadata: &Metadata) -> bool {
    metadata.is_file() || metadata.is_dir() || metadata.is_symlink()
}

/// The rules in `file`, for the folder `dir` of the project. Like git, skips bad lines and a huge file.
pub fn ignore_file(dir: &str, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(if dir.is_empty() { "." } else { dir });
    let bytes = file.metadata().ok().and_then(|metadata| files::read(file, &metadata).ok());
    for line in encoding_rs::UTF_8.decode(&bytes.unwrap_or_default().0).0.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
