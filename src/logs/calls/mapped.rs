//! Logs whose figures `data/agents.toml` points to.

use serde_json::Value;

use super::{Log, Part};
use crate::config::UsageLog;
use crate::cost::Usage;

/// A record, read by JSON pointers. An empty one points to nothing.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    /// omp logs a call that is no part of the conversation with the same fields, and no `message` around them.
    fn is_a_side_call(self) -> bool {
        self.0["type"] == "model_usage"
    }

    fn get(self, pointer: &str) -> &'a Value {
        let pointer = if self.is_a_side_call() { pointer.trim_start_matches("/message") } else { pointer };
        self.0.pointer(pointer).filter(|_| !pointer.is_empty()).unwrap_or(&Value::Null)
    }

    fn count(self, pointer: &str) -> u64 {
        self.get(pointer).as_u64().unwrap_or_default()
    }

    fn get_error(self, format: &UsageLog) -> Option<String> {
        let abnormal =
            self.get(&format.finish_reason).as_str().filter(|reason| !["stop", "tool-calls"].contains(reason));
        let error = self.get(&format.error).as_str().map(str::to_owned);
        error.or_else(|| abnormal.map(|reason| format!("the finish reason was `{reason}`")))
    }

    fn usage(self, format: &UsageLog) -> Option<Usage> {
        let mut prompt = self.get(&format.input).as_u64()?;
        let cached = self.count(&format.cached);
        let cache_write = self.count(&format.cache_write);
        if !format.input_has_cache {
            prompt = prompt.saturating_add(cached).saturating_add(cache_write);
        }
        let mut output = self.count(&format.output);
        let reasoning = self.count(&format.reasoning);
        if format.output_lacks_reasoning {
            output = output.saturating_add(reasoning);
        }
        Some(Usage::from_total(prompt, cached, cache_write, output, reasoning))
    }
}

impl Log {
    pub(super) fn take_mapped(&mut self, format: &UsageLog, record: &Value) {
        let fields = Fields(record);
        let time = fields.get(&format.time);
        let folder = fields.get(&format.cwd).as_str();
        // Other records than that with the folder may have another id in that place.
        let thread = fields.get(&format.thread).as_str().filter(|_| folder.is_some() || format.cwd.is_empty());
        self.context.note(time.as_str(), folder, thread, fields.get(&format.model).as_str());
        if thread.is_some() && self.context.label.part != Part::Advisor {
            let is_a_subagent = fields.get(&format.subagent) == "subagent" || fields.count(&format.subagent) > 0;
            self.context.label.part = if is_a_subagent { Part::Subagent } else { Part::Lead };
        }

        let Some(usage) = fields.usage(format) else { return };
        if let Some(second) = time.as_u64().and_then(|milliseconds| u32::try_from(milliseconds / 1000).ok()) {
            self.context.at = second;
        }
        let part = self.context.label.part;
        if fields.is_a_side_call() {
            self.context.label.part = Part::Subagent;
        } else {
            self.error = fields.get_error(format);
        }
        // Some ids are short, and some are new in each copy of a conversation.
        let key = format!("{} {time} {}", fields.get(&format.id), usage.prompt());
        self.add(&[key.as_bytes()], 0, usage, fields.get(&format.cost).as_f64());
        self.context.label.part = part;
    }
}
