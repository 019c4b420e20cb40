//! Assembles the tool calls of OpenAI chat from their streamed fragments.
//!
//! Compatible servers repeat ids, change them between fragments, and send any index or none. So the name and the state
//! of the arguments decide, and the id and the index only select among the calls so far.

use serde_json::{Value, json};

use super::wire::{append, text};

pub fn add_fragment(calls: &mut Vec<Value>, fragment: &Value) {
    let function = &fragment["function"];
    let position = find_continued_call(calls, fragment).unwrap_or_else(|| {
        calls.push(json!({"index": fragment["index"], "id": "", "name": "", "arguments": ""}));
        calls.len() - 1
    });

    let call = &mut calls[position];
    if call["id"] == "" {
        append(&mut call["id"], &fragment["id"]);
    }
    if call["name"] != function["name"] {
        append(&mut call["name"], &function["name"]);
    }
    let arguments = match &function["arguments"] {
        object @ Value::Object(_) => &json!(object.to_string()),
        piece => piece,
    };
    let received = text(&call["arguments"]);
    if arguments == "{}" && is_complete_json(received) {
        // Some servers end each call with an empty object.
    } else if replaces_arguments(received, text(arguments)) || function["arguments"].is_object() {
        call["arguments"] = arguments.clone();
    } else {
        append(&mut call["arguments"], arguments);
    }
    if let Some(signature) = fragment.get("extra_content") {
        call["extra_content"] = signature.clone();
    }
}

/// Whether `piece` repeats all that has arrived, or follows an empty object that stood in for the arguments.
fn replaces_arguments(received: &str, piece: &str) -> bool {
    piece.starts_with('{') && (received == "{}" || piece.starts_with(received))
}

/// `None` where `fragment` starts a call.
fn find_continued_call(calls: &[Value], fragment: &Value) -> Option<usize> {
    let (id, index) = (text(&fragment["id"]), &fragment["index"]);
    let (name, piece) = (text(&fragment["function"]["name"]), text(&fragment["function"]["arguments"]));
    let has_id = |call: &Value| !id.is_empty() && call["id"] == id;
    let has_index = |call: &Value| !index.is_null() && call["index"] == *index;
    let position = (calls.iter().rposition(|call| has_id(call) && has_index(call)))
        .or_else(|| calls.iter().rposition(has_id))
        .or_else(|| calls.iter().rposition(has_index))
        .or(calls.len().checked_sub(1))?;

    let call = &calls[position];
    let received = text(&call["arguments"]);
    let is_other_index = !index.is_null() && !has_index(call);
    let is_other_id = !id.is_empty() && !has_id(call);
    // A piece that cannot start an object saves a parse of all that has arrived.
    let is_complete = || (piece.is_empty() || piece.trim_start().starts_with('{')) && is_complete_json(received);
    let is_continued = if name.is_empty() {
        // A call's name may come after its first fragment.
        !(is_other_index && (is_other_id || piece.starts_with('{')) && is_complete())
    } else if call["name"] == "" {
        !is_other_index
    } else if call["name"] != name {
        // A name may come in pieces.
        received.is_empty() && !is_other_index && !is_other_id
    } else if is_complete() {
        let is_repeated = piece.is_empty() && received == "{}" || replaces_arguments(received, piece);
        !is_other_index && !is_other_id && (is_repeated || fragment["function"]["arguments"] == parse_or_null(received))
    } else {
        // Only the rest of the arguments can follow their start.
        !is_other_index || !received.is_empty() && !piece.is_empty() && !piece.starts_with('{')
    };
    is_continued.then_some(position)
}

fn is_complete_json(text: &str) -> bool {
    text.ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

fn parse_or_null(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// How a server labels the fragments of its calls.
    #[derive(Debug, Clone, Copy)]
    enum Label {
        PerCall,
        FirstFragmentOnly,
        Constant,
        PerFragment,
        Missing,
    }

    impl Label {
        fn get_value(self, call_index: usize, fragment_index: usize, is_first: bool) -> Option<usize> {
            match self {
                Self::PerCall => Some(call_index),
                Self::FirstFragmentOnly => is_first.then_some(call_index),
                Self::Constant => Some(0),
                Self::PerFragment => Some(fragment_index),
                Self::Missing => None,
            }
        }
    }

    fn any_label() -> impl Strategy<Value = Label> {
        use Label::*;
        prop::sample::select(vec![PerCall, FirstFragmentOnly, Constant, PerFragment, Missing])
    }

    fn assemble_calls(fragments: &[Value]) -> Vec<[String; 2]> {
        let mut calls = Vec::new();
        fragments.iter().for_each(|fragment| add_fragment(&mut calls, fragment));
        calls.iter().map(|call| ["name", "arguments"].map(|key| text(&call[key]).to_owned())).collect()
    }

    #[test]
    fn interleaved_cumulative_and_repeated_fragments_give_each_call_once() {
        let create_fragment = |index: usize, name: &str, arguments: &str| json!({"index": index, "function": {"name": name, "arguments": arguments}});
        let fragments = [
            create_fragment(0, "re", ""),
            create_fragment(0, "ad", "{}"),
            create_fragment(1, "read", r#"{"path""#),
            create_fragment(0, "", r#"{"path":"#),
            create_fragment(1, "", r#"{"path": "b"}"#),
            create_fragment(0, "", r#""a"}"#),
            create_fragment(0, "read", r#"{"path":"a"}"#),
        ];
        assert_eq!(assemble_calls(&fragments), [["read", r#"{"path":"a"}"#], ["read", r#"{"path": "b"}"#]]);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn calls_are_assembled_under_any_labelling(
            calls in prop::collection::vec((prop::sample::select(vec!["read", "write"]), "[a-z} ]{0,9}"), 1..4),
            id_label in any_label(),
            index_label in any_label(),
            repeats_name: bool,
            piece_length in 1..30usize,
        ) {
            let mut expected = Vec::new();
            let mut fragments = Vec::new();
            for (call_index, (name, value)) in calls.iter().enumerate() {
                let arguments = json!({"index": call_index, "value": value}).to_string();
                let (first_piece, rest) = arguments.split_at(10);
                let pieces = [first_piece.as_bytes()].into_iter().chain(rest.as_bytes().chunks(piece_length));
                for (piece_index, piece) in pieces.enumerate() {
                    let is_first = piece_index == 0;
                    let [id, index] = [id_label, index_label].map(|label| label.get_value(call_index, fragments.len(), is_first));
                    let function = json!({"name": (is_first || repeats_name).then_some(name), "arguments": str::from_utf8(piece).unwrap()});
                    fragments.push(json!({"id": id.map(|id| format!("call_{id}")), "index": index, "function": function}));
                }
                expected.push([(*name).to_owned(), arguments]);
            }
            prop_assert_eq!(assemble_calls(&fragments), expected);
        }
    }
}
