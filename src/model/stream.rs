//! Sends one request and reads its stream, as server-sent events or as lines of JSON.

use std::collections::BTreeMap;

use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::failure::RequestError;
use super::http::{causes, client, read_up_to};
use super::normalize::normalize_reply;
use super::provider_error::ProviderError;
use super::quirks::{FinishClass, QUIRKS};
use super::truncation::detect_truncation;
use super::wire::{Draft, Wire, merge};
use super::{Model, Request};
use crate::error::Result;
use crate::output::clip;
use crate::transcript::Reply;

const REPLY_LIMIT: usize = 32 << 20;
const ERROR_LIMIT: usize = 64 << 10;

pub async fn complete(
    model: &Model,
    wire: &dyn Wire,
    request: &Request<'_>,
    max_output: u64,
    draft: &mut Draft,
) -> Result<Reply, RequestError> {
    draft.was_refused = true;
    let post = post(model, wire)?.body(body(model, wire, request, max_output).to_string());

    // From here until an answer says otherwise, the provider may be at work on our bill.
    draft.was_refused = false;
    let response = match post.send().await {
        Ok(response) => response,
        Err(error) => {
            draft.was_refused = error.is_connect() || error.is_builder();
            return Err(RequestError::Unreachable(causes(&error)));
        }
    };
    model.learned.has_responded.set(true);
    if !response.status().is_success() {
        draft.was_refused = true;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = read_up_to(response, ERROR_LIMIT).await;
        return Err(ProviderError::from_response(status, &headers, &body).classify(model, request));
    }

    let mut reader = Reader::new(model, wire, request, draft);
    reader.read(response).await?;
    reader.finish(max_output)
}

fn post(model: &Model, wire: &dyn Wire) -> Result<RequestBuilder> {
    let client = match model.client.get() {
        Some(client) => client,
        None => {
            let new = client(&model.base_url.path, false)?;
            model.client.get_or_init(|| new)
        }
    };
    // A header in the config replaces ours of the same name.
    let mut headers = BTreeMap::from([("content-type".to_owned(), "application/json".to_owned())]);
    headers.extend(wire.get_headers().iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
    if let Some(key) = &model.key {
        let name = model.source.key_header.as_deref().unwrap_or(wire.get_key_header(model)).to_lowercase();
        let value = if name == "authorization" { format!("Bearer {key}") } else { key.clone() };
        headers.insert(name, value);
    }
    for (name, value) in model.source.headers.iter().flatten() {
        headers.insert(name.to_lowercase(), value.clone());
    }
    Ok(headers.into_iter().fold(client.post(wire.url(model)), |post, (name, value)| post.header(name, value)))
}

fn body(model: &Model, wire: &dyn Wire, request: &Request, max_output: u64) -> Value {
    let mut body = wire.body(model, request, max_output);
    if request.tools.is_empty()
        && let Some(fields) = body.as_object_mut()
    {
        fields.shift_remove("tools");
    }
    if let Some(temperature) = request.temperature {
        merge(&mut body, &wire.temperature(temperature));
    }
    for extra in [&model.source.body, &model.spec.body].into_iter().flatten() {
        merge(&mut body, &Value::Object(extra.clone()));
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, _| !model.learned.rejected_fields.borrow().contains(name.as_str()));
    }
    body
}

struct Reader<'a> {
    model: &'a Model,
    wire: &'a dyn Wire,
    request: &'a Request<'a>,
    draft: &'a mut Draft,
    /// The part of the present line that has arrived.
    line: Vec<u8>,
    /// The start of a frame whose JSON continues on later lines.
    partial_frame: Vec<u8>,
    bytes_read: usize,
    /// Whether the server has marked the end of the stream.
    is_terminated: bool,
}

impl<'a> Reader<'a> {
    fn new(model: &'a Model, wire: &'a dyn Wire, request: &'a Request<'a>, draft: &'a mut Draft) -> Self {
        Self {
            model,
            wire,
            request,
            draft,
            line: Vec::new(),
            partial_frame: Vec::new(),
            bytes_read: 0,
            is_terminated: false,
        }
    }

