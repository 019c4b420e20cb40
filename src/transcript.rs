//! The one event type for everything that happens in a job.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cost::Usage;
use crate::redact::Redactor;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What the model was told: a card, a failure or a message from the user.
    Prompt {
        text: String,
    },
    Reply(Reply),
    ToolResult {
        id: String,
        name: String,
        output: String,
        failed: bool,
    },
    /// From here on, the model sees the first prompt, `digest`, and the events from index `keep_from`.
    Compaction {
        keep_from: usize,
        digest: String,
    },
    /// A check that we ran ourselves, on the tree that `on` describes.
    Check {
        command: String,
        on: String,
        passed: bool,
        detail: String,
        output: String,
    },
}

impl Event {
    /// The text, if this is a prompt.
    pub fn prompt(&self) -> Option<&str> {
        if let Self::Prompt { text } = self { Some(text) } else { None }
    }

    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Reply(reply) = self { Some(reply) } else { None }
    }

    pub fn redact(&mut self, redactor: &Redactor) {
        let redact = |text: &mut String| *text = redactor.redact(text);
        match self {
            Self::Prompt { text } | Self::ToolResult { output: text, .. } => redact(text),
            Self::Reply(reply) => {
                redact(&mut reply.text);
                reply.calls.iter_mut().for_each(|call| redact(&mut call.arguments));
                redactor.redact_native(&mut reply.native);
            }
            Self::Compaction { .. } | Self::Check { .. } => {}
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    /// The reply stopped at the token limit.
    pub cut_off: bool,
    /// The turn as its provider wrote it, with reasoning and signatures. It goes back to that provider only.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub native: Value,
    /// Only the agent loop reads it. The corrective message that follows is what the transcript keeps.
    #[serde(skip)]
    pub call_defect: Option<CallDefect>,
}

/// Why a reply with no calls cannot be taken for an answer.
#[derive(Debug, Clone, PartialEq)]
pub enum CallDefect {
    /// It attempts a call, which cannot be run for this reason.
    Malformed(String),
    /// Its text contains a call that may be an example.
    Ambiguous,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    /// `None` unless the arguments are a JSON object.
    pub fn object(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.arguments).ok()
    }

    /// The tool and its main argument, on one line.
    pub fn label(&self) -> String {
        let arguments = self.object().unwrap_or_default();
        let main = ["command", "pattern", "path", "file_path", "filePath", "question", "query", "url", "code"]
            .iter()
            .find_map(|key| arguments.get(*key)?.as_str());
        format!("{} {}", self.name, crate::output::clip(main.unwrap_or(&self.arguments), 100))
    }
}

/// A call, and what came of it.
pub struct Use<'a> {
    pub call: &'a ToolCall,
    pub output: &'a str,
    pub failed: bool,
}

/// Calls that run side by side may return after a later reply. Of those that share an id, the latest is meant.
pub fn uses(events: &[Event]) -> Vec<Use<'_>> {
    let mut calls = HashMap::new();
    let mut uses = Vec::new();
    for event in events {
        match event {
            Event::Reply(reply) => calls.extend(reply.calls.iter().rev().map(|call| (&call.id, call))),
            Event::ToolResult { id, output, failed, .. } => {
                uses.extend(calls.get(id).map(|call| Use { call, output, failed: *failed }));
            }
            _ => {}
        }
    }
    uses
}

/// An event with its place in a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub role: String,
    /// Counted from 1; 0 is the time before the first attempt.
    pub attempt: usize,
    pub seconds: f64,
    #[serde(flatten)]
    pub event: Event,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_finds_its_call_after_a_later_reply() {
        let call = |id: &str| ToolCall { id: id.into(), name: "bash".into(), arguments: String::new() };
        let reply = |id| Event::Reply(Reply { calls: vec![call(id)], ..Reply::default() });
        let result =
            |id: &str| Event::ToolResult { id: id.into(), name: "bash".into(), output: id.into(), failed: false };
        let events = [reply("a"), reply("b"), result("a"), result("b")];
        assert_eq!(
            Vec::from_iter(uses(&events).iter().map(|used| [&*used.call.id, used.output])),
            [["a"; 2], ["b"; 2]]
        );
    }
}
