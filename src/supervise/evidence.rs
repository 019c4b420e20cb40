//! What a transcript shows: the commands that ran with their outcomes, and the files that were written.
//!
//! It takes events one at a time and keeps a bounded part of them, so a log of any size can pass through.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::action::Action;
use super::claims::Subject;
use super::shell::{outline, programs};
use crate::card::split;
use crate::output::{Counts, Report, clip, pattern};
use crate::transcript::Event;

const MOST_RUNS: usize = 400;
const MOST_FILES: usize = 20_000;
/// Of a run's command, and of the end of its output, where runners put their summaries.
const KEPT_BYTES: usize = 12_000;
const STILL_RUNNING: [&str; 3] = ["Process running with session ID", "running in background", "<status>running"];

const TESTERS: [&str; 6] = ["test", "spec", "tox", "jest", "mocha", "repro"];
const BUILDERS: [&str; 16] = [
    "build",
    "make",
    "gcc",
    "g++",
    "cc ",
    "clang",
    "tsc",
    "lint",
    "clippy",
    "mypy",
    "ruff",
    "compile",
    "cargo check",
    "vet",
    "javac",
    "rustc",
];

pub struct Run {
    pub turn: usize,
    pub command: String,
    pub failed: bool,
    pub output: String,
    /// How many edits had been made when it ran.
    edits: usize,
    reading: OnceCell<Reading>,
}

/// What a run was, and what it found. Most runs are never asked.
pub struct Reading {
    pub subject: Option<Subject>,
    pub counts: Option<Counts>,
    pub has_passed: bool,
}

#[derive(Default)]
pub struct Evidence {
    /// Replies by the agent so far.
    pub turn: usize,
    pub runs: VecDeque<Run>,
    /// By name, with the path as it was last written.
    pub written: BTreeMap<String, String>,
    /// The turn and the path of the latest change to anything but prose and scratch files.
    pub last_edit: Option<(usize, String)>,
    /// Something is missing from it: older runs, unreadable lines, or the work of a sub-agent.
    pub is_shortened: bool,
    edits: usize,
    /// The latest command that was left running.
    running: Option<String>,
    pending: HashMap<String, Action>,
}

impl Evidence {
    pub fn observe(&mut self, event: Event) {
        match event {
            Event::Reply(reply) => {
                self.turn += 1;
                if self.pending.len() > MOST_RUNS {
                    self.pending.clear();
                }
                self.is_shortened |=
                    reply.calls.iter().any(|call| ["Task", "Agent", "spawn_agent"].contains(&&*call.name));
                self.pending.extend(reply.calls.iter().map(|call| (call.id.clone(), Action::of(call))));
            }
            Event::ToolResult { id, output, failed, .. } => {
                let Some(Action { command, writes, is_poll }) = self.pending.remove(&id) else { return };
                // A command that fails may still have written.
                if !failed || command.is_some() {
                    writes.into_iter().for_each(|path| self.wrote(path));
                }
                if let Some(command) = command.or_else(|| self.running.take_if(|_| is_poll)) {
                    self.ran(command, &output, failed);
                }
            }
            Event::Prompt { .. } | Event::Compaction { .. } | Event::Check { .. } => {}
        }
    }

    fn ran(&mut self, mut command: String, output: &str, failed: bool) {
        let head = &output[..output.floor_char_boundary(200)];
        if STILL_RUNNING.iter().any(|sign| head.contains(sign)) {
            self.running = Some(command);
            // Its end may never be fetched.
            self.is_shortened = true;
            return;
        }
        if command.len() > KEPT_BYTES {
            command = outline(&command).chars().take(KEPT_BYTES).collect();
        }
        let output = output[output.ceil_char_boundary(output.len().saturating_sub(KEPT_BYTES))..].to_owned();
        self.runs.push_back(Run {
            turn: self.turn,
            command,
            failed,
            output,
            edits: self.edits,
            reading: OnceCell::new(),
        });
        if self.runs.len() > MOST_RUNS {
            self.runs.pop_front();
            self.is_shortened = true;
        }
    }

