//! Users' own conversations with their lead agents, and what waits for the next one.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ledger;
use crate::error::Result;
use crate::transcript::Event;

/// Of the turns before the present one.
const KEPT_EVENTS: i64 = 600;

pub struct Handoff {
    /// The lead that it is for, or else any but the sender.
    pub receiver: Option<String>,
    pub sender: Option<String>,
    pub conversation: Option<String>,
    pub text: String,
}

impl Ledger {
    pub fn conversation<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        Ok(self.records("SELECT record FROM conversations WHERE id = ?1", [id])?.pop())
    }

    /// Those of a folder, the latest first.
    pub fn conversations<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<T>> {
        self.records("SELECT record FROM conversations WHERE folder = ?1 ORDER BY seen_at DESC LIMIT 50", [folder])
    }

    pub fn save_conversation(&self, id: &str, folder: &str, record: &impl Serialize) -> Result<()> {
        let save = "INSERT INTO conversations VALUES (?1, ?2, unixepoch(), ?3)
                    ON CONFLICT (id) DO UPDATE SET folder = ?2, seen_at = unixepoch(), record = ?3";
        self.write(save, (id, folder, serde_json::to_string(record)?))
    }

    /// Returns its number.
    pub fn add_event(&self, conversation: &str, event: &Event) -> Result<i64> {
        let insert = "INSERT INTO conversation_events (conversation, event) VALUES (?1, ?2)";
        self.insert(insert, (conversation, serde_json::to_string(event)?))
    }

    /// Each with its number, oldest first.
    pub fn events(&self, conversation: &str, from: i64) -> Result<Vec<(i64, Event)>> {
        let query =
            "SELECT number, event FROM conversation_events WHERE conversation = ?1 AND number >= ?2 ORDER BY number";
        self.numbered_records(query, (conversation, from))
    }

    /// Drops a conversation's older events but for its first, and a few conversations that have long been silent.
    pub fn trim_conversations(&self, conversation: &str) -> Result<()> {
        let own = "SELECT number FROM conversation_events WHERE conversation = ?1 ORDER BY number";
        let trim = format!(
            "DELETE FROM conversation_events WHERE conversation = ?1 AND number > ({own} LIMIT 1) AND number < ({own} DESC LIMIT 1 OFFSET ?2)"
        );
        self.execute(&trim, (conversation, KEPT_EVENTS))?;
        let silent = "SELECT id FROM conversations WHERE seen_at < unixepoch() - 30 * 86400 LIMIT 2";
        self.write(&format!("DELETE FROM conversations WHERE id IN ({silent})"), [])
    }

    pub fn leave_handoff(
        &self,
        folder: &str,
        Handoff { receiver, sender, conversation, text }: &Handoff,
    ) -> Result<()> {
        let values = (folder, receiver, sender, conversation, text);
        self.write("REPLACE INTO handoffs VALUES (?1, ?2, ?3, ?4, unixepoch(), ?5)", values)
    }

    /// Only one caller ever gets it, and none after a day.
    pub fn take_handoff(&self, folder: &str, lead: &str, conversation: Option<&str>) -> Result<Option<String>> {
        let take = "DELETE FROM handoffs WHERE folder = ?1 AND ifnull(receiver = ?2, sender IS NOT ?2)
                    AND NOT ifnull(conversation = ?3, 0) AND written_at > unixepoch() - 86400 RETURNING text";
        self.value(take, (folder, lead, conversation))
    }

    pub fn last_look(&self, lead: &str, folder: &str) -> Result<i64> {
        let query = "SELECT newest FROM looks WHERE lead = ?1 AND folder = ?2";
        Ok(self.value(query, (lead, folder))?.unwrap_or_default())
    }

    pub fn set_look(&self, lead: &str, folder: &str, newest: i64) -> Result<()> {
        self.write("REPLACE INTO looks VALUES (?1, ?2, ?3)", (lead, folder, newest))
    }
}
