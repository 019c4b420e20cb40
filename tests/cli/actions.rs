//! The automation specialist: the user's actions, each run once.

use serde_json::json;

use crate::support::*;

const ACTIONS: &str = r#"
[actions.send_note]
description = "Send a note"
command = ["sh", "-c", "printf '%s\\n' \"$1\" >> ../sent", "sh", "{text}"]
arguments = { text = "string" }
[actions.delete_order]
command = ["touch", "../deleted-{id}"]
arguments = { id = "integer" }
approve = true
"#;

fn world(more: &str) -> World {
    let world = World::bare(&[]);
    world.configure(&format!("{more}\n{ACTIONS}"));
    world
}

fn act(world: &World, turns: impl IntoIterator<Item = Turn>) -> Ran {
    world.card(json!({"goal": "Tell Ann", "kind": "automation"}), turns)
}

fn note(text: &str) -> Turn {
    call("send_note", json!({"text": text}))
}

#[test]
fn arguments_are_typed_values_and_reach_no_shell() {
    let world = world("");
    let text = "a; touch pwned $(touch pwned) `id` {text} \"'";
    let turns =
        [call("send_note", json!({"text": 5})), note("--help"), bash("ls"), note(text), say("I sent the note.")];
    let ran = act(&world, turns).graded("none");
    assert_eq!((world.read("../sent"), world.has("pwned")), (format!("{text}\n"), false));
    assert_eq!(
        ran.json["actions"],
        json!([{"attempt": 1, "name": "send_note", "arguments": {"text": text}, "state": "succeeded", "output": "Done."}])
    );
    for (request, told) in [(1, "is not of type \"string\""), (2, "take for an option"), (3, "no tool `bash`")] {
        assert_has(&world.told(request), told);
    }
    assert_eq!(world.server.requests()[0].tools(), ["delete_order", "send_note"]);
}

#[test]
fn an_answer_must_say_what_ran() {
    let world = world("");
    let turns = [
        say("Done."),
        note("Hi"),
        say("I sent the note and deleted the order."),
        note("Hi"),
        say("I sent 12 notes to bob@example.com."),
    ];
    act(&world, turns)
        .is("failed")
        .says("does not say that no action ran")
        .says("says that delete_order was done")
        .says("has bob@example.com, 12");
    assert_has(&world.told(4), "has already run");
    assert_eq!(world.read("../sent"), "Hi\n");
    act(&world, [say("I cannot: Ann's address is missing.")]).is("needs_user").says("No action ran");
}

#[test]
fn neither_a_retry_nor_a_resume_runs_an_action_again() {
    let world = world("");
    let mut job = world.start(&["--kind", "automation"], [note("Hi"), Turn::Hang]);
    wait_until("the model is asked again", || world.server.requests().len() == 2);
    job.kill().and_then(|()| job.wait()).unwrap();
    world.resume(&["--to", "lab:small"], [note("Hi"), note("Hi!")]).is("needs_user").says("Earlier, send_note");
    world.resume(&["No, once is enough"], [say("I sent the note.")]).is("done");
    world.resume(&["--approve"], []).exits(2).says("waits for no approval");
    assert_eq!(world.read("../sent"), "Hi\n");
}

#[test]
fn an_action_that_is_killed_midway_is_never_started_again() {
    let world = world("[actions.slow]\ncommand = ['sh', '-c', 'echo x >> ../started; sleep 60']");
    let mut job = world.start(&["--kind", "automation"], [call("slow", json!({}))]);
    wait_until("it runs", || world.has("../started"));
    job.kill().and_then(|()| job.wait()).unwrap();
    world.resume(&[], [call("slow", json!({}))]).is("needs_user").says("unknown outcome");
    assert_eq!(world.read("../started"), "x\n");
}

#[test]
fn only_the_very_call_that_the_user_approves_runs() {
    let world = world("");
    let delete = |id: u32| call("delete_order", json!({"id": id}));
    act(&world, [delete(7)]).is("needs_user").says(r#"May this run? delete_order {\"id\":7}"#).says("--approve");
    world.resume(&["yes"], [delete(8)]).is("needs_user");
    assert!(!world.has("../deleted-7") && !world.has("../deleted-8"));
    let ran = world.resume(&["--approve"], [delete(8), say("Order 8 is deleted.")]).is("done");
    assert!(
        !world.has("../deleted-7") && world.has("../deleted-8") && ran.json["actions"].as_array().unwrap().len() == 1
    );
    world.run(&["--kind", "automation", "--mode", "read"], []).exits(2).says("only in `write` mode");
}

#[test]
fn a_webhook_gets_values_in_its_path_and_body_and_its_failure_is_no_success() {
    let hook = Server::start();
    let arguments = "{ shop = 'string', n = 'integer', loud = { type = 'boolean', default = false } }";
    let mut world = world(&format!(
        "[actions.sync]\nurl = '{}/hook/{{shop}}'\nkey_env = 'HOOK'\narguments = {arguments}",
        hook.url
    ));
    world.set("HOOK", "made-up-hook");
    hook.play([http(200, "ok made-up-hook"), http(400, "boom")]);
    let sync = || call("sync", json!({"n": 2, "shop": "../a b?c"}));
    act(&world, [sync(), say("Synced.")]).is("done").says("ok [redacted]");
    let request = &hook.requests()[0];
    assert_eq!((&*request.path, &request.body), ("/hook/..%2Fa%20b%3Fc", &json!({"n": 2, "loud": false})));
    assert_has(&request.headers, "authorization: bearer made-up-hook");

    act(&world, [sync(), sync(), say("All good."), say("The sync failed.")])
        .is("needs_user")
        .says("does not say that sync");
    assert_eq!(hook.requests().len(), 2);
}

#[test]
fn a_config_that_would_run_a_value_as_code_is_refused() {
    let wrong = [
        ("command = ['bash', '-lc', 'echo {x}']", "as code"),
        ("command = ['env', 'python3', '-c', 'print({x})']", "as code"),
        ("command = ['{x}']", "as code"),
        ("command = ['echo', '{y}']", "none of its `arguments`"),
        ("url = 'https://{x}/a'", "fixed host"),
        ("", "either a `command` or a `url`"),
    ];
    for (action, cause) in wrong {
        act(&world(&format!("[actions.a]\narguments = {{ x = 'string' }}\n{action}")), [])
            .exits(2)
            .says(cause)
            .says("line 1");
    }
    act(&World::bare(&[]), []).exits(2).says("there is no action");
    act(&world("[actions.a]\ncommand = ['no-such-program']"), [call("a", json!({}))])
        .is("error")
        .says("could not start");
}

#[test]
fn a_reworded_call_or_another_card_s_repeat_needs_approval() {
    let world = world("");
    act(&world, [note("Hi"), note("hi! ")]).is("needs_user");
    let cards = json!([{"goal": "Tell Ann", "kind": "automation"}, {"goal": "Tell Bob", "kind": "automation"}]);
    world.card(cards, [note("Ann"), say("I sent the note."), note("Bob"), note("Ann")]).is("needs_user");
    assert_eq!(world.read("../sent"), "Hi\nAnn\nBob\n");
}

#[test]
fn what_was_asked_for_is_no_proof_of_what_ran() {
    let world = world("");
    let turns = [
        note("41"),
        say("I sent notes 41 and 42 with no errors."),
        say("I sent note 41, but could not delete the order."),
    ];
    world
        .card(json!({"goal": "Send 41 and 42", "kind": "automation"}), turns)
        .is("needs_user")
        .says("the answer has 42");
}
