//! Explains why an edit's `old` text is not in a file: where it nearly is, and which invisible characters differ.

use std::collections::BTreeMap;

use crate::output::{list, shorten};

const MAX_EXCERPT_LINES: usize = 20;
const MAX_EXCERPT_BYTES: usize = 2000;
const MAX_SEARCHED_LINES: usize = 20_000;

/// Shows the part of `text` that the model probably meant, which saves it a read.
pub fn explain_mismatch(text: &str, old: &str) -> String {
    let old = old.replace("\r\n", "\n");
    let lookalike = find_lookalike(text, &old);
    let line_index = lookalike.map(|(offset, _)| text[..offset].matches('\n').count());
    let Some(line_index) = line_index.or_else(|| find_similar_line(text, &old)) else {
        let whole_file =
            (text.len() <= MAX_EXCERPT_BYTES).then(|| format!("Copy it exactly from the file, which has:\n{text}"));
        return whole_file.unwrap_or_else(|| "Read the file again, and copy the text exactly.".to_owned());
    };
    let lines = text.lines().skip(line_index).take(old.trim().lines().count().min(MAX_EXCERPT_LINES));
    let excerpt = lines.collect::<Vec<_>>().join("\n");
    let difference = match lookalike {
        Some((_, found)) => describe_difference(found, old.trim_matches('\n'), |_| true),
        // A letter of another script can look like a Latin one.
        None => describe_difference(&excerpt, &old, |character| ('\u{80}'..'\u{2e80}').contains(&character)),
    };
    let line_number = line_index + 1;
    format!(
        "{difference}Copy it exactly, with its whitespace. From line {line_number}, the file has:\n{}",
        shorten(&excerpt, MAX_EXCERPT_BYTES)
    )
}

/// The offset and the text of the first part of `text` that looks the same as `old`.
fn find_lookalike<'a>(text: &'a str, old: &str) -> Option<(usize, &'a str)> {
    let fold_text = |text: &str| text.chars().filter_map(fold_character).collect::<String>();
    let folded_old = fold_text(old);
    let folded_text = fold_text(text);
    let skipped_count = folded_text[..folded_text.find(&folded_old)?].chars().count();
    let mut visible =
        text.char_indices().filter(|(_, character)| fold_character(*character).is_some()).skip(skipped_count);
    let first = visible.next()?;
    let (last_offset, last) = visible.take(folded_old.chars().count().checked_sub(1)?).last().unwrap_or(first);

    // The invisible characters around the match belong to it on the sides where `old` has some.
    let is_padding = |character: char| character != '\n' && fold_character(character).is_none();
    let old = old.trim_matches('\n');
    let (mut start, mut end) = (first.0, last_offset + last.len_utf8());
    if old.starts_with(is_padding) {
        start = text[..start].trim_end_matches(is_padding).len();
    }
    if old.ends_with(is_padding) {
        end = text.len() - text[end..].trim_start_matches(is_padding).len();
    }
    Some((start, &text[start..end]))
}

fn find_similar_line(text: &str, old: &str) -> Option<usize> {
    let expected = old.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let lines =
        text.lines().enumerate().filter(|(_, line)| line.len().max(expected.len()) < 400).take(MAX_SEARCHED_LINES);
    let scores =
        lines.map(|(index, line)| (strsim::sorensen_dice(expected, line), index)).filter(|(score, _)| *score > 0.6);
    scores.min_by(|left, right| right.0.total_cmp(&left.0)).map(|(_, index)| index)
}

/// Names the characters that one side has more of, out of those that `is_relevant` accepts.
fn describe_difference(found: &str, old: &str, is_relevant: impl Fn(char) -> bool) -> String {
    let mut surplus = BTreeMap::<char, i64>::new();
    for (text, sign) in [(found, 1), (old, -1)] {
        text.chars()
            .filter(|character| is_relevant(*character))
            .for_each(|character| *surplus.entry(character).or_default() += sign);
    }
    let describe_side = |(subject, sign): (&str, i64)| {
        let names = list(
            surplus.iter().filter(|(_, count)| count.signum() == sign).map(|(character, _)| name_character(*character)),
        );
        if names.is_empty() { names } else { format!("{subject} has {names} there. ") }
    };
    [("The file", 1), ("old", -1)].map(describe_side).concat()
}

/// The character that a reader takes `character` for, or `None` where there is nothing to see.
fn fold_character(character: char) -> Option<char> {
    match character {
        '\u{ad}'
        | '\u{61c}'
        | '\u{180e}'
        | '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' => None,
        '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}' => None,
        _ if character.is_whitespace() || character.is_control() || is_combining(character) => None,
        '\u{2018}'..='\u{201b}' | '\u{2032}' => Some('\''),
        '\u{201c}'..='\u{201f}' | '\u{2033}' => Some('"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(character) - 0xfee0),
        _ => Some(character),
    }
}

fn is_combining(character: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&character)
}

fn name_character(character: char) -> String {
    let name = match character {
        ' ' => "space",
        '\t' => "tab",
        '\n' => "line break",
        '\u{a0}' => "no-break space",
        '\u{202f}' => "narrow no-break space",
        '\u{3000}' => "ideographic space",
        '\u{ad}' => "soft hyphen",
        '\u{200b}' => "zero-width space",
        '\u{200c}' => "zero-width non-joiner",
        '\u{200d}' => "zero-width joiner",
        '\u{feff}' => "byte order mark",
        _ if is_combining(character) => "combining accent",
        _ if character.is_whitespace() => "whitespace",
        _ if fold_character(character).is_none() => "invisible",
        _ => &character.to_string(),
    };
    format!("U+{:04X} ({name})", u32::from(character))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_differing_character_is_named() {
        let cases = [
            ("a\n\treturn 1\n", "    return 1", "The file has U+0009 (tab) there. old has U+0020 (space) there. "),
            ("The total price:\u{a0}1 euro, with tax", ": 1", "The file has U+00A0 (no-break space) there. "),
            ("user\u{200b}name = 1", "username", "The file has U+200B (zero-width space) there. Copy"),
            ("username = 1", "user\u{200e}name", "old has U+200E (invisible) there. Copy"),
            ("a = 1 \nb = 2", "a = 1\nb = 2", "The file has U+0020 (space) there. Copy"),
            ("it’s", "it's", "The file has U+2019 (’) there. "),
            ("name = 'cafe\u{301} au lait'", "name = 'café au lait'", "The file has U+0301 (combining accent) there. "),
        ];
        for (text, old, expected) in cases {
            assert!(explain_mismatch(text, old).starts_with(expected), "{}", explain_mismatch(text, old));
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn an_inserted_invisible_character_is_always_named(before in "[a-c函]{1,5}", after in "[d-f函]{1,5}", rest in "[x \n]{0,9}") {
            let explanation = explain_mismatch(&format!("{rest}{before}\u{2060}{after}{rest}"), &format!("{before}{after}"));
            prop_assert!(explanation.starts_with("The file has U+2060"), "{}", explanation);
        }
    }
}
