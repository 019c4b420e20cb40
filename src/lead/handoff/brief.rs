//! The text of a hand-off. It takes events one at a time and keeps few, so a log of any size can pass through.

use std::collections::{HashMap, HashSet, VecDeque};

use super::sections;

use crate::error::Result;
use crate::job::Job;
use crate::lead::Lead;
use crate::output::{clip, list, shorten};
use crate::prompt::fill;
use crate::redact::Redactor;
use crate::supervise::{Evidence, Subject, error_line};
use crate::transcript::{Event, Reply, ToolCall};
use crate::worker::latest_that_fit;
use crate::workspace::Folder;

/// Of each kind of thing that was said.
const MOST_KEPT: usize = 30;
const MOST_TEXT_BYTES: usize = 20_000;
const CORRECTING: [&str; 22] = [
    "no,", "no.", "not ", "n't", "never", "instead", "actually", "wrong", "stop", "must", "always", "only", "rather",
    "keep ", "不要", "不是", "不对", "不能", "别", "改成", "必须", "错",
];
const DECIDING: [&str; 16] = [
    "decid",
    "decision",
    "chose",
    "going with",
    "will use",
    "i'll use",
    "we'll use",
    "instead of",
    "rather than",
    "because",
    "决定",
    "选择",
    "改用",
    "采用",
    "而不是",
    "因为",
];

#[derive(Default)]
pub struct Brief {
    goal: Option<String>,
    latest_request: Option<String>,
    corrections: VecDeque<String>,
    other_requests: VecDeque<String>,
    decisions: VecDeque<String>,
    /// The open items of the lead's own list.
    plan: Vec<String>,
    last_words: String,
    evidence: Evidence,
}

impl Brief {
    /// Starts from what still holds of the hand-off that this conversation was given.
    pub fn inherit(&mut self, handoff: &str) {
        let bullets = |title| {
            let lines = sections::body(handoff, title).unwrap_or_default().lines();
            lines.map(|line| line.trim_start_matches("- ").to_owned()).collect()
        };
        self.goal = sections::body(handoff, sections::GOAL).map(str::to_owned);
        self.corrections = bullets(sections::CORRECTIONS);
        self.decisions = bullets(sections::DECISIONS);
        self.other_requests.extend(sections::body(handoff, sections::LATEST).map(str::to_owned));
    }

    pub fn observe(&mut self, event: Event) {
        match &event {
            Event::Prompt { text } => self.note_request(shorten(text, MOST_TEXT_BYTES).into_owned()),
            Event::Reply(reply) => self.note_reply(reply),
            _ => {}
        }
        self.evidence.observe(event);
    }

    fn note_request(&mut self, text: String) {
        if self.goal.is_none() {
            self.goal = Some(text);
        } else if let Some(earlier) = self.latest_request.replace(text) {
            let kept = if has_any(&earlier, &CORRECTING) { &mut self.corrections } else { &mut self.other_requests };
            keep(kept, earlier);
        }
    }

    fn note_reply(&mut self, reply: &Reply) {
        let text = shorten(reply.text.trim(), MOST_TEXT_BYTES);
        let sentences = text.split_inclusive(['\n', '。']).flat_map(|line| line.split_inclusive(". "));
        for sentence in sentences.filter(|sentence| has_any(sentence, &DECIDING)) {
            keep(&mut self.decisions, sentence.trim().to_owned());
        }
        if !text.is_empty() {
            self.last_words = text.into_owned();
        }
        if let Some(plan) = reply.calls.iter().rev().find_map(open_items) {
            self.plan = plan;
        }
    }

