//! Decides whether a failed request is adapted, repeated after a delay, or given up.

use std::time::{Duration, Instant};

use super::failure::{RequestError, Scope};
use super::{Failure, Model, Request};
use crate::config::MIN_CONTEXT_TOKENS;
use crate::ledger::Meter;
use crate::output::clip;
use crate::progress::{Progress, Update};

/// Each bad reply may be billed, so they are limited by count and not by time.
const MAX_BAD_REPLIES: u32 = 5;
/// A server that has never responded is more often misconfigured than down.
const MAX_FIRST_CONNECTS: u32 = 3;
/// So many delays that a provider states are honoured as they are, even under a short outage timeout.
const MAX_STATED_DELAYS: u32 = 4;
const MAX_STATED_DELAY: Duration = Duration::from_mins(1);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// A queued job gives its lease back instead of waiting longer for a throttled source.
pub const MAX_PAUSE: Duration = Duration::from_mins(5);
const MIN_OUTPUT_TOKENS: u64 = 1024;

/// The failures of one call so far.
pub struct RetryState<'a> {
    model: &'a Model,
    meter: Meter<'a>,
    progress: &'a Progress,
    bad_reply_count: u32,
    outage_count: u32,
    outage_start: Option<Instant>,
}

impl<'a> RetryState<'a> {
    pub fn new(model: &'a Model, meter: Meter<'a>, progress: &'a Progress) -> Self {
        Self { model, meter, progress, bad_reply_count: 0, outage_count: 0, outage_start: None }
    }

    /// Prepares the next request, or returns the failure to end on.
    pub async fn recover(&mut self, error: RequestError, request: &Request<'_>) -> Result<(), Failure> {
        let model = self.model;
        let learned = &model.learned;
        match error {
            RequestError::SchemaRejected => learned.rejects_schemas.set(true),
            RequestError::FieldRejected(field) => drop(learned.rejected_fields.borrow_mut().insert(field)),
            RequestError::StaleReasoning(_) if model.mark_reasoning_stale(request.events) => {}
            RequestError::OutputLimit(_) if model.max_output() > MIN_OUTPUT_TOKENS => {
                learned.max_output_tokens.set(Some(model.max_output() / 2));
            }
            RequestError::StaleReasoning(error) | RequestError::OutputLimit(error) => {
                return Err(Failure::Unavailable(Scope::Model, error));
            }
            RequestError::Overflow { cause, context_tokens } => {
                learned.overflow_cause.replace(Some(cause));
                return self.shrink_context(context_tokens, request.tokens);
            }
            RequestError::BadReply(cause) | RequestError::MalformedOutput(cause) => {
                self.bad_reply_count += 1;
                if self.bad_reply_count == MAX_BAD_REPLIES {
                    let error = model.fault(cause).hint("Resume later, or with `--to` another worker.");
                    return Err(Failure::Unavailable(Scope::Model, error));
                }
                self.sleep_before_retry(compute_backoff(self.bad_reply_count), &cause).await;
            }
            RequestError::Unreachable(cause) => {
                if !learned.has_responded.get() && self.outage_count + 1 == MAX_FIRST_CONNECTS {
                    let setting = model.base_url.variable.as_deref().unwrap_or("the source's `base_url`");
                    let hint = if cause.contains("certificate") {
                        "Set SSL_CERT_FILE or NODE_EXTRA_CA_CERTS to the file of your certificate authority.".to_owned()
                    } else {
                        format!("Check that the server is running, the network, any proxy, and {setting}.")
                    };
                    return Err(Failure::Unavailable(Scope::Source, model.fault(cause).hint(hint)));
                }
                self.wait_out_outage(&cause, None, false).await?;
            }
            RequestError::Outage { delay: Some(delay), is_throttled: true, .. }
                if delay > MAX_PAUSE && self.meter.ledger.is_leased() =>
            {
                self.meter.ledger.pause(model.source_name(), delay)?;
            }
            RequestError::Outage { cause, delay, is_throttled } => {
                self.wait_out_outage(&cause, delay, is_throttled).await?
            }
            RequestError::Failed(failure) => {
                learned.rejects_tools.update(|rejects| rejects || matches!(failure, Failure::NoTools));
                return Err(failure);
            }
        }
        Ok(())
    }

    /// A smaller context also lowers the reply's limit, which servers add to the prompt, so the prompt may fit as it is.
    fn shrink_context(&self, stated_tokens: Option<u64>, prompt_tokens: u64) -> Result<(), Failure> {
        let model = self.model;
        match stated_tokens.filter(|tokens| (MIN_CONTEXT_TOKENS..model.context()).contains(tokens)) {
            Some(tokens) => model.learned.context_tokens.set(Some(tokens)),
            None => model.limit_prompt(prompt_tokens),
        }
        if prompt_tokens <= model.prompt_room() { Ok(()) } else { Err(Failure::TooLong) }
    }

    async fn wait_out_outage(
        &mut self,
        cause: &str,
        stated_delay: Option<Duration>,
        is_throttled: bool,
    ) -> Result<(), Failure> {
        self.outage_count += 1;
        let elapsed = self.outage_start.get_or_insert_with(Instant::now).elapsed();
        let trusted_delay = stated_delay.filter(|_| self.outage_count <= MAX_STATED_DELAYS);
        let delay =
            trusted_delay.unwrap_or_else(|| compute_backoff(self.outage_count).max(stated_delay.unwrap_or_default()));

        let timeout = self.meter.get_outage_timeout();
        let is_within_timeout =
            elapsed + delay <= timeout || trusted_delay.is_some_and(|delay| delay <= MAX_STATED_DELAY);
        let is_within_deadline = self.meter.budget.deadline.is_none_or(|deadline| Instant::now() + delay < deadline);
        if !is_within_timeout || !is_within_deadline {
            let when = stated_delay.map_or("later".to_owned(), |delay| format!("in {} seconds", delay.as_secs()));
            let error = self.model.fault(cause).hint(format!("Resume {when}, or with `--to` another worker."));
            return Err(Failure::Unavailable(Scope::Outage, error));
        }
        if is_throttled {
            self.meter.ledger.pause(self.model.source_name(), delay)?;
        }
        if self.outage_count == MAX_STATED_DELAYS + 1 {
            let timeout = jiff::SignedDuration::try_from(timeout).unwrap_or_default();
            (self.progress)(Update::Say(format!(
                "{} is unavailable, and is retried for up to {timeout:#}.",
                self.model.name
            )));
        }
        self.sleep_before_retry(delay, cause).await;
        Ok(())
    }

    async fn sleep_before_retry(&self, delay: Duration, cause: &str) {
        let headline = clip(cause.split(": ").next().unwrap_or_default(), 60);
        (self.progress)(Update::Doing(format!("waiting {:.1}s after: {headline}", delay.as_secs_f64())));
        tokio::time::sleep(delay).await;
    }
}

fn compute_backoff(failure_count: u32) -> Duration {
    Duration::from_millis(250 << failure_count.min(8)).min(MAX_BACKOFF).mul_f64(0.75 + fastrand::f64() / 2.0)
}
