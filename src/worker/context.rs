//! What of a transcript the model is shown, and how that shrinks when it no longer fits.
//!
//! Compaction calls no model. It cuts deep and rarely, since every cut costs the provider's cache.

use crate::cost::estimate_tokens;
use crate::model::ToolSpec;
use crate::output::{clip, shorten};
use crate::prompt::fill;
use crate::transcript::Event;

const MOST_RECAP_BYTES: usize = 16_000;
/// A server may report any number.
const MOST_TOKENS: u64 = 1 << 30;

pub struct View<'a> {
    all: &'a [Event],
    /// The size of the system prompt and the tools.
    fixed_bytes: usize,
    digest: Option<Event>,
    keep_from: usize,
    /// Where the events since the last compaction start.
    fresh_from: usize,
}

impl<'a> View<'a> {
    /// `all` starts with the first prompt.
    pub fn of(all: &'a [Event], system: &str, tools: &[ToolSpec]) -> Self {
        let tool_bytes = tools.iter().map(|tool| 60 + tool.description.len() + tool.parameters.to_string().len());
        let mut view = Self {
            all,
            fixed_bytes: system.len() + tool_bytes.sum::<usize>(),
            digest: None,
            keep_from: 1,
            fresh_from: 0,
        };
        for (index, event) in all.iter().enumerate() {
            if let Event::Compaction { keep_from, digest } = event {
                view.digest = Some(Event::Prompt { text: digest.clone() });
                view.keep_from = *keep_from;
                view.fresh_from = index;
            }
        }
        view
    }

    pub fn events(&self) -> Vec<&Event> {
        let kept = self.all[self.keep_from..].iter().filter(|event| !matches!(event, Event::Compaction { .. }));
        self.all[..1].iter().chain(&self.digest).chain(kept).collect()
    }

    /// The size of the prompt: the provider's last count plus what is new, or a guess from the bytes.
    pub fn tokens(&self) -> u64 {
        let guess = estimate_tokens(self.fixed_bytes + self.events().into_iter().map(bytes).sum::<usize>());
        let mut newer = 0;
        for event in self.all[self.fresh_from..].iter().rev() {
            match event {
                // A server that leaves its cache out of the count must not hide an overflow.
                Event::Reply(reply) => {
                    let counted = reply.usage.prompt().saturating_add(reply.usage.output).min(MOST_TOKENS);
                    return (counted + estimate_tokens(newer)).max(guess * 3 / 4);
                }
                event => newer += bytes(event),
            }
        }
        guess
    }

    /// Drops the oldest turns, to fill about half of `room`. `None` when there is nothing more to drop.
    pub fn compact(&self, room: u64) -> Option<Event> {
        let spare = (room as usize * 3).saturating_sub(self.fixed_bytes + bytes(&self.all[0]));
        let mut keep_from = self.all.len();
        let mut kept = 0;
        // The oldest turn always goes, and a turn is never parted from its results.
        for (index, event) in self.all.iter().enumerate().skip(self.keep_from + 1).rev() {
            kept += bytes(event);
            let is_newest_turn = keep_from == self.all.len();
            let most = if is_newest_turn { spare * 3 / 4 } else { spare / 3 };
            if kept > most {
                break;
            }
            if matches!(event, Event::Reply(_)) {
                keep_from = index;
            }
        }
        if self.all[self.keep_from..keep_from].iter().all(|event| bytes(event) == 0) {
            return None;
        }
        Some(Event::Compaction { keep_from, digest: digest(&self.all[1..keep_from], spare / 5) })
    }
}

/// For an agent that keeps its own context. One that `remembers` nothing gets the first prompt and a digest too.
pub fn next_prompt(events: &[Event], remembers: bool) -> String {
    let unanswered = events.iter().rev().map_while(Event::prompt).count();
    let (earlier, latest) = events.split_at(events.len() - unanswered);
    let mut parts = Vec::new();
    if !remembers && let [first, rest @ ..] = earlier {
        parts.push(first.prompt().unwrap_or_default().to_owned());
        parts.push(digest(rest, MOST_RECAP_BYTES));
    }
    parts.extend(latest.iter().filter_map(Event::prompt).map(str::to_owned));
    parts.join("\n\n")
}

