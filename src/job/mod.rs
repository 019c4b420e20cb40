//! Jobs, from a card to a receipt. The loop is in `work/`.

mod attention;
mod course;
mod deliver;
mod mail;
mod neighbours;
#[cfg(feature = "temporal")]
mod parcel;
mod queued;
mod record;
mod recorded;
mod recover;
mod roster;
mod run;
mod site;
mod verdict;
mod work;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use self::attention::Matter;
pub use self::queued::Intake;
#[cfg(feature = "temporal")]
pub use self::record::new_id;
pub use self::record::{Job, Terms};
pub use self::roster::Entry;
pub use self::run::signalled;
pub use self::site::secrets;
use crate::card::Card;
use crate::config::{Config, ProjectConfig};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::ledger::Ledger;
use crate::progress::{Progress, Update};
use crate::receipt::{Receipt, Status};
use crate::redact::{MARK, Redactor};
use crate::role::Role;
use crate::route::{Hirer, Team};
use crate::transcript::Event;
use crate::workspace::{self, Folder, Store};

/// Where jobs are handed in, looked up and settled.
pub struct Desk {
    pub home: Home,
    pub ledger: Ledger,
    pub progress: Progress,
    /// Once it is set, every job of this desk stops.
    pub halt: Arc<AtomicBool>,
}

/// The sole right to change a job. A job that is listed as live while nobody holds this was interrupted.
pub struct Claim(pub File);

/// A job that is queued, with all that it needs to run.
pub struct Ready {
    pub job: Job,
    pub claim: Claim,
    config: Config,
    team: Team,
    redactor: Redactor,
    /// The acceptance checks as they were typed. The job holds them redacted.
    checks: Vec<String>,
}

impl Desk {
    /// Opens the ledger, and settles whatever a crash has left.
    pub fn open(progress: Progress) -> Result<Self> {
        let desk = Self { progress, ..Self::open_quietly()? };
        desk.recover()?;
        Ok(desk)
    }

    /// For a caller that has nobody to show progress to, and no time for what a crash has left.
    pub fn open_quietly() -> Result<Self> {
        let home = Home::find()?;
        Ok(Self { ledger: Ledger::open(&home)?, home, progress: Arc::new(|_| ()), halt: Arc::default() })
    }

