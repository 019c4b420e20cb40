//! Faults at random moments, from a seed. After each, the next command must find everything in order.
//!
//! `SEED` picks other moments, and `ROUNDS` says how many faults each test makes.

mod crowd;
mod disk;
mod kills;
mod provider;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::server::Request;
use crate::support::*;

const FILES: usize = 12;
/// It changes, adds, deletes and renames, and does the same when it is run twice.
const CHANGE: &str = "for file in src/*; do echo new > $file; done; chmod +x src/0; rm -rf untracked gone; \
    mkdir -p deep/er; echo added > deep/er/added; echo ran-$((6 * 7))";
const PROOF: &str = "test -f deep/er/added";
const RUN: [&str; 5] = ["run", "Change it all", "--check", PROOF, "--json"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn rounds() -> u64 {
    setting("ROUNDS", 12)
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("SEED", 1))
}

/// Each path with its permissions, and a file's bytes.
type Contents = BTreeMap<PathBuf, (u32, Option<Vec<u8>>)>;

fn contents(folder: &Path) -> Contents {
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build().skip(1);
    let describe = |path: PathBuf| {
        let mode = path.metadata().unwrap().permissions().mode();
        (path.strip_prefix(folder).unwrap().to_owned(), (mode, std::fs::read(&path).ok()))
    };
    entries.map(|entry| describe(entry.unwrap().into_path())).collect()
}

/// A model that makes the change, in any API.
fn make_the_change(request: &Request) -> Turn {
    if request.text.contains("ran-42") { say("Done.") } else { bash(CHANGE) }
}

/// A repository with uncommitted work, and what it holds without and with the change.
struct Project {
    world: World,
    old: Contents,
    new: Contents,
}

impl Project {
    fn new() -> Self {
        let world = World::new(&[("gone/file", "committed\n")]);
        for number in 0..FILES {
            world.put(&format!("src/{number}"), format!("old {number}\n").repeat(500));
        }
        world.put("untracked", "This is nowhere else.\n");
        world.server.answer(make_the_change);
        world.sh(&format!("cp -a . ../changed; cd ../changed; {CHANGE}"));
        Self { old: contents(&world.project), new: contents(&world.top.join("changed")), world }
    }

    /// Runs the next command, and returns the newest job. The folder must be all old or all new, as that job says.
    #[track_caller]
    fn settle(&self) -> Value {
        let newest = in_order(&self.world).first().cloned().unwrap_or_default();
        let expected = if newest["applied"] == true { &self.new } else { &self.old };
        let found = contents(&self.world.project);
        let wrong: Vec<_> =
            found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path)).collect();
        assert!(wrong.is_empty(), "{wrong:?} do not fit {newest:#}");
        newest
    }

    /// Nothing is lost: whatever became of the newest job, it can be finished and taken back.
    #[track_caller]
    fn finish_and_undo(&self) {
        if self.settle()["applied"] != true {
            self.world.piecework(&["resume", "last", "--json"]).is("done");
        }
        assert_eq!(self.settle()["applied"], true);
        self.world.piecework(&["undo", "last"]).exits(0);
        assert_eq!(self.settle()["applied"], false);
    }
}

/// Lists the jobs. None may be running, no process may be left, and the ledger must add up.
#[track_caller]
fn in_order(world: &World) -> Vec<Value> {
    wait_until("no process is left", || !has_a_process_in(&world.top));
    let receipts = world.piecework(&["jobs", "--json"]).exits(0).json.as_array().unwrap().clone();
    assert!(receipts.iter().all(|receipt| receipt["status"] != "running"), "{receipts:#?}");

    let totals = world.piecework(&["usage", "--json"]).exits(0).json["totals"].take();
    let sum =
        |pointer: &str| receipts.iter().map(|receipt| receipt.pointer(pointer).unwrap().as_f64().unwrap()).sum::<f64>();
    assert!((totals["cost_usd"].as_f64().unwrap() - sum("/cost_usd")).abs() < 1e-6, "{totals} and {receipts:#?}");
    for counter in ["input", "cached", "output"] {
        assert_eq!(totals[counter].as_f64(), Some(sum(&format!("/usage/{counter}"))));
    }
    assert_eq!(from_ledger::<String>(world, "PRAGMA integrity_check"), "ok");
    receipts
}

fn from_ledger<T: rusqlite::types::FromSql>(world: &World, query: &str) -> T {
    rusqlite::Connection::open(world.data.join("ledger.db")).unwrap().query_row(query, [], |row| row.get(0)).unwrap()
}

fn has_a_process_in(folder: &Path) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.flat_map(|process| process.path().join("cwd").read_link()).any(|dir| dir.starts_with(folder))
}
