//! `usage`: each call once, from our ledger and from the agents' logs.

use serde_json::{Value, json};

use crate::support::logs::*;
use crate::support::*;

const AT: &str = "2026-03-01T23:30:00Z";

fn world(log: &[Value]) -> World {
    World::bare(&[(CLAUDE_LOG, &lines(log))])
}

fn column<'a>(usage: &'a Value, name: &str) -> Vec<&'a Value> {
    usage["rows"].as_array().unwrap().iter().map(|row| &row[name]).collect()
}

#[test]
fn the_rows_of_one_message_and_its_copies_are_one_call() {
    let rows = [9, 9, 159].map(|output| words("m", AT, [10, 20, 30, output]));
    let world = world(&rows);
    let request = |id: &str| set(words("n", AT, [1, 0, 0, 1]), "/requestId", id);
    let aside = set(request("aside"), "/isSidechain", true);
    world.put(
        "../home/.claude/projects/p/fork.jsonl",
        lines(&[set(rows[0].clone(), "/sessionId", "fork"), aside, request("a"), request("b")]),
    );
    let usage = world.usage(&["--by", "role"]);
    assert_eq!((counts(&usage["totals"]), &usage["totals"]["calls"]), ([12, 20, 30, 161], &json!(3)));
    assert_eq!(column(&usage, "role"), ["lead"]);
}

#[test]
fn each_call_counts_where_a_gateway_repeats_one_message_id() {
    let call = |second: u32, tokens| words("same", &format!("2026-03-01T10:00:{second:02}Z"), tokens);
    let session =
        [call(0, [100, 0, 0, 5]), call(1, [100, 0, 0, 10]), call(2, [20, 100, 0, 10]), call(3, [30, 120, 0, 10])];
    let world = world(&session);
    world.put("../home/.claude/projects/p/fork.jsonl", lines(&session.map(|line| set(line, "/sessionId", "fork"))));
    world.put("../home/.claude/projects/p/other.jsonl", lines(&[set(call(9, [100, 0, 0, 10]), "/sessionId", "other")]));
    let subagent = |request| set(set(call(5, [1, 0, 0, 1]), "/isSidechain", true), "/requestRef", request);
    world.put("../home/.claude/projects/p/s/subagents/a.jsonl", lines(&["a", "a", "b"].map(subagent)));
    let record = |total: u64| {
        let usage = json!({"input_tokens": 1000});
        codex(
            AT,
            "token_usage_record",
            json!({"thread_id": "t", "response_id": "same", "usage": usage, "thread_token_usage": {"input_tokens": total}}),
        )
    };
    world.put("../home/.codex/sessions/t.jsonl", lines(&[1000, 2000, 2000].map(record)));
    let totals = &world.usage(&[])["totals"];
    assert_eq!((counts(totals), &totals["calls"]), ([2252, 220, 0, 42], &json!(8)));
}

#[test]
fn a_provisional_line_with_an_estimated_prompt_is_no_second_call() {
    let id = "chatcmpl-8f3a1c9e7b2d4f60";
    let usage = world(&[words(id, AT, [900, 0, 0, 0]), words(id, AT, [20, 800, 0, 50])]).usage(&[]);
    assert_eq!(counts(&usage["totals"]), [20, 800, 0, 50]);
}

#[test]
fn an_upgraded_ledger_parses_its_logs_again_and_keeps_the_calls_that_they_have_lost() {
    let world = world(&[words("lost", AT, [0, 0, 0, 1]), words("same", AT, [5, 0, 0, 10])]);
    world.usage(&[]);
    let downgrade = "DROP TABLE credits; ALTER TABLE logs DROP COLUMN is_stale; PRAGMA user_version = 9";
    rusqlite::Connection::open(world.data.join("ledger.db")).unwrap().execute_batch(downgrade).unwrap();
    // The stored call with this id stands for the largest of those that the file has.
    world.put(CLAUDE_LOG, lines(&[words("same", AT, [1, 0, 0, 100]), words("same", AT, [2, 0, 0, 1000])]));
    for _ in 0..2 {
        assert_eq!(counts(&world.usage(&[])["totals"]), [3, 0, 0, 1101]);
    }
}

