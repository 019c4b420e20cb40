//! The model calls in an agent's log, read on from wherever the last reading stopped.

mod claude;
mod codex;
mod copies;
mod mapped;
mod reading;
mod record;
mod thread;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::copies::{make_unique, make_unique_across};
pub use self::reading::files;
pub use self::thread::Thread;
use crate::cost::Usage;
use crate::ledger::Window;
use crate::workspace::Folder;

/// No real call comes near these.
const MOST_TOKENS: u64 = 1 << 31;
const MOST_USD: f64 = 1e6;
/// A database has a label for each conversation. Looking through all of them would take time by the square.
const RECENT_LABELS: usize = 64;

/// What is known of one file. The ledger stores it with postcard, so a change to it or its parts needs a migration.
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    pub calls: Vec<Call>,
    pub labels: Vec<Label>,
    /// Of the last call, if that has failed.
    pub error: Option<String>,
    /// What it last said of a subscription, and when.
    pub windows: (Vec<Window>, u32),
    place: reading::Place,
    context: Context,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Call {
    key: u64,
    /// Tells apart calls that have one key. 0 is the same as any.
    request: u32,
    /// Seconds since 1970.
    pub at: u32,
    /// Its place among the labels.
    pub label: u32,
    tokens: [u32; 6],
    /// The agent's own figure.
    pub cost_usd: Option<f64>,
}

/// What many calls have in common.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub project: String,
    /// The conversation. A sub-agent has its lead's, where the log tells it.
    pub thread: String,
    pub model: String,
    pub part: Part,
    /// `None` where the log does not say.
    pub is_subscribed: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Part {
    #[default]
    Lead,
    Subagent,
    Advisor,
    /// Work on the lead's request before the pass that answers it. Its prompt is not the lead's context.
    EarlierPass,
}

/// What earlier lines say of those that follow.
#[derive(Default, Serialize, Deserialize)]
struct Context {
    label: Label,
    folder: String,
    at: u32,
    codex: codex::Totals,
}

impl Part {
    pub fn name(self) -> &'static str {
        ["lead", "sub-agent", "advisor", "lead"][self as usize]
    }
}

impl Call {
    pub fn usage(&self) -> Usage {
        let [input, cached, cache_write, cache_write_hour, output, reasoning] = self.tokens.map(u64::from);
        Usage { input, cached, cache_write, cache_write_hour, output, reasoning }
    }
}

impl Log {
    /// The parts of `key` are the same in every record of one call, in whichever file.
    fn add(&mut self, key: &[&[u8]], request: u32, usage: Usage, cost_usd: Option<f64>) {
        if usage.prompt().max(usage.output).max(usage.reasoning).max(usage.cache_write_hour) > MOST_TOKENS {
            self.place.skipped += 1;
            return;
        } else if usage.prompt() + usage.output == 0 {
            return;
        }
        let label = self.present_label();
        let Usage { input, cached, cache_write, cache_write_hour, output, reasoning } = usage;
        self.calls.push(Call {
            key: hash(key),
            request,
            at: self.context.at,
            label,
            tokens: [input, cached, cache_write, cache_write_hour, output, reasoning].map(|count| count as u32),
            // Agents write 0 for a price that they do not know.
            cost_usd: cost_usd.filter(|cost| *cost > 0.0 && *cost < MOST_USD),
        });
    }

    fn present_label(&mut self) -> u32 {
        let age = self.labels.iter().rev().take(RECENT_LABELS).position(|label| *label == self.context.label);
        if age.is_none() {
            self.labels.push(self.context.label.clone());
        }
        (self.labels.len() - 1 - age.unwrap_or_default()) as u32
    }
}

impl Context {
    /// What a record leaves out stays as it was.
    fn note(&mut self, at: Option<&str>, folder: Option<&str>, thread: Option<&str>, model: Option<&str>) {
        if let Some(at) = at.and_then(|at| at.parse::<jiff::Timestamp>().ok()?.as_second().try_into().ok()) {
            self.at = at;
        }
        if let Some(folder) = folder.filter(|folder| *folder != self.folder) {
            folder.clone_into(&mut self.folder);
            let folder = Path::new(folder);
            let real = folder.canonicalize().ok().filter(|_| folder.is_absolute()).unwrap_or_else(|| folder.to_owned());
            self.label.project = Folder::top_of(&real).unwrap_or(&real).to_string_lossy().into_owned();
        }
        if let Some(thread) = thread {
            thread.clone_into(&mut self.label.thread);
        }
        if let Some(model) = model {
            model.clone_into(&mut self.label.model);
        }
    }
}

/// A value for `Call::request`.
fn hash_request(parts: &[&[u8]]) -> u32 {
    hash(parts) as u32 | 1
}

fn hash(parts: &[&[u8]]) -> u64 {
    let digest = match parts {
        [only] => blake3::hash(only),
        _ => blake3::hash(&parts.join(&0)),
    };
    u64::from_le_bytes(*digest.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
