//! Google's Gemini API.

use serde_json::{Value, json};

use super::history::UNSIGNED_CALL;
use super::normalize::CallNormalizer;
use super::wire::{Draft, TokenCounts, Wire, count, items, list, push_turn, text, valid_arguments};
use super::{Model, Request, ToolSpec};
use crate::cost::Usage;
use crate::output::pattern;
use crate::transcript::{Event, Reply, ToolCall};

pub struct Google;

impl Wire for Google {
    fn url(&self, model: &Model) -> String {
        let has_version = pattern!(r"[^/]/v[0-9][a-z0-9]*(/|$)").is_match(&model.base_url.path);
        let version = if has_version { "" } else { "/v1beta" };
        model.base_url.join(&format!("{version}/models/{}:streamGenerateContent?alt=sse", model.id))
    }

    fn get_key_header(&self, _model: &Model) -> &'static str {
        "x-goog-api-key"
    }

    fn map_effort<'a>(&self, effort: &'a str) -> &'a str {
        match effort {
            "none" => "minimal",
            "xhigh" | "max" => "high",
            level => level,
        }
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value {
        let mut body = json!({
            "tools": [{"functionDeclarations": Value::from_iter(request.tools.iter().map(tool))}],
            "contents": contents(request),
            "generationConfig": {"maxOutputTokens": max_output},
        });
        if !request.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
        }
        if let Some(schema) = request.schema {
            body["generationConfig"]["responseMimeType"] = json!("application/json");
            body["generationConfig"]["responseJsonSchema"] = schema.clone();
        }
        if let Some(effort) = model.effort.as_deref() {
            body["generationConfig"]["thinkingConfig"] = json!({"thinkingLevel": effort.to_uppercase()});
        }
        body
    }

    fn temperature(&self, value: f64) -> Value {
        json!({"generationConfig": {"temperature": value}})
    }

    fn read(&self, draft: &mut Draft, frame: Value) {
        let candidate = &frame["candidates"][0];
        list(&mut draft.native).extend_from_slice(items(&candidate["content"]["parts"]));
        if frame["usageMetadata"].is_object() {
            draft.usage = Some(usage(&frame["usageMetadata"]));
        }
        if frame["promptFeedback"]["blockReason"].is_string() {
            draft.set_finish_reason("prohibited_content");
        }
        draft.set_finish_reason(text(&candidate["finishReason"]));
    }

    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply {
        let mut reply = Reply::default();
        let mut parts = items(&draft.native).to_vec();
        parts.retain(|part| *part != json!({"text": ""}));
        for part in parts.iter_mut().filter(|part| part["thought"] != true) {
            reply.text += text(&part["text"]);
            if let Some(function) = part.get_mut("functionCall").filter(|function| function.is_object()) {
                let field = |name| function.get(name).unwrap_or_default();
                let call = normalizer.normalize(text(field("id")), text(field("name")), field("args"));
                if let Some(id) = function.get_mut("id") {
                    *id = json!(call.id);
                }
                function["name"] = json!(call.name);
                function["args"] = valid_arguments(&call);
                reply.calls.push(call);
            }
        }
        Reply { native: parts.into(), ..reply }
    }

    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value {
        let text_part = (!text.trim().is_empty()).then(|| json!({"text": text}));
        let encode_call = |call: &ToolCall| json!({"functionCall": {"name": call.name, "args": valid_arguments(call)}, "thoughtSignature": UNSIGNED_CALL});
        text_part.into_iter().chain(calls.iter().map(encode_call)).collect()
    }
}

fn contents(request: &Request) -> Vec<Value> {
    let mut contents = Vec::new();
    let mut latest_parts: &[Value] = &[];
    for event in request.events {
        let (role, parts) = match event {
            Event::Prompt { text } => ("user", json!([{"text": text}])),
            Event::Reply(reply) => {
                latest_parts = items(&reply.native);
                ("model", reply.native.clone())
            }
            Event::ToolResult { id, name, output, failed } => {
                let field = if *failed { "error" } else { "output" };
                let mut response = json!({"name": name, "response": {field: output}});
                // Only an id that the server gave goes back to it.
                if latest_parts.iter().any(|part| part["functionCall"]["id"] == *id) {
                    response["id"] = json!(id);
                }
                ("user", json!([{"functionResponse": response}]))
            }
            _ => continue,
        };
        push_turn(&mut contents, role, "parts", items(&parts));
    }
    contents
}

fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
}

fn usage(reported: &Value) -> Usage {
    // Thoughts are billed as output, and counted apart from it.
    let thoughts = count(&reported["thoughtsTokenCount"]);
    Usage::from(TokenCounts {
        prompt: count(&reported["promptTokenCount"]) + count(&reported["toolUsePromptTokenCount"]),
        cached: count(&reported["cachedContentTokenCount"]),
        cache_write: 0,
        output: count(&reported["candidatesTokenCount"]) + thoughts,
        reasoning: thoughts,
        total: count(&reported["totalTokenCount"]),
    })
}
