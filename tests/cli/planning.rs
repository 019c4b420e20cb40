//! The planner, several cards as one change, and the `pipeline` team.

use serde_json::{Value, json};

use crate::support::*;

const MUL: &str = "def mul(a, b):\n    return a * b\n";
const MUL_CHECK: &str = "python3 -c 'from more import mul; assert mul(2, 3) == 6'";

fn card() -> Value {
    json!({"goal": "Fix add in calc.py", "constraints": ["Keep its name"], "acceptance_tests": [CHECK]})
}

/// Given in the wrong order.
fn two_cards() -> Value {
    json!([
        {"id": "mul", "needs": ["add"], "goal": "Add mul to more.py", "acceptance_tests": [MUL_CHECK]},
        {"id": "add", "goal": "Fix add", "acceptance_tests": [CHECK], "allow": ["calc.py"]},
    ])
}

fn run_cards(world: &World, cards: Value, flags: &[&str], turns: impl IntoIterator<Item = Turn>) -> Ran {
    world.put("../cards.json", cards.to_string());
    world.server.play(turns);
    world.piecework(&[&["run", "../cards.json", "--json"], flags].concat())
}

#[test]
fn the_planner_only_looks_and_the_worker_gets_only_its_card() {
    let world = World::calc(&[]);
    let planner = [write("calc.py", "mine"), say(&format!("My plan:\n```json\n{}\n```", card()))];
    let ran = world.run(&["--plan"], planner.into_iter().chain([fix(), say("Done.")])).graded("proven");
    let requests = world.server.requests();
    assert_eq!((requests[0].model(), requests[0].tools()), ("small", vec!["read", "grep", "glob"]));
    assert_has(&world.told(1), "You have no tool `write`");
    assert_eq!(requests[2].body["messages"].as_array().unwrap().len(), 2);
    assert!(world.told(2).starts_with("Fix add in calc.py\n\nConstraints:\n1. Keep its name"));
    assert_eq!(ran.json["cost_by_role"], json!({"planner": 0.00048, "worker": 0.00048}));
    assert_eq!((ran.workers(), world.read("calc.py")), (vec!["lab:small"], FIXED.to_owned()));
}

#[test]
fn plan_prints_cards_that_run_takes() {
    let world = World::calc(&[]);
    world.server.play([answer(json!({"cards": two_cards(), "question": null}))]);
    let cards = world.piecework(&["plan", "Do both", "--protect", "docs"]).exits(0).says("Planned for $0.00024").json;
    let first = json!({"goal": "Fix add", "id": "add", "kind": "code", "acceptance_tests": [CHECK], "allow": ["calc.py"], "protect": ["docs"]});
    assert_eq!((&cards[0], world.read("calc.py")), (&first, BUGGY.to_owned()));
    run_cards(&world, cards, &["--plan"], [fix(), say("Fixed."), write("more.py", MUL), say("Added.")])
        .graded("proven");
}

#[test]
fn a_bad_plan_gets_its_errors_once_and_then_fails_before_any_worker() {
    let cases = [
        (json!({"goal": "x", "acceptance_test": []}), "acceptance_test"),
        (json!([{"goal": "x", "needs": ["y"]}, {"goal": " "}]), "which is no card's id"),
        (json!({"goal": "x", "acceptance_tests": ["no-such-runner -q"]}), "cannot start"),
        (json!({"goal": "x", "allow": ["../other"]}), "leads out of the project"),
        (json!({"goal": "x", "acceptance_tests": ["python3 -c 'import calc; math.pi'"]}), "a mistake of its own"),
        (json!({"cards": []}), "there are 0 cards"),
    ];
    for (plan, problem) in cases {
        let world = World::calc(&[]);
        let ran = world.run(&["--plan"], [answer(plan.clone()), answer(plan)]).is("error").says("gave no usable card");
        assert_has(&world.told(1), problem);
        assert_eq!((world.server.requests().len(), ran.says(problem).workers().len()), (2, 0));
    }
    World::calc(&[]).run(&["--plan"], [say("I would fix it."), answer(card()), fix(), say("Done.")]).graded("proven");
}

