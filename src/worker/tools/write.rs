use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters, read_text};
use crate::error::Result;
use crate::model::ToolSpec;
use crate::workspace::Workspace;

pub struct Write;

#[async_trait(?Send)]
impl Tool for Write {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "write",
            description: "Create a file, or replace all of one. For part of a file, use edit.",
            parameters: parameters(&["path", "content"], &[]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        write_text(workspace, arguments.text("path")?, arguments.text("content")?).map(Outcome::Done)
    }
}

/// A file that was there keeps its BOM and its line ends.
pub fn write_text(workspace: &Workspace, path: &str, content: &str) -> Result<String> {
    let place = workspace.resolve(path)?;
    let content = match place.real.exists().then(|| read_text(workspace, path).ok()).flatten() {
        Some(old) => {
            old.check_rewritable(content)?;
            let content = format!("{}{}", old.bom(), old.with_own_line_ends(content.trim_start_matches('\u{feff}')));
            old.check_replaceable()?;
            old.check_content_kept(content.as_bytes())?;
            content
        }
        None => content.to_owned(),
    };
    workspace.write(&place, content.as_bytes())?;
    Ok(format!("Wrote {path}."))
}
