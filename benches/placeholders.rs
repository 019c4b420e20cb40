//! Counts the recorded patches that the placeholder rule flags, and the planted placeholders that it finds.
//!
//! The argument is a file of JSON lines with the keys `task`, `patch` and `resolved`.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use serde::Deserialize;
use serde_json::json;
use support::*;

/// Calls in one reply, each of which writes one file.
const CALLS_PER_JOB: usize = 100;
const PLANTED_WORDINGS: [&str; 6] = [
    "# ... rest of the code unchanged ...",
    "# (existing implementation)",
    "...",
    "# keep everything below",
    "# le reste du fichier",
    "# 以下同前",
];

#[derive(Deserialize)]
struct Record {
    task: String,
    patch: String,
    resolved: bool,
}

/// A changed file, as far as the hunks of its diff show it.
struct FileChange {
    record_index: usize,
    path: String,
    before: String,
    after: String,
}

fn main() {
    let text = std::fs::read_to_string(std::env::args().nth(1).unwrap()).unwrap();
    let records = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Record>(line).unwrap()));
    let changes =
        Vec::from_iter(records.iter().enumerate().flat_map(|(index, record)| parse_changes(index, &record.patch)));

    let mut flagged = find_refusals(&changes);
    flagged.dedup_by_key(|(change, _)| change.record_index);
    for (change, refusal) in &flagged {
        println!("{}: {refusal}", records[change.record_index].task);
    }
    println!("\n| Patches | Count | Flagged |\n|---|---|---|");
    for (label, resolved) in [("Right", true), ("Wrong", false)] {
        let count = records.iter().filter(|record| record.resolved == resolved).count();
        let flagged_count =
            flagged.iter().filter(|(change, _)| records[change.record_index].resolved == resolved).count();
        println!("| {label} | {count} | {flagged_count} |");
    }
    let planted =
        Vec::from_iter(changes.iter().enumerate().filter_map(|(index, change)| plant_placeholder(index, change)));
    println!("| With a planted placeholder | {} | {} |", planted.len(), find_refusals(&planted).len());
}

fn parse_changes(record_index: usize, patch: &str) -> Vec<FileChange> {
    let parse_file = |diff: &str| {
        let (header, hunks) = diff.split_once("\n@@")?;
        let path = header.split_once("\n--- a/")?.1.split_once("\n+++ b/")?.1.trim().to_owned();
        let collect_side = |sign: char| -> String {
            hunks.split_inclusive('\n').skip(1).filter_map(|line| line.strip_prefix([' ', sign])).collect()
        };
        Some(FileChange { record_index, path, before: collect_side('-'), after: collect_side('+') })
    };
    patch.split("\ndiff --git ").filter_map(parse_file).collect()
}

/// Replaces all but the first five lines of a Python file that has at least 25.
fn plant_placeholder(index: usize, change: &FileChange) -> Option<FileChange> {
    let lines = Vec::from_iter(change.before.split_inclusive('\n'));
    (lines.len() >= 25 && change.path.ends_with(".py")).then(|| FileChange {
        after: format!("{}{}\n", lines[..5].concat(), PLANTED_WORDINGS[index % PLANTED_WORDINGS.len()]),
        path: change.path.clone(),
        before: change.before.clone(),
        record_index: change.record_index,
    })
}

/// Has a scripted model write each changed file. Returns those that the `write` tool refuses, with its message.
fn find_refusals(changes: &[FileChange]) -> Vec<(&FileChange, String)> {
    let mut refusals = Vec::new();
    for chunk in changes.chunks(CALLS_PER_JOB) {
        let world = World::bare(&[]);
        world.configure("[models.'lab:wide']\ncontext = 10000000\nprice = { input = 0, output = 0 }\n[team]\nworkers = ['lab:wide']");
        let create_call = |(index, change): (usize, &FileChange)| {
            let path = format!("{index}/{}", change.path);
            world.put(&path, &change.before);
            ("write".to_owned(), json!({"path": path, "content": change.after}).to_string())
        };
        world.run(&[], [Turn::Calls(chunk.iter().enumerate().map(create_call).collect())]);

        let body = &world.server.requests()[1].body;
        let results = body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        let outputs = Vec::from_iter(results.map(|message| message["content"].as_str().unwrap().to_owned()));
        assert_eq!(outputs.len(), chunk.len());
        refusals.extend(chunk.iter().zip(outputs).filter(|(_, output)| output.contains("to the placeholder")));
    }
    refusals
}
