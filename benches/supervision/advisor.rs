//! Twenty turns beside a silent advisor: 19 calls that cycle through a read of 4.3 kB, an edit and a command, then text.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;

const ROUNDS: usize = 21;

pub fn traffic() {
    println!("| `watch` | Advisor requests | Advisor bytes | Added to a turn |\n|---|---|---|---|");
    let teams = ["", "advisors = ['lab:big']\nwatch = 'every-turn'", "advisors = ['lab:big']\nwatch = 'signals'"];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| teams.map(|team| run(team, Duration::ZERO).0)).collect();
    for (side, name) in [(1, "every-turn"), (2, "signals")] {
        let mut added: Vec<_> = rounds.iter().map(|round| (round[side] - round[0]) * 1000.0 / 20.0).collect();
        added.sort_by(f64::total_cmp);
        // A worker that takes its time lets the advisor keep up, so that no turns are merged.
        let (_, sizes) = run(teams[side], Duration::from_millis(50));
        println!("| `{name}` | {} | {} | {:.1} ms |", sizes.len(), sizes.iter().sum::<usize>(), added[ROUNDS / 2]);
    }
}

/// The seconds that the job took, and the size of each request to the advisor.
fn run(team: &str, delay: Duration) -> (f64, Vec<usize>) {
    let text: String =
        (0..80).map(|line| format!("value_{line:02} = compute('some text of middling length', {line:04})\n")).collect();
    let world = World::bare(&[("values.py", &text)]);
    world.configure(&format!("[team]\nworkers = ['lab:small']\n{team}"));
    let step = |turn: usize| match turn % 3 {
        0 => call("read", json!({"path": "values.py"})),
        1 => edit("values.py", &format!("value_{turn:02} = compute"), &format!("value_{turn:02} = recompute")),
        _ => bash("grep -n recompute values.py"),
    };
    let mut turns = (0..19).map(step).chain([say("Done.")]);
    world.server.answer(move |request| match request.model() {
        "small" => meanwhile(move || std::thread::sleep(delay), turns.next().unwrap()),
        _ => say("ok"),
    });
    let started = Instant::now();
    world.run(&[], []).is("done");
    let (seconds, requests) = (started.elapsed().as_secs_f64(), world.server.requests());
    (seconds, requests.iter().filter(|request| request.model() == "big").map(|request| request.text.len()).collect())
}
