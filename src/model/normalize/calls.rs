//! Gives each tool call an id that is unique in its conversation, the tool's exact name, and plain JSON arguments.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::{Request, ToolSpec};
use crate::transcript::ToolCall;

/// Mistral accepts only ids of exactly this many letters and digits.
const ID_LENGTH: usize = 9;

pub struct CallNormalizer<'a> {
    tools: &'a [ToolSpec<'a>],
    used_ids: HashSet<String>,
}

impl<'a> CallNormalizer<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        let earlier_calls = request.events.iter().filter_map(|event| event.reply()).flat_map(|reply| &reply.calls);
        Self { tools: request.tools, used_ids: earlier_calls.map(|call| call.id.clone()).collect() }
    }

    /// `id` is empty where the server gave none. `arguments` is JSON, or the text of it.
    pub fn normalize(&mut self, id: &str, name: &str, arguments: &Value) -> ToolCall {
        let mut id = id.to_owned();
        while id.is_empty() || !self.used_ids.insert(id.clone()) {
            id = std::iter::repeat_with(fastrand::alphanumeric).take(ID_LENGTH).collect();
        }
        let name = find_tool(self.tools, name).map_or(name, |tool| tool.name);
        let name = if name.is_empty() { "unnamed" } else { name };
        ToolCall { id, name: name.to_owned(), arguments: format_arguments(arguments) }
    }
}

/// The tool that `name` refers to, also in another case, after a namespace, or before an index or a special token.
pub fn find_tool<'a>(tools: &'a [ToolSpec<'a>], name: &str) -> Option<&'a ToolSpec<'a>> {
    let bare_name = name.trim().trim_start_matches("functions.").split(['<', ':']).next().unwrap_or_default();
    let exact = tools.iter().find(|tool| tool.name == name);
    exact.or_else(|| tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(bare_name)))
}

fn format_arguments(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".to_owned(),
        Value::String(text) if text.trim().is_empty() => "{}".to_owned(),
        // Some servers encode the JSON twice.
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.clone()),
        json => json.to_string(),
    }
}
