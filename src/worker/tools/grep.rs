use async_trait::async_trait;
use grep_regex::RegexMatcher;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use rayon::prelude::*;

use super::{Arguments, Outcome, Tool, files_under, parameters};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::redact::Redactor;
use crate::workspace::Workspace;

const MOST_MATCHES: usize = 100;
const FILES_AT_ONCE: usize = 512;

pub struct Grep;

#[async_trait(?Send)]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "grep",
            description: "Search files for a regex. path and glob narrow the search.",
            parameters: parameters(&["pattern"], &[("path", "string"), ("glob", "string")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let matcher = RegexMatcher::new_line_matcher(arguments.text("pattern")?)
            .map_err(|error| Error::usage(format!("{error}\nEscape special characters such as ( with a backslash.")))?;
        let mut paths = files_under(&arguments, workspace)?;
        if let Some(glob) = arguments.optional::<String>("glob")? {
            paths = super::glob::matching(paths, &glob, &arguments, workspace)?;
        }

        let mut lines = Vec::new();
        for paths in paths.chunks(FILES_AT_ONCE) {
            let places = paths.iter().filter_map(|path| Some((path, workspace.resolve(path).ok()?)));
            let files: Vec<_> =
                places.map(|(name, place)| (name, workspace.redactor_for(&place.path), place.real)).collect();
            lines.par_extend(
                files.par_iter().flat_map_iter(|(name, redactor, file)| search(&matcher, name, file, redactor)),
            );
            if lines.len() > MOST_MATCHES {
                break;
            }
        }
        Ok(Outcome::Done(listing(&lines, arguments.room)))
    }
}

fn listing(lines: &[String], room: usize) -> String {
    if lines.is_empty() {
        return "No match. Case matters unless the pattern starts with (?i); \
                an ignored folder is searched only when given as path."
            .to_owned();
    }
    let mut size = 0;
    for (count, line) in lines.iter().enumerate() {
        if count == MOST_MATCHES || size >= room {
            return lines[..count].join("\n") + "\n[There are more. Narrow the search.]";
        }
        size += line.len();
    }
    lines.join("\n")
}

fn search(matcher: &RegexMatcher, name: &str, file: &std::path::Path, redactor: &Redactor) -> Vec<String> {
    let mut lines = Vec::new();
    let collect = Lossy(|number, line| {
        lines.push(format!("{name}:{number}: {}", crate::output::clip(&redactor.redact(line), 240)));
        Ok(lines.len() <= MOST_MATCHES)
    });
    // A file that cannot be searched has no matches.
    if file.is_file() {
        let mut searcher =
            SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(16 << 20)).build();
        let _ = searcher.search_path(matcher, file, collect);
    }
    lines
}
