//! Finds the check files in a patch, and builds the patch that leaves them as they were.

use std::collections::BTreeMap;

use super::scripts::{Reach, asks_to_change};
use super::{Standard, embedded_tests};
use crate::card::{globs, is_named_like_a_test, is_test_file, split};
use crate::config::ProjectConfig;
use crate::error::Result;
use crate::workspace::{Change, Entry, Patch, Workspace};

/// Files that set up or can stand in for any runner, by the start of their names.
const RUNNER_FILES: [&str; 16] = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "noxfile.py",
    "sitecustomize",
    "usercustomize",
    "jest.config.",
    "jest.setup.",
    "vitest.",
    "setupTests.",
    ".mocharc",
    ".npmrc",
    "nextest.toml",
];
/// Modules that a new file of the same name would replace.
const RUNNER_MODULES: [&str; 5] = ["pytest", "_pytest", "pluggy", "unittest", "doctest"];
const LINTERS: [&str; 10] =
    ["ruff", "mypy", "flake8", "pylint", "eslint", "prettier", "biome", "tsc", "clippy", "pyright"];
const PACKAGE_KEYS: [&str; 5] = ["scripts", "jest", "vitest", "mocha", "ava"];
const CARGO_KEYS: [&str; 7] = [
    "test",
    "package.autotests",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "profile.test",
    "workspace.default-members",
];

pub struct Originals {
    /// The worker's patch, with the check files put back and the new ones removed.
    pub patch: Patch,
    /// The files in which the two differ.
    pub changed: Vec<String>,
    /// Those of them that hold nothing but checks.
    pub separate: Vec<String>,
    /// Whether they are all tests, rather than scripts or settings.
    pub are_all_tests: bool,
    /// For each command, a file that it rests on and that cannot be put back.
    doubts: BTreeMap<String, String>,
}

impl Originals {
    pub fn of<'a>(
        patch: &Patch,
        commands: impl Iterator<Item = &'a str>,
        Standard { card, exam, .. }: &Standard,
        project: &ProjectConfig,
        workspace: &Workspace,
    ) -> Result<Self> {
        let reaches: Vec<_> = commands.map(|command| (command, Reach::of(command, card, workspace, exam))).collect();
        let programs: Vec<_> = reaches.iter().flat_map(|(_, reach)| &reach.programs).map(String::as_str).collect();
        let listed = globs("", &project.check_files)?;
        let mut originals = Self {
            patch: patch.clone(),
            changed: Vec::new(),
            separate: Vec::new(),
            are_all_tests: true,
            doubts: BTreeMap::new(),
        };
        if reaches.is_empty() {
            return Ok(originals);
        }
        for (path, &change) in patch.changes.iter().filter(|(path, _)| !exam.changes.contains_key(*path)) {
            let is_asked_for = !is_named_like_a_test(split(path).1) && asks_to_change(card, workspace, path);
            let is_test = listed.is_match(path) || is_test_file(path) && !is_asked_for;
            let is_setup = is_runner_file(path, &programs) || stands_in(path, &programs, workspace);
            let is_script = reaches.iter().any(|(_, reach)| reach.checks_with(path)) && !is_asked_for;
            if is_test || is_setup || is_script {
                originals.separate.push(path.clone());
                originals.restore(path, change, change.before, is_test && !is_setup);
                continue;
            }

            let (restored, stuck) = put_back_part(path, change, &programs, workspace)?;
            originals.restore(path, change, restored, path.ends_with(".rs"));
            for (command, reach) in &reaches {
                let runs_stuck_tests =
                    stuck.is_some_and(|runner| command.contains(runner) || reach.programs.contains(runner));
                if runs_stuck_tests || reach.may_run(path) || reach.checks_with(path) || is_test_file(path) {
                    originals.doubts.insert((*command).to_owned(), path.clone());
                }
            }
        }
        Ok(originals)
    }

    fn restore(&mut self, path: &str, change: Change, restored: Option<Entry>, is_about_tests: bool) {
        if restored != change.after {
            self.patch.set(path, change.before, restored);
            self.changed.push(path.to_owned());
            self.are_all_tests &= is_about_tests;
        }
    }

    /// Why a check that passes with the originals still cannot prove.
    pub fn doubt(&self, command: &str) -> Option<String> {
        self.doubts
            .get(command)
            .map(|path| format!("`{command}` runs {path}, which the worker changed, so it proves nothing."))
    }

    /// The worker's tests on the old code.
    pub fn only_check_files(&self, patch: &Patch, workspace: &Workspace) -> Result<Patch> {
        let mut tests = patch.only(&self.separate);
        for path in self.changed.iter().filter(|path| !self.separate.contains(path)) {
            let Change { before, after } = patch.changes[path];
            let (restored, _) = put_back_part(path, Change { before: after, after: before }, &[], workspace)?;
            tests.set(path, before, restored);
        }
        Ok(tests)
    }
}

fn is_runner_file(path: &str, programs: &[&str]) -> bool {
    let name = split(path).1;
    RUNNER_FILES.iter().any(|start| name.starts_with(start))
        || name.starts_with("vite.config.") && programs.contains(&"vitest")
        || name.ends_with(".pth") && !path.contains('/')
        || path.contains(".cargo/config")
        || programs.iter().any(|program| LINTERS.contains(program) && configures(name, program))
}

