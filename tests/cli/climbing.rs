//! The loop: attempts, retries, the climb and the receipt.

use serde_json::json;

use crate::support::*;

fn wrong(operator: &str) -> [Turn; 2] {
    [write("calc.py", &BUGGY.replace('-', operator)), say("Fixed.")]
}

#[test]
fn a_fix_is_proven_applied_and_priced() {
    let world = World::calc(&[]);
    let mut receipt = world
        .checked([fix(), say("Add now adds.")])
        .graded("proven")
        .says("Workers: lab:small, lab:big (paid by the key in LAB_KEY)")
        .json;
    assert_eq!(world.read("calc.py"), FIXED);
    assert_eq!(world.piecework(&["show", "last", "--json"]).json, receipt);
    assert_eq!(Vec::from_iter(receipt["seconds_by_role"].as_object().unwrap().keys()), ["checks", "worker"]);
    for varying in ["id", "folder", "seconds", "seconds_by_role"] {
        receipt.as_object_mut().unwrap().remove(varying).unwrap();
    }
    let gates = json!([
        {"gate": "scope", "passed": true, "detail": "only allowed paths changed"},
        {"gate": "checks", "passed": true, "detail": format!("`{CHECK}`: 2 passed; `python3 -m unittest`: 2 passed")},
    ]);
    let expected = json!({
        "status": "done", "evidence": "proven", "goal": "Make add right", "summary": "Add now adds.", "question": null,
        "notes": [], "next": null, "files": ["calc.py"], "applied": true,
        "attempts": [{"worker": "lab:small", "gates": gates}],
        "usage": {"input": 200, "cached": 800, "cache_write": 0, "output": 100, "reasoning": 0},
        "cost_usd": 0.00048, "cost_by_role": {"worker": 0.00048}, "cost_estimated": false, "subscription": false, "billed_usd": 0.00048,
    });
    assert_eq!(receipt, expected);
}

#[test]
fn a_failure_goes_back_with_its_output_and_then_climbs() {
    let world = World::calc(&[]);
    let ran = world.checked([wrong("*"), wrong("**"), [fix(), say("Done.")]].into_iter().flatten()).graded("proven");
    assert_eq!(ran.workers(), ["lab:small", "lab:small", "lab:big"]);
    assert_has(&world.told(2), "AssertionError: 6 != 5");
    let handed_over = &world.server.requests()[4];
    assert_has(handed_over.last(), "AssertionError: 8 != 5");
    assert_eq!(handed_over.body["messages"].as_array().unwrap().len(), 2, "a card, never a chat history");
}

#[test]
fn after_two_retries_the_work_is_kept_for_a_person() {
    let world = World::calc(&[]);
    let ran = world.checked([wrong("*"), wrong("**"), wrong("|")].into_iter().flatten()).is("failed");
    assert_eq!((ran.workers().len(), &ran.json["applied"], &ran.json["evidence"]), (3, &json!(false), &json!("none")));
    assert_eq!(world.read("calc.py"), BUGGY);
    world.piecework(&["diff", "last"]).says("+    return a | b");
}

#[test]
fn a_worker_that_changes_nothing_or_repeats_itself_is_not_asked_again() {
    let world = World::calc(&[]);
    let turns = [say("Fixed it."), say("I did.")].into_iter().chain(wrong("*")).chain(wrong("*"));
    assert_eq!(
        world.run(&["--check", CHECK, "--retries", "9"], turns).is("failed").workers(),
        ["lab:small", "lab:big", "lab:big"]
    );
}

#[test]
fn to_and_team_choose_the_workers() {
    let world = World::calc(&[]);
    world.configure("[teams.dear]\nworkers = ['lab:big:high']\nmode = 'read'");
    assert_eq!(world.run(&["--check", CHECK, "--to", "lab:big"], [say("No.")]).is("failed").workers(), ["lab:big"]);
    assert_eq!(
        world.run(&["--check", CHECK, "--to", "lab"], [say("No."), say("No.")]).is("failed").workers(),
        ["lab:small", "lab:big"]
    );
    assert_eq!(
        world.run(&["--check", CHECK, "--team", "dear"], [say("Looks wrong.")]).graded("none").workers(),
        ["lab:big:high"]
    );
}

#[test]
fn a_question_waits_for_the_user_and_the_answer_continues_the_conversation() {
    let world = World::calc(&[]);
    let asked = world
        .checked([write("notes.txt", "draft"), call("ask_user", json!({"question": "Plus or times?"}))])
        .is("needs_user");
    assert_eq!((&asked.json["question"], world.has("notes.txt")), (&json!("Plus or times?"), false));
    let done = world.resume(&["Plus"], [fix(), say("Done.")]).graded("proven");
    assert_eq!((done.id(), &done.json["files"]), (asked.id(), &json!(["calc.py", "notes.txt"])));
    let messages = world.server.requests()[2].body["messages"].clone();
    assert_eq!(
        (&messages[5]["tool_call_id"], &messages[6]["content"]),
        (&json!("c2-0"), &json!("The user says: Plus"))
    );
}

#[test]
fn a_command_that_leaves_the_scope_fails_the_gate_before_any_check() {
    let world = World::calc(&[("keep.txt", "mine")]);
    let turns =
        [write("keep.txt", "x"), bash("echo x > keep.txt; echo x > new.txt"), say("Done."), fix(), say("Done.")];
    let ran = world
        .run(&["--check", CHECK, "--allow", "*.py", "--allow", "keep.txt", "--protect", "keep.txt"], turns)
        .graded("proven");
    assert_has(&world.told(1), "keep.txt is protected");
    let refused = json!([{"gate": "scope", "passed": false, "detail": "keep.txt is protected, new.txt is outside the allowed paths"}]);
    assert_eq!((&ran.json["attempts"][0]["gates"], &ran.json["files"]), (&refused, &json!(["calc.py"])));
}

#[test]
fn with_no_checks_the_receipt_says_that_nothing_confirmed_the_result() {
    let world = World::new(&[("a.txt", "a")]);
    world.run(&[], [write("a.txt", "b"), say("Done.")]).graded("none");
    world.piecework(&["show", "last"]).says("evidence none: no check or model has confirmed this result");
}

#[test]
fn an_empty_patch_proves_nothing() {
    let world = World::calc(&[("calc.py", FIXED)]);
    world.checked([say("It was right already.")]).graded("none").says("No file changed.").says("already passed");
}

#[test]
fn a_worker_that_goes_in_circles_is_stopped_and_not_done() {
    let world = World::new(&[("a.txt", "a")]);
    let turns = [write("a.txt", "half")].into_iter().chain((0..5).map(|_| bash("true")));
    world.run(&["--retries", "0"], turns).is("failed").says("kept repeating itself");
    assert_eq!(world.read("a.txt"), "a");
}

#[test]
fn giving_up_after_a_failure_is_not_done() {
    let world = World::calc(&[("calc.py", FIXED)]);
    world.run(&[], [wrong("*"), wrong("**")].into_iter().flatten().chain([say("I could not.")])).is("failed");
    world.piecework(&["diff", "last"]).says("a ** b");
}
