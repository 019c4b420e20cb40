//! Times `piecework route`, from start to exit, with an empty ledger and with a large one.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use support::*;

const JOBS: usize = 100_000;
const ROUNDS: usize = 101;

fn main() {
    println!("| Workers | Empty ledger | {JOBS} jobs |\n|---|---|---|");
    for size in [3, 6, 12] {
        let (world, workers) = (World::bare(&[]), Vec::from_iter((0..size).map(|place| format!("lab:{place}"))));
        world.configure(&format!("[team]\nworkers = {workers:?}"));
        world.run(&[], [say("Hi.")]).is("done");
        let empty = milliseconds(&world);
        fill(&world, &workers);
        println!("| {size} | {empty:.1} ms | {:.1} ms |", milliseconds(&world));
    }
}

fn milliseconds(world: &World) -> f64 {
    let time = |_| {
        let started = Instant::now();
        world.piecework(&["route", "Fix it", "--check", "false"]).exits(0);
        started.elapsed()
    };
    let mut times: Vec<_> = (0..ROUNDS).map(time).collect();
    times.sort();
    times[ROUNDS / 2].as_secs_f64() * 1000.0
}

/// Copies the one job. Its attempts get random workers, kinds and difficulties, so that few can be counted together.
fn fill(world: &World, workers: &[String]) {
    let mut connection = rusqlite::Connection::open(world.data.join("ledger.db")).unwrap();
    let (ledger, mut random) = (connection.transaction().unwrap(), fastrand::Rng::with_seed(1));
    let job =
        "INSERT INTO jobs (id, folder, status, record) SELECT ?1, folder, status, record FROM jobs WHERE number = 1";
    let outcome =
        "INSERT INTO outcomes (job, attempt, worker, after, kind, difficulty, proof, grade, cost_usd, seconds)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'given', iif(?7, 'proven', NULL), 0.1, 60)";
    for id in (0..JOBS).map(|number| number.to_string()) {
        ledger.prepare_cached(job).unwrap().execute([&id]).unwrap();
        let (kind, difficulty, mut after) = (["code", "text", "data"][random.usize(..3)], random.u8(..=10), Vec::new());
        for attempt in 1..=3 {
            let (worker, has_passed) = (random.choice(workers).unwrap(), random.bool());
            let row = (&id, attempt, worker, serde_json::json!(after), kind, difficulty, has_passed);
            ledger.prepare_cached(outcome).unwrap().execute(row).unwrap();
            after.push(worker);
            if has_passed {
                break;
            }
        }
    }
    ledger.commit().unwrap();
}
