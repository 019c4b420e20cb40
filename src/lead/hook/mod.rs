//! Hooks: a lead tells us of each moment of its conversation, and waits. So all but the judge only note it and return.

mod advising;
mod judging;
mod payload;

use serde_json::Value;

pub use self::advising::advise;
use self::payload::{Answer, Moment, Payload, stored};
use super::conversation::{Chain, Conversation, is_typed};
use super::{Lead, in_full, paragraphs, redactor, short_hash};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::home::{Home, variable};
use crate::job::{Desk, secrets};
use crate::json_line::read_json;
use crate::output::clip;
use crate::transcript::Event;
use crate::worker::WORKER_VARIABLE;
use crate::workspace::Folder;

/// Returns what the hook prints. It never fails: the lead carries on, and the user is told once.
pub async fn answer(lead: Lead, input: &[u8]) -> Option<Value> {
    let (payload, outcome) = match read_json::<Payload>(input) {
        Ok(payload) => {
            let outcome = handle(lead, &payload).await;
            (payload, outcome)
        }
        Err(error) => {
            (Payload::default(), Err(Error::usage(format!("its hook was given no event that it can read: {error}"))))
        }
    };
    let complain = |error| Answer { message: once(lead, &payload, &in_full(&error)), ..Answer::default() };
    payload.answer(outcome.unwrap_or_else(complain))
}

async fn handle(lead: Lead, payload: &Payload) -> Result<Answer> {
    let session = payload.session_id.as_deref().filter(|id| !id.is_empty() && variable(WORKER_VARIABLE).is_none());
    let (Some(session), Some(moment)) = (session, payload.moment()) else { return Ok(Answer::default()) };
    let desk = Desk::open_quietly()?;
    let id = Conversation::id_of(lead, session);
    let known = desk.ledger.conversation::<Conversation>(&id)?;
    // Only at the start of a turn is it worth asking where the lead now stands.
    let folder = match &known {
        Some(conversation) if !matches!(moment, Moment::Start | Moment::Prompt) => conversation.folder.clone(),
        _ => payload.cwd.as_deref().map_or_else(Folder::current, Folder::at)?,
    };

    let mut conversation = known.unwrap_or_else(|| Conversation::new(&id, lead, folder.clone()));
    let hook = Hook { lead, payload, desk, folder };
    match moment {
        Moment::Start => hook.greet(&mut conversation),
        Moment::Prompt => hook.note_prompt(&mut conversation),
        Moment::Tool => hook.note_step(&mut conversation),
        Moment::Stop => {
            hook.note_place(&mut conversation);
            let turn = conversation.turn;
            let verdict = judging::judge(&hook.desk, &mut conversation, payload).await;
            hook.end_turn(&mut conversation, turn, verdict)
        }
        Moment::End => {
            hook.note_place(&mut conversation);
            let turn = conversation.turn;
            hook.end_turn(&mut conversation, turn, Ok(Answer::default()))
        }
    }
}

struct Hook<'a> {
    lead: Lead,
    payload: &'a Payload,
    desk: Desk,
    folder: Folder,
}

impl Hook<'_> {
    fn greet(&self, conversation: &mut Conversation) -> Result<Answer> {
        let ledger = &self.desk.ledger;
        let source = self.payload.source.as_deref();
        conversation.update(ledger, |conversation| {
            self.note_place(conversation);
            if source == Some("compact") {
                return Ok(Answer::default());
            }
            ledger.trim_conversations(&conversation.id)?;
            let mut handoff = None;
            if source != Some("resume") {
                handoff = ledger.take_handoff(&self.folder.root, self.lead.name(), Some(&conversation.id))?;
                conversation.inherited = handoff.clone();
            }
            let context = self.lead.greeting(&self.desk, &self.folder, handoff, usize::MAX)?;
            Ok(Answer { context, ..Answer::default() })
        })
    }

    fn note_prompt(&self, conversation: &mut Conversation) -> Result<Answer> {
        let ledger = &self.desk.ledger;
        let text = stored(self.payload.prompt(), &redactor(&self.desk, &self.folder)?);
        conversation.update(ledger, |conversation| {
            self.note_place(conversation);
            if is_typed(&text) {
                ledger.trim_conversations(&conversation.id)?;
                conversation.turn = ledger.add_event(&conversation.id, &Event::Prompt { text })?;
                conversation.unwatched = Some(conversation.turn);
                conversation.chain = Chain::default();
                conversation.notes.clear();
            }
            conversation.is_at_work = true;
            Ok(self.deliver(conversation))
        })
    }

    fn note_step(&self, conversation: &mut Conversation) -> Result<Answer> {
        let ledger = &self.desk.ledger;
        let config = Config::load(&self.desk.home)?;
        let step = self.payload.step(&secrets(&config, &self.folder).for_all());
        let mut answer = conversation.update(ledger, |conversation| {
            self.note_place(conversation);
            conversation.is_at_work = true;
            for event in &step {
                ledger.add_event(&conversation.id, event)?;
            }
            let is_a_subagent = self.payload.agent_id.is_some();
            Ok(if is_a_subagent { Answer::default() } else { self.deliver(conversation) })
        })?;
        if let Err(error) = advising::wake(&self.desk, &config, conversation) {
            answer.message = answer.message.or_else(|| once(self.lead, self.payload, &error.message));
        }
        Ok(answer)
    }

    /// The user may have begun another `turn` while the judge was reading.
    fn end_turn(&self, conversation: &mut Conversation, turn: i64, verdict: Result<Answer>) -> Result<Answer> {
        let goes_on = verdict.as_ref().is_ok_and(|answer| answer.next_step.is_some());
        let has_no_message = verdict.as_ref().is_ok_and(|answer| answer.message.is_none());
        let problem = conversation.update(&self.desk.ledger, |conversation| {
            conversation.is_at_work &= goes_on || conversation.turn != turn;
            Ok(conversation.problem.take_if(|_| has_no_message))
        })?;
        let mut answer = verdict?;
        if let Some(problem) = problem {
            answer.message = once(self.lead, self.payload, &problem);
        }
        Ok(answer)
    }

    fn note_place(&self, conversation: &mut Conversation) {
        conversation.folder = self.folder.clone();
        conversation.log = self.payload.transcript_path.clone().or(conversation.log.take());
    }

    /// Takes what the advisors have left.
    fn deliver(&self, conversation: &mut Conversation) -> Answer {
        let context = paragraphs(std::mem::take(&mut conversation.notes));
        let message = conversation.problem.take().and_then(|problem| once(self.lead, self.payload, &problem));
        Answer { context, message, next_step: None }
    }
}

/// The message for a conversation's first problem. The mark is a file, since the ledger may be what has failed.
fn once(lead: Lead, payload: &Payload, problem: &str) -> Option<String> {
    let id = Conversation::id_of(lead, payload.session_id.as_deref().unwrap_or_default());
    let folder = Home::find().and_then(|home| home.folder("locks")).unwrap_or_else(|_| std::env::temp_dir());
    let mark = folder.join(format!("piecework-told-{}", short_hash(id.as_bytes())));
    if std::fs::File::create_new(mark).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists) {
        return None;
    }
    let problem = crate::redact::Secrets::from_environment(&[]).for_text().redact(problem).replace('\n', " ");
    Some(format!("{} Your conversation goes on, and this is said only once.", clip(&problem, 600)))
}
