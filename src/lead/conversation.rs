//! A user's conversation with a lead, as the ledger stores it. A new field needs a default.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Lead;
use crate::error::Result;
use crate::ledger::Ledger;
use crate::transcript::Event;
use crate::workspace::{Digest, Folder};

/// How the messages start that an agent puts in the user's mouth.
const NOT_TYPED: [&str; 9] = [
    "<hook_prompt",
    "<command-",
    "<local-command",
    "<system-reminder",
    "<task-notification",
    "<turn_aborted",
    "Stop hook",
    "This session is being continued",
    "[Request interrupted",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conversation {
    /// The lead's name and its own id for the conversation.
    pub id: String,
    pub lead: Lead,
    pub folder: Folder,
    pub log: Option<PathBuf>,
    pub seen_at: jiff::Timestamp,
    /// The number of the event that is the user's latest message.
    pub turn: i64,
    /// The lead has not stopped since.
    pub is_at_work: bool,
    /// The first event that no advisor has been shown. `None` once advisors have failed in this turn.
    pub unwatched: Option<i64>,
    /// Waiting for the lead's next step.
    pub notes: Vec<String>,
    /// What went wrong in the background.
    pub problem: Option<String>,
    pub chain: Chain,
    /// The hand-off that it started from.
    pub inherited: Option<String>,
}

/// What the judge has seen since the user last spoke.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Chain {
    pub request: Option<Digest>,
    pub judged: Vec<Digest>,
    /// What the lead was last sent back with, unless the judge has been content since.
    pub next_step: Option<String>,
}

impl Conversation {
    pub fn id_of(lead: Lead, session: &str) -> String {
        format!("{}:{session}", lead.name())
    }

    pub fn new(id: &str, lead: Lead, folder: Folder) -> Self {
        Self {
            id: id.to_owned(),
            log: None,
            seen_at: jiff::Timestamp::now(),
            turn: 0,
            is_at_work: false,
            unwatched: Some(0),
            notes: Vec::new(),
            problem: None,
            chain: Chain::default(),
            inherited: None,
            lead,
            folder,
        }
    }

    pub fn save(&mut self, ledger: &Ledger) -> Result<()> {
        self.seen_at = jiff::Timestamp::now();
        ledger.save_conversation(&self.id, &self.folder.root, self)
    }

    /// Takes in what other processes have changed, and makes a change of its own on top.
    pub fn update<T>(&mut self, ledger: &Ledger, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ledger.alone(|| {
            match ledger.conversation(&self.id)? {
                Some(stored) => *self = stored,
                None => self.save(ledger)?,
            }
            let outcome = change(self)?;
            self.save(ledger).map(|()| outcome)
        })
    }

    /// Its recorded events, from number `from` on.
    pub fn events(&self, ledger: &Ledger, from: i64) -> Result<Vec<Event>> {
        Ok(ledger.events(&self.id, from)?.into_iter().map(|(_, event)| event).collect())
    }

    /// Each of the user's messages has a job's budget.
    pub fn account(&self) -> String {
        format!("{}#{}", self.id, self.turn)
    }
}

pub fn is_typed(prompt: &str) -> bool {
    // Some leads pass the judge's words on as a message from the user.
    let judges = include_str!("../../prompts/follow-up.md").lines().next().unwrap_or_default();
    !prompt.trim().is_empty()
        && !prompt.contains(judges)
        && !NOT_TYPED.iter().any(|start| prompt.trim_start().starts_with(start))
}

/// Hands on the events in the last `bytes` of a lead's log. One that is being written may end in half a line.
pub fn read_log(path: &Path, bytes: u64, mut take: impl FnMut(Event)) -> Result<()> {
    let mut file = BufReader::new(fs_err::File::open(path)?);
    if let Some(start) = file.get_ref().metadata()?.len().checked_sub(bytes).filter(|start| *start > 0) {
        file.seek(SeekFrom::Start(start - 1))?;
        file.skip_until(b'\n')?;
    }
    let mut count = 0;
    let read = crate::logs::read(&path.display().to_string(), file, |event| {
        count += 1;
        if event.prompt().is_none_or(is_typed) {
            take(event);
        }
    });
    if count > 0 { Ok(()) } else { read.map(drop) }
}
