//! The settings of a source and of a model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Profile;
use crate::cost::Price;
use crate::error::{Error, Result};

/// The fewest tokens of context that any work can be done in.
pub const MIN_CONTEXT_TOKENS: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Google,
    Ollama,
    Embedded,
    Claude,
    Codex,
    Acp,
}

impl Api {
    /// Whether it is another vendor's program, which calls its model and runs its tools itself.
    pub fn is_agent(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Acp)
    }
}

/// When a provider can hold an answer to a JSON Schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Schemas {
    Always,
    WithoutTools,
    Never,
}

/// Declares a table of optional settings that can be laid over another of its kind.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: Option<$kind>,)*
        }

        impl $name {
            pub(super) fn over(self, below: Self) -> Self {
                Self { $($field: self.$field.or(below.$field),)* }
            }
        }
    };
}
pub(super) use settings;

settings! {
    /// Somewhere that models answer.
    Source {
        /// The API or the agent's protocol that it speaks. Required for a new source.
        kind: Api,
        /// The API's address. Required for a new source, unless it is Ollama or an agent.
        base_url: String,
        /// A variable whose value, where it is set, replaces the built-in `base_url`. Default: the vendor's own, or none.
        base_url_env: String,
        /// The variable that holds its key, or `""` to take a built-in source's away. Default: no key.
        key_env: String,
        /// The header that carries the key. In `authorization` it follows `Bearer`. Default: the API's own.
        key_header: String,
        /// The `MODEL[:EFFORT]`s that the bare source stands for, cheapest first. Default: its `models`, by price.
        ladder: Vec<String>,
        /// For OpenAI chat: the name of the field that limits the reply. Default: `max_tokens`.
        max_tokens_field: String,
        /// For OpenAI chat: the dotted path of the field that takes the effort. Default: `reasoning_effort`.
        effort_field: String,
        /// For OpenAI chat: mark cache breakpoints for models whose names start with one of these. Default: none.
        cache_marks: Vec<String>,
        /// When it can enforce a JSON Schema. Default: `without-tools` for OpenAI chat and Ollama, or else `always`.
        schemas: Schemas,
        /// Further finish reasons by which it reports a normal end of a reply. Default: none.
        finish_reasons: Vec<String>,
        /// Whether a token count that is too low for the prompt means that the server has truncated it. Default: true.
        detect_truncation: bool,
        /// How many calls, or runs of an agent, it takes at once, over all jobs. Default: any number.
        concurrency: std::num::NonZeroU32,
        /// HTTP headers for every request. Each replaces ours of the same name. Default: none.
        headers: BTreeMap<String, String>,
        /// Fields that are merged into every request. Default: none.
        body: Map<String, Value>,
        /// The source whose models these are, with their prices. Default: none.
        priced_as: String,
        /// A factor for every price of its models, as a reseller or a discount needs. Default: 1.
        price_multiplier: f64,
        /// The names that its models have at the `priced_as` source. Default: the same names.
        aliases: BTreeMap<String, String>,
        /// For an agent: its program, and arguments of your own. Required for a new ACP agent.
        command: Vec<String>,
        /// For an agent: variables to set, in which `{key}` stands for the key. Default: none.
        env: BTreeMap<String, String>,
        /// For an agent: files or folders under `~/` that it may read and write. Default: its known login.
        logins: Vec<String>,
        /// For an agent: whether a subscription pays. Default: read from its settings.
        subscription: bool,
    }
}

impl Source {
    /// Variables are added to the built-in ones, where other keys replace theirs.
    pub(super) fn over_built_in(mut self, mut built_in: Self) -> Self {
        // As in the vendors' SDKs, an explicit URL takes precedence over the environment.
        built_in.base_url_env.take_if(|_| self.base_url.is_some());
        let mut env = built_in.env.take().unwrap_or_default();
        env.extend(self.env.take().unwrap_or_default());
        let mut source = Self { env: (!env.is_empty()).then_some(env), ..self.over(built_in) };
        source.key_env.take_if(|name| name.is_empty());
        source
    }

