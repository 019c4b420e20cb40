//! Edits the providers' own form of earlier turns, so that the next request is valid.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Model;
use super::wire::{merge, text};
use crate::transcript::{Event, Reply};

/// Gemini's documented signature for a call that has no valid one.
pub const UNSIGNED_CALL: &str = "skip_thought_signature_validator";

/// Replaces the text and the calls of `native` with those of `plain_turn`, and keeps its reasoning.
pub fn replace_content(native: &mut Value, plain_turn: Value) {
    match (native, plain_turn) {
        (Value::Array(items), Value::Array(plain_items)) => {
            items.retain(is_reasoning);
            items.extend(plain_items);
        }
        (native, plain_turn) => merge(native, &plain_turn),
    }
}

impl Model {
    /// Leaves the signed reasoning of `events` out of all later requests. Returns whether that changes the request.
    ///
    /// A signature can cover the system prompt, the tools and all earlier messages, so compaction, redaction or a new
    /// grant invalidates it. Reasoning that is produced afterwards is signed over the new prefix, and is kept.
    pub(super) fn mark_reasoning_stale(&self, events: &[&Event]) -> bool {
        let mut stale_turns = self.learned.stale_turns.borrow_mut();
        let previous_count = stale_turns.len();
        let replies = events.iter().filter_map(|event| event.reply());
        stale_turns.extend(replies.filter(|reply| strip_signatures(&reply.native) != reply.native).map(hash_turn));
        stale_turns.len() > previous_count
    }

    pub(super) fn strip_stale_reasoning<'a>(&self, events: &[&'a Event]) -> Vec<Cow<'a, Event>> {
        let stale_turns = self.learned.stale_turns.borrow();
        let strip_event = |event: &&'a Event| match event {
            Event::Reply(reply) if !stale_turns.is_empty() && stale_turns.contains(&hash_turn(reply)) => {
                Cow::Owned(Event::Reply(Reply { native: strip_signatures(&reply.native), ..reply.clone() }))
            }
            _ => Cow::Borrowed(*event),
        };
        events.iter().map(strip_event).collect()
    }
}

fn hash_turn(reply: &Reply) -> blake3::Hash {
    blake3::hash(reply.native.to_string().as_bytes())
}

fn is_reasoning(item: &Value) -> bool {
    text(&item["type"]).ends_with("thinking") || item["type"] == "reasoning" || item["thought"] == true
}

fn strip_signatures(native: &Value) -> Value {
    let mut native = native.clone();
    if let Some(message) = native.as_object_mut() {
        message.shift_remove("reasoning_details");
        for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(signature) = call.pointer_mut("/extra_content/google/thought_signature") {
                *signature = json!(UNSIGNED_CALL);
            }
        }
    } else if let Some(items) = native.as_array_mut() {
        items.retain(|item| !is_reasoning(item));
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("thoughtSignature");
            if item.contains_key("functionCall") {
                item.insert("thoughtSignature".to_owned(), json!(UNSIGNED_CALL));
            }
            // In the Responses API, an item's id ties it to the reasoning before it.
            if item.get("type").is_some_and(|kind| kind == "message" || kind == "function_call") {
                item.shift_remove("id");
            }
        }
    }
    native
}
