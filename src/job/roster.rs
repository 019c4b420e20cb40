//! Every source of workers, and whether it can work here.

use futures_util::future::join_all;
use serde::Serialize;

use super::Desk;
use crate::config::{Api, Config, Profile, Source};
use crate::error::Result;
use crate::ledger::Window;
use crate::worker::Worker;
use crate::workspace::Workspace;

#[derive(Default, Serialize)]
pub struct Entry {
    pub source: String,
    /// `agent`, `api` or `embedded`.
    pub kind: &'static str,
    pub title: Option<String>,
    /// Its program, key or models are there.
    pub found: bool,
    /// A team that nobody has named is made of it.
    pub is_default: bool,
    pub program: Option<std::path::PathBuf>,
    pub version: Option<String>,
    pub tested_version: Option<String>,
    pub workers: Vec<String>,
    pub can: Vec<&'static str>,
    pub account: Option<String>,
    pub quota: Vec<Window>,
    pub sandbox: Option<String>,
    pub problem: Option<String>,
    pub fix: Option<String>,
}

impl Entry {
    fn of(name: &str, source: &Source) -> Self {
        let entry = Self { source: name.to_owned(), ..Self::default() };
        match source.kind.expect("the catalog has checked every source") {
            Api::Embedded => Self { kind: "embedded", ..entry },
            api if api.is_agent() => {
                let profile = Profile::of(name, source);
                Self { kind: "agent", title: profile.title.clone(), tested_version: profile.tested.clone(), ..entry }
            }
            _ => Self { kind: "api", ..entry },
        }
    }
}

impl Desk {
    /// Calls no model. Agents are started as a job would start them, to tell their versions.
    pub async fn roster(&self) -> Result<Vec<Entry>> {
        let config = Config::load(&self.home)?;
        let hirer = self.hirer(&config);
        let catalog = &config.catalog;
        let named = config.team(None)?.map(|team| team.workers.clone());
        let defaults = if named.is_none() { hirer.found_sources().await } else { Vec::new() };
        let store = self.empty_store()?;
        let workspace = self.empty_workspace(&config, &store);
        let others = catalog.sources.keys().filter(|name| !catalog.preference.contains(name));
        let entries = catalog.preference.iter().chain(others).map(async |name| {
            let mut entry = Entry::of(name, &catalog.sources[name]);
            entry.is_default = defaults.contains(name);
            entry.quota = self.ledger.windows(name)?;
            let mut hired = hirer.hire(std::slice::from_ref(name)).await;
            // A source may have no models but those that the team names.
            let in_team: Vec<_> =
                named.iter().flatten().filter(|worker| worker.starts_with(&format!("{name}:"))).cloned().collect();
            if hired.is_err() && !in_team.is_empty() {
                hired = hirer.hire(&in_team).await;
            }
            if let Err(error) = async { self.try_out(&mut entry, &hired?, &workspace).await }.await {
                entry.problem = Some(catalog.secrets().for_text().redact(&error.message));
                entry.fix = error.hint;
            }
            Ok(entry)
        });
        join_all(entries).await.into_iter().collect()
    }

    async fn try_out(&self, entry: &mut Entry, workers: &[Worker], workspace: &Result<Workspace<'_>>) -> Result<()> {
        let worker = workers.last().expect("a source that is hired has workers");
        entry.found = true;
        entry.workers = workers.iter().map(|worker| worker.model.name.clone()).collect();
        entry.can = abilities(worker);
        entry.account = Some(worker.payer());
        let workspace = workspace.as_ref().map_err(Clone::clone)?;
        let Some(vendor) = &worker.vendor else {
            entry.sandbox = Some(workspace.sandbox.describe(false, &[]));
            return Ok(());
        };
        entry.program = Some(vendor.program.clone());
        entry.sandbox = Some(workspace.sandbox.describe_for_agents());
        entry.version = vendor.version(&worker.model, workspace).await?;
        vendor.check_login().inspect_err(|_| entry.account = None)?;
        workers.iter().find_map(Worker::rest).map_or(Ok(()), Err)
    }
}

fn abilities(worker: &Worker) -> Vec<&'static str> {
    let model = &worker.model;
    let log = worker.vendor.as_ref().map(|vendor| vendor.profile.log.is_some());
    let is_native = matches!(model.api, Api::Claude | Api::Codex);
    let abilities = [
        ("rewrite one file", model.api == Api::Embedded),
        ("any role", model.api != Api::Embedded),
        ("continue", model.calls_tools()),
        ("hear messages mid-turn", is_native || log.is_none() && model.calls_tools()),
        ("be interrupted by messages", model.api == Api::Acp),
        ("enforce a schema", is_native || log.is_none() && model.api != Api::Embedded && model.takes_schema(false)),
        ("count tokens by call", is_native || log != Some(false)),
        ("report quota", is_native),
    ];
    abilities.into_iter().filter(|(_, has)| *has).map(|(name, _)| name).collect()
}
