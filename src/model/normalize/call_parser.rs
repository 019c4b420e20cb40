//! Parses tool calls in the text formats of common chat templates.

use std::borrow::Cow;

use regex::Regex;
use serde_json::{Map, Value};

use super::calls::find_tool;
use crate::model::ToolSpec;
use crate::output::pattern;

const NAME_KEYS: [&str; 3] = ["name", "tool", "tool_name"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];

/// A tool's name and its arguments.
pub type Call = (String, Value);

pub struct CallParser<'a> {
    pub rest: &'a str,
    pub tools: &'a [ToolSpec<'a>],
}

impl<'a> CallParser<'a> {
    /// Consumes one call or one list of calls, with the tags around it. The error says why that is not possible.
    pub fn parse_wrapped_calls(&mut self) -> Result<Vec<Call>, String> {
        self.skip_wrappers();
        let calls = self.parse_calls().ok_or_else(|| match serde_json::from_str::<Value>(self.rest) {
            Err(error) if self.rest.starts_with(['{', '[']) => format!("it is not valid JSON ({error})"),
            _ => "its format is incomplete or unknown".to_owned(),
        })?;
        self.skip_closers();
        Ok(calls)
    }

    /// Consumes a match of `regex`, which is anchored at the start, and returns its last group that matched.
    fn consume(&mut self, regex: &Regex) -> Option<&'a str> {
        let captures = regex.captures(self.rest)?;
        self.rest = &self.rest[captures[0].len()..];
        captures.iter().flatten().last().map(|group| group.as_str())
    }

    /// The tags, special tokens and fences before a call, or between its name and its arguments.
    fn skip_wrappers(&mut self) {
        self.consume(pattern!(
            r"(?x) ^(?: \s | <(?:[a-z]+[:|_]|｜DSML｜\ ?)?(?:tool_calls?|function_calls?|tool_use|calls)> | \[(?:TOOL_CALLS|TOOL_REQUEST|ARGS)\]
                | function<｜tool▁sep｜> | <\|start\|>assistant | <\|channel\|>[a-z]+ | <\|constrain\|>json | to= | json\b
                | <\|[a-z_]+\|> | <｜tool[a-z▁_]+｜> | ```[a-z_]* )*"
        ));
    }

    fn skip_closers(&mut self) {
        self.consume(pattern!(
            r"(?x) ^(?: [\s,;] | </(?:[a-z]+[:|_]|｜DSML｜\ ?)?(?:tool_calls?|function_calls?|tool_use|calls)> | \[END_TOOL_REQUEST\]
                | <\|(?:[a-z_]*end|call|eo[mt]_id)\|> | <｜tool[a-z▁_]+end｜> | ```(?:json)? )*"
        ));
    }

    fn parse_calls(&mut self) -> Option<Vec<Call>> {
        if self.rest.starts_with(['{', '[']) {
            let (value, rest) = parse_json(self.rest)?;
            let calls = convert_json_calls(&value)?;
            self.rest = rest;
            return Some(calls);
        }
        let element = pattern!(r#"^<(?:[a-z]+:|｜DSML｜ ?)?(?:function|invoke)(?:=| name=)["']?([\w.-]+)["']?>\s*"#);
        if let Some(name) = self.consume(element) {
            let arguments = self.parse_arguments(name)?;
            self.consume(pattern!(r"^\s*</(?:[a-z]+:|｜DSML｜ ?)?(?:function|invoke)>"))?;
            return Some(vec![(name.to_owned(), arguments)]);
        }
        let name = self.consume(pattern!(r"^[\w.-]+(?::\d+)?"))?;
        self.skip_wrappers();
        let has_arguments = self.rest.starts_with(['{', '<']);
        let arguments = self.parse_arguments(name).filter(|_| has_arguments)?;
        Some(vec![(name.to_owned(), arguments)])
    }

    /// A JSON object, or one element for each parameter.
    fn parse_arguments(&mut self, tool_name: &str) -> Option<Value> {
        if self.rest.starts_with('{') {
            let (arguments, rest) = parse_json(self.rest)?;
            self.rest = rest;
            return Some(arguments);
        }
        let tool = find_tool(self.tools, tool_name);
        let mut arguments = Map::new();
        while let Some((key, closing_tag)) = self.parse_parameter_tag() {
            let (raw_value, rest) = self.rest.split_once(&closing_tag)?;
            self.rest = rest;
            let is_string = tool.is_none_or(|tool| tool.parameters["properties"][key]["type"] == "string");
            if arguments.insert(key.to_owned(), convert_value(key, raw_value, is_string)).is_some() {
                return None;
            }
        }
        Some(arguments.into())
    }

    /// Returns the parameter's name, and the tag that ends its value.
    fn parse_parameter_tag(&mut self) -> Option<(&'a str, String)> {
        let named = pattern!(r#"^\s*<((?:[a-z]+:|｜DSML｜ ?)?parameter)(?:=| name=)["']?([\w-]+)["']?[^>]*>"#);
        if let Some(element) = named.captures(self.rest).map(|captures| captures[1].to_owned()) {
            return Some((self.consume(named)?, format!("</{element}>")));
        }
        if let Some(key) = self.consume(pattern!(r"^\s*<arg_key>([\w-]+)</arg_key>\s*<arg_value>")) {
            return Some((key, "</arg_value>".to_owned()));
        }
        self.consume(pattern!(r"^\s*<([\w-]+)>")).map(|key| (key, format!("</{key}>")))
    }
}

fn convert_value(key: &str, raw_value: &str, is_string: bool) -> Value {
    if !is_string && let Ok(value) = serde_json::from_str(&convert_python_token(raw_value.trim())) {
        return value;
    }
    if key == "path" {
        return raw_value.trim().into();
    }
    // Qwen's template puts a value on lines of its own.
    let Some(lines) = raw_value.strip_prefix('\n').or(raw_value.strip_prefix("\r\n")) else { return raw_value.into() };
    let lines = if lines.trim_end_matches(' ').ends_with('\n') { lines.trim_end_matches(' ') } else { lines };
    let value = lines.strip_suffix("\r\n").or(lines.strip_suffix('\n')).unwrap_or(lines);
    // The content of a file still ends with a line break.
    if key == "content" && !value.is_empty() && !value.ends_with('\n') { lines } else { value }.into()
}

/// The JSON array or object at the start of `text`, and the text after it.
pub fn parse_json(text: &str) -> Option<(Value, &str)> {
    if !text.starts_with(['{', '[']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    match values.next()? {
        Ok(value) => Some((value, &text[values.byte_offset()..])),
        Err(_) => parse_python_literal(text),
    }
}

/// Small models also write a call as a Python dictionary, in whole or in part.
fn parse_python_literal(text: &str) -> Option<(Value, &str)> {
    let token = pattern!(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|True|False|None|."#);
    let mut json = String::new();
    let mut depth = 0usize;
    for token in token.find_iter(text) {
        match token.as_str() {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        json += &convert_python_token(token.as_str());
        if depth == 0 {
            return Some((serde_json::from_str(&json).ok()?, &text[token.end()..]));
        }
    }
    None
}

fn convert_python_token(token: &str) -> Cow<'_, str> {
    let convert_escape = |found: &regex::Captures| match &found[0] {
        "\\'" => "'".to_owned(),
        "\"" => "\\\"".to_owned(),
        "\n" => "\\n".to_owned(),
        "\t" => "\\t".to_owned(),
        escape => escape.to_owned(),
    };
    match token {
        "True" => "true".into(),
        "False" => "false".into(),
        "None" => "null".into(),
        _ if token.len() > 1 && token.starts_with(['"', '\'']) => {
            let content = pattern!(r#"\\.|["\n\t]"#).replace_all(&token[1..token.len() - 1], convert_escape);
            format!("\"{content}\"").into()
        }
        _ => token.into(),
    }
}

/// One call or a list of them, bare or in the envelope of OpenAI chat.
pub fn convert_json_calls(value: &Value) -> Option<Vec<Call>> {
    let convert_call = |call: &Value| {
        let call = call.get("function").filter(|function| function.is_object()).unwrap_or(call);
        let name = NAME_KEYS.iter().find_map(|key| call[key].as_str())?;
        let arguments = ARGUMENT_KEYS.iter().find_map(|key| call.get(key))?;
        let is_definition = call.get("description").is_some() || arguments.get("properties").is_some();
        (!is_definition && (arguments.is_object() || arguments.is_string()))
            .then(|| (name.to_owned(), arguments.clone()))
    };
    match value.get("tool_calls").unwrap_or(value) {
        Value::Array(calls) if !calls.is_empty() => calls.iter().map(convert_call).collect(),
        call => Some(vec![convert_call(call)?]),
    }
}
