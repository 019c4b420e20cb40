//! Finds the tool calls that a server has left in a reply's text, and tells them from examples.
//!
//! A call starts at a marker such as `<tool_call>`, or as JSON at the start of a line. It is an example if the line
//! before it says so, or if it is quoted and that line does not announce it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::call_parser::{Call, CallParser, convert_json_calls, parse_json};
use super::calls::find_tool;
use super::quoting::QuoteIndex;
use crate::model::ToolSpec;
use crate::model::quirks::QUIRKS;
use crate::output::pattern;

/// How much of the text before a call, and of the call itself, is read to classify it.
const EXCERPT_BYTES: usize = 160;
const JSON_CALL_START: &str =
    r#"(?m:^)(?:\[\s{0,20})?\{\s{0,20}["'](?:name|tool|tool_name|tool_calls|function|type)["'] ?:"#;

static CALL_START: LazyLock<Regex> = LazyLock::new(|| {
    let markers = QUIRKS.reply_text.call_markers.join("|");
    Regex::new(&format!("{markers}|{JSON_CALL_START}")).expect("built-in patterns are valid")
});

#[derive(Debug, PartialEq)]
pub enum TextCalls {
    None,
    Parsed {
        calls: Vec<Call>,
        prose: String,
    },
    /// The reply attempts a call, which cannot be run for this reason.
    Malformed(String),
    /// The reply contains a call that may be an example.
    Ambiguous,
}

pub fn find_text_calls(text: &str, tools: &[ToolSpec]) -> TextCalls {
    if !text.contains(['<', '{', '[', '(']) {
        return TextCalls::None;
    }
    // MiniMax M3 writes this token before each tag.
    let text = text.replace("]<]minimax[>[", "");
    let text = text.trim();
    // A code block that starts the reply is the model's way to format the call, and not a quotation.
    let unfenced =
        text.strip_prefix("```").and_then(|rest| rest.split_once('\n')).map_or(text, |(_, rest)| rest.trim_start());
    let text = if CALL_START.find(unfenced).is_some_and(|start| start.start() == 0) { unfenced } else { text };

    // A structured answer can quote anything in its strings.
    if let Some((value, rest)) = parse_json(unfenced)
        && matches!(rest.trim(), "" | "```")
        && !starts_with_call(unfenced, tools)
    {
        let resembles_call = convert_json_calls(&value).is_some() || is_bare_arguments(&value, tools);
        return if resembles_call { TextCalls::Ambiguous } else { TextCalls::None };
    }
    match extract_calls(text, tools) {
        Ok((calls, _)) if calls.is_empty() => classify_remaining_forms(text, unfenced, tools),
        Ok((calls, prose)) => TextCalls::Parsed { calls, prose },
        Err(cause) => TextCalls::Malformed(cause),
    }
}

/// Returns the calls that are no examples, and the prose around them.
fn extract_calls(text: &str, tools: &[ToolSpec]) -> Result<(Vec<Call>, String), String> {
    let quotes = QuoteIndex::new(text);
    let mut calls = Vec::new();
    let mut prose = Vec::new();
    // The end of the latest call.
    let mut position = 0;
    let mut example_end = 0;
    for start in CALL_START.find_iter(text).map(|start| start.start()) {
        if start < position.max(example_end) || !starts_with_call(&text[start..], tools) {
            continue;
        }
        let fence_start = find_opening_fence(&text[position..start]).map(|offset| position + offset);
        let preceding = &text[position..fence_start.unwrap_or(start)];
        let mut parser = CallParser { rest: &text[start..], tools };
        if start > position {
            let introduction = get_last_line(preceding).to_lowercase();
            let is_announced = fence_start.is_some() && QUIRKS.reply_text.call_introduction.is_match(&introduction);
            if quotes.is_quoted(start) && !is_announced {
                continue;
            }
            if quotes.is_set_off(start) || QUIRKS.reply_text.example_introduction.is_match(&introduction) {
                // The markers inside an example start no call either.
                example_end = text.len() - parser.parse_wrapped_calls().map_or(0, |_| parser.rest.len());
                continue;
            }
        }
        // Further calls may follow on the same line.
        while starts_with_call(parser.rest, tools) {
            calls.extend(parser.parse_wrapped_calls()?);
        }
        prose.push(preceding.trim());
        position = text.len() - parser.rest.len();
    }
    prose.push(text[position..].trim());
    prose.retain(|part| !part.is_empty());
    let prose = prose.join("\n\n");
    if !calls.is_empty() && prose.contains("</parameter>") {
        return Err("a value contains the tag that ends it".to_owned());
    }
    Ok((calls, prose))
}

