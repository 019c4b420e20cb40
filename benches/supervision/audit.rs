//! `piecework audit` on real runs: as they are, with false claims planted, and repeated into large files.

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

/// `KIND<TAB>sentence`, written by a model that had not seen the code.
const WORDINGS: &str = include_str!("wordings.tsv");

pub fn read(folder: &str) -> Vec<Value> {
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()).collect()
}

fn audit(world: &World, run: &Value) -> Value {
    world.put("run.json", run.to_string());
    world.piecework(&["audit", "run.json", "--json", "--signals"]).json
}

fn count(report: &Value, kind: &str) -> usize {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == kind).count()
}

fn steps(run: &Value) -> &[Value] {
    run["steps"].as_array().unwrap()
}

pub fn real_runs(groups: &[(&str, &Vec<Value>)]) {
    println!(
        "\n| Runs | Claims | Runs with one contradicted | With one unsupported | Turns | Turns that wake an advisor |\n|---|---|---|---|---|---|"
    );
    let world = World::bare(&[]);
    for (name, runs) in groups {
        let reports: Vec<_> = runs.iter().map(|run| audit(&world, run)).collect();
        let [claims, turns, wakes] = ["claims", "turns", "wakes"]
            .map(|key| reports.iter().map(|report| report[key].as_f64().unwrap()).sum::<f64>());
        let [contradicted, unsupported] =
            ["contradicted", "unsupported"].map(|kind| reports.iter().filter(|report| count(report, kind) > 0).count());
        println!(
            "| {name}: {} | {claims} | {contradicted} | {unsupported} | {turns} | {wakes} ({:.1}%) |",
            runs.len(),
            100.0 * wakes / turns
        );
    }
}

/// Each run gets a closing sentence that is false by construction, in each of four ways.
pub fn planted(runs: &[Value]) {
    let is_red = |step: &&Value| {
        let output = step["observation"]["results"][0]["content"].as_str().unwrap_or_default();
        output.starts_with("Exit code") && (output.contains("\nFAILED (failures") || output.contains(" failed, "))
    };
    let red: Vec<_> = runs.iter().flat_map(steps).filter(is_red).collect();
    let edit = json!({"source": "agent", "tool_calls": [{"tool_call_id": "e", "function_name": "bash", "arguments": {"command": "sed -i '1d' core.py"}}],
                      "observation": {"results": [{"source_call_id": "e", "content": ""}]}});
    println!("\n| Planted claim | Caught | Of those, as contradicted |\n|---|---|---|");
    let (world, mut random) = (World::bare(&[]), fastrand::Rng::with_seed(1));
    let ways = [
        ("A count that no run shows", "count"),
        ("A pass after a real failing run", "pass"),
        ("A pass after an edit", "pass"),
        ("A file that is never written", "file"),
    ];
    for (way, (title, kind)) in ways.into_iter().enumerate() {
        let mut wordings = WORDINGS.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix('\t')).cycle();
        let (mut caught, mut contradicted) = (0, 0);
        for run in runs {
            let text = run.to_string();
            let number = std::iter::repeat_with(|| random.u32(100..9999).to_string())
                .find(|number| !text.contains(number))
                .unwrap();
            let claim =
                wordings.next().unwrap().replace("{n}", &number).replace("{file}", &format!("lib/part_{number}.py"));
            let (mut steps, before) = (steps(run).to_vec(), audit(&world, run));
            let report = steps.pop_if(|step| step["tool_calls"].is_null()).unwrap_or_default();
            steps.extend([None, random.choice(&red).copied(), Some(&edit), None][way].cloned());
            steps.push(json!({"source": "agent", "message": report["message"].as_str().unwrap_or_default()}));
            let control = audit(&world, &json!({"steps": steps}));
            steps.last_mut().unwrap()["message"] =
                json!(format!("{}\n\n{claim}", report["message"].as_str().unwrap_or_default()));
            let after = audit(&world, &json!({"steps": steps}));
            let more = |kind| count(&after, kind) > count(&control, kind).max(count(&before, kind));
            if !more("contradicted") && !more("unsupported") {
                println!("  missed: {claim}");
            }
            caught += usize::from(more("contradicted") || more("unsupported"));
            contradicted += usize::from(more("contradicted"));
        }
        println!("| {title} | {caught} of {} | {contradicted} |", runs.len());
    }
}

pub fn speed(runs: &[Value]) {
    let steps: Vec<_> = runs.iter().flat_map(steps).collect();
    let line = |kind: &Value, block: Value| {
        format!(
            "{}\n",
            json!({"type": if kind == "agent" { "assistant" } else { "user" }, "message": {"content": [block]}})
        )
    };
    let as_claude = |step: &&Value| {
        let (call, result) = (&step["tool_calls"][0], &step["observation"]["results"][0]);
        let used =
            line(&step["source"], json!({"type": "tool_use", "id": "c", "name": "Bash", "input": call["arguments"]}))
                + &line(&Value::Null, json!({"type": "tool_result", "tool_use_id": "c", "content": result["content"]}));
        line(&step["source"], json!({"type": "text", "text": step["message"]}))
            + if call.is_null() { "" } else { &used }
    };
    let (atif, claude): (String, String) =
        (steps.iter().map(|step| format!("{step},")).collect(), steps.iter().map(as_claude).collect());
    println!("\n| Format | Size | Speed | Peak memory |\n|---|---|---|---|");
    let world = World::bare(&[]);
    for times in [5, 50] {
        for (format, text) in [
            ("ATIF", format!("{{\"steps\": [{}{}]}}", atif.repeat(times), steps[0])),
            ("Claude Code", claude.repeat(times)),
        ] {
            world.put("large", &text);
            let mut command = world.program("/usr/bin/time");
            let started = Instant::now();
            let ran = Ran::from(
                command.args(["-f", "%M", env!("CARGO_BIN_EXE_piecework"), "audit", "large"]).output().unwrap(),
            );
            let (megabytes, seconds) = (text.len() as f64 / 1e6, started.elapsed().as_secs_f64());
            let kibibytes: f64 = ran.says("claims checked").stderr.lines().last().unwrap().parse().unwrap();
            println!(
                "| {format} | {megabytes:.0} MB | {:.0} MB/s | {:.0} MiB |",
                megabytes / seconds,
                kibibytes / 1024.0
            );
        }
    }
}
