//! Child processes never hang a job, and never outlive it.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

/// A command with a grandchild that leaves its session, and a way to count those of its processes that are alive.
pub fn family() -> (String, impl Fn() -> usize) {
    let sleep = format!("sleep 600.{}", fastrand::u64(..));
    // An agent's own shell may end a child that has not yet left.
    (
        format!("sh -c 'setsid nohup {sleep} >/dev/null 2>&1 & sleep 0.2'; echo half > work.txt; env {sleep}"),
        move || count(&sleep),
    )
}

/// Of the processes with exactly this command line.
pub fn count(command: &str) -> usize {
    let commands =
        std::fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    commands.filter(|line| *line == format!("{command} ").replace(' ', "\0").as_bytes()).count()
}

#[test]
fn a_child_that_reads_stdin_does_not_wait_for_ours() {
    for sandbox in SANDBOXES {
        let world = World::calc(&[]).in_sandbox(sandbox);
        world.server.play([bash("cat"), fix(), say("Done.")]);
        let mut job = world
            .command(&["run", "Fix", "--json", "--check", &format!("cat; {CHECK}")])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let _never_closed = job.stdin.take();
        finish(job).graded("proven");
    }
}

#[test]
fn no_process_is_left_after_ctrl_c_or_kill() {
    for sandbox in SANDBOXES {
        for (signal, status) in [(Signal::INT, "cancelled"), (Signal::TERM, "cancelled"), (Signal::KILL, "interrupted")]
        {
            let (world, (command, alive)) = (World::new(&[]).in_sandbox(sandbox), family());
            let job = world.start(&[], [bash(&command)]);
            wait_until("both sleep", || alive() == 2);
            kill_process(Pid::from_child(&job), signal).unwrap();
            let ran = finish(job);
            if signal != Signal::KILL {
                assert_eq!((&ran.is(status).json["files"], alive()), (&json!(["work.txt"]), 0));
            }
            wait_until("none is left", || alive() == 0);
            assert_eq!(world.piecework(&["jobs", "--json"]).json[0]["status"], status);
            assert!(!world.has("work.txt"));
        }
    }
}

#[test]
fn no_process_is_left_after_a_time_out_or_a_normal_end() {
    for sandbox in SANDBOXES {
        let (world, (command, alive)) = (World::new(&[]).in_sandbox(sandbox), family());
        world.run(&["--timeout", "2s"], [bash(&command)]).is("over_limit").says("time limit of 2s");
        assert_eq!(alive(), 0);
        let turns =
            [call("bash", json!({"command": command, "timeout": 1})), bash(&format!("{command} &")), say("Done.")];
        world.run(&[], turns).is("done");
        assert_has(&world.told(2), "timed out after 1s");
        assert_eq!(alive(), 0);
    }
}

#[test]
fn endless_output_is_stopped_and_cut_with_a_mark() {
    let world = World::new(&[]);
    world.run(&[], [bash("yes $(seq -s ' ' 100)"), say("Done.")]).is("done");
    assert_has(&world.told(1), "stopped after printing 256 MiB");
    assert!(world.told(1).len() < 11_000);
}
