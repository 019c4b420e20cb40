//! Keeps the ledger's record of the agents' logs up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;

use crate::config::{Config, Profile, UsageLog};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::logs::calls::{Log, files};
use crate::worker::UserFiles;

/// After so large a write, the ledger's journal would slow the start of every later command.
const LARGE_WRITE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Index {
    /// In the order of their paths. Those whose files are gone are among them.
    pub logs: Vec<Indexed>,
    /// Of the files that are there.
    pub skipped_lines: u64,
    /// A line for each file that cannot be read.
    pub problems: Vec<String>,
}

pub struct Indexed {
    pub path: String,
    pub agent: String,
    pub log: Log,
}

/// A log that the ledger has, or that is on the disk, or both.
#[derive(Default)]
struct Known {
    agent: String,
    stored: Option<Vec<u8>>,
    /// An earlier parser wrote `stored`.
    is_stale: bool,
    /// `None` once its file is gone.
    format: Option<&'static UsageLog>,
}

/// A log that has been brought up to date.
struct Reading {
    indexed: Indexed,
    skipped_lines: u32,
    problem: Option<String>,
    /// What to store, if it has changed.
    record: Option<Vec<u8>>,
}

pub fn refresh(ledger: &Ledger, config: &Config) -> Result<Index> {
    let mut index = Index::default();
    let known = find(ledger, config, &mut index.problems)?;
    let readings = known.into_par_iter().with_max_len(4).map(|(path, known)| read(path, known));
    let readings = readings.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
    save(ledger, &readings)?;
    for reading in readings {
        index.skipped_lines += u64::from(reading.skipped_lines);
        index.problems.extend(reading.problem);
        index.logs.push(reading.indexed);
    }
    Ok(index)
}

/// Each with its path.
fn find(ledger: &Ledger, config: &Config, problems: &mut Vec<String>) -> Result<Vec<(String, Known)>> {
    let mut all = BTreeMap::new();
    for (path, agent, record, is_stale) in ledger.logs()? {
        all.insert(path, Known { agent, stored: Some(record), is_stale, format: None });
    }
    for (agent, profile, format) in Profile::with_logs() {
        let user = UserFiles { profile, source: &config.catalog.sources[agent] };
        let places =
            BTreeSet::from_iter(format.folders.iter().filter_map(|folder| user.locate(folder).canonicalize().ok()));
        for path in places.iter().flat_map(|place| files(format, place, true)) {
            match path {
                Ok(path) => {
                    let known = all.entry(path.to_string_lossy().into_owned()).or_default();
                    agent.clone_into(&mut known.agent);
                    known.format = Some(format);
                }
                Err(error) => problems.push(error.to_string()),
            }
        }
    }
    Ok(Vec::from_iter(all))
}

fn read(path: String, Known { agent, stored, is_stale, format }: Known) -> Result<Reading> {
    let broken = |error| Error::fault(format!("what the ledger holds of {path} does not parse: {error}"));
    let log = stored.map(|record| postcard::from_bytes::<Log>(&record)).transpose().map_err(broken)?;
    let mut log = log.unwrap_or_default();
    let has_changed = format.map(|format| {
        let path = Path::new(&path);
        if is_stale { log.reparse(format, path).map(|()| true) } else { log.read_on(format, path, None) }
    });
    let record = matches!(has_changed, Some(Ok(true))).then(|| postcard::to_stdvec(&log));
    Ok(Reading {
        record: record.transpose().map_err(Error::fault)?,
        skipped_lines: if format.is_some() { log.skipped() } else { 0 },
        problem: has_changed.and_then(|changed| changed.err()).map(|error| format!("{path}: {error}")),
        indexed: Indexed { path, agent, log },
    })
}

fn save(ledger: &Ledger, readings: &[Reading]) -> Result<()> {
    let changed =
        Vec::from_iter(readings.iter().filter_map(|reading| Some((&reading.indexed, reading.record.as_ref()?))));
    if changed.is_empty() {
        return Ok(());
    }
    ledger.atomically(|| {
        for (Indexed { path, agent, log }, record) in &changed {
            let (windows, second) = &log.windows;
            let seen_at = Timestamp::from_second((*second).into()).unwrap_or_default().min(Timestamp::now());
            for window in windows {
                ledger.set_window(agent, window, seen_at)?;
            }
            ledger.save_log(path, agent, record)?;
        }
        Ok(())
    })?;
    let bytes: usize = changed.iter().map(|(_, record)| record.len()).sum();
    if bytes > LARGE_WRITE_BYTES { ledger.empty_journal() } else { Ok(()) }
}

/// A log from anywhere. It is not stored.
pub fn read_stray(path: &str) -> Result<Indexed> {
    for (agent, _, format) in Profile::with_logs().filter(|(.., format)| format.query.is_none()) {
        let mut log = Log::default();
        if log.read_on(format, Path::new(path), None).is_ok() && !log.calls.is_empty() {
            return Ok(Indexed { path: path.to_owned(), agent: agent.to_owned(), log });
        }
    }
    Err(Error::usage(format!("{path} holds no call of a model"))
        .hint("Name the log of a conversation that has had an answer."))
}
