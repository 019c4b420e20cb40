//! Turns names into workers, and finds who there is on this machine when no team is named.

use crate::config::{Api, Config, WorkerSpec};
use crate::error::{Error, Result};
use crate::home::{Home, variable};
use crate::ledger::Ledger;
use crate::model::installed_models;
use crate::worker::{Selection, Vendor, Worker};

#[derive(Clone, Copy)]
pub struct Hirer<'a> {
    pub config: &'a Config,
    pub home: &'a Home,
    pub ledger: &'a Ledger,
    pub keeps_to_subscriptions: bool,
    pub selection: Selection,
}

impl Hirer<'_> {
    /// `--to` keeps the team's workers of one source, or else stands alone.
    pub(super) fn narrow(&self, names: &[String], to: Option<&String>) -> Result<Vec<String>> {
        let Some(to) = to else { return Ok(names.to_vec()) };
        let spec = self.config.catalog.parse(to)?;
        let is_kept = |name: &&String| spec.model.is_none() && name.split(':').next() == Some(&spec.source);
        let kept: Vec<_> = names.iter().filter(is_kept).cloned().collect();
        Ok(if kept.is_empty() { vec![to.clone()] } else { kept })
    }

    /// A worker that is named twice takes the later place.
    pub async fn hire(&self, names: &[String]) -> Result<Vec<Worker>> {
        let mut workers: Vec<Worker> = Vec::new();
        for name in names {
            let named = self.config.catalog.parse(name)?;
            let is_replaceable = named.model.is_none() || self.keeps_to_subscriptions;
            for spec in self.expand(named).await? {
                let mut worker = Worker::new(&spec, self.config, self.home, self.ledger)?;
                worker.is_replaceable = is_replaceable;
                if let Some(vendor) = &mut worker.vendor {
                    vendor.needs_a_subscription = self.keeps_to_subscriptions;
                    vendor.selection = self.selection;
                    vendor.has_alternative = names.iter().any(|other| other.split(':').next() != Some(&spec.source));
                }
                worker.note_quota(self.ledger)?;
                workers.retain(|other| other.model.name != worker.model.name);
                workers.push(worker);
            }
        }
        Ok(workers)
    }

    /// Those who can play another role than the worker's: the embedded model can only rewrite a file.
    pub(super) async fn supervisors(&self, names: &[String]) -> Result<Vec<Worker>> {
        let mut workers = self.real_workers(names).await?;
        drop_resting(&mut workers);
        Ok(workers)
    }

    /// The strongest of those that `name` stands for.
    pub(super) async fn supervisor(&self, name: Option<&String>) -> Result<Option<Worker>> {
        let Some(name) = name else { return Ok(None) };
        Ok(self.supervisors(std::slice::from_ref(name)).await?.pop())
    }

    pub(super) async fn real_workers(&self, names: &[String]) -> Result<Vec<Worker>> {
        Ok(self.hire(names).await?.into_iter().filter(|worker| worker.model.api != Api::Embedded).collect())
    }

    pub(super) fn sources_with_keys(&self) -> impl DoubleEndedIterator<Item = &String> {
        let catalog = &self.config.catalog;
        catalog.preference.iter().filter(|name| {
            let source = &catalog.sources[*name];
            !source.kind.is_some_and(Api::is_agent) && source.key_env.as_deref().and_then(variable).is_some()
        })
    }

    /// The sources of a team that nobody has named. The embedded model is always there.
    pub async fn found_sources(&self) -> Vec<String> {
        let agents = self.found_agents();
        if !agents.is_empty() {
            return agents;
        }
        let catalog = &self.config.catalog;
        let keyed_source = self.sources_with_keys().next();
        for name in &catalog.preference {
            if keyed_source == Some(name)
                || name == "ollama" && !installed_models(&catalog.sources[name]).await.is_empty()
            {
                return vec![name.clone()];
            }
        }
        vec!["local".to_owned()]
    }

    /// Every agent with a subscription, or else the first that is metered. Those with a sign of a login come first.
    fn found_agents(&self) -> Vec<String> {
        let sources = self.config.catalog.preference.iter().map(|name| (name, &self.config.catalog.sources[name]));
        let agents = sources.filter(|(_, source)| source.kind.is_some_and(Api::is_agent));
        let mut found: Vec<_> =
            agents.filter_map(|(name, source)| Vendor::find(name, source, 0.0, self.ledger).ok()).collect();
        found.retain(|vendor| !vendor.has_retired_login());
        for is_preferred in [Vendor::may_be_logged_in, Vendor::is_subscribed] {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            } else {
                found.truncate(1);
            }
        }
        found.into_iter().map(|vendor| vendor.name).collect()
    }

    /// A bare source stands for its known models, cheapest first, or for the model that its agent is set to.
    async fn expand(&self, spec: WorkerSpec) -> Result<Vec<WorkerSpec>> {
        if spec.model.is_some() {
            return Ok(vec![spec]);
        }
        let source = &self.config.catalog.sources[&spec.source];
        let mut known = self.config.catalog.known_workers(&spec.source);
        if source.kind == Some(Api::Ollama) && source.ladder.is_none() {
            let models = installed_models(source).await;
            known = models.into_iter().map(|model| WorkerSpec { model: Some(model), ..spec.clone() }).collect();
            // A ladder has three steps, and loading a model takes time.
            known.drain(..known.len().saturating_sub(3));
        }
        if known.is_empty() && source.kind.is_some_and(Api::is_agent) {
            return Ok(vec![spec]);
        } else if known.is_empty() {
            let name = &spec.source;
            let start = if source.kind == Some(Api::Ollama) {
                "Start Ollama and pull a model, or name one"
            } else {
                "Name a model"
            };
            return Err(
                Error::usage(format!("no model is known for `{name}`")).hint(format!("{start}, as in `{name}:MODEL`."))
            );
        }
        Ok(known.into_iter().map(|step| WorkerSpec { effort: spec.effort.clone().or(step.effort), ..step }).collect())
    }
}

pub(super) fn too_small(to: &str) -> Error {
    Error::usage(format!("the embedded model is too small to {to}"))
        .hint("Install a coding agent, export an API key, or start Ollama.")
}

/// Unless that leaves nobody: then they stay, to say when they will be back.
pub(super) fn drop_resting(workers: &mut Vec<Worker>) {
    if workers.iter().any(|worker| worker.rest().is_none()) {
        workers.retain(|worker| worker.rest().is_none());
    }
}

/// Workers of several sources that nobody has ranked.
pub(super) fn rank_by_price(workers: &mut [Worker]) {
    workers.sort_by(|a, b| a.model.spec.output_price().total_cmp(&b.model.spec.output_price()));
}
