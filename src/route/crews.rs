//! Who takes each kind of work: its specialist, and after its retries a paid worker, if the user has listed one.

use std::collections::BTreeMap;

use super::hiring::too_small;
use super::{Hirer, Team};
use crate::card::Card;
use crate::config::{self, Api, CODE, Config, Grounds, Sight, Specialist, WorkerSpec};
use crate::error::{Error, Result};
use crate::worker::Worker;

const DISPATCHERS_CONTEXT: u64 = 8192;

impl Team {
    /// Hires the dispatcher and the crews. With `to`, no other specialist than of that source works.
    pub(super) async fn specialise(
        &mut self,
        named: &config::Team,
        to: Option<&String>,
        hirer: Hirer<'_>,
    ) -> Result<()> {
        self.dispatcher = hirer.supervisors(named.dispatcher.as_slice()).await?.into_iter().next();
        let free = self.strongest_name(|worker| worker.model.is_free());
        let paid = self.strongest_name(|worker| !worker.model.is_free());
        let is_wanted = |name: &&String| to.is_none_or(|to| *to == WorkerSpec::from(name.as_str()).source);

        for (kind, specialist) in hirer.config.specialists.iter() {
            let own = named.specialists.get(kind).filter(is_wanted);
            let stand_in = free.as_ref().filter(|_| paid.is_some() && kind != CODE);
            let Some(name) = own.or(stand_in) else { continue };

            let first = hirer.supervisor(Some(name)).await?.ok_or_else(|| too_small("be a specialist"))?;
            let last = paid.clone().filter(|paid| *paid != first.model.name);
            let mut workers = vec![first];
            workers.extend(hirer.hire(last.as_slice()).await?);

            let sees_the_project = specialist.sight() == Sight::Project;
            let examiner = hirer.supervisor(named.examiner.as_ref().filter(|_| sees_the_project)).await?;
            self.crews.insert(kind.clone(), Self { workers, examiner, is_in_order: true, ..Self::default() });
        }
        self.settle_contexts(&hirer.config.specialists);
        Ok(())
    }

    fn strongest_name(&self, is_eligible: fn(&Worker) -> bool) -> Option<String> {
        let strongest = self.workers.iter().rfind(|worker| is_eligible(worker) && worker.model.api != Api::Embedded)?;
        Some(strongest.model.name.clone())
    }

    /// Ollama loads a model anew for each size of context, so a model has one: the largest that any of its roles needs.
    fn settle_contexts(&mut self, specialists: &BTreeMap<String, Specialist>) {
        let mut needs = Vec::from_iter(self.dispatcher.iter_mut().map(|worker| (worker, Some(DISPATCHERS_CONTEXT))));
        let mut others: Vec<&mut Worker> = Vec::new();
        for (kind, crew) in &mut self.crews {
            needs.extend(crew.workers.iter_mut().map(|worker| (worker, Some(specialists[kind].context))));
            others.extend(&mut crew.examiner);
        }
        others.extend(self.workers.iter_mut().chain(&mut self.planners));
        others.extend(self.examiner.iter_mut().chain(&mut self.judge));
        others.extend(self.reviewers.iter_mut().flatten());
        others.extend(self.advisors.iter_mut().map(|advisor| &mut advisor.worker));
        needs.extend(others.into_iter().map(|worker| (worker, None)));
        needs.retain(|(worker, _)| worker.model.api == Api::Ollama && worker.model.spec.context.is_none());

        let mut sizes = BTreeMap::new();
        for (worker, need) in &needs {
            let size = sizes.entry(worker.model.id.clone()).or_insert(0);
            *size = need.unwrap_or(worker.model.context()).max(*size);
        }
        for (worker, _) in needs {
            worker.model.spec.context = Some(sizes[&worker.model.id]);
        }
    }

    /// Code is an ordinary worker's, unless the team is one of specialists.
    pub fn specialist<'c>(&self, card: &Card, config: &'c Config) -> Option<&'c Specialist> {
        let kind = card.kind();
        if kind == CODE && self.dispatcher.is_none() && !self.crews.contains_key(CODE) {
            return None;
        }
        config.specialists.get(&kind)
    }

    /// Refuses a card that asks its specialist for what it cannot do.
    pub fn check_fit(&self, card: &Card, config: &Config) -> Result<()> {
        let Some(specialist) = self.specialist(card, config) else {
            let will_be_dispatched = card.kind.is_none() && self.dispatcher.is_some();
            if card.tools.is_empty() || will_be_dispatched {
                return Ok(());
            }
            let error = Error::usage("the card lists `tools`, but is no specialist's");
            return Err(error.hint("Give it a `kind`, or use `mode`."));
        };

        let cannot = |why: &str| Error::usage(format!("the {} specialist cannot take this card: {why}", card.kind()));
        if let Some(why) = specialist.misfit(card).filter(|_| card.kind.is_some()) {
            Err(cannot(&why).hint("Change the card, or its `kind`."))
        } else if specialist.tools.is_empty() && specialist.gate == Grounds::Actions {
            let hint = "Add one as `[actions.NAME]` to your config; docs/specialists.md shows how.";
            Err(cannot("there is no action").hint(hint))
        } else if self.crew(card).strongest().is_none() && specialist.sight() != Sight::Project {
            Err(too_small("be a specialist"))
        } else {
            Ok(())
        }
    }

    /// Those who take a card of this kind.
    pub fn crew(&self, card: &Card) -> &Self {
        self.crews.get(&card.kind()).unwrap_or(self)
    }

    /// The paid worker's attempt comes on top of the specialist's retries, unless the caller has set a number.
    pub fn retries(&self, asked: Option<u32>, usual: u32) -> u32 {
        asked.unwrap_or(usual.saturating_add(u32::from(self.is_in_order && self.workers.len() > 1)))
    }
}
