//! When a worker runs out of quota, or one that the user did not name is unavailable, another takes over.

use std::time::Duration;

use super::Work;
use super::start::Start;
use crate::error::Result;
use crate::prompt::fill;
use crate::route::Ladder;
use crate::worker::Worker;

/// How long the chosen worker's outage is waited out while another could take over.
const FAILOVER_TIMEOUT: Duration = Duration::from_mins(1);
/// A fallback costs more, so it takes over only if it is up at that moment.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(2);

impl Work<'_> {
    /// An attempt, which goes from one worker to the next with the work so far. Nobody has failed by that.
    ///
    /// When every worker is in an outage, the router's first choice waits for the whole `limits.outage_timeout`.
    pub(super) async fn attempt_with_failover(
        &mut self,
        ladder: &mut Ladder<'_, '_>,
        mut start: Start,
    ) -> Result<Option<String>> {
        let full_timeout = self.config.limits.outage_timeout;
        let mut short_timeout = Some(FAILOVER_TIMEOUT);
        let mut has_moved = false;
        loop {
            let worker = ladder.worker();
            // The only worker left waits in full, unless it is a fallback for one whose outage may end first.
            let has_alternative =
                ladder.has_fallback() || has_moved && self.team.all_workers().any(Worker::is_in_outage);
            let timeout = short_timeout.filter(|_| worker.is_replaceable && has_alternative);
            self.site.meter.budget.outage_timeout = timeout.map_or(full_timeout, |timeout| timeout.min(full_timeout));
            let outcome = self.attempt(worker, start.clone()).await;
            self.site.meter.budget.outage_timeout = full_timeout;
            let Err(error) = outcome else { return outcome };

            self.team.note_quota(&self.desk.ledger)?;
            if worker.rest().is_none_or(|reason| reason.kind != error.kind) {
                return Err(error);
            }
            if worker.is_in_outage() {
                short_timeout = short_timeout.map(|_| FALLBACK_TIMEOUT);
            }
            if !ladder.pass_over_resting() {
                let reason = self.team.rest().unwrap_or_else(|| error.clone());
                let has_waited_in_full = timeout.is_none() && worker.is_in_outage();
                if has_waited_in_full || short_timeout.take().is_none() {
                    return Err(reason);
                }
                self.team.all_workers().for_each(Worker::clear_outage);
                if !ladder.pass_over_resting() {
                    return Err(reason);
                }
            }
            has_moved = true;
            self.checkpoint()?;
            let cause = error.message.trim_end_matches('.');
            let note = format!("The work moved to {}, since {cause}.", ladder.worker().model.name);
            self.say(&note);
            self.job.borrow_mut().notes.push(note);
            start.patch = self.workspace.work()?;
            if !start.patch.since(&self.floor()).is_empty() {
                start.news =
                    fill(include_str!("../../../prompts/take-over.md"), &[("news", &start.news)]).trim().to_owned();
            }
        }
    }

    /// Repeats `step` for as long as it fails with another worker unavailable, since it then chooses a different one.
    pub(super) async fn retry_with_failover<T>(
        &mut self,
        mut step: impl AsyncFnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            let unavailable_count = self.team.note_quota(&self.desk.ledger)?;
            match step(self).await {
                Err(error)
                    if error.is_from_provider() && self.team.note_quota(&self.desk.ledger)? > unavailable_count => {}
                outcome => return outcome,
            }
        }
    }
}
