//! Turns a reply, as any API has delivered it, into the form that every role relies on.
//!
//! After this step the text has no reasoning and no tool call in it, every call has a unique id, and a reply that did
//! not end normally has no calls.

mod call_parser;
mod calls;
mod quoting;
mod reasoning;
mod text_calls;

use serde_json::Value;

pub use self::calls::CallNormalizer;
pub use self::reasoning::strip_reasoning;
use self::text_calls::{TextCalls, find_text_calls};
use super::Request;
use super::history::replace_content;
use super::wire::{Draft, Wire};
use crate::transcript::{CallDefect, Reply, ToolCall};

/// `is_truncated` says that the reply ended at the limit on its length.
pub fn normalize_reply(wire: &dyn Wire, draft: &Draft, request: &Request, is_truncated: bool) -> Reply {
    let mut normalizer = CallNormalizer::new(request);
    let mut reply = wire.finish(draft, &mut normalizer);
    // The provider's own form keeps the reasoning, since MiniMax requires it back.
    let (reasoning, text) = reasoning::split_reasoning(&reply.text);
    reply.text = text;

    if is_truncated {
        let native = if reply.text.trim().is_empty() { Value::Null } else { wire.encode_turn(&reply.text, &[]) };
        return Reply { calls: Vec::new(), cut_off: true, native, ..reply };
    }
    if request.tools.is_empty() {
        if reply.calls.is_empty() && reply.text.trim_start().starts_with("<tool_call>") {
            reply.call_defect = Some(CallDefect::Malformed("it is a tool call, and you have no tools".to_owned()));
        }
        return reply;
    }
    match find_text_calls(&reply.text, request.tools) {
        TextCalls::Parsed { calls, prose } => {
            // A server may parse only some of the calls, or leave the text of those that it has parsed.
            let native_count = reply.calls.len();
            for (name, arguments) in calls {
                let call = normalizer.normalize("", &name, &arguments);
                let is_same = |native: &ToolCall| native.name == call.name && native.object() == call.object();
                if !reply.calls[..native_count].iter().any(is_same) {
                    reply.calls.push(call);
                }
            }
            if reply.calls.len() > native_count {
                replace_content(&mut reply.native, wire.encode_turn(&(reasoning + &prose), &reply.calls));
            }
            reply.text = prose;
        }
        _ if !reply.calls.is_empty() => {}
        TextCalls::None if draft.finish_reason.as_deref().is_some_and(|reason| reason.starts_with("tool_")) => {
            reply.call_defect = Some(CallDefect::Malformed("the server has lost it".to_owned()));
        }
        TextCalls::None => {}
        TextCalls::Malformed(cause) => reply.call_defect = Some(CallDefect::Malformed(cause)),
        TextCalls::Ambiguous => reply.call_defect = Some(CallDefect::Ambiguous),
    }
    reply
}
