//! One job: its roles in columns, with time running downward, and then its changes.

use maud::{Markup, html};

use super::parts::{count, duration, evidence, folder, prose, status, tile};
use crate::config::Config;
use crate::cost::{dollars, tokens};
use crate::error::Result;
use crate::job::{Desk, Job};
use crate::output::{clip, plain, shorten};
use crate::receipt::{Attempt, Receipt, Spend, Status};
use crate::transcript::{Event, Reply, Step};

const STEP_BYTES: usize = 6000;
const DIFF_BYTES: usize = 300_000;
const GATES: &str = "gates";

pub fn job(desk: &Desk, job: &Job) -> Result<Markup> {
    let receipt = desk.receipt(job)?;
    let steps = desk.ledger.steps(&job.id)?;
    let diff = desk.redacted_diff(job, &Config::load(&desk.home)?);
    let title = clip(&receipt.goal, 160);
    let question = receipt.question.as_ref().filter(|_| job.status == Status::NeedsUser);
    Ok(html! {
        div.head { div {
            h1 { (plain(&title)) }
            p.line {
                (status(job.status))
                @if job.status == Status::Done { (evidence(job.evidence)) }
                span.quiet { (folder(&job.folder.root)) }
                code { (job.id) }
            }
        } }
        @if let Some(next) = receipt.next.as_ref().filter(|_| !job.status.is_live()) {
            div.note.warn { p { b { (prose(question.unwrap_or(&receipt.reason()))) } } p { (prose(next)) } }
        }
        (tiles(&receipt))
        (outcome(&receipt, title != receipt.goal.trim()))
        @if !steps.is_empty() { h2.title { "Steps" } (lanes(&receipt, &steps)) }
        @if !receipt.files.is_empty() {
            h2.title { "Changes" }
            @match diff {
                Ok(Some(diff)) => (changes(&diff)),
                Ok(None) => p.quiet { (prose("`gc --forget` has dropped the files.")) },
                Err(error) => p.quiet { (error.message) },
            }
        }
    })
}

fn tiles(receipt: &Receipt) -> Markup {
    let Spend { usage, cost_usd, cost_estimated, subscription, billed_usd, .. } = receipt.spend;
    let payer = html! {
        @if cost_estimated { "estimated, " }
        @if subscription { "at API prices; " (dollars(billed_usd)) " " }
        "billed"
    };
    let seconds = if receipt.status.is_live() { receipt.seconds_by_role.values().sum() } else { receipt.seconds };
    let kinds = html! { (tokens(usage.cached)) " cached, " (tokens(usage.output)) " out" };
    let whereabouts = match (receipt.files.is_empty(), receipt.applied) {
        (true, _) => "none changed",
        (false, true) => "applied",
        (false, false) => "kept aside",
    };
    html! { dl.tiles {
        (tile("Cost", &dollars(cost_usd), &payer))
        (tile("Time", &duration(seconds), &html! { (count(receipt.attempts.len(), "attempt")) }))
        (tile("Tokens", &tokens(usage.prompt() + usage.output), &kinds))
        (tile("Files", &receipt.files.len().to_string(), &html! { (whereabouts) }))
    } }
}

fn outcome(receipt: &Receipt, shows_the_goal: bool) -> Markup {
    let mut rows = Vec::new();
    if shows_the_goal {
        rows.push(("Task", receipt.goal.clone()));
    }
    rows.extend(receipt.cards.iter().filter(|card| card.goal != receipt.goal).map(|card| ("Card", card.goal.clone())));
    if !receipt.summary.is_empty() {
        rows.push(("Worker's summary", receipt.summary.clone()));
    }
    rows.extend(receipt.notes.iter().map(|note| ("Note", note.clone())));
    for advice in receipt.supervision.iter().flat_map(|watched| &watched.notes) {
        rows.push(("Advice", format!("{}, {}", advice.advisor, advice.describe())));
    }
    rows.extend(receipt.actions.iter().map(|deed| ("Action", deed.describe())));
    if let Some(verdict) = &receipt.verdict {
        let word = if verdict.ok { "Right." } else { "Wrong." };
        rows.push(("Your verdict", format!("{word} {}", verdict.reason.as_deref().unwrap_or_default())));
    }
    html! {
        @if !rows.is_empty() {
            dl.card.facts { @for (name, text) in rows { dt { (name) } dd { (prose(&shorten(&text, STEP_BYTES))) } } }
        }
    }
}

