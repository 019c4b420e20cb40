//! One metered call, with its retries.

use std::borrow::Cow;

use super::failure::RequestError;
use super::retry::{MAX_PAUSE, RetryState};
use super::wire::Draft;
use super::{Failure, Model, Request, embedded, get_wire, stream};
use crate::cost::{Usage, estimate_tokens};
use crate::error::{Error, Result};
use crate::ledger::{Meter, Outcome, Reservation};
use crate::progress::Progress;
use crate::transcript::{CallDefect, Reply};

impl Model {
    /// One normalized reply. Every request is metered, and transient failures are retried.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        meter: Meter<'_>,
        progress: &Progress,
    ) -> Result<Reply, Failure> {
        let mut retries = RetryState::new(self, meter, progress);
        loop {
            if let Some(left) = self.heed_pause(meter, MAX_PAUSE).await?
                && meter.ledger.is_leased()
            {
                let problem = format!("{} has asked for a pause of {} seconds", self.source_name(), left.as_secs());
                return Err(Error::quota(problem).hint("Resume then.").into());
            }
            let events = self.strip_stale_reasoning(request.events);
            let adapted = Request {
                events: &Vec::from_iter(events.iter().map(Cow::as_ref)),
                schema: request.schema.filter(|_| self.takes_schema(!request.tools.is_empty())),
                temperature: request
                    .temperature
                    .filter(|_| !self.learned.rejected_fields.borrow().contains("temperature")),
                ..*request
            };
            match self.try_once(&adapted, meter, progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) => retries.recover(error, request).await?,
            }
        }
    }

    async fn try_once(
        &self,
        request: &Request<'_>,
        meter: Meter<'_>,
        progress: &Progress,
    ) -> Result<Reply, RequestError> {
        let _seat = self.seat(progress).await?;
        // It may have been asked for while this call waited for its seat.
        self.heed_pause(meter, MAX_PAUSE).await?;
        let (reservation, _flight) = self.reserve(meter, request.tokens).await?;
        let max_output = reservation.max_output;

        let mut call = Call { reservation, prompt: request.tokens, draft: Draft::default(), is_open: true };
        let result = match get_wire(self.api) {
            Some(wire) => stream::complete(self, wire, request, max_output, &mut call.draft).await,
            None => Ok(embedded::complete(self, request, max_output, &mut call.draft, progress).await?),
        };
        let (usage, cost_usd) = call.close()?;

        let reply = match result {
            // The model can correct its own mistake once it is told of it.
            Err(RequestError::MalformedOutput(cause)) => {
                let cause = format!("the provider could not parse it ({cause})");
                Reply { call_defect: Some(CallDefect::Malformed(cause)), ..Reply::default() }
            }
            result => result?,
        };
        if reply.cut_off && max_output < self.max_output() {
            return Err(Error::over_limit("the money ran out in the middle of a reply")
                .hint("Resume with a higher `--budget`, or raise `limits.daily_usd`.")
                .into());
        }
        Ok(Reply { usage, cost_usd, ..reply })
    }
}

/// A call in flight. One that is dropped, by a stop or a time-out, is settled for what had arrived.
struct Call<'a> {
    reservation: Reservation<'a>,
    prompt: u64,
    draft: Draft,
    is_open: bool,
}

impl Call<'_> {
    fn close(&mut self) -> Result<(Usage, Option<f64>)> {
        self.is_open = false;
        let draft = &self.draft;
        if draft.was_refused {
            self.reservation.release()?;
            return Ok((Usage::default(), None));
        }
        let reported = draft.usage.filter(|usage| usage.prompt() > 0);
        let estimated = reported.is_none() || draft.finish_reason.is_none();
        let mut usage = reported.unwrap_or(Usage { input: self.prompt, ..Usage::default() });
        if estimated {
            usage.output = usage.output.max(estimate_tokens(draft.native.to_string().len()));
        }
        let cost = self.reservation.settle(&Outcome { usage, billed_usd: draft.billed_usd, estimated })?;
        Ok((usage, cost))
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.close();
        }
    }
}
