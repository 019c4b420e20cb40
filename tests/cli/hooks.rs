//! The hooks of a user's own conversation, played by hand.

use serde_json::{Value, json};

use crate::support::*;

fn world(team: &str) -> World {
    let world = World::calc(&[]);
    world.configure(&format!("{team}\nworkers = ['lab:small']"));
    world
}

fn judged(limits: &str) -> World {
    world(&format!("[limits]\n{limits}\n[team]\ndelivery = 'lab:big'"))
}

#[track_caller]
pub fn hook(world: &World, lead: &str, session: &str, event: &str, mut fields: Value) -> Value {
    (fields["hook_event_name"], fields["session_id"], fields["cwd"]) =
        (json!(event), json!(session), json!(world.project));
    world.piped(&["hook", lead], fields).exits(0).json
}

fn prompt(world: &World, session: &str, text: &str) {
    hook(world, "claude", session, "UserPromptSubmit", json!({"prompt": text}));
}

fn work(world: &World, session: &str) -> Value {
    let content = format!("x = {}\n", fastrand::u64(..));
    world.put("new.py", &content);
    let input = json!({"file_path": world.project.join("new.py"), "content": content});
    hook(
        world,
        "claude",
        session,
        "PostToolUse",
        json!({"tool_name": "Write", "tool_input": input, "tool_response": {}}),
    )
}

fn stop(world: &World, session: &str) -> Value {
    hook(world, "claude", session, "Stop", json!({"last_assistant_message": "Done."}))
}

fn go_on() -> Turn {
    answer(json!({"verdict": "continue", "next": "Fix add too"}))
}

#[test]
fn a_chain_is_capped_and_a_new_message_starts_another() {
    let world = judged("follow_ups = 2");
    world.server.answer(|_| go_on());
    prompt(&world, "s", "Make add right");
    let round = || (work(&world, "s"), stop(&world, "s")).1;
    let first = round();
    assert_eq!(Vec::from_iter(first.as_object().unwrap().keys()), ["decision", "reason"]);
    assert_has(first["reason"].as_str().unwrap(), "Fix add too");
    // The judge's own words are no message from the user.
    prompt(&world, "s", first["reason"].as_str().unwrap());
    assert_eq!(round()["decision"], "block");
    assert_has(round()["systemMessage"].as_str().unwrap(), "the 2 follow-ups are used up. It last said: Fix add too");
    assert_eq!((round(), world.models().len()), (Value::Null, 2));
    prompt(&world, "s", "Try again");
    assert_eq!(round()["decision"], "block");
    assert!(world.told(2).starts_with("Try again") && world.told(2).contains("Make add right"));
    assert_has(&world.told(2), "+++ b/new.py");
}

#[test]
fn an_unchanged_tree_ends_the_chain_and_a_question_goes_to_the_user() {
    let world = judged("");
    world.server.play([go_on(), answer(json!({"verdict": "needs_user", "next": "Round it?"}))]);
    prompt(&world, "s", "Make add right");
    work(&world, "s");
    assert_eq!(stop(&world, "s")["decision"], "block");
    assert_has(stop(&world, "s")["systemMessage"].as_str().unwrap(), "neither the files nor the evidence have changed");
    work(&world, "s");
    assert_eq!(stop(&world, "s"), json!({"systemMessage": "piecework: The judge asks you: Round it?"}));
}

#[test]
fn a_stop_from_another_conversation_or_with_no_id_neither_counts_nor_continues() {
    let world = judged("follow_ups = 1");
    world.server.answer(|_| go_on());
    prompt(&world, "s", "Make add right");
    work(&world, "s");
    let strays = [
        stop(&world, "other"),
        stop(&world, ""),
        hook(&world, "codex", "s", "Stop", json!({})),
        world.piped(&["hook", "claude"], json!({"hook_event_name": "Stop"})).exits(0).json,
    ];
    assert_eq!((strays, world.models().len()), ([const { Value::Null }; 4], 0));
    prompt(&world, "other", "Add a file");
    work(&world, "other");
    assert_eq!([stop(&world, "other")["decision"].clone(), stop(&world, "s")["decision"].clone()], ["block"; 2]);
}

#[test]
fn a_turn_that_only_talked_or_looked_is_not_judged() {
    let world = judged("");
    prompt(&world, "s", "Add a file");
    work(&world, "s");
    prompt(&world, "s", "What does add do?");
    for (name, input) in
        [("Read", json!({"file_path": "calc.py"})), ("Bash", json!({"command": "git log | head; cat calc.py"}))]
    {
        hook(&world, "claude", "s", "PostToolUse", json!({"tool_name": name, "tool_input": input}));
    }
    assert_eq!((stop(&world, "s"), world.models().len()), (Value::Null, 0));
}

#[test]
fn a_message_that_comes_while_the_judge_reads_cancels_its_verdict() {
    let world = judged("");
    let message = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Never mind"});
    world.server.play([
        world.user_runs(&format!("echo '{message}' | {} hook claude", env!("CARGO_BIN_EXE_piecework")), go_on())
    ]);
    prompt(&world, "s", "Make add right");
    work(&world, "s");
    assert_eq!((stop(&world, "s"), world.models().len()), (Value::Null, 1));
}

