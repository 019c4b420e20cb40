//! Runs git outside the sandbox, so never in a folder that a worker has touched.

use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::error::{Error, Result};

pub struct Git<'a> {
    dir: &'a Path,
    variables: Vec<(&'static str, OsString)>,
}

/// Exit codes up to `tolerated` pass.
pub fn git(dir: &Path, arguments: &[impl AsRef<OsStr>], tolerated: i32) -> Result<Output> {
    Git::at(dir).run(arguments, Stdio::null(), tolerated)
}

impl<'a> Git<'a> {
    pub fn at(dir: &'a Path) -> Self {
        Self { dir, variables: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, Stdio::null(), 0)?.stdout).trim_end().to_owned())
    }

    pub fn fed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        self.reading(arguments, file)
    }

    pub fn reading(&self, arguments: &[&str], mut input: std::fs::File) -> Result<Vec<u8>> {
        input.rewind()?;
        Ok(self.run(arguments, input.into(), 0)?.stdout)
    }

    fn run(&self, arguments: &[impl AsRef<OsStr>], input: Stdio, tolerated: i32) -> Result<Output> {
        let mut command = Command::new("git");
        command
            .current_dir(self.dir)
            .args(["-c", "core.fsmonitor=false", "-c", "core.quotePath=false"])
            .args(arguments);
        // Inside a git hook, these name another repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
            command.env_remove(name);
        }
        let output = command.env("GIT_OPTIONAL_LOCKS", "0").envs(self.variables.iter().cloned()).stdin(input).output();
        let output = output.map_err(|error| Error::fault(format!("git cannot start: {error}")).hint("Install git."))?;
        if output.status.code().is_some_and(|code| code <= tolerated) {
            return Ok(output);
        }
        let name = arguments[0].as_ref().display();
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(Error::fault(format!("git {name} failed in {}: {}", self.dir.display(), cause.trim()))
            .hint("Make `git status` work there, then try again."))
    }
}
