//! `handoff` and `fresh`.

use serde_json::{Value, json};

use crate::hooks::hook;
use crate::support::*;

/// Claude Code's log of a long conversation in `cwd`.
fn log(world: &World, name: &str, cwd: &str, goal: &str) {
    let user = |content: Value| json!({"type": "user", "cwd": world.top.join(cwd), "message": {"content": content}});
    let agent = |block: Value| json!({"type": "assistant", "message": {"content": [block]}});
    let says = |text: &str| agent(json!({"type": "text", "text": text}));
    let calls = |name: &str, input: Value| agent(json!({"type": "tool_use", "id": "t", "name": name, "input": input}));
    let result = |text: &str, failed: bool| {
        user(json!([{"type": "tool_result", "tool_use_id": "t", "content": text, "is_error": failed}]))
    };
    let mut lines = vec![
        user(json!(goal)),
        says("I looked around. I decided to keep sums in cents. Now on."),
        user(json!("No, never use floats")),
    ];
    for number in 0..500 {
        lines.extend([
            user(json!(format!("继续第 {number} 步"))),
            calls("Read", json!({"file_path": "a"})),
            result(&"text ".repeat(400), false),
            says("Read it."),
        ]);
    }
    let todos = json!({"todos": [{"content": "Write add", "status": "completed"}, {"content": "Round the total", "status": "pending"}]});
    lines.extend([
        calls("Edit", json!({"file_path": world.project.join("calc.py")})),
        result("", false),
        calls("TodoWrite", todos),
    ]);
    lines.extend([
        calls("Bash", json!({"command": "pytest"})),
        result("E  TypeError: cents\n1 failed, 3 passed in 0.1s", true),
    ]);
    lines.extend([user(json!("<command-name>/cost</command-name>")), says(&format!("The key {KEY} is in use."))]);
    world.put(
        &format!("../home/.claude/projects/{name}/{name}.jsonl"),
        lines.iter().map(|line| format!("{line}\n")).collect::<String>() + "{\"type\": \"assi",
    );
}

fn start(world: &World, lead: &str, session: &str) -> bool {
    hook(world, lead, session, "SessionStart", json!({"source": "startup"})).to_string().contains("# Hand-off")
}

#[test]
fn a_handoff_is_drawn_from_the_log_and_the_folder_and_reaches_another_vendor_once() {
    let world = World::calc(&[]);
    let id = world.run(&[], [call("ask_user", json!({"question": "Which sign?"}))]).is("needs_user").id().to_owned();
    log(&world, "a", "project", "Make the totals right");
    log(&world, "b", "project-2", "Something else");
    world.put("calc.py", FIXED);
    let text = world.piecework(&["handoff", "Ask about tax"]).exits(0).says("any other agent").stdout;
    for part in [
        "a conversation with claude",
        "first words\nMake the totals right",
        "corrections\n- No, never use floats",
        "latest message\n继续第 499 步",
        "Decisions\n- I decided to keep sums in cents.\n",
        "- Branch: main\n- Uncommitted: M calc.py\n- Written in the conversation: calc.py",
        "after the last edit: `pytest`: 3 passed, 1 failed",
        "What failed\n- `pytest`: E  TypeError: cents",
        &format!("{id} is needs_user: Which sign?"),
        "Next step\nAsk about tax\n- Round the total",
        "The key [redacted] is in use.",
    ] {
        assert_has(&text, part);
    }
    assert!(text.len() < 7500 && world.models().len() == 1);
    assert!(hook(&world, "codex", "old", "SessionStart", json!({"source": "resume"})).is_null());
    assert_eq!(
        [start(&world, "claude", "c"), start(&world, "codex", "d"), start(&world, "gemini", "e")],
        [false, true, false]
    );

    hook(&world, "codex", "d", "UserPromptSubmit", json!({"prompt": "Go on with postgres://bob:hunter2@db/shop"}));
    let second = world.piecework(&["fresh", "--from", "codex"]).exits(0).stdout;
    for part in ["first words\nMake the totals right", "- No, never use floats", "Go on with postgres[redacted]db/shop"]
    {
        assert_has(&second, part);
    }
}

#[test]
fn fresh_reaches_a_new_conversation_of_the_same_agent() {
    let mut world = World::calc(&[]);
    log(&world, "a", "project", &"一个很长的目标。".repeat(9000));
    log(&world, "b", "project", "A later conversation");
    world.set("CLAUDECODE", "1");
    world.set("CLAUDE_CODE_SESSION_ID", "a");
    assert_eq!(world.piecework(&["fresh"]).exits(0).says("The next conversation of claude").stdout, "");
    let text = world.piecework(&["fresh", "--json"]).json["text"].take();
    assert!(text.as_str().is_some_and(|text| text.len() < 7500 && text.contains("一个很长的目标")));
    assert_eq!(
        [("codex", "x"), ("claude", "a"), ("claude", "c"), ("claude", "d")].map(|(lead, id)| start(&world, lead, id)),
        [false, false, true, false]
    );
}

#[test]
fn with_no_conversation_the_folder_still_tells_and_a_wrong_log_is_named() {
    let world = World::calc(&[]);
    world.put("calc.py", FIXED);
    world.piecework(&["handoff", "--to", "gemini"]).exits(0).says("No conversation was found").says("M calc.py");
    assert_eq!([start(&world, "codex", "x"), start(&world, "gemini", "y")], [false, true]);
    world.piecework(&["handoff", "--log", "calc.py"]).exits(2).says("not in a format");
}

#[test]
fn a_log_is_found_in_each_of_an_agent_s_folders() {
    let mut world = World::calc(&[]);
    log(&world, "a", "project", "Make the totals right");
    world.sh("mkdir -p ~/.config && mv ~/.claude ~/.config/claude");
    world.piecework(&["handoff"]).exits(0).says("Make the totals right");
    world.sh("mv ~/.config/claude ~/moved");
    world.set("CLAUDE_CONFIG_DIR", "~/moved");
    world.piecework(&["handoff"]).exits(0).says("Make the totals right");
}
