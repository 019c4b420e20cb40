//! What each HTTP API has to supply, and the JSON work that they share.

use serde_json::{Value, json};

use super::normalize::CallNormalizer;
use super::quirks::{FinishClass, QUIRKS};
use super::{Model, Request, ToolSpec};
use crate::cost::Usage;
use crate::transcript::{Event, Reply, ToolCall};

/// Stands for an empty turn in the history, since many servers reject one, and some reject a missing one.
const EMPTY_TURN: &str = "(no reply)";

pub trait Wire {
    fn url(&self, model: &Model) -> String;

    /// The header that carries the key, unless the source names another.
    fn get_key_header(&self, _model: &Model) -> &'static str {
        "authorization"
    }

    fn get_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The effort that the API is sent for one that it has no name for.
    fn map_effort<'a>(&self, effort: &'a str) -> &'a str {
        effort
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value;

    /// The part of a body that sets it.
    fn temperature(&self, value: f64) -> Value {
        json!({"temperature": value})
    }

    /// Takes in one frame of the stream.
    fn read(&self, draft: &mut Draft, frame: Value);

    /// The reply's text and calls, and the turn in a form that is valid to send back.
    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply;

    /// A turn of the model with only this content, in the form that is sent back.
    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value;
}

/// A reply as it arrives.
#[derive(Default)]
pub struct Draft {
    pub native: Value,
    pub usage: Option<Usage>,
    pub billed_usd: Option<f64>,
    /// `None` until the reply has ended.
    pub finish_reason: Option<String>,
    /// The provider turned the call down, and so bills nothing.
    pub was_refused: bool,
}

impl Draft {
    /// An abnormal reason is final, since gateways follow it with a `stop` of their own.
    pub fn set_finish_reason(&mut self, reason: &str) {
        let is_normal = |reason: &str| QUIRKS.classify_finish_reason(reason) == Some(FinishClass::Normal);
        if !reason.is_empty() && self.finish_reason.as_deref().is_none_or(is_normal) {
            self.finish_reason = Some(reason.to_owned());
        }
    }
}

/// The counts of an API whose prompt should include the cache, and whose output should include the reasoning.
pub struct TokenCounts {
    pub prompt: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
    pub reasoning: u64,
    pub total: u64,
}

impl From<TokenCounts> for Usage {
    /// Corrects the counts of servers that leave either part out.
    fn from(TokenCounts { prompt, cached, cache_write, output, reasoning, total }: TokenCounts) -> Self {
        let cache_tokens = cached + cache_write;
        let excludes_cache = cached > prompt || cache_tokens > 0 && total == prompt + cache_tokens + output;
        let prompt = if excludes_cache { prompt + cache_tokens } else { prompt };
        let listed_output = if reasoning > output { output + reasoning } else { output };
        let whole_output = if prompt == 0 { listed_output } else { listed_output.max(total.saturating_sub(prompt)) };
        Self::from_total(prompt, cached, cache_write, whole_output, reasoning.max(whole_output - output))
    }
}

/// A count of tokens. No real one is past 32 bits, and the cap keeps sums from overflowing.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The list in `slot`, which becomes one if it is not.
pub fn list(slot: &mut Value) -> &mut Vec<Value> {
    if !slot.is_array() {
        *slot = json!([]);
    }
    slot.as_array_mut().expect("it was just made a list")
}

/// Adds a streamed piece of text to what has arrived.
pub fn append(slot: &mut Value, piece: &Value) {
    match (slot, piece) {
        (Value::String(so_far), Value::String(piece)) => so_far.push_str(piece),
        (slot, Value::String(_)) => *slot = piece.clone(),
        _ => {}
    }
}

/// Adds `parts` to the last turn if it has this role, since some APIs demand that roles alternate.
pub fn push_turn(turns: &mut Vec<Value>, role: &str, field: &str, parts: &[Value]) {
    if parts.is_empty() {
        return;
    }
    match turns.last_mut().filter(|turn| turn["role"] == role) {
        Some(turn) => list(&mut turn[field]).extend_from_slice(parts),
        None => turns.push(json!({"role": role, field: parts})),
    }
}

/// A call's arguments for the history, where anything but an object would make the next request invalid.
pub fn valid_arguments(call: &ToolCall) -> Value {
    Value::Object(call.object().unwrap_or_default())
}

/// The same, for APIs that take them as text. Valid text goes back byte for byte, to keep the cache.
pub fn valid_argument_text(call: &ToolCall) -> &str {
    if call.object().is_some() { &call.arguments } else { "{}" }
}

