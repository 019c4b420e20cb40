//! The five model APIs, at the wire.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::dialects::events;
use crate::support::*;

const KINDS: [&str; 4] = ["openai-chat", "openai-responses", "anthropic", "google"];

fn speaking(kind: &str, worker: &str) -> World {
    let world = World::calc(&[]);
    world.configure(&format!(
        "[sources.api]\nkind = '{kind}'\nbase_url = 'URL'\nkey_env = 'LAB_KEY'\n\
         [models.'api:m']\nprice = {{ input = 5, cached = 0.5, cache_write = 6.25, output = 25 }}\n\
         [team]\nworkers = ['{worker}', 'lab:big']"
    ));
    world
}

fn answer_with(usage: Value) -> Turn {
    let frames = [
        json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": usage}),
    ];
    http(200, &(events(&frames) + "data: [DONE]\n\n"))
}

fn ask(world: &World, turns: impl IntoIterator<Item = Turn>) -> Ran {
    world.run(&["--mode", "read"], turns)
}

#[test]
fn every_api_does_the_job_and_counts_the_same_tokens() {
    let expected = [
        ("/chat/completions", "authorization: bearer ", "/reasoning_effort", "high"),
        ("/responses", "authorization: bearer ", "/reasoning/effort", "high"),
        ("/v1/messages", "x-api-key: ", "/output_config/effort", "high"),
        (
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            "x-goog-api-key: ",
            "/generationConfig/thinkingConfig/thinkingLevel",
            "HIGH",
        ),
    ];
    for (kind, (path, key_header, effort_field, effort)) in KINDS.into_iter().zip(expected) {
        let world = speaking(kind, "api:m:high");
        let receipt = world.checked([fix(), say("完成了")]).graded("proven").json;
        let counts = ["input", "cached", "output"].map(|name| receipt["usage"][name].as_u64().unwrap());
        assert_eq!(
            (counts, &receipt["cost_usd"], &receipt["summary"]),
            ([200, 800, 100], &json!(0.0039), &json!("完成了")),
            "{kind}"
        );
        let request = &world.server.requests()[1];
        assert_eq!((&*request.path, request.body.pointer(effort_field)), (path, Some(&json!(effort))));
        assert_has(&request.headers, &format!("{key_header}{KEY}"));
        assert_has(&request.text, "Edited calc.py.");
    }
}

#[test]
fn deepseek_s_usage_and_openrouter_s_cost_are_read() {
    let world = World::new(&[]);
    let usage = json!({"prompt_tokens": 500, "completion_tokens": 50, "prompt_cache_hit_tokens": 400, "prompt_cache_miss_tokens": 100,
        "completion_tokens_details": {"reasoning_tokens": 20}, "cost": 0.125});
    let receipt = ask(&world, [answer_with(usage)]).is("done").json;
    assert_eq!(receipt["usage"], json!({"input": 100, "cached": 400, "cache_write": 0, "output": 50, "reasoning": 20}));
    assert_eq!(receipt["cost_usd"], 0.125);
}

#[test]
fn the_one_hour_cache_costs_twice_the_input() {
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 344_139, "cache_creation": {"ephemeral_1h_input_tokens": 344_139}});
    let frames = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi."}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0}}),
    ];
    let world = speaking("anthropic", "api:m");
    assert_eq!(world.run(&["--to", "api:m"], [http(200, &events(&frames))]).is("done").json["cost_usd"], 3.44139);
    world.piecework(&["show", "last"]).says("$3.44;");
}

#[test]
fn sealed_reasoning_goes_back_after_resume_and_never_to_another_provider() {
    for kind in KINDS {
        let world = speaking(kind, "api:m");
        world.checked([write("a", ""), call("ask_user", json!({"question": "Sure?"}))]).is("needs_user");
        world.resume(&["Yes"], [say("No idea."), fix(), say("Done.")]).graded("proven");
        let seals =
            |index: usize| ["\"seal-1\"", "\"seal-2\""].map(|seal| world.server.requests()[index].text.contains(seal));
        assert_eq!([seals(1), seals(2), seals(3)], [[true, false], [true, true], [false, false]], "{kind}");
    }
}

#[test]
fn openrouter_gets_its_reasoning_back_whole_with_cache_marks() {
    let mut world = World::new(&[]);
    world.set("OPENROUTER_API_KEY", KEY);
    world.configure("[sources.openrouter]\nbase_url = 'URL'\n[team]\nworkers = ['openrouter:anthropic/claude-x:low']");
    let piece = |fields: Value| json!({"choices": [{"delta": {"reasoning_details": [fields]}}]});
    let frames = [
        piece(json!({"type": "reasoning.text", "index": 0, "text": "Let me "})),
        piece(json!({"type": "reasoning.text", "index": 0, "text": "look.", "signature": "sig"})),
        json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "glob", "arguments": "{\"pattern\":\"*\"}"}}]}, "finish_reason": "tool_calls"}]}),
    ];
    ask(&world, [http(200, &format!(": PROCESSING\n\n{}", events(&frames))), say("Empty.")]).is("done");
    let body = &world.server.requests()[1].body;
    assert_eq!(
        body["messages"][2]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Let me look.", "signature": "sig"}])
    );
    assert_eq!(body["messages"][2]["tool_calls"][0]["id"], body["messages"][3]["tool_call_id"]);
    assert_eq!(
        (&body["messages"][3]["content"][0]["cache_control"]["type"], &body["reasoning"]["effort"]),
        (&json!("ephemeral"), &json!("low"))
    );
}

