//! Finds a project's checks from its files.

use std::collections::BTreeSet;
use std::path::Path;

use crate::card::{is_named_like_a_test, split};
use crate::workspace::{Folder, Patch, Workspace};

const MANIFESTS: [&str; 5] = ["pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod"];
const MOST_PARTS: usize = 8;

/// The files of one folder of the project.
struct Project<'a> {
    /// Relative to that folder.
    paths: BTreeSet<&'a str>,
    read: &'a dyn Fn(&str) -> String,
}

/// For each ecosystem, the commands to try in order until one runs. Where the user stands comes before the root.
pub fn detect(workspace: &Workspace, patch: &Patch) -> Vec<Vec<String>> {
    let folder = &workspace.folder;
    let here = if folder.dir.is_empty() { String::new() } else { format!("{}/", folder.dir) };
    let mut found = detect_in(&here, workspace, patch);
    if found.is_empty() && !here.is_empty() {
        found = detect_in("", workspace, patch);
        found.iter_mut().flatten().for_each(|command| *command = from_root(folder, command));
    }
    found
}

fn detect_in(prefix: &str, workspace: &Workspace, patch: &Patch) -> Vec<Vec<String>> {
    let base = workspace.base();
    let is_there = |path: &&String| patch.changes.get(*path).is_none_or(|change| change.after.is_some());
    let present = base.files.keys().chain(patch.changes.keys()).filter(is_there);
    let mut paths: BTreeSet<_> =
        present.filter_map(|path| path.strip_prefix(prefix)).filter(|path| matters(path)).collect();
    let read = |name: &str| workspace.text_with(patch, &format!("{prefix}{name}")).unwrap_or_default();
    let parts = parts_of(&paths);
    paths.retain(|path| !parts.iter().any(|part| Path::new(path).starts_with(part)));
    let project = Project { paths, read: &read };

    let mut found: Vec<_> =
        [python, node, rust, go].iter().map(|find| find(&project)).filter(|list| !list.is_empty()).collect();
    if found.is_empty() && read("Makefile").lines().any(|line| line.starts_with("test:")) {
        found.push(vec!["make test".to_owned()]);
    } else {
        for part in parts {
            let dir = shlex::try_quote(part).unwrap_or_default();
            let has_environment = workspace.folder.path().join(format!("{prefix}{part}/.venv")).is_dir();
            let activate = if has_environment { " && . .venv/bin/activate" } else { "" };
            for commands in detect_in(&format!("{prefix}{part}/"), workspace, patch) {
                found.push(commands.iter().map(|command| format!("cd {dir}{activate} && {command}")).collect());
            }
        }
    }
    found
}

/// The projects in the subfolders of one that is no project itself, such as `backend` and `frontend`.
fn parts_of<'a>(paths: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let manifests = paths.iter().map(|path| split(path)).filter(|(_, name)| MANIFESTS.contains(name));
    let dirs: BTreeSet<_> = manifests.map(|(dir, _)| dir).filter(|dir| !dir.contains('/')).collect();
    if dirs.contains("") || dirs.len() > MOST_PARTS { BTreeSet::new() } else { dirs }
}

/// Whether any ecosystem looks at such a file.
fn matters(path: &str) -> bool {
    !path.contains('/')
        || is_named_like_a_test(split(path).1)
        || path.ends_with("__init__.py")
        || path.starts_with(".config/")
        || MANIFESTS.contains(&split(path).1)
}

/// Makes a command run in the project's root, wherever the user stands.
pub fn from_root(folder: &Folder, command: &str) -> String {
    match &*folder.dir {
        "" => command.to_owned(),
        dir => format!("cd {} && {command}", vec![".."; dir.split('/').count()].join("/")),
    }
}

/// Whether two commands run the same tests, though one may be more talkative.
pub fn are_alike(a: &str, b: &str) -> bool {
    const IDLE: [&str; 15] = [
        "--maxfail=0",
        "CI=true",
        "python",
        "python3",
        "-m",
        "npx",
        "run",
        "discover",
        "-q",
        "--quiet",
        "-v",
        "--verbose",
        "--offline",
        "--no-fail-fast",
        "--continue-on-collection-errors",
    ];
    let [a, b] = [a, b].map(|command| command.split_whitespace().filter(|word| !IDLE.contains(word)));
    a.eq(b)
}

fn python(project: &Project) -> Vec<String> {
    let tests: Vec<_> =
        project.paths.iter().filter(|path| path.ends_with(".py") && is_named_like_a_test(split(path).1)).collect();
    let Some(first) = tests.iter().min_by_key(|path| path.matches('/').count()) else { return Vec::new() };
    let unittest = match first.split_once('/') {
        Some((dir @ ("test" | "tests"), _)) if !project.paths.contains(&*format!("{dir}/__init__.py")) => {
            format!(" discover -s {dir}")
        }
        _ => String::new(),
    };
    let pytest = "pytest --maxfail=0 --continue-on-collection-errors";
    vec![format!("python3 -m {pytest}"), pytest.to_owned(), format!("python3 -m unittest{unittest}")]
}

fn node(project: &Project) -> Vec<String> {
    let manifest: serde_json::Value = serde_json::from_str(&(project.read)("package.json")).unwrap_or_default();
    let has =
        |package: &str| ["dependencies", "devDependencies"].iter().any(|table| manifest[table][package].is_string());
    let mut scripts =
        project.paths.iter().filter(|path| path.ends_with("js") && is_named_like_a_test(split(path).1)).take(5);
    let has_script = manifest["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
    let commands = [
        // CI=true keeps a runner from watching for changes forever.
        (has_script, "CI=true npm test"),
        (has("vitest"), "npx vitest run"),
        (has("jest"), "npx jest"),
        (scripts.any(|path| (project.read)(path).contains("node:test")), "node --test"),
    ];
    commands.into_iter().filter(|(applies, _)| *applies).map(|(_, command)| command.to_owned()).collect()
}

fn rust(project: &Project) -> Vec<String> {
    let scope = if (project.read)("Cargo.toml").contains("[workspace") { " --workspace" } else { "" };
    let nextest = project.paths.contains(".config/nextest.toml").then_some("nextest run");
    let runners = nextest.into_iter().chain(["test"]).filter(|_| project.paths.contains("Cargo.toml"));
    runners.map(|runner| format!("cargo {runner}{scope} --no-fail-fast")).collect()
}

fn go(project: &Project) -> Vec<String> {
    Vec::from_iter(project.paths.contains("go.mod").then(|| "go test -v ./...".to_owned()))
}
