//! What the delivery judge is shown, within its budget, and what it answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::audit::{Audit, Finding};
use super::claims::Subject;
use super::digest::excerpt;
use crate::error::Result;
use crate::output::{list, shorten};

use crate::transcript::Use;
use crate::worker::{Answer, Form};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Complete,
    Continue,
    NeedsUser,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    pub verdict: Ruling,
    pub reason: Option<String>,
    pub next: Option<String>,
}

impl Judgement {
    pub fn form() -> Form {
        Form::of(crate::schema::of::<Self>())
    }

    /// A verdict that stops the work must say what is to happen.
    pub async fn accept(value: Value) -> Result<Answer<Self>> {
        let judgement: Self = serde_json::from_value(value)?;
        let is_empty = judgement.verdict != Ruling::Complete && judgement.explain().is_empty();
        Ok(if is_empty { Err("it gives neither a reason nor the next step".to_owned()) } else { Ok(judgement) })
    }

    /// The reason, and then the next step or the question.
    pub fn explain(&self) -> String {
        let parts = self.reason.iter().chain(&self.next).map(|part| part.trim()).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("\n")
    }
}

/// The evidence on a worker's "done".
pub struct Dossier<'a> {
    pub audit: &'a Audit,
    /// Absent from a recorded run.
    pub diff: Option<&'a str>,
    /// What our own checks found.
    pub checks: Option<&'a str>,
}

impl Dossier<'_> {
    /// For an answer that rests on what tools returned. The latest results get the room first.
    pub fn write_returned(&self, uses: &[Use], room: usize) -> String {
        let answer = format!("The answer:\n{}", excerpt(&self.audit.report, room / 3));
        let mut room = room.saturating_sub(answer.len());
        let mut shown = Vec::new();
        for (earlier, Use { call, output, failed }) in uses.iter().enumerate().rev() {
            if room < 400 {
                shown.push("Earlier calls are left out.".to_owned());
                break;
            }
            let share = room / (earlier + 1).min(3);
            let arguments = shorten(&call.arguments, share / 3);
            let ending = if *failed { "failed" } else { "returned" };
            let output = excerpt(output, share - arguments.len().min(share / 2));
            let text = format!("{} {arguments} {ending}:\n{output}", call.name);
            room = room.saturating_sub(text.len());
            shown.push(text);
        }
        if uses.is_empty() {
            shown.push("No tool was called.".to_owned());
        }
        shown.reverse();
        shown.push(answer);
        shown.extend(self.checks.map(|checks| format!("Our own checks: {checks}")));
        shown.join("\n\n")
    }

    /// In about `room` bytes.
    pub fn write(&self, mut room: usize) -> String {
        let mut shown = Vec::new();
        for (title, text, (numerator, denominator)) in self.parts() {
            if text.trim().is_empty() {
                continue;
            }
            if room < 600 {
                shown.push("Older runs are left out, so what is missing here may still have happened.".to_owned());
                break;
            }
            let limit = (room * numerator / denominator).saturating_sub(200).max(200);
            let part = format!("{title}:\n{}", excerpt(&text, limit));
            room = room.saturating_sub(part.len());
            shown.push(part);
        }
        shown.join("\n\n")
    }

    /// In order of use: a title, a text, and the fraction that it may take of the room that is left.
    fn parts(&self) -> Vec<(&'static str, String, (usize, usize))> {
        let Audit { evidence, report, .. } = self.audit;
        let findings: Vec<_> = self.audit.latest_findings().map(Finding::describe).collect();
        let mut parts = vec![
            ("Our own checks of the result", self.checks.unwrap_or("None were run.").to_owned(), (1, 8)),
            ("Claims that the transcript does not bear out", findings.join("\n"), (1, 6)),
            ("The worker's last words", report.clone(), (1, 4)),
            ("The files that it wrote", list(evidence.written.values()), (1, 10)),
            ("The diff", self.diff.unwrap_or_default().to_owned(), (3, 4)),
        ];
        // Runs of tests come before other commands, and later runs before earlier ones.
        let mut runs = evidence.runs_of(Subject::Checks);
        runs.sort_by_key(|run| run.reading().subject != Some(Subject::Tests));
        for run in runs {
            let when = if evidence.is_fresh(run) { "A run since its last edit" } else { "An earlier run" };
            parts.push((when, format!("{}\n{}", run.describe(), shorten(&run.output, 1200)), (1, 1)));
        }
        parts
    }
}
