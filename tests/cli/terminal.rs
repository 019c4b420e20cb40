//! What a person sees: help, progress and receipts, on a narrow terminal too.

use serde_json::json;

use crate::support::*;

/// What a terminal of 80 columns is sent.
fn on_a_terminal(world: &World, kind: &str, arguments: &[&str]) -> String {
    let spawn = "import pty, sys; pty.spawn(['sh', '-c', 'stty cols 80 rows 24; exec \"$@\"', 'sh', *sys.argv[1:]])";
    let mut python = world.program("python3");
    python.env("TERM", kind).args(["-c", spawn, env!("CARGO_BIN_EXE_piecework")]).args(arguments);
    Ran::from(python.output().unwrap()).stdout
}

#[test]
fn the_live_line_has_the_stage_the_worker_the_tool_and_the_cost() {
    let world = World::new(&[]);
    world.server.play([bash("sleep 1"), say("Done.")]);
    let screen = on_a_terminal(&world, "xterm", &["run", "Wait"]);
    assert_has(&console::strip_ansi_codes(&screen), "attempt 1: lab:big · $0.0024 bash sleep 1");
}

#[test]
fn a_dumb_terminal_gets_the_stages_and_no_line_wider_than_it_is() {
    let world = World::calc(&[]);
    let task = "让加法函数返回两个数的和，而不是它们的差。".repeat(4);
    world.server.play([call("ask_user", json!({"question": task})), fix(), say("改好了。")]);
    let run = ["run", &task, "--check", CHECK];
    for arguments in [&run[..], &["resume", "last", "是"], &["jobs"], &["agents"], &["--help"], &["apply", "last"]] {
        let screen = on_a_terminal(&world, "dumb", arguments);
        assert!(!screen.contains('\x1b') && (arguments != run || screen.contains("… attempt 1")), "{screen}");
        let mut prose = screen.lines().filter(|line| !line.trim().starts_with('`'));
        assert_eq!(prose.find(|line| console::measure_text_width(line) > 80), None, "{screen}");
    }
}

#[test]
fn the_first_steps_lead_somewhere() {
    let world = World::bare(&[]);
    world.piecework(&[]).exits(2).says("Set up:\n  demo").says("Start with:");
    world.piecework(&["run", "fix", "the", "bug"]).exits(2).says("in quotes");
    world.piecework(&["run", "Fix", "--to", "dual"]).exits(2).says("--team dual");
    assert!(!world.piecework(&["init"]).exits(2).stderr.contains("internal"));

    let source = "[sources.own]\nkind = 'openai-chat'\nbase_url = 'URL'";
    world.configure(&format!("{source}\n[team]\nworkers = ['own:m', 'lab:big']"));
    world.piecework(&["agents", "--team", "dual"]).exits(0).says("config.toml").says("Judge: lab:big");
    let sources = world.piecework(&["agents", "--json"]).json;
    assert!(sources.as_array().unwrap().iter().any(|entry| entry["workers"] == json!(["own:m"])), "{sources}");
}

#[test]
fn completions_and_man_pages_have_the_public_commands() {
    let world = World::bare(&[]);
    let script = world.piecework(&["completions", "bash"]).exits(0).says("--may-change-tests").stdout;
    world.piecework(&["man", "man1"]).exits(0);
    assert_has(&world.read("man1/piecework-q-add.1"), r"\-\-may\-change\-tests");
    assert!(!script.contains("internal") && !world.read("man1/piecework.1").contains("internal"));
}
