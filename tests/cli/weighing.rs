//! `lead` and `trial`: what the user's own conversations cost, and whether piecework is cheaper.

use serde_json::{Value, json};

use crate::support::batch::*;
use crate::support::logs::*;
use crate::support::*;

fn conversation() -> World {
    let at = |minute: u32| format!("2026-03-01T10:{minute:02}:00Z");
    let passes: String = (0..1500).map(|number| format!("test_a.py::test_{number:04} PASSED [ 50%]\n")).collect();
    let read =
        |id: &str, minute, tokens| reply(id, &at(minute), tokens, tool_use(id, "Read", json!({"file_path": "big.py"})));
    let log = [
        json!({"type": "api-request-shape", "shape": {"tools": "x".repeat(23_998)}}),
        user(&at(0), json!("Fix it")),
        read("a", 0, [0, 0, 10_000, 10]),
        tool_result(&at(0), "a", &"x".repeat(passes.len() / 2)),
        read("b", 1, [0, 10_000, 20_000, 10]),
        tool_result(&at(1), "b", &"x".repeat(passes.len() / 2)),
        reply(
            "c",
            &at(2),
            [0, 30_000, 20_000, 10],
            tool_use("c", "Bash", json!({"command": format!("DB_PASS=hunter2 pytest -v --with {KEY}")})),
        ),
        tool_result(&at(2), "c", &format!("{passes}=== 1500 passed in 2.0s ===")),
        set(words("sub", &at(3), [500, 0, 0, 10]), "/isSidechain", true),
        words("d", &at(30), [0, 0, 90_000, 10]),
    ];
    World::bare(&[(CLAUDE_LOG, &(lines(&log) + "{\"type\": \"assis"))])
}

