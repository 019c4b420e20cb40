//! What a role may change.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{is_test_file, join};
use crate::error::{Error, Result};

/// The paths that a job may change. All paths are relative to the project's root.
#[derive(Debug, Default)]
pub struct Scope {
    /// A path must match each of these.
    allowed: Vec<GlobSet>,
    protected: Vec<GlobSet>,
    /// Tests that an examiner wrote, or other work that must stay as it is.
    pub sealed: BTreeSet<String>,
    pub is_only_tests: bool,
    /// Where it is set, no other file of the user's can be read or changed.
    pub named: Option<BTreeSet<String>>,
}

impl Scope {
    /// Narrows the scope by globs that are relative to the folder `dir`.
    pub fn narrow(mut self, dir: &str, allow: &[String], protect: &[String]) -> Result<Self> {
        if !allow.is_empty() {
            self.allowed.push(globs(dir, allow)?);
        }
        if !protect.is_empty() {
            self.protected.push(globs(dir, protect)?);
        }
        Ok(self)
    }

    /// Why a path may not change, if it may not.
    pub fn refusal(&self, path: &str) -> Option<&'static str> {
        let is_protected = [crate::config::PROJECT_FILE, crate::config::WATCH_FILE].contains(&path)
            || std::path::Path::new(path).starts_with(crate::config::MEMORY_FOLDER)
            || self.protected.iter().any(|set| set.is_match(path));
        if is_protected || self.sealed.contains(path) {
            Some("is protected")
        } else if self.is_only_tests && !is_test_file(path) {
            Some("is not a test file")
        } else if !self.allowed.iter().all(|set| set.is_match(path)) {
            Some("is outside the allowed paths")
        } else {
            None
        }
    }
}

/// Compiles globs as `.gitignore` reads them: one with no `/` matches at any depth, and a folder covers its content.
pub fn globs(dir: &str, patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_end_matches('/');
        let depth = if pattern.contains('/') || pattern == "." || pattern == ".." { "" } else { "**/" };
        let path = join(&globset::escape(dir), &format!("{depth}{}", pattern.trim_start_matches('/')))
            .ok_or_else(|| Error::usage(format!("`{pattern}` leads out of the project")).hint("Remove the `..`."))?;
        set.add(glob_of(&path)?).add(glob_of(format!("{path}/**").trim_start_matches('/'))?);
    }
    set.build().map_err(Error::usage)
}

pub(super) fn glob_of(pattern: &str) -> Result<globset::Glob> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    glob.map_err(|error| Error::usage(error).hint("Write globs like `src/**` or `*.py`."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::card::tests::list;
    use crate::fuzz::mangled;

    #[test]
    fn globs_read_like_gitignore_from_the_current_folder() {
        let scope = Scope::default().narrow("app", &list(&["src/", "*.md", "../lib/*.c"]), &list(&["gen"])).unwrap();
        for allowed in ["app/src/a/b.rs", "app/docs/x.md", "lib/a.c"] {
            assert_eq!(scope.refusal(allowed), None, "{allowed}");
        }
        for outside in ["x.md", "app/main.rs", "lib/deep/a.c"] {
            assert_eq!(scope.refusal(outside), Some("is outside the allowed paths"), "{outside}");
        }
        assert_eq!(scope.refusal("app/src/gen/a.rs"), Some("is protected"));
    }

    #[test]
    fn two_dots_are_the_folder_above() {
        let scope = Scope::default().narrow("app/web", &[], &list(&["../"])).unwrap();
        assert_eq!(["app/main.rs", "lib/a.c"].map(|path| scope.refusal(path)), [Some("is protected"), None]);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_glob_compiles_or_is_a_usage_error(pattern in mangled(&["../src/**/{a,b}[0-9]*.rs"])) {
            prop_assert!(globs("a[p]p", &[pattern]).err().is_none_or(|error| error.exit_code() == 2));
        }

        #[test]
        fn a_joined_path_never_leads_up(path in mangled(&["a/./b/../../../c//d"])) {
            if let Some(joined) = join("app", &path) {
                prop_assert!(joined.split('/').all(|part| part != "..") && !joined.starts_with('/'));
            }
        }
    }
}
