//! The report and the local page.

use serde_json::json;

use crate::support::logs::*;
use crate::support::page::*;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=\"window.hacked=1\">'<script>window.hacked=1<\\script>";
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';

/// One job that climbed to the second worker, and one that asks. Markup is in all that users and models wrote.
fn world() -> (World, [String; 2]) {
    let world = World::calc(&[]);
    let wrong = || [write(&format!("{}.txt", &MARKUP[..37]), MARKUP), say(MARKUP)];
    let turns = wrong().into_iter().chain([fix()]).chain(wrong());
    let done = world.card(json!({"goal": MARKUP, "acceptance_tests": [CHECK]}), turns);
    let asks = world.run(&[], [call("ask_user", json!({"question": format!("{MARKUP} `{MARKUP}`")}))]).is("needs_user");
    let call = set(
        words("a", &jiff::Timestamp::now().to_string(), [9, 0, 0, 1000]),
        "/message/usage/output_tokens_details",
        json!({"thinking_tokens": 900}),
    );
    world.put(CLAUDE_LOG, lines(&[set(set(call, "/cwd", format!("/{MARKUP}")), "/message/model", MARKUP)]));
    let ids = [done.graded("proven").id().to_owned(), asks.id().to_owned()];
    (world, ids)
}

#[test]
fn the_page_is_only_for_whoever_has_its_address() {
    let world = World::bare(&[]);
    let (page, other) = (Page::of(&world), Page::of(&world));
    let status = |request: &str, host: &str| fetch(&page.host, request, host, "").0;
    for request in ["GET /".to_owned(), "GET /live.js?token=".to_owned(), format!("GET /jobs{}", other.query)] {
        assert_eq!(status(&request, &page.host), 403);
    }
    for host in ["example.test", "127.0.0.1.example.test:80", "localhost:80@example.test", ""] {
        assert_eq!(status(&format!("GET /{}", page.query), host), 403);
    }
    assert_eq!(
        [
            status(&format!("POST /{}", page.query), "localhost:9"),
            status(&format!("GET /jobs/none{}", page.query), "localhost")
        ],
        [405, 404]
    );
    assert!(
        page.host.starts_with("127.0.0.1:")
            && page.get("/").contains("No jobs yet")
            && page.get("/spending").contains("Nothing was spent")
    );
    world.piecework(&["ui", "--port", page.host.split_once(':').unwrap().1]).exits(2).says("Leave out `--port`");
}

#[test]
fn what_waits_comes_first_until_it_is_settled() {
    let world = World::calc(&[]);
    let failed = world.run(&["--check", CHECK, "--retries", "0"], [write("a", ""), say("Done.")]).is("failed");
    let kept = world.run(&["--check", CHECK, "--worktree"], [fix(), say("Done.")]).graded("proven");
    world.sh("rm test_calc.py");
    let unproven = world.run(&[], [write("notes.txt", "x"), say("Done.")]).graded("none");
    let (page, [failed, kept, unproven]) = (Page::of(&world), [&failed, &kept, &unproven].map(Ran::id));
    let home = page.get("/");
    let parts = [
        "To decide",
        &format!("piecework resume {failed}"),
        &format!("piecework apply {kept}"),
        "To review",
        &format!("piecework verify {unproven} --ok 1"),
        "Latest jobs",
    ];
    assert!(parts.map(|part| home.find(part).unwrap_or_else(|| panic!("{part}"))).is_sorted());
    world.piecework(&["apply", kept, "--force"]).exits(0);
    [failed, kept, unproven].iter().for_each(|id| drop(world.piecework(&["verify", id, "--ok", "1"]).exits(0)));
    assert_has(&page.get("/"), "Nothing waits for you");

    let (asked, mut job) = (world.server.requests().len(), world.start(&[], [Turn::Hang]));
    wait_until("it asks", || world.server.requests().len() > asked);
    job.kill().and_then(|()| job.wait()).unwrap();
    wait_until("it is missed", || page.get("/").contains("Its process was killed"));
}

#[test]
fn the_report_s_figures_are_the_ledger_s() {
    let world = World::calc(&[]);
    world
        .run(&["--check", CHECK, "--retries", "1"], [write("a", ""), say("Done."), fix(), say("Done.")])
        .graded("proven");
    world.run(&["--to", "lab:small", "--check", "test -f b"], [write("b", ""), say("Done.")]).graded("proven");
    assert_eq!(world.models(), ["small", "small", "big", "big", "small", "small"]);
    world.piecework(&["report"]).exits(0).says("piecework-report.html");
    let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(&world.read("piecework-report.html"), "").into_owned();
    for part in [
        "Spend$0.0058",
        "Cost per success$0.0029",
        "First-pass rate50%",
        "Escalation rate50%",
        "≈ $0.0038 saved",
        "lab:big alone$0.0096",
        "Method:",
    ] {
        assert_has(&text, part);
    }
    world.piecework(&["report", "-o", "no/such.html"]).exits(2).says("Name another file");
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn in_chromium_markup_stays_text_and_nothing_else_is_loaded() {
    let (world, [done, asks]) = world();
    world.piecework(&["report", "-o", "../report.html"]).exits(0);
    let (page, browser) = (Page::of(&world), Browser::start(&world));
    let paths =
        ["/", "/jobs", "/spending", &format!("/jobs/{done}"), &format!("/jobs/{asks}")].map(|path| page.address(path));
    for url in paths.into_iter().chain([format!("file://{}/report.html", world.top.display())]) {
        let mut backgrounds = Vec::new();
        for (screen, scheme) in [([1280, 800], "light"), ([360, 700], "dark")] {
            browser.look_like(screen, scheme);
            browser.open(&url);
            assert_has(&browser.text(), MARKUP);
            let faults = "[window.hacked, document.querySelectorAll('img, body script').length, document.documentElement.scrollWidth > innerWidth,
                           performance.getEntriesByType('resource').some(entry => !entry.name.startsWith(location.origin))]";
            assert_eq!(browser.value(faults), json!([null, 0, false, false]), "{url} {scheme}");
            backgrounds.push(browser.value("getComputedStyle(document.body).backgroundColor"));
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    }
    assert_has(&browser.text(), "above 30%");
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium, which scripts/test installs"]
fn in_chromium_a_running_job_updates_by_itself_and_keeps_the_keyboard_s_place() {
    let world = World::calc(&[]);
    let (page, browser, (wake, woken)) = (Page::of(&world), Browser::start(&world), std::sync::mpsc::channel::<()>());
    browser.look_like([1280, 800], "light");
    browser.open(&page.url);
    let job = world.start(&["--check", CHECK], [fix(), meanwhile(move || _ = woken.recv(), say("It adds now."))]);
    wait_until("the job shows", || browser.text().contains("At work") && world.server.requests().len() == 2);
    for wanted in ["Make add right", "Told: "] {
        wait_until("the keyboard gets there", || {
            browser.press(TAB);
            browser
                .value("document.activeElement.matches('a, summary') ? document.activeElement.textContent : ''")
                .as_str()
                .unwrap()
                .contains(wanted)
        });
        browser.press(ENTER);
    }
    drop(wake);
    finish(job).graded("proven");
    wait_until("its end shows", || browser.text().contains("+    return a + b") && browser.text().contains("proven"));
    assert_eq!(browser.value("document.activeElement.parentElement.open"), true);
    let columns =
        "new Set([...document.querySelectorAll('.row .card')].map(card => card.getBoundingClientRect().x)).size";
    assert_eq!(browser.value(columns), 3, "checks, worker and gates");
    drop(page);
    wait_until("it says that it is stale", || browser.text().contains("Not live"));
}
