//! What a lead's hook is given, and what it answers. The leads differ only in names.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::logs::call;
use crate::output::shorten;
use crate::redact::Redactor;
use crate::transcript::{Event, Reply};

/// Of each text that is stored.
const MOST_TEXT_BYTES: usize = 8000;
/// Of a text, this much is looked at.
const MOST_READ_BYTES: usize = 128 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: Option<String>,
    pub transcript_path: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    /// Set in a sub-agent.
    pub agent_id: Option<String>,
    /// Why a conversation starts.
    pub source: Option<String>,
    prompt: Option<String>,
    #[serde(alias = "prompt_response")]
    pub last_assistant_message: Option<String>,
    tool_name: String,
    tool_input: Value,
    tool_response: Value,
    error: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Start,
    Prompt,
    Tool,
    Stop,
    /// A stop that cannot be undone.
    End,
}

/// What a hook has to say.
#[derive(Default)]
pub struct Answer {
    /// For the lead's next step.
    pub context: Option<String>,
    /// Keeps the lead from stopping.
    pub next_step: Option<String>,
    /// For the user.
    pub message: Option<String>,
}

impl Payload {
    pub fn moment(&self) -> Option<Moment> {
        Some(match &*self.hook_event_name {
            "SessionStart" => Moment::Start,
            "UserPromptSubmit" | "BeforeAgent" => Moment::Prompt,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => Moment::Tool,
            "Stop" | "AfterAgent" => Moment::Stop,
            "SessionEnd" | "StopFailure" => Moment::End,
            _ => return None,
        })
    }

    /// Gemini CLI puts what our first hook has said before the user's first words, with its `<` escaped.
    pub fn prompt(&self) -> &str {
        let prompt = self.prompt.as_deref().unwrap_or_default();
        let ours = prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
        ours.map_or(prompt, |(_, typed)| typed)
    }

    /// The tool call and its result.
    pub fn step(&self, redactor: &Redactor) -> [Event; 2] {
        let short = |text: &str| stored(text, redactor);
        let arguments = match &self.tool_input {
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (key, short(value.as_str().unwrap_or(&value.to_string())))).collect()
            }
            other => Value::from(short(&output(other))),
        };
        let error = [&self.error, &self.tool_response["error"]].into_iter().find(|error| !error.is_null());
        let output = short(&[output(&self.tool_response), error.map(output).unwrap_or_default()].join("\n"));
        let failed = error.is_some() || crate::logs::has_failed(&output) || output.contains("\nExit Code: ");

        let id = format!("{:08x}", fastrand::u32(..));
        let name = self.tool_name.clone();
        let reply = Reply { calls: vec![call(id.clone(), name.clone(), arguments)], ..Reply::default() };
        [Event::Reply(reply), Event::ToolResult { id, name, output, failed }]
    }

    /// `None` when there is nothing to say. Codex ignores an answer with a key that it does not know.
    pub fn answer(&self, Answer { context, next_step, message }: Answer) -> Option<Value> {
        let mut answer = json!({});
        if let Some(text) = context {
            answer["hookSpecificOutput"] = json!({"hookEventName": self.hook_event_name, "additionalContext": text});
        }
        if let Some(reason) = next_step {
            answer["decision"] = json!("block");
            answer["reason"] = json!(reason);
        }
        if let Some(message) = message {
            answer["systemMessage"] = json!(format!("piecework: {message}"));
        }
        (answer != json!({})).then_some(answer)
    }
}

/// Redacted before it is shortened, since half of a secret would not be recognised.
pub fn stored(text: &str, redactor: &Redactor) -> String {
    shorten(&redactor.redact(&shorten(text.trim(), MOST_READ_BYTES)), MOST_TEXT_BYTES).into_owned()
}

fn output(response: &Value) -> String {
    match response {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(output).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => {
            let texts = ["stdout", "stderr", "llmContent", "output", "content", "text", "message"]
                .into_iter()
                .filter_map(|key| fields.get(key));
            texts.map(output).collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mutated;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_step_is_a_call_and_its_short_result(event in mutated(json!({
            "tool_input": {"command": "make", "timeout": 5},
            "tool_response": {"stdout": "函\n".repeat(2500), "content": [{"text": "a"}], "error": {"message": "b"}},
        }))) {
            static REDACTOR: std::sync::LazyLock<Redactor> =
                std::sync::LazyLock::new(|| crate::redact::Secrets::from_environment(&[]).for_text());
            let events = Payload::deserialize(event).unwrap().step(&REDACTOR);
            let uses = crate::transcript::uses(&events);
            prop_assert!(uses.len() == 1 && uses[0].output.len() < MOST_TEXT_BYTES + 100);
        }
    }
}
