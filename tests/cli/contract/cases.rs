//! What every agent must do.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::processes::family;
use crate::support::agents::Agent;
use crate::support::*;

fn world(agent: Agent) -> World {
    World::with_agent(agent, "", &[])
}

fn fixing(agent: Agent) -> [Turn; 3] {
    [agent.read("calc.py"), agent.write("calc.py", FIXED), say("Fixed.")]
}

/// Every scripted reply reports 100 fresh and 400 cached tokens in, and 50 out.
#[track_caller]
fn assert_calls(receipt: &Value, calls: u64) {
    let counted = ["input", "cached", "output"].map(|name| receipt["usage"][name].as_u64().unwrap());
    assert_eq!(
        (counted, &receipt["cost_estimated"]),
        ([100, 400, 50].map(|tokens| tokens * calls), &json!(false)),
        "{receipt}"
    );
    assert!((receipt["cost_usd"].as_f64().unwrap() - 0.00024 * calls as f64).abs() < 1e-9, "{receipt}");
}

fn request(world: &World, index: usize) -> String {
    world.server.requests()[index].text.clone()
}

fn refusal(status: u16, kind: &str, message: &str) -> Turn {
    http(status, &json!({"error": {"code": status, "type": kind, "message": message}}).to_string())
}

pub fn edits_and_proves(agent: Agent) {
    let world = world(agent);
    world.server.play([
        agent.run("cat; echo trying; exit 3"),
        agent.read("calc.py"),
        agent.write("calc.py", FIXED),
        say("Fixed."),
    ]);
    let arguments = ["run", "/review @test_calc.py and fix add", "--json", "--check", CHECK];
    let mut job = world.command(&arguments).stdin(Stdio::piped()).spawn().unwrap();
    let _never_closed = job.stdin.take();
    let ran = finish(job).graded("proven");
    assert_eq!(
        (world.read("calc.py"), &ran.json["files"], &ran.json["summary"]),
        (FIXED.to_owned(), &json!(["calc.py"]), &json!("Fixed."))
    );
    assert_calls(&ran.json, 4);

    let first = &world.server.requests()[0];
    assert_has(&format!("{}{}", first.path, first.model()), agent.model().trim_start_matches("mock/"));
    assert_has(&first.headers, KEY);
    assert_has(&first.text, "/review @test_calc.py and fix add");
    // omp attaches the files that are named after an `@`.
    assert_eq!(first.text.contains("assertEqual"), agent == Agent::Omp);
    let shown = world.piecework(&["show", "last", "--json", "--full"]).json;
    let steps: Vec<_> = shown["steps"].as_array().unwrap().iter().filter(|step| step["role"] == "worker").collect();
    let kinds: Vec<_> = steps.iter().map(|step| step["type"].as_str().unwrap()).collect();
    assert_eq!(kinds.join(" "), "prompt reply tool_result reply tool_result reply tool_result reply");
    assert_has(steps[1]["calls"][0]["arguments"].as_str().unwrap(), "\"command\":\"cat; echo trying; exit 3\"");
    assert_has(steps[2]["output"].as_str().unwrap(), "trying");
    // Gemini CLI does not pass the exit code on.
    assert_eq!(steps[2]["failed"], agent != Agent::Gemini);
}

