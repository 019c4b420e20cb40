//! Batches: one suite for both back ends, and what only this machine's does.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::batch::*;
use crate::support::*;

/// Each case runs here, and through a real Temporal server with two workers.
macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        mod here {
            $(#[test]
            fn $case() {
                super::$case(super::Shop::here);
            })*
        }
        #[cfg(feature = "temporal")]
        mod through_temporal {
            $(#[test]
            #[ignore = "needs Temporal, which scripts/test installs"]
            fn $case() {
                super::$case(super::Shop::with_temporal);
            })*
        }
    };
}

suite!(
    cards_run_in_the_order_of_their_needs_and_a_failure_holds_up_only_its_own,
    a_conflict_is_redone_once_on_the_new_base,
    cards_that_pass_alone_and_break_together_are_caught,
    a_branch_gets_a_commit_for_each_card_and_the_checkout_nothing,
    the_batch_keeps_to_one_budget_and_goes_on_with_more,
    a_card_that_is_changed_after_a_kill_leaves_no_money_set_aside,
    a_job_may_use_more_than_its_share_of_the_budget,
    what_was_stopped_or_killed_is_resumed_and_nothing_is_applied_twice,
);

type Open = fn(&[(&str, &str)]) -> Shop;

fn cards_run_in_the_order_of_their_needs_and_a_failure_holds_up_only_its_own(open: Open) {
    let shop = open(&[("测试 目录/old.txt", "a\r\n")]);
    shop.sh("echo mine > untracked; chmod 600 */old.txt; echo KEY=made-up-secret-value > .env");
    let cards = [
        with(card("cat a untracked > b", "grep A b"), json!({"id": "b", "needs": ["a"]})),
        with(card("echo A > a; rm */old.txt", "test -f a"), json!({"id": "a"})),
        with(card("echo wrong > c", "grep right c"), json!({"id": "c"})),
        with(card("touch d", "test -f d"), json!({"id": "d", "needs": ["c", "a"]})),
    ];
    let ran = shop.batch(&cards, &["--retries", "0"]).exits(1);
    assert_eq!(statuses(&ran), ["done", "done", "failed", "queued"]);
    assert_eq!((shop.read("b"), shop.has("c"), shop.has("测试 目录")), ("A\nmine\n".to_owned(), false, false));
    assert_eq!(
        (&ran.json[1]["card"], &ran.json[1]["evidence"], &ran.json[1]["cost_usd"]),
        (&json!("b"), &json!("proven"), &json!(2.0 * CALL_USD))
    );
    assert_eq!(ran.json[3]["notes"], json!(["It waits for c (failed)."]));
    assert!(shop.server.requests().iter().any(|request| request.text.contains("An earlier card changed a, ")));

    let summary = shop.piecework(&["batch", "../cards.jsonl", "--resume"]).exits(1).stdout;
    assert!(
        summary.starts_with("failed c\n  `grep right c`")
            && summary.contains("queued d\n  It waits for c")
            && summary.contains("2 of 4 done (2 proven)"),
        "{summary}"
    );
    assert_eq!(shop.server.requests().len(), 6, "finished cards are not paid for again");

    let mended =
        [&cards[..2], &[with(card("echo right > c", "grep right c"), json!({"id": "c"})), cards[3].clone()]].concat();
    assert_eq!(statuses(&shop.batch(&mended, &["--resume"]).exits(0)), ["done"; 4]);
    assert_eq!(shop.server.requests().len(), 10);
    shop.piecework(&["undo", ran.json[1]["id"].as_str().unwrap()]).exits(0);
    assert!(!shop.has("b"));
}

fn a_conflict_is_redone_once_on_the_new_base(open: Open) {
    let shop = open(&[("log", "start\n")]);
    shop.start_together(3);
    let cards = ["a", "b", "c"].map(|name| card(&format!("echo {name}! >> log"), &format!("grep {name}! log")));
    let ran = shop.batch(&cards, &["--retries", "0"]).exits(0);
    assert_eq!(shop.sh("sort log"), "a!\nb!\nc!\nstart\n");
    let attempts =
        Vec::from_iter(ran.json.as_array().unwrap().iter().flat_map(|receipt| receipt["attempts"].as_array().unwrap()));
    assert_eq!(attempts.len(), 5);
    assert!(
        attempts.iter().flat_map(|attempt| attempt["gates"].as_array().unwrap()).all(|gate| gate["passed"] == true),
        "nobody has failed"
    );
}

