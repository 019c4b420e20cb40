//! The reviewer: whose word counts, what confirms a finding, and what happens when it fails.

use serde_json::{Value, json};

use crate::support::*;

/// Right for the tests, and wrong for negative numbers.
const SLY: &str = "def add(a, b):\n    return abs(a + b)\n";
const REPRO: &str = "python3 -c 'from calc import add; assert add(-2, 1) == -1'";

fn world() -> World {
    let world = World::calc(&[]);
    world.configure("[team]\nworkers = ['lab:qwen']\nreviewer = 'lab:claude'\nreview = true");
    world
}

fn finding(mut finding: Value) -> Turn {
    (finding["path"], finding["problem"]) = (json!("calc.py"), json!("Negative sums are wrong"));
    answer(json!({"findings": [finding]}))
}

fn sly() -> [Turn; 2] {
    [write("calc.py", SLY), say("My secret reasoning.")]
}

fn with_constraint(world: &World, turns: impl IntoIterator<Item = Turn>) -> Ran {
    let card = json!({"goal": "Make add right", "constraints": ["Keep its name"], "forbidden": ["abs"], "acceptance_tests": [CHECK]});
    world.put("../card.json", card.to_string());
    world.server.play(turns);
    world.piecework(&["run", "../card.json", "--json"])
}

#[test]
fn the_reviewer_sees_the_card_and_the_result_but_not_the_process() {
    let world = world();
    let turns = sly().into_iter().chain([bash("true"), call("read", json!({"path": "calc.py"})), no_findings()]);
    let ran = with_constraint(&world, turns).graded("proven");
    let request = &world.server.requests()[2];
    assert_eq!((request.model(), request.tools()), ("claude", vec!["read", "grep", "glob"]));
    ["2. abs", "+    return abs(a + b)"].iter().for_each(|part| assert_has(request.last(), part));
    assert!(!request.text.contains("secret reasoning"));
    assert_has(&world.told(3), "You have no tool `bash`");
    assert_has(&world.told(4), "abs(a + b)");
    assert_eq!((&ran.json["attempts"][0]["gates"][2]["gate"], &ran.json["notes"]), (&json!("review"), &json!([])));
}

#[test]
fn a_confirmed_repro_blocks_and_is_a_check_from_then_on() {
    let world = world();
    let still_wrong = [write("calc.py", &format!("{SLY}# again\n")), say("Fixed.")];
    let turns = sly().into_iter().chain([finding(json!({"repro": REPRO, "constraint": 0}))]).chain(still_wrong);
    let ran = world.checked(turns.chain([write("calc.py", FIXED), say("Fixed."), no_findings()])).graded("proven");
    ["Negative sums are wrong", REPRO].iter().for_each(|part| assert_has(&world.told(3), part));
    assert_has(ran.json["attempts"][1]["gates"][1]["detail"].as_str().unwrap(), REPRO);
    assert_eq!(world.models().iter().filter(|model| *model == "claude").count(), 2);
}

#[test]
fn a_regression_or_a_quoted_breach_blocks() {
    let regression = json!({"repro": "python3 -c 'from calc import add; assert add(-2, 0) == -2'"});
    for confirmed in [regression, json!({"constraint": 2, "quote": "abs(a + b)"})] {
        let turns =
            sly().into_iter().chain([finding(confirmed), write("calc.py", FIXED), say("Fixed."), no_findings()]);
        assert_eq!(with_constraint(&world(), turns).graded("proven").workers().len(), 2);
    }
}

#[test]
fn what_we_cannot_confirm_is_only_a_note() {
    let cases = [
        (json!({}), "no command shows it"),
        (json!({"repro": "true", "constraint": 0}), "its repro passes"),
        (json!({"repro": REPRO}), "failed before too"),
        (json!({"repro": REPRO, "constraint": 3}), "failed before too"),
        (json!({"repro": "no-such-program calc.py", "constraint": 0}), "cannot start"),
        (json!({"repro": "exit 1", "constraint": 1}), "the same way without the project"),
        (json!({"repro": "python3 -c 'import nowhere'", "constraint": 0}), "the same way without the project"),
        (json!({"repro": "date +%N; python3 absent.py", "constraint": 0}), "the same way without the project"),
        (json!({"repro": "python3 -c 'from calc import ad'", "constraint": 0}), "a mistake of its own"),
        (json!({"constraint": 2, "quote": "max(a, b)"}), "its quote is not in the change"),
        (json!({"constraint": 1, "quote": "def add(a, b):"}), "its quote is not in the change"),
        (json!({"constraint": 0, "quote": "abs(a + b)"}), "quotes no breach"),
    ];
    for sandbox in SANDBOXES {
        let world = world();
        world.configure(&format!(
            "sandbox = '{sandbox}'\n[team]\nworkers = ['lab:qwen']\nreviewer = 'lab:claude'\nreview = true"
        ));
        let findings = cases.iter().enumerate().map(|(number, (finding, _))| {
            let mut finding = finding.clone();
            finding["problem"] = json!(format!("doubt {number}"));
            finding
        });
        let ran = with_constraint(&world, sly().into_iter().chain([answer(findings.collect())])).graded("proven");
        let notes = ran.json["notes"].as_array().unwrap();
        assert_eq!(notes.len(), cases.len());
        notes.iter().zip(&cases).for_each(|(note, (_, doubt))| assert_has(note.as_str().unwrap(), doubt));
    }
}

