//! The process that stands between piecework and a command, and ends the command's whole family.
//!
//! It holds a pipe from piecework as its stdin. The pipe closes on a time-out, on Ctrl-C and on `kill -9` alike.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};

use super::{Launch, Sandbox, bubblewrap, ports, seatbelt};

/// Runs the launch that arrives on stdin, and returns the command's exit code.
pub fn guard() -> io::Result<u8> {
    // Out of reach of the terminal, in both directions.
    rustix::process::setsid()?;
    let mut line = String::new();
    if io::stdin().read_line(&mut line)? == 0 {
        return Ok(0);
    }
    let launch: Launch = serde_json::from_str(&line)?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let needs_relay = launch.sandbox.has_mounts() && !launch.policy.network && !launch.policy.ports.is_empty();
    let relay = needs_relay.then(|| ports::relay_to_host(&launch.policy.ports)).transpose()?;
    let mut child = start(&launch, relay.as_ref().map(tempfile::TempDir::path))?;
    let group = Pid::from_child(&child);

    let (ended, ending) = mpsc::channel();
    let abandoned = ended.clone();
    let input = child.stdin.take();
    std::thread::spawn(move || ended.send(child.wait().ok().map(exit_code)));
    std::thread::spawn(move || abandoned.send(pass_on(input).and(None)));
    let code = ending.recv().ok().flatten();
    end_family(group);
    Ok(code.unwrap_or(137))
}

/// Ends when our stdin does. The lines wait in a queue, so that a command that has stopped reading cannot hide that.
fn pass_on(input: Option<ChildStdin>) -> Option<()> {
    let (queue, lines) = mpsc::channel::<String>();
    if let Some(mut input) = input {
        let lines = lines.into_iter().take_while(|line| !line.is_empty());
        std::thread::spawn(move || lines.map(|line| line + "\n").try_for_each(|line| input.write_all(line.as_bytes())));
    }
    for line in io::stdin().lines() {
        let _ = queue.send(line.ok()?);
    }
    Some(())
}

pub(super) fn exit_code(status: std::process::ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

fn start(launch: &Launch, relay: Option<&std::path::Path>) -> io::Result<Child> {
    let mut command = match &launch.sandbox {
        Sandbox::Bubblewrap { program, .. } => bubblewrap::command(program, launch, relay)?,
        Sandbox::Seatbelt => seatbelt::command(launch),
        Sandbox::Landlock(_) | Sandbox::None => {
            let mut command = Command::new(&launch.command[0]);
            command.args(&launch.command[1..]);
            command
        }
    };
    if !launch.sandbox.has_mounts() {
        command.current_dir(&launch.policy.dir);
    }
    let input = if launch.has_input { Stdio::piped() } else { Stdio::null() };
    command.env_clear().envs(&launch.policy.env).stdin(input).process_group(0);

    #[cfg(target_os = "linux")]
    if let Sandbox::Landlock(version) = launch.sandbox {
        // On a thread of its own, so that the guard stays outside, where the command cannot signal it.
        let confined = move || {
            super::landlock::confine(&launch.policy, version).map_err(io::Error::other)?;
            command.spawn()
        };
        return std::thread::scope(|scope| scope.spawn(confined).join())
            .unwrap_or_else(|_| Err(io::Error::other("Landlock failed")));
    }
    command.spawn()
}

fn end_family(group: Pid) {
    let _ = kill_process_group(group, Signal::KILL);
    while rustix::process::waitpgid(group, WaitOptions::empty()).is_ok() {}
    // Those that left the group become our children as their parents die.
    while cfg!(target_os = "linux") && rustix::process::wait(WaitOptions::NOHANG).is_ok() {
        for child in children() {
            let _ = kill_process(child, Signal::KILL);
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        (String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)? == own).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