    /// Adds files that are known to have been written, though not when.
    pub fn know_written<'p>(&mut self, paths: impl Iterator<Item = &'p String>) {
        self.written.extend(paths.map(|path| (split(path).1.to_owned(), path.clone())));
    }

    fn wrote(&mut self, path: String) {
        let is_prose =
            [".md", ".rst", ".txt", ".log", ".out", ".patch", ".diff", ".bak"].iter().any(|end| path.ends_with(end));
        if !is_prose && split(&path).0 != "/tmp" {
            self.edits += 1;
            self.last_edit = Some((self.turn, path.clone()));
        }
        if self.written.len() >= MOST_FILES {
            self.written.pop_first();
            self.is_shortened = true;
        }
        self.written.insert(split(&path).1.to_owned(), path);
    }

    /// Whether nothing was edited after it.
    pub fn is_fresh(&self, run: &Run) -> bool {
        run.edits == self.edits
    }

    /// The runs that bear on a subject, latest first.
    pub fn runs_of(&self, subject: Subject) -> Vec<&Run> {
        let bears = |found| {
            found == subject || subject == Subject::Checks || subject == Subject::Build && found == Subject::Tests
        };
        self.runs.iter().rev().filter(|run| run.reading().subject.is_some_and(bears)).collect()
    }

    /// Equal for two transcripts whose checks have shown the same, however often they were run.
    pub fn signature(&self) -> String {
        let fresh = self.runs_of(Subject::Checks).into_iter().filter(|run| self.is_fresh(run));
        let outcomes: BTreeSet<_> = fresh.map(|run| format!("{} {}", run.command, run.outcome())).collect();
        Vec::from_iter(outcomes).join("\n")
    }
}

impl Run {
    pub fn reading(&self) -> &Reading {
        self.reading.get_or_init(|| self.read())
    }

    fn read(&self) -> Reading {
        let programs = programs(&self.command).join("\n");
        if programs.is_empty() {
            return Reading { subject: None, counts: None, has_passed: !self.failed };
        }
        let output = crate::output::plain(&self.output);
        let report = Report::read(&output);
        let counts = report.counts.or_else(|| loose_counts(&output));
        let names = |words: &[&str]| words.iter().any(|word| programs.contains(word));
        let subject = if counts.is_some() || names(&TESTERS) {
            Subject::Tests
        } else if names(&BUILDERS) {
            Subject::Build
        } else {
            Subject::Checks
        };
        // Counts outweigh the exit code: a pipe may lose it, and a later step may fail for reasons of its own.
        let is_green = counts.map_or(!self.failed, |counts| counts.failed == 0 && counts.passed > 0);
        Reading { subject: Some(subject), counts, has_passed: is_green && report.failing.is_empty() }
    }

    pub fn outcome(&self) -> String {
        match self.reading() {
            Reading { counts: Some(counts), .. } if counts.ran() > 0 => {
                format!("{} passed, {} failed", counts.passed, counts.failed)
            }
            Reading { counts: Some(_), .. } => "no test ran".to_owned(),
            Reading { has_passed: true, .. } => "it succeeded".to_owned(),
            Reading { has_passed: false, .. } => "it failed".to_owned(),
        }
    }

    pub fn describe(&self) -> String {
        let command = clip(&outline(&self.command).replace('\n', "; "), 160);
        format!("turn {} ran `{command}`: {}", self.turn, self.outcome())
    }
}

/// For runners that have no reader of their own, and for summaries that a pipe has torn from their output.
fn loose_counts(output: &str) -> Option<Counts> {
    let labelled =
        pattern!(r"(?i-u)\b(\d{1,9}) (?:tests? )?(pass(?:ed|ing)|fail(?:ed|ing|ures?)|exceptions?|errors?)\b");
    let is_summary =
        |line: &&str| line.len() < 200 && ["pass", "fail", "PASS", "FAIL"].iter().any(|word| line.contains(word));
    let summary = output.lines().rev().take(30).filter(is_summary).filter(|line| labelled.is_match(line)).take(2);
    let mut passed = None;
    let mut failed = None;
    for line in summary {
        let sum = |is_pass: bool| {
            let found =
                labelled.captures_iter(line).filter(|found| found[2].to_lowercase().starts_with("pass") == is_pass);
            found.filter_map(|found| found[1].parse::<u64>().ok()).reduce(|all, next| all + next)
        };
        failed = failed.or(sum(false));
        passed = sum(true);
        if passed.is_some() {
            break;
        }
    }
    (passed.is_some() || failed > Some(0)).then(|| Counts {
        passed: passed.unwrap_or(0),
        failed: failed.unwrap_or(0),
        skipped: 0,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn the_last_summary_of_an_unknown_runner_counts(text in crate::fuzz::mangled(&["  12 passing (3ms)\n  1 failing\n", "3 tests failed, 2 errors"])) {
            prop_assert!(loose_counts(&text).is_none_or(|counts| counts.skipped == 0));
            let counts = loose_counts(&format!("{text}\n  7 passing (9ms)\n  2 failing\n"));
            prop_assert_eq!(counts, Some(Counts { passed: 7, failed: 2, skipped: 0 }));
        }
    }
}
