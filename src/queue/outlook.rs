//! What one job's end means for the others: they go on, wait, or are given up.

use std::time::{Duration, Instant};

use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::job::{Desk, Job};

/// A batch waits through a night for a quota, and no longer.
const LONGEST_WAIT: Duration = Duration::from_hours(12);
/// A quota or a limit may have been raised meanwhile.
const LOOK_AGAIN: Duration = Duration::from_mins(15);
/// When so many jobs in a row are let down, the cause is not in their cards.
const STREAK: usize = 3;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_OUTAGE: Duration = Duration::from_hours(2);

pub enum Outlook {
    Clear,
    /// The job is with someone else, and tells nothing.
    Unchanged,
    /// A provider has let the job of this id down.
    LetDown(String, Error),
    /// Nobody can work for so long.
    Pause(Duration, Error),
    /// Nobody can work until the user acts.
    Over(Error),
}

impl Outlook {
    /// `is_endless` for a worker that waits for whatever may come.
    pub fn after(desk: &Desk, job: &Job, is_endless: bool) -> Result<Self> {
        let Some(kind) = job.cause else { return Ok(Self::Clear) };
        let message = job.question.as_ref().or(job.notes.first()).cloned().unwrap_or_default();
        let error = Error { kind, message, hint: job.next.clone() };
        let reset = match kind {
            Kind::Outage => return Ok(Self::LetDown(job.id.clone(), error)),
            // The standing queue has other folders' jobs too.
            Kind::Blocked if job.terms.batch != Some(crate::ledger::STANDING) => return Ok(Self::Over(error)),
            // Another machine's quota is in its own ledger.
            Kind::Quota if job.terms.is_remote => Some(Duration::from_mins(1)),
            Kind::Quota => desk.ledger.next_reset(Config::load(&desk.home)?.limits.quota_reserve)?,
            Kind::Exhausted => None,
            _ => return Ok(Self::Clear),
        };
        Ok(match reset.filter(|wait| *wait <= LONGEST_WAIT).or(is_endless.then_some(LOOK_AGAIN)) {
            Some(wait) => Self::Pause(wait.clamp(Duration::from_secs(1), LOOK_AGAIN), error),
            None => Self::Over(error),
        })
    }
}

/// Keeps a provider that is down from using up every card.
#[derive(Default)]
pub struct Outage {
    victims: Vec<String>,
    streak: usize,
    since: Option<Instant>,
    has_worked: bool,
}

impl Outage {
    /// What has never worked, such as a wrong key, is not waited for. The pauses double, since each is as long as the outage.
    pub fn add(&mut self, victim: String, error: Error) -> Outlook {
        self.victims.push(victim);
        self.streak += 1;
        let length = self.since.get_or_insert_with(Instant::now).elapsed();
        match self.streak {
            ..STREAK => Outlook::Unchanged,
            _ if self.has_worked && length < LONGEST_OUTAGE => {
                Outlook::Pause(length.clamp(SHORTEST_PAUSE, LOOK_AGAIN), error)
            }
            _ => Outlook::Over(error),
        }
    }

    /// Returns the jobs that deserve another turn.
    pub fn end(&mut self) -> Vec<String> {
        self.since = None;
        self.has_worked = true;
        if std::mem::take(&mut self.streak) < STREAK { Vec::new() } else { std::mem::take(&mut self.victims) }
    }
}
