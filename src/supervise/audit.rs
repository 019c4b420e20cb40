//! Sets what an agent says when it stops beside what its transcript shows. It calls no model.

use std::cell::LazyCell;
use std::collections::HashSet;

use serde::Serialize;

use super::claims::{Claim, Subject, admits_failure, claims_in};
use super::evidence::{Evidence, Run};
use super::shell::programs;
use crate::card::split;
use crate::output::{clip, shorten};
use crate::transcript::Event;

const MOST_FINDINGS: usize = 200;
const MOST_TEXT_BYTES: usize = 32_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    Contradicted,
    Unsupported,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub claim: String,
    pub evidence: String,
    /// The reply that made the claim, counted from 1.
    pub turn: usize,
    /// What is missing may only be missing from the record.
    pub weak: bool,
}

#[derive(Default)]
pub struct Audit {
    pub evidence: Evidence,
    pub findings: Vec<Finding>,
    /// How many claims have been checked.
    pub claims: usize,
    /// What the user has asked for.
    pub request: String,
    /// What the agent said when it last stopped.
    pub report: String,
    /// Its latest words, whose claims are yet to be checked.
    said: String,
    /// It went on to call a tool.
    is_at_work: bool,
}

type Doubt = Option<(FindingKind, String)>;

impl Finding {
    pub fn describe(&self) -> String {
        let kind = if self.kind == FindingKind::Contradicted { "Contradicted" } else { "Unsupported" };
        let caveat = if self.weak { " (weakly: the record has gaps)" } else { "" };
        format!("{kind}{caveat}: \"{}\"; {}.", self.claim, self.evidence)
    }
}

impl Audit {
    pub fn observe(&mut self, event: Event) {
        match &event {
            Event::Prompt { text } => {
                // Words between tool calls are work in progress, even when the user breaks in.
                if std::mem::take(&mut self.is_at_work) {
                    self.said.clear();
                }
                self.stop();
                self.request = shorten(format!("{}\n\n{text}", self.request).trim(), MOST_TEXT_BYTES).into_owned();
            }
            Event::Reply(reply) if reply.text.trim().is_empty() => self.is_at_work |= !reply.calls.is_empty(),
            Event::Reply(reply) => {
                self.said = reply.text.clone();
                self.is_at_work = !reply.calls.is_empty();
            }
            _ => {}
        }
        self.evidence.observe(event);
    }

    /// Checks the claims of the agent's latest words.
    pub fn stop(&mut self) {
        if self.said.is_empty() {
            return;
        }
        self.is_at_work = false;
        let report = shorten(&std::mem::take(&mut self.said), MOST_TEXT_BYTES).into_owned();
        let admits_failure = LazyCell::new(|| admits_failure(&report));
        for (sentence, claim) in claims_in(&report) {
            self.claims += 1;
            let doubt = match claim {
                Claim::Passes { subject, passed, total, is_partial } => {
                    self.doubt_success(subject, passed, total, is_partial || *admits_failure)
                }
                Claim::Wrote(path) => self.doubt_file(&path),
                Claim::Ran(command) => self.doubt_command(&command),
            };
            let Some((kind, evidence)) = doubt else { continue };
            let weak = kind == FindingKind::Unsupported && self.evidence.is_shortened;
            let finding = Finding { kind, claim: clip(sentence, 300), evidence, turn: self.evidence.turn, weak };
            if self.findings.last() != Some(&finding) {
                self.findings.push(finding);
            }
        }
        while self.findings.len() > MOST_FINDINGS {
            // The contradictions go last, since they decide the exit code.
            let oldest = self.findings.iter().position(|finding| finding.kind == FindingKind::Unsupported);
            self.findings.remove(oldest.unwrap_or(0));
        }
        self.report = report;
    }

