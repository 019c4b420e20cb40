//! The logs of Claude Code and Codex, which have a record on each line.

use std::io::{BufRead, Read};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Flaw, MOST_RECORD_BYTES, Summary, claude, codex};
use crate::transcript::{Event, Reply};

/// What the two kinds of log have in a line. All else is passed over unread.
#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    message: Option<claude::Message>,
    #[serde(rename = "isMeta")]
    is_meta: Option<bool>,
    payload: Option<codex::Payload>,
    subtype: Option<String>,
    timestamp: Option<Value>,
    shape: Option<Shape>,
}

#[derive(Deserialize)]
struct Shape {
    tools: Box<RawValue>,
}

pub fn read(
    mut reader: impl BufRead,
    summary: &mut Summary,
    take: &mut dyn FnMut(Timestamp, Event),
) -> Result<(), Flaw> {
    let mut joiner = Joiner { reply: None, now: Timestamp::UNIX_EPOCH, take };
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        reader.by_ref().take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut bytes).map_err(Flaw::Unreadable)?;
        if bytes.is_empty() {
            joiner.flush();
            return Ok(());
        }
        match crate::json_line::read_json(&bytes) {
            Ok(line) => take_line(line, summary, &mut joiner),
            Err(_) if bytes.len() == MOST_RECORD_BYTES => {
                reader.skip_until(b'\n').map_err(Flaw::Unreadable)?;
                summary.skipped += 1;
            }
            // JSON of another shape is a kind of line that we have no use for.
            Err(error) if error.is_data() || bytes.trim_ascii().is_empty() => {}
            Err(error) if error.is_eof() && !bytes.ends_with(b"\n") => {
                joiner.flush();
                return Err(Flaw::CutOff);
            }
            Err(_) => summary.skipped += 1,
        }
    }
}

fn take_line(line: Line, summary: &mut Summary, joiner: &mut Joiner) {
    if let Some(at) = line.timestamp.as_ref().and_then(|at| at.as_str()?.parse().ok()) {
        joiner.now = at;
    }
    match line {
        Line { kind, subtype, .. } if kind == "compacted" || subtype.as_deref() == Some("compact_boundary") => {
            joiner.push(Event::Compaction { keep_from: 0, digest: String::new() });
        }
        Line { shape: Some(Shape { tools }), .. }
        | Line { payload: Some(codex::Payload { tools: Some(tools), .. }), .. } => {
            summary.tool_bytes = summary.tool_bytes.max(Some(tools.get().len()));
        }
        Line { kind, payload: Some(payload), .. } => {
            summary.format = "Codex";
            if let Some(event) = codex::event(&kind, payload) {
                joiner.push(event);
            }
        }
        Line { message: Some(message), .. } if message.is_synthetic() => {}
        Line { kind, message: Some(message), is_meta, .. } if ["user", "assistant"].contains(&&*kind) => {
            summary.format = "Claude Code";
            for event in claude::events(&kind, message.content, is_meta == Some(true)) {
                joiner.push(event);
            }
        }
        _ => {}
    }
}

/// Logs have a line for each block of a reply, and a transcript has one event for all of them.
struct Joiner<'a> {
    reply: Option<(Timestamp, Reply)>,
    now: Timestamp,
    take: &'a mut dyn FnMut(Timestamp, Event),
}

impl Joiner<'_> {
    fn push(&mut self, event: Event) {
        // A log of nothing but replies must not fill the memory.
        if self.reply.as_ref().is_some_and(|(_, reply)| reply.text.len() > 1 << 20 || reply.calls.len() > 100) {
            self.flush();
        }
        match (event, &mut self.reply) {
            (Event::Reply(more), Some((at, reply))) => {
                *at = self.now;
                if !more.text.is_empty() {
                    reply.text.extend(["\n\n", &more.text]);
                }
                reply.calls.extend(more.calls);
            }
            (Event::Reply(reply), None) => self.reply = Some((self.now, reply)),
            (event, _) => {
                self.flush();
                (self.take)(self.now, event);
            }
        }
    }

    fn flush(&mut self) {
        if let Some((at, reply)) = self.reply.take() {
            (self.take)(at, Event::Reply(reply));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn turn(is_codex: bool, text: &str) -> [Value; 2] {
        if is_codex {
            let prompt = json!({"type": "message", "role": "user", "content": [{"text": format!("Do {text}")}]});
            let result = json!({"type": "function_call_output", "call_id": "c", "output": text});
            [prompt, result].map(|payload| json!({"type": "response_item", "payload": payload}))
        } else {
            let result = json!([{"type": "tool_result", "tool_use_id": "c", "content": text}]);
            [json!(format!("Do {text}")), result]
                .map(|content| json!({"type": "user", "message": {"content": content}}))
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn junk_and_torn_lines_cost_no_other_line_its_event(
            is_codex in any::<bool>(),
            turns in prop::collection::vec((".{0,20}", ".{0,20}", any::<prop::sample::Index>()), 1..6),
        ) {
            let mut log = Vec::new();
            let mut expected = Vec::new();
            for (text, junk, cut) in &turns {
                let [prompt, result] = turn(is_codex, text).map(|line| line.to_string());
                log.extend(&prompt.as_bytes()[..cut.index(prompt.len())]);
                log.extend(format!("\n{prompt}\r\n{junk}\n{result}\n").bytes());
                expected.push(Event::Prompt { text: format!("Do {text}") });
                expected.push(Event::ToolResult { id: "c".into(), name: String::new(), output: text.clone(), failed: false });
            }
            let mut events = Vec::new();
            prop_assert!(read(&log[..], &mut Summary::default(), &mut |_, event| events.push(event)).is_ok());
            prop_assert_eq!(events, expected);
        }
    }
}
