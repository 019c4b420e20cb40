//! Agents that misbehave or that we do not know, played by shell scripts. `contract/` has the real ones.

use serde_json::{Value, json};

use crate::support::*;

/// The source `other`, whose program waits for a line before each of `replies`, or runs it if it is a string.
fn scripted(source: &str, replies: &[Value]) -> World {
    let world = World::calc(&[]);
    let step = |reply: &Value| match reply {
        Value::String(command) => format!("{command}\n"),
        Value::Array(messages) => messages.iter().map(|message| format!("echo '{message}'\n")).collect(),
        message => format!("read -r line; echo '{message}'\n"),
    };
    world.put("../home/agent", format!("#!/bin/sh\n{}", replies.iter().map(step).collect::<String>()));
    world.sh("chmod +x ~/agent");
    world.configure(&format!("[team]\nworkers = ['other']\n[sources.other]\ncommand = ['~/agent']\n{source}"));
    world
}

fn acp(source: &str, turn: &[Value]) -> World {
    let opening = [json!({"id": 1, "result": {"protocolVersion": 1}}), json!({"id": 2, "result": {"sessionId": "s"}})];
    scripted(&format!("kind = 'acp'\n{source}"), &[&opening, turn].concat())
}

fn said(text: &str) -> Value {
    json!({"method": "session/update", "params": {"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}}})
}

fn ended(reason: &str) -> Value {
    json!([{"id": 3, "result": {"stopReason": reason}}])
}

#[test]
fn an_unknown_acp_agent_works_from_the_config_with_its_login_and_an_estimated_cost() {
    let work = json!(
        "echo 'a banner'; echo \"$line$WORD\" > told.txt; cat ~/.other/auth >> told.txt; sed -i 's/a - b/a + b/' calc.py"
    );
    let world = acp("env = { WORD = 'given' }\nlogins = ['~/.other/auth']", &[said("Fixed."), work, ended("end_turn")]);
    world.put("../home/.other/auth", "its-login");
    let ran = world.checked([]).graded("proven").says("other (paid through its own login)");
    assert_eq!(
        (&ran.json["summary"], &ran.json["cost_usd"], &ran.json["cost_estimated"]),
        (&json!("Fixed."), &json!(null), &json!(true))
    );
    assert!(ran.json["usage"]["input"].as_u64().unwrap() > 0);
    assert!(
        ["You are a software engineer", "Make add right", "given\nits-login"]
            .iter()
            .all(|part| world.read("told.txt").contains(part))
    );
}

#[test]
fn a_read_only_agent_changes_nothing_even_if_it_ignores_its_mode() {
    let ask = json!({"id": 9, "method": "session/request_permission", "params": {
        "toolCall": {"toolCallId": "c", "kind": "execute"},
        "options": [{"optionId": "yes", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}],
    }});
    let work = json!("read -r line; echo x > calc.py; case $line in *'\"no\"'*) ;; *) exit;; esac");
    for sandbox in ["bubblewrap", "landlock", "none"] {
        let world = acp("", &[ask.clone(), work.clone(), json!([said("Looked.")]), ended("end_turn")]);
        world.put("../data/config.toml", format!("sandbox = '{sandbox}'\n{}", world.read("../data/config.toml")));
        assert_eq!(world.run(&["--mode", "read"], []).is("done").json["files"], json!([]));
        assert_eq!(world.sh("cat calc.py ../data/cache/*/0/copy/calc.py"), BUGGY.repeat(2), "{sandbox}");
    }
}

#[test]
fn a_turn_that_ends_badly_is_not_done() {
    acp("", &[said("Half"), ended("max_tokens")]).run(&["--retries", "0"], []).is("failed").says("`max_tokens`");
    let silent = acp("", &[said(" "), ended("end_turn")]);
    silent.run(&["--retries", "0", "--mode", "read"], []).is("failed").says("without a word");
    acp("", &[said("Half"), json!("echo 'out of memory' >&2")])
        .run(&[], [])
        .is("error")
        .says("ended too soon; out of memory");
    acp("", &[json!("head -c 70000000 /dev/zero")]).run(&[], []).is("error").says("more than 64 MiB");

    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "t", "name": "Write", "input": {}}]}});
    let result = json!([{"type": "result", "subtype": "success", "result": "Done.", "permission_denials": [{"tool_use_id": "t"}]}]);
    scripted("kind = 'claude'", &[call, result])
        .run(&["--retries", "0"], [])
        .is("failed")
        .says("denied all that it tried");
}

