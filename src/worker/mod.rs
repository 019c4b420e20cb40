//! Workers: whatever takes a prompt in a workspace, under a set of rights, and records what it does.

mod agent;
mod answer;
mod context;
mod correction;
mod fences;
mod inbox;
mod kit;
mod perform;
mod post;
mod rut;
mod sampler;
mod session;
mod showing;
mod spoken;
mod tools;
mod vendor;
mod whole_file;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use self::answer::{Answer, Form, Site};
pub use self::context::latest_that_fit;
pub use self::inbox::Inbox;
pub use self::kit::Kit;
pub use self::perform::perform;
pub use self::post::Post;
pub use self::session::Session;
pub use self::tools::{Arguments, Deeds, Outcome, Tool, fetched, is_reading_tool, parameters, read_text};
pub use self::vendor::{Selection, UserFiles, Vendor, WORKER_VARIABLE};
pub use self::whole_file::only_output;
use crate::card::Card;
use crate::config::{Api, Config, Sight, WorkerSpec};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::Ledger;
use crate::model::{Failure, Model, Scope};
use crate::role::{Commands, Prompts, Role};
use crate::workspace::Workspace;

const INTERRUPTED: &str = "Interrupted: this may not have run.";

/// What a worker is asked for. The card's mode gives its rights.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub role: Role,
    pub post: Post<'a>,
    pub prompts: &'a Prompts,
    pub card: &'a Card,
    pub workspace: &'a Workspace<'a>,
    /// What is new since its last turn, or comes with the card: failures, and messages from the user.
    pub news: &'a str,
    /// The output of the check that is failing now, for a model that cannot run it.
    pub failing_output: Option<&'a str>,
    /// What the final answer must fit.
    pub schema: Option<&'a Value>,
    /// Nothing is left to do but to put the answer in that form.
    pub is_answer_only: bool,
    /// Beyond those of its role and mode.
    pub tools: &'a [&'a dyn Tool],
    pub inbox: &'a dyn Inbox,
    pub most_turns: usize,
    /// Called whenever the work may have changed, so that a crash loses none of it.
    pub checkpoint: &'a dyn Fn() -> Result<()>,
}

impl Assignment<'_> {
    /// The same for every job in a project, so that providers can cache it.
    fn system_prompt(&self, is_for_an_agent: bool, tools: &str) -> String {
        let commands = Commands { has_network: self.workspace.grants.network, are_ours: !is_for_an_agent };
        let own = match self.post.prompt {
            Some(prompt) => prompt.trim().to_owned(),
            None => self.prompts.system(self.role, self.card.mode(), commands),
        };
        let mut prompt = [&own, self.post.guide.trim()].join("\n\n").trim_end().to_owned() + tools;
        if self.post.sight == Sight::Project {
            prompt += &project_instructions(self.workspace);
        }
        prompt
    }

    /// Whether a model that cannot call tools must be helped to, since showing it files would not do.
    fn needs_tools(&self) -> bool {
        self.post.sight == Sight::Nothing
            || self.post.tools.is_some() && self.tools.iter().any(|tool| self.post.allows(tool.spec().name))
    }
}

pub enum Ending {
    Answered(String),
    Asked(String),
    /// It stopped making sense. What it left is still judged.
    Stuck(String),
}

pub struct Worker {
    pub model: Model,
    /// The agent that calls the model, unless we do.
    pub vendor: Option<Vendor>,
    /// The user did not name its model, so another worker may take over when it is unavailable.
    pub is_replaceable: bool,
    /// Why a replaceable worker's provider does not serve it.
    failure: RefCell<Option<(Scope, Error)>>,
}

impl Worker {
    /// Nothing is contacted or started yet.
    pub fn new(spec: &WorkerSpec, config: &Config, home: &Home, ledger: &Ledger) -> Result<Self> {
        let model = Model::new(spec, &config.catalog, home)?;
        let vendor = if model.api.is_agent() {
            Some(Vendor::find(&spec.source, &model.source, config.limits.quota_reserve, ledger)?)
        } else {
            None
        };
        Ok(Self { model, vendor, is_replaceable: false, failure: RefCell::default() })
    }