#[test]
fn an_ambiguous_request_is_a_question_before_any_worker_is_paid() {
    let world = World::calc(&[]);
    let asked = world.run(&["--plan"], [answer(json!({"question": "Plus or times?"}))]).is("needs_user");
    assert_eq!((&asked.json["question"], asked.workers().len()), (&json!("Plus or times?"), 0));
    world.resume(&["Plus"], [answer(card()), fix(), say("Done.")]).graded("proven");
    assert_has(&world.told(1), "The user says: Plus\n(The question was: Plus or times?)");
    world.server.play([answer(json!({"question": "Which?"}))]);
    assert_eq!(world.piecework(&["plan", "Do it"]).exits(3).says("Which?").stdout, "");
    assert_eq!(world.resume(&["Add"], [answer(card())]).exits(0).json[0]["goal"], "Fix add in calc.py");
}

#[test]
fn a_planner_cannot_widen_what_the_user_allowed_or_drop_their_check() {
    let world = World::calc(&[(".gitignore", "data.txt")]);
    world.put("data.txt", "mine");
    let plan =
        json!({"goal": "Fix add", "files": ["data.txt"], "allow": ["**"], "mode": "write", "may_change_tests": true});
    let flags = ["--plan", "--check", CHECK, "--allow", "calc.py", "--mode", "edit"];
    let ran = world.run(&flags, [answer(plan), write("data.txt", "x"), fix(), say("Done.")]).graded("proven");
    assert!(!world.server.requests()[1].tools().contains(&"bash"));
    assert_eq!((&ran.json["cards"][0]["may_change_tests"], world.read("data.txt")), (&Value::Null, "mine".to_owned()));
}

#[test]
fn several_cards_run_in_order_and_are_applied_and_undone_together() {
    let world = World::calc(&[]);
    let untouched = world.user_runs("grep -q 'a - b' calc.py", bash("cat calc.py"));
    let turns = [answer(two_cards()), fix(), say("Fixed."), untouched, write("more.py", MUL), say("Added.")];
    let ran = world.run(&["--plan"], turns).graded("proven");
    assert_has(&world.told(4), "a + b");
    assert_eq!(
        (&ran.json["files"], &ran.json["summary"]),
        (&json!(["calc.py", "more.py"]), &json!("Fixed.\n\nAdded."))
    );
    world.piecework(&["undo", "last"]).exits(0);
    assert_eq!((world.read("calc.py"), world.has("more.py")), (BUGGY.to_owned(), false));
    world.put("note.txt", "so that the merge is checked");
    world.piecework(&["apply", "last", "--json"]).graded("proven");
}

