//! piecework inside the agent that a user talks to: its tools, its hooks, its set-up and its hand-offs.

mod conversation;
pub mod handoff;
pub mod hook;
pub mod mcp;
pub mod setup;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::conversation::is_typed;
use crate::config::{Config, Profile};
use crate::error::{Error, Result};
use crate::job::{Desk, secrets};
use crate::memory::Memory;
use crate::route::Choice;
use crate::workspace::Folder;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Lead {
    Claude,
    Codex,
    Gemini,
    Dsh,
    Opencode,
    Omp,
}

impl Lead {
    /// Also that of its source.
    pub fn name(self) -> &'static str {
        ["claude", "codex", "gemini", "dsh", "opencode", "omp"][self as usize]
    }

    /// The one whose name is part of `text`.
    pub fn named_in(text: &str) -> Option<Self> {
        text.to_lowercase().split(|c: char| !c.is_ascii_alphabetic()).find_map(|word| Self::from_str(word, false).ok())
    }

    /// The agent that has started us, if one has.
    pub fn calling() -> Option<Self> {
        Self::named_in(Profile::caller()?.0)
    }

    /// The `relay` team, with this lead.
    fn relay(lead: Option<Self>) -> Choice {
        let family = lead.and_then(|lead| Profile::named(lead.name())?.family.clone());
        Choice { team: Some(crate::config::RELAY.to_owned()), lead: family, ..Choice::default() }
    }

    /// What a new conversation is told, once: a hand-off, and what others have noted since this lead last looked.
    /// The hand-off is cut to leave both within `room`, in UTF-16 units.
    fn greeting(self, desk: &Desk, folder: &Folder, handoff: Option<String>, room: usize) -> Result<Option<String>> {
        let since = desk.ledger.last_look(self.name(), &folder.root)?;
        let (mut news, newest) = Memory::of(&desk.home, folder).news(self.name(), since);
        // A note that was written by hand may hold anything.
        if let Some(news) = &mut news {
            *news = redactor(desk, folder)?.redact(news);
        }
        if newest != since {
            desk.ledger.set_look(self.name(), &folder.root, newest)?;
        }

        let taken = news.as_ref().map_or(0, |news| news.encode_utf16().count() + 2);
        let handoff = handoff.map(|text| handoff::fit(&text, room.saturating_sub(taken)));
        Ok(paragraphs(handoff.into_iter().chain(news)))
    }
}

/// The id of the conversation that has started us, if one has.
pub fn own_conversation() -> Option<String> {
    ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"].into_iter().find_map(crate::home::variable)
}

fn redactor(desk: &Desk, folder: &Folder) -> Result<crate::redact::Redactor> {
    Ok(secrets(&Config::load(&desk.home)?, folder).for_all())
}

/// `None` when there are none.
fn paragraphs(texts: impl IntoIterator<Item = String>) -> Option<String> {
    texts.into_iter().reduce(|all, next| format!("{all}\n\n{next}"))
}

/// An error with its hint, on one line.
fn in_full(error: &Error) -> String {
    let hint = error.hint.as_deref().unwrap_or_default();
    format!("{}. {hint}", error.message.trim_end_matches('.')).trim_end().to_owned()
}

/// Stands for any text in a file's name.
fn short_hash(text: &[u8]) -> String {
    blake3::hash(text).to_hex()[..16].to_owned()
}
