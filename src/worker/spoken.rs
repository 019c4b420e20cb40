//! Tools for a model that cannot call any: each of its replies is a call or the answer, in JSON that a schema enforces.

use serde_json::{Value, json};

use super::answer::find_json;
use super::{Post, Session};
use crate::model::{Failure, Model, Request, ToolSpec};
use crate::output::list;
use crate::prompt::fill;
use crate::transcript::{Event, Reply, ToolCall, Use, uses};

const MOST_FORCED_CALLS: usize = 3;

/// For the system prompt: a line for each tool.
pub fn lines(tools: &[ToolSpec]) -> String {
    let line = |tool: &ToolSpec| {
        let names = tool.parameters["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        format!("- {}({}): {}", tool.name, list(names), tool.description)
    };
    Vec::from_iter(tools.iter().map(line)).join("\n")
}

/// Asks as if the model could call the request's tools.
pub async fn ask(model: &Model, session: &Session<'_>, request: Request<'_>, post: Post<'_>) -> Result<Reply, Failure> {
    let retold: Vec<_> = request.events.iter().map(|event| retold(event)).collect();
    let plain = Request { events: &Vec::from_iter(&retold), tools: &[], ..request };
    if request.tools.is_empty() {
        return session.ask(model, &plain).await;
    }

    let uses = uses(&session.events);
    let any_text = json!({"type": "string"});
    let answer = request.schema.unwrap_or(&any_text);
    let schema = if post.must_look && uses.iter().all(|used| used.failed) && uses.len() < MOST_FORCED_CALLS {
        schema(request.tools.iter().filter(|tool| post.first_tool.is_none_or(|first| first == tool.name)), None)
    } else if matches!(session.events.last(), Some(Event::ToolResult { .. })) && ends_in_a_repeat(&uses) {
        // A small model that has its result goes on asking for it, unless only the answer is left to it.
        schema(std::iter::empty(), Some(answer))
    } else {
        schema(request.tools.iter(), Some(answer))
    };

    let tools = fill(include_str!("../../prompts/spoken-tools.md"), &[("tools", &lines(request.tools))]);
    let system = format!("{}\n\n{tools}", request.system);
    session.ask(model, &Request { system: &system, schema: Some(&schema), ..plain }).await.map(understood)
}

fn ends_in_a_repeat(uses: &[Use]) -> bool {
    let Some((last, earlier)) = uses.split_last() else { return false };
    earlier.iter().any(|used| used.output == last.output && used.call.arguments == last.call.arguments)
}

/// Without `answer`, only a call will do.
fn schema<'a>(tools: impl Iterator<Item = &'a ToolSpec<'a>>, answer: Option<&Value>) -> Value {
    let object = |properties: Value| {
        let required = Value::from_iter(properties.as_object().into_iter().flat_map(|keys| keys.keys().cloned()));
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let calls = tools.map(|tool| object(json!({"tool": {"const": tool.name}, "arguments": tool.parameters})));
    json!({"anyOf": Value::from_iter(calls.chain(answer.map(|answer| object(json!({"answer": answer})))))})
}

/// A result as such a model can take it.
fn retold(event: &Event) -> Event {
    match event {
        Event::ToolResult { name, output, failed, .. } => {
            let next = if *failed { "" } else { "\n\nIf that is all that the task needs, give your answer." };
            Event::Prompt { text: format!("The result of {name}:\n{output}{next}") }
        }
        other => other.clone(),
    }
}

/// The call that a text holds, whether or not there is such a tool.
pub fn call_in(text: &str) -> Option<ToolCall> {
    let mut found = find_json(text)?;
    let name = found.get("tool")?.as_str()?.to_owned();
    let arguments = found.get_mut("arguments").map_or(json!({}), Value::take);
    Some(crate::logs::call(format!("text-{:08x}", fastrand::u32(..)), name, arguments))
}

/// A reply in neither form is the answer as it stands.
fn understood(reply: Reply) -> Reply {
    if let Some(call) = call_in(&reply.text) {
        return Reply { text: String::new(), calls: vec![call], ..reply };
    }
    let Some(Value::Object(found)) = find_json(&reply.text) else { return reply };
    match found.get("answer").filter(|_| found.len() == 1) {
        Some(Value::String(answer)) => Reply { text: answer.clone(), ..reply },
        Some(answer) => Reply { text: answer.to_string(), ..reply },
        None => reply,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_text_comes_through_as_an_answer_or_an_argument(text in mangled(&["Use {\"tool\": \"sql\"}\n```json\n[1]\n```"])) {
            let understand = |said: Value| understood(Reply { text: said.to_string(), ..Reply::default() });
            prop_assert_eq!(&understand(json!({"answer": text})).text, &text);
            let reply = understand(json!({"tool": "sql", "arguments": {"query": text}}));
            prop_assert_eq!(&reply.calls[0].object().unwrap()["query"], &text);

            let reply = understood(Reply { text, ..Reply::default() });
            prop_assert!(reply.calls.is_empty() || reply.text.is_empty());
        }
    }
}
