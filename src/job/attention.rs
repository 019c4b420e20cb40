//! The jobs that wait for a person, and the command that settles each.

use super::{Desk, Job};
use crate::error::Result;
use crate::receipt::{Evidence, Status};

/// How many of the latest jobs of each kind are looked at.
const LOOKED_AT: u32 = 200;
/// A question or kept work waits for ever. Anything else is history after this.
const FRESH: jiff::SignedDuration = jiff::SignedDuration::from_hours(7 * 24);

pub struct Matter {
    pub job: Job,
    /// Otherwise it is a result that is worth a review.
    pub is_a_decision: bool,
    pub reason: String,
    /// With its commands in backticks.
    pub next: String,
}

impl Desk {
    /// Up to `most`, with how many there are. Decisions come first, and questions first among those. A verdict settles any.
    pub fn matters(&self, most: usize) -> Result<(Vec<Matter>, usize)> {
        let is_fresh = |job: &Job| jiff::Timestamp::now().duration_since(job.created_at) < FRESH;
        let is_unproven = |job: &Job| job.is_applied() && job.evidence < Evidence::Checked && is_fresh(job);
        let mut jobs: Vec<Job> = self.ledger.troubled_jobs(LOOKED_AT)?;
        for id in self.ledger.live_ids()? {
            jobs.extend(Some(self.as_it_stands(self.load(&id)?)?).filter(|job| job.status == Status::Interrupted));
        }
        jobs.retain(|job| job.status == Status::NeedsUser || is_fresh(job));
        let done = self.ledger.jobs::<Job>(None, Some(LOOKED_AT))?.into_iter().filter(|job| job.status == Status::Done);
        // One that was undone has had its answer.
        jobs.extend(done.filter(|job| job.is_withheld() && job.deliveries == 0 || is_unproven(job)));
        jobs.retain(|job| job.verdicts.last().is_none_or(|verdict| verdict.attempt < job.attempts.len()));
        jobs.sort_by_key(|job| (job.status == Status::Done && job.is_applied(), job.status != Status::NeedsUser));
        let count = jobs.len();
        Ok((jobs.into_iter().take(most).map(|job| self.matter(job)).collect::<Result<_>>()?, count))
    }

    fn matter(&self, job: Job) -> Result<Matter> {
        let receipt = self.receipt(&job)?;
        let id = &job.id;
        let is_a_decision = job.status != Status::Done || job.is_withheld();
        let reason = match job.status {
            Status::Done if is_a_decision => "It has passed the gates, and is kept aside.".to_owned(),
            Status::Done => format!("It is applied, but {}.", job.evidence.describe().1),
            Status::Interrupted => "Its process was killed.".to_owned(),
            _ => receipt.reason(),
        };
        let review = || format!("`piecework verify {id} --ok 1` if it is right, or `piecework undo {id}`.");
        Ok(Matter { is_a_decision, reason, next: receipt.next.unwrap_or_else(review), job })
    }

    /// As `recover` would leave it, but without writing.
    pub fn as_it_stands(&self, job: Job) -> Result<Job> {
        if job.status != Status::Running || self.try_claim(&job.id)?.is_none() {
            return Ok(job);
        }
        // It may have ended since it was loaded.
        let mut job = self.load(&job.id)?;
        if job.status == Status::Running {
            job.status = Status::Interrupted;
        }
        Ok(job)
    }
}
