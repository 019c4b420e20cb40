//! Which conversation is meant: the one that runs this command, or else the folder's latest.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::Timestamp;

use crate::config::{Config, Dialect, Profile, UsageLog};
use crate::error::Result;
use crate::job::Desk;
use crate::lead::Lead;
use crate::lead::conversation::Conversation;
use crate::worker::UserFiles;
use crate::workspace::Folder;

/// How many of a lead's newest logs are opened to learn their folder.
const MOST_LOGS: usize = 300;
const HEAD_BYTES: u64 = 256 << 10;
const UUID_BYTES: usize = 36;

pub struct Found {
    pub lead: Option<Lead>,
    /// `None` for a log that the user has named.
    pub id: Option<String>,
    pub log: Option<PathBuf>,
    seen_at: Timestamp,
}

impl Found {
    pub fn in_log(log: PathBuf, lead: Option<Lead>) -> Self {
        let is_codex = log.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"));
        Self { lead: lead.or(is_codex.then_some(Lead::Codex)), id: None, log: Some(log), seen_at: Timestamp::now() }
    }
}

pub fn latest(desk: &Desk, config: &Config, folder: &Folder, wanted: Option<Lead>) -> Result<Option<Found>> {
    let own = crate::lead::own_conversation();
    let mut found: Vec<_> = desk.ledger.conversations(&folder.root)?.into_iter().filter_map(hooked).collect();
    for &lead in Lead::value_variants().iter().filter(|lead| wanted.is_none_or(|wanted| wanted == **lead)) {
        let Some((profile, log)) = readable_log(lead) else { continue };
        let users = UserFiles { profile, source: &config.catalog.sources[lead.name()] };
        for place in &log.folders {
            let logs = logs_under(&users.locate(place), log.dialect);
            let newest = logs.iter().take(MOST_LOGS).find(|(_, path)| is_of(path, folder));
            let ours = logs.iter().find(|(_, path)| own == Some(session_of(path)));
            for (seen_at, path) in newest.into_iter().chain(ours) {
                let id = Conversation::id_of(lead, &session_of(path));
                found.push(Found { lead: Some(lead), id: Some(id), log: Some(path.clone()), seen_at: *seen_at });
            }
        }
    }

    found.retain(|found| wanted.is_none() || found.lead == wanted);
    let is_own = |found: &Found| found.id.as_ref().zip(own.as_ref()).is_some_and(|(id, own)| id.ends_with(own));
    Ok(found.into_iter().max_by_key(|found| (is_own(found), found.seen_at)))
}

/// Of the other leads' logs we can read only the tokens.
fn readable_log(lead: Lead) -> Option<(&'static Profile, &'static UsageLog)> {
    let profile = Profile::named(lead.name())?;
    Some((profile, profile.log.as_ref().filter(|log| log.dialect != Dialect::Mapped)?))
}

/// One that has only just started has nothing to pass on.
fn hooked(conversation: Conversation) -> Option<Found> {
    let Conversation { id, lead, log, turn, seen_at, .. } = conversation;
    let found = Found { lead: Some(lead), id: Some(id), log: None, seen_at };
    match log.as_deref().and_then(changed_at) {
        Some(seen_at) if readable_log(lead).is_some() => Some(Found { log, seen_at, ..found }),
        _ => (turn > 0).then_some(found),
    }
}

/// Newest first.
fn logs_under(place: &Path, dialect: Dialect) -> Vec<(Timestamp, PathBuf)> {
    // Claude Code keeps its sub-agents' logs deeper down, and Codex has folders for the year, month and day.
    let depth = if dialect == Dialect::Claude { 2 } else { 4 };
    let entries = ignore::WalkBuilder::new(place).standard_filters(false).max_depth(Some(depth)).build();
    let paths = entries.flatten().map(ignore::DirEntry::into_path);
    let logs = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let mut logs: Vec<_> = logs.filter_map(|path| Some((changed_at(&path)?, path))).collect();
    logs.sort_by(|a, b| b.cmp(a));
    logs
}

/// A log's name ends with its conversation's id.
fn session_of(log: &Path) -> String {
    let name = log.file_stem().unwrap_or_default().to_string_lossy();
    name[name.floor_char_boundary(name.len().saturating_sub(UUID_BYTES))..].to_owned()
}

fn is_of(log: &Path, folder: &Folder) -> bool {
    let Ok(file) = std::fs::File::open(log) else { return false };
    for line in BufReader::new(file.take(HEAD_BYTES)).lines().map_while(|line| line.ok()) {
        let record: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some(cwd) = record["cwd"].as_str().or(record["payload"]["cwd"].as_str()) {
            let is_a_subagent = record["payload"]["source"].get("subagent").is_some();
            return !is_a_subagent && Path::new(cwd).starts_with(folder.path());
        }
    }
    false
}

fn changed_at(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}
