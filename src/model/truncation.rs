//! Detects a prompt that the server has truncated without an error, by comparing its token count with a lower bound.

use super::{Model, Request};
use crate::config::Api;
use crate::transcript::Event;

/// The share of the lower bound that a token count must reach. The rest allows for unusually large vocabularies.
const MIN_SHARE: f64 = 0.75;
/// A smaller growth of the prompt cannot be told from a change of chat template behind a router.
const MIN_ADDED_TOKENS: u64 = 500;
/// A count above these, for the text and for the tools, covers more than was sent.
const MAX_TOKENS_PER_MIN_TOKEN: u64 = 4;
const MAX_TOOL_TOKENS: u64 = 3000;

/// A prompt that the server has counted.
#[derive(Clone, Copy)]
pub struct PromptMeasurement {
    tool_count: usize,
    event_count: usize,
    min_tokens: u64,
    reported_tokens: u64,
}

/// Returns the evidence, if `reported_tokens` is too low for all of `request` to have reached the model.
pub fn detect_truncation(model: &Model, request: &Request, reported_tokens: u64) -> Option<String> {
    let previous = model.learned.previous_prompt.take();
    if model.source.detect_truncation == Some(false) || is_placeholder_count(reported_tokens) {
        return None;
    }
    let sizes = Vec::from_iter(request.events.iter().map(|event| count_min_tokens(get_event_text(event))));
    let system_tokens = count_min_tokens(request.system);
    let sum_first = |event_count: usize| system_tokens + sizes.iter().take(event_count).sum::<u64>();
    let current = PromptMeasurement {
        tool_count: request.tools.len(),
        event_count: sizes.len(),
        min_tokens: sum_first(sizes.len()),
        reported_tokens,
    };

    let prefix = previous.filter(|previous| {
        previous.tool_count == current.tool_count && previous.min_tokens == sum_first(previous.event_count)
    });
    let expected_tokens = prefix
        .map_or(0, |prefix| extrapolate_tokens(&prefix, &current, request))
        .max((current.min_tokens as f64 * MIN_SHARE) as u64);
    // An Ollama too old to know `truncate` fills the context that it was given.
    let fills_context = model.api == Api::Ollama && reported_tokens >= model.context();
    // Servers that truncate have a context of such a size, which a real count rarely matches exactly.
    let is_at_usual_limit = reported_tokens >= 2048
        && reported_tokens.is_power_of_two()
        && request.events.iter().map(|event| get_event_text(event).len() as u64).sum::<u64>() / 4 > reported_tokens;
    if reported_tokens < expected_tokens || fills_context || is_at_usual_limit {
        return Some(format!(
            "the server truncated a prompt of about {} tokens to {reported_tokens}",
            request.tokens.max(expected_tokens)
        ));
    }
    model.learned.previous_prompt.set(Some(current));
    None
}

/// Gateways that do not count report a tiny or a round number, which is below the context of any server.
fn is_placeholder_count(tokens: u64) -> bool {
    tokens < 256 || tokens <= 1000 && tokens.is_multiple_of(100)
}

/// The fewest tokens that `current` can have, given the server's count for its `prefix`.
fn extrapolate_tokens(prefix: &PromptMeasurement, current: &PromptMeasurement, request: &Request) -> u64 {
    let added_tokens = current.min_tokens - prefix.min_tokens;
    let is_constant = prefix.reported_tokens == current.reported_tokens && prefix.reported_tokens.is_multiple_of(100);
    // A search model counts the pages that it has read, which are not in the next prompt.
    let is_inflated = prefix.reported_tokens > MAX_TOKENS_PER_MIN_TOKEN * prefix.min_tokens + MAX_TOOL_TOKENS;
    if added_tokens < MIN_ADDED_TOKENS || is_constant || is_inflated {
        return 0;
    }
    // A chat template may drop the reasoning of earlier turns at any time.
    let replies = request.events.iter().take(prefix.event_count).filter_map(|event| event.reply());
    let droppable_tokens = replies.fold(0u64, |sum, reply| sum.saturating_add(reply.usage.output));
    (prefix.reported_tokens * 19 / 20).saturating_sub(droppable_tokens) + (added_tokens as f64 * MIN_SHARE) as u64
}

/// Calls and reasoning are left out, since some chat templates do not render them.
fn get_event_text(event: &Event) -> &str {
    match event {
        Event::Prompt { text } | Event::ToolResult { output: text, .. } => text,
        Event::Reply(reply) => &reply.text,
        Event::Compaction { .. } | Event::Check { .. } => "",
    }
}

/// A lower bound for any tokenizer, since tokenizers do not merge words, numbers and runs of punctuation.
fn count_min_tokens(text: &str) -> u64 {
    #[derive(PartialEq, Clone, Copy)]
    enum ByteClass {
        Letter,
        Digit,
        Space,
        Punctuation,
        NonAscii,
    }
    let classify_byte = |byte: &u8| match byte {
        128.. => ByteClass::NonAscii,
        _ if byte.is_ascii_alphabetic() => ByteClass::Letter,
        _ if byte.is_ascii_digit() => ByteClass::Digit,
        _ if byte.is_ascii_whitespace() => ByteClass::Space,
        _ => ByteClass::Punctuation,
    };
    let runs = text.as_bytes().chunk_by(|left, right| classify_byte(left) == classify_byte(right));
    let count_run_tokens = |run: &[u8]| match classify_byte(&run[0]) {
        ByteClass::Letter => run.len().div_ceil(16),
        ByteClass::Digit => run.len().div_ceil(3),
        // A single character can be part of the word after it.
        ByteClass::Punctuation => usize::from(run.len() > 1),
        // The longest tokens are repeated box-drawing characters.
        ByteClass::NonAscii if run.len() > 6 && run[..3] == run[3..6] => 1,
        ByteClass::NonAscii => run.len() / 12,
        ByteClass::Space => 0,
    };
    runs.map(count_run_tokens).sum::<usize>() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_bound_ignores_what_tokenizers_compress() {
        assert_eq!(count_min_tokens("self.total = sum(prices[1:1000])"), 8);
        assert_eq!(count_min_tokens(&format!("{}{}", " ".repeat(4000), "-".repeat(4000))), 1);
    }
}