pub fn bytes(event: &Event) -> usize {
    match event {
        Event::Prompt { text } | Event::ToolResult { output: text, .. } => 30 + text.len(),
        Event::Reply(reply) => {
            let reasoning = reply.usage.reasoning.min(MOST_TOKENS) as usize * 3;
            30 + reasoning + reply.text.len() + reply.calls.iter().map(|call| 30 + call.arguments.len()).sum::<usize>()
        }
        Event::Compaction { .. } | Event::Check { .. } => 0,
    }
}

/// A line for each dropped step, the newest that fit. What the model was told comes first in line for the room.
fn digest(dropped: &[Event], limit: usize) -> String {
    let told = dropped.iter().filter_map(Event::prompt).collect::<Vec<_>>().join("\n\n");
    let told = shorten(&told, limit * 2 / 3);

    let mut steps = Vec::new();
    for event in dropped {
        match event {
            Event::Reply(reply) => {
                if !reply.text.trim().is_empty() {
                    steps.push(format!("You said: {}", clip(&reply.text.replace('\n', " "), 400)));
                }
                steps.extend(reply.calls.iter().map(|call| format!("- {}", call.label())));
            }
            Event::ToolResult { output, failed: true, .. } => steps.push(format!("  failed: {}", clip(output, 120))),
            _ => {}
        }
    }
    let steps = latest_that_fit(&steps, limit.saturating_sub(told.len()));
    let text = fill(include_str!("../../prompts/compacted.md"), &[("steps", &steps)]);
    if told.is_empty() { text } else { format!("{text}\n\nMeanwhile you were told:\n\n{told}") }
}

/// As many of the last lines as fit in `room` bytes, in their order.
pub fn latest_that_fit(lines: &[String], room: usize) -> String {
    let mut size = 0;
    let too_early = lines.iter().rposition(|line| {
        size += line.len() + 1;
        size > room
    });
    lines[too_early.map_or(0, |index| index + 1)..].join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transcript::{Reply, ToolCall};

    #[test]
    fn an_absurd_count_of_tokens_only_brings_a_compaction() {
        let usage = crate::cost::Usage::from_total(u64::MAX, 0, 0, u64::MAX, u64::MAX);
        let mut events =
            vec![Event::Prompt { text: "the task".into() }, Event::Reply(Reply { usage, ..Reply::default() })];
        assert!(View::of(&events, "", &[]).tokens() > 6000);
        events.push(View::of(&events, "", &[]).compact(6000).unwrap());
        assert!(View::of(&events, "", &[]).tokens() < 6000);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_compacted_view_fits_and_keeps_calls_with_their_results(
            turns in prop::collection::vec(prop::collection::vec(0..9000usize, 1..4), 1..40),
        ) {
            let mut events = vec![Event::Prompt { text: "the task".into() }];
            for (turn, sizes) in turns.iter().enumerate() {
                let call = |number| ToolCall { id: format!("{turn}.{number}"), name: "read".into(), arguments: "{}".into() };
                events.push(Event::Reply(Reply { calls: (0..sizes.len()).map(call).collect(), ..Reply::default() }));
                events.extend(sizes.iter().enumerate().map(|(number, &size)| {
                    Event::ToolResult { id: call(number).id, name: "read".into(), output: "x".repeat(size), failed: false }
                }));
                while View::of(&events, "", &[]).tokens() > 6000 {
                    events.push(View::of(&events, "", &[]).compact(6000).unwrap());
                }
                let view = View::of(&events, "", &[]);
                let mut called = Vec::new();
                let mut answered = Vec::new();
                for event in view.events() {
                    match event {
                        Event::Reply(reply) => called.extend(reply.calls.iter().map(|call| &call.id)),
                        Event::ToolResult { id, .. } => answered.push(id),
                        _ => {}
                    }
                }
                prop_assert_eq!(called, answered);
                prop_assert_eq!(view.events()[0], &events[0]);
            }
        }
    }
}
