//! Passes a conversation's state on to the next, with no model: the quota may be what has run out.

mod brief;
mod find;
mod sections;

use std::path::PathBuf;

use serde::Serialize;

use self::brief::Brief;
use self::find::Found;
pub(super) use self::sections::fit;
use super::Lead;
use super::conversation::{Conversation, read_log};
use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::job::{Desk, Job, secrets};
use crate::ledger::Handoff;
use crate::receipt::Status;
use crate::workspace::Folder;

const RECENT_JOBS: u32 = 20;

pub struct Request {
    pub from: Option<Lead>,
    pub log: Option<PathBuf>,
    pub receiver: Receiver,
    /// From the user or the lead.
    pub note: Option<String>,
}

pub enum Receiver {
    /// Any other lead, unless one is named.
    Another(Option<Lead>),
    /// A new conversation of the same lead.
    Same,
}

#[derive(Serialize)]
pub struct Written {
    pub text: String,
    pub from: Option<Lead>,
    pub to: Option<Lead>,
    /// Whether there was a conversation to draw on, beside the folder.
    pub has_conversation: bool,
}

pub fn write(desk: &Desk, folder: &Folder, request: Request) -> Result<Written> {
    let config = Config::load(&desk.home)?;
    let from = request.from.or_else(Lead::calling);
    let found = match request.log {
        Some(log) => Some(Found::in_log(log, from)),
        None => find::latest(desk, &config, folder, from)?,
    };
    let mut brief = Brief::default();
    let has_conversation = match &found {
        Some(found) => read(desk, found, &mut brief)?,
        None => false,
    };

    let from = found.as_ref().and_then(|found| found.lead).or(from);
    let mut jobs: Vec<Job> = desk.ledger.jobs(Some(&folder.root), Some(RECENT_JOBS))?;
    jobs.retain(is_open);
    let text = brief.write(from, folder, &jobs, request.note.as_deref(), &secrets(&config, folder).for_all())?;

    let (to, sender) = match request.receiver {
        Receiver::Another(to) => (to, from),
        Receiver::Same => (from, None),
    };
    let handoff = Handoff {
        receiver: to.map(|lead| lead.name().to_owned()),
        sender: sender.map(|lead| lead.name().to_owned()),
        conversation: found.and_then(|found| found.id),
        text: text.clone(),
    };
    desk.ledger.leave_handoff(&folder.root, &handoff)?;
    Ok(Written { text, from, to, has_conversation })
}

/// From its log, or else from what its hooks have recorded. Returns whether there was anything.
fn read(desk: &Desk, found: &Found, brief: &mut Brief) -> Result<bool> {
    if let Some(id) = &found.id
        && let Some(handoff) = desk.ledger.conversation::<Conversation>(id)?.and_then(|stored| stored.inherited)
    {
        brief.inherit(&handoff);
    }
    if let Some(log) = &found.log {
        match read_log(log, u64::MAX, |event| brief.observe(event)) {
            Ok(()) => return Ok(true),
            Err(error) if found.id.is_none() => return Err(Error { kind: Kind::Usage, ..error }),
            Err(_) => {}
        }
    }
    let Some(id) = &found.id else { return Ok(false) };
    let recorded = desk.ledger.events(id, 0)?;
    let has_any = !recorded.is_empty();
    recorded.into_iter().for_each(|(_, event)| brief.observe(event));
    Ok(has_any)
}

fn is_open(job: &Job) -> bool {
    let waits_aside = job.terms.keep_aside && job.deliveries == 0 && !job.kept.is_empty();
    waits_aside || !matches!(job.status, Status::Done | Status::Cancelled)
}
