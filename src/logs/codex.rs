//! The session logs of Codex. Its `event_msg` lines only repeat what the `response_item` lines hold.

use serde::Deserialize;
use serde_json::Value;

use super::{call, has_failed, text_of};
use crate::transcript::{Event, Reply};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<String>,
    name: Option<String>,
    call_id: Option<String>,
    content: Value,
    #[serde(alias = "input", alias = "action")]
    arguments: Value,
    output: Value,
    pub tools: Option<Box<serde_json::value::RawValue>>,
}

/// How the messages start that the program itself puts in the user's mouth.
const OWN_MESSAGES: [&str; 3] = ["<environment_context", "<user_instructions", "# AGENTS.md"];

pub fn event(line: &str, payload: Payload) -> Option<Event> {
    if line != "response_item" {
        return None;
    }
    let Payload { kind, role, name, call_id, content, arguments, output, .. } = payload;
    match (kind?.as_str(), role.as_deref()) {
        ("message", Some("assistant")) => Some(Event::Reply(Reply { text: text_of(content), ..Reply::default() })),
        ("message", Some("user")) => {
            let text = text_of(content);
            let is_typed = !OWN_MESSAGES.iter().any(|start| text.starts_with(start));
            is_typed.then_some(Event::Prompt { text })
        }
        ("function_call" | "custom_tool_call" | "local_shell_call", _) => Some(Event::Reply(Reply {
            calls: vec![call(call_id?, name.unwrap_or_else(|| "shell".to_owned()), arguments)],
            ..Reply::default()
        })),
        ("function_call_output" | "custom_tool_call_output", _) => Some(result(call_id?, text_of(output))),
        _ => None,
    }
}

fn result(id: String, text: String) -> Event {
    let wrappers = wrappers(&text);
    let Some(last) = wrappers.last() else {
        let failed = has_failed(&text) || text.contains("verification failed");
        return Event::ToolResult { id, name: String::new(), output: text, failed };
    };
    let code = last["exit_code"].as_i64().or(last["metadata"]["exit_code"].as_i64());
    let output = wrappers.iter().filter_map(|wrapper| wrapper["output"].as_str()).collect();
    Event::ToolResult { id, name: String::new(), output, failed: code.is_some_and(|code| code != 0) }
}

/// Some tools wrap their output in JSON, beside the exit code. A script's comes after lines of its own.
fn wrappers(text: &str) -> Vec<Value> {
    if text.contains("Process exited with") || text.starts_with("Exit code") {
        return Vec::new();
    }
    text.lines()
        .filter(|line| line.starts_with('{') && line.contains("\"exit_code\""))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|value| value["output"].is_string())
        .collect()
}
