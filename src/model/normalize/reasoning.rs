//! Separates reasoning that a server has left in a reply's text.

use super::quoting::QuoteIndex;
use crate::model::quirks::QUIRKS;
use crate::output::pattern;

pub fn strip_reasoning(text: &str) -> String {
    split_reasoning(text).1
}

/// Returns the reasoning with its delimiters, and the rest of `text`.
pub fn split_reasoning(text: &str) -> (String, String) {
    let mut reasoning = String::new();
    let mut answer = text.to_owned();
    for [opening, closing] in &QUIRKS.reply_text.reasoning_delimiters {
        let is_present = answer.contains(opening) || answer.contains(closing);
        if is_present && serde_json::from_str::<serde::de::IgnoredAny>(&answer).is_err() {
            answer = remove_blocks(&answer, opening, closing, &mut reasoning);
        }
    }
    for [opening, closing] in &QUIRKS.reply_text.leading_reasoning_delimiters {
        if answer.trim_start().starts_with(opening) {
            let end = answer.find(closing).map_or(answer.len(), |start| start + closing.len());
            reasoning.extend(answer.drain(..find_answer_start(&answer, end)));
        }
    }
    (reasoning, answer)
}

fn remove_blocks(text: &str, opening: &str, closing: &str, reasoning: &mut String) -> String {
    let quotes = QuoteIndex::new(text);
    let mut delimiters = Vec::from_iter(text.match_indices(opening).chain(text.match_indices(closing)));
    delimiters.sort_unstable();

    let mut answer = String::new();
    // Where the text starts that is neither in `answer` nor in `reasoning` yet.
    let mut position = 0;
    let mut block_start = None;
    for (start, delimiter) in delimiters {
        let end = start + delimiter.len();
        if start < position || quotes.is_quoted(start) || is_mentioned(text, start, end) {
            continue;
        }
        if delimiter == opening {
            block_start.get_or_insert(start);
            continue;
        }
        // A chat template can supply the opening delimiter, so that the reply starts inside a block.
        if let Some(block_start) = block_start.take().or((position == 0).then_some(0)) {
            answer += &text[position..block_start];
            position = find_answer_start(text, end);
            *reasoning += &text[block_start..position];
        }
    }
    // Only a block that starts the reply is taken to be one without its end.
    let is_unclosed =
        block_start.is_some_and(|start| answer.trim().is_empty() && text[position..start].trim().is_empty());
    if is_unclosed { reasoning } else { &mut answer }.push_str(&text[position..]);
    answer
}

fn find_answer_start(text: &str, block_end: usize) -> usize {
    text.len() - text[block_end..].trim_start_matches([' ', '\r', '\n']).len()
}

/// Whether the delimiter is a word in a sentence.
fn is_mentioned(text: &str, start: usize, end: usize) -> bool {
    let follows_word = text[..start].strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphanumeric));
    follows_word
        && pattern!(r"^(?:[,.]| (?:and|or|is|in|to|as|when|from|tags?|tokens?|markers?|blocks?) )")
            .is_match(&text[end..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn reasoning_is_removed_in_every_form() {
        for reply in [
            "<think>\ndraft\n</think>\n\nAnswer.",
            "draft\n```py\nx\n```\n</think>\nAnswer.",
            "draft with an open block\n```py\nx\n</think>\nAnswer.",
            "no.</think>Answer.",
            "<think>I end with `</think>` soon</think>Answer.",
            "<think>a 5\" nail</think>Answer.",
            "<think>a</think>\n<think>b</think>Answer.",
            "</mm:think>Answer.",
            "<thinking>draft</thinking>\nAnswer.",
            "[THINK]draft[/THINK]Answer.",
            "<|channel|>analysis<|message|>draft<|end|><|start|>assistant<|channel|>final<|message|>Answer.",
        ] {
            assert_eq!(strip_reasoning(reply), "Answer.", "{reply}");
        }
        assert_eq!(strip_reasoning("Sure. <think>draft</think>\nAnswer."), "Sure. Answer.");
        assert_eq!(strip_reasoning("No, wrong </think> calc.py"), "calc.py");
        assert_eq!(
            strip_reasoning(r#"a 5" case.</think>{"reason": "Is 5\" right?"}"#),
            r#"{"reason": "Is 5\" right?"}"#
        );
        assert_eq!(strip_reasoning("<think>a draft that never ends"), "");
    }

    #[test]
    fn a_quoted_delimiter_stays() {
        for reply in [
            "The parser drops `<think>` and `</think>`.",
            "Reasoning ends with </think> and then the answer starts.",
            "a.py\n```python\nEND = '''\n</think>\n'''\n```\n",
            "a.xml\n```xml\n<reasoning>\nWhy\n</reasoning>\n```\n",
            "<step>\n<reasoning>Why</reasoning>\n</step>",
            "a.md\n````md\n```\n<think>\nsteps\n</think>\n```\n````\n",
            "# Tags\n\n<think> opens the reasoning.\n\n## More",
            r#"{"reason": "It misses a\n</think>"}"#,
            "Answer.<|end|>",
        ] {
            assert_eq!(strip_reasoning(reply), reply);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn only_whitespace_is_lost(reply in mangled(&["<think>函 `a`</think>\nb\n```\n</think>\n```\n[THINK]c[/THINK] d"])) {
            let (reasoning, answer) = split_reasoning(&reply);
            let count_visible = |text: &str| text.chars().filter(|character| !character.is_whitespace()).count();
            prop_assert_eq!(count_visible(&reasoning) + count_visible(&answer), count_visible(&reply));
        }
    }
}