fn configures(name: &str, linter: &str) -> bool {
    let start = if linter == "tsc" { "tsconfig" } else { linter };
    let Some(rest) = name.trim_start_matches('.').strip_prefix(start) else { return false };
    ["", ".toml", ".ini", ".json", "ignore"].contains(&rest) || rest.starts_with("rc") || rest.contains("config.")
}

/// A new Python module that would be found before the runner.
fn stands_in(path: &str, programs: &[&str], workspace: &Workspace) -> bool {
    let shown = workspace.folder.shown(path);
    let inside = shown.strip_prefix("src/").unwrap_or(&shown);
    let module = inside.split('/').next().unwrap_or_default().trim_end_matches(".pyc").trim_end_matches(".py");
    let package = path.strip_suffix(&inside[module.len()..]).unwrap_or(path);
    let is_runner = RUNNER_MODULES.contains(&module)
        || programs.contains(&module) && programs.iter().any(|name| name.starts_with("python"));
    let is_python = path.ends_with(".py") || path.ends_with(".pyc");
    is_runner && is_python && !workspace.base().holds(package) && !workspace.base().holds(path)
}

/// For a file that may hold both work and checks: the worker's version with the original checks, and the runner of any
/// that cannot be put back.
fn put_back_part(
    path: &str,
    change: Change,
    programs: &[&str],
    workspace: &Workspace,
) -> Result<(Option<Entry>, Option<&'static str>)> {
    let name = split(path).1;
    let is_manifest = ["package.json", "pyproject.toml", "Cargo.toml", "setup.cfg"].contains(&name);
    if !is_manifest && ![".rs", ".py", ".ts", ".js"].iter().any(|end| name.ends_with(end)) {
        return Ok((change.after, None));
    }
    let before = workspace.store.text(change.before)?;
    let after = workspace.store.text(change.after)?;
    let (text, stuck) = if is_manifest {
        (put_back_settings(name, &before, &after, programs), None)
    } else {
        embedded_tests::put_back(name, &before, change.after.map(|_| &*after))
    };
    let restored = match (text, change.after) {
        (Some(text), Some(entry)) => Some(Entry { content: workspace.store.put(text.as_bytes())?, ..entry }),
        _ => change.after,
    };
    Ok((restored, stuck))
}

/// The worker's manifest with the runners' original settings, if that differs.
fn put_back_settings(name: &str, before: &str, after: &str, programs: &[&str]) -> Option<String> {
    match name {
        "package.json" => {
            let json =
                put_back_keys(serde_json::from_str(before).ok(), serde_json::from_str(after).ok(), &PACKAGE_KEYS)?;
            Some(json.to_string())
        }
        "Cargo.toml" => put_back_toml(before, after, &CARGO_KEYS),
        "pyproject.toml" => {
            // The tables of installers hold dependencies, which are the work.
            let tools = programs.iter().filter(|name| !["uv", "poetry", "pdm", "hatch"].contains(name));
            let keys: Vec<_> = tools.chain(&["pytest", "coverage"]).map(|name| format!("tool.{name}")).collect();
            put_back_toml(before, after, &keys.iter().map(String::as_str).collect::<Vec<_>>())
        }
        _ => (pytest_section(before) != pytest_section(after)).then(|| before.to_owned()),
    }
}

/// Of a `setup.cfg`.
fn pytest_section(text: &str) -> Option<&str> {
    Some(text.split_once("[tool:pytest]")?.1.split("\n[").next()?.trim())
}

fn put_back_toml(before: &str, after: &str, keys: &[&str]) -> Option<String> {
    toml::to_string(&put_back_keys(toml::from_str(before).ok(), toml::from_str(after).ok(), keys)?).ok()
}

/// `after`, with `before`'s values at these dotted keys. `None` when that changes nothing.
fn put_back_keys(
    before: Option<serde_json::Value>,
    after: Option<serde_json::Value>,
    keys: &[&str],
) -> Option<serde_json::Value> {
    let before = before.unwrap_or_default();
    let after = after?;
    let mut result = after.clone();
    for key in keys {
        let pointer = format!("/{}", key.replace('.', "/"));
        let (parent, last) = pointer.rsplit_once('/')?;
        let original = before.pointer(&pointer);
        if original.is_some() && result.pointer(parent).is_none() {
            result.as_object_mut()?.insert(parent[1..].to_owned(), serde_json::json!({}));
        }
        let Some(table) = result.pointer_mut(parent).and_then(serde_json::Value::as_object_mut) else { continue };
        match original {
            Some(value) => table.insert(last.to_owned(), value.clone()),
            None => table.shift_remove(last),
        };
    }
    (result != after).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runner_settings_go_back_and_dependencies_stay() {
        let before = "[project]\ndependencies = ['a']\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        let restored = put_back_toml(before, "[project]\ndependencies = ['b']\n", &["tool.pytest"]).unwrap();
        assert_eq!(restored.parse::<toml::Table>(), before.replace("'a'", "'b'").parse());
        assert_eq!(put_back_toml(before, &before.replace("'a'", "'b'"), &["tool.pytest"]), None);
    }
}