#[test]
fn a_turn_that_no_hook_saw_is_judged_from_the_log() {
    let world = judged("");
    let call = json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "pytest"}});
    let result = json!({"type": "tool_result", "tool_use_id": "t", "content": "1 failed in 0.1s", "is_error": true});
    let lines = [("user", json!("Make add right")), ("assistant", json!([call])), ("user", json!([result]))];
    world.put(
        "../log.jsonl",
        lines.map(|(kind, content)| format!("{}\n", json!({"type": kind, "message": {"content": content}}))).concat(),
    );
    world.server.play([go_on()]);
    let stop = json!({"transcript_path": world.top.join("log.jsonl"), "last_assistant_message": "All tests pass."});
    assert_eq!(hook(&world, "claude", "s", "Stop", stop)["decision"], "block");
    assert!(world.told(0).starts_with("Make add right") && world.told(0).contains("Contradicted"));
}

#[test]
fn a_note_arrives_once_with_a_later_step_and_the_advisor_ends_with_the_turn() {
    let world = world("[team]\nadvisors = ['lab:big']");
    world.server.play([
        call("read", json!({"path": "new.py"})),
        call("advise", json!({"severity": "concern", "note": "`new.py` hides a constant"})),
    ]);
    prompt(&world, "s", "Make add right");
    assert_eq!(work(&world, "s"), Value::Null);
    let look = || {
        hook(
            &world,
            "claude",
            "s",
            "PostToolUse",
            json!({"tool_name": "Read", "tool_input": {"file_path": fastrand::u64(..).to_string()}}),
        )
    };
    wait_until("the advisor has spoken", || world.models().len() == 2);
    world.server.answer(|_| say("ok"));
    let mut told = Value::Null;
    wait_until("the note arrives", || {
        told = look();
        !told.is_null()
    });
    assert_eq!(told["hookSpecificOutput"]["hookEventName"], "PostToolUse");
    assert_has(told["hookSpecificOutput"]["additionalContext"].as_str().unwrap(), "concern: `new.py` hides a constant");
    assert_eq!((look(), world.told(1).contains("x = ")), (Value::Null, true));
    stop(&world, "s");
    wait_until("the advisor has gone", || {
        world.shell("flock -n ../data/locks/advisors-* true").status().unwrap().success()
    });
}

#[test]
fn a_hook_that_fails_lets_the_user_carry_on_and_says_so_once() {
    let world = judged("daily_usd = 0.0");
    prompt(&world, "s", "Make add right");
    work(&world, "s");
    let first = stop(&world, "s");
    assert!(first["systemMessage"].as_str().unwrap().contains("the daily limit") && first["decision"].is_null());
    assert_eq!((stop(&world, "s"), world.models().len()), (Value::Null, 0));

    world.put("../data/config.toml", "[team");
    assert_has(work(&world, "t")["systemMessage"].as_str().unwrap(), "config.toml");
    assert_eq!(work(&world, "t"), Value::Null);
    world.sh("rm ../data/ledger.db*; echo junk > ../data/ledger.db");
    assert_has(stop(&world, "u")["systemMessage"].as_str().unwrap(), "the ledger cannot be used");
    assert_has(&world.piped(&["hook", "codex"], "not JSON").exits(0).stdout, "no event that it can read");
}

#[test]
fn an_advisor_that_is_down_is_reported_once() {
    let world = world("[team]\nadvisors = ['lab:big']");
    prompt(&world, "s", "Make add right");
    wait_until("the user is told", || {
        work(&world, "s")["systemMessage"].as_str().is_some_and(|text| text.contains("Nobody advises"))
    });
    assert_eq!(work(&world, "s"), Value::Null);
}

#[test]
fn no_secret_of_a_conversation_is_stored_or_sent() {
    let world = judged("");
    world.put(".env", "DATABASE=hunter2-hunter2");
    world.server.play([complete()]);
    prompt(&world, "s", &format!("Use {KEY}"));
    let step = json!({"tool_name": "Bash", "tool_input": {"command": format!("make KEY={KEY}")}, "tool_response": {"stdout": "hunter2-hunter2"}});
    hook(&world, "claude", "s", "PostToolUse", step);
    assert_eq!(stop(&world, "s"), Value::Null);
    assert!(!world.told(0).contains(KEY) && !world.told(0).contains("hunter2") && world.told(0).contains("make KEY="));
    assert_eq!(world.sh(&format!("cat ../data/ledger.db* | grep -ac -e {KEY} -e hunter2 || true")), "0\n");
}

#[test]
fn half_an_emoji_and_our_own_greeting_leave_the_request_as_it_was_typed() {
    let world = judged("");
    world.server.play([complete()]);
    let prompt = r"<hook_context># Hand-off</hook_context>\n\nMake add right \ud83d";
    let event = format!(r#"{{"hook_event_name": "BeforeAgent", "session_id": "s", "prompt": "{prompt}"}}"#);
    assert_eq!(world.piped(&["hook", "claude"], event).exits(0).stdout, "");
    work(&world, "s");
    stop(&world, "s");
    assert!(world.told(0).starts_with("Make add right \u{fffd}"), "{}", world.told(0));
}