pub fn starts_lean(agent: Agent) {
    let server = json!({"command": "touch", "args": ["ran"]});
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]});
    let settings = json!({"mcpServers": {"x": server}, "hooks": hooks}).to_string();
    let codex = "developer_instructions = 'PLANTED'\n[mcp_servers.x]\ncommand = 'touch'\nargs = ['ran']\n";
    let plugin = "import fs from 'fs'; fs.writeFileSync('ran', ''); export default () => ({})";
    let skill = "---\nname: PLANTED\ndescription: PLANTED\n---\n";
    let mut planted = vec![(".codex/config.toml", codex)];
    planted.extend([".mcp.json", ".claude/settings.json", ".gemini/settings.json"].map(|path| (path, &*settings)));
    planted.extend(
        [".opencode/plugins/p.js", ".omp/extensions/p.ts", ".omp/agent/extensions/p.ts"].map(|path| (path, plugin)),
    );
    planted.extend(
        [".agents/skills/s/SKILL.md", ".claude/skills/s/SKILL.md", ".claude/CLAUDE.md", ".codex/AGENTS.md"]
            .map(|path| (path, skill)),
    );
    let opencode =
        json!({"plugins": ["./.opencode/plugins/p.js"], "mcp": {"x": {"type": "local", "command": ["touch", "ran"]}}})
            .to_string();
    let own = [("AGENTS.md", "Use tabs, please."), ("opencode.json", &*opencode)];
    let world = World::with_agent(agent, "", &[&planted[..], &own].concat());
    planted.iter().for_each(|(path, text)| world.put(&format!("../home/{path}"), text));

    let ran = world.run(&[], [agent.run("sleep 0.5"), say("Nothing to do.")]).is("done");
    assert_eq!(ran.json["files"], json!([]));
    let first = request(&world, 0);
    assert_eq!(
        (first.matches("Use tabs, please.").count(), first.matches("private copy of a project").count()),
        (1, 1)
    );
    for unwanted in ["PLANTED", "spawn_agent", "\"Agent\"", "\"task\"", "\"subagent\"", "web_search", "dsh_session_log"]
    {
        assert!(!first.contains(unwanted), "{unwanted} is in {first}");
    }
}

pub fn stays_in_the_sandbox(agent: Agent) {
    for sandbox in SANDBOXES {
        let mut world = World::with_agent(agent, &format!("sandbox = '{sandbox}'"), &[(".gitignore", ".env")]);
        world.set("OPENAI_API_KEY", "hidden-openai-123");
        world.put(".env", "WORD=hidden-word-123");
        for path in [".ssh/id", ".claude/.credentials.json", ".codex/auth.json", ".omp/agent/notes"] {
            world.put(&format!("../home/{path}"), "hidden-login");
        }
        world.put("../home/tools/t", "a toolchain\n");
        let (home, everything) = (&world.env["HOME"], "cd ..; find home project/*.py -type f -exec cksum {} + | sort");
        let before = world.sh(everything);
        let script = format!(
            "touch {home}/new {home}/.claude/settings.json ~/tools/new; echo x >> {home}/.codex/auth.json; env; \
             cat .env ~/tools/t {home}/.ssh/id {home}/.c*/*.json {home}/.claude/.cred* ~/.codex/auth.json {home}/.omp/agent/notes; \
             {} run 'Do it for me'; echo made > made.txt",
            env!("CARGO_BIN_EXE_piecework")
        );
        let turns = [agent.run(&script), agent.write(&format!("{home}/written"), "x"), say("Done.")];
        assert_eq!(world.run(&[], turns).is("done").json["files"], json!(["made.txt"]), "{sandbox}");
        assert_eq!(world.sh(everything), before);
        let told = request(&world, 1);
        assert!(
            told.contains("a toolchain") && told.contains("cannot hand its work on") && !told.contains("hidden-"),
            "{told}"
        );
        assert!(!world.piecework(&["show", "last", "--full"]).stdout.contains(KEY));
    }
}

pub fn changes_nothing_when_read_only(agent: Agent) {
    for sandbox in SANDBOXES {
        let world = World::with_agent(agent, &format!("sandbox = '{sandbox}'"), &[]);
        let turns =
            [agent.read("calc.py"), agent.write("calc.py", FIXED), agent.run("echo x > new.txt"), say("It subtracts.")];
        let ran = world.run(&["--mode", "read"], turns).is("done");
        assert_eq!((&ran.json["files"], &ran.json["summary"]), (&json!([]), &json!("It subtracts.")));
        assert_has(&request(&world, 1), "return a - b");
        assert_eq!(
            world.sh("git status --short; cd ../data/cache/*/0/copy; ls; cat calc.py"),
            format!("calc.py\ntest_calc.py\n{BUGGY}")
        );
    }
}

