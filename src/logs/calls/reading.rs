//! Gets the records out of a log that may be growing, cut off, packed or written anew.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Error, Read, Result, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Log, Part, codex, hash, make_unique};
use crate::config::{Dialect, UsageLog};
use crate::logs::{MOST_RECORD_BYTES, is_packed};

/// So much of the end of what was read must still be there, for a file to have only grown.
const SEAM_BYTES: u64 = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// The file's inode, size and time.
    stamp: (u64, u64, i64),
    /// In bytes; for a database, the time of its latest row.
    offset: u64,
    seam: u64,
    pub(super) skipped: u32,
    is_cut_off: bool,
}

/// The logs under `location`, or the database that it is.
pub fn files(
    format: &UsageLog,
    location: &Path,
    follows_links: bool,
) -> Vec<std::result::Result<PathBuf, ignore::Error>> {
    let is_a_log = |entry: &ignore::DirEntry| {
        entry.file_type().is_some_and(|kind| kind.is_file()) && is_a_log(format, &entry.file_name().to_string_lossy())
    };
    let entries = ignore::WalkBuilder::new(location).standard_filters(false).follow_links(follows_links).build();
    entries
        .filter(|entry| entry.as_ref().map_or(true, is_a_log))
        .map(|entry| entry.map(ignore::DirEntry::into_path))
        .collect()
}

fn is_a_log(format: &UsageLog, name: &str) -> bool {
    let is_lines = [".jsonl", ".jsonl.zst", ".jsonl.zstd"].iter().any(|end| name.ends_with(end));
    let is_one_value = format.records.is_some() && name.starts_with("session-") && name.ends_with(".json");
    format.query.is_some() || is_lines || is_one_value
}

impl Log {
    /// Lines that make no sense, are too long, or are not finished.
    pub fn skipped(&self) -> u32 {
        self.place.skipped + u32::from(self.place.is_cut_off)
    }

    /// Returns whether the file has changed. Calls that it no longer has stay, since they were paid for. Of a database it reads
    /// only the conversation `thread`, if one is given.
    pub fn read_on(&mut self, format: &UsageLog, path: &Path, thread: Option<&str>) -> Result<bool> {
        let facts = path.metadata()?;
        let nanoseconds = facts.mtime().wrapping_mul(1_000_000_000).wrapping_add(facts.mtime_nsec());
        let stamp = (facts.ino(), facts.len(), nanoseconds);
        let (inode, size, _) = self.place.stamp;
        let has_grown = facts.ino() == inode && facts.len() > size;
        let changed = match &format.query {
            // Its file stays as it is while rows go to its journal.
            Some(query) => self.read_rows(format, query, path, thread).map_err(Error::other),
            None if stamp == self.place.stamp => return Ok(false),
            None => self.read_file(format, path, has_grown, facts.mtime()).map(|()| true),
        };
        make_unique(&mut self.calls);
        changed.inspect(|_| self.place.stamp = stamp)
    }

    /// Parses the whole file again, in place of the calls that an earlier parser found in it.
    pub fn reparse(&mut self, format: &UsageLog, path: &Path) -> Result<()> {
        let mut parsed = Self { labels: self.labels.clone(), ..Self::default() };
        parsed.read_on(format, path, None)?;
        let keys = HashSet::<u64>::from_iter(parsed.calls.iter().map(|call| call.key));
        parsed.calls.splice(..0, self.calls.iter().copied().filter(|call| !keys.contains(&call.key)));
        *self = parsed;
        Ok(())
    }

    fn read_file(&mut self, format: &UsageLog, path: &Path, has_grown: bool, changed_at: i64) -> Result<()> {
        let mut file = File::open(path)?;
        if is_packed(path) {
            self.start_over(format, path, changed_at);
            let is_broken = self.read_lines(format, zstd::Decoder::new(file)?).is_err();
            self.place.is_cut_off |= is_broken;
        } else if path.extension().is_some_and(|ending| ending == "json") {
            self.start_over(format, path, changed_at);
            self.read_value(format, file);
        } else {
            if !has_grown || seam(&file, self.place.offset).ok() != Some(self.place.seam) {
                self.start_over(format, path, changed_at);
            }
            file.seek(SeekFrom::Start(self.place.offset))?;
            self.read_lines(format, &file)?;
            self.place.seam = seam(&file, self.place.offset)?;
        }
        Ok(())
    }

    fn start_over(&mut self, format: &UsageLog, path: &Path, changed_at: i64) {
        self.place = Place::default();
        self.context = Context { at: changed_at as u32, ..Context::default() };
        let folder =
            format.folder_file.as_ref().and_then(|name| std::fs::read_to_string(path.with_file_name(name)).ok());
        self.context.note(None, folder.as_deref().map(str::trim), None, None);
        self.context.label.part = if path.ends_with("__advisor.jsonl") { Part::Advisor } else { Part::Lead };
    }

    fn read_value(&mut self, format: &UsageLog, file: File) {
        let Ok(whole) = serde_json::from_reader::<_, Value>(BufReader::new(file)) else {
            self.place.is_cut_off = true;
            return;
        };
        self.take_mapped(format, &whole);
        let records = format.records.as_ref().and_then(|records| whole.pointer(records)?.as_array());
        for record in records.into_iter().flatten() {
            self.take_mapped(format, record);
        }
    }

