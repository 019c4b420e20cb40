//! Replays recorded runs of real models through the real binary: `cargo bench --bench replay -- outcomes.csv`.
//!
//! The router starts from an empty ledger. It is given the team in order of mean cost, with no names and one price for
//! all, and learns only from the attempts that it chooses to make.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

mod chart;
mod record;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use rayon::prelude::*;
use record::{Model, Score};
use serde_json::json;
use support::*;

const TEAMS: [(&str, [&str; 6]); 2] = [
    (
        "Price is a guide",
        ["DeepSeek-V4-Pro", "MiniMax-M3", "Gemini-3-Flash", "GPT-5.4", "claude-opus-4-8", "claude-fable-5"],
    ),
    (
        "Price misleads",
        ["DeepSeek-V4-Pro", "MiniMax-M3", "Nemotron-3-Nano", "claude-opus-4-8", "claude-fable-5", "GPT-5.5"],
    ),
];
const ORDERS: u64 = 5;
/// For the runs that there are many of.
const FEWER_ORDERS: u64 = 2;
const RANDOM_TEAMS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Check {
    /// The share of wrong results that pass.
    leak: f64,
    /// Whether a person reports each of those with `verify`.
    is_reported: bool,
}

fn main() {
    let path = std::env::args().nth(1).filter(|path| path != "--bench").expect("give the path of outcomes.csv");
    let models = record::read(&path);
    let named = TEAMS.map(|(title, names)| (title, team(models.iter().filter(|model| names.contains(&&*model.name)))));
    let header = "| Team | Best single model | Hindsight ladder | piecework |\n|---|---|---|---|";

    println!("{header}");
    let scores = named.each_ref().map(|(title, team)| row(title, team, Check::default(), ORDERS));
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/docs/replay.svg"),
        chart::draw(&models, &named[0].1, scores[0]),
    )
    .unwrap();

    println!("\n{header}");
    for (leak, is_reported) in [(0.1, false), (0.3, false), (0.3, true)] {
        for (title, team) in &named {
            let title =
                format!("{title}; {:.0}% pass{}", leak * 100.0, if is_reported { " and are reported" } else { "" });
            row(&title, team, Check { leak, is_reported }, FEWER_ORDERS);
        }
    }

    println!("\n{header}");
    let (mut random, mut pool) = (fastrand::Rng::with_seed(2027), Vec::from_iter(&models));
    for _ in 0..RANDOM_TEAMS {
        random.shuffle(&mut pool);
        let team = team(pool[..random.usize(3..=6)].iter().copied());
        let names: Vec<_> = team.iter().map(|model| model.name.as_str()).collect();
        row(&names.join(", "), &team, Check::default(), FEWER_ORDERS);
    }
}

fn team<'a>(models: impl Iterator<Item = &'a Model>) -> Vec<&'a Model> {
    let mut team: Vec<_> = models.collect();
    team.sort_by(|a, b| Score::of(&[a]).dollars.total_cmp(&Score::of(&[b]).dollars));
    team
}

fn row(title: &str, team: &[&Model], check: Check, orders: u64) -> Score {
    let runs: Vec<_> = (0..orders).into_par_iter().map(|order| replay(team, check, order)).collect();
    let mean = |part: fn(&Score) -> f64| runs.iter().map(part).sum::<f64>() / orders as f64;
    let (ours, best) =
        (Score { solved: mean(|run| run.solved), dollars: mean(|run| run.dollars) }, record::best_single(team));
    let beside_best =
        |score: Score| format!("{:.1}%, {:.2}×", score.solved * 100.0, best.per_solved() / score.per_solved());
    let hindsight = if check.leak == 0.0 { beside_best(record::hindsight(team)) } else { String::new() };
    println!(
        "| {title} | {:.1}%, ${:.2} | {hindsight} | {} |",
        best.solved * 100.0,
        best.per_solved(),
        beside_best(ours)
    );
    ours
}

fn replay(team: &[&Model], check: Check, order: u64) -> Score {
    let world = World::bare(&[]);
    let workers: Vec<_> = (0..team.len()).map(|place| format!("lab:{place}")).collect();
    let models = workers
        .iter()
        .map(|worker| format!("[models.'{worker}']\ntools = false\nprice = {{ input = 1, output = 5 }}\n"));
    let limits = "[limits]\nbudget_usd = 1e6\ndaily_usd = 1e9";
    world
        .configure(&format!("sandbox = 'none'\n{}{limits}\n[team]\nworkers = {workers:?}", models.collect::<String>()));

    let (mut random, mut tasks) = (fastrand::Rng::with_seed(order), Vec::from_iter(0..team[0].runs.len()));
    random.shuffle(&mut tasks);
    let mut total = Score { solved: 0.0, dollars: 0.0 };
    for &task in &tasks {
        let replies: Vec<_> = team.iter().map(|model| reply(model.runs[task], random.f64() < check.leak)).collect();
        world.server.answer(move |request| http(200, &replies[request.model().parse::<usize>().unwrap()]));
        world.put("result.txt", "nothing\n");
        let receipt = world
            .piecework(&["run", "Solve it in result.txt", "--check", "[[ $(<result.txt) = passes* ]]", "--json"])
            .json;
        assert!(receipt["status"] == "done" || receipt["status"] == "failed", "{receipt}");
        let is_solved = world.read("result.txt") == "passes, and is right\n";
        if check.is_reported && receipt["status"] == "done" && !is_solved {
            world.piecework(&["verify", "last", "--ok", "0"]).exits(0);
        }
        total.solved += f64::from(is_solved) / tasks.len() as f64;
        total.dollars += receipt["cost_usd"].as_f64().unwrap() / tasks.len() as f64;
    }
    total
}

/// A whole file, billed at the recorded cost.
fn reply((is_right, dollars): (bool, f64), slips_through: bool) -> String {
    let result = match (is_right, slips_through) {
        (true, _) => "passes, and is right".to_owned(),
        (false, true) => "passes, but is wrong".to_owned(),
        // Each model is wrong in its own way.
        (false, false) => format!("fails at {dollars}"),
    };
    let choice = json!({"delta": {"content": format!("result.txt\n```\n{result}\n```")}, "finish_reason": "stop"});
    dialects::events(&[
        json!({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": dollars}}),
    ])
}
