//! What real models and compatible servers put in a reply, and the corrective message that a slip gets.

use serde_json::{Value, json};

use crate::support::dialects::{events, stream_chat};
use crate::support::*;

const KINDS: [&str; 5] = ["openai-chat", "openai-responses", "anthropic", "google", "ollama"];

fn create_world(kind: &str, model_settings: &str) -> World {
    let world = World::calc(&[]);
    world.configure(&format!(
        "[sources.api]\nkind = '{kind}'\nbase_url = 'URL'\n\
         [models.'api:m']\nprice = {{ input = 1, output = 10 }}\n{model_settings}\n[team]\nworkers = ['api:m']"
    ));
    world
}

fn create_fix_fragment(id: &str) -> Value {
    let arguments = json!({"path": "calc.py", "content": FIXED}).to_string();
    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": "write", "arguments": arguments}}]})
}

fn create_usage(prompt_tokens: u64) -> Value {
    json!({"prompt_tokens": prompt_tokens, "completion_tokens": 50})
}

fn count_requests(world: &World) -> usize {
    world.server.requests().len()
}

#[test]
fn a_call_in_the_text_runs_and_the_history_has_it_as_a_call() {
    let xml = format!(
        "I will fix it.\n<function=write>\n<parameter=path>\ncalc.py\n</parameter>\n<parameter=content>\n{FIXED}</parameter>\n</function>"
    );
    let bare_json =
        format!("{}\nThat fixes it.", json!({"name": "write", "arguments": {"path": "calc.py", "content": FIXED}}));
    let call_fields = ["\"tool_calls\"", "\"function_call\"", "\"tool_use\"", "\"functionCall\"", "\"tool_calls\""];
    for (index, (kind, call_field)) in KINDS.into_iter().zip(call_fields).enumerate() {
        let world = create_world(kind, "");
        world.checked([say([&xml, &bare_json][index % 2]), say("Done.")]).graded("proven");
        let request = &world.server.requests()[1].text;
        assert_eq!(world.read("calc.py"), FIXED, "{kind}");
        assert!(
            request.contains(call_field) && request.contains("Wrote calc.py.") && !request.contains("<function="),
            "{request}"
        );
    }
}

