//! Times whole jobs against an instant scripted model, beside Claude Code and git. `scripts/bench` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use serde_json::json;
use support::*;

const ROUNDS: usize = 41;
const LARGE_ROUNDS: usize = 5;
/// A check that takes no time itself, so that only the tools are measured.
const INSTANT_CHECK: &str = "grep -q 'a + b' calc.py";

#[derive(Clone, Copy)]
struct Sample {
    seconds: f64,
    /// Of the largest process.
    mebibytes: f64,
    first_request: usize,
}

fn main() {
    println!("| Measure | piecework | Peer | Ratio |\n|---|---|---|---|");
    let [ours, claude] = small_job(&[("calc.py", BUGGY)], INSTANT_CHECK);
    row("Wall time, s", ours.seconds, claude.seconds);
    row("Peak memory, MiB", ours.mebibytes, claude.mebibytes);
    row("First request, bytes", ours.first_request as f64, claude.first_request as f64);
    let [ours, claude] = small_job(&[("calc.py", BUGGY), ("test_calc.py", TEST)], "python3 -m unittest");
    row("Wall time with unittest as command and check, s", ours.seconds, claude.seconds);
    for files in [5_000, 50_000] {
        large_job(files);
    }
}

fn row(measure: &str, ours: f64, peer: f64) {
    let shown = |value: f64| if value < 10.0 { format!("{value:.3}") } else { format!("{value:.0}") };
    println!("| {measure} | {} | {} | {:.1} |", shown(ours), shown(peer), peer / ours);
}

fn small_job(files: &[(&str, &str)], check: &str) -> [Sample; 2] {
    let mut world = World::new(files);
    world.set("ANTHROPIC_BASE_URL", &world.server.url.clone());
    world.set("ANTHROPIC_API_KEY", KEY);
    for switch in [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_AUTOUPDATER",
    ] {
        world.set(switch, "1");
    }
    // The first round warms both up.
    let rounds: Vec<_> = (0..=ROUNDS).map(|_| [piecework(&world, check), claude(&world, check)]).skip(1).collect();
    [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()))
}

fn large_job(files: usize) {
    let world = World::bare(&[("calc.py", BUGGY)]);
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(200 + number % 40 * 100).collect();
        world.put(&format!("src/{}/{}/file_{number}.txt", number / 1000, number / 25 % 40), text);
    }
    world.sh("git init -q; git config gc.auto 0; git config maintenance.auto false; git add -A; git commit -qm start; git repack -adq; sync");
    let first = piecework(&world, INSTANT_CHECK);
    // Each side's writes reach the disk before the other is timed.
    let round = |number| {
        world.sh("sync");
        let ours = piecework(&world, INSTANT_CHECK);
        world.sh("sync");
        [ours, measure(&world, "git", &["worktree", "add", "-q", "--detach", &format!("../tree-{number}")])]
    };
    let rounds: Vec<_> = (0..LARGE_ROUNDS).map(round).collect();
    let [ours, git] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    row(&format!("{files} files: first job, s"), first.seconds, git.seconds);
    row(&format!("{files} files: later jobs, s"), ours.seconds, git.seconds);
    row(&format!("{files} files: peak memory of later jobs, MiB"), ours.mebibytes, git.mebibytes);
}

fn piecework(world: &World, check: &str) -> Sample {
    let turns = [call("read", json!({"path": "calc.py"})), fix(), bash(check), say("Done.")];
    job(world, turns, env!("CARGO_BIN_EXE_piecework"), &["run", "Make add right", "--check", check])
}

fn claude(world: &World, check: &str) -> Sample {
    let file = world.project.join("calc.py");
    let turns = [
        call("Read", json!({"file_path": file})),
        call("Edit", json!({"file_path": file, "old_string": "a - b", "new_string": "a + b"})),
        call("Bash", json!({"command": check})),
        say("Done."),
    ];
    let program = tools().join("agents/bin/claude");
    job(
        world,
        turns,
        program.to_str().unwrap(),
        &["-p", "Make add right", "--bare", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
    )
}

/// Times one job, and makes sure that it really was done in four requests.
fn job(world: &World, turns: [Turn; 4], program: &str, arguments: &[&str]) -> Sample {
    world.put("calc.py", BUGGY);
    world.sh("rm -rf __pycache__");
    let earlier = world.server.requests().len();
    world.server.play(turns);
    let sample = measure(world, program, arguments);
    let requests = &world.server.requests()[earlier..];
    assert_eq!((requests.len(), world.read("calc.py")), (4, FIXED.to_owned()));
    Sample { first_request: requests[0].text.len(), ..sample }
}

fn measure(world: &World, program: &str, arguments: &[&str]) -> Sample {
    let mut command: Command = world.program("/usr/bin/time");
    command.args(["-f", "%M", program]).args(arguments);
    let started = Instant::now();
    let output = command.output().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    let kibibytes: f64 = Ran::from(output).exits(0).stderr.lines().last().unwrap().parse().unwrap();
    Sample { seconds, mebibytes: kibibytes / 1024.0, first_request: 0 }
}

fn median(mut samples: Vec<Sample>) -> Sample {
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    samples[samples.len() / 2]
}
