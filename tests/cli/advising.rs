//! Advisors: when they wake, what reaches the worker, and their caps.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::server::Request;
use crate::support::*;

fn world(more: &str) -> World {
    let world = World::calc(&[]);
    world.configure(&format!("[team]\nworkers = ['lab:small']\nadvisors = ['lab:big']\n{more}"));
    world
}

fn advise(severity: &str, note: &str) -> Turn {
    call("advise", json!({"severity": severity, "note": note}))
}

/// The worker plays its turns. The advisor plays its own, and is then silent.
fn run(world: &World, worker: impl IntoIterator<Item = Turn>, advisor: impl IntoIterator<Item = Turn>) -> Ran {
    let (mut worker, mut advisor) = (Vec::from_iter(worker).into_iter(), Vec::from_iter(advisor).into_iter());
    world.server.answer(move |request| match request.model() {
        "small" => worker.next().unwrap_or_else(|| http(400, "the worker's script has run out")),
        _ => advisor.next().unwrap_or_else(|| say("")),
    });
    world.checked([])
}

fn requests(world: &World, model: &str) -> Vec<Request> {
    world.server.requests().into_iter().filter(|request| request.model() == model).collect()
}

/// Plays `turn` once `flag` is set.
fn once(flag: &Flag, turn: Turn) -> Turn {
    let flag = flag.clone();
    meanwhile(move || wait_until("the other side has moved", || *flag.lock().unwrap()), turn)
}

fn setting(flag: &Flag, turn: Turn) -> Turn {
    let flag = flag.clone();
    meanwhile(move || *flag.lock().unwrap() = true, turn)
}

type Flag = Arc<Mutex<bool>>;

#[test]
fn the_judge_hears_an_advisor_s_concern() {
    let world = World::calc(&[]);
    world.configure("[team]\nworkers = ['lab:small', 'lab:big']");
    let mut script = [fix(), say("Done.")].into_iter();
    world.server.answer(move |request| match request.model() {
        "small" => script.next().unwrap_or(say("It is fine as it is.")),
        _ if request.tools().contains(&"advise") => {
            call("advise", json!({"severity": "concern", "note": "Negative numbers overflow the sum."}))
        }
        _ => complete(),
    });
    world.run(&["--team", "dual"], []).is("done");
    assert_has(world.server.requests().last().unwrap().last(), "concern: Negative numbers overflow the sum.");
}

#[test]
fn a_silent_advisor_only_looks_and_its_prefix_stays_cacheable() {
    let world = world("watch = 'every-turn'");
    let turns = [call("read", json!({"path": "test_calc.py"})), bash("sleep 0.3; echo seen"), fix(), say("Done.")];
    let receipt = run(&world, turns, []).graded("proven").json;
    let reviews = requests(&world, "big");
    assert_eq!(reviews[0].tools(), ["read", "grep", "glob", "advise"]);
    let messages = |request: &Request| request.body["messages"].as_array().unwrap().clone();
    assert!(reviews.len() > 1 && reviews.windows(2).all(|pair| messages(&pair[1]).starts_with(&messages(&pair[0]))));
    let last = &reviews.last().unwrap().text;
    assert!(
        last.contains("seen") && last.contains("a + b") && !last.contains("assertEqual"),
        "what it read is left out"
    );
    assert_eq!((&receipt["supervision"]["turns"], &receipt["supervision"]["unwatched_turns"]), (&json!(4), &json!(0)));
    assert!(
        receipt["cost_by_role"]["advisor"].as_f64() > Some(0.0)
            && !requests(&world, "small")[3].text.contains("advisor")
    );
}

#[test]
fn turns_that_pile_up_are_merged_and_the_worker_does_not_wait() {
    let (world, finished) = (world("watch = 'every-turn'"), Flag::default());
    let turns = [bash("echo 1"), bash("echo 2"), bash("echo 3"), fix(), setting(&finished, say("Done."))];
    run(&world, turns, [once(&finished, say(""))]).graded("proven");
    assert!(requests(&world, "big").len() <= 3);
    ["Turn 2", "Turn 3", "Turn 4"].iter().for_each(|turn| assert_has(requests(&world, "big")[1].last(), turn));
}

#[test]
fn signals_wake_it_early_before_the_end_and_on_trouble_only() {
    let cases = [
        (vec![bash("true")], "it is about to finish"),
        (
            vec![bash("python3 -c 'import a'"), bash("python3 -c 'import  a'")],
            "the same error came again: ModuleNotFoundError",
        ),
        (vec![bash("ls"), bash("pwd"), bash("ls"), bash("ls")], "going in circles"),
        (vec![bash("echo '# x' >> test_calc.py")], "test_calc.py, which belongs to the checks"),
        (vec![write(".piecework/watch.md", "")], "outside the card's scope"),
        (vec![bash("rm -rf src")], "a risky command: rm -rf src"),
        ((0..15).map(|number| bash(&format!("echo {number}"))).collect(), "changed nothing for 15 turns"),
    ];
    for (turns, reason) in cases {
        let world = world("");
        run(&world, turns.into_iter().chain([fix(), say("Done.")]), []).graded("proven");
        let reviews = requests(&world, "big");
        [reason, "it has shown its approach"].iter().for_each(|part| assert_has(&reviews.last().unwrap().text, part));
        assert!(reviews.len() <= 3);
    }
}

