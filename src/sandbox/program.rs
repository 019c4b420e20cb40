//! A program that runs in the sandbox while we talk to it, a line at a time.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;

use super::Launch;
use super::process::Guard;
use crate::error::{Error, Result};

const MOST_LINE_BYTES: usize = 64 << 20;

/// When it is dropped, no process of the program is left.
pub struct Program {
    guard: Guard,
    output: Lines,
    errors: Lines,
}

pub enum Line {
    Output(String),
    Error(String),
}

struct Lines {
    source: BufReader<pipe::Receiver>,
    /// Kept here, so that a wait that is given up loses nothing.
    begun: Vec<u8>,
}

impl Program {
    pub(super) fn start(launch: &Launch) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let mut guard = Guard::start(Some(writer))?;
        let lines = |source| Lines { source: BufReader::new(source), begun: Vec::new() };
        Ok(Self {
            output: lines(guard.launch(launch)?),
            errors: lines(pipe::Receiver::from_owned_fd(reader.into())?),
            guard,
        })
    }

    /// `line` is not empty, and holds no line break. That the program has ended shows in [`Self::next`].
    pub fn send(&self, line: &str) {
        let _ = self.guard.send(line);
    }

    /// `None` once it has ended.
    pub async fn next(&mut self) -> Result<Option<Line>> {
        tokio::select! {
            biased;
            Some(line) = self.output.next() => line.map(|line| Some(Line::Output(line))),
            Some(line) = self.errors.next() => line.map(|line| Some(Line::Error(line))),
            else => Ok(None),
        }
    }

    /// Closes its stdin, and gives it some time to end by itself.
    pub async fn finish(&mut self, patience: Duration) {
        self.send("");
        let _ = tokio::time::timeout(patience, async { while let Ok(Some(_)) = self.next().await {} }).await;
    }
}

impl Lines {
    async fn next(&mut self) -> Option<Result<String>> {
        let room = (MOST_LINE_BYTES - self.begun.len()) as u64;
        match (&mut self.source).take(room).read_until(b'\n', &mut self.begun).await {
            Err(error) => Some(Err(error.into())),
            _ if self.begun.is_empty() => None,
            _ if self.begun.len() == MOST_LINE_BYTES => {
                Some(Err(Error::fault("it printed a line of more than 64 MiB")))
            }
            _ => Some(Ok(String::from_utf8_lossy(&std::mem::take(&mut self.begun)).trim_end().to_owned())),
        }
    }
}
