//! The words that tell what a text is about, in any language.

use std::collections::BTreeSet;
use std::sync::LazyLock;

const STEM_LENGTH: usize = 6;

static FILLER: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let lines = include_str!("../../data/filler.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

/// The stems of its words without filler and numbers, or pairs of characters where it has no spaces.
pub fn terms(text: &str) -> BTreeSet<String> {
    let mut text = text.to_lowercase();
    for word in FILLER.iter().filter(|word| word.starts_with(is_unspaced)) {
        text = text.replace(word, " ");
    }

    let words = text.split(|c: char| !c.is_alphabetic() || is_unspaced(c));
    let mut terms: BTreeSet<_> =
        words.filter(|word| word.chars().count() > 1 && !FILLER.contains(word)).map(stem).collect();
    for run in text.split(|c: char| !c.is_alphabetic() || !is_unspaced(c)) {
        let characters: Vec<_> = run.chars().collect();
        terms.extend(characters.windows(2).map(String::from_iter));
    }
    terms
}

/// Chinese, Japanese, Thai and Lao.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{e00}'..='\u{eff}')
}

fn stem(word: &str) -> String {
    let bare = ["ing", "ed", "es", "s", "e"].iter().find_map(|end| word.strip_suffix(end));
    bare.unwrap_or(word).chars().take(STEM_LENGTH).collect()
}