fn cards_that_pass_alone_and_break_together_are_caught(open: Open) {
    // In either order of landing, only the first card's check can tell.
    for delays in [["0", "1"], ["1", "0"]] {
        let shop = open(&[("name", "old\n")]);
        shop.start_together(2);
        let cards = [
            card(&format!("sleep {}; echo old > use", delays[0]), "cmp use name"),
            card(&format!("sleep {}; echo new > name", delays[1]), "grep new name"),
        ];
        let ran = shop.batch(&cards, &["--retries", "0"]).exits(1);
        let mut found = statuses(&ran);
        found.sort_unstable();
        assert_eq!(found, ["done", "failed"]);
        assert!(shop.has("use") == (shop.read("name") == "old\n"));
        assert!(
            shop.server.requests().iter().any(|request| request.last().contains("Your work was right, but")
                && request.last().contains("cmp use name"))
        );
    }
}

fn a_branch_gets_a_commit_for_each_card_and_the_checkout_nothing(open: Open) {
    let shop = open(&[("f", "1\n"), ("gone", ""), (".gitignore", "deps\n")]);
    shop.sh("echo dirty >> f; echo new > staged; git add staged");
    let state = || shop.sh("git status --porcelain; git rev-parse HEAD; git stash list; sha256sum .git/index *");
    let before = (state(), state()).1;
    let cards = [
        with(card("echo 2 >> f; rm gone", "grep 2 f"), json!({"id": "one"})),
        with(card("cp f run; chmod +x run; ln -s f link", "grep 2 run"), json!({"needs": ["one"]})),
        card("echo x > other", "test -f other"),
    ];
    let ran = shop.batch(&cards, &["--branch", "review/night"]).exits(0).says("no card sees your uncommitted changes");
    assert_eq!(state(), before);
    assert_eq!(shop.sh("git rev-list --count main..review/night; git show review/night:run"), "3\n1\n2\n");
    assert_eq!(
        shop.sh("git ls-tree review/night --format='%(objectmode) %(path)'"),
        "100644 .gitignore\n100644 f\n120000 link\n100644 other\n100755 run\n"
    );
    assert_has(&shop.sh("git log review/night"), &format!("Piecework-Job: {}", ran.json[0]["id"].as_str().unwrap()));
    shop.piecework(&["undo", ran.json[0]["id"].as_str().unwrap()]).exits(2).says("git revert");
    shop.batch(&cards, &["--branch", "review/night"]).exits(2).says("there is a branch review/night already");
    shop.batch(&cards, &["--resume"]).exits(0);
    assert_eq!(shop.sh("git rev-list --count main..review/night; git branch -qD review/night"), "3\n");
    shop.batch(&cards, &["--resume"]).exits(3).says("The branch review/night is gone");
}

fn the_batch_keeps_to_one_budget_and_goes_on_with_more(open: Open) {
    let shop = open(&[]);
    let cards = files(12);
    let ran = shop.batch(&cards, &["--budget", "0.005", "-j", "3"]).exits(4);
    let spent = shop.server.requests().len() as f64 * CALL_USD;
    assert!(
        spent <= 0.005 && statuses(&ran).iter().all(|status| ["done", "over_limit"].contains(status)),
        "{spent} {}",
        ran.stdout
    );
    let ran = shop.batch(&cards, &["--resume", "--budget", "1"]).exits(0);
    let metered: f64 = ran.json.as_array().unwrap().iter().map(|receipt| receipt["cost_usd"].as_f64().unwrap()).sum();
    assert!((metered - shop.server.requests().len() as f64 * CALL_USD).abs() < 1e-9 && shop.sh("ls | wc -l") == "12\n");
}

fn a_job_may_use_more_than_its_share_of_the_budget(open: Open) {
    let shop = open(&[]);
    // A sixth of this pays for no job.
    let ran = shop.batch(&files(6), &["--budget", "0.0025", "-j", "6"]).exits(4);
    let spent = shop.server.requests().len() as f64 * CALL_USD;
    assert!((0.0012..=0.0025).contains(&spent), "{spent} {}", ran.stdout);
}

fn a_card_that_is_changed_after_a_kill_leaves_no_money_set_aside(open: Open) {
    let shop = open(&[]);
    shop.server.play([bash("touch old"), Turn::Hang]);
    let batch = shop.start_batch(&[card("touch old", "test -f old")], &["--budget", "1"]);
    wait_until("it hangs", || shop.server.requests().len() == 2);
    signal(&batch, Signal::KILL);
    finish(batch);
    assert_eq!(statuses(&shop.batch(&files(1), &["--resume"]).exits(0)), ["done"]);
    let jobs = shop.piecework(&["jobs", "--json"]);
    assert_eq!((statuses(&jobs), shop.sh("ls")), (vec!["done", "cancelled"], "f0\n".to_owned()));
    assert!(jobs.json[1]["cost_usd"].as_f64().unwrap() >= CALL_USD, "what it had spent is metered");
}