#[test]
fn lead_says_what_is_reread_what_broke_the_cache_and_what_to_do() {
    let world = conversation();
    let ran = world.piecework(&["lead", "--breakdown", "--cache", "--suggest", "--json"]).exits(0);
    let near = |value: &Value, wanted: f64| {
        assert!((value.as_f64().unwrap() / wanted - 1.0).abs() < 0.01, "{value} is not {wanted}")
    };
    assert_eq!((&ran.json["requests"], &ran.json["context_tokens"]), (&json!(4), &json!(90_000)));
    near(&ran.json["reread_usd"], 0.018);
    let kinds = ran.json["breakdown"]["kinds"].as_array().unwrap();
    for (kind, tokens) in
        [("instructions", 4000.0), ("tools", 6000.0), ("files", 40_000.0), ("command_output", 40_000.0)]
    {
        near(&kinds.iter().find(|item| item["kind"] == kind).unwrap()["tokens"], tokens);
    }
    assert_eq!(kinds.iter().map(|item| item["tokens"].as_u64().unwrap()).sum::<u64>(), 90_000);

    let [one] = &ran.json["cache"]["breaks"].as_array().unwrap()[..] else { panic!("{}", ran.stdout) };
    assert_eq!((&one["cause"], &one["tokens"], &one["request"]), (&json!("expired"), &json!(50_000), &json!(4)));
    near(&one["cost_usd"], 0.05 * 4.8);
    near(&ran.json["suggestions"][0]["saving_usd"], 0.078 * 0.2 * 50.0 - 0.012 * 5.0);
    let ran = ran
        .says("`piecework fresh` now")
        .says("`piecework sum`: DB_PASS=[redacted] pytest -v --with [redacted]")
        .says("not to read `big.py` again");
    assert!(!ran.stdout.contains(KEY));
    world
        .piecework(&["lead", "--cache", "--breakdown"])
        .says("rereads 90.0k tokens")
        .says("a pause of 28 minutes")
        .says("Command output");
    world.piecework(&["lead", "--from", "codex"]).exits(2).says("no conversation");

    // A fork rereads what it has copied, and a log may be anywhere.
    let fork = world
        .read(CLAUDE_LOG)
        .replace(r#""sessionId":"s""#, r#""sessionId":"t""#)
        .replace(r#""d""#, r#""e""#)
        .replace("10:30", "10:40");
    ["../home/.claude/projects/p/t.jsonl", "copy"].iter().for_each(|path| world.put(path, &fork));
    for flags in [&[][..], &["--log", "copy"]] {
        assert_eq!(world.piecework(&[&["lead", "--json"], flags].concat()).exits(0).json["requests"], 4);
    }
}

#[test]
fn what_was_compacted_away_is_not_in_the_breakdown() {
    let (world, at) = (conversation(), "2026-03-01T10:31:00Z");
    let more = [
        json!({"type": "system", "subtype": "compact_boundary"}),
        user(at, json!("Summary")),
        words("e", at, [0, 0, 13_000, 1]),
    ];
    world.put(CLAUDE_LOG, world.read(CLAUDE_LOG) + "\n" + &lines(&more));
    let lead = world.piecework(&["lead", "--breakdown", "--cache", "--json"]).json;
    assert_eq!((&lead["breakdown"]["items"], &lead["cache"]["breaks"][1]["cause"]), (&json!([]), &json!("compacted")));
    assert_eq!(lead["breakdown"]["kinds"][4], json!({"kind": "messages", "tokens": 3000, "reread_usd": 0.0006}));
}

#[test]
fn a_trial_tells_only_what_its_sample_shows() {
    let shop = Shop::here(&[]);
    shop.piecework(&["trial"]).exits(0).says("too few to tell");
    let jobs = shop.batch(&files(11), &[]).exits(0).json;
    shop.piecework(&["undo", jobs[0]["id"].as_str().unwrap()]).exits(0);
    let day = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(72);
    let week_without = |name: &str, tasks: i64, tokens: u64| {
        let turn = |number: i64, message: &str| {
            let [asked, answered] =
                [0, 30].map(|seconds| (day + jiff::SignedDuration::from_secs(number * 60 + seconds)).to_string());
            let edit = reply(
                &format!("m{number}"),
                &answered,
                [tokens, 0, 0, 0],
                tool_use("t", "Edit", json!({"file_path": "a.py"})),
            );
            [user(&asked, json!(message)), edit]
        };
        let corrections =
            [turn(tasks, "No, that still fails"), turn(tasks + 1, "Add a flag"), turn(tasks + 2, "Undo that")];
        shop.put(
            CLAUDE_LOG,
            lines(&(0..tasks).map(|number| turn(number, name)).chain(corrections).flatten().collect::<Vec<_>>()),
        );
        shop.piecework(&["trial", "--json"]).exits(0).json
    };
    let trial = week_without("Fix a bug", 5, 10);
    assert_eq!(
        (&trial["verdict"], &trial["with"]["accepted"], &trial["with"]["overruled"]["value"]),
        (&json!("too few to tell"), &json!(10), &json!(1.0 / 11.0))
    );

    let trial = week_without("Fix a bug", 19, 10);
    let without = &trial["without"];
    assert_eq!(
        (&trial["verdict"], &without["tasks"], &without["accepted"]),
        (&json!("this costs you more"), &json!(20), &json!(19))
    );
    assert_eq!(
        (&without["first_pass"]["value"], &without["seconds_per_accepted"]["value"]),
        (&json!(0.9), &json!(22.0 * 30.0 / 19.0))
    );
    assert_eq!(week_without("The login doesn't work", 19, 125)["verdict"], "too few to tell");
    assert_eq!(week_without("Fix a third one", 19, 100_000)["verdict"], "this saves you money");
    shop.put(
        "../home/.claude/projects/p/gone.jsonl",
        lines(&[set(words("x", &jiff::Timestamp::now().to_string(), [9000, 0, 0, 0]), "/sessionId", "x")]),
    );
    shop.usage(&[]);
    shop.sh("rm ~/.claude/projects/p/gone.jsonl");
    shop.piecework(&["trial"]).says("No verdict: too much").says("$0.036");
    shop.piecework(&["trial", "--without", "today"]).exits(2).says("overlap");
}