    /// In at most about 7,000 bytes.
    pub fn write(
        self,
        from: Option<Lead>,
        folder: &Folder,
        jobs: &[Job],
        note: Option<&str>,
        redactor: &Redactor,
    ) -> Result<String> {
        let text =
            |text: Option<&str>, room| shorten(&redactor.redact(text.unwrap_or_default().trim()), room).into_owned();
        let state = self.state(folder)?;
        let failures = self.failures();
        let plan = bullets(self.plan.into_iter().take(5), 400, redactor);
        let bodies = [
            (sections::GOAL, text(self.goal.as_deref(), 1000)),
            (sections::CORRECTIONS, bullets(self.corrections, 1100, redactor)),
            (sections::OTHER_REQUESTS, bullets(self.other_requests, 450, redactor)),
            (sections::LATEST, text(self.latest_request.as_deref(), 600)),
            (sections::DECISIONS, bullets(self.decisions, 800, redactor)),
            (sections::STATE, bullets(state, 800, redactor)),
            (sections::FAILURES, bullets(failures, 550, redactor)),
            (sections::JOBS, bullets(jobs.iter().rev().map(describe), 400, redactor)),
            (sections::NEXT, [text(note, 500), plan].join("\n").trim().to_owned()),
            (sections::LAST_WORDS, text(Some(&self.last_words), 500)),
        ];

        let filled = bodies.iter().filter(|(_, body)| !body.is_empty());
        let all: String = filled.map(|(title, body)| sections::section(title, body)).collect();
        let values = [("lead", from.map_or("an agent", Lead::name)), ("sections", all.trim_start())];
        Ok(fill(include_str!("../../../prompts/handoff.md"), &values))
    }

    fn state(&self, folder: &Folder) -> Result<Vec<String>> {
        let mut state = Vec::from_iter(folder.branch()?.map(|branch| format!("Branch: {branch}")));
        let changes = folder.uncommitted()?;
        if !changes.is_empty() {
            state.push(format!("Uncommitted: {}", list(changes)));
        }
        let root = format!("{}/", folder.root);
        let written = list(self.evidence.written.values().map(|path| path.strip_prefix(&root).unwrap_or(path)));
        if !written.is_empty() {
            state.push(format!("Written in the conversation: {written}"));
        }
        if let Some(run) = self.evidence.runs_of(Subject::Tests).first() {
            let when = if self.evidence.is_fresh(run) { "after the last edit" } else { "before later edits" };
            state.push(format!("Last test run, {when}: `{}`: {}", clip(&run.command, 100), run.outcome()));
        }
        Ok(state)
    }

    /// Each once, the oldest first.
    fn failures(&self) -> Vec<String> {
        let runs = self.evidence.runs_of(Subject::Checks);
        // The runs come latest first, and of equal keys the map keeps the last.
        let passed = runs.iter().rev().filter(|run| run.reading().has_passed);
        let last_pass: HashMap<_, _> = passed.map(|run| (&run.command, run.turn)).collect();

        let mut failures = Vec::new();
        let mut seen = HashSet::new();
        for run in runs.iter().filter(|run| !run.reading().has_passed) {
            let has_passed = last_pass.get(&run.command).is_some_and(|turn| *turn > run.turn);
            let since = if has_passed { " (has passed since)" } else { "" };
            let failure = format!("`{}`{since}: {}", clip(&run.command, 80), error_line(&run.output));
            if seen.insert(failure.clone()) {
                failures.push(failure);
            }
        }
        failures.reverse();
        failures
    }
}

/// The latest that fit, in their order.
fn bullets(items: impl IntoIterator<Item = String>, room: usize, redactor: &Redactor) -> String {
    let bullet = |item: String| {
        let line = clip(&redactor.redact(&item).replace('\n', " "), 240);
        // 240 Chinese characters would fill more than some sections have.
        let end = line.floor_char_boundary(390);
        format!("- {}{}", &line[..end], if end < line.len() { "…" } else { "" })
    };
    latest_that_fit(&items.into_iter().map(bullet).collect::<Vec<_>>(), room)
}

fn describe(job: &Job) -> String {
    format!("{} is {}: {}", job.id, job.status.name(), clip(job.question.as_ref().unwrap_or(&job.card.goal), 100))
}

fn keep(kept: &mut VecDeque<String>, text: String) {
    kept.retain(|other| *other != text);
    kept.push_back(text);
    kept.drain(..kept.len().saturating_sub(MOST_KEPT));
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

/// From a call that rewrites the lead's list of things to do.
fn open_items(call: &ToolCall) -> Option<Vec<String>> {
    if !has_any(&call.name, &["todo", "plan"]) {
        return None;
    }
    let arguments = call.object()?;
    let items = arguments.values().find_map(|value| value.as_array())?;
    let open = items.iter().filter(|item| item["status"] != "completed");
    let texts = open.filter_map(|item| ["content", "step", "description"].iter().find_map(|key| item[key].as_str()));
    Some(texts.map(str::to_owned).collect())
}
