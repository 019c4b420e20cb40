//! The meter and its limits.

use serde_json::json;

use crate::support::dialects::events;
use crate::support::*;

/// Each scripted call costs $0.50, and little of that is known beforehand.
const DEAR: &str =
    "[models.'lab:dear']\nprice = { input = 0, output = 10000 }\nmax_output = 60\n[team]\nworkers = ['lab:dear']\n";

#[test]
fn the_budget_stops_a_job_before_the_call_and_resume_raises_it() {
    let world = World::calc(&[]);
    world.configure(DEAR);
    let ran = world.run(&["--check", CHECK, "--budget", "1.2"], [bash("true"), fix()]).is("over_limit");
    assert_eq!(
        (&ran.json["cost_usd"], world.server.requests().len(), world.read("calc.py")),
        (&json!(1.0), 2, BUGGY.into())
    );
    assert_eq!(world.resume(&["--budget", "2"], [say("Done.")]).graded("proven").json["cost_usd"], 1.5);
}

#[test]
fn the_daily_limit_covers_all_jobs() {
    let world = World::new(&[]);
    world.configure(&format!("{DEAR}[limits]\ndaily_usd = 1.0"));
    world.run(&[], [say("Hi.")]).is("done");
    world.run(&[], []).is("over_limit").says("daily limit of $1.00");
}

#[test]
fn a_reply_is_limited_to_what_the_budget_can_pay_for() {
    let world = World::new(&[]);
    world.run(&["--budget", "0.004", "--to", "lab:small"], [say("Hi.")]).is("done");
    assert!((1000..2000).contains(&world.server.requests()[0].body["max_tokens"].as_u64().unwrap()));
}

#[test]
fn a_stream_with_no_usage_is_estimated_and_counts_toward_the_budget() {
    let arguments = json!({"pattern": "x".repeat(3000)}).to_string();
    let frame = json!({"choices": [{"delta": {"tool_calls": [{"id": "a", "function": {"name": "grep", "arguments": arguments}}]}, "finish_reason": "stop"}]});
    let receipt = World::new(&[])
        .run(&["--budget", "0.004", "--to", "lab:small"], [http(200, &events(&[frame]))])
        .is("over_limit")
        .json;
    assert!(receipt["cost_estimated"] == true && receipt["cost_usd"].as_f64() > Some(0.002), "{receipt}");
}

#[test]
fn an_unknown_price_is_null_and_counts_at_a_high_one() {
    let world = World::new(&[]);
    let receipt = world.run(&["--to", "lab:new"], [say("Hi.")]).is("done").json;
    assert_eq!((&receipt["cost_usd"], &receipt["cost_by_role"]), (&json!(null), &json!({"worker": null})));
    world.run(&["--to", "lab:new", "--budget", "0.01"], []).is("over_limit").says("set its `price`");
}

#[test]
fn a_reservation_survives_a_crash() {
    let world = World::new(&[]);
    world.configure(&format!("{DEAR}[limits]\ndaily_usd = 1.0"));
    let mut job = world.start(&[], [Turn::Hang]);
    wait_until("the call is sent", || world.server.requests().len() == 1);
    job.kill().unwrap();
    job.wait().unwrap();
    assert_eq!(world.piecework(&["show", "last", "--json"]).json["cost_estimated"], true);
    world.run(&[], []).is("over_limit").says("$0.60 is used");
}

#[test]
fn a_provider_that_hangs_meets_the_time_limit() {
    let receipt = World::new(&[]).run(&["--timeout", "2s"], [Turn::Hang]).is("over_limit").json;
    assert!(receipt["cost_estimated"] == true && receipt["cost_usd"].as_f64() > Some(0.0), "{receipt}");
}
