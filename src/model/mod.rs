//! Model APIs and the embedded model, behind one metered call.

mod anthropic;
mod call;
mod chat;
mod chat_calls;
mod embedded;
mod endpoint;
mod failure;
mod google;
mod history;
mod http;
mod learned;
mod normalize;
mod ollama;
mod provider_error;
mod quirks;
mod responses;
mod retry;
mod sharing;
mod stream;
mod truncation;
mod wire;

use std::cell::OnceCell;

use serde_json::Value;

pub use self::anthropic::read_usage as read_anthropic_usage;
use self::endpoint::BaseUrl;
pub use self::endpoint::describe_gateway;
pub use self::failure::{Failure, Scope};
pub use self::http::{builder, causes, client, read_bytes, read_up_to};
use self::learned::LearnedBehavior;
pub use self::normalize::strip_reasoning;
pub use self::ollama::{installed_models, list_models, pull, runs_in_the_cloud};
use self::wire::Wire;
pub use self::wire::merge;
use crate::config::{Api, Catalog, Lineage, ModelSpec, Schemas, Source, WorkerSpec};
use crate::error::{Error, Result};
use crate::home::{Home, variable};
use crate::output::list;
use crate::transcript::Event;

pub struct Model {
    /// `SOURCE:MODEL[:EFFORT]`
    pub name: String,
    pub api: Api,
    pub spec: ModelSpec,
    pub source: Source,
    pub lineage: Lineage,
    pub has_built_in_price: bool,
    /// The provider's name for the model.
    pub id: String,
    /// As the API names it.
    pub effort: Option<String>,
    pub key: Option<String>,
    base_url: BaseUrl,
    home: Home,
    client: OnceCell<reqwest::Client>,
    loaded: embedded::Loaded,
    learned: LearnedBehavior,
}

pub struct ToolSpec<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: Value,
}

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    /// Prompts, replies and tool results, in order.
    pub events: &'a [&'a Event],
    pub tools: &'a [ToolSpec<'a>],
    /// What the final answer must fit. It is passed on only where the provider can enforce it.
    pub schema: Option<&'a Value>,
    /// It is left out for a model that has refused one.
    pub temperature: Option<f64>,
    /// A cautious estimate of the whole prompt.
    pub tokens: u64,
    /// For the embedded model: 0 asks for the likeliest reply, and each other number for a different sample.
    pub variation: u64,
}

impl Model {
    /// `worker` names a model. Nothing is contacted or loaded yet.
    pub fn new(worker: &WorkerSpec, catalog: &Catalog, home: &Home) -> Result<Self> {
        let source = catalog.sources[&worker.source].clone();
        let api = source.kind.expect("the catalog has checked every source");
        let id = worker.model.clone().unwrap_or_default();
        let mut spec = catalog.model(&worker.source, &id);
        if api == Api::Embedded && spec.weights.is_none() {
            return Err(Error::usage(format!("there is no embedded model `{id}`"))
                .hint("Use `local`, or `local:smollm2-360m`."));
        }
        if api == Api::Embedded || api == Api::Ollama && !ollama::runs_in_the_cloud(&id) {
            spec.price.get_or_insert_default();
        }
        Ok(Self {
            name: worker.to_string(),
            lineage: catalog.lineage(&worker.to_string()),
            has_built_in_price: catalog.has_built_in_price(&worker.source, &id),
            effort: resolve_effort(worker, api, &spec)?,
            base_url: BaseUrl::resolve(&source)?,
            key: key(&source, &worker.source)?,
            home: home.clone(),
            client: OnceCell::new(),
            loaded: embedded::Loaded::default(),
            learned: LearnedBehavior::default(),
            api,
            spec,
            source,
            id,
        })
    }

    pub fn context(&self) -> u64 {
        // Ollama sets memory aside for the whole context.
        let default_tokens = if self.api == Api::Ollama { 16_384 } else { 128_000 };
        self.learned.context_tokens.get().or(self.spec.context).unwrap_or(default_tokens)
    }

    pub fn max_output(&self) -> u64 {
        self.learned.max_output_tokens.get().or(self.spec.max_output).unwrap_or(8192).min(self.context() / 4)
    }

    /// The most tokens that a prompt may have.
    pub fn prompt_room(&self) -> u64 {
        (self.context() - self.max_output()).min(self.learned.max_prompt_tokens.get().unwrap_or(u64::MAX))
    }

    /// Keeps later prompts well below `rejected_tokens`, the estimated size of one that did not fit.
    pub fn limit_prompt(&self, rejected_tokens: u64) {
        self.learned.max_prompt_tokens.set(Some(rejected_tokens * 3 / 4));
    }

