//! What one of the user's own conversations rereads on each request, and where its cache broke.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::books::Origin;
use super::contents::Contents;
pub use super::contents::Kind;
use super::{Books, Figures};
use crate::cost::Usage;
use crate::error::{Error, Result};
use crate::logs::calls::{Call, Part, make_unique};

/// A smaller loss is only the end of the last prompt, which caches round off.
const LEAST_BREAK: u64 = 2000;

pub struct Conversation<'a> {
    books: &'a Books<'a>,
    origin: &'a Origin,
    /// The lead's own, oldest first.
    calls: Vec<&'a Call>,
    /// With its sub-agents.
    totals: Figures,
}

#[derive(Serialize)]
pub struct Overview<'a> {
    pub agent: &'a str,
    pub model: &'a str,
    pub project: &'a str,
    pub log: &'a str,
    pub requests: usize,
    /// The prompt of its latest request, and what that costs with a warm cache and with a cold one.
    pub context_tokens: u64,
    pub reread_usd: Option<f64>,
    pub cold_usd: Option<f64>,
    /// Of the conversation's cost, what went to prompts.
    pub reading_share: Option<f64>,
    pub totals: Figures,
}

/// A part of the prompt.
#[derive(Serialize)]
pub struct Item {
    pub kind: Kind,
    /// The file or command, or empty for all of its kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub tokens: u64,
    pub reread_usd: Option<f64>,
    #[serde(skip)]
    pub times: usize,
    /// The share of it that `sum` would take out.
    #[serde(skip)]
    pub noise: f64,
}

#[derive(Serialize)]
pub struct Breakdown {
    pub kinds: Vec<Item>,
    /// The largest first.
    pub items: Vec<Item>,
}

#[derive(Serialize)]
pub struct Cache {
    /// The share of all prompts that came from the cache.
    pub hit_rate: f64,
    pub breaks: Vec<Break>,
}

#[derive(Serialize)]
pub struct Break {
    pub request: usize,
    pub at: Timestamp,
    pub cause: Cause,
    pub idle_seconds: u32,
    /// Those that were paid for in full again, and what that cost beyond a hit.
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    ModelChanged,
    Compacted,
    Expired,
    PrefixChanged,
}

/// Whether we can read what was said in an agent's logs, and not only what it cost.
pub(super) fn has_events(agent: &str) -> bool {
    ["claude", "codex"].contains(&agent)
}

/// Of `agent`'s or of all: the conversation that runs this command, or else the project's latest, or else the latest.
fn choose<'a>(books: &'a Books, project: &str, agent: Option<&str>) -> Option<&'a Origin> {
    let own = crate::lead::own_conversation();
    let are_there = Vec::from_iter(books.origins.iter().map(|origin| Path::new(&origin.path).exists()));
    let fits = |call: &&Call| {
        let origin = books.origin(call);
        origin.label.part != Part::Advisor && agent.is_none_or(|agent| origin.agent == agent)
    };
    let rank = |call: &&Call| {
        let label = &books.origin(call).label;
        let is_own = own.as_ref() == Some(&label.thread);
        (label.part == Part::Lead, is_own, label.project == project, call.at, are_there[call.label as usize])
    };
    books.calls().filter(fits).max_by_key(rank).map(|call| books.origin(call))
}

impl<'a> Conversation<'a> {
    pub fn find(books: &'a Books, project: &str, agent: Option<&str>) -> Result<Self> {
        let origin = choose(books, project, agent).ok_or_else(|| {
            Error::usage("no conversation with an answer was found in the agents' logs")
                .hint("Talk to Claude Code, Codex or another agent first. `piecework usage --by agent` shows whose logs are found.")
        })?;
        let mut calls = Vec::new();
        let mut with_subagents = Vec::new();
        for call in books.calls().filter(|call| books.origin(call).label.thread == origin.label.thread) {
            let Origin { path, label, .. } = books.origin(call);
            let is_own = *path == origin.path && label.part == origin.label.part;
            if is_own {
                calls.push(call);
            }
            if is_own || label.part != Part::Lead && !label.thread.is_empty() {
                with_subagents.push(*call);
            }
        }
        calls.sort_by_key(|call| call.at);
        make_unique(&mut with_subagents);
        let totals = with_subagents.iter().map(|call| books.figures(call)).sum();
        Ok(Self { books, origin, calls, totals })
    }