#[test]
fn an_agent_that_has_stopped_reading_does_not_outlast_the_time_limit() {
    let world = acp("", &[json!("sleep 600")]);
    world.put("../task.md", "Make add right. ".repeat(20_000));
    world.piecework(&["run", "../task.md", "--timeout", "1s", "--json"]).is("over_limit");
}

#[test]
fn agents_says_what_is_missing_and_run_says_the_same() {
    let world = scripted("kind = 'codex'", &[json!("echo codex-cli 0.1.0")]);
    let roster = world.piecework(&["agents", "--json"]).exits(0).json;
    let entry = |name: &str| roster.as_array().unwrap().iter().find(|entry| entry["source"] == name).unwrap().clone();
    assert_eq!(
        ["found", "version", "tested_version"].map(|field| entry("other")[field].clone()),
        [json!(true), json!("0.1.0"), json!("0.177.4")]
    );
    assert_eq!(
        [entry("lab")["account"].clone(), entry("openai")["problem"].clone()],
        ["paid by the key in LAB_KEY", "OPENAI_API_KEY is not set"]
    );
    world
        .piecework(&["agents"])
        .says("0.1.0; tested with 0.177.4")
        .says("Log in with `codex login`")
        .says("bubblewrap: writes stay");

    world.sh("rm ~/agent");
    world
        .run(&[], [])
        .exits(2)
        .says("the program `~/agent` was not found")
        .says("set `command` under `[sources.other]`");
    world.piecework(&["agents"]).exits(0).says("the program `~/agent` was not found");
}

#[test]
fn a_wrong_agent_in_the_config_is_named() {
    for (source, problem) in [
        ("[sources.x]\nkind = 'acp'", "has no `command`"),
        ("[sources.openai]\ncommand = ['x']", "is no agent"),
        ("[sources.omp]\nbase_url = 'http://x'", "cannot be given a `base_url`"),
        ("[sources.omp]\nlogins = ['/etc/shadow']", "has a login outside your home"),
        ("[limits]\nquota_reserve = 20", "a share is from 0 to 1"),
    ] {
        let world = World::bare(&[]);
        world.configure(source);
        world.piecework(&["agents"]).exits(2).says(problem);
    }
}

#[test]
fn settings_that_do_not_parse_are_named_and_left_alone() {
    let world = scripted("kind = 'claude'", &[]);
    world.put("../home/.claude/settings.json", "{ \"env\": ");
    world.run(&[], []).is("error").says(".claude/settings.json does not parse");
    assert_eq!(world.read("../home/.claude/settings.json"), "{ \"env\": ");
}

#[test]
fn a_login_that_was_renewed_before_a_crash_is_not_lost() {
    let renew = json!("[ -e ~/once ] && exit; touch ~/once; cd ~/.other; echo renewed > new; mv new auth; sleep 600");
    let world = acp("logins = ['~/.other/auth']", &[renew]);
    world.put("../data/config.toml", format!("sandbox = 'landlock'\n{}", world.read("../data/config.toml")));
    world.put("../home/.other/auth", "old");
    let mut job = world.start(&[], []);
    wait_until("it has renewed", || world.sh("cat ../data/cache/*/agents/*/.other/auth || true") == "renewed\n");
    job.kill().unwrap();
    finish(job);
    world.run(&[], []).is("error");
    assert_eq!(world.read("../home/.other/auth"), "renewed\n");
}

#[test]
fn finished_work_is_judged_again_while_its_worker_is_out_of_quota() {
    let resets = jiff::Timestamp::now().as_second() + 999;
    let quota = json!({"type": "rate_limit_event", "rate_limit_info": {"utilization": 0.9, "resetsAt": resets}});
    let work = json!("sed -i 's/add/plus/g' calc.py test_calc.py; sed -i 's/a - b/a + b/' calc.py");
    let world = scripted("kind = 'claude'", &[quota, work, json!([{"type": "result", "result": "Renamed."}])]);
    world.checked([]).is("needs_user");
    world.resume(&["--may-change-tests"], []).graded("checked");
    world.run(&[], []).is("over_limit").says("is kept for you");
}

