//! Batches against a scripted model: their speed-up, their cost by size, and kills. `scripts/bench batches` runs this.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::Value;
use support::batch::*;
use support::*;

const KILLS: usize = 20;
const AT_ONCE: usize = 4;

fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    for at_once in ["16", "1"].into_iter().filter(|at_once| is_wanted(&format!("j{at_once}"))) {
        let shop = Shop::here(&[]);
        shop.answer_after(Duration::from_secs(1));
        println!("160 cards at -j {at_once}: {:.1} s", measure(&shop, &files(160), at_once).0);
    }
    for count in [1_000, 10_000].into_iter().filter(|count| is_wanted(&count.to_string())) {
        // The project keeps its size, since a job's time follows that.
        let shop = Shop::here(&[]);
        let cards = (0..count).map(|number| {
            let (file, needs) =
                (format!("f{}", number % 100), Vec::from_iter((number >= 100).then(|| (number - 100).to_string())));
            with(
                card(&format!("echo {number} > {file}"), &format!("grep -x {number} {file}")),
                serde_json::json!({"id": number.to_string(), "needs": needs}),
            )
        });
        let (seconds, mebibytes) = measure(&shop, &Vec::from_iter(cards), "4");
        let disk = shop
            .sh("cd ../data; ls cache/* | grep -c '^[0-9]'; du -sk cache kept ledger.db")
            .replace(['\n', '\t'], " ");
        println!(
            "{count} cards: {:.1} ms a card, {mebibytes:.0} MiB; copies, and KiB: {disk}",
            seconds * 1000.0 / count as f64
        );
    }
    if is_wanted("kills") {
        kills();
    }
}

/// Seconds, and the peak of memory in MiB.
fn measure(shop: &Shop, cards: &[Value], at_once: &str) -> (f64, f64) {
    shop.put("../cards.json", serde_json::to_string(cards).unwrap());
    let (started, mut command) = (Instant::now(), shop.program("/usr/bin/time"));
    command.args(["-f", "%M", env!("CARGO_BIN_EXE_piecework"), "batch", "../cards.json", "-j", at_once]);
    let ran = Ran::from(command.output().unwrap()).exits(0).says(&format!("done ({} proven)", cards.len()));
    (started.elapsed().as_secs_f64(), ran.stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0)
}

/// Each card adds a line to a file of its own, so one that is applied twice shows.
fn kills() {
    let (shop, mut random) = (Shop::here(&[]), fastrand::Rng::with_seed(1));
    shop.answer_after(Duration::from_millis(50));
    let cards =
        Vec::from_iter((0..300).map(|number| card(&format!("echo once >> f{number}"), &format!("test -f f{number}"))));
    let flags = ["--resume", "-j", &AT_ONCE.to_string()];
    for _ in 0..KILLS {
        let mut batch = shop.start_batch(&cards, &flags);
        std::thread::sleep(Duration::from_millis(random.u64(0..1200)));
        assert!(batch.try_wait().unwrap().is_none(), "it ended before the kill");
        batch.kill().and_then(|()| batch.wait()).unwrap();
    }
    let receipts = shop.batch(&cards, &flags).exits(0).json;
    assert!(receipts.as_array().unwrap().iter().all(|receipt| receipt["applied"] == true));
    let (lines, again) = (shop.sh("cat f* | wc -l"), shop.server.requests().len() - 2 * cards.len());
    println!(
        "{KILLS} kills at -j {AT_ONCE}: {} lines of {} cards, and {again} calls made again",
        lines.trim(),
        cards.len()
    );
}