/// An attempt's gates follow its last step.
fn lanes(receipt: &Receipt, steps: &[Step]) -> Markup {
    let mut roles = Vec::new();
    let judged = receipt.attempts.iter().filter(|attempt| !attempt.gates.is_empty());
    for role in steps.iter().map(|step| &*step.role).chain(judged.map(|_| GATES)) {
        if !roles.contains(&role) {
            roles.push(role);
        }
    }
    let numbered = Vec::from_iter(steps.iter().enumerate());
    let runs = Vec::from_iter(numbered.chunk_by(|(_, a), (_, b)| (&a.role, a.attempt) == (&b.role, b.attempt)));
    let lane = |role: &str| format!("--lane:{}", roles.iter().position(|other| *other == role).unwrap_or_default() + 1);
    html! { div.scroll { div.lanes style={ "--lanes:" (roles.len()) } {
        div.roles { @for role in &roles { div {
            b { (role) }
            @if let Some(cost) = receipt.spend.cost_by_role.get(*role) { span { (dollars(*cost)) } }
            @if let Some(seconds) = receipt.seconds_by_role.get(*role) { span { (duration(*seconds)) } }
        } } }
        @for (place, run) in runs.iter().enumerate() {
            @let Step { role, attempt, .. } = run[0].1;
            @let by = attempt.checked_sub(1).and_then(|index| receipt.attempts.get(index));
            div.row { section.card style=(lane(role)) {
                h3 { (role) " " span.quiet {
                    @if *attempt == 0 { "before the work" } @else { "attempt " (attempt) }
                    @if let Some(by) = by.filter(|_| ["worker", "panelist"].contains(&&**role)) { br; (by.worker) }
                } }
                @for (number, step) in *run { (self::step(*number, step)) }
            } }
            @let is_its_last = runs[place + 1..].iter().all(|later| later[0].1.attempt != *attempt);
            @if let Some(by) = by.filter(|by| is_its_last && !by.gates.is_empty()) {
                div.row { section.card style=(lane(GATES)) {
                    h3 { (GATES) " " span.quiet { "attempt " (attempt) } }
                    (gates(by))
                } }
            }
        }
    } } }
}

fn mark(passed: bool) -> Markup {
    html! {
        @if passed { span.mark.good role="img" aria-label="passed" { "✓" } }
        @else { span.mark.bad role="img" aria-label="failed" { "✗" } }
    }
}

fn sign(sign: &str) -> Markup {
    html! { span.mark.quiet aria-hidden="true" { (sign) } }
}

fn gates(attempt: &Attempt) -> Markup {
    html! {
        @for gate in &attempt.gates {
            p.gate { (mark(gate.passed)) span { b { (gate.gate) } " " (prose(&shorten(&gate.detail, STEP_BYTES))) } }
        }
    }
}

/// A step as a line, and the texts that it opens to.
struct Shown {
    sign: Markup,
    title: String,
    cost: Option<String>,
    texts: Vec<String>,
}

impl Shown {
    fn of(event: &Event) -> Self {
        let shown = |sign, title, text: &String| Self { sign, title, cost: None, texts: vec![text.clone()] };
        match event {
            Event::Prompt { text } => shown(sign("↓"), format!("Told: {}", clip(text, 120)), text),
            Event::Reply(reply) => Self::of_reply(reply),
            Event::ToolResult { name, output, failed, .. } => {
                shown(mark(!failed), format!("{name}: {}", clip(output, 120)), output)
            }
            Event::Compaction { digest, .. } => shown(sign("↧"), "The context was compacted".to_owned(), digest),
            Event::Check { command, on, passed, detail, output } => Self {
                sign: mark(*passed),
                title: format!("On {on}: {}", clip(command, 120)),
                cost: None,
                texts: vec![format!("{command}\n{detail}"), output.clone()],
            },
        }
    }

    fn of_reply(Reply { text, calls, usage, cost_usd, .. }: &Reply) -> Self {
        let mut texts = vec![text.clone()];
        texts.extend(calls.iter().map(|call| format!("{} {}", call.name, call.arguments)));
        // An agent may report a call's tokens with a later step.
        let has_tokens = usage.prompt() > 0;
        if has_tokens {
            texts.push(format!("{} tokens in, {} of them cached; {} out", usage.prompt(), usage.cached, usage.output));
        }
        let cost = has_tokens.then(|| dollars(*cost_usd));
        if calls.is_empty() {
            Self { sign: sign("“"), title: clip(text, 120), cost, texts }
        } else {
            let labels = Vec::from_iter(calls.iter().map(|call| call.label()));
            Self { sign: sign("→"), title: labels.join("; "), cost, texts }
        }
    }
}

fn step(number: usize, step: &Step) -> Markup {
    let Shown { sign, title, cost, texts } = Shown::of(&step.event);
    html! { details.step id={ "step-" (number) } {
        summary {
            (sign)
            span.what { (plain(&title)) }
            small {
                @if let Some(cost) = &cost { (cost) }
                @if step.seconds >= 0.05 { @if cost.is_some() { br; } (duration(step.seconds)) }
            }
        }
        @for text in texts.iter().filter(|text| !text.trim().is_empty()) { pre { (plain(&shorten(text, STEP_BYTES))) } }
    } }
}

fn changes(diff: &str) -> Markup {
    let diff = shorten(diff, DIFF_BYTES);
    let mut is_in_a_hunk = false;
    let mut class_of = |line: &str| {
        let starts_a_file = line.starts_with("diff --git");
        is_in_a_hunk = line.starts_with("@@") || is_in_a_hunk && !starts_a_file;
        match (is_in_a_hunk, line.chars().next()) {
            _ if starts_a_file => "file",
            (false, _) if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => "plumbing",
            (false, _) | (true, Some('@')) => "quiet",
            (true, Some('+')) => "added",
            (true, Some('-')) => "removed",
            _ => "",
        }
    };
    html! {
        div.card.flush.scroll tabindex="0" role="region" aria-label="Changes" {
            pre.diff { @for line in plain(&diff).lines() { span.(class_of(line)) { (line) "\n" } } }
        }
    }
}
