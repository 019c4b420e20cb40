//! Tells the failures that are not the worker's fault from those that are.

use std::collections::HashSet;

use super::compare::{Check, Run};
use super::scripts::Reach;
use crate::card::{Card, split};
use crate::error::{Error, Result};
use crate::output::clip;
use crate::sandbox::{Exit, listening_ports};
use crate::workspace::{InstallFailure, Patch, Workspace};

/// As programs word it, since a test about the network has the bare phrases in its own text.
const NO_NETWORK: [&str; 16] = [
    "] Network is unreachable",
    "t: Network is unreachable",
    "t: network is unreachable",
    "Network is unreachable (os error",
    " ENETUNREACH ",
    "Temporary failure in name resolution",
    "] Name or service not known",
    ": Name or service not known",
    "nodename nor servname",
    "getaddrinfo EAI_AGAIN",
    "getaddrinfo ENOTFOUND",
    "Could not resolve host",
    "code ENOTCACHED",
    "disabled by GOPROXY=off",
    "you're using offline mode",
    "--offline was specified",
];

/// Checking tools. A new project may bring these among its dependencies, and no task writes one.
const TOOLS: [&str; 9] = ["pytest", "jest", "vitest", "mocha", "tsc", "mypy", "ruff", "flake8", "coverage"];

fn lacks_network(line: &str) -> bool {
    NO_NETWORK.iter().any(|sign| line.contains(sign))
        && !["ssert", "raise ", "side_effect"].iter().any(|word| line.contains(word))
}

pub fn cannot_start(check: &Check, reach: &Reach, card: &Card, is_new_project: bool) -> Result<()> {
    if check.base.report.counts.is_some() {
        return Ok(());
    }
    let explains = |line: &str| {
        let may_miss_one = ["found", "No ", "no such", "denied"].iter().any(|word| line.contains(word));
        is_unusable(line, &check.base, reach)
            || line.starts_with("bwrap: ")
            || line.starts_with("piecework: the sandbox")
            || may_miss_one && reach.programs.iter().any(|program| is_missing(line, program, card, is_new_project))
    };
    let Some(line) = check.base.find_line(explains) else { return Ok(()) };
    Err(Error::fault(format!("the check `{}` cannot start: {}", check.command, clip(line, 200))).hint(
        "Make that command run in your own shell: install the program, activate its environment or correct the check.",
    ))
}

/// Whether `line` says that a program is missing, and the task will not bring it.
fn is_missing(line: &str, program: &str, card: &Card, is_new_project: bool) -> bool {
    const ENDINGS: [&str; 4] =
        [": command not found", ": not found", ": No such file or directory", ": Permission denied"];
    let is_tool = TOOLS.contains(&program);
    if is_tool && is_new_project {
        return false;
    }
    if line.ends_with(&format!("No module named {program}")) {
        let top = program.split('.').next().unwrap_or(program);
        let is_asked_for = card.named_paths().any(|word| word.split(['/', '.']).any(|part| part == top));
        return is_tool || !(is_new_project || is_asked_for);
    }
    ENDINGS.iter().any(|ending| line.ends_with(&format!(" {program}{ending}")))
        || line.contains(&format!("no such command: `{program}`"))
}

/// Whether `line` says that the command is malformed, or that its program cannot be executed.
fn is_unusable(line: &str, run: &Run, reach: &Reach) -> bool {
    const SIGNS: [&str; 3] = [": Permission denied", ": bad interpreter", ": cannot execute"];
    let is_about = |program: &String| SIGNS.iter().any(|sign| line.contains(&format!("{}{sign}", split(program).1)));
    let is_bad_option = reach.programs.contains("pytest") && line.contains(": error: unrecognized arguments");
    let is_refused = matches!(run.output.exit, Exit::Code(126 | 127)) && reach.subjects.is_empty();
    line.contains("sh: -c: line ")
        || is_bad_option
        || is_refused && (line.contains("bad interpreter") || reach.scripts.iter().chain(&reach.programs).any(is_about))
}

