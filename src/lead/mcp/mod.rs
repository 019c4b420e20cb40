//! The MCP server: JSON-RPC, a message on each line.

mod brief;
mod tools;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{Lead, in_full};
use crate::error::Result;
use crate::home::variable;
use crate::job::Desk;
use crate::json_line::read_json;
use crate::redact::Secrets;
use crate::worker::WORKER_VARIABLE;
use crate::workspace::Folder;

/// The newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
/// omp drops what a server's instructions hold beyond this many UTF-16 units.
const OMP_INSTRUCTIONS: usize = 4000;

pub struct Server {
    /// How long a call waits for its job.
    patience: Duration,
    lead: Cell<Option<Lead>>,
    /// The ids of the calls whose answers the lead still wants.
    awaited: RefCell<HashSet<Value>>,
}

impl Server {
    pub fn new(patience: Duration) -> Self {
        Self { patience, lead: Cell::default(), awaited: RefCell::default() }
    }

    /// Answers each line as soon as it can, so that a long wait holds up no other call.
    pub async fn serve(
        &self,
        mut lines: UnboundedReceiver<Vec<u8>>,
        send: impl Fn(&Value) -> Result<()>,
    ) -> Result<()> {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(answer) = open.next() => Option::iter(&answer).try_for_each(&send)?,
                Some(line) = lines.recv() => open.push(self.answer_line(line)),
                else => return Ok(()),
            }
        }
    }

    async fn answer_line(&self, line: Vec<u8>) -> Option<Value> {
        match read_json(&line) {
            // Version 2025-03-26 has batches.
            Ok(Value::Array(batch)) if !batch.is_empty() => {
                let answers = join_all(batch.iter().map(|message| self.answer(message))).await;
                let answers: Vec<_> = answers.into_iter().flatten().collect();
                (!answers.is_empty()).then(|| answers.into())
            }
            Ok(message) => self.answer(&message).await,
            Err(_) if line.trim_ascii().is_empty() => None,
            Err(_) => Some(refusal(&Value::Null, PARSE_ERROR, "a line must be one JSON object")),
        }
    }

    async fn answer(&self, message: &Value) -> Option<Value> {
        let params = &message["params"];
        let Some(method) = message["method"].as_str() else {
            let is_a_response = message.get("result").or(message.get("error")).is_some();
            return (!is_a_response).then(|| refusal(&message["id"], INVALID_REQUEST, "a request needs a `method`"));
        };
        if method == "notifications/cancelled" {
            self.awaited.borrow_mut().remove(&params["requestId"]);
        }

        let id = message.get("id")?;
        let result = match method {
            "initialize" => self.initialize(params),
            "ping" => json!({}),
            "tools/list" => json!({"tools": tools::list(self.lead.get())}),
            "tools/call" => {
                let name = params["name"].as_str().unwrap_or_default();
                if !tools::exists(name) {
                    return Some(refusal(id, INVALID_PARAMS, &in_full(&tools::unknown(name))));
                }
                self.call_unless_cancelled(id, name, &params["arguments"]).await?
            }
            _ => return Some(refusal(id, UNKNOWN_METHOD, "there is no such method")),
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    /// A cancelled call only goes unanswered. Leads cancel on their own time-outs, and an `undo` must not stop halfway.
    async fn call_unless_cancelled(&self, id: &Value, name: &str, arguments: &Value) -> Option<Value> {
        self.awaited.borrow_mut().insert(id.clone());
        let outcome = self.call(name, arguments).await;
        self.awaited.borrow_mut().take(id)?;

        let is_error = outcome.is_err();
        let text = outcome.unwrap_or_else(|error| Secrets::from_environment(&[]).for_text().redact(&in_full(&error)));
        Some(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
    }

    fn initialize(&self, params: &Value) -> Value {
        self.lead.set(params["clientInfo"]["name"].as_str().and_then(Lead::named_in));
        let mut instructions = include_str!("../../../prompts/lead.md").trim().to_owned();
        if let Ok(Some(greeting)) = self.greeting(instructions.len() + 2) {
            instructions += &format!("\n\n{greeting}");
        }
        let version = VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version);
        json!({
            "protocolVersion": version.unwrap_or(VERSIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "piecework", "version": env!("CARGO_PKG_VERSION")},
            "instructions": instructions,
        })
    }

    /// For the leads that have no hook at the start of a conversation, and start us for each.
    fn greeting(&self, taken: usize) -> Result<Option<String>> {
        let (lead, room) = match self.lead.get() {
            _ if variable(WORKER_VARIABLE).is_some() => return Ok(None),
            Some(Lead::Omp) => (Lead::Omp, OMP_INSTRUCTIONS - taken),
            Some(lead @ (Lead::Dsh | Lead::Opencode)) => (lead, usize::MAX),
            _ => return Ok(None),
        };
        let desk = Desk::open_quietly()?;
        let folder = Folder::current()?;
        let handoff = desk.ledger.take_handoff(&folder.root, lead.name(), None)?;
        lead.greeting(&desk, &folder, handoff, room)
    }
}

fn refusal(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{mangled, mutated};

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_line_gets_a_result_an_error_or_nothing(line in prop_oneof![
            mangled(&[r#"[{"id": 1, "method": "ping"}, {"method": "notifications/cancelled", "params": {"requestId": 1}}]"#]),
            mutated(json!({"id": 1, "method": "tools/list", "params": {}})).prop_map(|message| message.to_string()),
        ]) {
            let answer = Server::new(Duration::ZERO).answer_line(line.into_bytes()).now_or_never().unwrap();
            for answer in answer.iter().flat_map(|answer| answer.as_array().map_or(std::slice::from_ref(answer), |all| all)) {
                prop_assert!(answer.get("id").is_some() && answer.get("result").is_some() != answer.get("error").is_some());
            }
        }
    }
}
