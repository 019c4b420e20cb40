//! Times a whole job that sums a large CSV file, beside the `sqlite3` shell. `scripts/bench` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use support::*;

const ROUNDS: usize = 5;
const QUERY: &str = "SELECT sum(quantity) FROM orders";

fn main() {
    println!("| File | piecework | `sqlite3` | `sqlite3` ÷ piecework | Peak memory of each |\n|---|---|---|---|---|");
    for (rows, is_german) in [(1_000, false), (1_000_000, false), (1_000_000, true), (5_000_000, false)] {
        let (text, total) = orders(rows, is_german);
        // Each round has a new home, so that no copy of the file is there yet.
        let round = || {
            let world = World::bare(&[("orders.csv", &text)]);
            world.sh("sync");
            world.server.play([sql(QUERY), say(&total)]);
            let ours =
                measure(&world, &[env!("CARGO_BIN_EXE_piecework"), "run", "How many?", "--kind", "data"], &total);
            world.sh("sync");
            let separator = format!(".separator {}", if is_german { ';' } else { ',' });
            [
                ours,
                measure(
                    &world,
                    &["sqlite3", ":memory:", ".mode csv", &separator, ".import orders.csv orders", QUERY],
                    &total,
                ),
            ]
        };
        let rounds = Vec::from_iter(std::iter::repeat_with(round).take(ROUNDS));
        let [ours, theirs] = [0, 1].map(|side| {
            let mut samples = Vec::from_iter(rounds.iter().map(|round| round[side]));
            samples.sort_by(|a, b| a.0.total_cmp(&b.0));
            samples[ROUNDS / 2]
        });
        let name = format!(
            "{rows} rows{}, {:.1} MB",
            if is_german { " from a German spreadsheet" } else { "" },
            text.len() as f64 / 1e6
        );
        println!(
            "| {name} | {:.3} s | {:.3} s | {:.1} | {:.0} and {:.0} MiB |",
            ours.0,
            theirs.0,
            theirs.0 / ours.0,
            ours.1,
            theirs.1
        );
    }
}

/// With the sum of its quantities.
fn orders(rows: u64, is_german: bool) -> (String, String) {
    let (mut random, mut total) = (fastrand::Rng::with_seed(1), 0);
    let mut text = "id,date,region,customer,quantity,price\n".replace(',', if is_german { ";" } else { "," });
    for id in 1..=rows {
        let (month, day, quantity, cents) =
            (random.u8(1..=12), random.u8(1..=28), random.u64(1..20), random.u32(100..99_999));
        let (region, customer) = (random.choice(["North", "South", "East", "West"]).unwrap(), random.u32(..50_000));
        total += quantity;
        text += &match is_german {
            true => format!(
                "{id};{day:02}.{month:02}.2026;{region};Kunde {customer};{quantity};{},{:02} €\n",
                cents / 100,
                cents % 100
            ),
            false => format!(
                "{id},2026-{month:02}-{day:02},{region},Customer {customer},{quantity},{}.{:02}\n",
                cents / 100,
                cents % 100
            ),
        };
    }
    (text, total.to_string())
}

/// Seconds and mebibytes, of a command that prints `total`.
fn measure(world: &World, command: &[&str], total: &str) -> (f64, f64) {
    let started = Instant::now();
    let ran = Ran::from(world.program("/usr/bin/time").args(["-f", "%M"]).args(command).output().unwrap());
    (
        started.elapsed().as_secs_f64(),
        ran.exits(0).says(total).stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
    )
}
