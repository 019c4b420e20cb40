//! The MCP server, as a lead uses it.

use serde_json::{Value, json};

use crate::support::mcp::Client;
use crate::support::*;

fn card() -> Value {
    json!({"goal": "Make add right", "acceptance_tests": [CHECK]})
}

#[test]
fn one_call_gives_a_short_receipt_and_the_job_can_be_overruled_and_undone() {
    let world = World::calc(&[]);
    world.server.play([fix(), say(&"It now adds. ".repeat(200))]);
    let mut client = Client::start(&world, "claude-code", "60s");
    assert_eq!(client.greeting["protocolVersion"], "2025-06-18");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(
        Vec::from_iter(tools.as_array().unwrap().iter().map(|tool| &tool["name"])),
        ["delegate", "wait", "ask", "discuss", "verify", "undo", "remember"]
    );

    let receipt = client.call("delegate", card());
    assert!(receipt.len() < 600 && world.read("calc.py") == FIXED, "{receipt}");
    for part in [
        "done, proven",
        "Applied: calc.py",
        &format!("We ran, so you need not: `{CHECK}`: 2 passed"),
        "cheaper to do yourself",
    ] {
        assert_has(&receipt, part);
    }
    let id = receipt.split([' ', ':']).nth(1).unwrap();
    assert_eq!(client.call("verify", json!({"id": id, "ok": false, "reason": "Too slow"})), "Recorded.");
    assert_eq!(
        (client.call("undo", json!({"id": id})), world.read("calc.py")),
        ("Undid calc.py.".to_owned(), BUGGY.to_owned())
    );
    assert_eq!(world.piecework(&["show", id, "--json"]).json["verdict"]["reason"], "Too slow");
}

#[test]
fn a_slow_job_outlives_the_call_and_the_lead() {
    let world = World::calc(&[]);
    world.server.play([world.user_runs("until [ -e ../go ]; do sleep 0.02; done", fix()), say("Fixed.")]);
    let mut client = Client::start(&world, "omp-coding-agent", "200ms");
    assert_has(&client.call("delegate", card()), "is still running. Call wait");
    drop(client);

    let mut client = Client::start(&world, "omp-coding-agent", "60s");
    client.send(
        &json!({"id": 1, "method": "tools/call", "params": {"name": "wait", "arguments": {"id": "last"}}}).to_string(),
    );
    assert_eq!(client.request("ping", json!({}))["id"], "ping");
    world.put("../go", "");
    assert_has(&client.next().to_string(), "done, proven");
}

#[test]
fn a_question_and_a_failure_say_what_the_lead_can_do() {
    let world = World::calc(&[]);
    let mut client = Client::start(&world, "codex-mcp-client", "60s");
    world.server.play([call("ask_user", json!({"question": "Which sign?"})), fix(), say("Fixed.")]);
    assert_has(
        &client.call("delegate", card()),
        "needs_user. Cost $0.00024.\nWhich sign?\nAnswer by wait with a message",
    );
    assert_has(&client.call("wait", json!({"id": "last", "message": "Plus"})), "done, proven");
    world.put("calc.py", BUGGY);
    world.server.answer(|_| say("I give up."));
    let failed = client.call("delegate", card());
    assert!(
        failed.len() < 600
            && failed.contains(": failed.")
            && failed.contains("1 failed")
            && failed.contains("Do it yourself"),
        "{failed}"
    );
}

#[test]
fn other_vendors_than_the_lead_s_work_review_and_give_opinions() {
    let world = World::calc(&[]);
    let models = ["claude", "gpt", "qwen"]
        .map(|name| format!("[models.'lab:{name}']\nprice = {{ input = 1, output = 2 }}\n"))
        .concat();
    world.configure(&format!("{models}[team]\nworkers = ['lab:gpt', 'lab:claude']\nreviewer = 'lab:qwen'"));
    let mut client = Client::start(&world, "claude-code", "60s");
    world.server.play([fix(), say("Fixed."), no_findings(), say("It adds.")]);
    assert_has(&client.call("delegate", json!({"goal": "Make add right"})), "done, checked");
    assert!(client.call("ask", json!({"question": "Is it right?"})).ends_with("\nIt adds."));
    assert_eq!(world.models(), ["gpt", "gpt", "qwen", "qwen"]);
    world.server.answer(|_| answer(json!({"agree": [], "differ": [], "recommendation": "Wait"})));
    assert!(client.call("discuss", json!({"question": "Cache?"})).ends_with("Recommendation: Wait"));
}

