//! OpenAI's Responses API, without storing anything at the provider.

use serde_json::{Value, json};

use super::normalize::CallNormalizer;
use super::wire::{Draft, TokenCounts, Wire, append, count, items, list, text, valid_argument_text};
use super::{Model, Request, ToolSpec};
use crate::cost::Usage;
use crate::transcript::{Event, Reply, ToolCall};

pub struct Responses;

impl Wire for Responses {
    fn url(&self, model: &Model) -> String {
        model.base_url.join("/responses")
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value {
        let turns = request.events.iter().flat_map(|event| match event {
            Event::Prompt { text } => vec![json!({"role": "user", "content": text})],
            Event::Reply(reply) => items(&reply.native).to_vec(),
            Event::ToolResult { id, output, .. } => {
                vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
            }
            _ => Vec::new(),
        });
        let mut body = json!({
            "model": model.id,
            "instructions": request.system,
            "tools": Value::from_iter(request.tools.iter().map(tool)),
            "input": Value::from_iter(turns),
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": max_output,
            // Requests with one key are sent to the same cache.
            "prompt_cache_key": &blake3::hash(request.system.as_bytes()).to_hex()[..16],
        });
        if let Some(schema) = request.schema {
            body["text"] =
                json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
        if let Some(effort) = &model.effort {
            body["reasoning"] = json!({"effort": effort});
        }
        body
    }

    fn read(&self, draft: &mut Draft, frame: Value) {
        match text(&frame["type"]) {
            "response.output_item.done" => list(&mut draft.native["output"]).push(frame["item"].clone()),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = &frame["response"];
                if items(&draft.native["output"]).is_empty() {
                    draft.native["output"] = response["output"].clone();
                }
                draft.usage = Some(usage(&response["usage"]));
                let is_cut_off = items(&draft.native["output"]).iter().any(|item| item["status"] == "incomplete");
                let reasons = [text(&response["incomplete_details"]["reason"]), text(&response["status"])];
                for reason in reasons.into_iter().chain([kind.trim_start_matches("response.")]) {
                    draft.set_finish_reason(reason);
                }
                if is_cut_off {
                    draft.set_finish_reason("max_output_tokens");
                }
            }
            // Whole items follow. The pieces only size a reply that breaks off.
            _ if frame["delta"].is_string() => append(&mut draft.native["pieces"], &frame["delta"]),
            _ => {}
        }
    }

    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply {
        let mut reply = Reply::default();
        let mut output = items(&draft.native["output"]).to_vec();
        // Reasoning is refused unless the item that it led to follows.
        while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
        for item in &mut output {
            if item["type"] == "message" {
                for part in items(&item["content"]) {
                    reply.text += text(&part["text"]);
                    reply.text += text(&part["refusal"]);
                }
            } else if item["type"] == "function_call" {
                let call = normalizer.normalize(text(&item["call_id"]), text(&item["name"]), &item["arguments"]);
                item["call_id"] = json!(call.id);
                item["name"] = json!(call.name);
                item["arguments"] = json!(valid_argument_text(&call));
                reply.calls.push(call);
            }
        }
        Reply { native: output.into(), ..reply }
    }

    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value {
        let message = (!text.trim().is_empty()).then(|| json!({"role": "assistant", "content": text}));
        let encode_call = |call: &ToolCall| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": valid_argument_text(call)});
        message.into_iter().chain(calls.iter().map(encode_call)).collect()
    }
}

fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        // Strict mode is the default here, and would make every optional argument required.
        "strict": false,
    })
}

fn usage(reported: &Value) -> Usage {
    Usage::from(TokenCounts {
        prompt: count(&reported["input_tokens"]),
        cached: count(&reported["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&reported["input_tokens_details"]["cache_write_tokens"]),
        output: count(&reported["output_tokens"]),
        reasoning: count(&reported["output_tokens_details"]["reasoning_tokens"]),
        total: count(&reported["total_tokens"]),
    })
}
