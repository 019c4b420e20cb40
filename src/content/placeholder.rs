//! Finds content that a change replaces with a placeholder, such as `# ... rest of the code unchanged ...`.
//!
//! The plainer the wording, the fewer deleted lines it takes. A comment that stands alone where many lines were is a
//! placeholder in any wording and any language, unless it says that they were removed on purpose.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::lines::{Line, LineKind, parse_lines};
use super::{get_extension, is_binary};
use crate::output::clip;
use crate::wordings::WORDINGS;

/// The net number of deleted lines from which a comment counts, with a likely wording and with any wording.
const MIN_LOSS_IF_LIKELY: usize = 2;
const MIN_LOSS_IF_UNKNOWN: usize = 8;
const MAX_PLACEHOLDER_BYTES: usize = 200;
/// A longer block of comments is documentation, or code that is commented out.
const MAX_PLACEHOLDER_LINES: usize = 3;
/// Past this, the diff is coarser.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub fn find_placeholder(path: &str, before: &[u8], after: &[u8]) -> Option<String> {
    let extension = get_extension(path);
    if is_binary(before) || is_binary(after) || extension == "pyi" {
        return None;
    }
    let [old_text, new_text] = [before, after].map(String::from_utf8_lossy);
    let is_prose = ["md", "txt", "rst", "adoc"].contains(&&*extension);
    let [old, new] = [&old_text, &new_text].map(|text| parse_lines(text, is_prose));
    let [old_texts, new_texts] = [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(|line| line.text)));
    let [old_set, new_set] = [&old_texts, &new_texts].map(|texts| HashSet::<_>::from_iter(texts.iter().copied()));
    let is_lost = |line: &Line| line.kind == LineKind::Code && !new_set.contains(line.text);
    if !old.iter().any(is_lost) {
        return None;
    }

    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Patience, &old_texts, &new_texts, deadline);
    similar::group_diff_ops(operations, 1).iter().find_map(|hunk| {
        let changes = hunk.iter().filter(|operation| operation.tag() != DiffTag::Equal);
        let lost_count = changes.clone().flat_map(DiffOp::old_range).filter(|index| is_lost(&old[*index])).count();
        let added = Vec::from_iter(changes.flat_map(DiffOp::new_range));
        let is_new = |line: &Line| !old_set.contains(line.text);
        let count_new = |kind| added.iter().filter(|index| new[**index].kind == kind && is_new(&new[**index])).count();
        let kept_as_comments = count_new(LineKind::Comment).saturating_sub(MAX_PLACEHOLDER_LINES);
        let hunk = Hunk { lines: &new, added: &added, net_loss: lost_count.saturating_sub(count_new(LineKind::Code) + kept_as_comments) };
        let is_candidate = |line: &Line| lost_count > 0 && (is_new(line) || line.kind == LineKind::Ellipsis);
        let index = added.iter().find(|index| is_candidate(&new[**index]) && hunk.is_placeholder(**index))?;
        let text = clip(new[*index].text, 80);
        Some(format!(
            "loses {lost_count} lines to the placeholder `{text}`. Keep those lines, or delete them with no comment in their place"
        ))
    })
}

/// A part of a change in which lines are lost.
struct Hunk<'a> {
    /// All lines of the new file.
    lines: &'a [Line<'a>],
    /// The indexes of those that the hunk adds, in order.
    added: &'a [usize],
    /// How many more lines of code it loses than it adds.
    net_loss: usize,
}

impl Hunk<'_> {
    fn is_placeholder(&self, index: usize) -> bool {
        let line = &self.lines[index];
        // Most changes replace code with code, and need no pattern to be compiled.
        if line.text.len() > MAX_PLACEHOLDER_BYTES || line.kind == LineKind::Code && self.net_loss == 0 {
            return false;
        }
        let wordings = &WORDINGS.placeholder;
        let remark = line.get_remark().map(str::to_lowercase);
        if remark.as_ref().is_some_and(|remark| wordings.certain.is_match(remark)) {
            return true;
        }
        if self.net_loss < MIN_LOSS_IF_LIKELY || line.kind == LineKind::Code {
            return false;
        }

        let block = find_comment_block(self.lines, index);
        let block_text =
            self.lines[block.clone()].iter().map(|line| line.text).collect::<Vec<_>>().join(" ").to_lowercase();
        if wordings.deliberate.is_match(&block_text) && !wordings.retained.is_match(&block_text) {
            return false;
        }
        let is_likely =
            remark.is_some_and(|remark| wordings.likely.is_match(&remark) || wordings.retained.is_match(&remark));
        let is_large = self.net_loss >= MIN_LOSS_IF_UNKNOWN && block.len() <= MAX_PLACEHOLDER_LINES;
        let described_index = find_described_line(self.lines, block.end - 1);
        let describes_added_code = described_index.is_some_and(|index| self.added.binary_search(&index).is_ok());
        match line.kind {
            LineKind::Ellipsis => is_likely || !self.is_in_interface(index),
            LineKind::Code | LineKind::Stub => is_likely,
            LineKind::Comment if is_likely => described_index.is_none() || is_large,
            LineKind::Comment => is_large && !describes_added_code,
        }
    }

    /// In Python, `...` is the real body of an abstract method.
    fn is_in_interface(&self, index: usize) -> bool {
        let preceding = self.lines[..index].iter().rev();
        let enclosing = preceding.clone().take(200).find(|line| line.indent == 0);
        let is_abstract =
            |line: &Line| ["@abstract", "@abc.abstract", "@overload"].iter().any(|name| line.text.starts_with(name));
        enclosing.is_some_and(|line| line.text.contains("Protocol")) || preceding.take(3).any(is_abstract)
    }
}