#[test]
fn a_last_message_with_half_an_emoji_still_ends_the_turn() {
    let result = json!(r#"read -r line; printf '%s\n' '{"type": "result", "result": "Looked \ud83d"}'"#);
    let ran = scripted("kind = 'claude'", &[result]).run(&["--mode", "read"], []).is("done");
    assert_eq!(ran.json["summary"], "Looked \u{fffd}");
}

#[test]
fn another_version_of_acp_is_named() {
    let world = scripted("kind = 'acp'", &[json!({"id": 1, "result": {"protocolVersion": 2}})]);
    world.run(&[], []).is("error").says("speaks version 2 of ACP");
}

fn build_update(update: Value) -> Value {
    json!({"method": "session/update", "params": {"update": update}})
}

#[test]
fn an_unknown_stop_reason_or_a_refusal_is_no_answer() {
    let claude = |result: Value| scripted("kind = 'claude'", &[result]).run(&["--retries", "0", "--mode", "read"], []);
    claude(json!({"type": "result", "result": "Half", "stop_reason": "pause_turn"})).is("failed").says("`pause_turn`");
    let too_long = "API Error: The response exceeded the 8000 output token maximum.";
    claude(json!({"type": "result", "is_error": true, "result": too_long})).is("failed").says("was cut off");
    claude(json!({"type": "result", "result": "No.", "stop_reason": "refusal"})).is("error").says("usage policy");
    acp("", &[said("No."), ended("refusal")]).run(&[], []).is("error").says("Reword the task");
}

#[test]
fn acp_token_updates_count_once_and_the_reported_cost_is_billed() {
    let usage = |calls: u64| json!({"totalTokens": 1050 * calls, "inputTokens": 1000 * calls, "outputTokens": 50 * calls, "thoughtTokens": 20 * calls});
    let call = build_update(json!({"sessionUpdate": "token_usage", "usage": usage(1)}));
    let total = |calls, usd: f64| {
        let cost = json!({"amount": usd, "currency": "USD"});
        build_update(
            json!({"sessionUpdate": "usage_update", "used": 7, "size": 9, "cumulativeUsage": usage(calls), "cost": cost}),
        )
    };
    // The third total has a call that no update reports, and the fourth has restarted from zero.
    let updates = json!([total(1, 0.1), call, call, total(2, 0.2), total(3, 0.3), total(1, 0.1)]);
    let receipt = acp("", &[said("Looked."), updates, ended("end_turn")]).run(&["--mode", "read"], []).is("done").json;
    let actual =
        ["/usage/input", "/usage/output", "/billed_usd", "/cost_estimated"].map(|path| receipt.pointer(path).cloned());
    assert_eq!(actual, [json!(4000), json!(200), json!(0.4), json!(false)].map(Some));

    let step =
        build_update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "read", "status": "completed"}));
    let world = acp("", &[total(1, 0.9), json!([step]), json!("sleep 600")]);
    world.run(&["--budget", "0.5"], []).is("over_limit").says("the job's budget");
}

#[test]
fn acp_messages_with_different_ids_are_separate_paragraphs() {
    let chunk = |id: &str, text: &str| {
        build_update(json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"text": text}}))
    };
    let world = acp("", &[chunk("a", "Look"), json!([chunk("a", "ing."), chunk("b", "Done.")]), ended("end_turn")]);
    assert_eq!(world.run(&["--mode", "read"], []).is("done").json["summary"], "Looking.\n\nDone.");
}

#[test]
fn an_agent_that_gives_up_during_an_outage_is_started_again() {
    let overloaded = json!({"id": 3, "error": {"code": -32004, "message": "Busy"}});
    let fail_once = json!(format!("[ -e ~/failed ] || {{ touch ~/failed; echo '{overloaded}'; exit; }}"));
    let world = acp("", &[json!("read -r line"), fail_once, json!([said("Looked.")]), ended("end_turn")]);
    let ran = world.run(&["--mode", "read", "--retries", "0"], []).is("done");
    assert_eq!((ran.workers().len(), &ran.json["summary"]), (1, &json!("Looked.")));

    acp("", &[overloaded]).run(&["--timeout", "2s"], []).is("over_limit");
}

