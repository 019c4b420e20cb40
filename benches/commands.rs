//! Times every command through each interface, on a small machine and on one with ten times the usual of everything.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::json;
use support::logs::{lines, tool_result, tool_use, user};
use support::mcp::Client;
use support::page::Page;
use support::*;

const ROUNDS: usize = 9;
const CHECK: &str = "grep -q 'a + b' calc.py";
const RUN: &[&str] = &["run", "Make add right", "--check", CHECK];

struct Size {
    files: usize,
    jobs: usize,
    notes: usize,
    log_bytes: usize,
}

const SIZES: [Size; 2] = [
    Size { files: 20, jobs: 10, notes: 5, log_bytes: 100_000 },
    Size { files: 20_000, jobs: 10_000, notes: 500, log_bytes: 100_000_000 },
];

/// Each row's name, and its times in milliseconds.
#[derive(Default)]
struct Times(Vec<(String, Vec<f64>)>);

impl Times {
    fn add<T>(&mut self, name: &str, run: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = run();
        let time = started.elapsed().as_secs_f64() * 1000.0;
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => times.push(time),
            None => self.0.push((name.to_owned(), vec![time])),
        }
        outcome
    }

    fn medians(self) -> impl Iterator<Item = (String, f64)> {
        self.0.into_iter().map(|(name, mut times)| {
            times.sort_by(f64::total_cmp);
            (name, times[times.len() / 2])
        })
    }
}

fn main() {
    let [small, large] = SIZES.map(|size| {
        let world = world_of(&size);
        let mut times = Times::default();
        for _ in 0..ROUNDS {
            shell(&world, &mut times);
            lead(&world, &mut times);
            page(&world, &mut times);
        }
        times.medians()
    });
    println!("| Command | Small, ms | Large, ms |\n|---|---|---|");
    for ((name, small), (_, large)) in small.zip(large) {
        println!("| {name} | {small:.0} | {large:.0} |");
    }
}

fn world_of(size: &Size) -> World {
    let world = World::bare(&[("calc.py", BUGGY)]);
    world.configure("[team]\nworkers = ['lab:small', 'lab:big']\n[models]\n'lab:gpt'.family = 'gpt'");
    world.cast_all_roles("calc.py", FIXED);
    let mut random = fastrand::Rng::with_seed(2);
    let mut text =
        |bytes: usize| (0..bytes).map(|_| char::from(*random.choice(b"abcdefg  \n").unwrap())).collect::<String>();
    for number in 0..size.files {
        world.put(&format!("lib/{}/{}/m{number}.c", number % 13, number % 67), text(300 + number % 50 * 90));
    }
    for number in 0..size.notes {
        world.put(&format!(".piecework/memory/{number}.md"), text(200));
    }
    world.sh("git init -q; git config gc.auto 0; git config maintenance.auto false; git add -A; git commit -qm start");

    let at = jiff::Timestamp::now().to_string();
    let mut log = lines(&[logs::set(user(&at, json!("Go on")), "/cwd", world.project.to_str())]);
    while log.len() < size.log_bytes {
        let id = format!("t{}", log.len());
        let call = logs::reply(&id, &at, [9, 40_000, 900, 80], tool_use(&id, "Bash", json!({"command": "ls"})));
        log += &lines(&[logs::set(call, "/cwd", world.project.to_str()), tool_result(&at, &id, &text(6000))]);
    }
    world.put(logs::CLAUDE_LOG, log);
    world.put("../output.txt", "test_a.py::test_b PASSED [ 1%]\n".repeat(size.files));
    world.put("../cards.json", json!([{"goal": "Make add right", "acceptance_tests": [CHECK]}]).to_string());

    let first = world.piecework(&[RUN, &["--json"]].concat()).graded("proven");
    world.piecework(&["undo", "last"]).exits(0);
    world.copy_job(first.id(), size.jobs);
    world.sh("sync");
    world
}

fn shell(world: &World, times: &mut Times) {
    let log = world.project.join(logs::CLAUDE_LOG).display().to_string();
    let commands: [(&str, &[&str]); 38] = [
        ("route", &["route", "Make add right"]),
        ("plan", &["plan", "Make add right"]),
        ("ask", &["ask", "Why?", "--to", "lab:big"]),
        ("discuss", &["discuss", "Why?", "--with", "lab:big,lab:gpt", "--rounds", "1"]),
        ("run", RUN),
        ("jobs", &["jobs"]),
        ("show", &["show", "last"]),
        ("diff", &["diff", "last"]),
        ("undo", &["undo", "last"]),
        ("apply", &["apply", "last"]),
        ("resume", &["resume", "last", "Once more"]),
        ("verify", &["verify", "last", "--ok", "1"]),
        ("stop", &["stop", "last"]),
        ("undo", &["undo", "last"]),
        ("batch", &["batch", "../cards.json", "--restart"]),
        ("undo", &["undo", "last"]),
        ("q add", &["q", "add", "Make add right", "--check", CHECK]),
        ("q ls", &["q", "ls"]),
        ("q work", &["q", "work", "--drain"]),
        ("undo", &["undo", "last"]),
        ("mem add", &["mem", "add", "Prices are in cents", "--personal"]),
        ("mem ls", &["mem", "ls"]),
        ("mem search", &["mem", "search", "cents"]),
        ("handoff", &["handoff", "--log", &log]),
        ("audit", &["audit", &log]),
        ("sum", &["sum", "--", "cat", "../output.txt"]),
        ("usage", &["usage"]),
        ("lead", &["lead"]),
        ("lead --suggest", &["lead", "--suggest"]),
        ("trial", &["trial"]),
        ("report", &["report", "-o", "-"]),
        ("export", &["export"]),
        ("agents", &["agents"]),
        ("setup", &["setup", "claude", "--dry-run"]),
        ("prompt", &["prompt", "worker"]),
        ("schema", &["schema"]),
        ("completions", &["completions", "zsh"]),
        ("help", &["help"]),
    ];
    for (name, arguments) in commands {
        times.add(&format!("`{name}`"), || world.piecework(arguments)).exits(0);
    }
}

fn lead(world: &World, times: &mut Times) {
    let mut client = times.add("MCP: start", || Client::start(world, "codex", "1m"));
    let calls = [
        ("delegate", json!({"goal": "Make add right", "acceptance_tests": [CHECK]})),
        ("wait", json!({"id": "last"})),
        ("verify", json!({"id": "last", "ok": true})),
        ("undo", json!({"id": "last"})),
        ("ask", json!({"question": "Why?", "to": "lab:big"})),
        ("remember", json!({"text": "Taxes round up", "personal": true})),
    ];
    for (name, arguments) in calls {
        let answer = times.add(&format!("MCP: `{name}`"), || client.call(name, arguments));
        assert!(!answer.starts_with("error"), "{answer}");
    }
    for name in ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"] {
        let event = json!({"hook_event_name": name, "session_id": "s", "prompt": "Go on", "tool_name": "Read"});
        let answer = times.add(&format!("Hook: {name}"), || world.piped(&["hook", "claude"], event)).exits(0);
        assert!(answer.json["systemMessage"].is_null(), "{}", answer.stdout);
    }
}

fn page(world: &World, times: &mut Times) {
    let job = world.piecework(&["show", "last", "--json"]);
    let page = times.add("`ui`: start", || Page::of(world));
    let of_job = format!("/jobs/{}", job.id());
    for (name, path) in [("first", "/"), ("jobs", "/jobs"), ("one job", &of_job), ("spending", "/spending")] {
        times.add(&format!("Page: {name}"), || page.get(path));
    }
}