    async fn read(&mut self, mut response: Response) -> Result<(), RequestError> {
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => self.take_in(&chunk)?,
                Err(error) if self.draft.finish_reason.is_none() && !self.is_terminated => {
                    return Err(RequestError::BadReply(format!("the stream broke: {}", causes(&error))));
                }
                Ok(None) | Err(_) => return Ok(()),
            }
        }
    }

    fn take_in(&mut self, bytes: &[u8]) -> Result<(), RequestError> {
        if self.bytes_read == 0 && bytes.trim_ascii_start().starts_with(b"<") {
            self.draft.was_refused = true;
            return Err(self.model.fault("the answer is a web page").hint("Check the source's `base_url`.").into());
        }
        self.bytes_read += bytes.len();
        if self.bytes_read > REPLY_LIMIT {
            let problem = "the reply is larger than the limit of 32 MiB";
            return Err(self.model.fault(problem).hint("Check the server.").into());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), RequestError> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let data = line.strip_prefix(b"data:").unwrap_or(line).trim_ascii();
        if data.is_empty() {
            return self.end_partial_frame();
        }
        if !self.partial_frame.is_empty() {
            self.partial_frame.extend(data);
        } else if data == b"[DONE]" {
            self.is_terminated = true;
        } else if data.starts_with(b"{") {
            match serde_json::from_slice(data) {
                Ok(frame) => return self.read_frame(frame),
                Err(_) => self.partial_frame.extend(data),
            }
        }
        // Event names, comments and keep-alives say nothing that the frames do not.
        Ok(())
    }

    /// A frame that does not parse may have held part of a file, so the reply cannot be used without it.
    fn end_partial_frame(&mut self) -> Result<(), RequestError> {
        let data = std::mem::take(&mut self.partial_frame);
        match serde_json::from_slice(&data) {
            Ok(frame) => self.read_frame(frame),
            Err(_) if data.is_empty() || self.draft.finish_reason.is_some() => Ok(()),
            Err(error) => Err(RequestError::BadReply(format!("the stream has an invalid frame: {error}"))),
        }
    }

    fn read_frame(&mut self, frame: Value) -> Result<(), RequestError> {
        let Some(error) = ProviderError::from_frame(&frame) else {
            self.is_terminated |= frame["type"] == "message_stop";
            self.wire.read(self.draft, frame);
            return Ok(());
        };
        // OpenRouter follows a reply that has reached its limit with an error, which carries the usage.
        let finish_class = self.draft.finish_reason.as_deref().and_then(|reason| QUIRKS.classify_finish_reason(reason));
        let has_output = !self.draft.native.is_null();
        if has_output {
            self.wire.read(self.draft, frame);
        }
        if finish_class == Some(FinishClass::MaxTokens) {
            return Ok(());
        }
        self.draft.was_refused = !has_output && self.draft.usage.is_none();
        Err(match error.classify(self.model, self.request) {
            RequestError::Outage { cause, delay: None, .. } if has_output => RequestError::BadReply(cause),
            error => error,
        })
    }

    fn finish(mut self, max_output: u64) -> Result<Reply, RequestError> {
        self.end_line()?;
        self.end_partial_frame()?;
        let Self { model, wire, request, .. } = self;
        let usage = self.draft.usage.unwrap_or_default();
        let class = self.classify_ending()?;
        let reason = clip(self.draft.finish_reason.as_deref().unwrap_or_default(), 60);
        match class {
            FinishClass::Normal | FinishClass::MaxTokens => {
                if let Some(cause) = detect_truncation(model, request, usage.prompt()) {
                    return Err(RequestError::Overflow { cause, context_tokens: None });
                }
                // The Responses API of llama.cpp and of Ollama reports a reply at its limit as completed.
                let is_truncated = class == FinishClass::MaxTokens || usage.output == max_output;
                Ok(normalize_reply(wire, self.draft, request, is_truncated))
            }
            FinishClass::ContextOverflow => {
                Err(RequestError::Overflow { cause: format!("the reply ended with {reason}"), context_tokens: None })
            }
            FinishClass::Malformed => Err(RequestError::MalformedOutput(reason)),
            FinishClass::Blocked => Err(model.create_blocked_failure(&reason).into()),
            FinishClass::Interrupted => Err(RequestError::BadReply(format!("the provider broke off: {reason}"))),
        }
    }

    fn classify_ending(&mut self) -> Result<FinishClass, RequestError> {
        let sends_reasons = &self.model.learned.sends_finish_reasons;
        let Some(reason) = &self.draft.finish_reason else {
            // A gateway also ends the stream in order when its upstream has failed, so text with no finish reason is
            // accepted only from a server that has never sent one, and has omitted it before. Calls show their own end.
            let is_complete = self.is_terminated && !self.draft.native.is_null();
            let has_calls = || !normalize_reply(self.wire, self.draft, self.request, false).calls.is_empty();
            let is_normal = is_complete && sends_reasons.get().map_or_else(has_calls, |sends| !sends);
            sends_reasons.update(|sends| sends.or(is_complete.then_some(false)));
            if !is_normal {
                return Err(RequestError::BadReply("the stream ended before the reply did".to_owned()));
            }
            self.draft.set_finish_reason("stop");
            return Ok(FinishClass::Normal);
        };
        sends_reasons.set(Some(true));
        let is_declared = self.model.source.finish_reasons.iter().flatten().any(|declared| declared == reason);
        is_declared.then_some(FinishClass::Normal).or(QUIRKS.classify_finish_reason(reason)).ok_or_else(|| {
            RequestError::BadReply(format!(
                "the reply ended for the unknown reason `{}`; if that is a normal end, list it in the source's `finish_reasons`",
                clip(reason, 60)
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;
    use crate::model::chat::Chat;
    use crate::model::wire::tests::any_model;

    const STREAM: &str = r#": keep-alive

data: {"choices": [{"delta": {"content": "完成了 🎉"}}]}

data: {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}}]}}]}

data: {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 5, "completion_tokens": 7}}

data: [DONE]"#;

    /// The text and the usage, where the stream gives a reply.
    fn read(model: &Model, stream: &str, chunk_size: usize) -> Option<(String, Option<crate::cost::Usage>)> {
        let request = Request::default();
        let mut draft = Draft::default();
        let mut reader = Reader::new(model, &Chat, &request, &mut draft);
        // Only the start of a stream tells whether it is a web page.
        reader.take_in(b":\n").ok()?;
        stream.as_bytes().chunks(chunk_size).try_for_each(|chunk| reader.take_in(chunk)).ok()?;
        Some((reader.finish(1000).ok()?.text, draft.usage))
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_stream_reads_the_same_however_it_is_split(stream in mangled(&[STREAM]), size in 1..40usize) {
            prop_assert_eq!(read(&any_model(), &stream, size), read(&any_model(), &stream, usize::MAX));
            prop_assert_eq!(read(&any_model(), &STREAM.replace('\n', "\r\n"), size).unwrap().0, "完成了 🎉");
        }
    }
}
