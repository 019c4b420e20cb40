//! `kill -9` at any moment of a command.

use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use super::*;
use crate::support::batch::{Shop, card};

const CARDS: usize = 6;

/// Kills at moments that are spread over the whole of a command, however long that takes on this machine.
struct Killer {
    random: fastrand::Rng,
    span: Duration,
    kills: u64,
    /// Those that came while the user's files were being written.
    mid_write: u64,
}

impl Killer {
    fn new(span: Duration) -> Self {
        Self { random: random(), span, kills: 0, mid_write: 0 }
    }

    /// Every other kill waits for the journal, since the writing is a small part of a command.
    fn kill(&mut self, world: &World, mut child: Child) {
        if self.kills % 2 == 1 {
            while !has_a_journal(world) && child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_micros(200));
            }
            std::thread::sleep(Duration::from_micros(self.random.u64(..8_000)));
        } else {
            std::thread::sleep(self.span.mul_f64(self.random.f64()));
        }
        child.kill().unwrap();
        if child.wait().unwrap().signal().is_some() {
            self.kills += 1;
            self.mid_write += u64::from(has_a_journal(world));
        }
    }

    /// No call went unrecorded, and only one that a kill caught can be on record without having been sent.
    #[allow(clippy::print_stdout, reason = "the long form reports its counts")]
    fn close(self, command: &str, world: &World, calls_at_once: u64) {
        let sent = world.server.requests().len() as u64;
        let recorded = from_ledger::<u32>(world, "SELECT count(*) FROM calls").into();
        assert!((sent..=sent + self.kills * calls_at_once).contains(&recorded), "{sent} sent, {recorded} recorded");
        println!("{command}: {} kills, {} of them while files were being written", self.kills, self.mid_write);
    }
}

fn has_a_journal(world: &World) -> bool {
    let folders = std::fs::read_dir(world.data.join("journals")).into_iter().flatten().flatten();
    folders.map(|folder| folder.path().join("journal.json")).any(|journal| journal.exists())
}

fn time(world: &World, arguments: &[&str]) -> Duration {
    let started = Instant::now();
    world.piecework(arguments).exits(0);
    started.elapsed()
}

#[test]
fn of_run() {
    let project = Project::new();
    let world = &project.world;
    let mut killer = Killer::new(time(world, &RUN));
    project.finish_and_undo();
    while killer.kills < rounds() {
        world.configure(&format!("sandbox = '{}'", SANDBOXES[killer.random.usize(..2)]));
        let before = project.settle();
        killer.kill(world, world.command(&RUN).spawn().unwrap());
        if project.settle()["id"] != before["id"] {
            project.finish_and_undo();
        }
    }
    killer.close("run", world, 1);
}

/// `back` takes the folder to where `command` starts from.
fn kill_while(command: &str, back: &str) {
    let project = Project::new();
    let world = &project.world;
    world.piecework(&RUN).graded("proven");
    if command == "apply" {
        world.piecework(&[back, "last"]).exits(0);
    }
    let was_applied = project.settle()["applied"].take();
    let mut killer = Killer::new(time(world, &[command, "last"]));
    while killer.kills < rounds() {
        if project.settle()["applied"] != was_applied {
            world.piecework(&[back, "last"]).exits(0);
        }
        killer.kill(world, world.command(&[command, "last"]).spawn().unwrap());
    }
    project.finish_and_undo();
    killer.close(command, world, 0);
}

#[test]
fn of_apply() {
    kill_while("apply", "undo");
}

#[test]
fn of_undo() {
    kill_while("undo", "apply");
}

#[test]
fn of_batch() {
    let shop = Shop::here(&[]);
    let flags = ["--resume", "-j", "3"];
    let cards_of = |batch: usize| {
        let make = |name: usize| card(&format!("touch {name}.a {name}.b {name}.c"), &format!("test -f {name}.c"));
        (batch * CARDS..).take(CARDS).map(make).collect::<Vec<_>>()
    };
    let applied_whole = || {
        let applied = in_order(&shop).iter().filter(|receipt| receipt["applied"] == true).count();
        assert_eq!(contents(&shop.project).len(), 3 * applied);
        applied
    };
    let started = Instant::now();
    shop.batch(&cards_of(0), &flags).exits(0);
    let mut killer = Killer::new(started.elapsed() / 2);
    let mut batch = 1;
    while killer.kills < rounds() {
        killer.kill(&shop, shop.start_batch(&cards_of(batch), &flags));
        batch = applied_whole() / CARDS;
    }
    shop.batch(&cards_of(batch), &flags).exits(0);
    assert_eq!(applied_whole(), (batch + 1) * CARDS);
    assert_eq!(from_ledger::<u32>(&shop, "SELECT max(record ->> 'deliveries') FROM jobs"), 1);
    killer.close("batch", &shop, 3);
}
