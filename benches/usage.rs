//! `usage` beside ccusage, and the pages on a large ledger. `scripts/bench` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::{Value, json};
use support::logs::*;
use support::page::Page;
use support::*;

const ROUNDS: usize = 5;
const JOBS: usize = 100_000;

fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    if parts.iter().all(|part| part == "logs") {
        println!("| Logs | First run | Later runs | Peak memory | ccusage | Its memory |\n|---|---|---|---|---|---|");
        [("claude", 100), ("claude", 1000), ("claude", 10_000), ("codex", 1000)]
            .into_iter()
            .for_each(|(agent, megabytes)| logs(agent, megabytes));
    }
    if parts.iter().all(|part| part == "pages") {
        pages();
    }
}

fn logs(agent: &str, megabytes: usize) {
    let (world, mut random, mut left) = (World::bare(&[]), fastrand::Rng::with_seed(1), megabytes as i64 * 1_000_000);
    while left > 0 {
        let name = format!("{:032x}", random.u128(..));
        let (folder, text) = match agent {
            "claude" => (format!(".claude/projects/p{}", random.u8(..20)), lines(&claude_session(&name, &mut random))),
            _ => (".codex/sessions".to_owned(), lines(&codex_session(&name, &mut random))),
        };
        left -= text.len() as i64;
        world.put(&format!("../home/{folder}/{name}.jsonl"), text);
    }
    world.sh("sync");
    let peer = tools().join("ccusage/node_modules/@ccusage/ccusage-linux-x64/bin/ccusage");
    let ours = [env!("CARGO_BIN_EXE_piecework"), "usage", "--json"];
    let rounds = [(); ROUNDS].map(|()| {
        world.sh("rm -f ../data/ledger.db*");
        [&ours[..], &ours, &[peer.to_str().unwrap(), agent, "daily", "--offline", "--json"]]
            .map(|command| measure(&world, command))
    });
    let [first, later, theirs] = [0, 1, 2].map(|side| {
        let mut samples = rounds.each_ref().map(|round| &round[side]);
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        samples[ROUNDS / 2]
    });
    let their_counts = ["inputTokens", "cacheReadTokens", "cacheCreationTokens", "outputTokens"]
        .map(|name| theirs.2[name].as_u64().unwrap());
    assert_eq!([counts(&first.2), counts(&later.2)], [their_counts; 2]);
    let name = format!("{agent}, {megabytes} MB, {} calls", first.2["calls"]);
    println!(
        "| {name} | {:.3} s | {:.3} s | {:.0} MiB | {:.3} s | {:.0} MiB |",
        first.0, later.0, first.1, theirs.0, theirs.1
    );
}

/// Seconds, mebibytes and the totals.
fn measure(world: &World, command: &[&str]) -> (f64, f64, Value) {
    let started = Instant::now();
    let output = world.program("/usr/bin/time").args(["-f", "%M"]).args(command).output().unwrap();
    let (seconds, mut ran) = (started.elapsed().as_secs_f64(), Ran::from(output).exits(0));
    (seconds, ran.stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0, ran.json["totals"].take())
}

/// Code, with the quotes and line ends that JSON must escape. Its length is spread evenly in the logarithm.
fn text(random: &mut fastrand::Rng, most_lines: f64) -> String {
    "    let name = format!(\"{}\", value.trim());\n".repeat(most_lines.powf(random.f64()) as usize)
}

fn times(random: &mut fastrand::Rng) -> impl Iterator<Item = String> + use<> {
    let (start, calls) = (1_780_000_000 + random.i64(0..90 * 86_400), random.i64(10..400));
    (0..calls).map(move |call| format!("{:.3}", jiff::Timestamp::from_second(start + call * 20).unwrap()))
}

/// A reply has a line for each of its blocks, and a tool's result stands in its line twice.
fn claude_session(name: &str, random: &mut fastrand::Rng) -> Vec<Value> {
    let mut session = Vec::new();
    for (call, at) in (0..).zip(times(random)) {
        let (id, tokens) = (
            format!("msg_{:024x}", random.u64(..)),
            [random.u64(1..20), 15_000 + 400 * call, random.u64(0..3000), random.u64(20..900)],
        );
        let edit = tool_use(&id, "Edit", json!({"file_path": "src/a.rs", "new_string": text(random, 40.0)}));
        let thought = json!({"type": "thinking", "thinking": text(random, 20.0), "signature": "A".repeat(400)});
        let blocks =
            [edit, thought, json!({"type": "text", "text": text(random, 8.0)})].into_iter().take(random.usize(1..=3));
        let output = text(random, 300.0);
        let result = set(tool_result(&at, &id, &output), "/toolUseResult", json!({"stdout": output}));
        for mut line in blocks
            .map(|block| set(reply(&id, &at, tokens, block), "/requestId", id.replace("msg", "req")))
            .chain([result])
        {
            for (key, value) in [
                ("sessionId", name),
                ("uuid", name),
                ("parentUuid", name),
                ("version", "2.1.358"),
                ("gitBranch", "main"),
            ] {
                line[key] = json!(value);
            }
            session.push(line);
        }
    }
    session
}

fn codex_session(name: &str, random: &mut fastrand::Rng) -> Vec<Value> {
    let (mut session, mut total) = (Vec::new(), [0; 3]);
    for (call, at) in (0..).zip(times(random)) {
        let last = [15_000 + 400 * call + random.u64(0..3000), 15_000 + 400 * call, random.u64(20..900)];
        total = [0, 1, 2].map(|kind| total[kind] + last[kind]);
        session.extend((call == 0).then(|| codex(&at, "session_meta", json!({"id": name, "cwd": "/work/shop"}))));
        session.extend(
            (call % 10 == 0).then(|| codex(&at, "turn_context", json!({"model": "gpt-5.5", "cwd": "/work/shop"}))),
        );
        session.extend([
            codex(&at, "response_item", json!({"type": "reasoning", "encrypted_content": "A".repeat(1500)})),
            codex(
                &at,
                "response_item",
                json!({"type": "function_call", "name": "exec_command", "arguments": text(random, 40.0)}),
            ),
            codex(&at, "response_item", json!({"type": "function_call_output", "output": text(random, 600.0)})),
            codex_totals(&at, total, last),
        ]);
    }
    session
}

fn pages() {
    let world = World::calc(&[]);
    let id = world.checked([fix(), say("Done.")]).graded("proven").id().to_owned();
    world.copy_job(&id, JOBS);
    world.sh("sync");
    let time = |name: &str, run: &dyn Fn()| {
        let mut samples = [(); 21].map(|()| Some(Instant::now()).inspect(|_| run()).unwrap().elapsed());
        samples.sort();
        println!("| {name} | {:.0} ms |", samples[10].as_secs_f64() * 1000.0);
    };
    println!("\n| With {JOBS} jobs | Time |\n|---|---|");
    for command in [&["jobs"][..], &["usage"], &["report", "-o", "-"]] {
        time(command[0], &|| drop(world.piecework(command).exits(0)));
    }
    let page = Page::of(&world);
    for path in ["/", "/jobs", &format!("/jobs/{id}"), "/spending"] {
        time(path, &|| drop(page.get(path)));
    }
}
