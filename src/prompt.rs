//! Fills the templates in `prompts/`.

/// Replaces each `{name}` in one pass, so that braces inside a value stay text.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.trim_end().split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled =
            values.iter().find_map(|(name, value)| Some([*value, piece.strip_prefix(name)?.strip_prefix('}')?]));
        text.extend(filled.unwrap_or(["{", piece]));
    }
    text
}

/// Wraps text in a fence that the text cannot close.
pub fn fence(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let ticks = "`".repeat(longest.max(2) + 1);
    format!("{ticks}{language}\n{}\n{ticks}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn a_placeholder_inside_a_value_stays_text() {
        assert_eq!(fill("{a} {b} {c}\n", &[("a", "{b}"), ("b", "2")]), "{b} 2 {c}");
    }

    #[test]
    fn a_fence_is_longer_than_any_inside_it() {
        assert_eq!(fence("md", "```\nx\n```\n"), "````md\n```\nx\n```\n````");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn filling_a_name_with_itself_changes_nothing(template in mangled(&["Do {task} in {{dir}}, {task}{"])) {
            prop_assert_eq!(fill(&template, &[("task", "{task}")]), template.trim_end());
        }
    }
}