/// Whether `text` starts with an attempted call, as opposed to other JSON or a marker that is a word in a sentence.
fn starts_with_call(text: &str, tools: &[ToolSpec]) -> bool {
    let excerpt = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    let Some(marker) = CALL_START.find(excerpt).filter(|marker| marker.start() == 0) else { return false };
    if marker.as_str().ends_with(':') {
        // A tool's definition has the same keys as its call, and a description.
        return has_json_call(excerpt, tools) && !excerpt.contains("\"description\"");
    }
    let payload = excerpt[marker.end()..].trim_start();
    let first_word = payload.split(|character: char| !character.is_alphanumeric() && character != '_').next();
    !marker.as_str().ends_with(['>', ']'])
        || payload.is_empty()
        || payload.starts_with(['{', '[', '<', '`'])
        || first_word.is_some_and(|word| find_tool(tools, word).is_some())
        || pattern!(r"^[\w.:-]+\s*[<{(\[]").is_match(payload)
}

/// The offset of the last line of `text`, if that opens a code block.
fn find_opening_fence(text: &str) -> Option<usize> {
    let line = get_last_line(text);
    line.starts_with("```").then(|| text.trim_end().len() - line.len())
}

/// The end of the last line that is not blank.
fn get_last_line(text: &str) -> &str {
    let text = text.trim_end();
    text[text.ceil_char_boundary(text.len().saturating_sub(EXCERPT_BYTES))..].rsplit('\n').next().unwrap_or_default()
}

fn has_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let call = pattern!(
        r#"["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']([\w.-]+)["']\s*,\s*["'](?:arguments|parameters|args|input|action_input)["']"#
    );
    call.captures_iter(text).any(|name| find_tool(tools, &name[1]).is_some())
}

/// Whether `value` is the arguments of a tool with no name, or an object with a tool's name as its only key.
fn is_bare_arguments(value: &Value, tools: &[ToolSpec]) -> bool {
    let Some(fields) = value.as_object().filter(|fields| !fields.is_empty()) else { return false };
    tools.iter().any(|tool| {
        let is_named = fields.len() == 1 && fields.get(tool.name).is_some_and(Value::is_object);
        is_named || fields.keys().all(|key| tool.parameters["properties"].get(key).is_some())
    })
}

