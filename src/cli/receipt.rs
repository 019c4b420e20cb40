//! A receipt as a person reads it.

use console::{Term, style};

use super::{layout, print};
use crate::cost::dollars;
use crate::gate::Claims;
use crate::output::{clip, list, plain};
use crate::receipt::{Attempt, Receipt, Spend, Status, Supervision};

const LABEL_WIDTH: usize = 10;

pub fn render(receipt: &Receipt) -> String {
    let is_cut_short = matches!(receipt.status, Status::Error | Status::OverLimit);
    let (cause, notes) = match receipt.notes.split_first() {
        Some((cause, others)) if is_cut_short => (Some(cause), others),
        _ => (None, &receipt.notes[..]),
    };
    let rows = rows(receipt, notes).into_iter().map(|(label, value)| print::row(&label, LABEL_WIDTH, &value));
    let parts = [headline(receipt), message(receipt, cause), rows.collect::<Vec<_>>().join("\n")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn headline(receipt: &Receipt) -> String {
    let status = print::status(receipt.status);
    if receipt.status != Status::Done {
        return status.to_string();
    }
    let (grade, meaning) = receipt.evidence.describe();
    let unchanged = if receipt.files.is_empty() { " with no file changed" } else { "" };
    wrapped(&format!("{status}{unchanged}, evidence {}: {meaning}", style(grade).bold()))
}

/// A summary is the worker's own word, which stands alone only once the gates have agreed. It may hold code.
fn message(receipt: &Receipt, cause: Option<&String>) -> String {
    if let Some(ours) = receipt.question.as_ref().or(cause) {
        return wrapped(&plain(ours));
    } else if receipt.status != Status::Done {
        return String::new();
    }
    let claims = serde_json::from_str(&receipt.summary).ok().as_ref().map(Claims::describe);
    plain(claims.as_ref().unwrap_or(&receipt.summary)).into_owned()
}

fn wrapped(prose: &str) -> String {
    layout::wrap(prose, 0, layout::width_of(&Term::stdout()))
}

fn rows(receipt: &Receipt, notes: &[String]) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    let mut row = |label: &str, value: &str| rows.push((label.to_owned(), value.to_owned()));
    if !receipt.files.is_empty() {
        row(if receipt.applied { "Applied" } else { "Kept" }, &list(&receipt.files));
    }
    for (number, card) in (1..).zip(&receipt.cards).filter(|(_, card)| card.goal != receipt.goal) {
        row(&format!("Card {number}"), &clip(&card.goal, 200));
    }
    for (number, attempt) in (1..).zip(&receipt.attempts) {
        let is_the_result = receipt.status == Status::Done && number == receipt.attempts.len();
        row(&format!("Attempt {number} "), &describe_attempt(attempt, is_the_result));
    }
    for deed in receipt.actions.iter().filter(|deed| deed.has_started()) {
        row("Action", &deed.describe());
    }
    for note in notes {
        row("Note", note);
    }
    if let Some(supervision) = &receipt.supervision {
        for advice in &supervision.notes {
            row("Advice", &format!("{}, {}", advice.advisor, advice.describe()));
        }
        row("Advisors", &describe_watch(supervision));
    }
    if let Some(verdict) = &receipt.verdict {
        let reason = verdict.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        row("Verdict", &format!("{}{reason}", if verdict.ok { "right" } else { "wrong" }));
    }

    let spend = &receipt.spend;
    let cached = if spend.usage.cached > 0 { format!(" ({} cached)", spend.usage.cached) } else { String::new() };
    let tokens = format!("{} tokens in{cached}, {} out", spend.usage.prompt(), spend.usage.output);
    row("Cost", &format!("{}; {tokens}; {:.1}s", cost(spend), receipt.seconds));
    if spend.cost_by_role.len() > 1 && spend.cost_usd != Some(0.0) {
        row("By role", &list(spend.cost_by_role.iter().map(|(role, cost)| format!("{role} {}", dollars(*cost)))));
    }
    row("Job", &receipt.id);
    if let Some(next) = &receipt.next {
        row("Next", next);
    }
    rows
}

fn describe_attempt(attempt: &Attempt, is_the_result: bool) -> String {
    let mut text = attempt.worker.clone();
    if let Some(card) = attempt.card {
        text += &format!(", on card {card}");
    }
    if attempt.gates.is_empty() && !is_the_result {
        text += ", not judged";
    }
    for gate in attempt.gates.iter().filter(|gate| !gate.passed || gate.gate != "scope") {
        text += &format!("\n{} {}", if gate.passed { "✓" } else { "✗" }, gate.detail);
    }
    text
}

fn describe_watch(supervision: &Supervision) -> String {
    let seen = supervision.turns.saturating_sub(supervision.unwatched_turns);
    let tally = format!("saw {seen} of the worker's {} turns", supervision.turns);
    [&[tally], &supervision.problems[..]].concat().join("\n")
}

pub fn cost(spend: &Spend) -> String {
    let estimated = if spend.cost_estimated { " (estimated)" } else { "" };
    let payer = match (spend.subscription, spend.billed_usd) {
        (false, _) => String::new(),
        (true, Some(0.0)) => " at API prices, all on a subscription".to_owned(),
        (true, billed) => format!(" at API prices, {} billed and the rest on a subscription", dollars(billed)),
    };
    format!("{}{estimated}{payer}", dollars(spend.cost_usd))
}