#[test]
fn the_context_is_the_last_pass_of_a_request_and_every_pass_is_counted() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 900_000},
        {"type": "message", "input_tokens": 2, "cache_read_input_tokens": 50_000, "output_tokens": 70},
        {"type": "advisor_message", "model": "claude-fable-5", "input_tokens": 51_000},
        {"type": "message", "input_tokens": 3, "cache_read_input_tokens": 52_000, "output_tokens": 30},
    ]);
    let reply = set(words("m", AT, [5, 102_000, 0, 100]), "/message/usage/iterations", iterations);
    let world = world(&[reply.clone(), reply]);
    let overview = world.piecework(&["lead", "--json"]).exits(0).json;
    assert_eq!([&overview["context_tokens"], &overview["requests"]], [52_003, 1], "{overview}");
    let usage = world.usage(&["--by", "role"]);
    assert_eq!(counts(&usage["totals"]), [951_005, 102_000, 0, 100]);
    assert_eq!(column(&usage, "role"), ["lead", "advisor"]);
}

#[test]
fn codex_calls_beyond_a_used_up_window_are_billed_as_credits() {
    let call = |used_percent: u32| {
        let limits =
            json!({"primary": {"used_percent": used_percent, "window_minutes": 300}, "credits": {"has_credits": true}});
        let record =
            json!({"response_id": used_percent.to_string(), "model": "gpt-5.5", "usage": {"input_tokens": 1000}});
        [
            codex(AT, "token_usage_record", record),
            codex(AT, "event_msg", json!({"type": "token_count", "rate_limits": limits})),
        ]
    };
    let world = World::bare(&[("../home/.codex/sessions/t.jsonl", &lines(&[98, 99, 100].map(call).concat()))]);
    let totals = &world.usage(&[])["totals"];
    let [billed, subscribed] = ["billed_usd", "subscription_usd"].map(|name| totals[name].as_f64().unwrap());
    assert!(billed > 0.0 && (subscribed - 2.0 * billed).abs() < 1e-9, "{totals}");
}

#[test]
fn an_advisor_on_the_server_and_an_hour_s_cache_have_their_own_prices() {
    let iterations = json!([
        {"type": "message", "input_tokens": 1_000_000},
        {"type": "advisor_message", "model": "claude-fable-5", "input_tokens": 100_000, "output_tokens": 10_000},
    ]);
    let hour = set(
        words("h", AT, [0, 0, 344_139, 0]),
        "/message/usage/cache_creation",
        json!({"ephemeral_1h_input_tokens": 344_139}),
    );
    let advised = set(words("m", AT, [1_000_000, 0, 0, 0]), "/message/usage/iterations", iterations);
    let usage = world(&[advised.clone(), advised, set(hour, "/message/model", "claude-opus-4-5-20251101")])
        .usage(&["--by", "model,role"]);
    assert_eq!(
        (column(&usage, "cost_usd"), column(&usage, "role")),
        (vec![&json!(4.0), &json!(3.44139), &json!(1.5)], vec![&json!("lead"), &json!("lead"), &json!("advisor")])
    );
}