    /// Sends it to rest if the ledger shows it to be out of quota.
    pub fn note_quota(&self, ledger: &Ledger) -> Result<()> {
        self.vendor.iter().try_for_each(|vendor| vendor.note_quota(&self.model, ledger))
    }

    /// Why it takes no work for now.
    pub fn rest(&self) -> Option<Error> {
        let out_of_quota = self.vendor.as_ref().and_then(Vendor::rest).cloned();
        out_of_quota.or_else(|| self.failure.borrow().as_ref().map(|(_, error)| error.clone()))
    }

    pub fn is_in_outage(&self) -> bool {
        matches!(*self.failure.borrow(), Some((Scope::Outage, _)))
    }

    pub fn clear_outage(&self) {
        self.failure.borrow_mut().take_if(|(scope, _)| *scope == Scope::Outage);
    }

    /// Makes this worker unavailable too, if `other` has failed for a reason that holds for the source of both.
    pub fn inherit_source_failure(&self, other: &Self) {
        let failure = other.failure.borrow().clone().filter(|(scope, _)| *scope == Scope::Source);
        if failure.is_some() && self.model.source_name() == other.model.source_name() {
            self.failure.replace(failure);
        }
    }

    /// Which account pays.
    pub fn payer(&self) -> String {
        let account = match (&self.vendor, &self.model.source.key_env) {
            _ if self.model.is_free() => "free".to_owned(),
            (Some(vendor), _) if vendor.is_subscribed() => "on your subscription".to_owned(),
            (_, Some(name)) => format!("paid by the key in {name}"),
            (Some(_), None) => "paid through its own login".to_owned(),
            (None, None) => "needs no key".to_owned(),
        };
        let gateway =
            self.vendor.as_ref().map_or_else(|| self.model.describe_gateway(), |vendor| vendor.gateway.clone());
        gateway.map_or(account.clone(), |gateway| format!("{account}, at {gateway}"))
    }

    /// Works until it has an answer or a question. To stop it, drop the future.
    pub async fn work(&self, session: &mut Session<'_>, assignment: &Assignment<'_>) -> Result<Ending> {
        if let Some(vendor) = &self.vendor {
            return vendor.work(&self.model, session, assignment).await.map_err(|failure| self.explain(failure));
        }
        session.temperature = assignment.post.temperature;
        let mut outcome = match self.model.api {
            Api::Embedded => sampler::work(&self.model, session, assignment).await,
            _ if self.model.calls_tools() || assignment.needs_tools() => {
                agent::work(&self.model, session, assignment).await
            }
            _ => Err(Failure::NoTools),
        };
        if let Err(Failure::NoTools) = outcome {
            outcome = whole_file::watched(&self.model, session, assignment).await;
        }
        outcome.map_err(|failure| self.explain(failure))
    }

    /// Converts `failure`, and records it where another worker may take over.
    fn explain(&self, failure: Failure) -> Error {
        let (scope, error) = match failure {
            Failure::Final(error) => return error,
            Failure::TooLong => return self.model.create_overflow_error(),
            Failure::NoTools => return Error::fault(format!("{} does not support tools", self.model.name)),
            Failure::Rejected(error) => (Scope::Model, error),
            Failure::Unavailable(scope, error) => (scope, error),
        };
        if self.is_replaceable {
            self.failure.replace(Some((scope, error.clone())));
        }
        error
    }
}

/// The project's instructions for agents: the nearest AGENTS.md, or else CLAUDE.md, of each folder from the root down.
fn project_instructions(workspace: &Workspace) -> String {
    const LIMIT: usize = 32 << 10;
    let read = |path: PathBuf| tools::read_text(workspace, workspace.folder.path().join(path).to_str()?).ok();
    let mut texts = Vec::new();
    for dir in Path::new(&workspace.folder.dir).ancestors() {
        texts.extend(read(dir.join("AGENTS.md")).or_else(|| read(dir.join("CLAUDE.md"))).map(|file| file.text));
    }
    texts.reverse();

    let text = workspace.redactor.redact(&texts.join("\n\n"));
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    let cut = if text.len() > LIMIT { "\n[… cut at 32 KiB …]" } else { "" };
    format!("\n\nThe project's instructions:\n\n{}{cut}", &text[..text.floor_char_boundary(LIMIT)])
}