#[test]
fn anthropic_gets_at_most_four_cache_marks_and_one_at_the_end() {
    let world = speaking("anthropic", "api:m");
    world.checked([bash("echo 1"), bash("echo 2"), bash("echo 3"), fix(), say("Done.")]).is("done");
    let request = world.server.requests().pop().unwrap();
    assert_eq!(request.text.matches("cache_control").count(), 3);
    assert!(request.body["messages"][8]["content"][0]["cache_control"].is_object());
}

#[test]
fn broken_arguments_run_nothing_and_the_next_request_is_valid() {
    for kind in KINDS.into_iter().chain(["ollama"]) {
        let world = speaking(kind, "api:m");
        let broken = [r#"{"path": "calc.py", "content": "CUT"#, "[]"]
            .map(|arguments| ("write".to_owned(), arguments.to_owned()));
        world.checked([Turn::Calls(broken.into()), fix(), say("Done.")]).graded("proven");
        let request = &world.server.requests()[1].text;
        assert_eq!(request.matches("not a valid JSON object, so nothing ran").count(), 2, "{kind}");
        assert_eq!(request.matches(":{}").count() + request.matches(":\"{}\"").count(), 2, "{kind}: {request}");
    }
}

#[test]
fn ollama_never_cuts_a_prompt_in_silence() {
    let world = World::new(&[]);
    world.configure("[models.'ollama:q:7b']\ncontext = 2048\n[team]\nworkers = ['ollama:q:7b']");
    assert_eq!(ask(&world, [say("Hi.")]).is("done").json["cost_usd"], 0.0);
    let body = &world.server.requests()[0].body;
    assert_eq!(
        (&body["model"], &body["truncate"], &body["options"]["num_ctx"]),
        (&json!("q:7b"), &json!(false), &json!(2048))
    );

    let cut = r#"{"message": {"content": "Hi."}, "done": true, "prompt_eval_count": 2048, "eval_count": 1}"#;
    for turn in [http(400, r#"{"error": "the input length exceeds the context length"}"#), http(200, cut)] {
        ask(&world, [turn]).is("error").says("does not fit the context");
    }
    world.piecework(&["run", &"word ".repeat(3000), "--json"]).is("error").says("does not fit the context");
    assert_eq!(world.server.requests().len(), 3);
}

#[test]
fn retry_after_is_honoured_and_a_refused_call_costs_nothing() {
    let world = World::new(&[]);
    let started = Instant::now();
    let ran =
        ask(&world, [Turn::Raw(429, "retry-after: 2\r\n".into(), "slow down".into()), http(529, "busy"), say("Hi.")])
            .is("done");
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(
        (&ran.json["cost_usd"], &ran.json["cost_estimated"], ran.workers().len()),
        (&json!(0.0024), &json!(false), 1)
    );
}

#[test]
fn a_provider_that_is_down_is_an_error_and_the_work_is_kept() {
    let world = World::calc(&[]);
    world.configure("[limits]\noutage_timeout = '1s'");
    let down = (0..5).map(|_| Turn::Raw(503, "retry-after: 0\r\n".into(), "down".into()));
    let ran = world.checked([fix()].into_iter().chain(down)).is("error").says("HTTP 503: down");
    assert_eq!((ran.workers(), world.read("calc.py")), (vec!["lab:small"], BUGGY.into()));
    world.resume(&[], [say("Done.")]).graded("proven");
    ask(&world, [Turn::Raw(429, "retry-after: 3600\r\n".into(), String::new())]).is("error").says("in 3600 seconds");
    ask(&world, [http(429, r#"{"error": {"code": "insufficient_quota"}}"#)]).is("error").says("Add credit");
}

#[test]
fn a_stream_that_breaks_off_runs_nothing_and_is_tried_again() {
    let world = World::new(&[]);
    let whole_call = json!({"choices": [{"delta": {"tool_calls": [{"id": "a", "function": {"name": "write", "arguments": r#"{"path":"a","content":""}"#}}]}}]});
    let ran = world.run(&[], [http(200, &events(&[whole_call])), http(200, "junk"), say("Hi.")]).is("done");
    assert_eq!((&ran.json["files"], &ran.json["cost_estimated"]), (&json!([]), &json!(true)));
}

/// A reply that says "Half", and then ends for this reason.
fn ending(kind: &str, reason: &str) -> Turn {
    let frames = match kind {
        "openai-chat" => vec![json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]})],
        "openai-responses" => {
            let output = json!([{"type": "message", "content": [{"text": "Half"}]}]);
            let response = json!({"output": output, "incomplete_details": {"reason": reason}});
            vec![json!({"type": "response.incomplete", "response": response})]
        }
        "anthropic" => vec![
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Half"}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
        ],
        _ => vec![json!({"candidates": [{"content": {"parts": [{"text": "Half"}]}, "finishReason": reason}]})],
    };
    http(200, &events(&frames))
}

#[test]
fn a_reply_that_a_filter_stopped_is_no_answer() {
    for (kind, reason) in KINDS.into_iter().zip(["content_filter", "content_filter", "refusal", "SAFETY"]) {
        let world = speaking(kind, "api:m");
        let ran = world.run(&["--to", "api:m"], [ending(kind, reason)]);
        ran.is("error").says(&format!("blocked the reply ({reason})"));
    }
}

#[test]
fn a_reply_that_the_provider_gave_up_is_asked_for_again() {
    let endings = [
        ("openai-chat", "insufficient_system_resource"),
        ("openai-chat", "error"),
        ("anthropic", "schema_enforcement_failed"),
        ("google", "MALFORMED_FUNCTION_CALL"),
    ];
    for (kind, reason) in endings {
        let world = speaking(kind, "api:m");
        let ran = world.run(&["--to", "api:m"], [ending(kind, reason), say("Whole.")]).is("done");
        assert_eq!(ran.json["summary"], "Whole.", "{reason}");
        assert!(!world.server.requests()[1].text.contains("Half"), "{reason}");
    }
}

#[test]
fn each_provider_s_way_to_say_when_to_retry_is_understood() {
    let world = World::new(&[]);
    let google = |detail: Value| http(429, &json!({"error": {"message": "Quota", "details": [detail]}}).to_string());
    ask(&world, [google(json!({"retryDelay": "900s"}))]).is("error").says("in 900 seconds");
    let daily = json!({"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]});
    ask(&world, [google(daily)]).is("error").says("Resume tomorrow");
    ask(&world, [Turn::Raw(500, "x-should-retry: false\r\n".into(), "no".into())]).is("error").says("HTTP 500: no");
    assert_eq!(world.server.requests().len(), 3);
    ask(&world, [Turn::Raw(402, "retry-after: 0\r\n".into(), "in flight".into()), say("Hi.")]).is("done");
}

#[test]
fn an_error_names_its_real_cause() {
    let world = World::new(&[]);
    let passed_on = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "no such effort"}}});
    ask(&world, [http(400, &passed_on.to_string())]).is("error").says("no such effort");
    ask(&world, [http(400, r#"{"error": {"message": "API key not valid."}}"#)]).is("error").says("Check the key");
}

#[test]
fn a_header_in_the_config_replaces_ours() {
    let world = World::new(&[]);
    world.configure("[sources.api]\nkind = 'anthropic'\nbase_url = 'URL'\nheaders = { Anthropic-Version = 'next' }");
    world.run(&["--to", "api:m"], [say("Hi.")]).is("done");
    let headers = &world.server.requests()[0].headers;
    assert!(headers.contains("anthropic-version: next") && !headers.contains("2023-06-01"), "{headers}");
}

#[test]
fn an_endless_reply_is_refused() {
    ask(&World::new(&[]), [http(200, &"x".repeat(33 << 20))]).is("error").says("limit of 32 MiB");
}

#[test]
fn a_web_page_is_a_wrong_address_and_costs_nothing() {
    assert_eq!(ask(&World::new(&[]), [http(200, "<html>")]).is("error").says("base_url").json["cost_usd"], 0.0);
}

#[test]
fn quirks_and_prices_are_data_that_the_user_can_override() {
    let mut world = World::new(&[]);
    world.set("DEEPSEEK_API_KEY", KEY);
    world.configure(
        "[sources.deepseek]\nbase_url = 'URL'\nmax_tokens_field = 'max_completion_tokens'\nheaders = { x-team = 'a' }\n\
         [models.'deepseek:deepseek-flash']\nprice = { input = 1000, output = 0 }\nbody = { stream_options = { x = 1 } }\n\
         [team]\nworkers = ['deepseek:deepseek-flash']",
    );
    assert_eq!(ask(&world, [say("Hi.")]).is("done").json["cost_usd"], 0.5);
    let request = &world.server.requests()[0];
    assert_eq!(
        (&request.body["max_completion_tokens"], &request.body["stream_options"]),
        (&json!(32_000), &json!({"include_usage": true, "x": 1}))
    );
    assert_has(&request.headers, "x-team: a");
}
