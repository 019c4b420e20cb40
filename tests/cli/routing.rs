//! The router: who starts, what it learns from, and what `route` and `verify` say.

use serde_json::{Value, json};

use crate::support::*;

const QUICK_CHECK: &str = "grep -q 'a + b' calc.py";

fn world(team: &str) -> World {
    let world = World::bare(&[("calc.py", BUGGY)]);
    let mid = "[models.'lab:mid']\nprice = { input = 3, cached = 0.3, output = 6 }";
    world.configure(&format!("{mid}\n[team]\nworkers = {team}"));
    world
}

fn two() -> World {
    world("['lab:small', 'lab:big']")
}

/// Runs jobs in which a model is right or wrong as `is_right` says of its name and of whether it is retrying.
fn jobs(world: &World, count: usize, flags: &[&str], is_right: fn(&str, bool) -> bool) {
    world.server.answer(move |request| {
        let messages = request.body["messages"].as_array().unwrap();
        if messages.last().unwrap()["role"] == "tool" {
            return say("Done.");
        }
        let wrong = format!("{BUGGY}# {}\n", messages.len());
        write("calc.py", if is_right(request.model(), messages.len() > 2) { FIXED } else { &wrong })
    });
    for _ in 0..count {
        world.put("calc.py", BUGGY);
        world.run(&[&["--check", QUICK_CHECK], flags].concat(), []);
    }
}

fn route(world: &World, flags: &[&str]) -> Value {
    world.piecework(&[&["route", "Make add right", "--json", "--check", QUICK_CHECK], flags].concat()).exits(0).json
}

fn ladder(route: &Value) -> Vec<&str> {
    route["ladder"].as_array().unwrap().iter().map(|rung| rung["worker"].as_str().unwrap()).collect()
}

fn chance(world: &World, worker: &str) -> f64 {
    route(world, &["--to", worker])["ladder"][0]["chance"].as_f64().unwrap()
}

#[test]
fn route_spends_nothing_and_shows_the_ladder_that_run_climbs() {
    let world = world("['lab:small', 'lab:mid', 'lab:big']");
    let route = route(&world, &[]);
    assert_eq!(ladder(&route), ["lab:small", "lab:mid", "lab:big"]);
    let (mut reach, mut cost) = (1.0, 0.0);
    for rung in route["ladder"].as_array().unwrap() {
        cost += reach * rung["cost_usd"].as_f64().unwrap();
        reach *= 1.0 - rung["chance"].as_f64().unwrap();
    }
    assert!((1.0 - reach - route["chance"].as_f64().unwrap()).abs() < 0.005, "{route}");
    assert!((cost / route["expected_cost_usd"].as_f64().unwrap() - 1.0).abs() < 0.01, "{route}");
    assert!(cost < route["strongest"]["cost_usd"].as_f64().unwrap());
    world
        .piecework(&["route", "Fix", "--check", "false"])
        .says("with escalation")
        .says("guesses from its order and prices");
    assert_eq!((world.server.requests().len(), world.piecework(&["jobs", "--json"]).json), (0, json!([])));

    jobs(&world, 1, &[], |_, _| false);
    assert_eq!(world.piecework(&["show", "last", "--json"]).workers(), ladder(&route));
}

#[test]
fn with_no_failing_check_the_strongest_worker_starts() {
    for flags in [&[][..], &["--check", "true"], &["--check", QUICK_CHECK, "--mode", "read"]] {
        assert_eq!(two().run(flags, [say("Hm.")]).is("done").says("no failing check").workers(), ["lab:big"]);
    }
    let route = two().piecework(&["route", "Fix", "--json"]).says("the strongest worker starts").json;
    assert_eq!(ladder(&route)[0], "lab:big");
}

#[test]
fn a_cheap_worker_that_keeps_failing_is_passed_over() {
    let world = world("['lab:small', 'lab:mid', 'lab:big']");
    jobs(&world, 12, &[], |model, _| model != "small");
    assert_eq!(ladder(&route(&world, &[]))[0], "lab:mid");
}

#[test]
fn the_dearest_worker_is_not_always_the_best() {
    let world = two();
    jobs(&world, 5, &["--to", "lab:big"], |_, _| false);
    jobs(&world, 5, &[], |model, _| model == "small");
    assert_eq!(route(&world, &[])["strongest"]["worker"], "lab:small");
    assert_eq!(world.run(&[], []).workers(), ["lab:small"]);
}

#[test]
fn a_retry_must_earn_its_place() {
    let (helps, never_helps) = (world("['lab:small', 'lab:mid', 'lab:big']"), two());
    jobs(&helps, 12, &[], |model, is_retry| model == "big" || model == "small" && is_retry);
    assert_eq!(ladder(&route(&helps, &[]))[..2], ["lab:small", "lab:small"]);

    jobs(&never_helps, 6, &["--to", "lab:small"], |_, _| true);
    jobs(&never_helps, 14, &["--to", "lab:small"], |_, _| false);
    let last = never_helps.piecework(&["show", "last", "--json"]).says("no further attempt had a fair chance");
    assert_eq!(last.workers(), ["lab:small"]);
}

