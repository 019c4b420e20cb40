//! Other agents' recorded runs, read as our own events. Nothing here holds a whole file in memory.

mod atif;
pub mod calls;
mod claude;
mod codex;
mod lines;

use std::io::{BufReader, Read};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

pub use self::atif::export as to_atif;
pub use self::calls::Thread;
pub use self::claude::events as claude_events;
use crate::error::{Error, Result};
use crate::transcript::{Event, ToolCall};

/// Of one line of a log, or one step of a trajectory.
const MOST_RECORD_BYTES: usize = 64 << 20;
/// Events cross between the threads in batches, since waking a thread takes longer than reading one.
const BATCH: usize = 128;
const BUFFER_BYTES: usize = 256 << 10;
const FORMATS: &str = "Give an ATIF trajectory, or a session log of Claude Code or Codex.";

#[derive(Debug, Default)]
pub struct Summary {
    pub format: &'static str,
    /// Lines that are no JSON, or are too long.
    pub skipped: usize,
    /// Of the tools' definitions, where the log has them.
    pub tool_bytes: Option<usize>,
}

/// Hands on each event of a log of Claude Code or Codex, with its time. The log may still be growing.
pub fn follow(path: &Path, mut take: impl FnMut(Timestamp, Event)) -> Result<Summary> {
    let mut summary = Summary::default();
    let unreadable = |error| Error::fault(format!("{}: {error}", path.display()));
    let reader = BufReader::with_capacity(BUFFER_BYTES, open(path).map_err(unreadable)?);
    match lines::read(reader, &mut summary, &mut take) {
        Err(Flaw::Unreadable(error)) => Err(unreadable(error)),
        _ => Ok(summary),
    }
}

/// Unpacks a log that is packed, or that Codex has packed since it had that path.
pub fn open(path: &Path) -> std::io::Result<Box<dyn Read + Send>> {
    let packed = path.with_added_extension("zst");
    let path = if !path.exists() && packed.exists() { &packed } else { path };
    let file = std::fs::File::open(path)?;
    Ok(if is_packed(path) { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) })
}

fn is_packed(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "zst" || ending == "zstd")
}

/// Hands every event of the file called `name` to `take`, while another thread reads on.
pub fn read(name: &str, source: impl Read + Send, take: impl FnMut(Event)) -> Result<Summary> {
    let (sender, batches) = std::sync::mpsc::sync_channel(2);
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut batch = Vec::new();
            let summary = parse(name, source, &mut |event| {
                batch.push(event);
                if batch.len() == BATCH {
                    let _ = sender.send(std::mem::take(&mut batch));
                }
            });
            let _ = sender.send(batch);
            summary
        });
        batches.into_iter().flatten().for_each(take);
        reader.join().expect("the reader does not panic")
    })
}

fn parse(name: &str, source: impl Read, take: &mut dyn FnMut(Event)) -> Result<Summary> {
    let wrong = |problem: &str, hint: &str| Err(Error::usage(format!("{name} {problem}")).hint(hint));
    let unreadable = |error| Error::usage(format!("{name}: {error}"));
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, source);
    let mut start = Vec::new();
    reader.by_ref().take(1 << 16).read_to_end(&mut start).map_err(unreadable)?;
    let start = match encoding_rs::Encoding::for_bom(&start) {
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => &start[length..],
        Some(_) => return wrong("is UTF-16", "Save it as UTF-8."),
        None => &start,
    };
    let head = String::from_utf8_lossy(start);
    let Some(first_line) = head.trim_start().lines().next() else { return wrong("is empty", FORMATS) };
    if !first_line.starts_with('{') {
        return wrong("is not in a format that piecework knows", FORMATS);
    }

    let mut events = 0;
    let mut count = |event| {
        events += 1;
        take(event);
    };
    let mut summary = Summary::default();
    let ending = if is_atif(first_line) {
        summary.format = "ATIF";
        atif::read(start.chain(reader), &mut count)
    } else {
        lines::read(start.chain(reader), &mut summary, &mut |_, event| count(event))
    };
    match ending {
        Err(Flaw::CutOff) => {
            wrong("is cut off: it ends in the middle of a record", "Let the agent finish, or copy the file again.")
        }
        Err(Flaw::Malformed(problem)) => wrong(&format!("is not valid ATIF: {problem}"), FORMATS),
        Err(Flaw::Unreadable(error)) => Err(unreadable(error)),
        Ok(()) if summary.format.is_empty() => wrong("is not in a format that piecework knows", FORMATS),
        Ok(()) if events == 0 => {
            wrong("holds no conversation", "Give the log of a run in which the agent has answered.")
        }
        Ok(()) => Ok(summary),
    }
}

/// A log has a whole record on each line, and its keys come before any that it may quote.
fn is_atif(first_line: &str) -> bool {
    let first = |keys: &[&str]| {
        keys.iter().filter_map(|key| first_line.find(&format!("\"{key}\""))).min().unwrap_or(usize::MAX)
    };
    first_line.trim() == "{" || first(&["schema_version", "steps"]) < first(&["payload", "parentUuid", "message"])
}

enum Flaw {
    CutOff,
    Malformed(String),
    Unreadable(std::io::Error),
}

/// Content as every format has it: a string, or blocks of which some hold text.
fn text_of(content: Value) -> String {
    match content {
        Value::String(text) => text,
        Value::Array(blocks) => blocks.into_iter().map(text_of).collect::<Vec<_>>().join("\n"),
        Value::Object(mut block) => block.remove("text").map(text_of).unwrap_or_default(),
        _ => String::new(),
    }
}

pub fn call(id: String, name: String, arguments: Value) -> ToolCall {
    ToolCall { id, name, arguments: if let Value::String(text) = arguments { text } else { arguments.to_string() } }
}

/// Whether a tool's output opens with an exit code other than 0, in any agent's words.
pub fn has_failed(output: &str) -> bool {
    const LEADS: [&str; 6] = [
        "Exit code: ",
        "Exit code ",
        "Process exited with code ",
        "<returncode>",
        "\"exit_code\":",
        "\"returncode\": ",
    ];
    let head = &output[..output.floor_char_boundary(200)];
    let code = LEADS.iter().find_map(|lead| {
        if lead.starts_with('"') {
            head.split_once(lead).map(|(_, rest)| rest)
        } else {
            head.lines().find_map(|line| line.strip_prefix(lead))
        }
    });
    code.is_some_and(|code| !code.trim_start().starts_with('0'))
}