#[test]
fn a_repro_runs_in_the_sandbox_and_leaves_nothing_behind() {
    let world = world();
    let repro = format!("echo x > {}/outside; echo x > litter.txt", world.top.display());
    let ran = world.checked(sly().into_iter().chain([finding(json!({"repro": repro}))])).graded("proven");
    assert!(ran.json["files"] == json!(["calc.py"]) && !world.has("../outside"));
}

#[test]
fn a_reviewer_that_answers_429_nothing_or_junk_is_an_error_and_the_worker_is_not_sent_round_again() {
    let limited = || Turn::Raw(429, "retry-after: 0\r\n".into(), "slow down".into());
    let failures = [
        (0..5).map(|_| limited()).collect(),
        vec![say(""), say("")],
        vec![say("Broken: add([]) raises."), say("{\"findings\": [{")],
    ];
    for failure in failures {
        let world = world();
        let ran = world.checked([fix(), say("Done.")].into_iter().chain(failure)).is("error");
        assert_eq!(
            (&ran.json["files"], &ran.json["evidence"], world.read("calc.py")),
            (&json!(["calc.py"]), &json!("none"), BUGGY.into())
        );
        assert_eq!(world.resume(&[], [no_findings()]).graded("proven").workers(), ["lab:qwen"]);
        assert_eq!(world.models().iter().filter(|model| *model == "qwen").count(), 2);
    }
}

#[test]
fn a_reviewer_that_always_finds_something_new_meets_the_retry_cap() {
    let world = world();
    let round = |number: usize| {
        let mark = format!("# round {number}");
        [write("calc.py", &format!("{FIXED}{mark}\n")), say("Fixed."), finding(json!({"constraint": 1, "quote": mark}))]
    };
    let ran = with_constraint(&world, (1..=9).flat_map(round)).is("failed");
    assert_eq!((ran.workers().len(), world.server.requests().len()), (3, 9));
    world.piecework(&["show", "last"]).says("Negative sums are wrong (`# round 3` breaks constraint 1: Keep its name)");
    world.piecework(&["diff", "last"]).says("+# round 3");
}

#[test]
fn an_unchanged_result_ends_it_sooner_and_is_not_reviewed_again() {
    let world = world();
    let turns = sly().into_iter().chain([finding(json!({"constraint": 2, "quote": "abs("})), say("I disagree.")]);
    assert_eq!(with_constraint(&world, turns).is("failed").workers().len(), 2);
    assert_eq!(world.models(), ["qwen", "qwen", "claude", "qwen"]);
}

#[test]
fn a_review_alone_earns_reviewed_for_a_patch_or_an_answer() {
    let world = world();
    world.put(".piecework/config.toml", "checks = []");
    world.run(&["--worktree"], [write("note.md", "Hi"), say("Done."), no_findings()]).graded("reviewed");
    world.put("other.md", "so that the merge is checked");
    world.piecework(&["apply", "last", "--json"]).graded("reviewed");
    world.run(&["--mode", "read"], [say("It subtracts."), no_findings()]).graded("reviewed");
    assert_has(&world.told(4), "It subtracts.");
    world.run(&[], [say("Nothing to do."), no_findings()]).graded("none");
}

#[test]
fn a_review_is_never_passed_off_as_independent() {
    let cases = [
        ("workers = ['lab:claude-haiku', 'lab:claude-opus']", "none", "no model of another family", 1),
        ("workers = ['lab:claude-haiku']\nreviewer = 'lab:claude-opus'", "none", "The review is not independent", 2),
        ("workers = ['lab:small']\nreviewer = 'lab:big'", "reviewed", "may not be independent", 2),
        ("workers = ['lab:gpt', 'lab:claude-haiku', 'lab:claude-opus']", "reviewed", "reviewed by lab:gpt", 2),
    ];
    for (team, grade, note, requests) in cases {
        let world = World::bare(&[]);
        world.configure(&format!("[team]\n{team}"));
        world.run(&["--review", "--mode", "read"], [say("Hi."), no_findings()]).graded(grade).says(note);
        assert_eq!(world.server.requests().len(), requests);
    }
}

#[test]
fn a_named_reviewer_waits_to_be_asked_and_never_sees_what_failed_a_free_gate() {
    let world = world();
    world.configure("[team]\nworkers = ['lab:qwen']\nreviewer = 'lab:claude'");
    world.run(&["--check", CHECK, "--review"], [say("No.")]).is("failed");
    world.checked([fix(), say("Done.")]).graded("proven");
    assert_eq!(world.models(), ["qwen"; 3]);
}

#[test]
fn a_repro_that_runs_the_source_does_not_make_it_a_check_file() {
    let (world, main) = (world(), "if __name__ == '__main__':\n    assert add(-2, 1) == -1\n");
    world.put("calc.py", format!("{BUGGY}{main}"));
    let turns = [
        edit("calc.py", "a - b", "abs(a + b)"),
        say("Done."),
        finding(json!({"repro": "python3 calc.py", "constraint": 0})),
    ];
    world
        .checked(turns.into_iter().chain([edit("calc.py", "abs(a + b)", "a + b"), say("Done."), no_findings()]))
        .graded("proven");
}

#[test]
fn resuming_does_not_roll_the_dice_on_a_review_again() {
    let world = world();
    let turns = sly().into_iter().chain([finding(json!({"constraint": 2, "quote": "abs("})), say("I disagree.")]);
    with_constraint(&world, turns).is("failed");
    world.resume(&[], [say("I still do.")]).is("failed");
    world.resume(&["abs is fine"], [say("Good."), no_findings()]).graded("proven");
    assert_eq!(world.models()[4..], ["qwen", "qwen", "claude"]);
    assert_has(&world.told(6), "The user says: abs is fine");
}