#[test]
fn codex_s_repeated_totals_and_a_fork_s_replay_count_once() {
    let start = |id: &str, parent: Option<&str>| {
        [
            codex(AT, "session_meta", json!({"id": id, "forked_from_id": parent, "cwd": "/w"})),
            codex(AT, "turn_context", json!({"model": "gpt-5.5"})),
        ]
    };
    let (first, second) =
        (codex_totals(AT, [100, 0, 10], [100, 0, 10]), codex_totals(AT, [300, 100, 30], [200, 100, 20]));
    let record =
        codex(AT, "token_usage_record", json!({"response_id": "r", "usage": {"input_tokens": 7, "output_tokens": 3}}));
    let later = |line: &Value| set(line.clone(), "/timestamp", "2026-03-05T10:00:00Z");
    let logs = [
        ("sessions/parent", [&start("a", None)[..], &[first.clone(), first.clone(), second.clone()]].concat()),
        (
            "archived_sessions/fork",
            [
                &start("b", Some("a"))[..],
                &[later(&first), later(&second), codex_totals(AT, [700, 100, 70], [400, 0, 40])],
            ]
            .concat(),
        ),
        ("sessions/twin", [&start("c", None)[..], &[first]].concat()),
        ("sessions/new", [&start("d", None)[..], &[record, codex_totals(AT, [7, 0, 3], [7, 0, 3])]].concat()),
    ];
    let world = World::bare(&[]);
    logs.iter().for_each(|(name, log)| world.put(&format!("../home/.codex/{name}.jsonl"), lines(log)));
    let usage = world.usage(&[]);
    assert_eq!((counts(&usage["totals"]), column(&usage, "day")), ([707, 100, 0, 83], vec![&json!("2026-03-01")]));
}

#[test]
fn a_log_may_be_cut_off_grow_be_rewritten_and_go() {
    let (world, line) = (World::bare(&[]), |id: &str, output| lines(&[words(id, AT, [0, 0, 0, output])]));
    let after = |text: &str| {
        world.put(CLAUDE_LOG, text);
        let usage = world.usage(&[]);
        (counts(&usage["totals"])[3], usage["skipped_lines"].as_u64().unwrap())
    };
    let start = format!("\u{feff}{}junk\n\n", line("a", 1).replace('\n', "\r\n"));
    assert_eq!(after(&format!("{start}{}", &line("b", 10)[..150])), (1, 2));
    assert_eq!(after(&format!("{start}{}", line("b", 10).trim_end())), (11, 1));
    assert_eq!(after(&format!("{start}{}{}", line("b", 10), line("b", 20))), (21, 1));
    assert_eq!(after(&[line("c", 100), line("a", 1), line("d", 1000), line("d", 1000)].concat()), (1121, 0));
    world.sh("rm -r ../home/.claude");
    world.piecework(&["gc"]).exits(0);
    assert_eq!(counts(&world.usage(&[])["totals"])[3], 1121);
}

#[test]
fn a_call_that_makes_no_sense_is_counted_as_skipped() {
    let call = |id: &str, pointer: &str, value: Value| set(words(id, AT, [1, 0, 0, 0]), pointer, value);
    let input = "/message/usage/input_tokens";
    let world = world(&[
        call("a", "/data", json!({"x": 1})),
        call("b", input, json!("7")),
        call("c", input, json!(u64::MAX)),
        call("d", "/cwd", Value::Null),
    ]);
    let odd = set(
        codex_totals(AT, [10, 0, 0], [10, 0, 0]),
        "/payload/info/last_token_usage/reasoning_output_tokens",
        Value::Null,
    );
    world.put("../elsewhere/a.jsonl", lines(&[set(odd, "/payload/rate_limits", json!({"primary": []}))]));
    world.sh("mkdir -p ~/.codex/sessions; ln -s $PWD/../elsewhere ~/.codex/sessions/link");
    let usage = world.usage(&[]);
    assert_eq!((counts(&usage["totals"]), &usage["skipped_lines"]), ([12, 0, 0, 0], &json!(2)));
}

