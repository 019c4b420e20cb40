//! The session logs of Claude Code.

use serde::Deserialize;
use serde_json::Value;

use super::{call, text_of};
use crate::transcript::{Event, Reply};

#[derive(Deserialize)]
pub struct Message {
    #[serde(default)]
    pub content: Value,
    model: Option<String>,
}

impl Message {
    /// The program has written it in the model's name, to tell of an error.
    pub fn is_synthetic(&self) -> bool {
        self.model.as_deref() == Some("<synthetic>")
    }
}

/// `is_meta` marks what the program itself put in the user's mouth.
pub fn events(kind: &str, content: Value, is_meta: bool) -> Vec<Event> {
    let blocks = if let Value::Array(blocks) = content { blocks } else { vec![content] };
    blocks.into_iter().filter_map(|block| event(kind, block, is_meta)).collect()
}

fn event(kind: &str, mut block: Value, is_meta: bool) -> Option<Event> {
    let mut field = |name: &str| block.get_mut(name).map(Value::take).unwrap_or_default();
    match (kind, field("type").as_str().unwrap_or("text")) {
        ("assistant", "tool_use") => {
            let calls = vec![call(text_of(field("id")), text_of(field("name")), field("input"))];
            Some(Event::Reply(Reply { calls, ..Reply::default() }))
        }
        ("user", "tool_result") => Some(Event::ToolResult {
            id: text_of(field("tool_use_id")),
            name: String::new(),
            output: text_of(field("content")),
            failed: field("is_error") == true,
        }),
        ("assistant", "text") => Some(Event::Reply(Reply { text: text_of(block), ..Reply::default() })),
        ("user", "text") if !is_meta => Some(Event::Prompt { text: text_of(block) }),
        _ => None,
    }
}
