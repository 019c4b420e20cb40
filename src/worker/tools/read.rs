use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters, read_text};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::workspace::Workspace;

const MOST_LINES: usize = 2000;
const MOST_LINE_BYTES: usize = 2000;

pub struct Read;

#[async_trait(?Send)]
impl Tool for Read {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "read",
            description: "Read a text file. Give only path, unless the file is very long: then offset (from 1) and limit select lines.",
            parameters: parameters(&["path"], &[("offset", "integer"), ("limit", "integer")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        // Redacted before it is cut, since a cut could leave half of a secret.
        let file = read_text(workspace, arguments.text("path")?)?;
        let text = workspace.redactor_for(&file.place.path).redact(&file.text);
        let first = arguments.optional("offset")?.unwrap_or(1usize).max(1);
        let limit = arguments.optional("limit")?.unwrap_or(MOST_LINES).clamp(1, MOST_LINES);
        let total = text.lines().count();
        if total == 0 {
            return Ok(Outcome::Done("[The file is empty.]".to_owned()));
        } else if first > total {
            return Err(Error::usage(format!("The file has only {total} lines. Use a lower offset.")));
        }

        let mut shown = String::new();
        let mut last = first - 1;
        for line in text.split_inclusive('\n').skip(first - 1).take(limit) {
            if shown.len() >= arguments.room {
                break;
            }
            let (start, rest) = line.split_at(line.floor_char_boundary(MOST_LINE_BYTES));
            shown += start;
            if !rest.is_empty() {
                shown += &format!("[… {} more bytes in this line]\n", rest.len());
            }
            last += 1;
        }
        if last < total {
            shown += &format!("[Lines {first}-{last} of {total}. Go on with offset {}.]", last + 1);
        }
        Ok(Outcome::Done(shown))
    }
}
