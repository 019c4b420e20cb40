//! A receipt for a lead: what it needs to go on without looking again, in a few hundred bytes.

use crate::cost::dollars;
use crate::receipt::{Evidence, Receipt, Status};

pub fn of(receipt: &Receipt, was_trivial: bool) -> String {
    let id = &receipt.id;
    if receipt.status.is_live() {
        return format!("Job {id} is still running. Call wait with that id, and leave its files alone meanwhile.");
    }
    let head = format!("Job {id}: {}", receipt.status.name());
    let cost = dollars(receipt.spend.cost_usd);
    let mut lines = Vec::new();
    if receipt.status != Status::Done {
        lines.push(format!("{head}. Cost {cost}."));
        lines.extend(files(receipt));
        lines.extend(way_out(receipt));
    } else if receipt.files.is_empty() {
        let author = receipt.attempts.last().map_or("", |attempt| &attempt.worker);
        lines.push(format!("{head}, no file changed; {author}, cost {cost}."));
        lines.push(receipt.summary.clone());
    } else {
        let (grade, meaning) = receipt.evidence.describe();
        lines.push(format!("{head}, {grade}: {meaning}. Cost {cost}."));
        lines.extend(files(receipt));
        lines.extend(checks(receipt));
        // What we have to say comes before the worker's own word.
        lines.push(match receipt.notes.first() {
            Some(note) => cut(note, 120),
            None => format!("Worker: {}", cut(&receipt.summary, 110)),
        });
        if was_trivial {
            lines.push("So small a change is cheaper to do yourself.".to_owned());
        }
    }
    lines.join("\n")
}

fn files(receipt: &Receipt) -> Option<String> {
    let count = match receipt.files.len() {
        0 => return None,
        1 => String::new(),
        count => format!(" {count} files"),
    };
    let state = if receipt.applied { "Applied" } else { "Not applied" };
    Some(format!("{state}{count}: {}", cut(&receipt.files.join(", "), 90)))
}

fn checks(receipt: &Receipt) -> Option<String> {
    let checks = receipt.attempts.last()?.gates.iter().find(|gate| gate.gate == "checks")?;
    // A long command gives way, so that its outcome stays.
    let shorter = |run: &str| match run.rsplit_once("`: ") {
        Some((command, outcome)) => format!("{}`: {outcome}", cut(command, 48)),
        None => run.to_owned(),
    };
    let runs: Vec<_> = checks.detail.split("; ").map(shorter).collect();
    (receipt.evidence >= Evidence::Checked).then(|| format!("We ran, so you need not: {}", cut(&runs.join("; "), 190)))
}

/// Why a job is not done, and what the lead can do.
fn way_out(receipt: &Receipt) -> Vec<String> {
    if let Some(question) = &receipt.question {
        let other = cut(receipt.next.as_deref().unwrap_or("ask the user."), 200);
        return vec![cut(question, 1000), format!("Answer by wait with a message. Else: {other}")];
    }
    let mut cause = receipt.notes.first();
    let mut next = receipt.next.as_deref();
    if receipt.status == Status::Failed {
        let gate = receipt.attempts.last().and_then(|attempt| attempt.gates.iter().rfind(|gate| !gate.passed));
        cause = gate.map(|gate| &gate.detail).or(cause);
        next = None;
    }
    let next = cut(next.unwrap_or("Do it yourself, or call wait with a hint as the message."), 160);
    cause.map(|cause| cut(cause, 240)).into_iter().chain([next]).collect()
}

/// On one line, in at most about `bytes`.
fn cut(text: &str, bytes: usize) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= bytes { text } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}