#[test]
fn a_malformed_call_gets_one_correction_and_is_never_the_answer() {
    let malformed = || say(r#"<tool_call>{"name": "write", "arguments": {"path": "calc.py"</tool_call>"#);
    let world = create_world("openai-chat", "");
    assert_eq!(world.checked([malformed(), fix(), say("Done.")]).graded("proven").workers().len(), 1);
    assert_has(&world.told(1), "did not run, because it is not valid JSON");

    world.run(&["--retries", "0"], [malformed(), malformed()]).is("failed").says("could not be run");
    assert_eq!(count_requests(&world), 5);
}

#[test]
fn a_call_that_an_answer_quotes_does_not_run() {
    let world = create_world("openai-chat", "");
    let answer = r#"It sends `{"name": "read", "arguments": {"path": "calc.py"}}` to the server."#;
    assert_eq!(world.run(&["--mode", "read"], [say(answer), say(answer)]).is("done").json["summary"], answer);
    assert!(!world.server.requests()[1].text.contains("a - b"));
    world.run(&["--retries", "0"], [say(answer), say(answer)]).is("failed");
}

#[test]
fn an_empty_reply_gets_one_correction_and_leaves_a_valid_history() {
    let world = create_world("openai-chat", "");
    let turns = [say("<think>Hm.</think>"), bash("true"), say(""), fix(), say("Done.")];
    assert_eq!(world.checked(turns).graded("proven").workers().len(), 1);
    let messages = &world.server.requests()[3].body["messages"];
    assert!(
        messages.as_array().unwrap().iter().all(|message| message["content"] != "" || message["tool_calls"].is_array()),
        "{messages}"
    );

    let world = create_world("openai-chat", "tools = false");
    assert_eq!(world.checked([say(""), say(&format!("```\n{FIXED}```"))]).graded("proven").workers().len(), 1);
}

#[test]
fn a_claim_with_no_change_gets_one_correction() {
    let code_in_prose = format!("Here is the fix:\n```python\n{FIXED}```");
    for claim in [
        "I've updated calc.py. I couldn't run the tests.",
        "已修复 calc.py。",
        "Let me fix the operator.",
        &code_in_prose,
    ] {
        let world = create_world("openai-chat", "");
        assert_eq!(world.run(&[], [say(claim), fix(), say("Done.")]).is("done").workers().len(), 1);
        assert_has(&world.told(1), "You have not changed any file");
        assert_eq!(world.read("calc.py"), FIXED);
    }
    let world = create_world("openai-chat", "");
    world.checked([say("The operator is wrong."), say("Fixed it.")]).is("failed");
    world.checked([say("I cannot find the bug.")]).is("failed");
    world.run(&[], [say("It subtracts.")]).is("done");
    assert_eq!(count_requests(&world), 4);
}

#[test]
fn inline_reasoning_reaches_no_file_verdict_or_summary() {
    let world = create_world("openai-chat", "tools = false");
    let reply = format!(
        "<think>\ncalc.py\n```python\nadd = lambda a, b: 5 if b else a\n```\nNo.\n</think>\ncalc.py\n```python\n{FIXED}```"
    );
    world.checked([say(&reply)]).graded("proven");
    assert_eq!(world.read("calc.py"), FIXED);

    let world = World::calc(&[]);
    world.configure("[team]\nworkers = ['lab:small']\ndelivery = 'lab:big'");
    let verdict = "Perhaps\n```json\n{\"verdict\": \"complete\", \"reason\": \"Draft.\"}\n```\n</think>\n\
        {\"verdict\": \"needs_user\", \"reason\": \"Strings too?\"}";
    let ran = world.checked([fix(), say("[THINK]A secret draft.[/THINK]It adds."), say(verdict)]).is("needs_user");
    assert_eq!(ran.json["summary"], "It adds.");
    assert!(!world.server.requests()[2].text.contains("secret draft"));
}

#[test]
fn nothing_in_a_reply_that_did_not_end_normally_is_acted_on() {
    let at_the_limit = json!({"prompt_tokens": 500, "completion_tokens": 8192});
    let endings = [
        (json!("length"), create_usage(500)),
        (json!("stop"), at_the_limit),
        (json!("network_error"), create_usage(500)),
        (json!("unheard_of"), create_usage(500)),
        (Value::Null, create_usage(500)),
    ];
    for (finish_reason, usage) in endings {
        let world = create_world("openai-chat", "");
        let partial =
            stream_chat(&[json!({"content": "Half"}), create_fix_fragment("a")], finish_reason.clone(), usage);
        let ran = world.run(&[], [bash("true"), partial, say("No change is needed.")]).is("done");
        assert_eq!(
            (&ran.json["summary"], world.read("calc.py")),
            (&json!("No change is needed."), BUGGY.into()),
            "{finish_reason}"
        );
        assert!(!world.server.requests()[2].text.contains("a + b"), "{finish_reason}");
    }
}

#[test]
fn a_truncated_reply_writes_no_file_and_is_no_answer_without_tools() {
    let truncated = || {
        stream_chat(&[json!({"content": format!("calc.py\n```\n{FIXED}```\nAnd")})], json!("length"), create_usage(500))
    };
    for flags in [&["--retries", "0", "--check", CHECK], &["--retries", "0", "--mode", "read"]] {
        let world = create_world("openai-chat", "tools = false");
        world.run(flags, [truncated(), truncated()]).is("failed").says("cut off at the token limit");
        assert_eq!(world.read("calc.py"), BUGGY);
    }
}

#[test]
fn a_server_s_own_finish_reason_is_reported_until_it_is_declared() {
    let reply = || stream_chat(&[json!({"content": "Hi."})], json!("all_good"), create_usage(500));
    let world = World::new(&[]);
    world.run(&[], (0..5).map(|_| reply())).is("error").says("`all_good`").says("`finish_reasons`");
    world.configure("[sources.api]\nkind = 'openai-chat'\nbase_url = 'URL'\nfinish_reasons = ['all_good']");
    world.run(&["--to", "api:m", "--mode", "read"], [reply(), complete()]).is("done");
}

#[test]
fn a_server_that_never_sends_a_finish_reason_works() {
    let world = create_world("openai-chat", "");
    let turns = [create_fix_fragment("a"), json!({"content": "Done."})]
        .map(|delta| stream_chat(&[delta], Value::Null, create_usage(500)));
    world.checked(turns).graded("proven");
}

#[test]
fn a_frame_that_does_not_parse_spoils_its_reply_and_one_over_several_lines_does_not() {
    let world = create_world("openai-chat", "");
    let rest = events(&[json!({"choices": [{"delta": {"content": "ship it."}, "finish_reason": "stop"}]})]);
    let damaged = format!("data: {{\"choices\": [{{\"delta\": {{\"content\": \"Do not \\ud83d\"}}}}]}}\n\n{rest}");
    let whole = json!({"choices": [{"message": {"content": "Do not ship it."}, "finish_reason": "stop"}]});
    let ran = world.run(&["--mode", "read"], [http(200, &damaged), http(200, &format!("{whole:#}"))]);
    assert_eq!(ran.is("done").json["summary"], "Do not ship it.");
}

#[test]
fn call_ids_are_unique_in_the_history_and_content_may_be_a_list() {
    let world = create_world("openai-chat", "");
    let read = |index: usize, path: &str| {
        let function = json!({"name": "functions.read", "arguments": json!({"path": path}).to_string()});
        json!({"tool_calls": [{"index": index, "id": "same", "function": function}]})
    };
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
    let replies = [
        vec![read(0, "calc.py"), read(1, "test_calc.py")],
        vec![create_fix_fragment("same")],
        vec![json!({"content": [thinking, {"type": "text", "text": "It "}]}), json!({"content": "adds."})],
    ];
    let ran = world.checked(replies.map(|deltas| stream_chat(&deltas, json!("stop"), create_usage(500))));
    assert_eq!(ran.graded("proven").json["summary"], "It adds.");

    let body = world.server.requests().pop().unwrap().body;
    let messages = body["messages"].as_array().unwrap();
    let calls = messages.iter().flat_map(|message| message["tool_calls"].as_array().into_iter().flatten());
    let call_ids = Vec::from_iter(calls.map(|call| call["id"].as_str().unwrap()));
    assert_eq!(call_ids, Vec::from_iter(messages.iter().filter_map(|message| message["tool_call_id"].as_str())));
    assert_eq!(std::collections::BTreeSet::from_iter(call_ids).len(), 3);
    assert_has(messages[4]["content"].as_str().unwrap(), "import unittest");
}

#[test]
fn reasoning_outside_the_completion_tokens_is_billed() {
    let details = json!({"reasoning_tokens": 950});
    for usage in [
        json!({"prompt_tokens": 500, "completion_tokens": 50, "completion_tokens_details": details}),
        json!({"prompt_tokens": 500, "completion_tokens": 50, "total_tokens": 1500}),
        json!({"prompt_tokens": 500, "completion_tokens": 1000, "total_tokens": 1500, "completion_tokens_details": details}),
    ] {
        let reply = stream_chat(&[json!({"content": "Hi."})], json!("stop"), usage.clone());
        let receipt = create_world("openai-chat", "").run(&["--mode", "read"], [reply]).is("done").json;
        assert_eq!((&receipt["cost_usd"], &receipt["usage"]["reasoning"]), (&json!(0.0105), &json!(950)), "{usage}");
    }
}

#[test]
fn an_answer_to_a_truncated_prompt_is_discarded() {
    let wrong =
        |prompt_tokens| stream_chat(&[json!({"content": "What task?"})], json!("stop"), create_usage(prompt_tokens));
    let world = create_world("openai-chat", "");
    world.put("notes.txt", "a few short words\n".repeat(2000));
    let ran =
        world.checked([call("read", json!({"path": "notes.txt"})), wrong(2051), fix(), say("Done.")]).graded("proven");
    assert!(ran.workers().len() == 1 && !world.server.requests()[2].text.contains("What task?"));
    assert_has(&world.server.requests()[2].text, "Earlier steps were dropped");

    world.server.play([wrong(2051)]);
    let task = "a few short words ".repeat(4000);
    world.piecework(&["run", &task, "--json"]).is("error").says("the server truncated a prompt").says("to 2051");
}

#[test]
fn a_count_that_does_not_grow_with_the_prompt_shows_dropped_messages() {
    let world = create_world("openai-chat", "");
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "bash", "arguments": r#"{"command": "seq 100000 100700"}"#}}]});
    let turns = [(call, 3001), (json!({"content": "What task?"}), 3101)];
    let turns = turns.map(|(delta, prompt_tokens)| stream_chat(&[delta], json!("stop"), create_usage(prompt_tokens)));
    let ran = world.run(&["--mode", "write"], turns.into_iter().chain([say("It subtracts.")]));
    assert_eq!(ran.is("done").json["summary"], "It subtracts.");
}

#[test]
fn an_overflow_in_unknown_words_is_compacted_and_any_other_rejection_keeps_the_history() {
    let rejection = || http(400, r#"{"error": {"message": "Eingabe zu lang"}}"#);
    let world = create_world("openai-chat", "");
    world.checked([bash("seq 2000"), bash("seq 2001"), rejection(), fix(), say("Done.")]).graded("proven");

    let world = create_world("openai-chat", "");
    world.checked([bash("seq 2000"), bash("seq 2001"), rejection(), rejection()]).is("error").says("zu lang");
    world.resume(&[], [fix(), say("Done.")]).graded("proven");
    assert!(!world.server.requests()[4].text.contains("Earlier steps were dropped"));
}

#[test]
fn a_stated_context_size_lowers_the_limit_on_the_reply() {
    let world = create_world("openai-chat", "");
    let message = "This model's maximum context length is 8192 tokens. However, you requested 9200 tokens.";
    world
        .checked([http(400, &json!({"object": "error", "message": message}).to_string()), fix(), say("Done.")])
        .graded("proven");
    assert_eq!(
        Vec::from_iter(world.server.requests().iter().map(|request| request.body["max_tokens"].clone())),
        [8192, 2048, 2048]
    );
}