/// Tools in the form of OpenAI chat, which Ollama shares.
pub fn function_tools(request: &Request) -> Value {
    let tool = |tool: &ToolSpec| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    };
    request.tools.iter().map(tool).collect()
}

/// Messages in that form. A tool's result names its call by the field and the value that `label` makes of id and name.
pub fn chat_messages(request: &Request, label: for<'a> fn(&'a str, &'a str) -> (&'static str, &'a str)) -> Vec<Value> {
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    for event in request.events {
        match event {
            Event::Prompt { text } => messages.push(json!({"role": "user", "content": text})),
            Event::Reply(reply) if reply.calls.is_empty() && text(&reply.native["content"]).trim().is_empty() => {
                messages.push(json!({"role": "assistant", "content": EMPTY_TURN}));
            }
            Event::Reply(reply) => messages.push(reply.native.clone()),
            Event::ToolResult { id, name, output, .. } => {
                let (field, value) = label(id, name);
                messages.push(json!({"role": "tool", field: value, "content": output}));
            }
            _ => {}
        }
    }
    messages
}

/// Lays `extra` over `body`, table by table.
pub fn merge(body: &mut Value, extra: &Value) {
    match (body, extra) {
        (Value::Object(body), Value::Object(extra)) => {
            for (key, value) in extra {
                merge(body.entry(key).or_insert(Value::Null), value);
            }
        }
        (body, extra) => *body = extra.clone(),
    }
}

#[cfg(test)]
pub mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;
    use crate::config::Config;
    use crate::home::Home;
    use crate::model::normalize::normalize_reply;
    use crate::model::{anthropic, chat, google, ollama, responses};

    pub fn any_model() -> Model {
        static CONFIG: std::sync::OnceLock<Config> = std::sync::OnceLock::new();
        let home = Home { config: "/nowhere".into(), data: "/nowhere".into() };
        let catalog = &CONFIG.get_or_init(|| Config::load(&home).unwrap()).catalog;
        Model::new(&catalog.parse("ollama:m").unwrap(), catalog, &home).unwrap()
    }

    /// Frames with the right keys and the wrong shapes.
    fn frame() -> impl Strategy<Value = Value> {
        let words = "type index delta choices message content tool_calls function arguments usage content_block text \
            content_block_start content_block_delta message_start message_delta tool_use item response output \
            response.output_item.done response.completed function_call candidates parts functionCall reasoning_details";
        let word = || prop::sample::select(words.split_whitespace().collect::<Vec<_>>());
        let leaf =
            prop_oneof![word().prop_map(Value::from), prop::sample::select(vec![0, 1, u64::MAX]).prop_map(Value::from)];
        leaf.prop_recursive(5, 200, 12, move |inner| {
            let object = prop::collection::vec((word(), inner.clone()), 0..24).prop_map(Value::from_iter);
            prop_oneof![3 => object, 1 => prop::collection::vec(inner, 0..3).prop_map(Value::from)]
        })
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn junk_frames_give_a_reply_whose_calls_can_be_answered(frames in prop::collection::vec(frame(), 0..12)) {
            let wires: [&dyn Wire; 5] = [&chat::Chat, &responses::Responses, &anthropic::Anthropic, &google::Google, &ollama::Ollama];
            for wire in wires {
                let mut draft = Draft::default();
                frames.iter().for_each(|frame| wire.read(&mut draft, frame.clone()));
                let calls = normalize_reply(wire, &draft, &Request::default(), false).calls;
                prop_assert!(calls.iter().all(|call| !call.id.is_empty() && !call.name.is_empty()));
                prop_assert_eq!(calls.iter().map(|call| &call.id).collect::<HashSet<_>>().len(), calls.len());
            }
        }

        #[test]
        fn reasoning_is_billed_once_wherever_it_is_counted(
            [fresh, cached, visible, reasoning] in [1..9000u64, 0..9000, 0..9000, 0..9000],
            is_inside_output: bool,
            is_listed: bool,
        ) {
            prop_assume!(cached != reasoning);
            let usage = Usage::from(TokenCounts {
                prompt: fresh + cached,
                cached,
                cache_write: 0,
                output: if is_inside_output { visible + reasoning } else { visible },
                reasoning: if is_listed { reasoning } else { 0 },
                total: fresh + cached + visible + reasoning,
            });
            prop_assert_eq!((usage.input, usage.cached, usage.output), (fresh, cached, visible + reasoning));
        }
    }
}
