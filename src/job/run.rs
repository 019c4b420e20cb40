//! Runs a job to its end, whatever ends it, and leaves the ledger and the disk in order.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};

use super::work::Work;
use super::{Desk, Job, Ready, site};
use crate::config::{Config, ProjectConfig};
use crate::error::{Error, Kind, Result};
use crate::progress::Update;
use crate::receipt::Status;
use crate::route::Team;
use crate::workspace::{Store, drop_idle_caches};

const STOP_POLL: Duration = Duration::from_millis(100);

impl Desk {
    pub async fn run(&self, ready: Ready) -> Result<Job> {
        let Ready { mut job, claim: _claim, config, team, redactor, checks } = ready;
        let stopped = self.stop_signal(job.id.clone())?;
        job.status = Status::Running;
        self.save(&job)?;

        let started = Instant::now();
        let seconds_before = job.seconds;
        let store = Store::open(&self.home, &job.folder, &job.id);
        let mut fixed = job.clone();
        fixed.card.acceptance_tests = checks;
        let job = RefCell::new(job);
        let outcome = match &store {
            Ok(store) => self.run_in_workspace(&job, &fixed, &config, &team, store, stopped).await,
            Err(error) => Err(error.clone()),
        };
        let mut job = job.into_inner();
        match outcome {
            Ok(status) => job.status = status,
            Err(error) => job.end_with(&error),
        }
        site::redact(&mut job, &redactor);
        job.seconds = seconds_before + started.elapsed().as_secs_f64();
        if self.save(&job).is_ok() {
            // Nothing can be sent from here on, and what came too late for a worker waits for `resume`.
            if !self.ledger.messages(&job.id)?.is_empty() {
                job.notes.push(format!("Your message came too late. `piecework resume {}` passes it on.", job.id));
                self.collect_mail(&mut job)?;
            }
            // What is not cleared away now goes with the next job.
            let _ = store.and_then(|store| store.tidy(job.stored_patches()));
        } else {
            self.ledger.check_lease()?;
            // On a full disk, the caches make room for the receipt.
            drop(store);
            drop_idle_caches(&self.home)?;
            self.save(&job)?;
        }
        Ok(job)
    }

    async fn run_in_workspace(
        &self,
        job: &RefCell<Job>,
        fixed: &Job,
        config: &Config,
        team: &Team,
        store: &Store,
        stopped: impl Future,
    ) -> Result<Status> {
        let limit = fixed.terms.timeout.unwrap_or(config.limits.timeout);
        let deadline = tokio::time::sleep(limit);
        (self.progress)(Update::Stage("copying the project".to_owned()));
        let workspace = self.workspace(fixed, config, store)?;
        let project = ProjectConfig::load(&store.files_of(&fixed.folder))?;
        let mut sandbox = workspace.sandbox.describe(workspace.grants.network, &workspace.grants.ports);
        if workspace.sandbox.name().is_some() && team.all_workers().any(|worker| worker.vendor.is_some()) {
            sandbox += " for checks; an agent keeps its network and its login";
        }
        (self.progress)(Update::Say(format!("Sandbox: {sandbox}")));

        let mut work = Work::new(self, job, fixed, config, &project, team, &workspace);
        let outcome = tokio::select! {
            biased;
            _ = stopped => Ok(Status::Cancelled),
            () = deadline => Err(Error::over_limit(format!("the time limit of {:#} ran out", jiff::SignedDuration::try_from(limit).unwrap_or_default()))
                .hint(format!("`piecework resume {} --timeout DURATION` goes on.", fixed.id))),
            outcome = work.until_done() => outcome,
        };
        let kept = work.wrap_up();
        site::redact(&mut job.borrow_mut(), &workspace.redactor);
        outcome.and_then(|status| kept.map(|()| status))
    }

    pub async fn unless_stopped<T>(&self, id: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            _ = self.stop_signal(id.to_owned())? => Err(Error::new(Kind::Stopped, "it was stopped")),
            outcome = work => outcome,
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halt.load(Ordering::Relaxed)
    }

    /// Ends on a signal, on `stop`, when the desk is halted, or when the job's lease has gone.
    fn stop_signal(&self, id: String) -> Result<impl Future> {
        let signal = signalled()?;
        let asked = async move {
            while !self.is_halted()
                && !self.ledger.stop_requested(&id).unwrap_or(false)
                && self.ledger.check_lease().is_ok()
            {
                tokio::time::sleep(STOP_POLL).await;
            }
        };
        Ok(async move {
            tokio::select! {
                () = signal => self.halt.store(true, Ordering::Relaxed),
                () = asked => {}
            }
        })
    }
}

/// Ends on Ctrl-C or SIGTERM, from this call on.
pub fn signalled() -> Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
