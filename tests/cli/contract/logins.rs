//! Subscriptions: whose login is used, what it costs, and what is left of it.

use std::sync::LazyLock;

use serde_json::json;

use crate::support::agents::Agent;
use crate::support::*;

const TOKEN: &str = "sk-ant-oat01-made-up";
/// When every window ends. Claude Code does not believe a time that is far off.
static RESET: LazyLock<jiff::Timestamp> =
    LazyLock::new(|| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(3));

/// Claude Code and Codex, each logged in, and an exported key that neither may get.
fn subscriber(extra: &str) -> World {
    let mut world = World::calc(&[]);
    world.install_agents();
    let claude = json!({"accessToken": TOKEN, "expiresAt": RESET.as_millisecond(), "scopes": ["user:inference"], "subscriptionType": "max"});
    world.put("../home/.claude/.credentials.json", json!({"claudeAiOauth": claude}).to_string());
    // The claims are {"email":"u@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"pro"}}.
    let claims = "eyJlbWFpbCI6InVAZXhhbXBsZS5jb20iLCJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9wbGFuX3R5cGUiOiJwcm8ifX0";
    let tokens =
        json!({"id_token": format!("e30.{claims}.c2ln"), "access_token": "made-up-login", "refresh_token": "r"});
    world
        .put("../home/.codex/auth.json", json!({"tokens": tokens, "last_refresh": jiff::Timestamp::now()}).to_string());
    world.set("ANTHROPIC_API_KEY", "exported-key-123");
    world.set("OPENAI_API_KEY", "exported-key-456");
    world.set("TZ", "UTC");
    let sources = "[sources.claude]\nbase_url = 'URL'\n[sources.codex]\nbase_url = 'URL/v1'";
    world.put("../data/config.toml", format!("{extra}\n{sources}").replace("URL", &world.server.url));
    world
}

fn fixing(agent: Agent) -> [Turn; 2] {
    [agent.run("sed -i 's/a - b/a + b/' calc.py"), say("Fixed.")]
}

fn claude_used(share: f64, status: &str) -> String {
    let reset = RESET.as_second();
    let lines = [
        format!("status: {status}"),
        format!("reset: {reset}"),
        "representative-claim: five_hour".to_owned(),
        format!("5h-utilization: {share}"),
        format!("5h-reset: {reset}"),
    ];
    lines.map(|line| format!("anthropic-ratelimit-unified-{line}\r\n")).concat()
}

fn resets() -> String {
    format!("resets at {} UTC", RESET.strftime("%Y-%m-%d %H:%M"))
}

