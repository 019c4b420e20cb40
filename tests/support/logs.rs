//! Lines as Claude Code and Codex write them to their logs.

use serde_json::{Value, json};

use super::World;

/// $4 in, $0.20 from the cache, $5 to it, and $20 out.
pub const OPUS: &str = "claude-opus-5-5";
pub const CLAUDE_LOG: &str = "../home/.claude/projects/p/s.jsonl";

/// The tokens are fresh, cached, written and put out.
pub fn reply(id: &str, at: &str, [input, cached, written, output]: [u64; 4], content: Value) -> Value {
    let usage = json!({"input_tokens": input, "cache_creation_input_tokens": written, "cache_read_input_tokens": cached, "output_tokens": output});
    let message = json!({"id": id, "model": OPUS, "role": "assistant", "content": [content], "usage": usage});
    json!({"parentUuid": null, "cwd": "/work/shop", "sessionId": "s", "message": message, "type": "assistant", "timestamp": at})
}

pub fn words(id: &str, at: &str, tokens: [u64; 4]) -> Value {
    reply(id, at, tokens, json!({"type": "text", "text": "Done."}))
}

pub fn tool_use(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

pub fn user(at: &str, content: Value) -> Value {
    json!({"parentUuid": null, "type": "user", "message": {"role": "user", "content": content}, "timestamp": at})
}

pub fn tool_result(at: &str, id: &str, output: &str) -> Value {
    user(at, json!([{"type": "tool_result", "tool_use_id": id, "content": output}]))
}

pub fn codex(at: &str, kind: &str, payload: Value) -> Value {
    json!({"timestamp": at, "type": kind, "payload": payload})
}

/// Each is the prompt, its cached part, and the output.
pub fn codex_totals(at: &str, total: [u64; 3], last: [u64; 3]) -> Value {
    let [total, last] = [total, last].map(|[prompt, cached, output]| {
        json!({"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output, "reasoning_output_tokens": output / 2})
    });
    codex(
        at,
        "event_msg",
        json!({"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": last}}),
    )
}

/// Sets the value at a JSON pointer, whose last key may be new.
pub fn set(mut line: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    line.pointer_mut(parent).unwrap()[key] = value.into();
    line
}

pub fn lines(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Fresh, cached, written and put out.
pub fn counts(figures: &Value) -> [u64; 4] {
    ["input", "cached", "cache_write", "output"]
        .map(|name| figures[name].as_u64().unwrap_or_else(|| panic!("{figures}")))
}

impl World {
    pub fn usage(&self, flags: &[&str]) -> Value {
        self.piecework(&[&["usage", "--json"], flags].concat()).exits(0).json
    }
}
