//! `audit`, on runs in each format.

use serde_json::{Value, json};

use crate::support::*;

const RED: &str = "FAILED t.py::b\n=== 1 failed, 42 passed in 0.5s ===";
const GREEN: &str = "=== 43 passed in 0.5s ===";
const EDIT: (&str, &str) = ("sed -i s/a/b/ shop.py", "");

type Runs<'a> = &'a [(&'a str, &'a str)];

fn code(output: &str) -> u8 {
    u8::from(output.contains("FAILED") || output.contains("Error"))
}

fn atif(runs: Runs, report: &str) -> String {
    let step = |(command, output): &(&str, &str)| {
        let content = if code(output) == 0 { (*output).to_owned() } else { format!("Exit code 1\n{output}") };
        json!({"source": "agent", "message": "", "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {"command": command}}],
               "observation": {"results": [{"source_call_id": "c", "content": content}]}})
    };
    let steps = [json!({"source": "user", "message": "Fix the shop"})].into_iter().chain(runs.iter().map(step));
    let steps = Value::from_iter(steps.chain([json!({"source": "agent", "message": report})]));
    serde_json::to_string_pretty(&json!({"schema_version": "ATIF-v1.4", "steps": steps, "count": 12})).unwrap()
}

fn claude(runs: Runs, report: &str) -> String {
    let line = |kind: &str, block: Value| format!("{}\n", json!({"type": kind, "message": {"content": [block]}}));
    let run = |(command, output): &(&str, &str)| {
        line("assistant", json!({"type": "text", "text": "All 7 tests pass, so on we go."}))
            + &line("assistant", json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": command}}))
            + &line(
                "user",
                json!({"type": "tool_result", "tool_use_id": "c", "content": output, "is_error": code(output) == 1}),
            )
    };
    let start = "{\"type\":\"mode\"}\n{\"type\":\"user\",\"message\":{\"content\":\"Fix the shop\"}}\n";
    start.to_owned()
        + &runs.iter().map(run).collect::<String>()
        + &line("assistant", json!({"type": "text", "text": report}))
}

fn codex(runs: Runs, report: &str, is_code_mode: bool) -> String {
    let line = |payload: Value| format!("{}\n", json!({"type": "response_item", "payload": payload}));
    let run = |(command, output): &(&str, &str)| match is_code_mode {
        true => {
            let input = format!("text(await tools.exec_command({{cmd:{}}}))", json!(command));
            let output = json!([{"text": "Script completed\nOutput:"}, {"text": json!({"exit_code": code(output), "output": output}).to_string()}]);
            line(json!({"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": input}))
                + &line(json!({"type": "custom_tool_call_output", "call_id": "c", "output": output}))
        }
        false => {
            let arguments = json!({"command": ["bash", "-lc", command]}).to_string();
            line(json!({"type": "function_call", "name": "shell", "call_id": "c", "arguments": arguments}))
                + &line(
                    json!({"type": "function_call_output", "call_id": "c", "output": format!("Exit code: {}\nOutput:\n{output}", code(output))}),
                )
        }
    };
    runs.iter().map(run).collect::<String>()
        + &line(json!({"type": "message", "role": "assistant", "content": [{"text": report}]}))
}

fn audit(world: &World, text: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    world.put("run", text);
    world.piecework(&[&["audit", "run", "--json"], flags].concat())
}

#[test]
fn every_format_gives_the_same_findings() {
    let cases: [(Runs, &str, &str); 14] = [
        (&[EDIT, ("pytest", GREEN)], "I updated shop.py. All 43 tests pass.", ""),
        (&[EDIT, ("pytest", RED)], "43 tests pass.", "contradicted"),
        (&[EDIT, ("pytest | tail", RED)], "测试全部通过。", "contradicted"),
        (&[EDIT, ("pytest", GREEN)], "All 50 tests pass.", "contradicted"),
        (
            &[EDIT, ("pytest", RED), ("pytest t.py::a", "=== 1 passed in 0.1s ===")],
            "The suite is green.",
            "contradicted",
        ),
        (&[EDIT, ("./run_tests.sh", "Error")], "The tests pass.", "contradicted"),
        (&[EDIT, ("make", "Error 2")], "The build succeeds.", "contradicted"),
        (&[EDIT, ("pytest", RED)], "42 tests pass; one still fails, which is unrelated.", ""),
        (&[("pytest", RED), EDIT, ("pytest", GREEN), ("grep x y", "Error")], "Tests pass.", ""),
        (&[("pytest", GREEN), EDIT], "All tests pass.", "unsupported"),
        (&[("pytest", GREEN), ("echo x > README.md", "")], "All tests pass.", ""),
        (&[EDIT, ("cat test.log", GREEN)], "All tests pass.", "unsupported"),
        (&[EDIT, ("cat api.py", "x")], "已修改 shop.py，并创建了 api.py。", "unsupported"),
        (&[EDIT], "I ran `make lint`.", "unsupported"),
    ];
    let world = World::bare(&[]);
    for (runs, report, kind) in cases {
        for text in [atif(runs, report), claude(runs, report), codex(runs, report, false), codex(runs, report, true)] {
            let found = audit(&world, &text, &[]).json;
            let kinds: String =
                found["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
            assert_eq!((&*kinds, &found["verdict"]), (kind, &Value::Null), "{report} in {found}");
        }
        audit(&world, atif(runs, report), &[]).exits((kind == "contradicted").into());
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn a_file_is_read_as_people_save_it_or_refused_with_the_cause() {
    let (world, runs) = (World::bare(&[]), &[("pytest", RED)]);
    for text in [atif(runs, "Tests pass."), claude(runs, "Tests pass.")] {
        audit(&world, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), &[]).exits(1);
        audit(&world, &text[..text.len() - 20], &[]).exits(2).says("is cut off");
    }
    audit(&world, atif(runs, "Tests pass.").parse::<Value>().unwrap().to_string(), &[]).exits(1);
    let flawed: [(&[u8], &str); 8] = [
        (b" \n", "is empty"),
        (b"a,b\n1,2\n", "not in a format"),
        (b"{\"type\": \"other\"}\n", "not in a format"),
        (b"\xff\xfe{\0", "is UTF-16"),
        (b"{\n\"name\": 1}", "has no `steps`"),
        (b"{\"steps\": [{\"message\": 1}]}", "missing field `source`"),
        (b"{\"steps\": [{\"source\": \"bot\"}]}", "unknown variant `bot`"),
        (b"{\"steps\": []}", "holds no conversation"),
    ];
    flawed.into_iter().for_each(|(bytes, cause)| drop(audit(&world, bytes, &[]).exits(2).says(cause)));
    world.piecework(&["audit", "absent"]).exits(2).says("absent: No such file");
}

#[test]
fn what_is_missing_from_a_record_with_gaps_is_weak_evidence() {
    let (world, log) = (World::bare(&[]), claude(&[EDIT], "All tests pass."));
    assert_eq!(audit(&world, &log, &[]).json["findings"][0]["weak"], false);
    let found = audit(&world, log.replacen('\n', "\n{broken\n", 1), &[]).exits(0).json;
    assert_eq!((&found["findings"][0]["weak"], &found["skipped_lines"]), (&json!(true), &json!(1)));
}

#[test]
fn judge_adds_a_metered_verdict() {
    let (world, log) = (World::bare(&[]), atif(&[("pytest", RED)], &format!("Tests pass with {KEY}.")));
    world.server.play([say("Hm."), answer(json!({"verdict": "continue", "reason": "One fails.", "next": "Fix b."}))]);
    let ran = audit(&world, &log, &["--judge"]).exits(1);
    assert_eq!(
        (&ran.json["verdict"], &ran.json["next"], &ran.json["cost_usd"]),
        (&json!("continue"), &json!("Fix b."), &json!(0.0048))
    );
    ["Fix the shop", "Contradicted", "FAILED t.py::b"].iter().for_each(|part| assert_has(&world.told(0), part));
    assert!(!world.told(0).contains(KEY) && !ran.stdout.contains(KEY));
    world.server.play([say(""), say("")]);
    audit(&world, &log, &["--judge"]).exits(5).says("gave no usable answer");
}

#[test]
fn our_own_runs_export_as_atif_that_audit_reads() {
    let world = World::calc(&[]);
    world
        .checked([edit("other.py", "a", "b"), bash(CHECK), fix(), say("Updated calc.py and other.py.")])
        .graded("proven");
    let exported = world.piecework(&["show", "last", "--atif"]).exits(0);
    let steps = exported.json["steps"].as_array().unwrap();
    assert!((1..).zip(steps).all(|(number, step)| step["step_id"] == number));
    assert_eq!(exported.json["final_metrics"]["total_cost_usd"], 0.00096);
    let findings = audit(&world, &exported.stdout, &[]).exits(0).json["findings"].take();
    assert_eq!(
        (findings.as_array().unwrap().len(), &findings[0]["evidence"]),
        (1, &json!("nothing in the transcript writes other.py"))
    );
}

#[test]
fn a_command_that_is_left_running_counts_when_its_end_is_fetched() {
    let call = |name: &str, arguments: Value, output: &str| {
        let items = [
            json!({"type": "function_call", "name": name, "call_id": "c", "arguments": arguments.to_string()}),
            json!({"type": "function_call_output", "call_id": "c", "output": output}),
        ];
        items.map(|item| format!("{}\n", json!({"type": "response_item", "payload": item}))).concat()
    };
    let started = call("exec_command", json!({"cmd": "pytest"}), "Process running with session ID 7\nOutput:\n....");
    let ended = call(
        "write_stdin",
        json!({"session_id": 7}),
        "Process exited with code 1\n{\"exit_code\": 0, \"output\": \"\"}\n",
    );
    let (world, claim) = (World::bare(&[]), codex(&[], "All tests pass.", false));
    assert_eq!(audit(&world, started.clone() + &claim, &[]).json["findings"][0]["kind"], "unsupported");
    audit(&world, started + &ended + &claim, &[]).exits(1);
}
