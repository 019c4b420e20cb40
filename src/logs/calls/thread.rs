//! The model calls of one conversation, from the log that its agent is writing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Call, Log, files, make_unique};
use crate::config::UsageLog;

pub struct Thread {
    format: &'static UsageLog,
    location: PathBuf,
    id: String,
    logs: BTreeMap<PathBuf, Log>,
    /// A log may trail its agent, and still end with the error of an earlier run.
    since: i64,
}

impl Thread {
    pub fn new(format: &'static UsageLog, location: PathBuf, id: &str) -> Self {
        Self { format, location, id: id.to_owned(), logs: BTreeMap::new(), since: jiff::Timestamp::now().as_second() }
    }

    /// All of its calls so far, oldest first, and the error of the last. A log that cannot be read has none.
    pub fn read(&mut self) -> (Vec<Call>, Option<String>) {
        let name = &self.id[..self.id.floor_char_boundary(self.format.name_length.unwrap_or(usize::MAX))];
        for path in files(self.format, &self.location, false).into_iter().flatten() {
            let is_named = path.strip_prefix(&self.location).is_ok_and(|path| path.to_string_lossy().contains(name));
            if self.format.query.is_some() || is_named {
                let _ = self.logs.entry(path.clone()).or_default().read_on(self.format, &path, Some(&self.id));
            }
        }
        let mut calls = Vec::from_iter(self.logs.values().flat_map(|log| log.calls.iter().copied()));
        make_unique(&mut calls);
        calls.sort_by_key(|call| call.at);
        let mut recent = self.logs.values().filter(|log| i64::from(log.context.at) >= self.since);
        (calls, recent.find_map(|log| log.error.clone()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::config::{Profile, Source};

    #[test]
    fn the_error_of_an_earlier_run_is_not_this_one_s() {
        let folder = tempfile::tempdir().unwrap();
        let format = Profile::named("omp").unwrap().log.as_ref().unwrap();
        let mut thread = Thread::new(format, folder.path().into(), "t");
        for (at, error) in
            [("2020-01-01T00:00:00Z".to_owned(), None), (jiff::Timestamp::now().to_string(), Some("400"))]
        {
            let record = json!({"timestamp": at, "message": {"usage": {"input": 0}, "errorMessage": "400"}});
            std::fs::write(folder.path().join("t.jsonl"), format!("{record}\n")).unwrap();
            assert_eq!(thread.read().1.as_deref(), error);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn each_call_counts_once_however_it_is_repeated_and_wherever_a_read_falls(
            calls in prop::collection::vec((0..900u64, 0..900u64, 1..4usize), 1..8),
            piece in 1..200usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let mut file = std::fs::File::create(folder.path().join("session-12345678.jsonl")).unwrap();
            let mut log = Thread::new(Profile::of("gemini", &Source::default()).log.as_ref().unwrap(), folder.path().into(), "12345678-abcd");
            let records = calls.iter().enumerate().flat_map(|(id, &(fresh, cached, repeats))| {
                let tokens = json!({"input": fresh + cached, "cached": cached, "output": 30, "thoughts": 20});
                vec![format!("{}\n函 junk\n", json!({"id": id, "tokens": tokens})); repeats]
            });
            for bytes in records.collect::<String>().as_bytes().chunks(piece) {
                file.write_all(bytes).unwrap();
                log.read();
            }
            let read: Vec<_> = log.read().0.iter().map(Call::usage).map(|usage| (usage.input, usage.cached, usage.output)).collect();
            prop_assert_eq!(read, Vec::from_iter(calls.iter().map(|call| (call.0, call.1, 50))));
            prop_assert_eq!(log.logs.values().map(Log::skipped).sum::<u32>() as usize, calls.iter().map(|call| call.2).sum::<usize>());
        }
    }
}
