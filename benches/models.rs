//! Runs HumanEval through piecework with three real models, and with the largest alone. `scripts/bench-models` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use serde::Deserialize;
use serde_json::json;
use support::*;

const MODELS: [&str; 3] = ["ollama:smollm2-135m", "ollama:smollm2-360m", "ollama:smollm2-1.7b"];

#[derive(Deserialize)]
struct Task {
    task_id: String,
    prompt: String,
    entry_point: String,
    test: String,
}

struct Side {
    name: &'static str,
    /// It keeps its ledger from task to task.
    world: World,
    accepted: u32,
    solved: u32,
    attempts: [u32; 3],
    model_seconds: f64,
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let tasks = std::fs::read_to_string(&arguments[1]).unwrap();
    let mut tasks: Vec<Task> = tasks.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // The set runs from easy to hard.
    fastrand::Rng::with_seed(1).shuffle(&mut tasks);
    tasks.truncate(arguments[2].parse().unwrap());

    let mut sides = [Side::new("The ladder", &MODELS, 2), Side::new("The largest alone, one attempt", &MODELS[2..], 0)];
    for task in &tasks {
        println!("{}: {}", task.task_id, sides.each_mut().map(|side| side.run(task)).join(" | "));
    }
    println!(
        "\n| Of {} tasks | Solved | Accepted but wrong | Attempts by size | Model seconds per solved task |",
        tasks.len()
    );
    println!("|---|---|---|---|---|");
    for Side { name, accepted, solved, attempts, model_seconds, .. } in sides {
        println!(
            "| {name} | {solved} | {} | {attempts:?} | {:.0} |",
            accepted - solved,
            model_seconds / f64::from(solved)
        );
    }
}

impl Side {
    fn new(name: &'static str, workers: &[&str], retries: u32) -> Self {
        let mut world = World::bare(&[]);
        world.set("OLLAMA_HOST", &std::env::var("OLLAMA_HOST").unwrap());
        let models =
            MODELS.map(|model| format!("[models.'{model}']\ntools = false\ncontext = 4096\nmax_output = 700\n"));
        let limits = format!("[limits]\nretries = {retries}\ncheck_timeout = '10s'");
        world.configure(&format!("{}{limits}\n[team]\nworkers = {workers:?}", models.concat()));
        Self { name, world, accepted: 0, solved: 0, attempts: [0; 3], model_seconds: 0.0 }
    }

    fn run(&mut self, task: &Task) -> String {
        let (world, name) = (&self.world, &task.entry_point);
        let script = |test: &str| format!("from solution import *\n{test}\n\ncheck({name})\n");
        world.sh("find . -mindepth 1 -delete");
        world.put("solution.py", format!("{}    raise NotImplementedError\n", task.prompt.trim_start()));
        world.put("check.py", script(first_half(&task.test)));
        let goal = format!("Write the body of the function `{name}`.");
        let card = json!({"goal": goal, "files": ["solution.py"], "allow": ["solution.py"], "acceptance_tests": ["python3 check.py"]});
        world.put("../card.json", card.to_string());
        let ran = world.piecework(&["run", "../card.json", "--json"]);
        let status = ran.json["status"].as_str().unwrap_or_else(|| panic!("{}", ran.stderr));

        world.put("check.py", script(&task.test));
        // The code is a model's, so the hidden tests run without network or a writable disk.
        let hidden = "timeout 20 bwrap --ro-bind / / --dev /dev --unshare-all --die-with-parent python3 -B check.py";
        let is_solved = status == "done" && world.shell(hidden).output().unwrap().status.success();
        let seconds = ran.json["seconds_by_role"]["worker"].as_f64().unwrap_or_default();
        let sizes: Vec<_> =
            ran.workers().iter().map(|name| MODELS.iter().position(|model| model == name).unwrap()).collect();
        sizes.iter().for_each(|size| self.attempts[*size] += 1);
        self.accepted += u32::from(status == "done");
        self.solved += u32::from(is_solved);
        self.model_seconds += seconds;
        format!("{status}, solved {is_solved}, by {sizes:?} in {seconds:.1} s")
    }
}

/// The test up to the middle of its assertions. One that only loops stays whole.
fn first_half(test: &str) -> &str {
    let starts = test.match_indices("\n    assert ").map(|(start, _)| start);
    let starts: Vec<_> = starts.filter(|start| !test[*start..].starts_with("\n    assert True")).collect();
    starts.get(starts.len().div_ceil(2)).map_or(test, |end| &test[..*end])
}
