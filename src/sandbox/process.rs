//! Starts child processes and collects what they print, in bounded memory.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Launch, Policy, Sandbox};
use crate::error::{Error, Result};

/// This much of the start of a command's output is kept, and as much of its end.
const KEPT_HALF: usize = 4 << 20;
/// A command that prints more than this is stopped.
const FLOOD: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    TimedOut(Duration),
    Flooded,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::TimedOut(limit) => write!(formatter, "timed out after {}s", limit.as_secs_f64()),
            Self::Flooded => write!(formatter, "stopped after printing {} MiB", FLOOD >> 20),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Output {
    pub exit: Exit,
    /// stdout and stderr together, in the order written.
    pub text: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// A guard process, which waits for its command on stdin.
pub(super) struct Guard {
    process: Child,
    output: Option<std::io::PipeReader>,
}

thread_local! {
    /// Started ahead, so that no command waits for a guard to load.
    static SPARE: Cell<Option<Guard>> = const { Cell::new(None) };
}

impl Guard {
    /// Without `errors`, stderr goes where stdout does.
    pub(super) fn start(errors: Option<std::io::PipeWriter>) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let errors = errors.map_or_else(|| writer.try_clone(), Ok)?;
        let mut command = Command::new(own_program()?);
        command.args(["internal", "guard"]).env_clear().stdin(Stdio::piped()).stdout(writer).stderr(errors);
        Ok(Self { process: command.spawn()?, output: Some(reader) })
    }

    /// Returns what the command prints.
    pub(super) fn launch(&mut self, launch: &Launch) -> Result<pipe::Receiver> {
        self.send(&serde_json::to_string(launch)?)?;
        Ok(pipe::Receiver::from_owned_fd(self.output.take().expect("a guard is used once").into())?)
    }

    pub(super) fn send(&self, line: &str) -> std::io::Result<()> {
        self.process.stdin.as_ref().expect("stdin is piped").write_all(format!("{line}\n").as_bytes())
    }
}

impl Drop for Guard {
    /// Waiting closes the guard's stdin first, which tells it to end the command.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

/// Gets a guard ready for the next command on this thread.
pub(super) fn prepare() {
    SPARE.set(SPARE.take().or_else(|| Guard::start(None).ok()));
}

pub(super) async fn run(launch: &Launch, timeout: Duration) -> Result<Output> {
    let mut guard = SPARE.take().map_or_else(|| Guard::start(None), Ok)?;
    let output = guard.launch(launch)?;
    prepare();

    let mut capture = Capture::default();
    let exit = match tokio::time::timeout(timeout, capture.fill(output)).await {
        Err(_) => Exit::TimedOut(timeout),
        Ok(Err(error)) => return Err(error.into()),
        Ok(Ok(())) if capture.total > FLOOD => Exit::Flooded,
        Ok(Ok(())) => Exit::Code(super::guard::exit_code(guard.process.wait()?)),
    };
    Ok(Output { exit, text: capture.into_text() })
}

/// On Linux this stays valid when piecework is upgraded under a running job.
fn own_program() -> Result<PathBuf> {
    Ok(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? })
}

#[derive(Default)]
struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
}

impl Capture {
    async fn fill(&mut self, mut source: pipe::Receiver) -> std::io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while self.total <= FLOOD {
            let length = source.read(&mut buffer).await?;
            if length == 0 {
                break;
            }
            self.total += length;
            let (start, rest) = buffer[..length].split_at(length.min(KEPT_HALF - self.head.len()));
            self.head.extend(start);
            self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(KEPT_HALF));
            self.tail.extend(rest);
        }
        Ok(())
    }

    fn into_text(mut self) -> String {
        if self.total > 2 * KEPT_HALF {
            // Cut between words: half of a secret would not be recognised as one.
            let partial_word = self.head.iter().rev().take(256).position(u8::is_ascii_whitespace);
            self.head.truncate(KEPT_HALF - partial_word.unwrap_or(256));
            self.tail.drain(..self.tail.iter().take(256).position(u8::is_ascii_whitespace).unwrap_or(256));
            let lost = self.total - self.head.len() - self.tail.len();
            self.head.extend(format!("\n[… {lost} bytes cut: output is kept up to 8 MiB …]\n").bytes());
        }
        self.head.extend(self.tail);
        crate::output::plain(&String::from_utf8_lossy(&self.head)).into_owned()
    }
}

/// Runs a command of the user's own config, with their variables and no shell. An error means that it never started.
pub async fn run_action(mut words: Vec<String>, dir: &Path, timeout: Duration) -> Result<Output> {
    let found =
        crate::home::expand(&words[0]).and_then(|program| which::which_in(program, std::env::var_os("PATH"), dir).ok());
    words[0] = found
        .ok_or_else(|| Error::fault(format!("the program `{}` was not found", words[0])))?
        .to_string_lossy()
        .into_owned();
    let policy = Policy { dir: dir.to_owned(), env: crate::home::variables().collect(), ..Policy::default() };
    let launch = Launch { sandbox: Sandbox::None, policy, command: words, has_input: false };
    Ok(run(&launch, timeout).await.unwrap_or_else(|error| Output { exit: Exit::Code(126), text: error.message }))
}

/// Runs the user's own command as they would, and reads its stdout and stderr as one. A single word is a shell script.
pub fn run_unconfined<T>(words: &[String], read: impl FnOnce(&mut dyn Read) -> std::io::Result<T>) -> Result<(T, u8)> {
    let (mut reader, writer) = std::io::pipe()?;
    let script = if let [script] = words { script } else { "\"$@\"" };
    let mut command = Command::new("/bin/sh");
    let mut child =
        command.args(["-c", script, "sh"]).args(words).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // Our ends of the pipe would keep it open.
    drop(command);
    let output = read(&mut reader)?;
    drop(reader);
    Ok((output, super::guard::exit_code(child.wait()?)))
}

/// Starts piecework again, to outlive this process. It inherits `lock`, so the lock is never free in between.
pub fn spawn_detached(arguments: &[&str], lock: std::fs::File) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).stdin(lock).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.process_group(0).spawn()?;
    // A server that starts many must not collect their remains.
    std::thread::spawn(move || child.wait());
    Ok(())
}