fn codex_used(percent: u32) -> String {
    let reset = RESET.as_second();
    format!(
        "x-codex-primary-used-percent: {percent}\r\nx-codex-primary-window-minutes: 300\r\nx-codex-primary-reset-at: {reset}\r\n"
    )
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_subscription_is_used_before_any_key_shown_at_api_prices_and_billed_nothing() {
    for sandbox in SANDBOXES {
        for (agent, login, effort) in
            [(Agent::Claude, TOKEN, "/output_config/effort"), (Agent::Codex, "made-up-login", "/reasoning/effort")]
        {
            let world = subscriber(&format!("sandbox = '{sandbox}'\n[projects.'/']\nenv = ['ANTHROPIC_API_KEY']"));
            world.put(
                "../home/.claude/settings.json",
                json!({"env": {"GH_TOKEN": "exported-key-789", "CLAUDE_CODE_USE_BEDROCK": "0"}}).to_string(),
            );
            let flags = ["--check", CHECK, "--budget", "0", "--to", &format!("{}:high", agent.worker())];
            let ran = world
                .run(&flags, [agent.run("env")].into_iter().chain(fixing(agent)))
                .graded("proven")
                .says("(on your subscription)");
            let money = ["cost_usd", "billed_usd", "subscription"].map(|name| ran.json[name].clone());
            assert_eq!(money, [json!(0.000117), json!(0.0), json!(true)]);
            for request in world.server.requests() {
                assert!(
                    request.headers.contains(login)
                        && !format!("{}{}", request.headers, request.text).contains("exported-key")
                );
                assert_eq!(request.body.pointer(effort), Some(&json!("high")));
            }
            world.piecework(&["show", "last"]).says("at API prices, all on a subscription");
        }
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_login_that_is_an_api_key_is_billed_and_never_used_unasked() {
    let world = subscriber("");
    world.put("../home/.codex/auth.json", json!({"OPENAI_API_KEY": KEY}).to_string());
    let ran =
        world.run(&["--mode", "read"], [say("It adds."), call("StructuredOutput", json!({"verdict": "complete"}))]);
    ran.is("done").says("codex is logged in to a metered account");
    world.run(&["--to", "codex", "--budget", "0"], []).is("over_limit").says("paid through its own login");
    assert_eq!(world.models(), ["claude-opus-5-6"; 2]);
    assert!(!world.piecework(&["route", "Fix"]).exits(0).stdout.contains("codex"));
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn with_no_config_both_subscriptions_make_one_ladder_and_the_reserve_is_left_for_the_user() {
    let world = subscriber("");
    world.server.add_headers(&(claude_used(0.85, "allowed") + &codex_used(42)));
    world.run(&["--check", CHECK, "--to", "claude"], fixing(Agent::Claude)).graded("proven");
    world.put("calc.py", BUGGY);
    world.server.add_headers(&codex_used(100));
    let ran = world.checked([0, 1, 2].map(|_| Agent::Codex.run("sleep 0.2; date >> log.txt"))).is("over_limit");
    assert_eq!((ran.workers(), &ran.json["files"]), (vec!["codex:gpt-6-luna:medium"], &json!(["log.txt"])));
    ran.says(
        "Workers: claude:haiku, codex:gpt-6-luna:medium, claude:sonnet, codex:gpt-6.2-sol:medium, claude:opus:high, ",
    )
    .says(&format!("claude's quota is kept for you: the 5-hour window is 85% used, and {}", resets()))
    .says("codex is out of quota: the 5-hour window is 100% used");

    let requests = world.server.requests().len();
    world.checked([]).is("over_limit").says(&resets());
    assert_eq!(world.server.requests().len(), requests);
    world
        .piecework(&["agents"])
        .exits(0)
        .says("Quota    the 5-hour window is 85% used")
        .says("lower `limits.quota_reserve`");
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_rejection_moves_the_work_at_once_and_costs_no_retry() {
    let world = subscriber("");
    let rejection =
        Turn::Raw(429, claude_used(1.0, "rejected"), json!({"error": {"type": "rate_limit_error"}}).to_string());
    let ran = world.run(&["--retries", "0", "--mode", "read", "--to", "claude"], [rejection]).is("over_limit");
    ran.says(&format!("claude is out of quota: the 5-hour window is 100% used, and {}", resets()));

    let world = subscriber("[team]\nworkers = ['claude:haiku', 'codex:gpt-6-luna']");
    let rejection = Turn::Raw(429, codex_used(100), json!({"error": {"type": "usage_limit_reached"}}).to_string());
    let ran = world.run(&["--retries", "0", "--mode", "read"], [rejection, say("It subtracts.")]).is("done");
    assert_eq!(ran.workers(), ["codex:gpt-6-luna", "claude:haiku"]);
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_long_attempt_is_stopped_soon_after_it_reaches_the_reserve() {
    let (world, mut number) = (subscriber("[limits]\nquota_reserve = 0.5"), 0);
    world.server.add_headers(&claude_used(0.6, "allowed"));
    world.server.answer(move |_| {
        number += 1;
        Agent::Claude.run(&format!("sleep 0.1; echo {number}"))
    });
    world.run(&["--to", "claude:haiku"], []).is("over_limit").says("is kept for you");
    assert!((9..=10).contains(&world.server.requests().len()));
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_judge_that_is_out_of_quota_is_replaced_in_a_made_up_team() {
    let world = subscriber("");
    let rejection = Turn::Raw(429, codex_used(100), json!({"error": {"type": "usage_limit_reached"}}).to_string());
    let verdict = call("StructuredOutput", json!({"verdict": "complete"}));
    let ran = world.run(&["--mode", "read"], [say("It subtracts."), rejection, verdict]).graded("reviewed");
    assert_has(&ran.json["attempts"].to_string(), "claude:opus:high: complete");
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn the_second_opinion_is_from_the_other_vendor_and_both_discuss() {
    let mut world = subscriber("");
    world.set("CODEX_THREAD_ID", "1");
    world.server.play([say("Add them.")]);
    assert_eq!(world.piecework(&["ask", "Is add right?"]).exits(0).stdout, "Add them.\n");
    assert_eq!(world.models(), ["claude-opus-5-6"]);

    let conclusion = json!({"agree": ["It subtracts"], "differ": [], "recommendation": "Fix it"});
    world.server.play([say("Fix it."), say("Fix it."), say("UNCHANGED"), say("UNCHANGED"), answer(conclusion)]);
    let ran = world.piecework(&["discuss", "Fix add?", "--json"]).is("done");
    assert_eq!(
        (ran.workers(), &ran.json["usage"]["output"]),
        (vec!["claude:opus:high", "codex:gpt-6.3-astra:high"], &json!(250))
    );

    world.put("../log.jsonl", json!({"type": "assistant", "message": {"content": "All done."}}).to_string());
    world.server.play([complete()]);
    assert_has(&world.piecework(&["audit", "../log.jsonl", "--judge", "--json"]).exits(0).stdout, "It is all there.");
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn an_agent_that_is_not_logged_in_says_so_and_no_key_takes_its_place() {
    let world = subscriber("");
    world.sh("rm ~/.claude/.credentials.json ~/.codex/auth.json ../data/config.toml");
    for (name, command) in
        [("claude", "claude auth login"), ("codex", "codex login"), ("gemini", "gemini"), ("dsh", "dsh web")]
    {
        world.run(&["--to", name, "--check", CHECK], []).is("error").says(&format!("Log in with `{command}`"));
    }
    world.piecework(&["agents"]).says("Problem  no login was found");
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_preset_gives_claude_code_the_other_provider_s_key_and_never_the_login() {
    let mut world = subscriber(
        // The built-in price depends on the hour.
        "[sources.claude-deepseek]\nbase_url = 'URL/anthropic'\n\
         [models.'deepseek:deepseek-flash']\nprice = { input = 0.3, cached = 0.006, output = 1.2 }",
    );
    world.set("DEEPSEEK_API_KEY", KEY);
    world.set("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    world.put("../home/.claude/settings.json", json!({"env": {"ANTHROPIC_AUTH_TOKEN": TOKEN}}).to_string());
    let turns =
        [Agent::Claude.run("env; cat ~/.claude/.cred* ~/.claude/*.json")].into_iter().chain(fixing(Agent::Claude));
    let ran = world
        .run(&["--to", "claude-deepseek", "--check", CHECK], turns)
        .graded("proven")
        .says("paid by the key in DEEPSEEK_API_KEY");
    assert_eq!((&ran.json["billed_usd"], &ran.json["subscription"]), (&json!(0.0002772), &json!(false)));
    for request in world.server.requests() {
        assert!(request.path.starts_with("/anthropic/v1/messages") && request.model() == "deepseek-flash");
        assert!(request.headers.contains(&format!("bearer {KEY}")) && !request.text.contains(TOKEN));
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_login_that_the_agent_renews_reaches_the_user() {
    for sandbox in SANDBOXES {
        let world = subscriber(&format!("sandbox = '{sandbox}'"));
        // As Claude Code does it: by a new file, or in place where that fails.
        let renew = "cd ~/.claude; echo renewed > new; mv new .credentials.json || cat new > .credentials.json";
        world.run(
            &["--to", "claude:haiku", "--check", CHECK],
            [Agent::Claude.run(&format!("sed -i 's/a - b/a + b/' calc.py; {renew}")), say("Fixed.")],
        );
        assert_eq!(world.read("../home/.claude/.credentials.json"), "renewed\n", "{sandbox}");
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_message_that_meets_a_request_in_flight_loses_neither_its_reply_nor_its_tokens() {
    for agent in [Agent::Claude, Agent::Codex] {
        let world = World::with_agent(agent, "", &[]);
        let send = format!("{} send last 'And why?'; sleep 1", env!("CARGO_BIN_EXE_piecework"));
        let ran = world
            .run(&["--mode", "read"], [world.user_runs(&send, say("It is wrong.")), say("It subtracts.")])
            .is("done");
        assert_eq!(
            (&ran.json["summary"], &ran.json["usage"]["output"]),
            (&json!("It is wrong.\n\nIt subtracts."), &json!(100))
        );
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn two_first_jobs_share_a_new_home() {
    let world = World::with_agent(Agent::Opencode, "", &[]);
    let jobs = [0, 1].map(|_| world.start(&["--mode", "read"], [say("It subtracts.")]));
    assert_eq!(jobs.map(|job| finish(job).is("done").json["usage"]["output"].clone()), [50, 50]);
}

/// For each agent, response headers that say that paid credits cover the call.
fn build_credit_headers() -> [(Agent, String); 3] {
    let overage = "anthropic-ratelimit-unified-overage-status: allowed\r\n";
    let in_use = "anthropic-ratelimit-unified-overage-in-use: true\r\n";
    [
        (Agent::Claude, claude_used(1.0, "rejected") + overage),
        (Agent::Claude, claude_used(0.1, "allowed") + overage + in_use),
        (Agent::Codex, codex_used(100) + "x-codex-credits-has-credits: true\r\nx-codex-credits-unlimited: false\r\n"),
    ]
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn paid_credits_are_billed_and_held_to_the_budget() {
    for (agent, headers) in build_credit_headers() {
        let world = subscriber("");
        world.server.add_headers(&headers);
        let worker = agent.worker();
        let ran = world.run(&["--check", CHECK, "--to", &worker], fixing(agent)).graded("proven").says("paid credits");
        assert_eq!(
            [&ran.json["billed_usd"], &ran.json["subscription"]],
            [&json!(0.000078), &json!(false)],
            "{headers}"
        );
        let turns = [0, 1].map(|_| agent.run("sleep 3"));
        world.run(&["--to", &worker, "--budget", "0"], turns).is("over_limit").says("the job's budget");
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn an_auto_detected_team_does_not_start_on_paid_credits() {
    for (agent, headers) in build_credit_headers() {
        let world = subscriber("");
        world.sh(if agent == Agent::Claude { "rm ~/.codex/auth.json" } else { "rm ~/.claude/.credentials.json" });
        world.server.add_headers(&headers);
        let ran = world.checked([0, 1].map(|_| agent.run("sleep 3"))).is("over_limit").says("is on paid credits");
        assert!(ran.json["billed_usd"].as_f64().unwrap() > 0.0);
        let request_count = world.server.requests().len();
        world.checked([]).is("over_limit").says(&format!("--to {}", agent.name()));
        assert_eq!(world.server.requests().len(), request_count);
    }
}

#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_key_goes_to_the_gateway_that_the_environment_names() {
    for (agent, url_variable, key_variable, path) in [
        (Agent::Claude, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ""),
        (Agent::Codex, "OPENAI_BASE_URL", "OPENAI_API_KEY", "/v1"),
        (Agent::Gemini, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", ""),
        (Agent::Dsh, "DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY", ""),
    ] {
        let mut world = World::calc(&[]);
        world.install_agents();
        world.configure(&format!("[sources.{}]\nkey_env = '{key_variable}'", agent.name()));
        world.set(url_variable, &format!("{}{path}", world.server.url));
        world.set(key_variable, KEY);
        world.run(&["--mode", "read", "--to", &agent.worker()], [say("It subtracts.")]).is("done");
        assert_has(&world.server.requests()[0].headers, KEY);
    }
}
