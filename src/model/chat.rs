//! OpenAI's chat completions, as DeepSeek, OpenRouter, llama.cpp and many others speak it.

use serde_json::{Value, json};

use super::chat_calls::add_fragment;
use super::normalize::CallNormalizer;
use super::quirks::{FinishClass, QUIRKS};
use super::wire::{
    Draft, TokenCounts, Wire, append, chat_messages, count, function_tools, items, list, merge, text,
    valid_argument_text,
};
use super::{Model, Request};
use crate::cost::Usage;
use crate::transcript::{Reply, ToolCall};

pub struct Chat;

impl Wire for Chat {
    fn url(&self, model: &Model) -> String {
        model.base_url.join("/chat/completions")
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value {
        let mut messages = chat_messages(request, |id, _| ("tool_call_id", id));
        fill_missing_reasoning(&mut messages);
        if model.source.cache_marks.iter().flatten().any(|start| model.id.starts_with(start)) {
            messages.first_mut().into_iter().for_each(mark_for_the_cache);
            messages.last_mut().into_iter().for_each(mark_for_the_cache);
        }
        let mut body = json!({
            "model": model.id,
            "tools": function_tools(request),
            "messages": messages,
            "stream": true,
            "stream_options": {"include_usage": true},
            model.source.max_tokens_field.as_deref().unwrap_or("max_tokens"): max_output,
        });
        if let Some(schema) = request.schema {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        }
        if let Some(effort) = &model.effort {
            let field = model.source.effort_field.as_deref().unwrap_or("reasoning_effort");
            let nested = field.rsplit('.').fold(json!(effort), |value, key| json!({key: value}));
            merge(&mut body, &nested);
        }
        body
    }

    fn read(&self, draft: &mut Draft, frame: Value) {
        let choice = &frame["choices"][0];
        // Kimi and Groq each have a position of their own for it.
        let positions = [&frame["usage"], &choice["usage"], &frame["x_groq"]["usage"]];
        if let Some(reported) = positions.into_iter().find(|reported| reported.is_object()) {
            let usage = usage(reported);
            if usage.prompt() > 0 || draft.usage.is_none() {
                draft.usage = Some(usage);
                draft.billed_usd = billed_usd(reported);
            }
        }
        // OpenRouter maps the upstream reason to one of a few, and passes it on beside that.
        let upstream_reason = text(&choice["native_finish_reason"]);
        if QUIRKS.classify_finish_reason(upstream_reason).is_some_and(|class| class != FinishClass::Normal) {
            draft.set_finish_reason(upstream_reason);
        }
        draft.set_finish_reason(text(&choice["finish_reason"]));

        // A server that cannot stream sends the whole message instead.
        let Some(delta) = [&choice["delta"], &choice["message"]].into_iter().find(|delta| delta.is_object()) else {
            return;
        };
        append(&mut draft.native["content"], &delta["content"]);
        // Mistral sends a list of parts, with its reasoning in those of the type `thinking`.
        for part in items(&delta["content"]) {
            let is_text = ["", "text", "output_text"].contains(&text(&part["type"])) && part["thought"] != true;
            if is_text {
                append(&mut draft.native["content"], part.get("text").unwrap_or(part));
            }
        }
        append(&mut draft.native["content"], &delta["refusal"]);
        if delta["reasoning_content"].is_string() {
            append(&mut draft.native["reasoning_content"], &delta["reasoning_content"]);
        }
        for piece in items(&delta["reasoning_details"]).iter().filter(|piece| piece.is_object()) {
            add_reasoning(list(&mut draft.native["reasoning_details"]), piece);
        }
        for fragment in items(&delta["tool_calls"]) {
            add_fragment(list(&mut draft.native["tool_calls"]), fragment);
        }
        if delta["function_call"].is_object() && items(&delta["tool_calls"]).is_empty() {
            add_fragment(list(&mut draft.native["tool_calls"]), &json!({"function": delta["function_call"]}));
        }
    }

    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply {
        let mut reply = Reply { text: text(&draft.native["content"]).to_owned(), ..Reply::default() };
        // Some servers send an empty call beside a reply that has none.
        let is_call = |streamed: &&Value| streamed["name"] != "" || streamed["arguments"] != "";
        let streamed_calls = Vec::from_iter(items(&draft.native["tool_calls"]).iter().filter(is_call));
        for streamed in &streamed_calls {
            reply.calls.push(normalizer.normalize(
                text(&streamed["id"]),
                text(&streamed["name"]),
                &streamed["arguments"],
            ));
        }
        reply.native = self.encode_turn(&reply.text, &reply.calls);
        for (index, streamed) in streamed_calls.iter().enumerate() {
            if let Some(signature) = streamed.get("extra_content") {
                reply.native["tool_calls"][index]["extra_content"] = signature.clone();
            }
        }
        for field in ["reasoning_content", "reasoning_details"] {
            if !draft.native[field].is_null() {
                reply.native[field] = draft.native[field].clone();
            }
        }
        reply
    }

    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value {
        let encode_call = |call: &ToolCall| {
            let function = json!({"name": call.name, "arguments": valid_argument_text(call)});
            json!({"id": call.id, "type": "function", "function": function})
        };
        let mut turn = json!({"role": "assistant", "content": text});
        if !calls.is_empty() {
            turn["tool_calls"] = calls.iter().map(encode_call).collect();
        }
        turn
    }
}

/// DeepSeek and Kimi reject a history in which only some turns have `reasoning_content`.
fn fill_missing_reasoning(messages: &mut [Value]) {
    if messages.iter().any(|message| message["reasoning_content"].is_string()) {
        let turns = messages.iter_mut().filter(|message| message["role"] == "assistant");
        for turn in turns.filter(|turn| text(&turn["reasoning_content"]).is_empty()) {
            turn["reasoning_content"] = json!(" ");
        }
    }
}

fn mark_for_the_cache(message: &mut Value) {
    if let Some(content) = message.get_mut("content").filter(|content| content.is_string()) {
        *content = json!([{"type": "text", "text": content, "cache_control": {"type": "ephemeral"}}]);
    }
}

fn usage(reported: &Value) -> Usage {
    let details = &reported["prompt_tokens_details"];
    let cached = ["prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"].map(|key| count(&reported[key]));
    let reasoning = [&reported["completion_tokens_details"]["reasoning_tokens"], &reported["reasoning_tokens"]];
    Usage::from(TokenCounts {
        prompt: count(&reported["prompt_tokens"]),
        cached: cached.into_iter().fold(count(&details["cached_tokens"]), u64::max),
        cache_write: count(&details["cache_write_tokens"]),
        output: count(&reported["completion_tokens"]),
        reasoning: reasoning.into_iter().map(count).fold(0, u64::max),
        total: count(&reported["total_tokens"]),
    })
}

/// OpenRouter's own figure for a call.
fn billed_usd(reported: &Value) -> Option<f64> {
    let mut cost = reported["cost"].as_f64()?;
    // With the user's own key, `cost` is only the fee.
    if reported["is_byok"] == true {
        cost += reported["cost_details"]["upstream_inference_cost"].as_f64().unwrap_or(0.0);
    }
    (cost.is_finite() && cost >= 0.0).then_some(cost)
}

/// OpenRouter streams a block of reasoning in pieces, with the signature last, and wants it back whole.
fn add_reasoning(blocks: &mut Vec<Value>, piece: &Value) {
    let is_text = ["reasoning.text", "reasoning.summary"].contains(&text(&piece["type"]));
    let continues = |last: &&mut Value| is_text && last["type"] == piece["type"] && last["index"] == piece["index"];
    let Some(block) = blocks.last_mut().filter(continues) else { return blocks.push(piece.clone()) };
    for (key, value) in piece.as_object().into_iter().flatten() {
        if value.is_null() || value == "" {
            continue;
        }
        if key == "text" || key == "summary" {
            append(&mut block[key], value);
        } else {
            block[key] = value.clone();
        }
    }
}