    /// For a prompt that compaction cannot make fit.
    pub fn create_overflow_error(&self) -> Error {
        let cause = self.learned.overflow_cause.borrow().as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let (name, context) = (&self.name, self.context());
        Error::fault(format!("the task does not fit the context of {name}, which is set to {context} tokens{cause}")).hint(
            "Shorten the task, name fewer files, or give the server a larger context and set the model's `context` to it.",
        )
    }

    /// The host and the variable that names it, where the environment has redirected the source.
    pub fn describe_gateway(&self) -> Option<String> {
        describe_gateway(self.base_url.variable.as_ref()?)
    }

    pub fn calls_tools(&self) -> bool {
        self.api != Api::Embedded && self.spec.tools.unwrap_or(true) && !self.learned.rejects_tools.get()
    }

    /// Whether the provider can hold an answer to a schema.
    pub fn takes_schema(&self, with_tools: bool) -> bool {
        // Servers that enforce a schema by a grammar leave the model no way to call a tool.
        let uses_a_grammar = matches!(self.api, Api::OpenaiChat | Api::Ollama);
        let usual = if uses_a_grammar { Schemas::WithoutTools } else { Schemas::Always };
        match self.source.schemas.unwrap_or(usual) {
            _ if self.learned.rejects_schemas.get() => false,
            Schemas::Always => true,
            Schemas::WithoutTools => !with_tools,
            Schemas::Never => false,
        }
    }

    pub fn is_free(&self) -> bool {
        self.spec.price.as_ref().is_some_and(|price| price.ceiling(1) == (0.0, 0.0))
    }

    /// Who can read this model's replies in their native form.
    pub fn origin(&self) -> String {
        let address = blake3::hash(self.base_url.path.as_bytes()).to_hex();
        format!("{} {:?} {}", self.name, self.api, &address[..16])
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::outage(format!("{}: {cause}", self.name))
    }

    /// This is no outage, since the provider would serve the next job.
    fn create_blocked_failure(&self, reason: &str) -> Failure {
        let error = Error::fault(format!("{}: the provider has blocked the reply ({reason})", self.name))
            .hint("Word the task differently, or resume with `--to` another worker.");
        Failure::Unavailable(Scope::Model, error)
    }
}

fn get_wire(api: Api) -> Option<&'static dyn Wire> {
    match api {
        Api::OpenaiChat => Some(&chat::Chat),
        Api::OpenaiResponses => Some(&responses::Responses),
        Api::Anthropic => Some(&anthropic::Anthropic),
        Api::Google => Some(&google::Google),
        Api::Ollama => Some(&ollama::Ollama),
        Api::Embedded | Api::Claude | Api::Codex | Api::Acp => None,
    }
}

/// The effort to send for `worker`, which must be one of the model's `efforts` where those are known.
fn resolve_effort(worker: &WorkerSpec, api: Api, spec: &ModelSpec) -> Result<Option<String>> {
    let Some(requested) = worker.effort.as_deref() else { return Ok(None) };
    let mapped = get_wire(api).map_or(requested, |wire| wire.map_effort(requested));
    // Codex passes an effort on as it is, and the other agents adapt it to their model.
    let Some(efforts) = spec.efforts.as_ref().filter(|_| !api.is_agent() || api == Api::Codex) else {
        return Ok(Some(mapped.to_owned()));
    };
    if let Some(effort) = [requested, mapped].into_iter().find(|effort| efforts.iter().any(|listed| listed == effort)) {
        return Ok(Some(effort.to_owned()));
    }
    let model = WorkerSpec { effort: None, ..worker.clone() };
    let choices = if efforts.is_empty() { String::new() } else { format!(", or use one of: {}", list(efforts)) };
    Err(Error::usage(format!("{model} does not accept the effort `{requested}`"))
        .hint(format!("Leave the effort out{choices}. The model's `efforts` in the config overrides this list.")))
}

fn key(source: &Source, source_name: &str) -> Result<Option<String>> {
    let Some(name) = &source.key_env else { return Ok(None) };
    let problem = |problem: &str| {
        Error::usage(format!("{name} {problem}")).hint(format!("Export an API key for `{source_name}` as {name}."))
    };
    let key = variable(name).ok_or_else(|| problem("is not set"))?.trim().to_owned();
    if key.starts_with("sk-ant-oat") {
        Err(problem("holds a subscription's token, which only the vendor's own program may use"))
    } else if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err(problem("holds spaces or other characters that no key has"))
    } else {
        Ok(Some(key))
    }
}