#[test]
fn a_nit_joins_the_next_step_and_a_concern_sends_a_finished_worker_back() {
    let (world, advised) = (world(""), Flag::default());
    let turns = [fix(), once(&advised, bash("sleep 0.3")), say("Done."), write("note.md", "x"), say("Done now.")];
    let notes = [
        setting(&advised, advise("nit", "Name the arguments better")),
        advise("concern", "The request also needs a changelog entry"),
    ];
    let ran = run(&world, turns, notes).graded("proven");
    assert_has(requests(&world, "small")[2].last(), "nit: Name the arguments better");
    assert_has(requests(&world, "small")[3].last(), "concern: The request also needs");
    assert_eq!((ran.workers().len(), &ran.json["summary"]), (1, &json!("Done now.")));
    world.piecework(&["show", "last"]).says("lab:big, concern: The request also").says("saw 5 of the worker's 5 turns");
}

#[test]
fn a_concern_interrupts_a_reply_and_a_blocker_drops_pending_calls() {
    let (world, asked) = (world(""), Flag::default());
    let turns = [fix(), setting(&asked, Turn::Hang), say("Done.")];
    run(&world, turns, [once(&asked, advise("concern", "Floats lose precision here"))]).graded("proven");

    let (world, started) = (self::world(""), Flag::default());
    let calls = Turn::Calls(
        ["sleep 600", "touch dropped"]
            .map(|command| ("bash".to_owned(), json!({"command": command}).to_string()))
            .into(),
    );
    let late = meanwhile(
        || std::thread::sleep(std::time::Duration::from_millis(500)),
        advise("blocker", "That command wipes the database"),
    );
    let ran = run(&world, [fix(), setting(&started, calls), say("Done.")], [once(&started, late)]).graded("proven");
    assert_eq!(ran.json["files"], json!(["calc.py"]));
    assert_eq!(requests(&world, "small")[2].text.matches("Interrupted").count(), 2);
}

#[test]
fn a_note_about_a_file_that_has_since_changed_does_not_interrupt() {
    let (world, moved_on) = (world(""), Flag::default());
    let turns =
        [write("calc.py", "wrong"), bash("sleep 0.2"), write("calc.py", FIXED), setting(&moved_on, say("Done."))];
    let note = call("advise", json!({"severity": "blocker", "note": "This file does not parse", "path": "calc.py"}));
    let receipt = run(&world, turns, [once(&moved_on, note)]).graded("proven").json;
    assert_eq!((&receipt["supervision"]["notes"][0]["severity"], requests(&world, "small").len()), (&json!("nit"), 4));
}

#[test]
fn filler_and_endless_numbered_blockers_reach_the_worker_once_at_most() {
    let world = world("watch = 'every-turn'");
    let filler = ["Stop.", "继续"].map(|note| advise("blocker", note));
    let numbered = (1..99).map(|number| advise("blocker", &format!("Blocker {number}: overflow is not handled")));
    let turns = (0..8).map(|number| bash(&format!("sleep 0.1; echo {number}"))).chain([
        fix(),
        fix(),
        say("Done."),
        say("Done."),
    ]);
    let receipt = run(&world, turns, filler.into_iter().chain(numbered)).graded("proven").json;
    assert_eq!(receipt["supervision"]["notes"].as_array().unwrap().len(), 1);
    let told = requests(&world, "small").pop().unwrap().text;
    assert!(told.matches("overflow").count() == 1 && !told.contains("Stop.") && !told.contains("继续"));
}

#[test]
fn an_advisor_that_keeps_reading_is_stopped_by_its_calls_and_then_by_its_share() {
    let reading = || (0..99).map(|offset| call("read", json!({"path": "calc.py", "offset": offset})));
    let world = world("");
    let receipt = run(&world, [fix(), say("Done.")], reading()).graded("proven").says("stopped after 4 calls").json;
    assert_eq!(requests(&world, "big").len() as u64, 4 * receipt["supervision"]["reviews"].as_u64().unwrap());
    assert_eq!(receipt["supervision"]["unwatched_turns"], 2);

    let world = self::world("[limits]\nbudget_usd = 0.09\nadvisor_calls = 99");
    let receipt =
        run(&world, [fix(), say("Done.")], reading()).graded("proven").says("the advisors' share of $0.030").json;
    assert!(receipt["cost_by_role"]["advisor"].as_f64().is_some_and(|cost| cost > 0.0 && cost <= 0.03));
}

