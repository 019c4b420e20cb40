//! What a person says of a job, and the jobs that there is most to learn from.

use serde::Serialize;

use super::{Desk, Job, site};
use crate::card::Card;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::ledger::Opinion;
use crate::receipt::{Receipt, Status, Verdict};
use crate::transcript::Step;

/// A job that went wrong, with all that it takes to see why.
#[derive(Serialize)]
pub struct Case {
    #[serde(flatten)]
    pub receipt: Receipt,
    pub card: Card,
    pub messages: Vec<String>,
    /// Every verdict, where the receipt has only that on the present result.
    pub verdicts: Vec<Verdict>,
    pub diff: Option<String>,
    pub steps: Vec<Step>,
}

impl Desk {
    /// Records whether the result is right. A later verdict on the same result replaces it.
    pub fn verify(&self, id: &str, ok: bool, reason: Option<&str>) -> Result<Job> {
        let (mut job, _claim) = self.claim_soon(id)?;
        let attempt = job.attempts.len();
        if attempt == 0 {
            return Err(Error::usage(format!("the job {id} has no result to judge"))
                .hint(format!("No worker has started. `piecework show {id}` says why.")));
        }
        let redactor = site::secrets(&Config::load(&self.home)?, &job.folder).for_text();
        job.verdicts.retain(|verdict| verdict.attempt < attempt);
        let since = job.verdicts.last().map_or(0, |verdict| verdict.attempt);
        job.verdicts.push(Verdict { ok, reason: reason.map(|reason| redactor.redact(reason)), attempt });
        self.ledger.set_verdict(id, since, attempt, if ok { Opinion::Right } else { Opinion::Wrong })?;
        self.save(&job).map(|()| job)
    }

    /// The jobs that failed, that a person overruled or in which a role lapsed, oldest first and one at a time.
    pub fn cases(&self) -> Result<impl Iterator<Item = Result<Case>>> {
        let config = Config::load(&self.home)?;
        let jobs = self.ledger.failed_or_judged_ids()?.into_iter().map(|id| self.load(&id));
        let went_wrong = |job: &Job| {
            job.status != Status::Done || job.course.has_a_lapse || job.verdicts.iter().any(|verdict| !verdict.ok)
        };
        Ok(jobs.filter(move |job| job.as_ref().map_or(true, went_wrong)).map(move |job| self.case(job?, &config)))
    }

    /// `None` once `gc --forget` has dropped the files.
    pub fn redacted_diff(&self, job: &Job, config: &Config) -> Result<Option<String>> {
        let redactor = site::secrets(config, &job.folder).for_text();
        let diff = (!job.is_forgotten).then(|| self.diff(job)).transpose()?;
        Ok(diff.map(|diff| redactor.redact(&String::from_utf8_lossy(&diff))))
    }

    fn case(&self, job: Job, config: &Config) -> Result<Case> {
        Ok(Case {
            receipt: self.receipt(&job)?,
            diff: self.redacted_diff(&job, config)?,
            steps: self.ledger.steps(&job.id)?,
            card: job.card,
            messages: job.messages,
            verdicts: job.verdicts,
        })
    }
}
