//! Free rules that read every turn, and say when an advisor should look.

use std::collections::{HashMap, HashSet, VecDeque};

use super::action::Action;
use super::shell::outline;
use crate::card::{is_test_file, split};
use crate::output::{clip, pattern};
use crate::transcript::{Event, ToolCall};

/// By this turn a worker has shown its approach, if it has not made an edit before.
const EARLY_TURN: usize = 6;
/// One rule wakes the advisor at most once in so many turns.
const QUIET_TURNS: usize = 8;
const STALL_TURNS: usize = 15;
/// How many calls back a repeat counts.
const MEMORY: usize = 12;
const MOST_FLAGGED: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Rule {
    Circles,
    Error,
    Risk,
    Edit,
    Early,
    Stall,
}

#[derive(Default)]
pub struct Signals {
    turn: usize,
    has_woken_early: bool,
    last_progress: usize,
    last_fired: HashMap<Rule, usize>,
    /// The latest calls since the last edit that was new, and the latest errors.
    calls: VecDeque<blake3::Hash>,
    errors: VecDeque<Option<String>>,
    edits: VecDeque<blake3::Hash>,
    flagged: HashSet<String>,
}

impl Signals {
    /// Takes one reply with its results. Returns the reasons to look now. `is_off_limits` knows the card's scope.
    pub fn after_turn(&mut self, events: &[Event], is_off_limits: &dyn Fn(&str) -> bool) -> Vec<String> {
        let reply = events.iter().find_map(|event| if let Event::Reply(reply) = event { Some(reply) } else { None });
        let Some(reply) = reply else { return Vec::new() };
        self.turn += 1;
        let mut fired = Vec::new();
        for call in &reply.calls {
            fired.extend(self.after_call(call, error_of(call, events), is_off_limits));
        }

        let has_edited = self.last_progress == self.turn;
        if !self.has_woken_early && (has_edited || self.turn >= EARLY_TURN) {
            self.has_woken_early = true;
            fired.push((Rule::Early, "it has shown its approach".to_owned()));
        }
        if self.turn - self.last_progress >= STALL_TURNS {
            self.last_progress = self.turn;
            fired.push((Rule::Stall, format!("it has changed nothing for {STALL_TURNS} turns")));
        }

        fired.retain(|(rule, _)| self.may_fire(*rule));
        self.last_fired.extend(fired.iter().map(|(rule, _)| (*rule, self.turn)));
        fired.into_iter().map(|(_, reason)| reason).collect()
    }

    fn after_call(
        &mut self,
        call: &ToolCall,
        error: Option<String>,
        is_off_limits: &dyn Fn(&str) -> bool,
    ) -> Vec<(Rule, String)> {
        let action = Action::of(call);
        let identity = blake3::hash(call.arguments.as_bytes());
        if !action.writes.is_empty() && error.is_none() && remember(&mut self.edits, identity) == 1 {
            self.last_progress = self.turn;
            self.calls.clear();
        }

        let mut fired = Vec::new();
        if remember(&mut self.calls, identity) >= 3 {
            fired.push((Rule::Circles, format!("it is going in circles: {}", call.label())));
        }
        if remember(&mut self.errors, error.clone()) >= 2
            && let Some(error) = error.filter(|error| !error.is_empty())
        {
            fired.push((Rule::Error, format!("the same error came again: {error}")));
        }
        if let Some(risk) = action.command.as_deref().and_then(risk) {
            fired.push((Rule::Risk, format!("it ran a risky command: {risk}")));
        }
        for path in action.writes {
            let what = if is_off_limits(&path) {
                "outside the card's scope"
            } else if is_check_file(&path) {
                "which belongs to the checks"
            } else {
                continue;
            };
            if self.flagged.len() < MOST_FLAGGED && self.flagged.insert(path.clone()) {
                fired.push((Rule::Edit, format!("it wrote to {path}, {what}")));
            }
        }
        fired
    }

    /// An edit is reported once for each file, and a risk is never old news.
    fn may_fire(&self, rule: Rule) -> bool {
        matches!(rule, Rule::Edit | Rule::Risk)
            || self.last_fired.get(&rule).is_none_or(|turn| self.turn >= turn + QUIET_TURNS)
    }
}

/// What a call failed with, without the numbers, which differ from run to run.
fn error_of(call: &ToolCall, events: &[Event]) -> Option<String> {
    let output = events.iter().find_map(|event| match event {
        Event::ToolResult { id, output, failed: true, .. } if *id == call.id => Some(output),
        _ => None,
    })?;
    Some(error_line(output).replace(|c: char| c.is_ascii_digit(), ""))
}

/// Returns how often the item is now among the latest.
fn remember<T: PartialEq>(latest: &mut VecDeque<T>, item: T) -> usize {
    latest.truncate(MEMORY - 1);
    let count = latest.iter().filter(|other| **other == item).count();
    latest.push_front(item);
    count + 1
}

/// The line that names the error.
pub fn error_line(output: &str) -> String {
    let mut lines =
        output.lines().rev().take(200).filter(|line| !line.trim().is_empty() && !line.starts_with("Exit code"));
    let named =
        lines.clone().find(|line| ["Error", "error:", "error[", "panicked"].iter().any(|word| line.contains(word)));
    clip(named.or_else(|| lines.next()).unwrap_or_default(), 160)
}

fn is_check_file(path: &str) -> bool {
    const SETTINGS: [&str; 6] = ["conftest.py", "pytest.ini", "tox.ini", "jest.config.", "vitest.config.", "Makefile"];
    split(path).0 != "/tmp" && (is_test_file(path) || SETTINGS.iter().any(|start| split(path).1.starts_with(start)))
}

fn risk(command: &str) -> Option<String> {
    // The pattern takes longer to compile than a turn to read.
    let could_be = [
        "rm ",
        "git ",
        "sudo",
        "curl",
        "wget",
        "chmod",
        "dd ",
        "mkfs",
        "DROP",
        "drop ",
        "TRUNCATE",
        "--no-verify",
        "-delete",
    ];
    if !could_be.iter().any(|word| command.contains(word)) {
        return None;
    }
    let risky = pattern!(
        r"(?x-u) \brm\ +-[a-zA-Z]*[rR][a-zA-Z]*\ +[!-~]+ | \bgit\ +(push|reset\ +--hard|clean\ +-|checkout\ +(--\ +)?\.(\ |$)|rebase|filter-branch)
           | \bsudo\  | \b(curl|wget)\ [\ -~]*\|\ *(ba)?sh\b | \bchmod\ +(-R|777) | \bdd\ [\ -~]*of=/dev | \bmkfs
           | (?i:\bdrop\ (table|database)) | \bTRUNCATE\b | --no-verify | \bfind\ [\ -~]*\ -delete"
    );
    let is_scratch = |found: &str| {
        found.starts_with("rm") && ["/tmp/", "cache", "build", "dist"].iter().any(|word| found.contains(word))
    };
    let outline = outline(command);
    risky
        .find_iter(&outline)
        .find(|found| !is_scratch(found.as_str()))
        .map(|found| clip(&outline[found.start()..], 120))
}
