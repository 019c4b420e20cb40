//! What the user lets the automation specialist do: a command or an HTTP call, with typed arguments.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::output::pattern;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Action {
    /// What it does, for the model. Default: only its name says so.
    #[serde(default)]
    pub description: String,
    /// A program and its arguments, run outside the sandbox. `{name}` stands for a value. Give this or `url`.
    pub command: Option<Vec<String>>,
    /// An address to call. `{name}` in its path or query stands for a value. Give this or `command`.
    pub url: Option<String>,
    /// The HTTP method: GET, POST, PUT, PATCH or DELETE. Default: POST.
    pub method: Option<String>,
    /// HTTP headers, in which `{key}` stands for the key. Default: none.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The variable that holds a key, which is sent as a bearer token unless a header has `{key}`. Default: no key.
    pub key_env: Option<String>,
    /// Its values, each with a JSON type's name or a JSON Schema. One with a `default` may be left out. Default: none.
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Whether each call waits for your approval. Default: false.
    #[serde(default)]
    pub approve: bool,
    /// The longest that a call may take. Default: `1m`.
    #[serde(default = "a_minute", deserialize_with = "super::limits::duration")]
    #[schemars(with = "String")]
    pub timeout: Duration,
}

fn a_minute() -> Duration {
    Duration::from_mins(1)
}

impl Action {
    pub fn parameters(&self) -> Value {
        let schema = |kind: &Value| if kind.is_string() { json!({"type": kind}) } else { kind.clone() };
        let required =
            self.arguments.iter().filter(|(_, kind)| kind.get("default").is_none()).map(|(name, _)| name.as_str());
        json!({
            "type": "object",
            "properties": Value::from_iter(self.arguments.iter().map(|(name, kind)| (name, schema(kind)))),
            "required": Value::from_iter(required),
            "additionalProperties": false,
        })
    }

    /// `given` with the defaults, in the order of the config, so that one call has one spelling.
    pub fn complete(&self, given: &Map<String, Value>) -> Map<String, Value> {
        let value =
            |(name, kind): (&String, &Value)| Some((name.clone(), given.get(name).or(kind.get("default"))?.clone()));
        self.arguments.iter().filter_map(value).collect()
    }

    pub(super) fn take_texts(&mut self, names: &[&str]) {
        self.arguments = names.iter().map(|name| ((*name).to_owned(), json!("string"))).collect();
    }

    pub(super) fn validate(&self, name: &str) -> Result<()> {
        let wrong = |problem: &str, hint: &str| Err(Error::usage(format!("the action `{name}` {problem}")).hint(hint));
        let words = self.command.as_deref().unwrap_or_default();
        let is_a_tool = super::specialist::TOOLS.contains(&name) || name == "consult";
        let method = self.method.as_deref().unwrap_or("POST").to_uppercase();

        if is_a_tool || !pattern!(r"^[a-zA-Z][a-zA-Z0-9_-]{0,63}$").is_match(name) {
            wrong("cannot have that name", "Use up to 64 letters, digits and `_`, and no name of a built-in tool.")
        } else if words.is_empty() == self.url.is_none() {
            let hint = r#"For example: command = ["notify-send", "--", "{message}"]"#;
            wrong("needs either a `command` or a `url`", hint)
        } else if let Err(problem) = crate::schema::compile(&self.parameters()) {
            let hint = "Use string, integer, number, boolean, or a JSON Schema.";
            wrong(&format!("has an argument of no known type: {problem}"), hint)
        } else if let Some(unknown) = self.unknown_placeholder() {
            let hint = r#"Add it, as in arguments = { message = "string" }."#;
            wrong(&format!("uses `{{{unknown}}}`, which is none of its `arguments`"), hint)
        } else if self.runs_a_value(words) {
            let hint = r#"Pass it as a word of its own: ["sh", "-c", "echo \"$1\"", "sh", "{message}"]"#;
            wrong("would run a model's value as code", hint)
        } else if self.url.as_ref().is_some_and(|url| !pattern!(r"^https?://[^/{}]+(/|$)").is_match(url)) {
            let hint = "Values can stand in its path and its query.";
            wrong("needs a `url` that starts with http and has a fixed host", hint)
        } else if !["GET", "POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str()) {
            wrong("has an unknown `method`", "Use GET, POST, PUT, PATCH or DELETE.")
        } else {
            Ok(())
        }
    }

    fn unknown_placeholder(&self) -> Option<String> {
        let texts = self.command.iter().flatten().chain(&self.url);
        let places = texts.flat_map(|text| pattern!(r"(?:^|[^$%])\{([A-Za-z_]\w*)\}").captures_iter(text));
        places.map(|place| place[1].to_owned()).find(|name| !self.arguments.contains_key(name))
    }

    fn holds_a_value(&self, word: &str) -> bool {
        self.arguments.keys().any(|argument| word.contains(&format!("{{{argument}}}")))
    }

    fn runs_a_value(&self, words: &[String]) -> bool {
        let interpreter = pattern!(r"(^|/)((ba|da|z|k|fi|pw)?sh|python[\d.]*|node|perl|ruby|php|osascript)$");
        for (place, word) in words.iter().enumerate() {
            let rest = &words[place + 1..];
            // ssh hands all of its words to a shell.
            let reaches_ssh = crate::card::split(word).1 == "ssh" && words.iter().any(|word| self.holds_a_value(word));
            if reaches_ssh || interpreter.is_match(word) && self.has_a_value_in_its_script(rest) {
                return true;
            }
        }
        words.first().is_some_and(|program| self.holds_a_value(program))
    }

    /// After an option such as `-c`, an interpreter's first word that is no option is code.
    fn has_a_value_in_its_script(&self, words: &[String]) -> bool {
        let mut takes_code = false;
        let mut previous = "";
        for word in words {
            takes_code |= pattern!(r"^(-[a-zA-Z]*[cepr]|-[a-z]*c[a-z]*|--eval(=.*)?|-Command)$").is_match(word);
            if takes_code && self.holds_a_value(word) {
                return true;
            }
            let belongs_to_an_option = pattern!(r"^[-+][a-z]*[oOWXI]$").is_match(previous);
            if !word.starts_with(['-', '+']) && !belongs_to_an_option {
                return false;
            }
            previous = word;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(command: &str) -> bool {
        let words: Vec<_> = command.split(' ').collect();
        let action: Action = serde_json::from_value(json!({"command": words, "arguments": {"x": "string"}})).unwrap();
        action.validate("act").is_ok()
    }

    #[test]
    fn no_option_before_a_script_hides_a_value_in_it() {
        let refused = [
            "bash -e -c {x}",
            "bash -euo pipefail -c {x}",
            "sh -cx {x}",
            "sh -c -- {x}",
            "python3 -W ignore -u -c {x}",
            "node --eval={x}",
            "ssh box echo {x}",
        ];
        for command in refused {
            assert!(!is_accepted(command), "{command}");
        }
        for command in ["sh -c script sh {x}", "bash -e run.sh {x}", "python3 tool.py -c {x}", "python3 -m tool {x}"] {
            assert!(is_accepted(command), "{command}");
        }
    }
}