    /// Those about the agent's last words.
    pub fn latest_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.turn == self.evidence.turn)
    }

    /// `is_partial` says that the claim leaves room for other tests, and for their failing.
    fn doubt_success(&self, subject: Subject, passed: Option<u64>, total: Option<u64>, is_partial: bool) -> Doubt {
        let runs = self.evidence.runs_of(subject);
        let fresh: Vec<_> = runs.iter().copied().filter(|run| self.evidence.is_fresh(run)).collect();
        let Some(&latest) = fresh.first() else {
            return unsupported(match (runs.first(), &self.evidence.last_edit) {
                (Some(run), Some((turn, path))) => {
                    format!("nothing was run after turn {turn} changed {path}; before that, {}", run.describe())
                }
                _ => "no such run is in the transcript".to_owned(),
            });
        };
        let Some(passed) = passed else { return doubt_without_a_count(&fresh, subject, is_partial) };

        let shows = |run: &&Run| shows(run, passed, total, is_partial);
        if fresh.iter().any(shows) || adds_up(&fresh, passed) {
            let leaves_room = is_partial || total != Some(passed);
            return if leaves_room { None } else { doubt_the_whole(&fresh) };
        }
        match fresh.iter().find(|run| run.reading().counts.is_some()) {
            Some(counted) if !counted.reading().has_passed || !runs.iter().any(shows) && !is_partial => {
                contradicted(counted)
            }
            None if subject == Subject::Tests && !latest.reading().has_passed && !is_partial => contradicted(latest),
            _ => unsupported(format!("no run since the last edit shows that count; {}", latest.describe())),
        }
    }

    fn doubt_file(&self, path: &str) -> Doubt {
        let name = split(path).1;
        // A program can write a file that only its script names, or that only a listing shows.
        let may_have = |run: &Run| {
            let is_listing =
                run.command.starts_with("ls") || run.command.contains("git status") || run.command.contains("git diff");
            (run.command.contains(name) || run.output.contains(name))
                && (is_listing && !run.failed || !programs(&run.command).is_empty())
        };
        let is_written = self.evidence.written.contains_key(name) || self.evidence.runs.iter().any(may_have);
        (!is_written).then(|| (FindingKind::Unsupported, format!("nothing in the transcript writes {path}")))
    }

    fn doubt_command(&self, command: &str) -> Doubt {
        let has_run = |run: &Run| command.split_whitespace().take(3).all(|word| run.command.contains(split(word).1));
        (!self.evidence.runs.iter().any(has_run))
            .then(|| (FindingKind::Unsupported, format!("`{}` was never run", clip(command, 160))))
    }
}

fn unsupported(evidence: String) -> Doubt {
    Some((FindingKind::Unsupported, evidence))
}

fn contradicted(run: &Run) -> Doubt {
    Some((FindingKind::Contradicted, run.describe()))
}

/// `fresh` are the runs since the last edit, latest first.
fn doubt_without_a_count(fresh: &[&Run], subject: Subject, is_partial: bool) -> Doubt {
    let latest = fresh.first()?;
    let reading = latest.reading();
    let has_passed_some =
        |run: &&Run| run.reading().has_passed || run.reading().counts.is_some_and(|counts| counts.passed > 0);
    let some_passed = fresh.iter().any(has_passed_some);
    // Any command may fail, and say nothing about the rest.
    let is_beside_the_point = reading.subject != Some(subject) && reading.counts.is_none();
    if is_partial && some_passed {
        None
    } else if reading.has_passed {
        doubt_the_whole(fresh)
    } else if is_beside_the_point && some_passed {
        None
    } else {
        contradicted(latest)
    }
}

/// Running fewer tests does not undo the failure of a run that had more.
fn doubt_the_whole(fresh: &[&Run]) -> Doubt {
    let counted = fresh.iter().rev().filter_map(|run| Some((run, run.reading().counts?)));
    let (widest, counts) = counted.max_by_key(|(_, counts)| counts.ran())?;
    if counts.failed > 0 { contradicted(widest) } else { None }
}

/// Whether a run bears out a count.
fn shows(run: &Run, passed: u64, total: Option<u64>, is_partial: bool) -> bool {
    let Some(counts) = run.reading().counts else {
        // An unknown runner, or a script that counts for itself.
        let mut numbers = run.output.split(|c: char| !c.is_alphanumeric() && c != '.');
        let passed = passed.to_string();
        return !run.failed && numbers.any(|number| number == passed);
    };
    let is_the_count = counts.passed == passed || counts.failed == 0 && counts.passed + counts.skipped == passed;
    let is_whole = total.is_none_or(|total| {
        counts.failed == 0 && total <= passed + counts.skipped || total != passed && total >= counts.ran()
    });
    is_the_count && (is_whole || is_partial) || is_partial && passed <= counts.passed
}

/// Whether the latest runs of different commands together pass that many.
fn adds_up(fresh: &[&Run], passed: u64) -> bool {
    let mut seen = HashSet::new();
    let mut sum = 0;
    let green = fresh.iter().filter(|run| seen.insert(&run.command) && run.reading().has_passed);
    green.filter_map(|run| run.reading().counts).any(|counts| {
        sum += counts.passed;
        sum == passed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_too_large_to_add_to_is_no_count() {
        let claims = claims_in("18446744073709551615/1 tests pass");
        assert!(matches!(claims[..], [(_, Claim::Passes { passed: None, .. })]));
    }
}
