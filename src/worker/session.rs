//! One conversation: its transcript, and the meter that it is charged to.

use std::time::Instant;

use super::correction::ReplyFault;
use super::{Assignment, Ending, INTERRUPTED};
use crate::cost::estimate_tokens;
use crate::error::Result;
use crate::ledger::Meter;
use crate::model::{Failure, Model, Request};
use crate::progress::{Progress, Update};
use crate::redact::Redactor;
use crate::role::Role;
use crate::transcript::{Event, Reply, ToolCall};

pub struct Session<'a> {
    pub meter: Meter<'a>,
    pub events: Vec<Event>,
    pub temperature: Option<f64>,
    pub redactor: &'a Redactor,
    pub progress: &'a Progress,
}

impl Session<'_> {
    /// Redacts an event, and adds it to the transcript and the ledger.
    pub fn record(&mut self, mut event: Event, started: Instant) -> Result<()> {
        event.redact(self.redactor);
        let Meter { ledger, job, role, attempt, .. } = self.meter;
        ledger.add_step(job, role, attempt, started.elapsed().as_secs_f64(), &event)?;
        self.events.push(event);
        Ok(())
    }

    pub fn tell(&mut self, text: impl Into<String>) -> Result<()> {
        self.record(Event::Prompt { text: text.into() }, Instant::now())
    }

    /// Starts the conversation, or takes it up again. A call that was never answered would make the next request invalid.
    pub(super) fn take_up(&mut self, assignment: &Assignment) -> Result<()> {
        if self.events.is_empty() {
            return self.tell([&assignment.card.brief(), assignment.news].join("\n\n").trim_end());
        }
        for ToolCall { id, name, .. } in self.unanswered_calls() {
            let was_question = name == "ask_user";
            let output = if was_question { "The user's reply follows." } else { INTERRUPTED };
            let result = Event::ToolResult { id, name, output: output.to_owned(), failed: !was_question };
            self.record(result, Instant::now())?;
        }
        self.tell(if assignment.news.is_empty() { "Go on with the task." } else { assignment.news })
    }

    fn unanswered_calls(&self) -> Vec<ToolCall> {
        let mut calls: Vec<&ToolCall> = Vec::new();
        for event in &self.events {
            if let Event::Reply(reply) = event {
                calls.extend(&reply.calls);
            } else if let Event::ToolResult { id, .. } = event
                && let Some(place) = calls.iter().position(|call| call.id == *id)
            {
                calls.remove(place);
            }
        }
        calls.into_iter().cloned().collect()
    }

    /// One prompt and its reply, with no history and no tools.
    pub async fn exchange(
        &mut self,
        model: &Model,
        system: &str,
        prompt: String,
        schema: Option<&serde_json::Value>,
        variation: u64,
    ) -> Result<Reply, Failure> {
        let tokens = estimate_tokens(system.len() + prompt.len());
        if tokens > model.prompt_room() {
            return Err(Failure::TooLong);
        }
        self.tell(prompt)?;

        let started = Instant::now();
        let events = &Vec::from_iter(self.events.last());
        let request = Request { system, events, tools: &[], schema, temperature: self.temperature, tokens, variation };
        let reply = self.ask(model, &request).await?;
        self.record(Event::Reply(reply.clone()), started)?;
        Ok(reply)
    }

    /// An exchange that is repeated once with a corrective message, if its reply cannot be used.
    pub(super) async fn exchange_with_correction(
        &mut self,
        model: &Model,
        system: &str,
        prompt: String,
        schema: Option<&serde_json::Value>,
    ) -> Result<Result<String, Ending>, Failure> {
        let mut reply = self.exchange(model, system, prompt.clone(), schema, 0).await?;
        // A missing structured answer is asked for again by the caller.
        if let Some(fault) = ReplyFault::detect(&reply).filter(|_| schema.is_none()) {
            let prompt = format!("{prompt}\n\n{}", fault.create_correction(false));
            reply = self.exchange(model, system, prompt, schema, 0).await?;
        }
        Ok(ReplyFault::detect(&reply).map_or(Ok(reply.text), |fault| Err(fault.end_attempt())))
    }

    /// Records something that we did for a model that cannot call tools.
    pub fn record_action(&mut self, name: &str, output: String, failed: bool, started: Instant) -> Result<()> {
        self.record(Event::ToolResult { id: String::new(), name: name.to_owned(), output, failed }, started)
    }

    /// Calls the model. The reply is as the model wrote it; [`Self::record`] keeps a redacted copy.
    pub async fn ask(&self, model: &Model, request: &Request<'_>) -> Result<Reply, Failure> {
        let reply = model.complete(request, self.meter, self.progress).await?;
        self.show_cost()?;
        Ok(reply)
    }

    pub(super) fn show_cost(&self) -> Result<()> {
        (self.progress)(Update::Cost(self.meter.ledger.spend(self.meter.job)?.cost_usd));
        Ok(())
    }

    /// The progress line is the worker's, so an advisor that runs beside it keeps off.
    pub(super) fn announce(&self, call: &ToolCall, role: Role) {
        if role != Role::Advisor {
            (self.progress)(Update::Doing(self.redactor.redact(&call.label())));
        }
    }
}