    pub fn overview(&self) -> Overview<'_> {
        let Origin { agent, path, label, .. } = self.origin;
        let context_tokens = self.context();
        let [.., output] = self.totals.by_kind;
        let priced: f64 = self.totals.by_kind.iter().sum();
        Overview {
            agent,
            model: &label.model,
            project: &label.project,
            log: path,
            requests: self.calls.len(),
            context_tokens,
            reread_usd: self.reread(context_tokens),
            cold_usd: self.first_read(context_tokens),
            reading_share: (priced > 0.0).then(|| 1.0 - output / priced),
            totals: self.totals,
        }
    }

    pub(super) fn context(&self) -> u64 {
        self.calls[self.calls.len() - 1].usage().prompt()
    }

    /// The smallest prompt, which is about what a new conversation starts with.
    pub(super) fn base(&self) -> u64 {
        self.calls.iter().map(|call| call.usage().prompt()).min().unwrap_or_default()
    }

    /// At the rates that a prompt of the present size has.
    fn priced(&self, tokens: u64, whole: Usage) -> Option<f64> {
        self.origin.price.as_ref().map(|price| price.cost(&whole) * tokens as f64 / self.context().max(1) as f64)
    }

    pub(super) fn reread(&self, tokens: u64) -> Option<f64> {
        self.priced(tokens, Usage { cached: self.context(), ..Usage::default() })
    }

    pub(super) fn first_read(&self, tokens: u64) -> Option<f64> {
        let cache_write_hour = if self.keeps_an_hour() { self.context() } else { 0 };
        self.priced(tokens, Usage { cache_write: self.context(), cache_write_hour, ..Usage::default() })
    }

    fn keeps_an_hour(&self) -> bool {
        self.totals.usage.cache_write_hour > 0
    }

    pub fn cache(&self) -> Cache {
        let cached: u64 = self.calls.iter().map(|call| call.usage().cached).sum();
        let prompts: u64 = self.calls.iter().map(|call| call.usage().prompt()).sum();
        let pairs = self.calls.array_windows().zip(2..);
        let breaks = pairs.filter_map(|([before, call], request)| self.break_between(before, call, request));
        Cache { hit_rate: cached as f64 / prompts.max(1) as f64, breaks: breaks.collect() }
    }

    fn break_between(&self, before: &Call, call: &Call, request: usize) -> Option<Break> {
        let earlier = before.usage().prompt();
        let usage = call.usage();
        let tokens = earlier.min(usage.prompt()).saturating_sub(usage.cached);
        if tokens < LEAST_BREAK.max(earlier / 50) {
            return None;
        }

        let origin = self.books.origin(call);
        let idle_seconds = call.at - before.at;
        let lifetime = if self.keeps_an_hour() { 3600 } else { 300 };
        let cause = if origin.label.model != self.books.origin(before).label.model {
            Cause::ModelChanged
        } else if usage.prompt() < earlier * 9 / 10 {
            Cause::Compacted
        } else if idle_seconds > lifetime {
            Cause::Expired
        } else {
            Cause::PrefixChanged
        };

        let cached = usage.cached + tokens;
        let cache_write = usage.cache_write.saturating_sub(tokens);
        let with_a_hit = Usage { cached, cache_write, input: usage.prompt() - cached - cache_write, ..usage };
        let cost_usd = origin.price.as_ref().map(|price| price.cost(&usage) - price.cost(&with_a_hit));
        let at = Timestamp::from_second(call.at.into()).unwrap_or_default();
        Some(Break { request, at, cause, idle_seconds, tokens, cost_usd })
    }

    /// The base and the whole are measured. What lies between is shared out by the bytes in the log.
    pub fn breakdown(&self) -> Result<Breakdown> {
        if !has_events(&self.origin.agent) {
            return Err(Error::usage(format!("the logs of {} give no breakdown", self.origin.agent))
                .hint("Those of Claude Code and Codex do."));
        }
        let mut contents = Contents::default();
        let summary = crate::logs::follow(Path::new(&self.origin.path), |_, event| contents.observe(event));
        let summary = summary
            .map_err(|error| Error::usage(error).hint("A breakdown needs the log itself. The other flags do not."))?;

        let base = self.base();
        let bytes = contents.sizes.values().map(|size| size.bytes).sum::<usize>().max(1);
        let item =
            |kind, name, tokens| Item { kind, name, tokens, reread_usd: self.reread(tokens), times: 1, noise: 0.0 };
        let mut kinds = BTreeMap::from([(Kind::Files, 0), (Kind::CommandOutput, 0)]);
        match summary.tool_bytes.map(|bytes| base.min(bytes as u64 / 4)) {
            Some(tools) => kinds.extend([(Kind::Instructions, base - tools), (Kind::Tools, tools)]),
            None => kinds.extend([(Kind::InstructionsAndTools, base)]),
        }
        let mut items = Vec::new();
        for ((kind, name), size) in contents.sizes {
            let tokens = (self.context() - base) * size.bytes as u64 / bytes as u64;
            *kinds.entry(kind).or_default() += tokens;
            let noise = size.noise();
            items.push(Item { times: size.times, noise, ..item(kind, name, tokens) });
        }

        let rest = self.context() - kinds.values().sum::<u64>();
        *kinds.entry(Kind::Replies).or_default() += rest;
        items.retain(|item| !item.name.is_empty() && item.tokens > 0);
        items.sort_by(|a, b| (b.tokens, &a.name).cmp(&(a.tokens, &b.name)));
        Ok(Breakdown {
            kinds: kinds.into_iter().map(|(kind, tokens)| item(kind, String::new(), tokens)).collect(),
            items,
        })
    }
}
