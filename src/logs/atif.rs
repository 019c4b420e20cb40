//! The Agent Trajectory Interchange Format: one JSON object with an array of steps. Read, and written.

use std::io::Read;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Flaw, MOST_RECORD_BYTES, call, has_failed, text_of};
use crate::output::clip;
use crate::receipt::Receipt;
use crate::transcript::{Event, Reply, Step, ToolCall};

const PIECE_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct AtifStep {
    source: Source,
    #[serde(default)]
    message: Value,
    tool_calls: Option<Vec<Call>>,
    observation: Option<Observation>,
    #[serde(default)]
    extra: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    User,
    Agent,
    System,
}

#[derive(Deserialize)]
struct Call {
    tool_call_id: String,
    function_name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
struct Observation {
    results: Vec<Observed>,
}

#[derive(Deserialize)]
struct Observed {
    source_call_id: Option<String>,
    #[serde(default)]
    content: Value,
}

pub fn read(source: impl Read, take: &mut dyn FnMut(Event)) -> Result<(), Flaw> {
    read_steps(Pieces::new(source, PIECE_BYTES), take)
}

fn read_steps(mut json: Pieces<impl Read>, take: &mut dyn FnMut(Event)) -> Result<(), Flaw> {
    let mut has_steps = false;
    let mut has_more = json.opens(b'{', b'}')?;
    while has_more {
        let key: String = json.value()?;
        json.mark(b":")?;
        if key == "steps" {
            has_steps = true;
            let mut has_more = json.opens(b'[', b']')?;
            while has_more {
                events(json.value()?, take);
                has_more = json.mark(b",]")? == b',';
            }
        } else {
            json.value::<IgnoredAny>()?;
        }
        has_more = json.mark(b",}")? == b',';
    }
    if has_steps { Ok(()) } else { Err(Flaw::Malformed("it has no `steps`".to_owned())) }
}

fn events(step: AtifStep, take: &mut dyn FnMut(Event)) {
    let found = step.tool_calls.into_iter().flatten();
    let calls = Vec::from_iter(found.map(|found| call(found.tool_call_id, found.function_name, found.arguments)));
    let mut ids = Vec::from_iter(calls.iter().map(|call| call.id.clone())).into_iter();
    match step.source {
        Source::User => take(Event::Prompt { text: text_of(step.message) }),
        Source::Agent => take(Event::Reply(Reply { text: text_of(step.message), calls, ..Reply::default() })),
        Source::System => {}
    }

    let failed_calls = step.extra["failed_calls"].as_array().map_or(&[][..], Vec::as_slice);
    for result in step.observation.into_iter().flat_map(|observation| observation.results) {
        let id = result.source_call_id.or(ids.next()).unwrap_or_default();
        let output = text_of(result.content);
        let failed = has_failed(&output) || failed_calls.iter().any(|other| *other == id);
        take(Event::ToolResult { id, name: String::new(), output, failed });
    }
}

/// Takes a large JSON document apart value by value. serde_json's own stream reads byte by byte, at a third of the speed.
struct Pieces<R> {
    source: R,
    buffer: Vec<u8>,
    at: usize,
    /// The least that is read at a time.
    piece_bytes: usize,
}

impl<R: Read> Pieces<R> {
    fn new(source: R, piece_bytes: usize) -> Self {
        Self { source, buffer: Vec::new(), at: 0, piece_bytes }
    }

    fn value<T: DeserializeOwned>(&mut self) -> Result<T, Flaw> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.at..]).into_iter();
            let value = values.next();
            let end = self.at + values.byte_offset();
            // serde_json takes a number that breaks off, such as `0.`, for a wrong one.
            let may_be_in_a_number = self.buffer.last().is_some_and(|byte| b".eE+-".contains(byte));
            match value {
                // A number at the very end may go on.
                Some(Ok(value)) if end < self.buffer.len() => {
                    self.at = end;
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() && !may_be_in_a_number => {
                    // Its line is counted from the start of the piece, and would mislead.
                    let message = error.to_string();
                    let problem = message.split(" at line ").next().unwrap_or_default();
                    return Err(Flaw::Malformed(clip(problem, 200)));
                }
                _ => self.refill()?,
            }
        }
    }

    /// Takes the next mark, which must be one of `expected`.
    fn mark(&mut self, expected: &[u8]) -> Result<u8, Flaw> {
        let found = self.peek()?;
        self.at += 1;
        if expected.contains(&found) {
            Ok(found)
        } else {
            Err(Flaw::Malformed(format!("`{}` is out of place", found.escape_ascii())))
        }
    }

    /// Enters an object or an array. Returns whether it holds anything.
    fn opens(&mut self, open: u8, close: u8) -> Result<bool, Flaw> {
        self.mark(&[open])?;
        let is_empty = self.peek()? == close;
        self.at += usize::from(is_empty);
        Ok(!is_empty)
    }

    fn peek(&mut self) -> Result<u8, Flaw> {
        loop {
            match self.buffer.get(self.at) {
                Some(byte) if byte.is_ascii_whitespace() => self.at += 1,
                Some(byte) => return Ok(*byte),
                None => self.refill()?,
            }
        }
    }

    fn refill(&mut self) -> Result<(), Flaw> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        if self.buffer.len() >= MOST_RECORD_BYTES {
            return Err(Flaw::Malformed("a step is larger than the limit of 64 MiB".to_owned()));
        }
        let wanted = self.buffer.len().max(self.piece_bytes) as u64;
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer).map_err(Flaw::Unreadable)?;
        if read == 0 { Err(Flaw::CutOff) } else { Ok(()) }
    }
}