    pub(super) fn validate(&self, name: &str) -> Result<()> {
        let wrong = |problem: &str, hint: &str| Err(Error::usage(format!("the source `{name}` {problem}")).hint(hint));
        let Some(kind) = self.kind else {
            let hint = "Use one of: openai-chat, openai-responses, anthropic, google, ollama, claude, codex, acp.";
            return wrong("has no `kind`", hint);
        };
        let has_an_address = match &self.base_url {
            Some(url) => url.starts_with("http"),
            None => kind.is_agent() || matches!(kind, Api::Ollama | Api::Embedded),
        };
        let has_a_program = self.command.as_ref().map_or(kind != Api::Acp, |words| !words.is_empty());
        let has_agent_keys =
            self.command.is_some() || self.env.is_some() || self.logins.is_some() || self.subscription.is_some();
        let is_variable_name = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');

        if !has_an_address {
            wrong("needs a `base_url` that starts with http", "For example: base_url = \"http://127.0.0.1:8080/v1\"")
        } else if !self.key_env.iter().all(is_variable_name) {
            wrong("has a `key_env` that is no variable name", "Give the name of the variable, never the key itself.")
        } else if self.price_multiplier.is_some_and(|factor| !factor.is_finite() || factor < 0.0) {
            wrong("has a `price_multiplier` that is not 0 or more", "For a twentieth of the list price, write 0.05.")
        } else if !kind.is_agent() && has_agent_keys {
            wrong("is no agent", "Only agents have `command`, `env`, `logins` and `subscription`.")
        } else if !has_a_program {
            wrong("has no `command`", "Name the program and what makes it speak ACP: command = [\"agent\", \"--acp\"]")
        } else if self.logins.iter().flatten().any(|path| !path.starts_with("~/") || path.contains("..")) {
            wrong("has a login outside your home", "Write each like this: logins = [\"~/.agent/auth.json\"]")
        } else if kind.is_agent() && self.base_url.is_some() && Profile::of(name, self).url.is_none() {
            wrong("cannot be given a `base_url`", "Set its provider in the agent's own config, or with `env`.")
        } else {
            Ok(())
        }
    }
}

settings! {
    /// What is known of one model.
    ModelSpec {
        /// Its family, which tells who is independent of it. Default: read from its name.
        family: String,
        /// Its price, in dollars per million tokens. Default: unknown, or free for a local model.
        price: Price,
        /// How many tokens its context holds. Default: 128000, or 16384 for Ollama.
        context: u64,
        /// The most tokens in a reply. At most a quarter of the context is used. Default: 8192.
        max_output: u64,
        /// The efforts that it accepts. Any other is refused before the first call. Default: unknown, so any is sent.
        efforts: Vec<String>,
        /// Whether it calls tools. If not, it is shown the files and answers with whole files. Default: true.
        tools: bool,
        /// Fields that are merged into every request, after the source's. Default: none.
        body: Map<String, Value>,
        /// For the `local` source: where its files are. Required for a new model there.
        weights: Weights,
    }
}

impl ModelSpec {
    /// For putting models in order. An unknown price comes last.
    pub fn output_price(&self) -> f64 {
        self.price.as_ref().map_or(f64::MAX, |price| price.output)
    }

    pub(super) fn validate(&self, name: &str) -> Result<()> {
        if self.price.as_ref().is_some_and(|price| !price.is_valid()) {
            Err(Error::usage(format!("the price of `{name}` is not valid"))
                .hint("Rates are dollars per million tokens, 0 or more; `above` and `long` go together; a discount's `multiplier` is from 0 to 1."))
        } else if self.context.is_some_and(|context| context < MIN_CONTEXT_TOKENS) || self.max_output == Some(0) {
            Err(Error::usage(format!("`{name}` has no room to work in"))
                .hint("`context` and `max_output` are numbers of tokens, such as 32768."))
        } else {
            Ok(())
        }
    }
}

/// Where an embedded model's files are.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    /// The repository at Hugging Face, as `OWNER/NAME`. Required.
    pub repository: String,
    /// The commit to download. Required.
    pub commit: String,
    /// The SHA-256 of `config.json`, `tokenizer.json` and `model.safetensors`, by name. Required.
    pub sha256: BTreeMap<String, String>,
}
