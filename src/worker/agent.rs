//! Our own agent: ask the model, run its tools, repeat.

use std::time::Instant;

use super::context::View;
use super::correction::{Corrections, ReplyFault};
use super::rut::{Rut, out_of_turns};
use super::tools::{self, Outcome, Tool};
use super::{Assignment, Ending, INTERRUPTED, Session, spoken};
use crate::card::Mode;
use crate::error::{Error, Result};
use crate::model::{Failure, Model, Request, ToolSpec};
use crate::receipt::Severity;
use crate::role::Role;
use crate::transcript::{CallDefect, Event, Reply, ToolCall};
use crate::workspace::Workspace;

pub const MOST_TURNS: usize = 200;
pub const MOST_RESULT_BYTES: usize = 40_000;
/// A smaller prompt fits any server's context, so its rejection has another cause.
const MIN_OVERFLOW_TOKENS: u64 = 2000;

pub async fn work(model: &Model, session: &mut Session<'_>, assignment: &Assignment<'_>) -> Result<Ending, Failure> {
    let inbox = assignment.inbox;
    let tools = tools_for(model, assignment);
    let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
    let system = assignment.system_prompt(false, "");
    // Whoever watches has the card already.
    let mut seen = session.events.len().max(1);
    session.take_up(assignment)?;

    let mut corrections = Corrections::default();
    let mut rut = Rut::default();
    for _ in 0..assignment.most_turns {
        if let Some(news) = inbox.take()? {
            session.tell(news)?;
        }
        let reply = tokio::select! {
            biased;
            () = inbox.interruption(Severity::Concern) => continue,
            reply = next_reply(model, session, &system, &specs, assignment) => reply?,
        };
        let ending = run_calls(&reply.calls, &tools, session, assignment, model.prompt_room(), &mut rut).await?;
        inbox.see(&session.events[seen..]);
        seen = session.events.len();
        if let Some(ending) = ending {
            return Ok(ending);
        }

        if !reply.calls.is_empty() {
            corrections = Corrections::default();
        } else {
            match ReplyFault::detect(&reply).filter(|fault| !is_left_to_caller(fault, assignment)) {
                // A long task can hit the limit again with each smaller step, so the loop detector ends those.
                Some(fault) if corrections.admit(&fault) || fault == ReplyFault::Truncated => {
                    session.tell(fault.create_correction(!specs.is_empty()))?;
                }
                Some(fault) if !is_example_call(&fault, assignment)? => return Ok(fault.end_attempt()),
                _ if inbox.last_word().await => continue,
                _ => return Ok(Ending::Answered(reply.text)),
            }
        }
        if let Some(ending) = rut.after_turn() {
            return Ok(ending);
        }
    }
    Ok(out_of_turns(assignment.most_turns))
}

/// An advisor may have nothing to say, and a missing structured answer is asked for again with its schema.
fn is_left_to_caller(fault: &ReplyFault, assignment: &Assignment) -> bool {
    *fault == ReplyFault::Empty && (assignment.schema.is_some() || assignment.role == Role::Advisor)
}

/// Whether a call that the model has kept in its text after a correction is part of a real answer.
fn is_example_call(fault: &ReplyFault, assignment: &Assignment) -> Result<bool> {
    let is_ambiguous = *fault == ReplyFault::Call(CallDefect::Ambiguous);
    Ok(is_ambiguous && (assignment.card.mode() == Mode::Read || !assignment.workspace.work()?.is_empty()))
}

fn tools_for<'a>(model: &Model, assignment: &Assignment<'a>) -> Vec<&'a dyn Tool> {
    // Some models can be held to a schema only in a request without tools.
    if assignment.is_answer_only && model.takes_schema(false) && !model.takes_schema(true) {
        return Vec::new();
    }
    let mut tools: Vec<&dyn Tool> = tools::of(assignment.role, assignment.card.mode());
    tools.retain(|tool| assignment.post.allows(tool.spec().name));
    tools.extend(assignment.tools);
    tools
}