#[test]
fn kinds_difficulties_and_efforts_are_learned_apart() {
    let world = two();
    let card = |kind: &str| {
        world.put("../card.json", json!({"goal": "Fix", "kind": kind, "acceptance_tests": [QUICK_CHECK]}).to_string())
    };
    let chance_at = |kind: &str, worker: &str| {
        card(kind);
        world.piecework(&["route", "../card.json", "--json", "--to", worker]).json["ladder"][0]["chance"]
            .as_f64()
            .unwrap()
    };
    let unknown = chance_at("code", "lab:small:high");
    jobs(&world, 5, &["--to", "lab:small"], |_, _| true);
    for _ in 0..5 {
        card("sql");
        world.put("calc.py", BUGGY);
        world.server.play([say("No.")]);
        world.piecework(&["run", "../card.json", "--to", "lab:small"]).exits(1);
    }
    assert!(chance_at("code", "lab:small") > chance_at("SQL", "lab:small") + 0.03);
    assert_eq!(chance_at("code", "lab:small:high"), unknown);
    let at = |difficulty| route(&world, &["--difficulty", difficulty])["chance"].as_f64();
    assert!(at("2") > at("5") && at("5") > at("9"));
}

#[test]
fn real_costs_replace_the_guess_from_prices() {
    let world = two();
    jobs(&world, 4, &[], |_, _| true);
    let rung = &route(&world, &[])["ladder"][0];
    assert_eq!((&rung["cost_usd"], &rung["attempts_seen"]), (&json!(0.00048), &json!(4)));
    let unpriced = route(&self::world("['lab:a', 'lab:b']"), &[]);
    assert_eq!((ladder(&unpriced)[0], &unpriced["expected_cost_usd"]), ("lab:a", &Value::Null));
}

#[test]
fn outages_stops_questions_and_unchecked_results_teach_nothing() {
    let world = two();
    let before = [chance(&world, "lab:small"), chance(&world, "lab:big")];
    world.run(&["--check", QUICK_CHECK], [http(401, "no")]).is("error");
    world.run(&["--check", QUICK_CHECK], [call("ask_user", json!({"question": "Why?"}))]).is("needs_user");
    world.run(&["--check", QUICK_CHECK, "--timeout", "1s"], [Turn::Hang]).is("over_limit");
    world.run(&[], [write("a.txt", "a"), say("Done.")]).graded("none");
    assert_eq!([chance(&world, "lab:small"), chance(&world, "lab:big")], before);

    world.piecework(&["verify", "last", "--ok", "0"]).exits(0);
    assert!(chance(&world, "lab:big") < before[1]);
}

#[test]
fn a_verdict_outweighs_ours_and_an_undo_is_weaker_evidence() {
    let world = two();
    let unknown = chance(&world, "lab:small");
    jobs(&world, 1, &[], |_, _| true);
    let after = |arguments: &[&str]| {
        world.piecework(arguments).exits(0);
        chance(&world, "lab:small")
    };
    let (passed, undone) = (chance(&world, "lab:small"), after(&["undo", "last"]));
    assert_eq!(after(&["apply", "last"]), passed);
    let wrong = after(&["verify", "last", "--ok", "0", "--reason", &format!("It leaks {KEY}")]);
    assert_eq!(after(&["undo", "last"]), wrong);
    let verdict = &world.piecework(&["show", "last", "--json"]).json["verdict"];
    assert!(
        verdict["ok"] == false && verdict["reason"].as_str().is_some_and(|reason| !reason.contains(KEY)),
        "{verdict}"
    );
    let right = after(&["verify", "last", "--ok", "1"]);
    assert!(
        [wrong, undone, unknown, passed, right].is_sorted_by(|a, b| a < b),
        "{:?}",
        [wrong, undone, unknown, passed, right]
    );
}

#[test]
fn a_failed_result_can_be_called_right_but_a_job_without_one_cannot_be_judged() {
    let world = two();
    let unknown = chance(&world, "lab:small");
    jobs(&world, 1, &["--to", "lab:small", "--retries", "0"], |_, _| false);
    world.piecework(&["verify", "last", "--ok", "1"]).exits(0).says("piecework apply");
    assert!(chance(&world, "lab:small") > unknown);
    world.run(&["--check", "no-such-program"], []).is("error");
    world.piecework(&["verify", "last", "--ok", "1"]).exits(2).says("no result to judge");
    world.piecework(&["verify", "last", "--ok", "maybe"]).exits(2);
}

