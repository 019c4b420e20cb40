//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::normalize::CallNormalizer;
use super::wire::{Draft, Wire, append, count, items, list, push_turn, text, valid_arguments};
use super::{Model, Request, ToolSpec};
use crate::cost::Usage;
use crate::transcript::{Event, Reply, ToolCall};

pub struct Anthropic;

impl Wire for Anthropic {
    fn url(&self, model: &Model) -> String {
        if is_on_vertex(model) {
            model.base_url.join(&format!("/models/{}:streamRawPredict", model.id))
        } else {
            model.base_url.join("/v1/messages")
        }
    }

    fn get_key_header(&self, model: &Model) -> &'static str {
        if is_on_vertex(model) { "authorization" } else { "x-api-key" }
    }

    fn get_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn map_effort<'a>(&self, effort: &'a str) -> &'a str {
        if effort == "minimal" { "low" } else { effort }
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value {
        let mut body = json!({
            "tools": Value::from_iter(request.tools.iter().map(tool)),
            "messages": messages(request),
            "stream": true,
            "max_tokens": max_output,
        });
        if is_on_vertex(model) {
            body["anthropic_version"] = json!("vertex-2023-10-16");
        } else {
            body["model"] = json!(model.id);
        }
        if !request.system.is_empty() {
            body["system"] = json!([{"type": "text", "text": request.system, "cache_control": cache_mark()}]);
        }
        match model.effort.as_deref() {
            None => {}
            Some("none") => body["thinking"] = json!({"type": "disabled"}),
            Some(effort) => {
                body["thinking"] = json!({"type": "adaptive"});
                body["output_config"] = json!({"effort": effort});
            }
        }
        if let Some(schema) = request.schema.and_then(crate::schema::closed) {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        body
    }

    fn read(&self, draft: &mut Draft, frame: Value) {
        let delta = &frame["delta"];
        match text(&frame["type"]) {
            "message_start" => read_usage(draft.usage.get_or_insert_default(), &frame["message"]["usage"]),
            "content_block_start" if frame["content_block"].is_object() => {
                let mut block = frame["content_block"].clone();
                block["index"] = frame["index"].clone();
                list(&mut draft.native).push(block);
            }
            "content_block_delta" => {
                // Gateways skip indexes, and repeat them.
                let blocks = list(&mut draft.native);
                let position = blocks.iter().rposition(|block| block["index"] == frame["index"]);
                let Some(position) = position.or(blocks.len().checked_sub(1)) else { return };
                let block = &mut blocks[position];
                for field in ["text", "thinking", "signature", "partial_json"] {
                    if delta[field].is_string() {
                        append(&mut block[field], &delta[field]);
                    }
                }
            }
            "message_delta" => {
                read_usage(draft.usage.get_or_insert_default(), &frame["usage"]);
                draft.set_finish_reason(text(&delta["stop_reason"]));
            }
            _ => {}
        }
    }

    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply {
        let mut reply = Reply::default();
        let mut blocks = items(&draft.native).to_vec();
        // Both would be refused in the next request.
        blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
        while blocks.pop_if(|block| text(&block["type"]).ends_with("thinking")).is_some() {}
        for block in &mut blocks {
            block.as_object_mut().and_then(|block| block.shift_remove("index"));
            reply.text += text(&block["text"]);
            if block["type"] == "tool_use" {
                let streamed = block.as_object_mut().and_then(|block| block.shift_remove("partial_json"));
                let arguments = streamed.filter(|json| json != "").unwrap_or_else(|| block["input"].clone());
                let call = normalizer.normalize(text(&block["id"]), text(&block["name"]), &arguments);
                block["id"] = json!(call.id);
                block["name"] = json!(call.name);
                block["input"] = valid_arguments(&call);
                reply.calls.push(call);
            }
        }
        Reply { native: blocks.into(), ..reply }
    }

    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value {
        let text_block = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
        let encode_call = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": valid_arguments(call)});
        text_block.into_iter().chain(calls.iter().map(encode_call)).collect()
    }
}

/// Vertex AI takes the model in the URL, and the API's version in the body.
fn is_on_vertex(model: &Model) -> bool {
    model.base_url.path.ends_with("/publishers/anthropic")
}

fn messages(request: &Request) -> Vec<Value> {
    let mut messages = Vec::new();
    for event in request.events {
        let (role, blocks) = match event {
            Event::Prompt { text } => ("user", json!([{"type": "text", "text": text}])),
            Event::Reply(reply) => ("assistant", reply.native.clone()),
            Event::ToolResult { id, output, failed, .. } => {
                ("user", json!([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}]))
            }
            _ => continue,
        };
        push_turn(&mut messages, role, "content", items(&blocks));
    }

    // The last mark writes the cache. The one before finds the previous write, however many blocks came between.
    for message in messages.iter_mut().rev().filter(|message| message["role"] == "user").take(2) {
        if let Some(block) = list(&mut message["content"]).last_mut() {
            block["cache_control"] = cache_mark();
        }
    }
    messages
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
}

/// Counts are running totals, and a later frame may leave some out.
pub fn read_usage(usage: &mut Usage, reported: &Value) {
    let counters = [
        (&mut usage.input, &reported["input_tokens"]),
        (&mut usage.cached, &reported["cache_read_input_tokens"]),
        (&mut usage.cache_write, &reported["cache_creation_input_tokens"]),
        (&mut usage.cache_write_hour, &reported["cache_creation"]["ephemeral_1h_input_tokens"]),
        (&mut usage.output, &reported["output_tokens"]),
        (&mut usage.reasoning, &reported["output_tokens_details"]["thinking_tokens"]),
    ];
    for (counter, value) in counters.into_iter().filter(|(_, value)| count(value) > 0) {
        *counter = count(value);
    }
}