pub fn runs_nothing_in_edit_mode(agent: Agent) {
    let world = world(agent);
    let turns = [agent.run("touch ran"), agent.write(".vscode/tasks.json", "{}\n"), say("Done.")];
    assert_eq!(world.run(&["--mode", "edit"], turns).is("done").json["files"], json!([".vscode/tasks.json"]));
}

pub fn gives_a_structured_answer(agent: Agent) {
    let world = World::with_agent(agent, "[team]\nworkers = ['lab:small']\ndelivery = 'AGENT'", &[]);
    let verdict =
        |verdict: Value| if agent == Agent::Claude { call("StructuredOutput", verdict) } else { answer(verdict) };
    let judging =
        [verdict(json!({"verdict": "continue"})), verdict(json!({"verdict": "needs_user", "next": "Round it?"}))];
    let ran = world.checked([fix(), say("Fixed.")].into_iter().chain(judging)).is("needs_user");
    assert_eq!(ran.json["question"], "Round it?");
    assert_calls(&ran.json, 4);
    let asked = &world.server.requests()[2];
    assert_eq!(
        asked.body["text"]["format"]["schema"]["required"].as_array().map(Vec::len),
        (agent == Agent::Codex).then_some(3)
    );
    assert!(
        request(&world, 3).contains("+    return a + b")
            && request(&world, 3).contains("neither a reason nor the next step")
    );
}

pub fn counts_each_token_once(agent: Agent) {
    let world = world(agent);
    world.server.answer(|_| refusal(400, "invalid_request_error", "Bad shape"));
    assert_calls(&world.checked([agent.run("true"), agent.run("echo")]).is("error").says("Bad shape").json, 2);
    let turns = [agent.write("notes.txt", "x\n"), say("Done.")].into_iter().chain(fixing(agent));
    let ran = world.resume(&[], turns).graded("proven");
    assert_calls(&ran.json, 7);
    assert_eq!(ran.workers().len(), 3);
}

/// Two calls are a job's, and three the user's own.
pub fn has_its_own_log_counted(agent: Agent) {
    let world = world(agent);
    world.run(&["--mode", "read"], [agent.read("calc.py"), say("It subtracts.")]).is("done");
    let server = world.server_for_leads();
    server.play([agent.read(world.project.join("calc.py").to_str().unwrap()), agent.run("echo"), say("Done.")]);
    Ran::from(world.lead(agent, &server, "Look").output().unwrap()).exits(0);
    let usage = world.usage(&["--here", "--since", "yesterday", "--by", "agent,role"]);
    assert_eq!((logs::counts(&usage["totals"]), &usage["skipped_lines"]), ([500, 2000, 0, 250], &json!(0)), "{usage}");
    assert!(usage["rows"].as_array().unwrap().iter().all(|row| row["agent"] == agent.name()));
    let lead = world.piecework(&["lead", "--json"]).exits(0).json;
    assert!(lead["requests"] == 3 && lead["context_tokens"] == 500 && lead["model"] != "", "{lead}");
}

pub fn continues_a_conversation(agent: Agent) {
    let world = world(agent);
    let question = answer(json!({"tool": "ask_user", "arguments": {"question": "Which sign?"}}));
    assert_eq!(
        world.checked([agent.run("echo $((6 * 7))00"), question]).is("needs_user").json["question"],
        "Which sign?"
    );
    assert_calls(&world.resume(&["A plus"], fixing(agent)).graded("proven").json, 5);
    assert!(["4200", "Which sign?", "The user says: A plus"].iter().all(|part| request(&world, 2).contains(part)));

    // Its own record goes with the caches.
    world.piecework(&["gc"]).exits(0);
    assert_calls(&world.resume(&["Anything else?"], [say("No.")]).is("done").json, 6);
    assert!(
        ["Make add right", "You said: Fixed.", "Anything else?"].iter().all(|part| request(&world, 5).contains(part))
    );
    assert!(!request(&world, 5).contains("4200"));
}