fn what_was_stopped_or_killed_is_resumed_and_nothing_is_applied_twice(open: Open) {
    let shop = open(&[]);
    let cards =
        Vec::from_iter((0..12).map(|number| card(&format!("echo once >> f{number}"), &format!("test -f f{number}"))));
    shop.answer_after(Duration::from_millis(100));
    let mut random = fastrand::Rng::with_seed(1);
    for how in [Signal::INT, Signal::KILL, Signal::KILL, Signal::KILL] {
        let (asked, batch) = (shop.server.requests().len(), shop.start_batch(&cards, &["--resume", "-j", "2"]));
        wait_until("it is at work", || shop.server.requests().len() > asked + 1);
        std::thread::sleep(Duration::from_millis(random.u64(0..30)));
        signal(&batch, how);
        assert_eq!(finish(batch).code, if how == Signal::INT { 130 } else { -1 });
        assert!(!statuses(&shop.piecework(&["jobs", "--json"])).contains(&"running"));
    }
    assert_eq!(statuses(&shop.batch(&cards, &["--resume"]).exits(0)), ["done"; 12]);
    assert_eq!(shop.sh("cat f* | wc -l"), "12\n");
    assert!(shop.server.requests().len() <= 24 + 4 * 2, "only the calls in flight are made again");
}