    fn read_lines(&mut self, format: &UsageLog, source: impl Read) -> Result<()> {
        let mut reader = BufReader::with_capacity(128 << 10, source);
        let mut line = Vec::new();
        let wanted = format.wanted();
        loop {
            // Only the line that runs past the buffer's end is copied.
            let buffer = reader.fill_buf()?;
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', buffer) {
                let is_skipped = !self.take_line(format, &wanted, &buffer[start..end]);
                self.place.skipped += u32::from(is_skipped);
                start = end + 1;
            }
            reader.consume(start);
            self.place.offset += start as u64;

            line.clear();
            let mut length = reader.by_ref().take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut line)?;
            let is_skipped = !self.take_line(format, &wanted, &line);
            if length == MOST_RECORD_BYTES && !line.ends_with(b"\n") {
                length += reader.skip_until(b'\n')?;
            } else if !line.ends_with(b"\n") {
                // It is read again when its end has come.
                self.place.is_cut_off = is_skipped;
                return Ok(());
            }
            self.place.offset += length as u64;
            self.place.skipped += u32::from(is_skipped);
        }
    }

    /// Returns whether it makes sense. Most lines hold no call, and get only a glance.
    fn take_line(&mut self, format: &UsageLog, wanted: &Regex, line: &[u8]) -> bool {
        let record = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
        if !record.starts_with(b"{") || !record.ends_with(b"}") {
            return record.is_empty();
        }
        let telling = if format.dialect == Dialect::Codex { codex::telling_part(record) } else { record };
        !wanted.is_match(telling) || self.take(format, record).is_ok()
    }

    fn read_rows(
        &mut self,
        format: &UsageLog,
        query: &str,
        path: &Path,
        thread: Option<&str>,
    ) -> rusqlite::Result<bool> {
        let database =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NOFOLLOW)?;
        let mut statement = database.prepare(query)?;
        let since = self.place.offset;
        for row in statement.query_map((thread, since as i64), |row| <(String, i64)>::try_from(row))? {
            let (record, changed_at) = row?;
            self.place.offset = self.place.offset.max(changed_at as u64);
            self.place.skipped += u32::from(self.take(format, record.as_bytes()).is_err());
        }
        Ok(self.place.offset > since)
    }

    fn take(&mut self, format: &UsageLog, record: &[u8]) -> serde_json::Result<()> {
        match format.dialect {
            Dialect::Claude => self.take_claude(record),
            Dialect::Codex => self.take_codex(record),
            Dialect::Mapped => crate::json_line::read_json(record).map(|record| self.take_mapped(format, &record)),
        }
    }
}

fn seam(file: &File, offset: u64) -> Result<u64> {
    let mut bytes = vec![0; offset.min(SEAM_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset.saturating_sub(SEAM_BYTES)).map(|()| hash(&[&bytes]))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::config::Profile;

    /// The line in which that agent tells of a call with so much output.
    fn line(agent: &str, id: usize, output: u64) -> String {
        let at = "2026-03-01T10:00:00Z";
        let usage = json!({"input_tokens": id + 1, "output_tokens": output});
        let record = match agent {
            "claude" => json!({"message": {"id": id.to_string(), "model": "m", "content": "函🙂", "usage": usage}}),
            "codex" => json!({"timestamp": at, "ordinal": id, "type": "event_msg", "payload": {
                "type": "token_count", "info": {"total_token_usage": usage, "last_token_usage": usage},
            }}),
            _ => json!({"id": id, "timestamp": at, "message": {"usage": {"input": 1, "output": output}}}),
        };
        format!("{record}\r\n")
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn whole_lines_count_once_among_torn_ones_junk_and_huge_numbers(
            agent in prop::sample::select(&["claude", "codex", "omp"][..]),
            calls in prop::collection::vec((1..900u64, ".{0,20}", any::<prop::sample::Index>()), 1..6),
            order in Just(Vec::from_iter(0..30usize)).prop_shuffle(),
            piece in 50..900usize,
        ) {
            let mut lines = Vec::new();
            for (id, (output, junk, cut)) in calls.iter().enumerate() {
                let whole = line(agent, id, *output).into_bytes();
                lines.push([&whole[..cut.index(whole.len())], b"\n"].concat());
                lines.push(format!("{junk}\n").into_bytes());
                lines.push(line(agent, id + 100, u64::MAX).into_bytes());
                lines.extend([whole.clone(), whole]);
            }
            let text = Vec::from_iter(order.iter().filter_map(|place| lines.get(*place)).flatten().copied());

            let format = Profile::named(agent).unwrap().log.as_ref().unwrap();
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut log = Log::default();
            for bytes in text.chunks(piece) {
                file.write_all(bytes).unwrap();
                log.read_on(format, file.path(), None).unwrap();
                log = postcard::from_bytes(&postcard::to_stdvec(&log).unwrap()).unwrap();
            }
            let output: u64 = log.calls.iter().map(|call| call.usage().output).sum();
            prop_assert_eq!((log.calls.len(), output), (calls.len(), calls.iter().map(|call| call.0).sum::<u64>()));
        }
    }
}