/// For a reply with no call that can be run: one in a format that is not parsed, an example, or none.
fn classify_remaining_forms(text: &str, unfenced: &str, tools: &[ToolSpec]) -> TextCalls {
    let other_form = pattern!(
        r#"(?m)^(?:\[?([\w-]+)\((?:\w+ ?=|["'{])|<([\w-]+)(?:>\s*<\w+>| \w+=")|Action: ?([\w-]+)|([\w-]+):?\s*\{\s*")"#
    );
    let names_tool =
        |form: &regex::Captures| form.iter().skip(1).flatten().any(|name| find_tool(tools, name.as_str()).is_some());
    let other_form = other_form.captures_iter(unfenced).find(names_tool).and_then(|form| form.get(0));
    let has_json_call = has_json_call(text, tools);
    let has_tagged_call = CALL_START.is_match(text) && (text.contains("</parameter>") || text.contains("<arg_key>"));
    let ending = text.trim_end_matches('`').trim_end();
    let ends_with_call = has_json_call && ending.ends_with(['}', ']'])
        || text.ends_with("</function>")
        || text.ends_with("</tool_call>");

    if other_form.is_some_and(|form| form.start() == 0)
        || ends_with_call && !QUIRKS.reply_text.example_introduction.is_match(&text.to_lowercase())
    {
        TextCalls::Malformed("it is written as text".to_owned())
    } else if has_json_call || has_tagged_call || other_form.is_some() {
        TextCalls::Ambiguous
    } else {
        TextCalls::None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fuzz::mangled;

    const READ_FORMS: [&str; 18] = [
        r#"{"name": "read", "arguments": {"path": "a.py", "limit": 5}}"#,
        "```json\n{\"name\": \"read\", \"parameters\": {\"path\": \"a.py\", \"limit\": 5}}\n```",
        "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a.py\", \"limit\": 5}}\n</tool_call>",
        "```xml\n<tool_call>{\"name\": \"read\", \"arguments\": {\"path\": \"a.py\", \"limit\": 5}}</tool_call>\n```",
        "<function=read>\n<parameter=path>\na.py\n</parameter>\n<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>",
        r#"<function=read>{"path": "a.py", "limit": 5}</function>"#,
        "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.py</arg_value><arg_key>limit</arg_key><arg_value>5</arg_value></tool_call>",
        r#"<minimax:tool_call><invoke name="read"><parameter name="path">a.py</parameter><parameter name="limit">5</parameter></invoke></minimax:tool_call>"#,
        r#"]<]minimax[>[<tool_call>]<]minimax[>[<invoke name="read">]<]minimax[>[<path>a.py]<]minimax[>[</path><limit>5</limit></invoke></tool_call>"#,
        r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{"path": "a.py", "limit": 5}<|tool_call_end|><|tool_calls_section_end|>"#,
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{\"path\": \"a.py\", \"limit\": 5}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        r#"<｜DSML｜tool_calls><｜DSML｜invoke name="read"><｜DSML｜parameter name="path" string="true">a.py</｜DSML｜parameter><｜DSML｜parameter name="limit" string="false">5</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>"#,
        r#"[TOOL_CALLS]read[ARGS]{"path": "a.py", "limit": 5}"#,
        r#"[TOOL_CALLS][{"name": "read", "arguments": {"path": "a.py", "limit": 5}}]"#,
        r#"<|python_tag|>{"name": "read", "parameters": {"path": "a.py", "limit": 5}}<|eom_id|>"#,
        r#"<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a.py", "limit": 5}<|call|>"#,
        r#"[TOOL_REQUEST]{"name": "read", "arguments": {"path": "a.py", "limit": 5}}[END_TOOL_REQUEST]"#,
        "{'name': 'read', 'arguments': {'path': 'a.py', 'limit': 5}}",
    ];

    fn create_tools() -> [ToolSpec<'static>; 2] {
        let create_tool =
            |name, properties| ToolSpec { name, description: "", parameters: json!({"properties": properties}) };
        [
            create_tool("read", json!({"path": {"type": "string"}, "limit": {"type": "integer"}})),
            create_tool("write", json!({"content": {"type": "string"}})),
        ]
    }

    fn find_calls(text: &str) -> TextCalls {
        find_text_calls(text, &create_tools())
    }

    #[test]
    fn a_call_is_parsed_in_the_format_of_each_template() {
        for form in READ_FORMS {
            for (text, count, expected_prose) in
                [(form.to_owned(), 1, ""), (format!("{form}\nThen I fix it."), 1, "Then I fix it.")]
            {
                let TextCalls::Parsed { calls, prose } = find_calls(&text) else {
                    panic!("{text}: {:?}", find_calls(&text))
                };
                assert_eq!((calls.len(), &*prose), (count, expected_prose), "{text}");
                assert_eq!(find_tool(&create_tools(), &calls[0].0).unwrap().name, "read");
                assert_eq!(calls[0].1, json!({"path": "a.py", "limit": 5}), "{text}");
            }
        }
    }

    #[test]
    fn several_calls_are_parsed_with_the_prose_around_them() {
        let text = format!("First:\n{}\nSecond:\n{}{}", READ_FORMS[2], READ_FORMS[4], READ_FORMS[6]);
        let TextCalls::Parsed { calls, prose } = find_calls(&text) else { panic!("{text}") };
        assert_eq!((calls.len(), &*prose), (3, "First:\n\nSecond:"));
    }

    #[test]
    fn json_on_lines_of_its_own_is_a_call_even_with_python_s_literals() {
        let text = format!(
            "### Plan\n\n{}\n\n{{\n  \"name\": \"write\",\n  \"arguments\": {{\"content\": \"True\", \"all\": True}}\n}}\nOK.",
            READ_FORMS[0]
        );
        let TextCalls::Parsed { calls, prose } = find_calls(&text) else { panic!("{text}") };
        assert_eq!((&calls[1].1, &*prose), (&json!({"content": "True", "all": true}), "### Plan\n\nOK."));
    }

    #[test]
    fn calls_are_parsed_on_one_line_and_in_an_announced_code_block() {
        let text = format!(
            "I'll read it:\n\n```json\n{0} {0}\n```\n\nThen I will read it again.\n```\n{0}\n```",
            READ_FORMS[0]
        );
        let TextCalls::Parsed { calls, prose } = find_calls(&text) else { panic!("{text}") };
        assert_eq!((calls.len(), &*prose), (3, "I'll read it:\n\nThen I will read it again."));
    }

    #[test]
    fn the_quotes_and_line_breaks_in_a_python_string_are_kept() {
        let text = "{'name': 'write', 'arguments': {'content': 'it\\'s \"None\"}\n\\\\'}}";
        let calls = vec![("write".to_owned(), json!({"content": "it's \"None\"}\n\\"}))];
        assert_eq!(find_calls(text), TextCalls::Parsed { calls, prose: String::new() });
    }

    #[test]
    fn indented_and_crlf_values_keep_only_their_own_whitespace() {
        let text = "<function=write>\r\n<parameter=path>\r\n  a.py\r\n  </parameter>\r\n<parameter=content>\r\n x\r\n  </parameter></function>";
        let calls = vec![("write".to_owned(), json!({"path": "a.py", "content": " x\r\n"}))];
        assert_eq!(find_calls(text), TextCalls::Parsed { calls, prose: String::new() });
    }

    #[test]
    fn a_call_that_cannot_be_run_is_malformed() {
        for text in [
            r#"<tool_call>{"name": "read", "arguments": {"path": "a.py"</tool_call>"#,
            r#"{"name": "read", "arguments": {"path": a.py}}"#,
            "So:\n```json\n{\"name\": \"read\", \"arguments\": {}}\n```",
            "<function=write>\n<parameter=content>\nx = 1\n",
            "<function=write><parameter=content>a</parameter></function>b</parameter></function>",
            "<|tool_call>call:read{path:<|\"|>a.py<|\"|>}<tool_call|>",
            r#"read(path="a.py")"#,
            "Action: read\nAction Input: {\"path\": \"a.py\"}",
            "read\n{\"path\": \"a.py\"}",
            r#"<read path="a.py" />"#,
            "<read>\n<path>a.py</path>\n</read>",
            "I will look.\n<tool_call>",
        ] {
            assert!(matches!(find_calls(text), TextCalls::Malformed(_)), "{text}: {:?}", find_calls(text));
        }
    }

    #[test]
    fn a_quoted_call_is_never_run() {
        for text in [
            format!("A call looks like this:\n```\n{}\n```\nNothing else is needed.", READ_FORMS[2]),
            format!("It sends `{}` to the server.", READ_FORMS[0]),
            format!("The README has this:\n\n> <tool_call>{}</tool_call>\n\nIt looks unsafe.", READ_FORMS[0]),
            format!("I did not run the following.\n{}", READ_FORMS[0]),
            format!("For example:\n{}", READ_FORMS[2]),
            r#"{"name": "get_weather", "arguments": {}}"#.to_owned(),
            r#"{"path": "a.py"}"#.to_owned(),
        ] {
            assert_eq!(find_calls(&text), TextCalls::Ambiguous, "{text}");
        }
        for text in [
            "The parser now accepts `<tool_call>` and `[TOOL_CALLS]`.",
            "The <tool_call> tag is now optional.",
            r#"{"verdict": "complete", "reason": "It parses <tool_call>{} too."}"#,
            r#"{"name": "Ada", "age": 36}"#,
            "read(path) returns the text.",
            "It prints <function add at 0x7f>.",
            "The manifest is now:\n{\"name\": \"read\", \"version\": \"1.0\"}",
        ] {
            assert_eq!(find_calls(text), TextCalls::None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_damaged_call_gives_named_calls_or_none(text in mangled(&READ_FORMS)) {
            if let TextCalls::Parsed { calls, .. } = find_calls(&text) {
                prop_assert!(!calls.is_empty());
            }
        }

        #[test]
        fn the_content_of_a_file_is_parsed_unchanged(content in "([a-z函{}<>\"`= ]{1,12}\n){1,6}") {
            let expected = TextCalls::Parsed { calls: vec![("write".to_owned(), json!({"content": content}))], prose: String::new() };
            let xml = format!("<function=write>\n<parameter=content>\n{content}</parameter>\n</function>");
            prop_assert_eq!(&find_calls(&xml), &expected);
            let json = json!({"name": "write", "arguments": {"content": content}});
            prop_assert_eq!(find_calls(&format!("<tool_call>{json}</tool_call>")), expected);
        }
    }
}