/// An error that names the grant, when a check fails for want of the network or of a local port.
pub fn is_blocked(command: &str, run: &Run, workspace: &Workspace) -> Result<()> {
    const REFUSALS: [&str; 5] =
        ["onnection refused", "ECONNREFUSED", "connect EACCES", "Failed to connect", "[Errno 13] Permission denied"];
    if workspace.grants.network || run.failures().is_empty() || workspace.sandbox == crate::sandbox::Sandbox::None {
        return Ok(());
    }
    let unreachable = run.find_line(lacks_network);
    let is_a_refusal = |line: &str| REFUSALS.iter().any(|sign| line.contains(sign));
    let Some(line) = unreachable.or_else(|| run.find_line(is_a_refusal)) else { return Ok(()) };

    let table = config_table(workspace);
    let otherwise = format!("Otherwise use `--network`, or set `network = true` {table}.");
    let hint = match closed_port(command, &run.output.text, workspace) {
        Some(port) => format!("Grant the local port with `ports = [{port}]` {table}, or use `--network`."),
        // Nothing listens there outside the sandbox either.
        None if unreachable.is_none() => return Ok(()),
        None if workspace.sandbox.has_mounts() => {
            format!("If dependencies are missing, install them in your folder. {otherwise}")
        }
        None => format!("For a test with a server of its own, install bubblewrap. {otherwise}"),
    };
    Err(Error::fault(format!("the check `{command}` is cut off from the network: {}", clip(line, 200))).hint(hint))
}

fn config_table(workspace: &Workspace) -> String {
    format!("under [projects.\"{}\"] in your config", workspace.folder.root)
}

/// The user's variables that a failing check names and does not get: an error where it says so, and otherwise a note.
pub fn withheld_variables(command: &str, run: &Run, workspace: &Workspace) -> Result<Option<String>> {
    let texts = texts_about(command, &run.output.text, workspace);
    let words: HashSet<_> =
        texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let names: Vec<_> = workspace.withheld_variables().into_iter().filter(|name| words.contains(&**name)).collect();
    let grant = format!("`env = {names:?}` {}", config_table(workspace));
    let misses = |line: &str| {
        let signs = ["KeyError", "unbound variable", "not set", "must be set", "NotPresent"];
        signs.iter().any(|sign| line.contains(sign)) && names.iter().any(|name| line.contains(name))
    };
    match run.find_line(misses) {
        Some(line) => Err(Error::fault(format!("the check `{command}` misses a variable: {}", clip(line, 200)))
            .hint(format!("Grant it with {grant}."))),
        None => Ok((!names.is_empty())
            .then(|| format!("`{command}` ran without variables that it names. To pass them, set {grant}."))),
    }
}

/// A check's command and output, and the project's files that they name.
fn texts_about(command: &str, output: &str, workspace: &Workspace) -> Vec<String> {
    let named = workspace.files_named_in(&format!("{command}\n{output}"));
    let files = named.iter().take(20).filter_map(|path| workspace.text_with(&Patch::default(), path));
    [command.to_owned(), output.to_owned()].into_iter().chain(files).collect()
}

/// A port that is open on this machine, is not granted, and stands in the output or in what the check reads.
fn closed_port(command: &str, output: &str, workspace: &Workspace) -> Option<u16> {
    let open = listening_ports();
    let granted = workspace.grants.env.iter().filter_map(|name| crate::home::variable(name));
    let dotenv = crate::redact::read_dotenv(&workspace.folder.path().join(".env"));
    let mut texts = texts_about(command, output, workspace).into_iter().chain(granted).chain(dotenv);
    texts.find_map(|text| {
        // Line numbers and counts are small, and the services that tests use are not.
        let numbers = text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse::<u16>().ok());
        numbers.filter(|port| *port > 1024).find(|port| open.contains(port) && !workspace.grants.ports.contains(port))
    })
}

pub fn installer_is_down(failure: &InstallFailure) -> Result<()> {
    let signs = NO_NETWORK.iter().chain(&["command not found", "ECONNREFUSED", "E401", "E403", "401 Client Error"]);
    match failure.output.text.lines().find(|line| signs.clone().any(|sign| line.contains(sign))) {
        None => Ok(()),
        Some(line) => Err(Error::fault(format!("`{}` cannot run: {}", failure.command, clip(line, 200)))
            .hint("Check the network and the installer, then resume. Or apply the work, and install the dependencies yourself.")),
    }
}

/// Whether a failed run found nothing to run. `had_checks` says that the base has a script or test that it may have run.
pub fn had_nothing_to_run(run: &Run, had_checks: bool) -> bool {
    const NOTHING: [&str; 4] =
        ["no test specified", "Missing script", "No rule to make target", "Start directory is not importable"];
    run.report.found_no_tests()
        || run.is_bare() && (!had_checks || NOTHING.iter().any(|sign| run.output.text.contains(sign)))
}
