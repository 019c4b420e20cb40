//! The dispatcher and the data specialist with a real model. `scripts/bench-models specialists` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::types::Value as Cell;
use serde_json::json;
use support::*;

const MODEL: &str = "ollama:smollm2-1.7b";
const ACTIONS: [(&str, &[&str]); 4] = [
    ("send_email", &["to", "subject"]),
    ("post_to_slack", &["channel", "message"]),
    ("create_ticket", &["title"]),
    ("restart_service", &["name"]),
];

struct Request<'a> {
    kind: &'a str,
    text: &'a str,
    /// A query for what a right answer holds.
    truth: &'a str,
}

fn main() {
    let arguments: Vec<_> = std::env::args().filter(|argument| argument != "--bench").collect();
    let lines = include_str!("requests.tsv").lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let requests: Vec<_> = lines
        .filter(|cells| cells[0] == arguments[1])
        .map(|cells| Request { kind: cells[1], text: cells[2], truth: cells[3] })
        .collect();
    let mut world = World::bare(&[("app.py", ""), ("utils.js", ""), ("README.md", ""), ("product.md", "")]);
    world.set("OLLAMA_HOST", &std::env::var("OLLAMA_HOST").unwrap());
    let truths = tables(&world);
    if arguments.get(2).is_none_or(|part| part == "kinds") {
        dispatch(&world, &requests);
    }
    if arguments.get(2).is_none_or(|part| part == "data") {
        ask(&world, &requests, &truths);
    }
}

fn configure(world: &World, team: &str) {
    let action = |(name, arguments): (&str, &[&str])| {
        let typed = Vec::from_iter(arguments.iter().map(|argument| format!("{argument} = 'string'")));
        format!("[actions.{name}]\ncommand = ['true']\narguments = {{ {} }}\n", typed.join(", "))
    };
    let model = format!("[models.'{MODEL}']\ncontext = 4096\nmax_output = 300\nbody.options.num_thread = 2");
    world.configure(&format!("{}{model}\n[team]\n{team}", ACTIONS.map(action).concat()));
}

/// The workers are a server with no script, so each job ends when its kind is known.
fn dispatch(world: &World, requests: &[Request]) {
    configure(world, &format!("workers = ['lab:small']\ndispatcher = '{MODEL}'"));
    let (mut right, mut seconds) = (0, 0.0);
    for Request { kind, text, .. } in requests {
        let receipt = world.piecework(&["run", text, "--json"]).json;
        let card = &receipt["cards"][0];
        right += usize::from(card["kind"] == *kind);
        seconds += receipt["seconds_by_role"]["dispatcher"].as_f64().unwrap();
        println!(
            "{} {kind} as {}: {text} {} {}",
            if card["kind"] == *kind { "✓" } else { "✗" },
            card["kind"],
            card["files"],
            card["criteria"]
        );
    }
    println!("The right kind: {right} of {}, in {:.1} s each\n", requests.len(), seconds / requests.len() as f64);
}

fn ask(world: &World, requests: &[Request], truths: &Connection) {
    configure(world, &format!("workers = ['{MODEL}']\ndelivery = '{MODEL}'"));
    let mut tally = BTreeMap::new();
    for Request { text, truth, .. } in requests.iter().filter(|request| request.kind == "data") {
        world.piped(&["run", "-", "--json"], json!({"goal": text, "kind": "data"}));
        let receipt = world.piecework(&["show", "last", "--json", "--full"]).json;
        let (answer, truth) =
            (receipt["summary"].as_str().unwrap(), truths.query_row(truth, [], |row| row.get(0)).unwrap());
        let outcome = match receipt["status"].as_str() {
            Some("done") if holds(answer, &truth) => "right",
            Some("done") => "wrong",
            _ => "refused",
        };
        *tally.entry(outcome).or_insert(0) += 1;
        println!("{outcome}, {truth:?}, in {} s: {text}", receipt["seconds"]);
        for step in receipt["steps"].as_array().unwrap().iter().filter(|step| step["type"] != "prompt") {
            let said = [&step["calls"][0]["arguments"], &step["output"], &step["text"]]
                .into_iter()
                .find(|part| part.is_string());
            println!("    {}: {:.300}", step["role"], said.unwrap().to_string());
        }
    }
    println!("Data questions: {tally:?}");
}

fn holds(answer: &str, truth: &Cell) -> bool {
    let digits = answer.replace(',', "");
    let mut numbers = digits
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter_map(|word| word.trim_end_matches('.').parse::<f64>().ok());
    match truth {
        Cell::Text(text) => answer.to_lowercase().contains(&text.to_lowercase()),
        Cell::Integer(whole) => numbers.any(|number| number == *whole as f64),
        Cell::Real(real) => numbers.any(|number| (number - real).abs() <= real / 200.0),
        _ => false,
    }
}

/// Writes two random tables into the project, and returns a database of the same rows.
fn tables(world: &World) -> Connection {
    let mut random = fastrand::Rng::with_seed(1);
    let date = |random: &mut fastrand::Rng, since| {
        format!("{}-{:02}-{:02}", random.u32(since..=2026), random.u8(1..=12), random.u8(1..=28))
    };
    let orders = Vec::from_iter((1001..=1200).map(|id| {
        let (day, region) = (date(&mut random, 2026), random.choice(["North", "South", "East", "West"]).unwrap());
        let product = random.choice(["Kettle", "Toaster", "Blender", "Mixer", "Grinder"]).unwrap();
        format!("{id},{day},{region},{product},{},{:.2}", random.u8(1..=9), f64::from(random.u32(1500..9900)) / 100.0)
    }));
    let staff = Vec::from_iter((0..30).map(|number| {
        let name = format!(
            "{} {}",
            ["Ana", "Ben", "Chen", "Dara", "Eli", "Fay"][number % 6],
            ["Ito", "Jones", "Khan", "Lund", "Moss"][number / 6]
        );
        let team = random.choice(["Sales", "Support", "Design"]).unwrap();
        format!("{name},{team},{},{}", random.u32(300..900) * 100, date(&mut random, 2018))
    }));
    let database = Connection::open_in_memory().unwrap();
    for (name, header, rows) in [
        ("orders", "order_id,date,region,product,quantity,price", orders),
        ("staff", "name,team,salary,started", staff),
    ] {
        world.put(&format!("{name}.csv"), format!("{header}\n{}\n", rows.join("\n")));
        let values = Vec::from_iter(rows.iter().map(|row| format!("('{}')", row.replace(',', "','"))));
        let columns = header.replace(',', " NUMERIC,");
        database
            .execute_batch(&format!(
                "CREATE TABLE {name} ({columns} NUMERIC); INSERT INTO {name} VALUES {}",
                values.join(",")
            ))
            .unwrap();
    }
    database
}
