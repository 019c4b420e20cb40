//! What a folder holds besides the project's own files, and how each kind reaches a job.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

use super::files;
use crate::error::Result;
use crate::redact::LOGIN_FILES;

/// Never given to a job, and removed before each check: these can make a runner skip work or run old code.
const SCRAPS: [&str; 3] = ["__pycache__", ".pytest_cache", ".DS_Store"];
/// Build caches. Each copy has its own, which stays warm from job to job.
const CACHES: [&str; 6] = [".gradle", ".turbo", ".mypy_cache", ".ruff_cache", ".zig-cache", ".hypothesis"];
/// Builds must be able to write here, so these are copied whatever their size.
const BUILD_OUTPUT: [&str; 8] = ["build", "_build", "dist", "out", "target", ".next", "coverage", ".coverage"];

/// Anything up to this size is copied rather than lent.
const SMALL_BYTES: u64 = 32 << 20;
const SMALL_FILES: usize = 2000;

/// How something outside the project reaches a job, and where it comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum Supply {
    /// Copied, and put right again before each check.
    Mirrored(PathBuf),
    /// Mounted or linked, read-only.
    Lent(PathBuf),
    /// Mounted so that writes succeed and then vanish.
    Overlaid(PathBuf),
}

impl Supply {
    /// `None` for what a job is better off without.
    pub fn choose(source: PathBuf, has_overlays: bool) -> Option<Self> {
        let name = name_of(&source);
        if SCRAPS.contains(&name)
            || LOGIN_FILES.contains(&name)
            || is_cache(&source)
            || !super::scan::is_ordinary(&source.symlink_metadata().ok()?)
        {
            None
        } else if crate::redact::is_dotenv(name) || is_virtualenv(&source) {
            source.canonicalize().ok().map(Self::Lent)
        } else if BUILD_OUTPUT.contains(&name) || is_small(&source) {
            Some(Self::Mirrored(source))
        } else if name == "node_modules" {
            // Vite and others write their caches in here.
            Some(if has_overlays { Self::Overlaid(source) } else { Self::Mirrored(source) })
        } else {
            Some(Self::Lent(source))
        }
    }

    /// The source, when the copy holds only a stand-in for it.
    pub fn borrowed(&self) -> Option<&Path> {
        match self {
            Self::Mirrored(_) => None,
            Self::Lent(source) | Self::Overlaid(source) => Some(source),
        }
    }
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// What is left out of the project even where no `.gitignore` says so. `folder` is the whole path of a folder.
pub fn is_never_source(name: &str, folder: Option<PathBuf>) -> bool {
    SCRAPS.contains(&name)
        || name == "node_modules"
        || folder.is_some_and(|path| is_cache(&path) || is_virtualenv(&path))
}

pub fn is_cache(path: &Path) -> bool {
    let name = name_of(path);
    CACHES.contains(&name) || name == "target" && path.with_file_name("Cargo.toml").exists()
}

pub fn is_virtualenv(path: &Path) -> bool {
    path.join("pyvenv.cfg").exists() || path.join("conda-meta").exists()
}

/// Whether a change there is a by-product that nobody needs to hear of.
pub fn is_build_output(path: &Path) -> bool {
    let is_output = |name: &str| {
        [&SCRAPS[..], &CACHES, &BUILD_OUTPUT, &[".cache", ".vite", ".vite-temp"]]
            .iter()
            .any(|list| list.contains(&name))
            || [".o", ".pyc", ".class", ".egg-info", ".tsbuildinfo"].iter().any(|end| name.ends_with(end))
    };
    path.iter().any(|part| part.to_str().is_some_and(is_output))
}

/// Whether a file starts as a program of Linux or macOS does, or as Go's report of coverage.
pub fn is_by_product(file: &Path) -> Result<bool> {
    let mut start = Vec::new();
    fs_err::File::open(file)?.take(300).read_to_end(&mut start)?;
    let is_coverage = start.starts_with(b"mode: ") && memchr::memmem::find(&start, b".go:").is_some();
    Ok(is_coverage || start.starts_with(b"\x7fELF") || start.starts_with(b"\xcf\xfa\xed\xfe"))
}

fn is_small(path: &Path) -> bool {
    let mut pending = vec![path.to_owned()];
    let mut bytes = 0;
    let mut count = 0;
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
                pending.extend(entries.take(SMALL_FILES).map(|entry| entry.path()));
            }
            found => bytes += found.map_or(0, |found| found.len()),
        }
        count += 1;
        if bytes > SMALL_BYTES || count + pending.len() > SMALL_FILES {
            return false;
        }
    }
    true
}

/// Makes one folder equal to another, copying only what differs.
pub struct Mirror<'a> {
    /// When the two were last equal. Whatever changed in the target since then is not to be trusted.
    pub since: i64,
    /// Absolute links into the first of these folders are pointed at the second.
    pub repoint: Option<(&'a Path, &'a Path)>,
    /// The paths in the target that had been changed.
    pub changed: Mutex<Vec<PathBuf>>,
}

impl Mirror<'_> {
    pub fn sync(&self, source: &Path, target: &Path) -> Result<()> {
        let wanted = source.symlink_metadata().ok().filter(super::scan::is_ordinary);
        if let Some(present) = files::look(target)? {
            let is_tampered = files::changed_at(&present) > self.since;
            match &wanted {
                Some(wanted) if wanted.is_dir() && present.is_dir() => return self.sync_folder(source, target),
                Some(wanted) if !is_tampered && self.is_same(source, wanted, target, &present) => return Ok(()),
                _ if is_tampered => self.changed.lock().expect("no holder panics").push(target.to_owned()),
                _ => {}
            }
            files::remove(target)?;
        }
        match wanted {
            None => Ok(()),
            Some(wanted) if wanted.is_dir() => {
                fs_err::create_dir(target)?;
                self.sync_folder(source, target)
            }
            Some(wanted) if wanted.is_symlink() => Ok(fs_err::os::unix::fs::symlink(self.link(source)?, target)?),
            Some(wanted) => match fs_err::copy(source, target) {
                // What the user cannot read, the job does without.
                Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => Ok(()),
                // The old time is kept, so that build output never looks newer than it is.
                copied => Ok(copied.and_then(|_| std::fs::File::open(target)?.set_modified(wanted.modified()?))?),
            },
        }
    }

    fn sync_folder(&self, source: &Path, target: &Path) -> Result<()> {
        let names = |folder| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let all: HashSet<_> = names(source).chain(names(target)).collect();
        all.into_par_iter().try_for_each(|name| {
            if name == SCRAPS[0] {
                files::remove(&target.join(name))
            } else {
                self.sync(&source.join(&name), &target.join(&name))
            }
        })
    }

    fn is_same(&self, source: &Path, wanted: &Metadata, target: &Path, present: &Metadata) -> bool {
        if wanted.is_symlink() {
            return self.link(source).ok() == target.read_link().ok();
        }
        // A source that changed after its copy was made may have kept its size and time, as npm's files do.
        let is_older = files::changed_at(wanted) <= files::changed_at(present);
        present.is_file()
            && is_older
            && (wanted.len(), wanted.modified().ok()) == (present.len(), present.modified().ok())
    }

    fn link(&self, source: &Path) -> Result<PathBuf> {
        let target = fs_err::read_link(source)?;
        Ok(self.repoint.and_then(|(from, to)| Some(to.join(target.strip_prefix(from).ok()?))).unwrap_or(target))
    }
}