/// Returns the ending, if a call has brought one.
async fn run_calls(
    calls: &[ToolCall],
    tools: &[&dyn Tool],
    session: &mut Session<'_>,
    assignment: &Assignment<'_>,
    room: u64,
    rut: &mut Rut,
) -> Result<Option<Ending>> {
    // A turn's results take at most about a third of the context.
    let room = (room as usize / calls.len().max(1)).clamp(500, MOST_RESULT_BYTES);
    let mut ending = None;
    let mut is_interrupted = false;
    for call in calls {
        let started = Instant::now();
        session.announce(call, assignment.role);
        let outcome = tokio::select! {
            biased;
            () = assignment.inbox.interruption(Severity::Blocker), if !is_interrupted => None,
            outcome = run(call, tools, assignment.workspace, room), if !is_interrupted => Some(outcome?),
            else => None,
        };
        is_interrupted = matches!(outcome, None | Some(Outcome::Last(_)));
        let (output, failed) = match outcome {
            None => (INTERRUPTED.to_owned(), true),
            Some(Outcome::Done(output)) => (output, false),
            Some(Outcome::Failed(output)) => (output, true),
            Some(Outcome::Last(output)) => {
                ending = Some(Ending::Answered(String::new()));
                (output, false)
            }
            Some(Outcome::Question(question)) => return Ok(Some(Ending::Asked(question))),
        };
        (assignment.checkpoint)()?;
        rut.note(call.arguments.clone(), output.clone());
        session.record(Event::ToolResult { id: call.id.clone(), name: call.name.clone(), output, failed }, started)?;
    }
    Ok(ending)
}

/// Asks for the next turn, compacting first where the prompt would not fit the context.
async fn next_reply(
    model: &Model,
    session: &mut Session<'_>,
    system: &str,
    tools: &[ToolSpec<'_>],
    assignment: &Assignment<'_>,
) -> Result<Reply, Failure> {
    loop {
        let view = View::of(&session.events, system, tools);
        if view.tokens() > model.prompt_room() {
            let compaction = view.compact(model.prompt_room()).ok_or(Failure::TooLong)?;
            session.record(compaction, Instant::now())?;
            continue;
        }

        let started = Instant::now();
        let turn = Turn { model, system, tools, assignment };
        let called_tools = model.calls_tools();
        let reply = match turn.request_reply(session, &view).await {
            Err(Failure::NoTools) if assignment.needs_tools() && called_tools => continue,
            Err(Failure::TooLong) => continue,
            Err(Failure::Rejected(error)) => turn.retry_compacted(session, error).await?,
            reply => reply?,
        };
        session.record(Event::Reply(reply.clone()), started)?;
        return Ok(reply);
    }
}

/// What a request consists of, apart from the conversation.
struct Turn<'a> {
    model: &'a Model,
    system: &'a str,
    tools: &'a [ToolSpec<'a>],
    assignment: &'a Assignment<'a>,
}

impl Turn<'_> {
    async fn request_reply(&self, session: &Session<'_>, view: &View<'_>) -> Result<Reply, Failure> {
        let Self { model, system, tools, assignment } = *self;
        let request = Request {
            system,
            events: &view.events(),
            tools,
            schema: assignment.schema,
            temperature: session.temperature,
            tokens: view.tokens(),
            variation: 0,
        };
        if !model.calls_tools() && assignment.needs_tools() {
            spoken::ask(model, session, request, assignment.post).await
        } else {
            session.ask(model, &request).await
        }
    }

    /// Tests whether `rejection` is an overflow in unknown words. The compaction is kept only if it helps.
    async fn retry_compacted(&self, session: &mut Session<'_>, rejection: Error) -> Result<Reply, Failure> {
        let view = View::of(&session.events, self.system, self.tools);
        let rejected_tokens = view.tokens();
        let compaction = view.compact(rejected_tokens * 3 / 4).filter(|_| rejected_tokens >= MIN_OVERFLOW_TOKENS);
        let Some(compaction) = compaction else { return Err(Failure::Rejected(rejection)) };

        let events = [&session.events[..], std::slice::from_ref(&compaction)].concat();
        let reply = match self.request_reply(session, &View::of(&events, self.system, self.tools)).await {
            Err(Failure::Rejected(_)) => return Err(Failure::Rejected(rejection)),
            reply => reply?,
        };
        self.model.limit_prompt(rejected_tokens);
        session.record(compaction, Instant::now())?;
        Ok(reply)
    }
}

pub async fn run(call: &ToolCall, tools: &[&dyn Tool], workspace: &Workspace<'_>, room: usize) -> Result<Outcome> {
    let Some(tool) = tools.iter().find(|tool| tool.spec().name == call.name) else {
        let names = crate::output::list(tools.iter().map(|tool| tool.spec().name));
        return Ok(Outcome::Failed(format!("You have no tool `{}`, so nothing ran. Use one of: {names}.", call.name)));
    };
    let Some(values) = call.object() else {
        return Ok(Outcome::Failed(format!(
            "The arguments are not a valid JSON object, so nothing ran. If they were cut off, send less at a time. \
             Call `{}` again with {}.",
            call.name,
            tool.spec().parameters["required"]
        )));
    };
    match tool.run(tools::Arguments { values, room }, workspace).await {
        Err(error) if error.is_the_callers() => Ok(Outcome::Failed(error.message)),
        outcome => outcome,
    }
}