#[test]
fn neither_a_reply_s_content_nor_the_order_of_keys_changes_a_count() {
    let tricky = reply("a", AT, [1, 0, 0, 0], tool_use("t", "Write", json!({"usage": {"input_tokens": 500}})));
    let mut sorted = words("b", AT, [10, 0, 0, 0]);
    sorted.sort_all_objects();
    let whole = lines(&[words("c", AT, [100, 0, 0, 0])]);
    let torn = &whole[..whole.find("Done").unwrap()].replace(r#""c""#, r#""d""#);
    let usage =
        World::bare(&[(CLAUDE_LOG, &format!("{}{torn}{whole}{whole}", lines(&[tricky, sorted.clone(), sorted])))])
            .usage(&["--by", "model"]);
    assert_eq!(
        (column(&usage, "input"), column(&usage, "model"), &usage["skipped_lines"]),
        (vec![&json!(111)], vec![&json!(OPUS)], &json!(1))
    );
}

#[test]
fn days_are_those_of_the_user_s_time_zone() {
    let mut world = world(&[words("a", AT, [1, 0, 0, 0]), words("b", "2026-03-01T10:00:00Z", [2, 0, 0, 0])]);
    assert_eq!(column(&world.usage(&["--by", "week"]), "week"), ["2026-02-23"]);
    world.set("TZ", "NPT-5:45");
    assert_eq!(column(&world.usage(&["--by", "week"]), "week"), ["2026-02-23", "2026-03-02"]);
    assert_eq!(column(&world.usage(&["--since", "2026-03-02", "--by", "month"]), "input"), [1]);
    assert_eq!(column(&world.usage(&["--until", "20260301"]), "input"), [2]);
    world.piecework(&["usage", "--since", "3/1"]).exits(2).says("give a date like");
    world.piecework(&["usage", "--since", "today", "--until", "2026-03-01"]).exits(2).says("Swap");
}

#[test]
fn an_unknown_price_is_unknown_and_a_cell_is_never_a_formula() {
    let odd = set(set(words("a", AT, [5, 0, 0, 0]), "/message/model", "=cmd|'x';+1"), "/cwd", " @x\u{1b}[2J");
    let world = world(&[odd, words("b", AT, [1_000_000, 0, 0, 0])]);
    let totals = &world.usage(&[])["totals"];
    assert_eq!((&totals["cost_usd"], &totals["priced_usd"]), (&Value::Null, &json!(4.0)));
    world.piecework(&["usage"]).says("$4.00 + unknown").says("No price is known for =cmd");
    let csv = world.piecework(&["usage", "--csv", "--by", "model,project"]).stdout;
    assert_eq!(csv.lines().nth(2), Some(r#""'=cmd|'x';+1","' @x",5,0,0,0,0,"","",0.0,0.0,1,1,0"#));
}

#[test]
fn our_own_jobs_count_once_and_billed_use_is_told_from_a_subscription() {
    let world = World::calc(&[]);
    world.checked([fix(), say("Done.")]).graded("proven");
    rusqlite::Connection::open(world.data.join("ledger.db"))
        .unwrap()
        .execute("UPDATE calls SET thread = 'ours'", [])
        .unwrap();
    let call = |id: &str| set(words(id, AT, [1_000_000, 0, 0, 0]), "/cwd", world.project.join("sub").to_str());
    let key = json!({"type": "api-request-route", "credential": "key"});
    world.put(CLAUDE_LOG, lines(&[set(call("job"), "/sessionId", "ours"), call("a"), key, call("b"), call("c")]));
    assert_eq!(world.usage(&[])["totals"]["subscription_usd"], 0.0, "with no login, a key has paid");
    world.put("../home/.claude/.credentials.json", "{}");
    let usage = world.usage(&["--here", "--by", "agent"]);
    assert_eq!(column(&usage, "agent"), ["claude", "piecework"]);
    assert_eq!((&usage["totals"]["billed_usd"], &usage["totals"]["subscription_usd"]), (&json!(8.00048), &json!(4.0)));
    assert_eq!(counts(&usage["rows"][1]), [200, 800, 0, 100]);
}

#[test]
fn an_older_gemini_s_whole_file_is_read_in_a_home_that_was_moved() {
    let message = json!({"id": "1", "timestamp": AT, "model": "gemini-2.5-pro", "tokens": {"input": 10, "cached": 4, "output": 2, "thoughts": 3}});
    let session = format!("{:#}", json!({"sessionId": "s", "messages": [message, message]}));
    let mut world = World::bare(&[
        ("../g/.gemini/tmp/x/chats/session-1.json", &session),
        ("../g/.gemini/tmp/x/.project_root", "/w\n"),
    ]);
    world.set("GEMINI_CLI_HOME", &world.top.join("g").to_string_lossy());
    let usage = world.usage(&["--by", "project"]);
    assert_eq!((counts(&usage["totals"]), column(&usage, "project")), ([6, 4, 0, 5], vec![&json!("/w")]));
}

#[test]
fn the_quota_says_whether_the_pace_lasts() {
    let now = jiff::Timestamp::now();
    let window = |used, minutes: i64| json!({"used_percent": used, "window_minutes": minutes, "resets_at": now.as_second() + minutes * 30});
    let limits = json!({"type": "token_count", "info": null, "rate_limits": {"primary": window(80, 300), "secondary": window(20, 10_080)}});
    let world =
        World::bare(&[("../home/.codex/sessions/a.jsonl", &lines(&[codex(&now.to_string(), "event_msg", limits)]))]);
    let quota = &world.usage(&[])["quota"];
    assert_eq!(
        (&quota[0]["name"], &quota[0]["lasts"], &quota[1]["lasts"]),
        (&json!("5-hour"), &json!(false), &json!(true))
    );
    assert_eq!(quota[0]["runs_out_at"], json!(jiff::Timestamp::from_second(now.as_second() + 2250).unwrap()));
    world.piecework(&["usage"]).says("codex, 7-day quota: 20% used").says("No calls were found");
}

#[test]
fn a_log_that_codex_has_packed_is_read_and_counts_once() {
    let start = codex(AT, "session_meta", json!({"id": "a", "cwd": "/w"}));
    let prompt = codex(AT, "response_item", json!({"type": "message", "role": "user", "content": "Hello"}));
    let first = lines(&[start, prompt, codex_totals(AT, [100, 0, 10], [100, 0, 10])]);
    let world = World::bare(&[("../home/.codex/sessions/a.jsonl", &first)]);
    assert_eq!(counts(&world.usage(&[])["totals"]), [100, 0, 0, 10]);

    let whole = first + &lines(&[codex_totals(AT, [300, 0, 30], [200, 0, 20])]);
    let packed = world.top.join("home/.codex/sessions/a.jsonl.zst");
    std::fs::write(&packed, zstd::encode_all(whole.as_bytes(), 0).unwrap()).unwrap();
    std::fs::remove_file(packed.with_extension("")).unwrap();
    assert_eq!(counts(&world.usage(&[])["totals"]), [300, 0, 0, 30]);
    world.piecework(&["lead", "--breakdown"]).exits(0).says("Requests so far: 2.");
    world.piecework(&["audit", packed.to_str().unwrap()]).exits(0).says("Codex:");
}

#[test]
fn omp_s_calls_beside_the_conversation_count_too() {
    let usage = |input: u64| json!({"input": input, "output": 1});
    let log = [
        json!({"type": "session", "id": "s", "cwd": "/w", "timestamp": AT}),
        json!({"type": "model_usage", "id": "1", "timestamp": AT, "model": "tiny", "usage": usage(5)}),
        json!({"type": "message", "id": "2", "timestamp": AT, "message": {"model": "big", "usage": usage(70)}}),
    ];
    let usage = World::bare(&[("../home/.omp/agent/sessions/w/s.jsonl", &lines(&log))]).usage(&["--by", "model,role"]);
    assert_eq!(column(&usage, "model"), ["big", "tiny"]);
    assert_eq!(column(&usage, "role"), ["lead", "sub-agent"]);
    assert_eq!(column(&usage, "input"), [70, 5]);
}

#[test]
fn a_large_index_leaves_no_journal_for_later_commands_to_read() {
    let log = Vec::from_iter((1..50_000).map(|call| codex_totals(AT, [call * 20_000, 0, 0], [20_000, 0, 0])));
    let world = World::bare(&[("../home/.codex/sessions/a.jsonl", &lines(&log))]);
    let first = world.usage(&[]);
    assert_eq!(world.data.join("ledger.db-wal").metadata().unwrap().len(), 0);
    assert_eq!(first["totals"]["calls"], 49_999);
    assert_eq!(world.usage(&[]), first);
}
