//! Turns the user's choice, their config or what is found on the machine into a team.

use super::hiring::{Hirer, drop_resting, rank_by_price, too_small};
use super::{Choice, Team};
use crate::card::Mode;
use crate::config::{self, AdvisorSpec, Api, DUAL, LOCAL, PIPELINE, Profile, RELAY, Waking};
use crate::error::{Error, Result};
use crate::home::variable;
use crate::supervise::Advisor;
use crate::worker::{Selection, WORKER_VARIABLE, Worker};

impl Team {
    pub async fn assemble(choice: &mut Choice, mut hirer: Hirer<'_>) -> Result<Self> {
        if variable(WORKER_VARIABLE).is_some() {
            return Err(Error::usage("a worker of piecework cannot hand its work on through piecework")
                .hint("Do the task yourself."));
        }
        let built_in = choice.team.clone().filter(|name| hirer.config.is_built_in(name));
        let mut named = hirer.config.team(choice.team.as_deref())?.cloned().unwrap_or_default();
        match built_in.as_deref() {
            Some(LOCAL) => named = super::local::team(named, hirer).await?,
            Some(DUAL | PIPELINE) => {
                named.dispatcher = None;
                named.specialists.clear();
            }
            _ => {}
        }
        let is_made_up = named.workers.is_empty();
        if is_made_up {
            named.workers = unnamed_workers(choice, hirer).await;
            hirer.keeps_to_subscriptions = named.workers.len() > 1;
            hirer.selection = Selection::AutoDetected;
        }
        if choice.to.is_some() {
            hirer.selection = Selection::Requested;
        }

        if let Some(talk) = &choice.talk {
            let workers = talk.cast(hirer, &named, choice.to.as_ref(), is_made_up).await?;
            return Ok(Self { workers, ..Self::default() });
        }

        let mut casting = Casting { hirer, named, is_made_up, workers: Vec::new() };
        casting.hire_workers(choice.to.as_ref()).await?;
        match built_in.as_deref() {
            Some(RELAY) => casting.make_relay(choice),
            Some(DUAL) => casting.make_dual().await?,
            Some(PIPELINE) => casting.make_pipeline(),
            Some(_) => drop_resting(&mut casting.workers),
            None => {}
        }

        let mut team = casting.fill_roles(choice).await?;
        // The other built-in teams say who plays each role.
        team.is_made_up = is_made_up && matches!(built_in.as_deref(), None | Some(RELAY));
        Ok(team)
    }
}

/// The names of those who work where no config names any.
async fn unnamed_workers(choice: &mut Choice, hirer: Hirer<'_>) -> Vec<String> {
    if let Some(to) = &choice.to {
        return vec![to.clone()];
    }
    if choice.found.is_none() {
        choice.found = Some(hirer.found_sources().await.join(" "));
    }
    choice.found.iter().flat_map(|found| found.split(' ')).map(str::to_owned).collect()
}

/// A team on its way from names to workers.
struct Casting<'a> {
    hirer: Hirer<'a>,
    named: config::Team,
    /// No config has named or ranked the workers.
    is_made_up: bool,
    workers: Vec<Worker>,
}

impl Casting<'_> {
    async fn hire_workers(&mut self, to: Option<&String>) -> Result<()> {
        self.workers = self.hirer.hire(&self.hirer.narrow(&self.named.workers, to)?).await?;
        if self.is_made_up && self.named.workers.len() > 1 {
            rank_by_price(&mut self.workers);
            self.name_the_workers();
        }
        Ok(())
    }

    /// Roles are filled from the names, so those must follow a change to the workers.
    fn name_the_workers(&mut self) {
        self.named.workers = self.workers.iter().map(|worker| worker.model.name.clone()).collect();
    }

    fn make_relay(&mut self, choice: &mut Choice) {
        choice.lead = choice.lead.take().or_else(Profile::callers_family);
        let lead = choice.lead.as_deref();
        let is_another = |worker: &Worker| worker.model.api != Api::Embedded && worker.model.lineage.family() != lead;
        if lead.is_some() && self.workers.iter().any(|worker| is_another(worker) && worker.rest().is_none()) {
            self.workers.retain(is_another);
        }
        self.name_the_workers();

        let first = &self.workers[0].model.lineage;
        let are_of_two_families =
            self.workers.iter().any(|worker| worker.model.lineage.is_same_family(first) == Some(false));
        self.named.review |= self.named.reviewer.is_some() || self.is_made_up && are_of_two_families;
    }

    async fn make_dual(&mut self) -> Result<()> {
        drop_resting(&mut self.workers);
        self.workers.truncate(1);

        let strongest = self.hirer.supervisors(&self.named.workers).await?.pop();
        let strongest = strongest.ok_or_else(|| too_small("advise"))?.model.name;
        if self.named.advisors.is_empty() {
            self.named.advisors.push(AdvisorSpec::Plain(strongest.clone()));
        }
        self.named.watch = Waking::EveryTurn;
        self.named.delivery.get_or_insert(strongest);
        Ok(())
    }

    fn make_pipeline(&mut self) {
        drop_resting(&mut self.workers);
        self.workers.drain(..self.workers.len() - 1);

        self.named.plan = true;
        self.named.review = true;
        self.named.mode = Some(Mode::Edit);
        self.named.examiner = None;
        self.named.advisors.clear();
        self.named.delivery = None;
    }

    async fn fill_roles(self, choice: &Choice) -> Result<Team> {
        let mut team = Team {
            planners: if choice.plan || self.named.plan { self.planners().await? } else { Vec::new() },
            advisors: self.advisors().await?,
            reviewers: if choice.review || self.named.review { Some(self.reviewers().await?) } else { None },
            has_named_reviewer: self.named.reviewer.is_some(),
            examiner: self.hirer.supervisor(self.named.examiner.as_ref()).await?,
            judge: self.hirer.supervisor(self.named.delivery.as_ref()).await?,
            waking: self.named.watch,
            mode: self.named.mode,
            workers: self.workers,
            ..Team::default()
        };
        team.specialise(&self.named, choice.to.as_ref(), self.hirer).await?;
        Ok(team)
    }

    /// A role that is asked for and not named is filled from the team's own workers.
    fn candidates(&self, named: Option<&String>) -> Vec<String> {
        named.map_or_else(|| self.named.workers.clone(), |name| vec![name.clone()])
    }

    async fn planners(&self) -> Result<Vec<Worker>> {
        let planners = self.hirer.supervisors(&self.candidates(self.named.planner.as_ref())).await?;
        if planners.is_empty() { Err(too_small("plan")) } else { Ok(planners) }
    }

    async fn advisors(&self) -> Result<Vec<Advisor>> {
        let mut advisors = Vec::new();
        for (name, angle) in self.named.advisors.iter().map(AdvisorSpec::parts) {
            let worker = self.hirer.supervisor(Some(name)).await?.ok_or_else(|| too_small("advise"))?;
            advisors.push(Advisor { worker, angle: angle.cloned() });
        }
        Ok(advisors)
    }

    async fn reviewers(&self) -> Result<Vec<Worker>> {
        let mut names = self.candidates(self.named.reviewer.as_ref());
        let is_paid_by_a_key = !self.workers[0].model.is_free() && self.workers[0].vendor.is_none();
        if self.is_made_up && is_paid_by_a_key {
            names.splice(..0, self.hirer.sources_with_keys().rev().cloned());
        }
        Ok(self.hirer.supervisors(&names).await?.into_iter().rev().collect())
    }
}