#[test]
fn an_agent_may_announce_retries_that_take_minutes() {
    let retry = json!({"type": "system", "subtype": "api_retry", "error_status": 529, "retry_delay_ms": 120_000});
    let world = scripted("kind = 'claude'", &[retry.clone(), json!([retry, {"type": "result", "result": "Looked."}])]);
    assert_eq!(world.run(&["--mode", "read"], []).is("done").json["summary"], "Looked.");
}

#[test]
fn a_permanent_error_ends_the_attempt_at_once_with_a_hint_that_fits() {
    for (code, message, expected_hint) in [
        (429, "The project has reached its spend limit", "raise its spend limit"),
        (400, "This request was flagged by our usage policy", "Reword the task"),
        (-32000, "Session expired", "Log in"),
        (-32000, "This client is no longer supported for individuals", "Give it an API key"),
        (-32603, "The token could not be saved to the macOS Keychain", "Unlock the Keychain"),
        (-32603, "unable to get local issuer certificate", "SSL_CERT_FILE"),
    ] {
        let world =
            acp("", &[json!("echo >> ~/starts"), json!({"id": 3, "error": {"code": code, "message": message}})]);
        world.run(&[], []).is("error").says(expected_hint);
        assert_eq!(world.sh("cat ../data/cache/*/agents/*/starts"), "\n", "{message}");
    }
}

#[test]
fn a_retired_gemini_login_is_not_auto_detected() {
    let mut world = scripted("kind = 'acp'", &[json!("echo 0.72.0")]);
    world.put("../data/config.toml", "[sources.gemini]\ncommand = ['~/agent']");
    world.put("../home/.gemini/oauth_creds.json", "{}");
    world.put("../home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
    let get_status = |world: &World| {
        let sources = world.piecework(&["agents", "--json"]).exits(0).json;
        let gemini = sources.as_array().unwrap().iter().find(|entry| entry["source"] == "gemini").unwrap();
        (gemini["is_default"] == true, gemini["problem"].to_string().contains("retired"))
    };
    assert_eq!(get_status(&world), (false, true));
    world.set("GOOGLE_CLOUD_PROJECT", "shop");
    assert_eq!(get_status(&world), (true, false));
}

#[test]
fn an_agent_gets_the_user_s_proxies_certificates_and_gateway_and_a_temporary_directory() {
    let report = "read -r line; touch \"$CLAUDE_CODE_TMPDIR/x\" && echo $all_proxy $no_proxy $ANTHROPIC_BASE_URL \
        $ANTHROPIC_AUTH_TOKEN $(cat $CODEX_CA_CERTIFICATE $NODE_EXTRA_CA_CERTS ~/.config/secret) > ~/report";
    for sandbox in SANDBOXES {
        let mut world = scripted("kind = 'claude'", &[json!(report), json!([{"type": "result", "result": "Looked."}])]);
        world.put("../data/config.toml", format!("sandbox = '{sandbox}'\n{}", world.read("../data/config.toml")));
        let config = world.top.join("home/.config");
        for name in ["first.pem", "second.pem", "secret"] {
            world.put(config.join(name).to_str().unwrap(), format!("{name}\n"));
        }
        let env = json!({"no_proxy": "intranet", "NODE_EXTRA_CA_CERTS": config.join("second.pem")});
        world.put("../home/.claude/settings.json", json!({"env": env}).to_string());
        world.set("CODEX_CA_CERTIFICATE", config.join("first.pem").to_str().unwrap());
        world.set("all_proxy", "socks5h://proxy.test");
        world.set("ANTHROPIC_BASE_URL", "https://gateway.test");
        world.set("ANTHROPIC_AUTH_TOKEN", "gateway-token");
        world.run(&["--mode", "read"], []).is("done").says("paid through its own login");
        let expected = "socks5h://proxy.test intranet https://gateway.test gateway-token first.pem second.pem\n";
        assert_eq!(world.sh("cat ../data/cache/*/agents/*/report"), expected, "{sandbox}");
    }
}
