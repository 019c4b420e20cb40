//! Picks the files to show to a model that cannot look for itself.

use std::collections::HashSet;

use super::Assignment;
use super::tools::{TextFile, read_text};
use crate::card::{is_test_file, split};
use crate::model::Failure;
use crate::workspace::Workspace;

pub const MOST_FILES: usize = 12;

/// The card's files; or else those that the task and the failure point to, as many as fit.
pub fn choose_files(assignment: &Assignment, mut spare: usize, most: usize) -> Result<Vec<TextFile>, Failure> {
    let Assignment { card, workspace, .. } = *assignment;
    let mut paths: Vec<_> = card.files.iter().filter_map(|file| workspace.folder.relative(file)).collect();
    let are_required = !paths.is_empty();
    if !are_required {
        let clues = [&card.brief(), assignment.news, assignment.failing_output.unwrap_or_default()].join("\n");
        paths = candidates(workspace, &clues)?;
    }
    paths.sort_by_key(|path| !is_target(workspace, path));

    let mut chosen: Vec<TextFile> = Vec::new();
    for file in paths.iter().filter_map(|path| open(workspace, path)) {
        if chosen.len() == most {
            break;
        }
        if chosen.iter().any(|other| other.place.path == file.place.path) {
            continue;
        }
        match spare.checked_sub(file.text.len() + 100) {
            Some(left) => spare = left,
            None if are_required || chosen.is_empty() => return Err(Failure::TooLong),
            None => continue,
        }
        chosen.push(file);
    }
    Ok(chosen)
}

/// The likeliest first. A path may come twice.
fn candidates(workspace: &Workspace, clues: &str) -> Result<Vec<String>, Failure> {
    let all = workspace.files()?;
    let mut paths = [workspace.files_named_in(clues), named_by_stem(&all, clues)].concat();
    // A test names the code that it imports.
    let tests = paths.iter().filter(|path| is_test_file(path)).take(MOST_FILES);
    let tests: String = tests.filter_map(|path| open(workspace, path)).map(|file| file.text).collect();
    paths.extend(named_by_stem(&all, &tests));
    if all.len() <= MOST_FILES {
        paths.extend(all.into_iter().filter(|path| !path.starts_with('.')));
    }
    Ok(paths)
}

/// The paths whose names, without their extensions, are words of `text`.
fn named_by_stem(paths: &[String], text: &str) -> Vec<String> {
    let words: HashSet<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_named = |path: &&String| {
        let stem = split(path).1.split('.').next().unwrap_or_default();
        !stem.is_empty() && words.contains(stem)
    };
    paths.iter().filter(is_named).cloned().collect()
}

fn open(workspace: &Workspace, path: &str) -> Option<TextFile> {
    read_text(workspace, &workspace.folder.shown(path)).ok()
}

pub fn is_target(workspace: &Workspace, path: &str) -> bool {
    !is_test_file(path) && workspace.refusal(path).is_none()
}

pub fn language(path: &str) -> &str {
    match split(path).1.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "py" => "python",
        "rs" => "rust",
        "js" | "mjs" | "cjs" => "javascript",
        "ts" => "typescript",
        other => other,
    }
}