/// The workers' side of a job. Our own checks are steps of the system, and other roles are left out.
pub fn export(receipt: &Receipt, steps: &[Step]) -> Value {
    let mut shown: Vec<Value> = Vec::new();
    for Step { event, attempt, .. } in steps.iter().filter(|step| ["worker", "checks"].contains(&&*step.role)) {
        let mut step = match event {
            Event::Prompt { text } => json!({"source": "user", "message": text}),
            Event::Check { command, on, detail, .. } => {
                json!({"source": "system", "message": format!("`{command}` on {on}: {detail}")})
            }
            Event::Compaction { digest, .. } => json!({"source": "system", "message": digest}),
            Event::Reply(reply) => {
                let by = attempt.checked_sub(1).and_then(|index| receipt.attempts.get(index));
                agent_step(reply, by.map(|attempt| &*attempt.worker))
            }
            Event::ToolResult { id, name, output, failed } => {
                if let Some(step) = shown.iter_mut().rfind(|step| step["source"] == "agent") {
                    let id = if id.is_empty() { add_own_call(step, name, output) } else { id.clone() };
                    push(&mut step["observation"]["results"], json!({"source_call_id": id, "content": output}));
                    if *failed {
                        push(&mut step["extra"]["failed_calls"], json!(id));
                    }
                }
                continue;
            }
        };
        step["step_id"] = json!(shown.len() + 1);
        shown.push(step);
    }
    let usage = &receipt.spend.usage;
    json!({
        "schema_version": "ATIF-v1.4",
        "session_id": receipt.id,
        "agent": {"name": "piecework", "version": env!("CARGO_PKG_VERSION")},
        "final_metrics": {
            "total_prompt_tokens": usage.prompt(),
            "total_cached_tokens": usage.cached,
            "total_completion_tokens": usage.output,
            "total_cost_usd": receipt.spend.cost_usd,
            "total_steps": shown.len(),
        },
        "steps": shown,
    })
}

fn agent_step(Reply { text, calls, usage, cost_usd, .. }: &Reply, worker: Option<&str>) -> Value {
    let shown = |call: &ToolCall| json!({"tool_call_id": call.id, "function_name": call.name, "arguments": call.object().unwrap_or_default()});
    json!({
        "source": "agent",
        "model_name": worker,
        "message": text,
        "tool_calls": Value::from_iter(calls.iter().map(shown)),
        "metrics": {
            "prompt_tokens": usage.prompt(),
            "cached_tokens": usage.cached,
            "completion_tokens": usage.output,
            "cost_usd": cost_usd,
        },
    })
}

/// For what we did in the name of a model that cannot call tools. Returns the call's id.
fn add_own_call(step: &mut Value, name: &str, output: &str) -> String {
    let id = format!("own-{}-{}", step["step_id"], step["tool_calls"].as_array().map_or(0, Vec::len));
    let path = output.strip_prefix("Wrote ").map(|path| path.trim_end_matches('.'));
    push(&mut step["tool_calls"], json!({"tool_call_id": id, "function_name": name, "arguments": {"path": path}}));
    id
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read_by(text: &[u8], piece_bytes: usize) -> (Vec<Event>, Result<(), Flaw>) {
        let mut events = Vec::new();
        let ending = read_steps(Pieces::new(text, piece_bytes), &mut |event| events.push(event));
        (events, ending)
    }

    #[test]
    fn a_piece_may_end_inside_a_number() {
        let text =
            br#"{"n": -1.5e+3, "steps": [{"source": "user", "message": "a", "metrics": {"cost_usd": -0.5E-2}}]}"#;
        for piece_bytes in 1..text.len() {
            let (events, ending) = read_by(text, piece_bytes);
            assert!(ending.is_ok(), "{piece_bytes}");
            assert_eq!(events, [Event::Prompt { text: "a".to_owned() }]);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_trajectory_gives_its_steps_and_one_that_is_cut_off_says_so(
            steps in prop::collection::vec((".{0,9}", -1e30..1e30f64), 0..5),
            piece_bytes in 1..300usize,
            cut in any::<prop::sample::Index>(),
        ) {
            let shown = steps.iter().map(|(text, cost)| json!({"source": "user", "message": text, "cost": cost}));
            let text = format!("{:#}", json!({"steps": Value::from_iter(shown)})).replace('\n', "\r\n");
            let expected = Vec::from_iter(steps.into_iter().map(|(text, _)| Event::Prompt { text }));

            let (events, ending) = read_by(text.as_bytes(), piece_bytes);
            prop_assert!(ending.is_ok() && events == expected);
            let (events, ending) = read_by(&text.as_bytes()[..cut.index(text.len())], piece_bytes);
            prop_assert!(matches!(ending, Err(Flaw::CutOff)) && expected.starts_with(&events));
        }
    }
}
