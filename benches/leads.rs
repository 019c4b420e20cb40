//! What piecework costs a lead: time in hooks, bytes in requests, and output beside rtk. `scripts/bench` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::{Value, json};
use support::agents::AGENTS;
use support::*;

const ROUNDS: usize = 201;

fn main() {
    hooks();
    requests();
    output();
}

fn hooks() {
    let world = World::calc(&[]);
    world.configure("[team]\nworkers = ['lab:small']\nadvisors = ['lab:big']\ndelivery = 'lab:big'");
    world.server.answer(|_| say("ok"));
    let line = |kind: &str, content: Value| {
        format!("{}\n", json!({"type": kind, "cwd": world.project, "message": {"content": content}}))
    };
    let read = json!([{"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "calc.py"}}]);
    let step = line("assistant", read)
        + &line("user", json!([{"type": "tool_result", "tool_use_id": "t", "content": "text ".repeat(800)}]));
    let log = world.top.join("log.jsonl");
    std::fs::write(&log, line("user", json!("Go on")) + &step.repeat(100_000_000 / step.len())).unwrap();
    for number in 0..500 {
        world.put(&format!(".piecework/memory/{number}.md"), "A note.");
    }
    world.sh("sync");
    let time = |event: &str, mut fields: Value| {
        (fields["hook_event_name"], fields["session_id"], fields["transcript_path"]) =
            (json!(event), json!("s"), json!(log));
        let started = Instant::now();
        assert!(world.piped(&["hook", "claude"], fields).exits(0).json["systemMessage"].is_null());
        started.elapsed().as_secs_f64() * 1000.0
    };
    let tool = |number: usize| json!({"tool_name": "Read", "tool_input": {"file_path": number}, "tool_response": {"content": "text ".repeat(800)}});
    let series = |event: &str, fields: &dyn Fn(usize) -> Value| {
        let mut samples: Vec<_> = (0..ROUNDS).map(|number| time(event, fields(number))).collect();
        samples.sort_by(f64::total_cmp);
        println!("| {event} | {:.1} | {:.1} |", samples[ROUNDS / 2], samples[ROUNDS * 95 / 100]);
    };
    println!("| Hook | Median, ms | 95th percentile, ms |\n|---|---|---|");
    (0..2000).for_each(|number| _ = time("PostToolUse", tool(number)));
    series("PostToolUse", &tool);
    series("UserPromptSubmit", &|_| json!({"prompt": "Go on"}));
    series("Stop", &|_| json!({"last_assistant_message": "It adds."}));
    series("SessionStart", &|_| json!({"source": "resume"}));
    let started = Instant::now();
    let bytes = world.piecework(&["handoff", "--log", log.to_str().unwrap()]).exits(0).stdout.len();
    println!("\nA hand-off from that log: {:.2} s, {bytes} bytes.", started.elapsed().as_secs_f64());
}

fn requests() {
    println!(
        "\n| Lead | First request, bytes | Added by set-up | Requests for a job | Receipt, bytes |\n|---|---|---|---|---|"
    );
    for lead in AGENTS {
        let mut world = World::calc(&[]);
        world.install_agents();
        let server = world.server_for_leads();
        let converse = |turns: Vec<Turn>| {
            let earlier = server.requests().len();
            server.play(turns);
            Ran::from(world.lead(lead, &server, "Make add right").output().unwrap()).exits(0);
            server.requests().split_off(earlier)
        };
        // Some say more the first time.
        let before = [0, 1].map(|_| converse(vec![say("No.")])[0].text.len())[1];
        world.piecework(&["setup", &lead.name(), "--yes", "--supervise", "--trust-hooks"]).exits(0);
        world.server.play([fix(), say("It subtracted, so I have changed the sign. Both tests pass now.")]);
        let job = converse(vec![lead.delegates(json!({"goal": "Fix add", "acceptance_tests": [CHECK]})), say("Done.")]);
        let receipt = job[1].text[job[1].text.find("Job 20").unwrap()..].find("yourself.").unwrap() + "yourself.".len();
        println!("| {} | {before} | {} | {} | {receipt} |", lead.name(), job[0].text.len() - before, job.len());
    }
}

/// rtk is taken from `RTK`, if that is set.
fn output() {
    println!("\n| Command | Whole, bytes | `sum` | rtk | What rtk leaves out |\n|---|---|---|---|---|");
    for sample in samples::all() {
        let run = |command: String| Ran::from(sample.world().shell(&format!("{command} 2>&1")).output().unwrap());
        let (whole, ours) = (
            run(sample.command.to_owned()),
            run(format!("TMPDIR=/tmp {} sum -- {}", env!("CARGO_BIN_EXE_piecework"), sample.command)),
        );
        assert!(ours.code == whole.code && sample.must_show.iter().all(|part| ours.stdout.contains(part)));
        let peer = std::env::var("RTK").map_or("| |".to_owned(), |rtk| {
            let program = sample.command.split(' ').next().unwrap();
            let wrapper = match program {
                "pytest" | "cargo" | "go" | "ruff" | "git" | "vitest" => "",
                "cc" => "err",
                _ => "test",
            };
            let peer = run(format!("{rtk} {wrapper} {}", sample.command));
            let lost = sample
                .must_show
                .iter()
                .filter(|part| !peer.stdout.contains(part.trim()))
                .map(|part| format!("`{}`", part.trim().replace('\n', " ")));
            let lost: Vec<_> =
                lost.chain((peer.code != whole.code).then(|| format!("the exit code: {}", peer.code))).collect();
            format!("{} | {} |", peer.stdout.len(), lost.join(", "))
        });
        println!("| `{}` | {} | {} | {peer}", sample.command, whole.stdout.len(), ours.stdout.len());
    }
}