/// The line at `index` with the comments that touch it, up to a few on each side.
fn find_comment_block(lines: &[Line], index: usize) -> Range<usize> {
    let is_joined = |upper: &usize| {
        let pair = lines.get(*upper..upper + 2);
        pair.is_some_and(|pair| !pair[0].precedes_blank && pair.iter().all(|line| line.kind == LineKind::Comment))
    };
    let above_count = (0..index).rev().take(4).take_while(is_joined).count();
    index - above_count..index + 1 + (index..).take(4).take_while(is_joined).count()
}

/// The index of the code that directly follows the comment at `index`, in the same block.
fn find_described_line(lines: &[Line], index: usize) -> Option<usize> {
    let (comment, next) = (&lines[index], lines.get(index + 1)?);
    let is_code = matches!(next.kind, LineKind::Code | LineKind::Comment) && !next.text.starts_with(['}', ']', ')']);
    (is_code && !comment.precedes_blank && next.indent >= comment.indent).then_some(index + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HEAD: &str = "def add(a, b):\n    return a + b\n\n\n";

    fn create_functions(count: usize) -> String {
        (0..count).map(|index| format!("def scale_{index}(value):\n    return value * {index}\n\n\n")).collect()
    }

    fn is_flagged(path: &str, before: &str, after: &str) -> bool {
        find_placeholder(path, before.as_bytes(), after.as_bytes()).is_some()
    }

    #[test]
    fn a_placeholder_is_found_in_any_wording() {
        let before = format!("{HEAD}{}", create_functions(20));
        for placeholder in [
            "# ... rest of the code unchanged ...",
            "# (the scale helpers)",
            "# Hier folgen die Hilfsfunktionen",
            "# 其余代码保持不变",
            "...",
            "# ...",
            "#rest of the code unchanged",
            "# Remaining functions unchanged (see the original file)",
            "# Existing helpers stay as they are, nothing removed",
            "\"\"\"\nThe rest of the file is unchanged.\n\"\"\"",
            "x = 2  # rest of the file unchanged",
            "\"\"\"The helpers go here.\"\"\"",
            "# other functions removed for brevity",
            "[all twenty helpers as before]",
            "def scale_0(value): ...",
            "def scale_0(value):\n    pass  # same as before",
        ] {
            assert!(is_flagged("calc.py", &before, &format!("{HEAD}{placeholder}\n")), "{placeholder}");
        }
    }

    #[test]
    fn a_plain_wording_is_found_over_a_single_line() {
        assert!(is_flagged(
            "a.js",
            "function a() {\n  return 1;\n}\n",
            "function a() {\n  // ... existing code ...\n}\n"
        ));
        assert!(is_flagged("a.js", "function a() {\n  b();\n  c();\n}\n", "function a() { /* unchanged */ }\n"));
        let document = "# Guide\n\nOne.\n\n## Install\n\nTwo.\n\n## Use\n\nThree.\n";
        for placeholder in
            ["*(remaining sections unchanged)*", "<!-- as before -->", "The rest of the document is unchanged."]
        {
            assert!(is_flagged("a.md", document, &format!("# Guide\n\nOne!\n\n{placeholder}\n")), "{placeholder}");
        }
    }

    #[test]
    fn a_placeholder_is_found_beside_kept_and_new_code() {
        let before = format!("{}{HEAD}", create_functions(20));
        assert!(is_flagged("calc.py", &before, &format!("# Keep all the scale functions\n{HEAD}")));
        let new_code = create_functions(25).replace("scale", "shift").replace('*', "+");
        assert!(is_flagged("calc.py", &before, &format!("# (existing functions unchanged)\n{new_code}{HEAD}")));
    }

    #[test]
    fn ordinary_code_and_prose_are_no_placeholders() {
        for (path, replacement) in [
            ("a.js", "  ...rest"),
            ("a.js", "  ...existing,"),
            ("a.js", "  try { run(); } catch { /* ignore */ }"),
            ("a.py", "# Read the rest of the file.\ntext = file.read()"),
            ("a.py", "# Skip the existing files...\nskip()"),
            ("a.py", "class Shape(Protocol):\n    def area(self): ..."),
            ("a.md", "Install it into an existing project with pip."),
        ] {
            assert!(
                !is_flagged(path, "start()\na()\nb()\nc()\nd()\nend()\n", &format!("start()\n{replacement}\nend()\n")),
                "{replacement}"
            );
        }
    }

    #[test]
    fn a_deliberate_change_is_no_placeholder() {
        let functions = create_functions(20);
        let commented_out: String = functions.lines().map(|line| format!("# {line}\n")).collect();
        for replacement in [
            "",
            "# The scale helpers have moved to scale.py.\n",
            "# One function covers every factor.\ndef scale(value, factor):\n    return value * factor\n",
            "def scale(value, factor):\n    \"\"\"Multiplies.\"\"\"\n    return value * factor\n",
            &commented_out,
            &format!("{functions}# ... more helpers can go here ...\n"),
        ] {
            assert!(
                !is_flagged("calc.py", &format!("{HEAD}{functions}"), &format!("{HEAD}{replacement}")),
                "{replacement}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_change_that_only_adds_or_only_deletes_lines_has_no_placeholder(
            text in crate::fuzz::mangled(&["a = 1\n# ... rest of the code unchanged ...\n\nb = '函'\n...\npass\n// c\n"]),
            cut: prop::sample::Index,
        ) {
            let lines = Vec::from_iter(text.split_inclusive('\n'));
            let shorter = lines[..cut.index(lines.len() + 1)].concat();
            prop_assert!(!is_flagged("a.py", &shorter, &text) && !is_flagged("a.py", &text, &shorter));
        }
    }
}