#[test]
fn a_card_that_fails_holds_back_all_and_resume_pays_only_for_the_rest() {
    let world = World::calc(&[]);
    run_cards(&world, two_cards(), &[], [fix(), say("Fixed."), say("No."), say("No.")]).is("failed");
    assert_eq!(world.read("calc.py"), BUGGY);
    world.piecework(&["gc"]).exits(0);
    let ran = world.resume(&["Try again"], [write("more.py", MUL), say("Added.")]).graded("proven");
    assert_eq!(
        Vec::from_iter(ran.json["attempts"].as_array().unwrap().iter().map(|attempt| &attempt["card"])),
        [1, 2, 2, 2]
    );
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn a_later_card_may_not_break_an_earlier_one_and_a_takeover_keeps_its_work() {
    let world = World::calc(&[]);
    let breaking = [write("more.py", MUL), write("calc.py", BUGGY), say("Added."), say("I give up.")];
    let turns = [fix(), say("Fixed.")].into_iter().chain(breaking).chain([write("more.py", MUL), say("Added.")]);
    run_cards(&world, two_cards(), &[], turns).graded("proven");
    assert_has(&world.told(5), "AssertionError: -1 != 5");
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn a_change_is_as_proven_as_its_weakest_card_and_a_worker_s_test_proves_no_later_one() {
    let world = World::calc(&[]);
    let cards = json!([
        {"goal": "Fix add", "acceptance_tests": [CHECK]},
        {"goal": "Add mul", "acceptance_tests": ["python3 -m unittest discover -s tests"]},
    ]);
    let test = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        import more\n";
    world.put(".piecework/config.toml", "checks = []");
    let turns = [fix(), write("tests/test_more.py", test), say("Fixed."), write("more.py", MUL), say("Added.")];
    run_cards(&world, cards, &[], turns).graded("checked");
}

#[test]
fn a_card_gets_the_answer_that_it_needs() {
    let world = World::calc(&[]);
    let cards = json!([
        {"id": "look", "goal": "What is wrong?", "mode": "read"},
        {"needs": ["look"], "goal": "Fix it", "acceptance_tests": [CHECK]},
    ]);
    run_cards(&world, cards, &[], [say("It subtracts."), fix(), say("Done.")]).graded("proven");
    assert_has(&world.told(1), "Its answer: It subtracts.");
}

#[test]
fn the_pipeline_plans_cheaply_edits_strongly_and_reviews_across_families() {
    let world = World::calc(&[]);
    world.configure("[team]\nworkers = ['lab:qwen-small', 'lab:gpt-mid', 'lab:claude-big']");
    let wrong = |operator| [write("calc.py", &BUGGY.replace('-', operator)), say("Fixed.")];
    let turns =
        [answer(card())].into_iter().chain(wrong("*")).chain([write("calc.py", FIXED), say("Done."), no_findings()]);
    world.run(&["--team", "pipeline"], turns).graded("proven").says("Reviewer: lab:gpt-mid");
    assert_eq!(world.models(), ["qwen-small", "claude-big", "claude-big", "claude-big", "claude-big", "gpt-mid"]);
    assert_eq!(world.server.requests()[1].tools(), ["read", "grep", "glob", "write", "edit", "ask_user"]);
    assert_has(&world.told(5), "the request holds.\n\n```\nMake add right");

    world.put("calc.py", BUGGY);
    let turns = [answer(card())].into_iter().chain(["*", "**", "|"].into_iter().flat_map(wrong));
    assert_eq!(world.run(&["--team", "pipeline"], turns).is("failed").workers(), ["lab:claude-big"; 3]);
}

#[test]
fn with_no_config_the_pipeline_is_filled_from_the_keys_that_there_are() {
    let mut world = World::calc(&[]);
    ["ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY"].iter().for_each(|name| world.set(name, KEY));
    world.put(
        "../data/config.toml",
        format!("[sources]\nanthropic.base_url = '{0}'\ndeepseek.base_url = '{0}'", world.server.url),
    );
    world.run(&["--team", "pipeline"], [answer(card()), fix(), say("Done."), no_findings()]).graded("proven");
    assert_eq!(world.models(), ["claude-haiku-5-5", "claude-opus-5-5", "claude-opus-5-5", "deepseek-v4-pro"]);
}

#[test]
fn a_file_replaces_a_role_s_prompt_but_not_the_form_of_its_answer() {
    let world = World::calc(&[]);
    world.configure("[prompts]\nplanner = 'plan.md'\nworker = 'work.md'");
    world.put("../data/plan.md", "\u{feff}Plan in {braces}.\r\nBriefly.\r\n");
    world.run(&["--plan"], []).exits(2).says("line 3: the prompt").says("work.md is missing or empty");
    world.put("../data/work.md", "Work well.");
    world.run(&["--plan"], [answer(card()), fix(), say("Done.")]).graded("proven");
    let system =
        |index: usize| world.server.requests()[index].body["messages"][0]["content"].as_str().unwrap().to_owned();
    assert!(
        system(0).starts_with("Plan in {braces}.\nBriefly.\n\nYou can only look")
            && system(1).starts_with("Work well.\n\n")
    );
    world.piecework(&["prompt", "planner"]).exits(0).says("at least three executable assertions");
}

fn fix_then_explain() -> Value {
    json!([{"goal": "Fix add"}, {"goal": "Say why", "mode": "read"}])
}

#[test]
fn the_user_s_check_runs_even_where_the_last_card_only_answers() {
    let world = World::calc(&[]);
    run_cards(&world, fix_then_explain(), &["--check", CHECK, "--retries", "0"], [write("a.txt", ""), say("Fixed.")])
        .is("failed");
    run_cards(&world, json!([{"goal": "Look", "mode": "read"}]), &["--check", CHECK], [])
        .exits(2)
        .says("would never run");
    let only_looks = || answer(json!({"goal": "Look", "mode": "read"}));
    world.run(&["--plan", "--check", CHECK], [only_looks(), only_looks()]).is("error").says("a card must change files");
    world.piecework(&["export", "--role", "planner"]).says("a card must change files");
}

#[test]
fn earlier_cards_are_checked_again_on_a_folder_that_has_changed() {
    let world = World::calc(&[]);
    run_cards(&world, fix_then_explain(), &["--check", CHECK], [fix(), say("Fixed."), http(401, "no")]).is("error");
    world.put("test_calc.py", TEST.replace("3), 5", "3), 6"));
    world.resume(&[], [say("It subtracted.")]).is("needs_user").says("together with your own edits");
    assert_eq!(world.read("calc.py"), BUGGY);
}

#[test]
fn a_conflict_in_an_earlier_card_is_redone_by_a_worker_that_may() {
    let world = World::calc(&[]);
    run_cards(&world, fix_then_explain(), &["--check", CHECK], [fix(), say("Fixed."), http(401, "no")]).is("error");
    world.put("calc.py", BUGGY.replace("a - b", "a - b  # mine"));
    world.resume(&[], [fix(), say("Redone.")]).graded("proven");
    ["Fix add\n\nSay why", "no longer apply: calc.py"].iter().for_each(|part| assert_has(&world.told(3), part));
    assert_eq!(world.read("calc.py"), FIXED.replace("a + b", "a + b  # mine"));
}

#[test]
fn a_verdict_on_a_failed_card_spares_those_that_passed() {
    let world = World::calc(&[]);
    run_cards(&world, two_cards(), &["--to", "lab:small"], [fix(), say("Fixed."), say("No.")]).is("failed");
    world.piecework(&["verify", "last", "--ok", "0"]).exits(0);
    let ledger = rusqlite::Connection::open(world.data.join("ledger.db")).unwrap();
    let judged =
        ledger.query_row("SELECT group_concat(attempt) FROM outcomes WHERE opinion NOT NULL", [], |row| row.get(0));
    assert_eq!(judged, Ok("2".to_owned()));
}

#[test]
fn a_plan_does_not_switch_off_the_user_s_schema() {
    let world = World::calc(&[]);
    let request = json!({"goal": "Write out.json", "output_schema": {"type": "array"}});
    let turns = [answer(json!({"goal": "Write out.json"})), write("out.json", "{}"), write("a.py", ""), say("Done.")];
    run_cards(&world, request, &["--plan", "--retries", "0"], turns).is("failed").says("out.json does not fit");
}

#[test]
fn a_later_check_that_cannot_start_is_found_first_and_a_wrong_one_can_be_replaced() {
    let world = World::calc(&[]);
    let cards = json!([{"goal": "Fix add"}, {"goal": "More", "acceptance_tests": ["pytets -q"]}]);
    assert!(run_cards(&world, cards, &[], []).is("error").says("cannot start").workers().is_empty());

    let plan = json!({"goal": "Fix add", "acceptance_tests": ["grep -q 'b + a' calc.py"]});
    world.run(&["--plan", "--retries", "0"], [answer(plan), fix(), say("Done.")]).is("failed");
    assert_eq!(world.resume(&["--check", CHECK], []).graded("proven").workers().len(), 1);
}
