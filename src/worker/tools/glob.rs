use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, files_under, parameters};
use crate::error::Result;
use crate::model::ToolSpec;
use crate::workspace::Workspace;

const MOST_PATHS: usize = 200;

pub struct Glob;

#[async_trait(?Send)]
impl Tool for Glob {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "glob",
            description: "List the files that match a glob, such as src/**/*.py.",
            parameters: parameters(&["pattern"], &[("path", "string")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let pattern = arguments.text("pattern")?;
        let paths = matching(files_under(&arguments, workspace)?, pattern, &arguments, workspace)?;
        let listing = paths.iter().take(MOST_PATHS).map(String::as_str).collect::<Vec<_>>().join("\n");
        Ok(Outcome::Done(match paths.len() {
            0 => {
                "No file matches. Try a wider pattern; an ignored folder is listed only when given as path.".to_owned()
            }
            1..=MOST_PATHS => listing,
            count => format!("{listing}\n[{MOST_PATHS} of {count} files. Narrow the pattern.]"),
        }))
    }
}

/// Models write a pattern from the current folder or from `path`, so either will do.
pub(super) fn matching(
    mut paths: Vec<String>,
    pattern: &str,
    arguments: &Arguments,
    workspace: &Workspace,
) -> Result<Vec<String>> {
    let folder = &workspace.folder;
    let pattern = [pattern.strip_prefix(&folder.root).unwrap_or(pattern).to_owned()];
    let under = arguments.optional::<String>("path")?.and_then(|path| folder.relative(&path)).unwrap_or_default();
    let sets = [crate::card::globs(&folder.dir, &pattern)?, crate::card::globs(&under, &pattern).unwrap_or_default()];
    paths.retain(|path| folder.relative(path).is_some_and(|path| sets.iter().any(|set| set.is_match(&path))));
    Ok(paths)
}
