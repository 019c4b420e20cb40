//! What the desk does for jobs that wait in a queue.

use std::time::Duration;

use super::course::earlier_answer;
use super::{Claim, Desk, Job, Terms, site};
use crate::card::Card;
use crate::config::{Config, ProjectConfig};
use crate::error::{Error, Kind, Result};
use crate::output::{list, shorten};
use crate::receipt::Status;
use crate::redact::Redactor;
use crate::route::{Choice, Team};
use crate::workspace::{Folder, Store};

/// All that is needed to check cards for one folder, and to make jobs of them.
pub struct Intake {
    folder: Folder,
    branch: Option<String>,
    terms: Terms,
    config: Config,
    project: ProjectConfig,
    team: Team,
    redactor: Redactor,
}

impl Intake {
    /// A job that is not yet in the ledger.
    pub fn admit(&self, card: Card) -> Result<Job> {
        let mut job = Job::new(self.folder.clone(), self.branch.clone(), card, Vec::new(), self.terms.clone());
        let typed = job.card.acceptance_tests.clone();
        job.admit(&self.config, &self.project, &self.team, &self.redactor)?;
        if typed == job.card.acceptance_tests { Ok(job) } else { Err(super::secret_check()) }
    }
}

impl Desk {
    /// Jobs for other machines get their team there.
    pub async fn intake(&self, folder: Folder, mut terms: Terms) -> Result<Intake> {
        folder.validate()?;
        let config = Config::load(&self.home)?;
        let project = ProjectConfig::load(folder.path())?;
        let team =
            if terms.is_remote { Team::default() } else { self.announce_team(&mut terms.choice, &config).await? };
        let redactor = site::secrets(&config, &folder).for_text();
        Ok(Intake { branch: folder.branch()?, folder, terms, config, project, team, redactor })
    }

    /// Stores a job that has just been admitted, under an id that no other has.
    pub fn record(&self, mut job: Job) -> Result<String> {
        while !self.ledger.ids_starting_with(&job.id)?.is_empty() {
            job.id = super::record::new_id();
        }
        self.save(&job).map(|()| job.id)
    }

    /// Says who would work, or why nobody can.
    pub async fn check_team(&self, choice: &mut Choice) -> Result<Team> {
        self.announce_team(choice, &Config::load(&self.home)?).await
    }

    async fn announce_team(&self, choice: &mut Choice, config: &Config) -> Result<Team> {
        let team = Team::assemble(choice, self.hirer(config)).await?;
        team.describe().into_iter().for_each(|line| (self.progress)(crate::progress::Update::Say(line)));
        Ok(team)
    }

    /// Changes a job that nobody is working on. Returns it, unless somebody is.
    pub fn revise(&self, id: &str, change: impl FnOnce(&mut Job)) -> Result<Option<Job>> {
        let Some(_claim) = self.try_claim(id)? else { return Ok(None) };
        let mut job = self.load(id)?;
        change(&mut job);
        self.save(&job).map(|()| Some(job))
    }

    /// Takes the job from a holder that is alive but silent. Its lease is gone, so it can write nothing more.
    pub fn break_claim(&self, id: &str) -> Result<()> {
        crate::workspace::remove(&self.home.folder("locks")?.join(id))
    }

    /// Takes a job whose turn it is as far as it goes, with `work` as the way to get a result. `None` while a person has it.
    pub async fn take_turn(&self, id: &str, work: impl AsyncFn(Job, Claim) -> Result<Job>) -> Result<Option<Job>> {
        let Ok((mut job, claim)) = self.claim_within(id, Duration::from_millis(300)) else { return Ok(None) };
        while job.is_open() || job.is_to_be_redone() {
            job.is_redone |= job.is_to_be_redone();
            job.status = Status::Queued;
            job.cause = None;
            let outcome = self.advance(job, &claim, &work).await;
            job = outcome.or_else(|error| {
                let mut job = self.load(id)?;
                job.end_with(&error);
                self.save(&job).map(|()| job)
            })?;
        }
        Ok(Some(job))
    }