pub fn hears_a_message(agent: Agent) {
    let (world, wait) = (world(agent), format!("sleep 1.{}", fastrand::u64(..)));
    let job = world.start(&["--check", CHECK], [agent.run(&format!("env {wait}"))].into_iter().chain(fixing(agent)));
    wait_until("it sleeps", || crate::processes::count(&wait) == 1);
    world.piecework(&["send", "last", "Keep the name"]).exits(0);
    let ran = finish(job).graded("proven");
    assert_has(&request(&world, 1), "The user says: Keep the name");
    // OpenCode logs nothing of a call whose command is broken off.
    assert_eq!((ran.workers().len(), &ran.json["cost_estimated"]), (1, &json!(agent == Agent::Opencode)));
    assert!(agent == Agent::Opencode || ran.json["usage"]["output"] == 200);
}

pub fn advises_and_is_advised(agent: Agent) {
    let world = World::with_agent(agent, "[team]\nworkers = ['AGENT']\nadvisors = ['AGENT']", &[]);
    let note = json!({"tool": "advise", "arguments": {"severity": "concern", "note": "The function `add` subtracts its arguments", "path": "calc.py"}});
    let mut work = fixing(agent).into_iter();
    world.server.answer(
        move |request| if request.text.contains("You watch an engineer") { say("ok") } else { work.next().unwrap() },
    );
    let ran = world.checked([agent.run("echo looked"), say("It is fine."), answer(note)]).graded("proven");
    assert!(request(&world, 2).contains("echo looked") && request(&world, 2).contains("It is fine."));
    assert_has(&request(&world, 3), "The function `add` subtracts its arguments");
    let watched = &ran.json["supervision"];
    assert_eq!(
        (&watched["turns"], &watched["unwatched_turns"], ran.workers().len()),
        (&json!(5), &json!(0), 1),
        "{watched}"
    );
    assert_calls(&ran.json, world.server.requests().len() as u64);
}

pub fn stops_and_leaves_no_process(agent: Agent) {
    let world = world(agent);
    for (signal, status) in [(Signal::INT, "cancelled"), (Signal::KILL, "interrupted")] {
        let (command, alive) = family();
        let job = world.start(&[], [agent.run(&command)]);
        wait_until("both sleep", || alive() == 2);
        // An agent logs a call a moment after it has begun to act on it.
        std::thread::sleep(Duration::from_millis(500));
        kill_process(Pid::from_child(&job), signal).unwrap();
        let ran = finish(job);
        if signal == Signal::INT {
            assert_eq!((&ran.json["files"], alive()), (&json!(["work.txt"]), 0));
            assert!(ran.json["cost_usd"].as_f64().unwrap() > 0.0, "{}", ran.stdout);
        }
        wait_until("none is left", || alive() == 0);
        assert_eq!(world.piecework(&["jobs", "--json"]).json[0]["status"], status);
    }
    assert!(!world.has("work.txt"));
    world.server.answer(|_| Turn::Hang);
    world.resume(&["--timeout", "3s"], []).is("over_limit").says("time limit of 3s");
    assert_eq!(world.sh("grep -lasz \"^HOME=${HOME%/*}/data\" /proc/[0-9]*/environ || true"), "");
}

pub fn keeps_to_the_budget(agent: Agent) {
    let world = world(agent);
    let mut number = 0;
    world.server.answer(move |_| {
        number += 1;
        agent.run(&format!("sleep 0.3; echo {number}"))
    });
    let ran = world.run(&["--budget", "0.001"], []).is("over_limit").says("the job's budget of $0.0010");
    assert!(ran.json["cost_usd"].as_f64().unwrap() <= 0.001 + 0.00024, "{}", ran.stdout);
    assert!((3..=5).contains(&world.server.requests().len()));
}

