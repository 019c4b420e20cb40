use std::ops::Range;

use async_trait::async_trait;

use super::mismatch::explain_mismatch;
use super::{Arguments, Outcome, Tool, parameters, read_text};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::workspace::Workspace;

pub struct Edit;

#[async_trait(?Send)]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "edit",
            description: "Replace old with new in a file. old must match exactly, and only once unless all is true.",
            parameters: parameters(&["path", "old", "new"], &[("all", "boolean")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let path = arguments.text("path")?;
        let old = arguments.text("old")?;
        let new = arguments.text("new")?;
        let file = read_text(workspace, path)?;
        file.check_rewritable(new)?;
        if old.is_empty() || old == new {
            return Err(Error::usage(
                "old must not be empty, and new must differ from it. To create a file, use write.",
            ));
        }

        let found = matches(&file.raw, old);
        if found.is_empty() {
            let text = workspace.redactor_for(&file.place.path).redact(&file.text);
            return Err(Error::usage(format!("old is not in {path}. {}", explain_mismatch(&text, old))));
        }
        if found.len() > 1 && arguments.optional("all")? != Some(true) {
            return Err(Error::usage(ambiguity(&file.raw, &found)));
        }
        let edited = splice(&file.raw, &found, &file.with_own_line_ends(new));
        file.check_content_kept(&edited)?;
        workspace.write(&file.place, &edited)?;
        Ok(Outcome::Done(format!("Edited {path}.")))
    }
}

/// Where `old` stands in the file's own bytes, whichever way each line ends.
fn matches(raw: &[u8], old: &str) -> Vec<Range<usize>> {
    let lines: Vec<_> = old.split('\n').map(|line| regex::escape(line.trim_end_matches('\r'))).collect();
    let pattern = regex::bytes::RegexBuilder::new(&lines.join(r"\r?\n")).size_limit(usize::MAX).build();
    let Ok(pattern) = pattern else { return Vec::new() };
    pattern.find_iter(raw).map(|found| found.range()).filter(|range| !range.is_empty()).collect()
}

fn ambiguity(raw: &[u8], found: &[Range<usize>]) -> String {
    let line = |range: &Range<usize>| memchr::memchr_iter(b'\n', &raw[..range.start]).count() + 1;
    let lines: Vec<_> = found.iter().take(8).map(|range| line(range).to_string()).collect();
    format!("old matches {} times (lines {}). Add lines around it, or set all.", found.len(), lines.join(", "))
}

fn splice(raw: &[u8], ranges: &[Range<usize>], new: &str) -> Vec<u8> {
    let mut result = Vec::with_capacity(raw.len());
    let mut position = 0;
    for range in ranges {
        result.extend(&raw[position..range.start]);
        result.extend(new.as_bytes());
        position = range.end;
    }
    result.extend(&raw[position..]);
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn every_byte_around_an_edit_stays(before in prop::collection::vec(128u8.., 0..20), after in "[x\r\n函]{0,20}", crlf: bool) {
            let old: &[u8] = if crlf { b"a(\r\nb" } else { b"a(\nb" };
            let raw = [&before, old, after.as_bytes()].concat();
            prop_assert_eq!(splice(&raw, &matches(&raw, "a(\nb"), "new"), [&before, &b"new"[..], after.as_bytes()].concat());
        }
    }
}