#[test]
fn a_kind_of_check_that_people_often_overrule_no_longer_lets_a_cheap_worker_start() {
    let world = two();
    for number in 0..12 {
        jobs(&world, 1, &["--to", "lab:small"], |_, _| true);
        world.piecework(&["verify", "last", "--ok", ["0", "1"][number % 2]]).exits(0);
        assert!(number > 0 || ladder(&route(&world, &[]))[0] == "lab:small", "once is not often");
    }
    jobs(&world, 6, &["--to", "lab:big"], |_, _| true);
    let route = route(&world, &[]);
    assert_eq!(ladder(&route)[0], "lab:big");
    assert_has(&route["why"].to_string(), "You have overruled");
    let planned = world.piecework(&["route", "Fix", "--plan", "--json"]).json;
    assert_eq!(ladder(&planned)[0], "lab:small", "a planner's checks have a record of their own");
}

#[test]
fn difficulty_comes_from_five_questions_and_brings_advice() {
    let world = two();
    let sized = |flags: &str| {
        let route = route(&world, &flags.split_whitespace().collect::<Vec<_>>());
        (route["difficulty"].as_u64().unwrap(), route["advice"].as_str().map(str::to_owned))
    };
    assert_eq!(sized(""), (4, None));
    assert_eq!(sized("--files 1 --risk low --design none"), (0, Some("do_it_yourself".into())));
    assert_eq!(sized("--files 9 --modules 3 --clarity vague --risk high --design new"), (10, Some("split".into())));
    assert_eq!(sized("--files 9 --difficulty 3"), (3, None));
    world.put(
        "card.json",
        r#"{"goal": "Fix", "files": ["a/x.py", "b/y.py"], "sizing": {"risk": "high", "design": "new"}}"#,
    );
    world
        .piecework(&["route", "card.json"])
        .says("Difficulty 7")
        .says("files 1, modules 1, clarity 1 (assumed), risk 2, design 2");
    world.piecework(&["route", "card.json", "--clarity", "vague"]).says("Split this task first");
}

#[test]
fn export_holds_the_failed_and_the_overruled() {
    let world = two();
    assert_eq!(world.piecework(&["export", "--json"]).json, json!([]));
    jobs(&world, 1, &[], |_, _| true);
    world.piecework(&["verify", "last", "--ok", "1"]);
    jobs(&world, 1, &[], |_, _| true);
    world.piecework(&["verify", "last", "--ok", "0", "--reason", "Floats break"]);
    jobs(&world, 1, &[], |_, _| false);
    let lines = world.piecework(&["export"]).exits(0).stdout;
    let cases: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(json!(cases), world.piecework(&["export", "--json"]).json);
    let [overruled, failed] = &cases[..] else { panic!("{lines}") };
    assert_eq!((&overruled["verdict"]["reason"], &failed["status"]), (&json!("Floats break"), &json!("failed")));
    assert_has(overruled["diff"].as_str().unwrap(), "+    return a + b");
    assert_has(&failed["steps"].to_string(), "Your work was not accepted");
    assert_eq!(world.piecework(&["export", "--role", "planner"]).stdout, "");
}

#[test]
fn a_ledger_of_the_first_format_opens_whole() {
    let world = two();
    jobs(&world, 1, &[], |_, _| true);
    let receipt = world.piecework(&["show", "last", "--json", "--full"]).json;
    world.sh("cd ../data; mkdir now; mv ledger.db* now");
    let first = rusqlite::Connection::open(world.data.join("ledger.db")).unwrap();
    first.execute_batch(include_str!("../../src/ledger/1.sql")).unwrap();
    first.execute("ATTACH ? AS now", [world.data.join("now/ledger.db").to_str()]).unwrap();
    for table in ["jobs", "calls", "steps"] {
        let names = "SELECT group_concat(name) FROM pragma_table_info(?, 'main')";
        let columns: String = first.query_row(names, [table], |row| row.get(0)).unwrap();
        first.execute(&format!("INSERT INTO main.{table} SELECT {columns} FROM now.{table}"), []).unwrap();
    }
    let downgrade = "PRAGMA user_version = 1; UPDATE main.jobs SET record = json_remove(record, '$.course', '$.verdicts',
        '$.supervision', '$.discussion', '$.cause', '$.is_redone', '$.trip', '$.terms.plan_only', '$.terms.batch', '$.terms.branch',
        '$.terms.is_remote', '$.terms.choice.plan', '$.terms.choice.review', '$.terms.choice.talk', '$.terms.choice.lead')";
    first.execute_batch(downgrade).unwrap();
    drop(first);
    assert_eq!(world.piecework(&["show", "last", "--json", "--full"]).json, receipt);
    world.piecework(&["undo", "last"]).exits(0);
    world.run(&["--check", QUICK_CHECK], []).graded("proven");
}
