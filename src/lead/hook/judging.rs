//! The delivery judge of a user's own conversation, when its lead is about to stop.

use std::path::Path;
use std::time::Duration;

use super::payload::{Answer, Payload, stored};
use crate::card::{Card, Mode};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::job::{Desk, secrets};
use crate::lead::Lead;
use crate::lead::conversation::{Chain, Conversation, read_log};
use crate::output::shorten;
use crate::prompt::{fence, fill};
use crate::receipt::Evidence;
use crate::role::Role;
use crate::route::Team;
use crate::supervise::{Action, Audit, Dossier, Judgement, Ruling};
use crate::transcript::{Event, Reply};
use crate::worker::{Site, Worker};
use crate::workspace::{Digest, Patch, Store};

/// Leads give a hook ten minutes.
const PATIENCE: Duration = Duration::from_mins(5);
/// How much of the end of a log tells whether its last turn did anything, and how much the judge's evidence is from.
const GLANCE_BYTES: u64 = 256 << 10;
const EVIDENCE_BYTES: u64 = 16 << 20;

pub async fn judge(desk: &Desk, conversation: &mut Conversation, payload: &Payload) -> Result<Answer> {
    let ledger = &desk.ledger;
    let turn = conversation.turn;
    let log = conversation.log.clone();
    let config = Config::load(&desk.home)?;
    let redactor = secrets(&config, &conversation.folder).for_all();

    let mut recorded = conversation.events(ledger, turn)?;
    let said = stored(payload.last_assistant_message.as_deref().unwrap_or_default(), &redactor);
    let last_words = Event::Reply(Reply { text: without_repeats(&said, &recorded).to_owned(), ..Reply::default() });
    conversation.update(ledger, |conversation| ledger.add_event(&conversation.id, &last_words))?;
    if config.team(Some(crate::config::RELAY))?.is_some_and(|team| team.delivery.is_none()) {
        return Ok(Answer::default());
    }

    recorded.push(last_words.clone());
    let mut events = if has_worked(&recorded) && turn > 0 {
        conversation.events(ledger, 0)?
    } else if let Some(logged) = log.and_then(|log| logged_work(&log, recorded.first().filter(|_| turn > 0))) {
        [logged, vec![last_words]].concat()
    } else if has_worked(&recorded) {
        recorded
    } else {
        return Ok(Answer::default());
    };
    events.iter_mut().for_each(|event| event.redact(&redactor));
    let judging = tokio::time::timeout(PATIENCE, follow_up(desk, &config, conversation, events)).await;
    judging.unwrap_or_else(|_| Err(Error::fault("the judge took more than five minutes")))
}

/// Gemini CLI repeats what it said at the turn's earlier stops.
fn without_repeats<'a>(mut said: &'a str, earlier: &[Event]) -> &'a str {
    for reply in earlier.iter().filter_map(Event::reply) {
        said = said.strip_prefix(&reply.text).filter(|rest| !rest.is_empty()).unwrap_or(said).trim();
    }
    said
}

/// For hooks that were added in the middle of a turn. A log that trails shows an earlier turn than that of `prompt`.
fn logged_work(log: &Path, prompt: Option<&Event>) -> Option<Vec<Event>> {
    let read = |bytes| {
        let mut events = Vec::new();
        let _ = read_log(log, bytes, |event| events.push(event));
        events
    };
    let glance = read(GLANCE_BYTES);
    let turn = latest_turn(&glance);
    let is_this_turn = prompt.is_none() || turn.first() == prompt;
    (is_this_turn && has_worked(turn)).then(|| read(EVIDENCE_BYTES))
}

