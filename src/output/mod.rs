//! Pure text work on what commands and models print.

mod condense;
mod git;
mod runners;
mod terms;

use std::borrow::Cow;

pub use self::condense::shows_failure;
pub use self::runners::{Counts, Report};
pub use self::terms::terms;

/// The bytes that `sum` prints by default.
pub const SUM_LIMIT: usize = 10_000;

/// A regex that is compiled once, on first use.
macro_rules! pattern {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}
pub(crate) use pattern;

/// The first line of `text`, in at most `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    let text = text.trim();
    let line = text.lines().next().unwrap_or_default();
    if line.len() == text.len() && line.chars().nth(limit).is_none() {
        return line.to_owned();
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Removes colours and other control codes, which mean nothing to a model and could drive a terminal.
pub fn plain(text: &str) -> Cow<'_, str> {
    let turns_text_round = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_code = |c: char| c.is_control() && c != '\n' && c != '\t' || turns_text_round(c);
    if !text.contains(is_code) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(console::strip_ansi_codes(text).replace("\r\n", "\n").replace('\r', "\n").replace(is_code, ""))
}

/// The words of `text` that could be file names.
pub fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let is_part = |c: char| c.is_alphanumeric() || "/._-@+".contains(c);
    text.split(move |c| !is_part(c)).map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty())
}

/// "a, b, c and 4 more"
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(8).map(|item| clip(item.as_ref(), 200)).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A command's output in about `limit` bytes, with its failures first in line. `None` where little would be saved.
pub fn summarize(output: &str, limit: usize) -> Option<String> {
    let summary = shorten(&condense::condense(output), limit).into_owned();
    // Saying where the rest is takes some bytes too.
    (output.len() > limit || summary.len() + 100 < output.len() * 9 / 10).then_some(summary)
}

/// Fits text into about `limit` bytes. The start and the end stay, with the lines between them that tell of failure.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head_end = text.floor_char_boundary(limit / 5);
    let head_end = text[..head_end].rfind('\n').map_or(head_end, |end| end + 1);
    let tail_start = text.ceil_char_boundary(text.len() - limit / 2);
    let tail_start = text[tail_start..].trim_end().find('\n').map_or(tail_start, |end| tail_start + end + 1);
    let middle = &text[head_end..tail_start];

    let mut failures = String::new();
    for line in middle.lines().filter(|line| tells_of_failure(line)).map(|line| clip(line, 200)) {
        if failures.len() + line.len() >= limit * 3 / 10 {
            break;
        }
        failures += &(line + "\n");
    }
    let head = text[..head_end].trim_end();
    let tail = &text[tail_start..];
    let lines = middle.lines().count();
    let gap = if failures.is_empty() {
        format!("[… {lines} lines left out …]")
    } else {
        format!("[… {lines} lines left out, but for these:]\n{failures}[…]")
    };
    Cow::Owned(format!("{head}\n{gap}\n{tail}"))
}

fn tells_of_failure(line: &str) -> bool {
    const WORDS: [&str; 8] = ["FAIL", "ERROR", "error:", "error[", "Error", "panicked", "not ok", "assert"];
    line.starts_with("E  ") || WORDS.iter().any(|word| line.contains(word)) && !line.contains("PASS")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_failure_in_the_middle_survives_shortening() {
        let passes = "test_a PASSED\n".repeat(500);
        let text = format!("{passes}test_b FAILED\n{passes}1 failed, 1000 passed\n");
        let short = shorten(&text, 400);
        assert!(short.contains("test_b FAILED") && short.ends_with("1 failed, 1000 passed\n"), "{short}");
    }

    #[test]
    fn control_codes_are_removed() {
        assert_eq!(plain("\x1b[31mred\x1b[0m\r\nnext\x07"), "red\nnext");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn chinese_is_shortened_at_any_offset(text in "([函数测试a ]{0,30}(\n|FAIL\n)?){0,60}", limit in 0..700usize) {
            let short = shorten(&text, limit);
            prop_assert!(short.len() <= limit + 70);
            prop_assert!(text.len() > limit || short == text);
            prop_assert!(clip(&text, limit).chars().count() <= limit.max(1));
        }
    }
}
