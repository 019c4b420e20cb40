//! What fills a conversation, in bytes, as its log shows it.

use std::collections::HashMap;

use serde::Serialize;

use crate::output::{SUM_LIMIT, pattern, summarize};
use crate::redact::MARK;
use crate::supervise::Action;
use crate::transcript::{Event, ToolCall};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Instructions,
    Tools,
    InstructionsAndTools,
    Files,
    CommandOutput,
    OtherResults,
    Messages,
    Replies,
}

/// A kind, with the file, command or tool if it has one.
type Subject = (Kind, String);

/// What a log holds since its last compaction, up to its last request.
#[derive(Default)]
pub struct Contents {
    pub sizes: HashMap<Subject, Size>,
    /// The tool calls that have no result yet.
    calls: HashMap<String, Subject>,
    /// No request has had these yet.
    unsent: Vec<(Subject, Size)>,
}

#[derive(Default)]
pub struct Size {
    pub bytes: usize,
    pub times: usize,
    /// Of a command's outputs. Shortening each as it comes would mostly be for what is compacted away later.
    longest_output: String,
}

impl Size {
    /// The share that `sum` would take out.
    pub fn noise(&self) -> f64 {
        let output = &self.longest_output;
        summarize(output, SUM_LIMIT)
            .map_or(0.0, |short| output.len().saturating_sub(short.len()) as f64 / output.len() as f64)
    }
}

impl Contents {
    pub fn observe(&mut self, event: Event) {
        let size = |bytes| Size { bytes, times: 1, ..Size::default() };
        match event {
            Event::Compaction { .. } => *self = Self::default(),
            Event::Prompt { text } => self.unsent.push(((Kind::Messages, String::new()), size(text.len()))),
            Event::Reply(reply) => {
                for (subject, more) in self.unsent.drain(..) {
                    let sum = self.sizes.entry(subject).or_default();
                    sum.bytes += more.bytes;
                    sum.times += more.times;
                    if more.longest_output.len() > sum.longest_output.len() {
                        sum.longest_output = more.longest_output;
                    }
                }
                let bytes = reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
                self.unsent.push(((Kind::Replies, String::new()), size(bytes)));
                self.calls.extend(reply.calls.iter().map(|call| (call.id.clone(), subject(call))));
            }
            Event::ToolResult { id, output, .. } => {
                let subject = self.calls.remove(&id).unwrap_or((Kind::OtherResults, String::new()));
                let mut size = size(output.len());
                if subject.0 == Kind::CommandOutput && !subject.1.contains("piecework sum") {
                    size.longest_output = output;
                }
                self.unsent.push((subject, size));
            }
            Event::Check { .. } => {}
        }
    }
}

fn subject(call: &ToolCall) -> Subject {
    if let Some(command) = Action::of(call).command {
        let passwords = pattern!(r"(?i)(\w*(?:pass|secret|token|key)\w*=)\S+|(://[^/\s:@]+:)[^/\s@]+");
        // Codex reads files with commands.
        let is_a_read = ["cat ", "sed -n", "nl ", "head ", "tail "].iter().any(|start| command.starts_with(start));
        let kind = if is_a_read { Kind::Files } else { Kind::CommandOutput };
        (kind, passwords.replace_all(&command, format!("$1$2{MARK}")).into_owned())
    } else if let Some(file) = file_read_by(call) {
        (Kind::Files, file)
    } else {
        (Kind::OtherResults, call.name.clone())
    }
}

fn file_read_by(call: &ToolCall) -> Option<String> {
    let arguments = call.object().filter(|_| call.name == "Read")?;
    let start = arguments.get("offset").map(|line| format!(" from line {line}")).unwrap_or_default();
    Some(format!("{}{start}", arguments.get("file_path")?.as_str()?))
}