/// Asks the judge, unless the chain has come to its end.
async fn follow_up(
    desk: &Desk,
    config: &Config,
    conversation: &mut Conversation,
    events: Vec<Event>,
) -> Result<Answer> {
    let team = Team::assemble(&mut Lead::relay(Some(conversation.lead)), desk.hirer(config)).await?;
    let too_small =
        || Error::usage("the embedded model is too small to judge").hint("`piecework agents` says how to get another.");
    let judge = team.judge_of(Evidence::None).ok_or_else(too_small)?;
    let turn = conversation.turn;
    let account = conversation.account();
    let store = Store::open(&desk.home, &conversation.folder, "none")?;
    let workspace = desk.look_at(conversation.folder.clone(), config, &store)?;

    let card = request(&events);
    let mut chain = chain_of(conversation, &events);
    let mut audit = Audit::default();
    events.into_iter().for_each(|event| audit.observe(event));
    audit.stop();
    let result = Digest::of(format!("{}{}", workspace.base().digest.hex(), audit.evidence.signature()).as_bytes());

    let answer = if chain.judged.contains(&result) {
        end(&mut chain, "neither the files nor the evidence have changed")
    } else if chain.judged.len() >= config.limits.follow_ups as usize {
        let reason = format!("the {} follow-ups are used up", chain.judged.len());
        end(&mut chain, &reason)
    } else {
        let judgement = ask(judge, desk.site(&workspace, config, &account), config, &card, &audit).await?;
        chain.judged.push(result);
        pass_on(&mut chain, &judgement)
    };
    conversation.update(&desk.ledger, |conversation| {
        // The user has spoken meanwhile.
        if conversation.turn != turn {
            return Ok(Answer::default());
        }
        conversation.chain = chain;
        Ok(answer)
    })
}

/// The conversation's chain if it is about the latest request in `events`, or else a new one.
fn chain_of(conversation: &Conversation, events: &[Event]) -> Chain {
    let asked = events.iter().rfind(|event| event.prompt().is_some());
    let request = Some(Digest::of(format!("{} {asked:?}", conversation.turn).as_bytes()));
    if conversation.chain.request == request {
        conversation.chain.clone()
    } else {
        Chain { request, ..Chain::default() }
    }
}

fn end(chain: &mut Chain, reason: &str) -> Answer {
    let explain = |step| format!("The judge is not asked again, since {reason}. It last said: {step}");
    Answer { message: chain.next_step.take().map(explain), ..Answer::default() }
}

async fn ask(judge: &Worker, site: Site<'_>, config: &Config, card: &Card, audit: &Audit) -> Result<Judgement> {
    let workspace = site.workspace;
    workspace.begin_work(Patch::default()).await?;
    let written: Vec<_> = audit.evidence.written.values().filter_map(|path| workspace.folder.relative(path)).collect();
    let diff = workspace.output_redactor().redact(&workspace.folder.uncommitted_diff(&written)?);
    let tokens = config.limits.judge_tokens.min(judge.model.prompt_room() / 2);
    let room = (tokens as usize * 3).saturating_sub(card.goal.len() + 4000).max(3000);
    let dossier = Dossier { audit, diff: Some(&*diff), checks: None }.write(room);

    let news = fill(include_str!("../../../prompts/lead-judge.md"), &[("dossier", &dossier)]);
    let assignment = site.assignment(Role::Delivery, card, &news);
    let answer = judge.answer(site, assignment, &Judgement::form(), Judgement::accept).await?;
    answer.map_err(|problem| Error::lapse(format!("the judge {} gave no usable answer: {problem}", judge.model.name)))
}

fn pass_on(chain: &mut Chain, judgement: &Judgement) -> Answer {
    let said = shorten(&judgement.explain(), 4000).into_owned();
    let mut answer = Answer::default();
    chain.next_step = None;
    if judgement.verdict == Ruling::Continue {
        answer.next_step = Some(fill(include_str!("../../../prompts/follow-up.md"), &[("next", &said)]));
        chain.next_step = Some(said);
    } else if judgement.verdict == Ruling::NeedsUser {
        answer.message = Some(format!("The judge asks you: {said}"));
    }
    answer
}

/// The user's latest message, and the few before it that it may refer to.
pub fn request(events: &[Event]) -> Card {
    let said: Vec<_> = events.iter().filter_map(Event::prompt).collect();
    let unknown = "The request is not known. Go by what the engineer says that it has done.";
    let (latest, earlier) = said.split_last().unwrap_or((&unknown, &[]));
    let mut goal = shorten(latest, 8000).into_owned();
    if !earlier.is_empty() {
        goal += "\n\nFor context only, the user's messages before that:";
    }
    for text in &earlier[earlier.len().saturating_sub(3)..] {
        goal += &format!("\n{}", fence("", &shorten(text, 1500)));
    }
    Card { mode: Some(Mode::Read), ..Card::from_goal(&goal) }
}

fn latest_turn(events: &[Event]) -> &[Event] {
    &events[events.iter().rposition(|event| event.prompt().is_some()).unwrap_or(0)..]
}

/// Whether it has changed or run anything.
fn has_worked(events: &[Event]) -> bool {
    let calls = events.iter().filter_map(Event::reply).flat_map(|reply| &reply.calls);
    calls.map(Action::of).any(|action| action.is_more_than_a_look())
}
