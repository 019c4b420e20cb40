//! Every call once, whoever made it, and sums over them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::Date;
use rayon::prelude::*;

use super::figures::{Figures, Sum};
use super::index::{Index, Indexed, read_stray, refresh};
use super::period::{Calendar, Period};
use crate::config::{Api, Config, Dialect, Profile, WorkerSpec};
use crate::cost::{Price, Usage};
use crate::error::Result;
use crate::job::Desk;
use crate::ledger::{Ledger, Spent};
use crate::logs::calls::{Call, Label, make_unique_across};
use crate::output::list;
use crate::worker::UserFiles;

pub struct Books<'a> {
    pub ledger: &'a Ledger,
    pub config: Config,
    /// Those in the logs of the user's own agents, in about one list for each log. A call's label is its place among the
    /// origins.
    calls: Vec<Vec<Call>>,
    pub(super) origins: Vec<Origin>,
    pub skipped_lines: u64,
    pub problems: Vec<String>,
}

pub(super) struct Origin {
    pub agent: String,
    pub path: String,
    pub label: Label,
    pub price: Option<Price>,
    is_subscribed: bool,
}

/// A day's calls that are alike.
pub struct Entry {
    pub day: Date,
    pub project: String,
    pub agent: String,
    pub model: String,
    pub role: String,
    pub figures: Figures,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Day,
    Week,
    Month,
    Project,
    Agent,
    Model,
    Role,
}

impl By {
    pub fn name(self) -> &'static str {
        ["day", "week", "month", "project", "agent", "model", "role"][self as usize]
    }

    /// A week goes by its Monday.
    fn of(self, entry: &Entry) -> String {
        let known = |name: &str| if name.is_empty() { "unknown" } else { name }.to_owned();
        match self {
            Self::Day => entry.day.to_string(),
            Self::Week => entry.day.saturating_sub(entry.day.weekday().to_monday_zero_offset().days()).to_string(),
            Self::Month => entry.day.strftime("%Y-%m").to_string(),
            Self::Project => known(&entry.project),
            Self::Agent => known(&entry.agent),
            Self::Model => known(&entry.model),
            Self::Role => known(&entry.role),
        }
    }
}

/// Times come in their order, and all else with the dearest first.
pub fn group(entries: &[Entry], keys: &[By]) -> Vec<(Vec<String>, Figures)> {
    let mut groups = BTreeMap::<_, Figures>::new();
    for entry in entries {
        let names = Vec::from_iter(keys.iter().map(|key| key.of(entry)));
        *groups.entry(names).or_default() += entry.figures;
    }
    let times = keys.iter().take_while(|key| matches!(key, By::Day | By::Week | By::Month)).count();
    let mut rows = Vec::from_iter(groups);
    rows.sort_by(|(names, figures), (other_names, other)| {
        let dearest_first = other.cost().priced_usd.total_cmp(&figures.cost().priced_usd);
        names[..times].cmp(&other_names[..times]).then(dearest_first)
    });
    rows
}

impl Origin {
    /// The agent's own figure counts only where we have no price.
    pub fn figures(&self, calls: &[Call]) -> Figures {
        let mut usage = Usage::default();
        let mut cost = Sum::default();
        for call in calls {
            usage += call.usage();
            let time = jiff::Timestamp::from_second(call.at.into()).unwrap_or_default();
            match self.price.as_ref().map(|price| price.compute_cost_at(&call.usage(), time)).or(call.cost_usd) {
                Some(usd) => cost.priced_usd += usd,
                None => cost.unpriced += 1,
            }
        }
        Figures::new(calls.len() as u64, usage, cost, self.price.as_ref(), self.is_subscribed)
    }

    fn entry(&self, day: Date, calls: &[Call]) -> Entry {
        Entry {
            day,
            project: self.label.project.clone(),
            agent: self.agent.clone(),
            model: self.label.model.clone(),
            role: self.label.part.name().to_owned(),
            figures: self.figures(calls),
        }
    }
}

/// The agents that a subscription is taken to pay for, where their logs do not say.
fn subscribed_agents(ledger: &Ledger, config: &Config) -> Result<Vec<&'static str>> {
    let mut agents = Vec::new();
    for (agent, profile, format) in Profile::with_logs() {
        let user = UserFiles { profile, source: &config.catalog.sources[agent] };
        // Codex's log would have said so.
        let is_likely =
            format.dialect != Dialect::Codex && user.may_have_logged_in() && user.is_subscribed(agent, ledger)?;
        if user.source.subscription.unwrap_or(is_likely) {
            agents.push(agent);
        }
    }
    Ok(agents)
}

/// One for each run of calls in the period that have one origin and one day.
fn entries_of(calls: &[Call], origins: &[Origin], seconds: &Range<i64>) -> Vec<Entry> {
    let mut calendar = Calendar::new();
    let mut entries = Vec::new();
    let mut rest = calls;
    while let Some(first) = rest.first() {
        let day = calendar.day(first.at.into());
        let is_alike = |call: &&Call| call.label == first.label && calendar.day(call.at.into()) == day;
        let (run, later) = rest.split_at(rest.iter().take_while(is_alike).count());
        if seconds.contains(&first.at.into()) {
            entries.push(origins[first.label as usize].entry(day, run));
        }
        rest = later;
    }
    entries
}

impl<'a> Books<'a> {
    /// Reads what is new in the agents' logs.
    pub fn open(desk: &'a Desk) -> Result<Self> {
        let mut books = Self::with_copies(desk, None)?;
        make_unique_across(&mut books.calls);
        Ok(books)
    }