    async fn advance(
        &self,
        mut job: Job,
        claim: &Claim,
        work: &impl AsyncFn(Job, Claim) -> Result<Job>,
    ) -> Result<Job> {
        job.check_folder()?;
        // The second try must not lose the same race, so nothing else lands on its files meanwhile.
        let _reserved =
            if job.is_redone { Some(self.unless_stopped(&job.id, self.reserve_files(&job)).await?) } else { None };
        if job.attempts.is_empty() && job.trip.is_none() {
            job.course.received = self.results_for(&job)?;
        }
        if !job.awaits_delivery() {
            let held = Claim(claim.0.try_clone()?);
            job = work(job, held).await?;
        }
        if job.is_open() && job.awaits_delivery() {
            job.status = Status::Running;
            job.question = None;
            job.next = None;
            self.save(&job)?;
            let id = job.id.clone();
            let store = Store::open(&self.home, &job.folder, &job.id)?;
            match self.unless_stopped(&id, self.deliver_kept(&mut job, &store)).await {
                Ok(()) => drop(store.tidy(job.stored_patches())),
                Err(error) => job.end_with(&error),
            }
            self.save(&job)?;
        }
        Ok(job)
    }

    /// The way to get a result on this machine.
    pub async fn work_here(&self, job: Job, claim: Claim) -> Result<Job> {
        self.run(self.enqueue(job, claim).await?).await
    }

    /// What the jobs that this one needs have said and changed.
    fn results_for(&self, job: &Job) -> Result<String> {
        let mut results = String::new();
        for id in self.ledger.needs(&job.id)? {
            let need = self.load(&id)?;
            if need.is_withheld() {
                let hint = format!("`piecework apply {id}` puts it there, and `piecework resume {}` goes on.", job.id);
                return Err(Error::needs_user(format!("It needs {}, whose work is not in your folder.", need.name()))
                    .hint(hint));
            }
            let goal = shorten(&need.card.goal, 1000);
            let summary = need.whole_summary();
            let files = list(need.files().iter().map(|path| need.folder.shown(path)));
            results += &if files.is_empty() {
                earlier_answer(&goal, &summary)
            } else {
                format!("\n\nAn earlier card changed {files}, to: {goal}\nIts worker said: {}", shorten(&summary, 1000))
            };
        }
        Ok(shorten(&results, 100_000).into_owned())
    }

    /// Why a job that is queued cannot start, if a person must act first.
    pub(super) fn hold_up(&self, job: &Job) -> Result<Option<String>> {
        if job.status != Status::Queued || job.terms.batch.is_none() {
            return Ok(None);
        }
        let mut unmet = Vec::new();
        for id in self.ledger.needs(&job.id)? {
            let need = self.load(&id)?;
            if need.status != Status::Done {
                unmet.push(format!("{} ({})", need.name(), need.status.name()));
            }
        }
        Ok((!unmet.is_empty()).then(|| format!("It waits for {}.", list(unmet))))
    }
}

impl Job {
    /// Whether it has yet to reach an end.
    pub fn is_open(&self) -> bool {
        self.status.is_live() || self.status == Status::Interrupted
    }

    fn is_to_be_redone(&self) -> bool {
        self.status == Status::NeedsUser && self.cause == Some(Kind::Clash) && !self.is_redone
    }

    /// Whether its work has passed every gate, and only the folder has yet to get it.
    pub(super) fn awaits_delivery(&self) -> bool {
        let is_settled = self.course.clash.is_none() && self.messages_told == self.messages.len();
        self.passed_on.is_some() && !self.kept.is_empty() && !self.terms.keep_aside && is_settled
    }

    /// Notes that work which passed does not fit what the folder holds now. That is no failure of the worker's.
    pub(super) fn clash(&mut self, problem: &str, output: Option<&str>) -> Error {
        let output = output.map(|output| crate::prompt::fence("", &shorten(output, 4000))).unwrap_or_default();
        let values = [("problem", problem), ("output", &output)];
        self.course.clash =
            Some(crate::prompt::fill(include_str!("../../prompts/clash.md"), &values).trim().to_owned());
        let hint = format!(
            "`piecework resume {0}` has the worker redo it; `piecework apply {0} --force` applies it anyway.",
            self.id
        );
        Error::new(Kind::Clash, format!("Nothing was applied, because {problem}.")).hint(hint)
    }
}
