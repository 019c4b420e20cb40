//! The delivery judge, and messages to a running job.

use serde_json::json;

use crate::support::*;

fn world(more: &str) -> World {
    let world = World::calc(&[]);
    world.configure(&format!("{more}\n[team]\nworkers = ['lab:small']\ndelivery = 'lab:big'"));
    world
}

fn go_on(next: &str) -> Turn {
    answer(json!({"verdict": "continue", "reason": "A part is missing.", "next": next}))
}

/// Plays `turn` once the user has sent a message.
fn sending(world: &World, message: &str, turn: Turn) -> Turn {
    world.user_runs(&format!("'{}' send last '{message}' >/dev/null", env!("CARGO_BIN_EXE_piecework")), turn)
}

#[test]
fn the_judge_gets_the_evidence_in_a_fresh_context_and_its_next_step_goes_to_the_same_worker() {
    let world = world("");
    let first = [bash(CHECK), fix(), say("All 43 tests pass. I added docs.md."), go_on("Write docs.md.")];
    let ran = world.run(
        &["--check", CHECK, "--retries", "0"],
        first.into_iter().chain([write("docs.md", "x"), say("Done."), complete()]),
    );
    let requests = world.server.requests();
    for part in [
        "Make add right",
        "+    return a + b",
        "2 passed",
        "nothing was run after turn 2 changed calc.py",
        "nothing in the transcript writes docs.md",
    ] {
        assert_has(requests[3].last(), part);
    }
    assert_eq!(
        (requests[6].tools(), requests[6].body["messages"].as_array().unwrap().len()),
        (vec!["read", "grep", "glob"], 2)
    );
    assert!(requests[4].last().ends_with("Write docs.md.") && requests[4].text.contains("All 43 tests pass"));
    assert_eq!(ran.graded("proven").json["files"], json!(["calc.py", "docs.md"]));
    assert_eq!(world.piecework(&["route", "x", "--json"]).json["ladder"][0]["attempts_seen"], 1);
}

#[test]
fn a_judge_that_always_says_continue_meets_the_cap_or_an_unchanged_tree() {
    let world = world("[limits]\nfollow_ups = 3");
    let round = |number: usize| [write("calc.py", &format!("{FIXED}# {number}\n")), say("Done."), go_on("More.")];
    assert_eq!(world.checked((0..4).flat_map(round)).is("failed").says("3 follow-ups are used up").workers().len(), 4);
    assert_eq!(world.read("calc.py"), BUGGY);

    // A first run of the tests is new evidence. A second is not.
    let turns = round(0).into_iter().chain([bash(CHECK), say("See."), go_on("More."), bash(CHECK), say("See?")]);
    assert_eq!(world.checked(turns).is("failed").says("neither the files nor the evidence").workers().len(), 3);
}

#[test]
fn a_judge_that_is_down_or_talks_junk_is_an_error_with_the_work_kept() {
    let limited = || Turn::Raw(429, "retry-after: 0\r\n".into(), "slow down".into());
    let vague = || answer(json!({"verdict": "continue"}));
    for failure in [(0..5).map(|_| limited()).collect(), vec![say(""), say("")], vec![say("complete"), vague()]] {
        let world = world("");
        assert_eq!(
            world.checked([fix(), say("Done.")].into_iter().chain(failure)).is("error").json["files"],
            json!(["calc.py"])
        );
        assert_eq!(world.resume(&[], [complete()]).graded("proven").workers().len(), 1);
    }
}

#[test]
fn its_question_goes_to_the_user_and_its_word_alone_earns_reviewed() {
    let world = world("");
    let question = answer(json!({"verdict": "needs_user", "reason": "", "next": "Which add?"}));
    assert_eq!(
        world.run(&["--mode", "read"], [say("It subtracts."), question]).is("needs_user").json["question"],
        "Which add?"
    );
    world.resume(&["That in calc.py"], [say("That one subtracts."), complete()]).graded("reviewed");
}

#[test]
fn its_budget_gives_up_old_runs_before_the_diff_and_the_claims() {
    let world = world("[limits]\njudge_tokens = 4000");
    let runs = (0..30).map(|number| bash(&format!("python3 -c 'print(\"run-{number}-\" * 300)'")));
    world.checked([fix()].into_iter().chain(runs).chain([say("All tests pass."), complete()])).graded("proven");
    let request = world.server.requests().pop().unwrap();
    ["+    return a + b", "Unsupported", "run-29-", "Older runs are left out"]
        .iter()
        .for_each(|part| assert_has(request.last(), part));
    assert!(request.text.len() <= 4000 * 3 && !request.text.contains("run-3-"), "{}", request.text.len());
}

#[test]
fn with_no_judge_a_false_claim_is_still_a_note() {
    let world = World::calc(&[]);
    world
        .checked([fix(), bash(CHECK), say("全部 43 个测试通过。")])
        .graded("proven")
        .says("Contradicted")
        .says("2 passed, 0 failed");
}

#[test]
fn a_made_up_team_judges_only_what_is_not_proven() {
    let mut world = World::calc(&[]);
    world.set("DEEPSEEK_API_KEY", KEY);
    world.put("../data/config.toml", format!("[sources.deepseek]\nbase_url = '{}'", world.server.url));
    world.checked([fix(), say("Done.")]).graded("proven");
    world.run(&["--mode", "read"], [say("It adds."), complete()]).graded("reviewed");
}

#[test]
fn send_interrupts_the_worker_with_the_message() {
    let world = World::calc(&[]);
    let ran = world
        .checked([sending(&world, &format!("Use plus, not {KEY}"), Turn::Hang), fix(), say("Done.")])
        .graded("proven");
    assert!(
        world.told(1).starts_with("The user says: Use plus")
            && !world.told(1).contains(KEY)
            && ran.workers().len() == 1
    );
    world.piecework(&["send", "last", "More"]).exits(2).says("is not running").says("piecework resume");
}

#[test]
fn send_cancels_the_judge_and_its_chain_at_once() {
    let world = world("");
    let turns = [
        fix(),
        say("Done."),
        sending(&world, "Add a note", Turn::Hang),
        write("note.md", "x"),
        say("Added."),
        complete(),
    ];
    assert_eq!(world.checked(turns).graded("proven").json["files"], json!(["calc.py", "note.md"]));
    assert_eq!(world.told(3), "The user says: Add a note");
    assert_has(&world.told(5), "The user says: Add a note");
}

#[test]
fn a_message_that_meets_the_last_reply_is_not_lost() {
    let world = World::calc(&[]);
    world.configure("[models.'lab:plain']\ntools = false\n[team]\nworkers = ['lab:plain']");
    let reply = |text: &str| say(&format!("calc.py\n```python\n{text}```"));
    world.checked([sending(&world, "Comment it", reply(FIXED)), reply(&format!("# Adds.\n{FIXED}"))]).graded("proven");
    assert!(world.told(1).contains("The user says: Comment it") && world.read("calc.py").starts_with("# Adds."));
}