    /// Each log keeps the calls that it has copied from another. `only` is the one log to read.
    pub fn with_copies(desk: &'a Desk, only: Option<&str>) -> Result<Self> {
        let ledger = &desk.ledger;
        let config = Config::load(&desk.home)?;
        let Index { logs, skipped_lines, problems } = match only {
            Some(path) => Index { logs: vec![read_stray(path)?], ..Index::default() },
            None => refresh(ledger, &config)?,
        };
        let subscribed = subscribed_agents(ledger, &config)?;
        let labels = logs.iter().flat_map(|indexed| &indexed.log.labels);
        let own_threads = ledger.own_threads(&Vec::from_iter(labels.map(|label| &*label.thread)))?;

        let mut calls = Vec::new();
        let mut origins = Vec::new();
        let mut prices = HashMap::new();
        for Indexed { path, agent, mut log } in logs {
            // The ledger has the calls of our own jobs.
            let are_ours = Vec::from_iter(log.labels.iter().map(|label| own_threads.contains(&label.thread)));
            log.calls.retain_mut(|call| {
                let is_ours = are_ours[call.label as usize];
                call.label += origins.len() as u32;
                !is_ours
            });
            calls.push(log.calls);
            for label in log.labels {
                let price = prices
                    .entry((agent.clone(), label.model.clone()))
                    .or_insert_with(|| config.catalog.logged_price(&agent, &label.model))
                    .clone();
                let is_subscribed = label.is_subscribed.unwrap_or(subscribed.contains(&&*agent));
                origins.push(Origin { agent: agent.clone(), path: path.clone(), label, price, is_subscribed });
            }
        }
        Ok(Self { ledger, config, calls, origins, skipped_lines, problems })
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().flatten()
    }

    pub(super) fn origin(&self, call: &Call) -> &Origin {
        &self.origins[call.label as usize]
    }

    pub(super) fn figures(&self, call: &Call) -> Figures {
        self.origin(call).figures(&[*call])
    }

    /// Of one project, or of all.
    pub fn entries(&self, period: Period, project: Option<&str>) -> Result<Vec<Entry>> {
        let seconds = period.seconds();
        let origins = &self.origins;
        let mut entries = self.own_entries(period)?;
        entries.par_extend(self.calls.par_iter().flat_map_iter(|calls| entries_of(calls, origins, &seconds)));
        entries.retain(|entry| project.is_none_or(|project| entry.project == project));
        Ok(entries)
    }

    /// The ledger's. A worker that is no agent goes by our name.
    pub(super) fn own_entries(&self, period: Period) -> Result<Vec<Entry>> {
        let mut calendar = Calendar::new();
        let mut prices = HashMap::new();
        let mut days = HashMap::<_, Figures>::new();
        for spent in self.ledger.spending(period.seconds())? {
            let Spent { at, folder, worker, role, .. } = spent;
            let price = prices.entry(worker.clone()).or_insert_with(|| self.price_of(&worker));
            let cost = Sum { priced_usd: spent.cost_usd, unpriced: spent.unpriced.into() };
            let mut figures = Figures::new(spent.calls.into(), spent.usage, cost, price.as_ref(), spent.is_subscribed);
            figures.estimated = spent.estimated.into();
            *days.entry((calendar.day(at), folder, worker, role)).or_default() += figures;
        }

        let catalog = &self.config.catalog;
        let mut entries = Vec::new();
        for ((day, project, worker, role), figures) in days {
            let WorkerSpec { source, model, .. } = WorkerSpec::from(&*worker);
            let is_an_agent = catalog.sources.get(&source).and_then(|source| source.kind).is_some_and(Api::is_agent);
            let model = catalog.full_name(&source, model.as_deref().unwrap_or_default()).to_owned();
            let agent = if is_an_agent { source } else { "piecework".to_owned() };
            entries.push(Entry { day, project, agent, model, role, figures });
        }
        Ok(entries)
    }

    pub(super) fn price_of(&self, worker: &str) -> Option<Price> {
        let worker = WorkerSpec::from(worker);
        self.config.catalog.model(&worker.source, worker.model.as_deref()?).price
    }

    /// The agents among `entries` for which neither the log nor the config says who paid.
    fn guessed_payers(&self, entries: &[Entry]) -> BTreeSet<&String> {
        let agents = BTreeSet::from_iter(entries.iter().map(|entry| &entry.agent));
        let is_open =
            |agent: &String| self.config.catalog.sources.get(agent).is_some_and(|source| source.subscription.is_none());
        let silent = self.origins.iter().filter(|origin| origin.label.is_subscribed.is_none());
        silent.map(|origin| &origin.agent).filter(|agent| agents.contains(agent) && is_open(agent)).collect()
    }

    /// What the reader of any sum should know.
    pub fn caveats(&self, entries: &[Entry]) -> Vec<String> {
        let mut lines = Vec::new();
        let unpriced = entries.iter().filter(|entry| entry.figures.cost().unpriced > 0);
        let models = list(BTreeSet::from_iter(unpriced.map(|entry| By::Model.of(entry))));
        if !models.is_empty() {
            lines.push(format!(
                "No price is known for {models}. Give one in the config, under `[models.\"AGENT:MODEL\"]`."
            ));
        }
        let agents = list(self.guessed_payers(entries));
        if !agents.is_empty() {
            lines.push(format!(
                "Who paid is partly a guess for {agents}. `subscription` under `[sources.AGENT]` settles it."
            ));
        }
        let estimated = entries.iter().map(|entry| entry.figures.estimated).sum();
        for (count, what) in [
            (estimated, "Calls that were cut off or reported nothing, and so are estimates"),
            (self.skipped_lines, "Broken or unfinished lines that were skipped, in all of the agents' logs"),
            (self.problems.len() as u64, "Logs or folders that cannot be read"),
        ] {
            if count > 0 {
                lines.push(format!("{what}: {count}."));
            }
        }
        lines
    }
}