    /// The job once it has ended, or as it is when `patience` has run out.
    pub async fn wait(&self, id: &str, patience: Duration) -> Result<Job> {
        let started = Instant::now();
        while self.try_claim(id)?.is_none() && started.elapsed() < patience {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.recover()?;
        self.load(id)
    }

    /// Checks the call, the card and the config, and only then records a new job. `parts` are its cards, if it has several.
    pub async fn submit(&self, folder: Folder, card: Card, parts: Vec<Card>, terms: Terms) -> Result<Ready> {
        folder.validate()?;
        card.validate().map_err(|(_, error)| error)?;
        let branch = folder.branch()?;
        loop {
            let job = Job::new(folder.clone(), branch.clone(), card.clone(), parts.clone(), terms.clone());
            if let Some(claim) = self.try_claim(&job.id)?
                && self.ledger.job::<Job>(&job.id)?.is_none()
            {
                return self.enqueue(job, claim).await;
            }
        }
    }

    /// Queues a job that has ended once more. It `approves` the action that waits, or refuses it.
    pub async fn reopen(
        &self,
        id: &str,
        message: Option<String>,
        approves: bool,
        amend: impl FnOnce(&mut Job),
    ) -> Result<Ready> {
        let (mut job, claim) = self.revisit(id)?;
        if !self.ledger.answer_asked(id, approves)? && approves {
            return Err(Error::usage(format!("the job {id} waits for no approval")).hint("Leave out `--approve`."));
        }
        self.collect_mail(&mut job)?;
        if let Some(message) = message.filter(|message| !message.trim().is_empty()) {
            job.hear(message);
        }
        if job.patches().next().is_none() {
            job.branch = job.folder.branch()?;
        }
        amend(&mut job);
        if job.terms.is_remote
            && let Err(error) = self.check_team(&mut job.terms.choice.clone()).await
        {
            job.status = Status::Cancelled;
            job.cause = None;
            job.question = None;
            job.next = None;
            let redactor = site::secrets(&Config::load(&self.home)?, &job.folder).for_text();
            site::redact(&mut job, &redactor);
            self.save(&job)?;
            return Err(Error::needs_user(format!("This machine cannot run the job: {error}"))
                .hint("What you said is noted. `piecework batch FILE --resume` sends it to the workers."));
        }
        self.enqueue(job, claim).await
    }

    /// Takes over a job that another process has queued, together with that process's claim.
    pub async fn adopt(&self, id: &str, claim: Claim) -> Result<Ready> {
        let mut job = self.load(id)?;
        let held = Claim(claim.0.try_clone()?);
        self.enqueue(job.clone(), held).await.inspect_err(|error| {
            // Nobody is watching, so the receipt has to say it.
            job.end_with(error);
            let _ = self.save(&job);
        })
    }

    async fn enqueue(&self, mut job: Job, claim: Claim) -> Result<Ready> {
        let mut config = Config::load(&self.home)?;
        let project = ProjectConfig::load(job.folder.path())?;
        if job.terms.is_remote {
            config.drop_actions();
        }
        let team = Team::assemble(&mut job.terms.choice, self.hirer(&config)).await?;
        let redactor = site::secrets(&config, &job.folder).for_text();
        let checks = job.card.acceptance_tests.clone();
        job.admit(&config, &project, &team, &redactor)?;
        if checks.iter().any(|command| command.contains(MARK)) {
            return Err(secret_check());
        }
        self.save(&job)?;
        let lines = team.describe().into_iter().filter(|line| !job.terms.plan_only || line.starts_with("Planner"));
        lines.for_each(|line| (self.progress)(Update::Say(line)));
        Ok(Ready { job, claim, config, team, redactor, checks })
    }

    pub fn hirer<'a>(&'a self, config: &'a Config) -> Hirer<'a> {
        Hirer {
            config,
            home: &self.home,
            ledger: &self.ledger,
            keeps_to_subscriptions: false,
            selection: crate::worker::Selection::Configured,
        }
    }

    /// `name` is an id, the start of one, or `last`: the job last started, resumed, applied or undone in this folder.
    pub fn find(&self, name: &str) -> Result<Job> {
        let none = |message: String| Error::usage(message).hint("`piecework jobs` lists them all.");
        if name == "last" {
            let root = Folder::current()?.root;
            let id = self.ledger.last_id(&root)?.ok_or_else(|| none(format!("no job has run in {root}")))?;
            return self.load(&id);
        }
        match &self.ledger.ids_starting_with(name)?[..] {
            [id] if !name.is_empty() => self.load(id),
            [] | [_] => Err(none(format!("there is no job `{name}`"))),
            ids => Err(Error::usage(format!("`{name}` fits several jobs, such as {}", ids.join(", ")))
                .hint("Give more of the id.")),
        }
    }

    pub fn receipt(&self, job: &Job) -> Result<Receipt> {
        let redone =
            job.is_redone.then(|| "It clashed with another change, and was redone on the new version.".to_owned());
        Ok(Receipt {
            id: job.id.clone(),
            card: job.card.id.clone(),
            status: job.status,
            evidence: job.evidence,
            goal: job.card.goal.clone(),
            folder: job.folder.path().to_owned(),
            summary: job.whole_summary(),
            question: job.question.clone(),
            notes: self.hold_up(job)?.into_iter().chain(job.notes.clone()).chain(redone).collect(),
            next: job.next.clone().or_else(|| job.advice()),
            files: job.files(),
            applied: job.is_applied(),
            cards: if job.course.cards.is_empty() { Vec::new() } else { job.card.parts(&job.course.cards) },
            attempts: job.attempts.clone(),
            actions: self.ledger.deeds(&job.id)?,
            supervision: job.supervision.clone(),
            discussion: job.discussion.clone(),
            verdict: job.verdicts.last().filter(|verdict| verdict.attempt == job.attempts.len()).cloned(),
            spend: self.ledger.spend(&job.id)?,
            seconds: (job.seconds * 1000.0).round() / 1000.0,
            seconds_by_role: self.ledger.seconds_by_role(&job.id)?,
        })
    }

    /// Asks a job to stop, and waits until it has.
    pub fn stop(&self, id: &str) -> Result<Job> {
        self.ledger.request_stop(id)?;
        let (mut job, _claim) = self.claim_within(id, Duration::from_mins(1))?;
        if job.is_open() {
            job.status = Status::Cancelled;
            self.save(&job)?;
        }
        Ok(job)
    }

    pub fn diff(&self, job: &Job) -> Result<Vec<u8>> {
        job.check_remembered()?;
        let store = Store::open(&self.home, &job.folder, &job.id)?;
        Ok(job.patches().map(|patch| store.diff(patch)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Drops the means to show and undo the jobs that were applied and are older than `age`. Returns the bytes freed.
    pub fn forget(&self, age: Duration) -> Result<u64> {
        let is_old = |job: &Job| jiff::Timestamp::now().duration_since(job.created_at).unsigned_abs() >= age;
        let is_chosen = |job: &Job| is_old(job) && job.is_applied() && !job.is_forgotten;
        let mut freed = 0;
        for listed in self.ledger.jobs::<Job>(None, None)?.iter().filter(|job| is_chosen(job)) {
            let Some(_claim) = self.try_claim(&listed.id)? else { continue };
            if let Some(job) = Some(self.load(&listed.id)?).filter(is_chosen) {
                self.save(&Job { is_forgotten: true, ..job })?;
                freed += workspace::drop_kept(&self.home, &listed.id)?;
            }
        }
        Ok(freed)
    }

    /// The latest worker's own events.
    fn conversation(&self, job: &Job) -> Result<Vec<Event>> {
        let first = job.conversation.as_ref().map_or(job.attempts.len(), |conversation| conversation.first_attempt);
        let own = self
            .ledger
            .steps(&job.id)?
            .into_iter()
            .filter(|step| step.role == Role::Worker.name() && step.attempt >= first);
        Ok(own.map(|step| step.event).collect())
    }

    pub fn load(&self, id: &str) -> Result<Job> {
        self.ledger.job(id)?.ok_or_else(|| Error::fault(format!("the job {id} is not in the ledger")))
    }

    fn save(&self, job: &Job) -> Result<()> {
        self.ledger.save_job(&job.id, &job.folder.root, job.status, job)
    }

    /// A job that has ended and whose folder and work are still there.
    fn claim(&self, id: &str) -> Result<(Job, Claim)> {
        let (job, claim) = self.claim_soon(id)?;
        job.check_remembered()?;
        job.check_folder()?;
        if job.trip.is_some() {
            return Err(Error::usage(format!("the job {id} is on another machine"))
                .hint("`piecework batch FILE --resume` gets it back."));
        }
        Ok((job, claim))
    }

    /// The same for the user, to whom it is `last` from now on.
    fn revisit(&self, id: &str) -> Result<(Job, Claim)> {
        let (job, claim) = self.claim(id)?;
        self.ledger.note_revisit(&job.folder.root, id)?;
        Ok((job, claim))
    }

    /// A job that has just ended may still be clearing up.
    fn claim_soon(&self, id: &str) -> Result<(Job, Claim)> {
        self.claim_within(id, Duration::from_millis(300))
    }

    fn claim_within(&self, id: &str, patience: Duration) -> Result<(Job, Claim)> {
        let started = Instant::now();
        while started.elapsed() < patience {
            if let Some(claim) = self.try_claim(id)? {
                return Ok((self.load(id)?, claim));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(Error::usage(format!("the job {id} is still running"))
            .hint(format!("Wait for it, or use `piecework stop {id}`.")))
    }

    fn try_claim(&self, id: &str) -> Result<Option<Claim>> {
        Ok(workspace::try_lock(&self.home.folder("locks")?.join(id))?.map(Claim))
    }
}

impl Ready {
    /// Hands the job to a process of its own.
    pub fn detach(self) -> Result<Job> {
        crate::sandbox::spawn_detached(&["internal", "work", &self.job.id], self.claim.0).map(|()| self.job)
    }
}

fn secret_check() -> Error {
    Error::usage("a check holds a secret, which is never stored")
        .hint("Start a new job whose check reads the secret from a variable, and grant that with `env`.")
}

impl Job {
    /// Holds its cards to the project and the team, and makes it a queued job with no secret in it.
    fn admit(&mut self, config: &Config, project: &ProjectConfig, team: &Team, redactor: &Redactor) -> Result<()> {
        self.card.mode = self.card.mode.or(team.mode);
        for card in self.card.parts(&self.course.cards) {
            site::scope(&self.folder, &card, project)?;
            // The team of another machine is not known here.
            if !team.workers.is_empty() {
                team.check_fit(&card, config)?;
            }
        }
        self.status = Status::Queued;
        self.cause = None;
        self.question = None;
        self.next = None;
        self.notes = Vec::new();
        site::redact(self, redactor);
        let mut stored = self.course.cards.iter().flat_map(|card| &card.acceptance_tests);
        if stored.any(|command| command.contains(MARK)) { Err(secret_check()) } else { Ok(()) }
    }

    fn check_folder(&self) -> Result<()> {
        let gone =
            || Error::usage(format!("{} is gone", self.folder.root)).hint("`piecework diff` still shows the work.");
        if self.folder.path().is_dir() { Ok(()) } else { Err(gone()) }
    }

    fn check_remembered(&self) -> Result<()> {
        if self.is_forgotten {
            return Err(Error::usage(format!("`gc --forget` has dropped the files of {}", self.id))
                .hint("Use git, or start a new job."));
        }
        Ok(())
    }
}