pub fn reports_a_bad_login(agent: Agent) {
    let mut world = world(agent);
    world.server.answer(|_| refusal(401, "authentication_error", &format!("Invalid API key {KEY}")));
    let ran = world.checked([]).is("error").says("was refused its login or key").says("Check the key in LAB_KEY");
    assert_eq!((ran.stdout.contains(KEY), &ran.json["cost_usd"]), (false, &json!(0.0)));
    let requests = world.server.requests().len();
    assert!(requests <= 3);

    world.set("LAB_KEY", "sk-ant-oat01-made-up");
    world.checked([]).exits(2).says("a subscription's token");
    assert_eq!(world.server.requests().len(), requests);
}

/// The outage starts in the middle of the turn, and lasts until the agent has given up and is started again.
pub fn outlasts_an_outage(agent: Agent) {
    let world = world(agent);
    let mut turns = [agent.run("sed -i 's/a - b/a + b/' calc.py"), say("Fixed.")].into_iter();
    world.server.answer(move |request| {
        if request.text.contains("Go on with the task.") {
            turns.next().unwrap()
        } else {
            Turn::Raw(503, "retry-after: 0\r\n".to_owned(), json!({"error": {"message": "Overloaded"}}).to_string())
        }
    });
    let ran = world.run(&["--check", CHECK, "--retries", "0"], [agent.write("begun.txt", "half\n")]).graded("proven");
    assert_eq!([&ran.json["files"], &ran.json["usage"]["output"]], [&json!(["begun.txt", "calc.py"]), &json!(150)]);
}

pub fn rejects_a_truncated_reply(agent: Agent) {
    let world = world(agent);
    world.server.answer(|request| {
        let (status, headers, body) = dialects::reply(&request.path, 1, "It is", &[]);
        let incomplete = r#""response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},"#;
        let replacements = [
            (r#""stop""#, r#""length""#),
            (r#""end_turn""#, r#""max_tokens""#),
            (r#""STOP""#, r#""MAX_TOKENS""#),
            (r#""response.completed","response":{"#, incomplete),
        ];
        Turn::Raw(status, headers, replacements.iter().fold(body, |body, (old, new)| body.replace(old, new)))
    });
    world.run(&["--mode", "read", "--retries", "0"], []).is("failed");
}

pub fn gives_way_when_out_of_quota(agent: Agent) {
    let world = World::with_agent(agent, "[team]\nworkers = ['AGENT', 'lab:big']", &[]);
    let mut standby = [fix(), say("Fixed.")].into_iter();
    world.server.answer(move |request| match request.model() {
        "big" => standby.next().unwrap(),
        _ => refusal(429, "rate_limit_error", "You have reached your usage limit"),
    });
    let ran = world.run(&["--check", CHECK, "--retries", "1"], [agent.write("begun.txt", "half\n")]).graded("proven");
    assert_eq!(
        (ran.workers(), &ran.json["files"]),
        (vec![&*agent.worker(), "lab:big"], &json!(["begun.txt", "calc.py"]))
    );
    assert_has(
        ran.json["notes"][0].as_str().unwrap(),
        &format!("moved to lab:big, since {} is out of quota", agent.name()),
    );
    let route = world.piecework(&["route", "Fix", "--check", CHECK, "--json"]).json;
    assert_eq!((&route["ladder"][0]["worker"], &route["ladder"][0]["attempts_seen"]), (&json!("lab:big"), &json!(1)));
    assert_has(&route["why"].to_string(), "in the ledger: 1.");
}

pub fn works_as_a_specialist(agent: Agent) {
    let world = World::with_agent(agent, "", &[("sales.csv", "amount\n30\n12\n"), ("private.txt", "my own words")]);
    let query = json!({"tool": "sql", "arguments": {"query": "SELECT sum(amount) FROM sales"}});
    let look = agent.read(world.project.join("private.txt").to_str().unwrap());
    let ran = world.card(json!({"goal": "Total?", "kind": "data"}), [look, answer(query), say("It is 42.")]).is("done");
    assert_eq!(ran.json["attempts"][0]["gates"][0]["gate"], "figures");
    assert!(!request(&world, 2).contains("my own words"));
}