#[test]
fn a_wrong_call_is_named_and_the_server_goes_on() {
    let world = World::calc(&[]);
    let mut client = Client::start(&world, "x", "60s");
    client.send("{oops");
    assert_eq!(client.next()["error"]["code"], -32700);
    for (name, arguments, problem) in [
        ("delegate", json!({}), "missing field `goal`"),
        ("delegate", json!({"goal": "x", "tests": []}), "unknown field `tests`"),
        ("wait", json!({"id": "nope"}), "there is no job `nope`"),
        ("ask", json!({"question": 3}), "`question` is wrong"),
        ("remember", Value::Null, "`text` is missing"),
    ] {
        let answer = client.call(name, arguments);
        assert!(answer.starts_with("error: ") && answer.contains(problem), "{answer}");
    }
    let unknown = client.request("tools/call", json!({"name": "delegat"}))["error"].take();
    assert_eq!(unknown["code"], -32602);
    assert_has(unknown["message"].as_str().unwrap(), "Did you mean `delegate`?");
    for invalid in ["[]", "7", r#"{"id": 1}"#] {
        client.send(invalid);
        assert_eq!(client.next()["error"]["code"], -32600);
    }
    assert!(world.models().is_empty());
}

#[test]
fn a_batch_gets_one_answer_for_each_request() {
    let world = World::calc(&[]);
    let mut client = Client::start(&world, "x", "60s");
    client.send(r#"[{"method": "notifications/initialized"}]"#);
    client.send(r#"[{"id": 1, "method": "ping"}, {"method": "notifications/initialized"}, {"id": 2, "method": "x"}]"#);
    let answers = client.next();
    assert_eq!(Vec::from_iter(answers.as_array().unwrap().iter().map(|answer| &answer["id"])), [1, 2]);
}

#[test]
fn a_cancelled_call_is_not_answered_and_its_job_goes_on() {
    let world = World::calc(&[]);
    world.server.play([world.user_runs("until [ -e ../go ]; do sleep 0.02; done", fix()), say("Fixed.")]);
    let mut client = Client::start(&world, "x", "60s");
    client.send(
        &json!({"id": 1, "method": "tools/call", "params": {"name": "delegate", "arguments": card()}}).to_string(),
    );
    client.send(r#"{"method": "notifications/cancelled", "params": {"requestId": 1}}"#);
    assert_eq!(client.request("ping", json!({}))["id"], "ping");
    drop(client.server.stdin.take());
    world.put("../go", "");
    assert!(client.answers.next().is_none());
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn a_long_handoff_keeps_its_next_step_and_the_notes_within_what_omp_reads() {
    let world = World::calc(&[]);
    for number in 0..30 {
        let prompt = format!("{} {number}: {}", ["Never", "Also"][number % 2], "do this and that. ".repeat(80));
        crate::hooks::hook(&world, "gemini", "s", "BeforeAgent", json!({"prompt": prompt}));
        world.put(&format!(".piecework/memory/{number}.md"), "Sums are in cents. ".repeat(20));
    }
    world.piecework(&["handoff", "Round the total"]).exits(0);
    let client = Client::start(&world, "omp-coding-agent", "1s");
    let told = client.greeting["instructions"].as_str().unwrap();
    assert!((3900..=4000).contains(&told.encode_utf16().count()), "{told}");
    assert!(told.contains("Next step\nRound the total") && told.contains("Sums are in cents"), "{told}");
}

#[test]
fn a_lead_that_pays_much_for_each_tool_gets_the_rarer_ones_as_one() {
    let world = World::calc(&[]);
    let mut client = Client::start(&world, "gemini-cli-mcp-client", "60s");
    assert_eq!(client.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len(), 3);
    assert_has(&client.call("more", json!({"tool": "remember", "text": "Sums are in cents"})), "Noted as");
    assert_has(&client.call("more", json!({"tool": "more"})), "error: there is no tool `more`");
}

#[test]
fn a_lead_with_no_hook_gets_the_notes_of_others_in_the_instructions() {
    let world = World::calc(&[]);
    assert_has(
        &Client::start(&world, "opencode", "1s")
            .call("remember", json!({"text": "Sums are in cents", "file": "calc.py"})),
        "Noted as",
    );
    let knows = |name| {
        Client::start(&world, name, "1s").greeting["instructions"]
            .as_str()
            .unwrap()
            .contains("Sums are in cents (opencode, ")
    };
    assert_eq!(["opencode", "claude-code", "dsh-mcp-client", "dsh-mcp-client"].map(knows), [false, false, true, false]);
}