#[test]
fn every_mistake_in_the_file_is_told_by_its_line_before_anything_is_spent() {
    let shop = Shop::here(&[]);
    let run = |text: &str| {
        shop.put("../cards.json", text);
        shop.piecework(&["batch", "../cards.json"]).exits(2)
    };
    run("\u{feff}{\"goal\": \"a\"}\r\n\r\n{\"gaol\": \"b\"}\r\n{\"goal\": \r\n{\"goal\": \" \"}")
        .says("line 3: unknown key `gaol`")
        .says("line 4")
        .says("line 5: the task is empty");
    run("[\n{\"goal\": \"a\", \"id\": \"x\"},\n{\"goal\": \"b\",\n \"id\": \"x\"}]")
        .says("line 3: two cards have the id `x`");
    run(r#"[{"goal": "a", "id": "first"}, {"goal": "b", "needs": ["frist"]}]"#).says("Did you mean `first`?");
    let circle = "{\"goal\": \"c\", \"needs\": [\"a\"]}\n{\"goal\": \"a\", \"id\": \"a\", \"needs\": [\"b\"]}\n{\"goal\": \"b\", \"id\": \"b\", \"needs\": [\"a\"]}";
    run(circle).says("line 2: these cards wait for each other: a, b\n");
    run("{\"goal\": \"a\"}\n{\"goal\": \"b\", \"allow\": [\"../../x\"]}").says("line 2: `../../x` leads out");
    run("[]").says("there is no card");
    assert!(shop.server.requests().is_empty() && shop.piecework(&["jobs", "--json"]).json == json!([]));
}

#[test]
fn a_template_is_filled_from_each_row_and_a_cell_stays_text() {
    let shop = Shop::here(&[]);
    shop.put(
        "../rows.csv",
        "\u{feff}Pages;\r\n;\r\nSKU;Name\r\n007;Tom's $(touch ../pwned) kettle\r\n;\r\n8;\"a;b {sku}\"\r\n",
    );
    shop.server.answer(|request| {
        match request.last().strip_prefix("Page ").and_then(|rest| rest.lines().next()?.split_once(": ")) {
            Some((sku, name)) => write(sku, name),
            None => say("Done."),
        }
    });
    let template = json!({"id": "page", "goal": "Page {sku}: {{ name }}", "acceptance_tests": ["test \"$(cat {sku})\" = \"{name}\""]});
    let ran = shop.batch(&[template], &["--each", "../rows.csv"]).exits(0);
    assert_eq!((&ran.json[1]["card"], &ran.json[0]["evidence"]), (&json!("page-2"), &json!("proven")));
    assert_eq!([shop.read("007"), shop.read("8")], ["Tom's $(touch ../pwned) kettle", "a;b {sku}"]);
    shop.batch(&[json!({"goal": "Page {nme} {sku}"})], &["--each", "../rows.csv"])
        .exits(2)
        .says("Did you mean `Name`?");
    shop.batch(&[json!({"goal": "Page {sku} in {language}"})], &["--each", "../rows.csv"])
        .exits(2)
        .says("no column `language`");
    shop.batch(&[json!({"goal": "Page"})], &["--each", "../rows.csv"]).exits(2).says("uses no column");
    shop.batch(&[json!({"goal": r"Page {sku}: \{sku} {{color: 1}}"})], &["--each", "../rows.csv"]).exits(0);
    assert_eq!(shop.read("8"), "{sku} {{color: 1}}");
}

#[test]
fn a_check_that_a_much_later_card_breaks_is_caught_at_the_end() {
    let shop = Shop::here(&[("hidden", "")]);
    let first = [
        with(card("touch first", "test -f first && ls h*"), json!({"id": "a"})),
        with(card("touch b", "test -f b"), json!({"needs": ["a"]})),
    ];
    let cards = [&first, &files(33)[..], &[card("rm hidden", "! ls hid*")]].concat();
    let ran = shop.batch(&cards, &["-j", "1"]).exits(3);
    assert_has(ran.json[0]["question"].as_str().unwrap(), "passed when this was applied, and fails now");
    assert_eq!(shop.sh("ls ../data/cache/* | grep -c '^[0-9]'"), "1\n", "copies follow -j");
}

#[test]
fn a_source_s_seats_and_its_pauses_hold_for_every_job() {
    let shop = Shop::here(&[]);
    shop.sh("sed -i 's/^key_env.*/&\\nconcurrency = 2/' ../data/config.toml");
    let calls = shop.answer_after(Duration::from_millis(100));
    let (refuse, refused) = std::sync::mpsc::channel();
    let refusal = Turn::Raw(429, "retry-after: 3\r\n".to_owned(), String::new());
    shop.server.play([meanwhile(move || refuse.send(std::time::Instant::now()).unwrap(), refusal)]);
    shop.batch(&files(6), &["-j", "6"]).exits(0);
    let calls = calls.lock().unwrap();
    let overlapping = |start: &std::time::Instant| {
        calls
            .iter()
            .filter(|other| *other <= start && start.duration_since(**other) < Duration::from_millis(100))
            .count()
    };
    assert!(calls.iter().all(|call| overlapping(call) <= 2));
    let pause_ends = refused.recv().unwrap() + Duration::from_secs(3);
    assert!(calls.iter().filter(|call| **call < pause_ends).count() <= 4, "only those that were under way get through");
}

#[test]
fn a_batch_waits_for_a_quota_that_resets_soon_and_ends_on_one_that_does_not() {
    let shop = Shop::here(&[]);
    let out_for = |seconds: u32| Turn::Raw(429, format!("retry-after: {seconds}\r\n"), String::new());
    shop.server.play([out_for(600)]);
    let batch = shop.start_batch(&files(2), &["-j", "1"]);
    wait_until("it waits", || {
        shop.server.requests().len() == 1 && statuses(&shop.piecework(&["jobs", "--json"])) == ["queued"; 2]
    });
    signal(&batch, Signal::INT);
    finish(batch).exits(130).says("Waiting, since lab has asked for a pause");

    rusqlite::Connection::open(shop.data.join("ledger.db")).unwrap().execute("DELETE FROM pauses", []).unwrap();
    shop.server.play([out_for(100_000)]);
    assert_eq!(statuses(&shop.batch(&files(2), &["--resume"]).exits(4)), ["over_limit"; 2]);
    assert_eq!(shop.server.requests().len(), 2);
}

#[test]
fn the_user_is_told_of_each_job_that_needs_them() {
    let (shop, hook) = (Shop::here(&[]), Server::start());
    let cards = [card("touch a", "test -f a"), with(card("true", "false"), json!({"id": "$(hard)"}))];
    hook.play([http(200, "")]);
    shop.configure(&format!("[notify]\nurl = '{}/hook'", hook.url));
    let ran = shop.batch(&cards, &["--retries", "0"]).exits(1);
    let notices: Vec<Value> = hook.requests().into_iter().map(|request| request.body).collect();
    assert!(
        notices.len() == 1 && notices[0]["id"] == ran.json[1]["id"] && notices[0]["status"] == "failed",
        "{notices:?}"
    );

    shop.configure("[notify]\ncommand = ['sh', '-c', 'echo \"$1\" > told; exit 1', 'sh', '{text}']");
    shop.batch(&cards[1..], &["--retries", "0"]).exits(1).says("The notice could not be sent");
    assert_has(&shop.read("../data/told"), "piecework: $(hard) ended as failed.");
}
