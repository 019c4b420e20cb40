//! One reply in each API's streaming form.
//!
//! Each reports 100 fresh and 400 cached tokens in and 50 out, and carries reasoning that is sealed as `seal-N`.

use serde_json::{Value, json};

type Calls = [(String, String)];

pub fn reply(path: &str, number: usize, text: &str, calls: &Calls) -> (u16, String, String) {
    let dialect = match path {
        _ if path.contains("/chat/completions") => chat,
        _ if path.contains("/responses") => responses,
        _ if path.contains("/messages") || path.contains(":streamRawPredict") => anthropic,
        _ if path.contains(":streamGenerateContent") => google,
        _ => return (200, String::new(), ollama(text, calls).iter().map(|frame| format!("{frame}\n")).collect()),
    };
    (200, "content-type: text/event-stream\r\n".to_owned(), events(&dialect(number, text, calls)))
}

pub fn events(frames: &[Value]) -> String {
    let name = |frame: &Value| frame["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    frames.iter().map(|frame| format!("{}data: {frame}\n\n", name(frame))).collect()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or(json!([]))
}

fn chat(number: usize, text: &str, calls: &Calls) -> Vec<Value> {
    let mut deltas = vec![
        json!({"role": "assistant", "reasoning_content": "seal-"}),
        json!({"reasoning_content": number.to_string()}),
    ];
    deltas.extend(halves(text).map(|half| json!({"content": half})));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        deltas.push(
            json!({"tool_calls": [{"index": index, "id": format!("c{number}-{index}"), "function": {"name": name}}]}),
        );
        deltas.extend(
            halves(arguments).map(|half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})),
        );
    }
    let usage = json!({"prompt_tokens": 500, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}});
    let end = [json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}), json!({"choices": [], "usage": usage})];
    deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain(end).collect()
}

fn responses(number: usize, text: &str, calls: &Calls) -> Vec<Value> {
    let mut items = vec![
        json!({"type": "reasoning", "id": format!("r{number}"), "summary": [], "encrypted_content": format!("seal-{number}")}),
    ];
    if calls.is_empty() {
        items.push(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
    }
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let (kind, field) = if ["apply_patch", "exec"].contains(&&**name) {
            ("custom_tool_call", "input")
        } else {
            ("function_call", "arguments")
        };
        items.push(json!({"type": kind, "call_id": format!("c{number}-{index}"), "name": name, field: arguments}));
    }
    let usage = json!({"input_tokens": 500, "input_tokens_details": {"cached_tokens": 400}, "output_tokens": 50, "total_tokens": 550});
    let end = json!({"type": "response.completed", "response": {"id": format!("resp_{number}"), "usage": usage}});
    items.iter().map(|item| json!({"type": "response.output_item.done", "item": item})).chain([end]).collect()
}

fn anthropic(number: usize, text: &str, calls: &Calls) -> Vec<Value> {
    let signed = [
        json!({"type": "thinking_delta", "thinking": "Hm."}),
        json!({"type": "signature_delta", "signature": format!("seal-{number}")}),
    ];
    let mut blocks = vec![(json!({"type": "thinking", "thinking": ""}), signed)];
    if calls.is_empty() {
        blocks.push((
            json!({"type": "text", "text": ""}),
            halves(text).map(|half| json!({"type": "text_delta", "text": half})),
        ));
    }
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let block = json!({"type": "tool_use", "id": format!("toolu_{number}_{index}"), "name": name, "input": {}});
        blocks.push((block, halves(arguments).map(|half| json!({"type": "input_json_delta", "partial_json": half}))));
    }
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 400, "output_tokens": 1});
    let message = json!({"id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
    let mut frames = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        frames.extend(deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        frames.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    frames.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}}));
    frames.push(json!({"type": "message_stop"}));
    frames
}

fn google(number: usize, text: &str, calls: &Calls) -> Vec<Value> {
    let mut parts: Vec<_> = calls
        .iter()
        .map(|(name, arguments)| json!({"functionCall": {"name": name, "args": parsed(arguments)}}))
        .collect();
    parts.extend(halves(text).map(|half| json!({"text": half})));
    parts[0]["thoughtSignature"] = json!(format!("seal-{number}"));
    let usage = json!({"promptTokenCount": 500, "cachedContentTokenCount": 400, "candidatesTokenCount": 30, "thoughtsTokenCount": 20});
    let end = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage});
    parts
        .iter()
        .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
        .chain([end])
        .collect()
}

fn ollama(text: &str, calls: &Calls) -> Vec<Value> {
    let calls: Vec<_> = calls
        .iter()
        .map(|(name, arguments)| json!({"function": {"name": name, "arguments": parsed(arguments)}}))
        .collect();
    vec![
        json!({"message": {"role": "assistant", "content": text, "tool_calls": calls}, "done": false}),
        json!({"message": {"content": ""}, "done": true, "done_reason": "stop", "prompt_eval_count": 500, "eval_count": 50}),
    ]
}

/// A reply in OpenAI chat with these deltas, which ends for `finish_reason` and reports `usage`.
pub fn stream_chat(deltas: &[Value], finish_reason: Value, usage: Value) -> super::Turn {
    let ending =
        [json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]}), json!({"choices": [], "usage": usage})];
    let frames = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain(ending);
    super::http(200, &(events(&Vec::from_iter(frames)) + "data: [DONE]\n\n"))
}
