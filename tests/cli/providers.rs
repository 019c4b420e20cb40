//! Providers' errors: what is waited out, what ends a job at once, and when another worker takes over.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::dialects::events;
use crate::support::server::Request;
use crate::support::*;

fn create_error(status: u16, error: Value) -> Turn {
    http(status, &json!({"error": error}).to_string())
}

fn fix_then_finish(request: &Request) -> Turn {
    if request.text.contains("Edited calc.py") { say("Done.") } else { fix() }
}

/// The team is the bare source `lab`, so nobody has named either of its models.
fn create_unnamed_team() -> World {
    let world = World::calc(&[]);
    world.configure("[limits]\noutage_timeout = '1s'\n[team]\nworkers = ['lab']");
    world
}

#[test]
fn signed_reasoning_that_is_rejected_is_left_out_from_then_on() {
    let cases = [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block."),
        ("openai-responses", "The encrypted content for item r1 could not be verified."),
        ("google", "Corrupted thought signature."),
    ];
    for (kind, message) in cases {
        let world = World::calc(&[]);
        world.configure(&format!("[sources.api]\nkind = '{kind}'\nbase_url = 'URL'\n[team]\nworkers = ['api:m']"));
        let rejection = || create_error(400, json!({"message": message}));
        world.checked([bash("true"), rejection(), fix(), say("Done.")]).graded("proven");
        let requests = world.server.requests();
        let list_seals = |index: usize| ["seal-1", "seal-3"].map(|seal| requests[index].text.contains(seal));
        assert_eq!([1, 2, 3].map(list_seals), [[true, false], [false, false], [false, true]], "{kind}");
        world.run(&[], [rejection()]).is("error").says(message);
    }
}

#[test]
fn an_outage_is_retried_for_as_long_as_it_lasts() {
    let world = World::calc(&[]);
    let overloaded = (0..4).map(|_| Turn::Raw(529, "retry-after: 0\r\n".into(), "overloaded".into()));
    let ran = world.checked(overloaded.chain([http(503, "down"), fix(), say("Done.")])).graded("proven");
    assert_eq!(ran.says("is retried for up to 10m").workers(), ["lab:small"]);
}

#[test]
fn an_outage_ends_within_the_job_s_time_limit_and_is_named() {
    let world = World::calc(&[]);
    world.server.answer(|_| Turn::Raw(503, "retry-after: 40\r\n".into(), "down".into()));
    world.run(&["--timeout", "30s"], []).is("error").says("HTTP 503: down");
    assert_eq!(world.server.requests().len(), 1);
}

#[test]
fn a_delay_in_the_message_is_honoured() {
    let world = World::new(&[]);
    let frame = json!({"error": {"code": "rate_limit_exceeded", "message": "Please try again in 1.5s."}});
    let started = Instant::now();
    world.run(&["--mode", "read"], [http(200, &events(&[frame])), say("Hi.")]).is("done");
    assert!(started.elapsed() >= Duration::from_millis(1500));
}

#[test]
fn a_permanent_error_takes_one_request_and_has_a_hint_that_fits() {
    let zero_quota =
        json!({"message": "Quota exceeded, limit: 0, model: m", "details": [{"quotaId": "RequestsPerDay"}]});
    let cases = [
        (create_error(429, json!({"code": "project_spend_limit_exceeded"})), "reached its spend limit"),
        (create_error(429, json!({"details": {"error_code": "enforced_spend_limit_reached"}})), "spend limit"),
        (create_error(429, zero_quota), "no quota for this model"),
        (create_error(429, json!({"code": "1113", "message": "余额不足"})), "Add credit"),
        (http(200, r#"{"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}"#), "Add credit"),
        (http(200, &events(&[json!({"error": {"code": "cyber_policy", "message": "No."}})])), "Word the task"),
    ];
    for (turn, hint) in cases {
        let world = World::new(&[]);
        let ran = world.run(&[], [turn]).is("error");
        assert_has(ran.json["next"].as_str().unwrap(), hint);
        assert_eq!((world.server.requests().len(), &ran.json["cost_usd"]), (1, &json!(0.0)), "{hint}");
    }
}

#[test]
fn a_malformed_call_that_the_provider_reports_goes_back_to_the_model() {
    for error in [
        create_error(400, json!({"code": "tool_use_failed", "message": "Failed to call a function."})),
        create_error(500, json!("error parsing tool call: invalid character")),
    ] {
        let world = World::calc(&[]);
        assert_eq!(world.checked([error, fix(), say("Done.")]).graded("proven").workers(), ["lab:small"]);
        assert_has(&world.told(1), "the provider could not parse it");
        assert!(world.server.requests()[1].body["messages"].as_array().unwrap().iter().all(Value::is_object));
    }
}

#[test]
fn a_field_or_a_limit_that_the_server_rejects_is_adapted() {
    let world = World::new(&[]);
    let errors = ["Extra inputs are not permitted: stream_options", "max_tokens is too large: 8192"];
    let errors = errors.map(|message| create_error(400, json!({"message": message})));
    world.run(&["--mode", "read"], errors.into_iter().chain([say("Hi.")])).is("done");
    let body = &world.server.requests()[2].body;
    assert_eq!((body.get("stream_options"), &body["max_tokens"]), (None, &json!(4096)));
}

#[test]
fn the_next_worker_takes_over_from_one_that_nobody_named() {
    let failures = [(503, "down"), (404, "no such model"), (400, "content_policy_violation"), (429, "limit: 0")];
    for (status, message) in failures {
        let world = create_unnamed_team();
        world.server.answer(move |request| match request.model() {
            "small" => create_error(status, json!({"message": message})),
            _ => fix_then_finish(request),
        });
        let ran = world.checked([]).graded("proven").says("The work moved to lab:big");
        assert_eq!(ran.workers(), ["lab:small", "lab:big"], "{message}");
    }
}

#[test]
fn a_failure_of_the_account_is_not_tried_on_its_other_models() {
    let world = create_unnamed_team();
    world.checked([create_error(401, json!({"message": "no"}))]).is("error").says("Check the key in LAB_KEY");
    assert_eq!(world.models(), ["small"]);
}

#[test]
fn when_every_worker_is_down_the_cheap_one_is_waited_for() {
    let world = create_unnamed_team();
    let mut has_tried_fallback = false;
    world.server.answer(move |request| {
        has_tried_fallback |= request.model() == "big";
        if has_tried_fallback && request.model() == "small" { fix_then_finish(request) } else { http(503, "down") }
    });
    assert_eq!(world.checked([]).graded("proven").workers(), ["lab:small", "lab:big", "lab:small"]);

    world.put("calc.py", BUGGY);
    world.server.answer(|_| http(503, "down"));
    world.checked([]).is("error").says("HTTP 503: down");
}
