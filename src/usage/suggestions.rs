//! Steps that would make a conversation cheaper, each with an estimate.

use serde::Serialize;

use super::conversation::{Cause, Conversation, Item, Kind};
use crate::cost::tokens;

/// A saving is reckoned over so many more requests.
pub const HORIZON: u32 = 50;
const HANDOFF_TOKENS: u64 = 2000;
/// Less than this is not worth anyone's attention.
const LEAST_TOKENS: u64 = 1000;
/// Claude Code's own tools take about half of this.
const USUAL_TOOL_TOKENS: u64 = 16_000;

#[derive(Serialize)]
pub struct Suggestion {
    pub step: String,
    pub why: String,
    pub saving_usd: Option<f64>,
}

/// The largest saving first.
pub fn suggestions(conversation: &Conversation) -> Vec<Suggestion> {
    let mut all = Vec::from_iter(fresh_start(conversation));
    if let Ok(breakdown) = conversation.breakdown() {
        let items = breakdown.items.iter().take(20).chain(&breakdown.kinds);
        all.extend(items.filter_map(|item| shrinking(conversation, item)));
    }
    all.extend(against_breaks(conversation));
    all.retain(|suggestion| suggestion.saving_usd.is_none_or(|usd| usd > 0.0));
    all.sort_by(|a, b| b.saving_usd.unwrap_or_default().total_cmp(&a.saving_usd.unwrap_or_default()));
    all
}

/// What it costs to keep so many tokens in the prompt.
fn keeping(conversation: &Conversation, count: u64) -> Option<f64> {
    Some(conversation.reread(count)? * f64::from(HORIZON))
}

/// What it costs to put so many in, and keep them.
fn adding(conversation: &Conversation, count: u64) -> Option<f64> {
    Some(keeping(conversation, count)? + conversation.first_read(count)?)
}

fn fresh_start(conversation: &Conversation) -> Option<Suggestion> {
    let context = conversation.context();
    let restart = conversation.base() + HANDOFF_TOKENS;
    if context <= 2 * restart {
        return None;
    }
    let saved = keeping(conversation, context - restart);
    Some(Suggestion {
        step: "Run `piecework fresh` now, and start a new conversation.".to_owned(),
        why: format!("A new conversation would reread about {} tokens, not {}.", tokens(restart), tokens(context)),
        saving_usd: saved.zip(conversation.first_read(restart)).map(|(saved, paid)| saved - paid),
    })
}

fn shrinking(conversation: &Conversation, item: &Item) -> Option<Suggestion> {
    let name = &item.name;
    let size = tokens(item.tokens);
    let noise = (item.tokens as f64 * item.noise) as u64;
    let repeats = item.tokens - item.tokens / item.times as u64;
    if noise >= LEAST_TOKENS {
        let is_simple = name.chars().all(|c| c.is_alphanumeric() || " _-./:".contains(c));
        let step = if is_simple {
            format!("Have it run `piecework sum -- {name}`.")
        } else {
            format!("Have it pipe this into `piecework sum`: {name}")
        };
        let why = format!("Its output takes {size} tokens, and `sum` would leave {}.", tokens(item.tokens - noise));
        Some(Suggestion { step, why, saving_usd: adding(conversation, noise) })
    } else if item.kind == Kind::Files && repeats >= LEAST_TOKENS {
        Some(Suggestion {
            step: format!("Tell it not to read `{name}` again."),
            why: format!("It was read {} times, in {size} tokens.", item.times),
            saving_usd: adding(conversation, repeats),
        })
    } else if item.kind == Kind::Tools && item.tokens > USUAL_TOOL_TOKENS + LEAST_TOKENS {
        Some(Suggestion {
            step: "Turn off the MCP servers that you do not use here.".to_owned(),
            why: format!("The tools take {size} tokens."),
            saving_usd: keeping(conversation, item.tokens - USUAL_TOOL_TOKENS),
        })
    } else {
        None
    }
}

fn against_breaks(conversation: &Conversation) -> Vec<Suggestion> {
    let breaks = conversation.cache().breaks;
    let mut all = Vec::new();
    for (cause, step, what) in [
        (Cause::Expired, "Run `piecework fresh` before a long pause.", "Pauses that outlasted the cache"),
        (
            Cause::PrefixChanged,
            "Change no tools or instructions midway, and check that your provider caches.",
            "Other breaks of the cache",
        ),
        (Cause::ModelChanged, "Keep to one model, and hand cheap work to `piecework run`.", "Changes of the model"),
    ] {
        let costs = Vec::from_iter(breaks.iter().filter(|one| one.cause == cause).map(|one| one.cost_usd));
        if !costs.is_empty() {
            let why = format!("{what} so far: {}. The saving is what they cost.", costs.len());
            all.push(Suggestion { step: step.to_owned(), why, saving_usd: costs.into_iter().sum() });
        }
    }
    all
}
