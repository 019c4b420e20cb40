//! Makes up a month of work, and takes a picture of each page. `cargo bench --bench screenshots -- FOLDER` runs this.

#![allow(clippy::unwrap_used, reason = "it panics on failure")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use serde_json::json;
use support::logs::*;
use support::page::{Browser, Page};
use support::*;

const TEAM: &str = "[sources.deepseek]\nbase_url = 'URL/v1'\nkey_env = 'LAB_KEY'
    [sources.anthropic]\nkind = 'openai-chat'\nbase_url = 'URL/v1'\nkey_env = 'LAB_KEY'
    [sources.claude]\nsubscription = true\n[sources.codex]\nsubscription = true
    [team]\nworkers = ['deepseek:deepseek-flash', 'anthropic:claude-opus-5-5']\nreviewer = 'anthropic:claude-sonnet-5-5'";

fn main() {
    let (folder, world) = (std::path::absolute(std::env::args().nth(1).unwrap()).unwrap(), World::calc(&[]));
    world.configure(TEAM);
    let job = jobs(&world);
    logs(&world);
    let (page, browser) = (Page::of(&world), Browser::start(&world));
    page.get("/spending");
    for (name, path) in [("now", "/"), ("job", &format!("/jobs/{job}")), ("spending", "/spending")] {
        for (width, scheme) in [(1160, "light"), (1160, "dark"), (380, "light")] {
            browser.look_like([width, 700], scheme);
            browser.open(&page.address(path));
            browser.look_like(
                [width, browser.value("document.documentElement.scrollHeight").as_u64().unwrap() as u32],
                scheme,
            );
            world.put("../picture", browser.devtools("Page.captureScreenshot", json!({}))["data"].as_str().unwrap());
            world.sh(&format!("base64 -d ../picture > '{}/{name}-{width}-{scheme}.png'", folder.display()));
        }
    }
}

/// Returns the id of the one with the most to show.
fn jobs(world: &World) -> String {
    let run = |goal: &str, flags: &[&str], turns: Vec<Turn>| {
        world.server.play(turns);
        world.piecework(&[&["run", goal, "--json"], flags].concat()).id().to_owned()
    };
    let (look, wrong) = (|| call("read", json!({"path": "calc.py"})), edit("calc.py", "a - b", "a * b"));
    let turns = vec![
        look(),
        wrong,
        say("Changed the operator."),
        look(),
        fix(),
        bash(CHECK),
        say("`add` subtracted. It adds now."),
        no_findings(),
    ];
    let climbed = run("Fix the sum in the cart's total", &["--check", CHECK, "--retries", "1", "--review"], turns);
    run("Add a changelog", &["--check", "test -f CHANGES.md"], vec![write("CHANGES.md", "# Changes\n"), say("Added.")]);
    run(
        "Round prices in the export",
        &[],
        vec![call("ask_user", json!({"question": "Should 0.005 round up, or to the even cent?"}))],
    );
    run(
        "Speed up the search",
        &["--check", "test -f index.py", "--retries", "0"],
        vec![write("cache.py", ""), say("Done.")],
    );
    world.sh("rm test_calc.py");
    run("Document the refund flow", &[], vec![write("refunds.md", "# Refunds\n"), say("Written.")]);
    let month = "UPDATE calls SET input = input * 90, cached = cached * 400, output = output * 60;
        CREATE TEMP TABLE copies AS WITH RECURSIVE places (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM places WHERE n < 420)
            SELECT n, at, strftime('%Y%m%d-%H%M%S-0000', at, 'unixepoch') AS id, (SELECT id FROM jobs WHERE number = iif(n % 7, 2, 1)) AS original
            FROM (SELECT n, unixepoch() - n * n * 9 - n * 2000 AS at FROM places);
        INSERT INTO jobs (number, id, folder, status, record) SELECT -n, copies.id, iif(n % 3, '/work/shop', '/work/billing'), status,
            json_set(record, '$.id', copies.id) FROM copies JOIN jobs ON jobs.id = original;
        UPDATE calls SET cost_usd = iif(worker GLOB 'deep*', input * 0.3 + cached * 0.006 + output * 1.2, input * 4 + cached * 0.2 + output * 20) / 1e6;
        INSERT INTO calls (job, role, attempt, worker, started_at, input, cached, output, cost_usd, counted_usd, estimated)
            SELECT id, role, attempt, worker, at, input, cached, output, cost_usd, 0, 0 FROM copies JOIN calls ON job = original;
        INSERT INTO outcomes (job, attempt, worker, after, kind, difficulty, proof, grade, seconds)
            SELECT id, attempt, worker, after, kind, difficulty, proof, grade, seconds FROM copies JOIN outcomes ON job = original";
    rusqlite::Connection::open(world.data.join("ledger.db")).unwrap().execute_batch(month).unwrap();
    climbed
}

fn logs(world: &World) {
    let (mut random, now, mut claude) = (fastrand::Rng::with_seed(3), jiff::Timestamp::now(), Vec::new());
    let mut rollout = vec![codex("", "turn_context", json!({"model": "gpt-6.2-sol", "cwd": "/work/billing"}))];
    for day in 0..30 {
        let (at, effort) = (
            (now - jiff::SignedDuration::from_hours(24 * day)).to_string(),
            if day % 7 < 5 { 90 + 4 * day } else { 25 },
        );
        for call in 0..random.i64(effort / 2..effort) {
            let line = words(
                &format!("{day} {call}"),
                &at,
                [20, random.u64(30_000..140_000), random.u64(0..5000), random.u64(100..1200)],
            );
            claude.push(set(
                set(line, "/isSidechain", call % 6 == 0),
                "/cwd",
                if call % 4 == 0 { "/work/website" } else { "/work/shop" },
            ));
        }
        let used = [random.u64(3_000_000..6_000_000), 2_900_000, random.u64(10_000..40_000)]
            .map(|tokens| tokens * effort as u64 / 4000);
        rollout.extend((0..random.u64(5..25)).map(|call| codex_totals(&at, used.map(|tokens| tokens + call), used)));
    }
    let window = |used, minutes: i64| json!({"used_percent": used, "window_minutes": minutes, "resets_at": now.as_second() + minutes * 25});
    rollout.push(codex(
        &now.to_string(),
        "event_msg",
        json!({"type": "token_count", "rate_limits": {"primary": window(31, 300), "secondary": window(72, 10_080)}}),
    ));
    world.put(CLAUDE_LOG, lines(&claude));
    world.put("../home/.codex/sessions/a.jsonl", lines(&rollout));
}
