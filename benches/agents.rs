//! What piecework makes of each real agent's first request and wall time. `scripts/bench` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use support::agents::{AGENTS, Agent};
use support::*;

const TASK: &str = "Make add right";
/// It takes no time itself, so that only the tools are measured.
const INSTANT_CHECK: &str = "grep -q 'a + b' calc.py";

fn main() {
    println!(
        "| Agent | First request, bytes | Alone, s | Under piecework, s | Added, ms | Allowed, ms |\n|---|---|---|---|---|---|"
    );
    let chosen = std::env::args().nth(1).filter(|name| !name.starts_with('-'));
    for agent in AGENTS.into_iter().filter(|agent| chosen.as_ref().is_none_or(|name| *name == agent.name())) {
        let world = World::with_agent(agent, "", &[]);
        // Otherwise its tests would run too, as the project's checks.
        world.sh("git rm -q test_calc.py");
        let ours = || {
            Ran::from(world.command(&["run", TASK, "--check", INSTANT_CHECK]).output().unwrap()).exits(0);
        };
        let recording = Recording::of(&world, agent, ours);
        let first = world.server.requests()[0].text.len();
        let rounds = if matches!(agent, Agent::Claude | Agent::Codex) { 41 } else { 11 };
        let pairs: Vec<_> = (0..rounds)
            .map(|_| [time(&world, agent, || recording.replay(&world)), time(&world, agent, ours)])
            .collect();
        let [alone, under] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])));
        let (added, allowed) = (1000.0 * (under - alone), f64::max(100.0 * alone, 50.0));
        println!("| {} | {first} | {alone:.3} | {under:.3} | {added:.0} | {allowed:.0} |", agent.name());
    }
}

/// Makes sure that the task really was done in four requests.
fn time(world: &World, agent: Agent, run: impl FnOnce()) -> f64 {
    world.put("calc.py", BUGGY);
    let earlier = world.server.requests().len();
    world.server.play([agent.read("calc.py"), agent.write("calc.py", FIXED), agent.run(INSTANT_CHECK), say("Done.")]);
    let started = Instant::now();
    run();
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!((world.server.requests().len() - earlier, world.read("calc.py")), (4, FIXED.to_owned()));
    seconds
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// How piecework starts an agent, and what it sends. The agent alone gets the same, so it is just as lean.
struct Recording {
    agent: Agent,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    input: Vec<String>,
}

impl Recording {
    fn of(world: &World, agent: Agent, run: impl FnOnce()) -> Self {
        let (config, program) = (world.read("../data/config.toml"), tools().join("agents/bin").join(agent.name()));
        let recorder = world.top.join("bin").join(agent.name());
        let script = "cp $HOME/../../0/setup/.tmp*.md $HOME/system.md; printf '%s\\0' \"$@\" > ~/arguments; env -0 > ~/environment";
        world.put(
            recorder.to_str().unwrap(),
            format!("#!/bin/sh\n{script}\ntee ~/input | {} \"$@\"", program.display()),
        );
        world.sh(&format!("chmod +x {}", recorder.display()));
        let source = format!("[sources.{}]", agent.name());
        world.put("../data/config.toml", config.replace(&source, &format!("{source}\ncommand = [{recorder:?}]")));
        time(world, agent, run);
        world.put("../data/config.toml", config);

        let home = world.sh("realpath ../data/cache/*/agents/*-write").trim().to_owned();
        let temporary = regex::Regex::new(r"/[^:\x00]*/setup/\.tmp\w+\.md").unwrap();
        let read = |name: &str| {
            temporary.replace_all(&world.read(&format!("{home}/{name}")), format!("{home}/system.md")).into_owned()
        };
        let variable = |line: &str| line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self {
            agent,
            arguments: read("arguments").split_terminator('\0').map(str::to_owned).collect(),
            environment: read("environment").split('\0').filter_map(variable).collect(),
            input: read("input").lines().map(str::to_owned).collect(),
        }
    }

    /// With no sandbox, no copy, no check and no ledger.
    fn replay(&self, world: &World) {
        let mut command = Command::new(tools().join("agents/bin").join(self.agent.name()));
        command.args(&self.arguments).env_clear().envs(self.environment.clone()).current_dir(&world.project);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut stdin, mut heard) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let mut thread = None;
        let (answers, sent): (Vec<_>, Vec<_>) = self.input.iter().partition(|line| line.contains("\"result\":"));
        for line in sent {
            let mut message: serde_json::Value = serde_json::from_str(line).unwrap();
            for name in ["/params/sessionId", "/params/threadId"] {
                message.pointer_mut(name).into_iter().for_each(|id| *id = thread.clone().unwrap());
            }
            writeln!(stdin, "{message}").unwrap();
            if message["method"] == "initialized" {
                continue;
            }
            loop {
                let reply: serde_json::Value = serde_json::from_str(&heard.next().unwrap().unwrap()).unwrap();
                thread = thread.or(reply.pointer("/result/sessionId").or(reply.pointer("/result/thread/id")).cloned());
                if reply["method"] == "session/request_permission" {
                    writeln!(stdin, "{}", answers[0]).unwrap();
                }
                let is_the_answer = reply.get("result").is_some() && message["method"] != "turn/start";
                if is_the_answer || reply["type"] == "result" || reply["method"] == "turn/completed" {
                    break;
                }
            }
        }
        drop(stdin);
        heard.for_each(drop);
        child.wait().unwrap();
    }
}
