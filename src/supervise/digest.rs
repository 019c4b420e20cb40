//! A worker's turns as an advisor is shown them: what it wrote and what came of it, but not what it read.

use crate::output::{clip, shorten};
use crate::prompt::fence;
use crate::transcript::{Event, ToolCall};

pub struct Digest {
    full: String,
    /// One line, for when turns have piled up.
    brief: String,
}

impl Digest {
    pub fn of(number: usize, events: &[Event]) -> Self {
        let mut full = format!("Turn {number}");
        let mut labels = Vec::new();
        let mut calls: &[ToolCall] = &[];
        for event in events {
            match event {
                Event::Prompt { text } => full += &format!("\nIt was told:\n{}", excerpt(text, 1500)),
                Event::Reply(reply) => {
                    calls = &reply.calls;
                    labels.extend(calls.iter().map(ToolCall::label));
                    if !reply.text.trim().is_empty() {
                        let limit = if calls.is_empty() { 2000 } else { 500 };
                        full += &format!("\nIt says:\n{}", excerpt(&reply.text, limit));
                    }
                }
                Event::ToolResult { id, output, failed, .. } => {
                    full.extend(calls.iter().find(|call| call.id == *id).map(|call| step(call, output, *failed)));
                }
                Event::Compaction { .. } | Event::Check { .. } => {}
            }
        }
        Self { full, brief: clip(&format!("Turn {number}: {}", labels.join("; ")), 160) }
    }

    /// The latest turns in full, and as many of the others in brief as fit. Also says how many are left out.
    pub fn merge(turns: &[Self], mut room: usize) -> (String, usize) {
        let reserved = room / 4;
        let mut shown = Vec::new();
        for turn in turns.iter().rev() {
            let text = if shown.is_empty() {
                shorten(&turn.full, room - reserved)
            } else if turn.full.len() + reserved <= room {
                (&turn.full).into()
            } else {
                (&turn.brief).into()
            };
            if text.len() > room {
                break;
            }
            room -= text.len();
            shown.push(text);
        }
        shown.reverse();
        (shown.join("\n\n"), turns.len() - shown.len())
    }
}

/// About `limit` bytes of `text`, fenced.
pub fn excerpt(text: &str, limit: usize) -> String {
    fence("", &shorten(text, limit))
}

fn step(call: &ToolCall, output: &str, failed: bool) -> String {
    let mut text = format!("\n→ {}", call.label());
    for (key, value) in call.object().unwrap_or_default() {
        let value = value.as_str().unwrap_or_default();
        if !value.is_empty() && !text.contains(value) {
            text += &format!("\n{key}:\n{}", excerpt(value, 1200));
        }
    }
    match &*call.name {
        _ if failed => text + &format!("\nIt failed:\n{}", excerpt(output, 1200)),
        // The advisor can look for itself.
        "read" | "grep" | "glob" => text + &format!(" ({} lines)", output.lines().count()),
        "write" | "edit" => text,
        _ => text + &format!("\n{}", excerpt(output, 600)),
    }
}