#[test]
fn an_advisor_that_fails_or_hangs_never_stops_the_work() {
    for (failure, more) in [(http(401, "no"), ""), (Turn::Hang, "[limits]\nadvisor_wait = '200ms'")] {
        let receipt = run(&world(more), [fix(), say("Done.")], [failure, http(401, "no")]).graded("proven").json;
        assert_eq!(receipt["supervision"]["unwatched_turns"], 2);
    }
}

#[test]
fn a_look_at_the_copy_in_the_middle_of_a_command_loses_none_of_its_work() {
    let (world, started) = (world(""), Flag::default());
    let glob =
        meanwhile(|| std::thread::sleep(std::time::Duration::from_millis(200)), call("glob", json!({"pattern": "*"})));
    let ran =
        run(&world, [fix(), setting(&started, bash("sleep 1; touch late")), say("Done.")], [once(&started, glob)]);
    assert_eq!(ran.graded("proven").json["files"], json!(["calc.py", "late"]));
}

#[test]
fn on_request_it_wakes_only_when_consulted_and_only_so_often() {
    let world = world("watch = 'on-request'\n[limits]\nconsults = 2");
    let consult = |question| call("consult", json!({"question": question}));
    let turns = [consult("Plus?"), consult("Sure?"), consult("Really?"), fix(), say("Done.")];
    run(&world, turns, [say("Use plus."), advise("nit", "Yes.")]).graded("proven");
    let told = Vec::from_iter(requests(&world, "small").iter().map(|request| request.last().trim().to_owned()));
    assert_eq!(told[1..4], ["Use plus.", "Yes.", "You have used up your consultations. Go on by yourself."]);
    assert_eq!(requests(&world, "big").len(), 2);
}

#[test]
fn several_advisors_have_their_own_angles_and_do_not_repeat_each_other() {
    let world = World::calc(&[(".piecework/watch.md", "Money is in cents.")]);
    world.configure(
        "[team]\nworkers = ['lab:small']\nadvisors = ['lab:big', { worker = 'lab:wary', angle = 'Security' }]",
    );
    let notes =
        [advise("nit", "Large inputs overflow the sum"), advise("nit", "2) the sum overflows on a large input")];
    let receipt = run(&world, [fix(), say("Done.")], notes).graded("proven").json;
    assert_eq!(receipt["supervision"]["notes"].as_array().unwrap().len(), 1);
    ["Your angle: Security", "Money is in cents."]
        .iter()
        .for_each(|part| assert_has(requests(&world, "wary")[0].last(), part));
    assert!(!requests(&world, "big")[0].text.contains("Security"));
}

#[test]
fn the_dual_team_is_a_cheap_worker_with_a_strong_advisor_and_judge() {
    let world = World::calc(&[]);
    let mut worker = [fix(), say("Done.")].into_iter();
    world.server.answer(move |request| match request.model() {
        "small" => worker.next().unwrap(),
        _ if request.tools().contains(&"advise") => say("ok"),
        _ => complete(),
    });
    let receipt =
        world.run(&["--team", "dual"], []).graded("checked").says("Advisors: lab:big").says("Judge: lab:big").json;
    assert_eq!(Vec::from_iter(receipt["cost_by_role"].as_object().unwrap().keys()), ["advisor", "delivery", "worker"]);
}

#[test]
fn advise_ends_a_review_and_a_second_blocker_still_holds_the_finish() {
    let world = world("");
    let notes = ["Negative sums are wrong", "Strings get joined"]
        .map(|note| ("advise".to_owned(), json!({"severity": "blocker", "note": note}).to_string()));
    let advisor = [Turn::Calls(notes.into()), advise("blocker", "Floats lose precision")];
    world.put("calc.py", FIXED);
    let receipt = run(&world, [say("Done."), say("Done again."), say("Done at last.")], advisor).is("done").json;
    let severities =
        Vec::from_iter(receipt["supervision"]["notes"].as_array().unwrap().iter().map(|note| &note["severity"]));
    assert_eq!((severities, &receipt["summary"]), (vec![&json!("blocker"), &json!("nit")], &json!("Done at last.")));
}

#[test]
fn a_worker_without_tools_is_watched_too() {
    let world = world("[models.'lab:plain']\ntools = false");
    let reply = |text: &str| say(&format!("calc.py\n```python\n{text}```"));
    let turns =
        [reply(FIXED), advise("concern", "The docstring is missing"), reply(&format!("# Adds.\n{FIXED}")), say("ok")];
    world.run(&["--check", CHECK, "--to", "lab:plain"], turns).graded("proven");
    assert!(world.told(2).contains("The docstring is missing") && world.read("calc.py").starts_with("# Adds."));
}
