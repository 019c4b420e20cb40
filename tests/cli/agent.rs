//! Our own agent: its tools, its modes and its context.

use serde_json::{Value, json};

use crate::support::*;

/// What the tools answer to these calls.
fn answers(world: &World, flags: &[&str], calls: &[(&str, Value)]) -> Vec<String> {
    let turns = calls.iter().map(|(name, arguments)| call(name, arguments.clone()));
    let first = world.server.requests().len();
    world.run(flags, turns.chain([say("Done.")])).is("done");
    (1..=calls.len()).map(|index| world.told(first + index)).collect()
}

#[test]
fn each_mode_offers_and_allows_only_its_own_tools() {
    let modes = [
        ("read", "read grep glob ask_user"),
        ("edit", "read grep glob write edit ask_user"),
        ("write", "read grep glob write edit bash ask_user"),
    ];
    for (mode, expected) in modes {
        let world = World::new(&[]);
        answers(
            &world,
            &["--mode", mode],
            &[("write", json!({"path": "written", "content": ""})), ("bash", json!({"command": "touch ran"}))],
        );
        let tools = world.server.requests()[0].body["tools"].clone();
        assert_eq!(
            tools
                .as_array()
                .unwrap()
                .iter()
                .map(|tool| tool["function"]["name"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
        assert_eq!([world.has("written"), world.has("ran")], [mode != "read", mode == "write"]);
    }
}

#[test]
fn checks_run_in_edit_mode_and_an_answer_is_kept_whole_in_read_mode() {
    World::calc(&[]).run(&["--mode", "edit", "--check", CHECK], [fix(), say("Done.")]).graded("proven");
    let answer = "A long answer.\n".repeat(2000);
    assert_eq!(World::calc(&[]).run(&["--mode", "read"], [say(&answer)]).graded("none").json["summary"], answer.trim());
}

#[test]
fn search_tools_see_the_project_and_the_worker_s_changes() {
    let world = World::new(&[
        (".gitignore", "vendor/"),
        ("src/a.py", "x = 1\nneedle\n"),
        ("src/b.txt", "needle"),
        ("vendor/c.py", "needle"),
    ]);
    let calls = [
        ("write", json!({"path": "new.py", "content": "needle"})),
        ("grep", json!({"pattern": "ne+dle", "glob": "*.py"})),
        ("grep", json!({"pattern": "needle", "path": "vendor"})),
        ("glob", json!({"pattern": "src/**/*.txt"})),
        ("glob", json!({"pattern": "*.py", "path": "src"})),
        ("read", json!({"path": world.project.join("src/a.py"), "offset": "2"})),
    ];
    let expected = [
        "Wrote new.py.",
        "new.py:1: needle\nsrc/a.py:2: needle",
        "vendor/c.py:1: needle",
        "src/b.txt",
        "src/a.py",
        "needle\n",
    ];
    assert_eq!(answers(&world, &[], &calls), expected);
}

#[test]
fn tool_errors_say_what_to_do_next() {
    let world =
        World::new(&[("src/a.py", "    total = price * 2\nx\nx\n"), ("binary", "\0"), ("huge", &"x".repeat(17 << 20))]);
    let cases = [
        ("read", json!({"path": "a.py"}), "Did you mean src/a.py?"),
        ("read", json!({"path": "src"}), "List a folder with glob."),
        ("read", json!({"path": "binary"}), "is a binary file"),
        ("read", json!({"path": "huge"}), "limit of 16 MiB. Search it with grep."),
        ("read", json!({"file": "a"}), "`path` is missing"),
        (
            "edit",
            json!({"path": "src/a.py", "old": "total = price*2", "new": ""}),
            "From line 1, the file has:\n    total = price * 2",
        ),
        ("edit", json!({"path": "src/a.py", "old": "x", "new": "y"}), "matches 2 times (lines 2, 3)"),
        ("write", json!({"path": "src/a.py/b", "content": ""}), "src/a.py is not a folder"),
        ("write", json!({"path": "n".repeat(300), "content": ""}), "too long"),
        ("write", json!({"path": "a\0b", "content": ""}), "not a valid path"),
        ("grep", json!({"pattern": "f("}), "Escape special characters"),
        ("python", json!({}), "Use one of: read, grep"),
    ];
    let told = answers(&world, &[], &cases.clone().map(|(name, arguments, _)| (name, arguments)));
    told.iter().zip(cases).for_each(|(told, case)| assert_has(told, case.2));
}

#[test]
fn long_output_is_shortened_with_the_rest_within_reach() {
    let world = World::new(&[]);
    let read_the_rest = Turn::Later(Box::new(|request| {
        let path = request.last().rsplit_once("is in ").unwrap().1.trim_end_matches(']');
        call("read", json!({"path": path, "offset": 7000, "limit": 1}))
    }));
    world.run(&[], [bash("seq -f '第%g行' 9000; exit 3"), read_the_rest, say("Done.")]).is("done");
    let short = world.told(1);
    assert!(
        short.len() < 10_500
            && short.starts_with("Exit code 3\n第1行")
            && short.contains("第9000行")
            && !short.contains("第7000行")
    );
    assert_eq!(world.told(2), "第7000行\n[Lines 7000-7000 of 9000. Go on with offset 7001.]");
}

#[test]
fn agents_md_or_else_claude_md_are_the_instructions() {
    let system = |files| {
        let world = World::new(files);
        world.run(&[], [say("Hi.")]).is("done");
        world.server.requests()[0].body["messages"][0]["content"].as_str().unwrap().lines().last().unwrap().to_owned()
    };
    assert_eq!(system(&[("AGENTS.md", "\u{feff}Use tabs.\r\n"), ("CLAUDE.md", "Use spaces.")]), "Use tabs.");
    assert_eq!(system(&[("CLAUDE.md", "Use spaces.")]), "Use spaces.");
}

#[test]
fn each_request_extends_the_one_before_and_jobs_share_their_start() {
    let world = World::calc(&[]);
    world
        .run(
            &["--check", CHECK, "--worktree"],
            [bash("ls"), write("calc.py", "add = max"), say("Done."), write("calc.py", FIXED), say("Done.")],
        )
        .is("done");
    world.run(&[], [say("Hi.")]).is("done");
    let requests = world.server.requests();
    for pair in requests[..5].windows(2) {
        assert!(pair[1].body["messages"].as_array().unwrap().starts_with(pair[0].body["messages"].as_array().unwrap()));
    }
    assert_eq!(
        (&requests[5].body["tools"], &requests[5].body["messages"][0]),
        (&requests[0].body["tools"], &requests[0].body["messages"][0])
    );
}

#[test]
fn the_context_is_compacted_before_it_overflows() {
    let world = World::calc(&[]);
    world.configure("[models.'lab:tight']\ncontext = 6000\n[team]\nworkers = ['lab:tight']");
    let reads = (0..20).map(|number| bash(&format!("seq {number}000 {number}400")));
    world.checked(reads.chain([fix(), say("Done.")])).graded("proven");
    let requests = world.server.requests();
    assert!(requests.iter().all(|request| request.text.len() < 4 * 6000 && request.text.contains("Make add right")));
    assert_has(&requests[21].text, "Earlier steps were dropped");
}

#[test]
fn a_context_that_is_smaller_than_stated_is_compacted_on_refusal() {
    let world = World::calc(&[]);
    let refusal = http(400, r#"{"error": {"code": "context_length_exceeded"}}"#);
    world.checked([bash("seq 2000"), bash("seq 2001"), refusal, fix(), say("Done.")]).graded("proven");
    assert!(world.server.requests()[3].text.len() < world.server.requests()[2].text.len() * 3 / 4);
}

#[test]
fn a_model_without_tools_is_shown_the_files_and_answers_in_fences() {
    let world = World::calc(&[]);
    world.configure("[models.'lab:plain']\ntools = false\n[team]\nworkers = ['lab:plain']");
    let replies = [
        format!("Here:\n```python\n{}```", BUGGY.replace('-', "*")),
        format!(
            "**calc.py**\n```python\n{FIXED}```\nnew/note.md\n```\nhi\n```\nTo try calc.py, run:\n```sh\npython3 -i calc.py\n```"
        ),
    ];
    world.checked(replies.map(Turn::Say)).graded("proven");
    assert_eq!([world.read("calc.py"), world.read("new/note.md")], [FIXED, "hi\n"]);
    assert!(world.server.requests()[0].body.get("tools").is_none());
    [&format!("calc.py\n```python\n{BUGGY}```"), "-1 != 5"].iter().for_each(|part| assert_has(&world.told(0), part));
    ["a * b", "6 != 5"].iter().for_each(|part| assert_has(&world.told(1), part));
}

#[test]
fn an_ollama_model_that_refuses_tools_gets_whole_files_instead() {
    let turns = [http(400, r#"{"error": "smol does not support tools"}"#), say(&format!("```\n{FIXED}```"))];
    World::calc(&[]).run(&["--check", CHECK, "--to", "ollama:smol"], turns).graded("proven");
}
