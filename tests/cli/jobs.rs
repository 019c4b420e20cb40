//! The commands that look at jobs and steer them.

use serde_json::json;

use crate::support::*;

fn status_of(world: &World, id: &str) -> String {
    world.piecework(&["show", id, "--json"]).json["status"].as_str().unwrap().to_owned()
}

#[test]
fn a_kept_result_is_shown_as_a_diff_that_git_applies() {
    let world = World::calc(&[("old.txt", "old\n")]);
    let ran = world
        .run(&["--check", CHECK, "--worktree"], [fix(), bash("mv old.txt 新.txt; printf '\\0' > b"), say("Done.")])
        .graded("proven");
    assert_eq!((&ran.json["applied"], world.sh("git status --short")), (&json!(false), String::new()));
    world.put("../work.diff", world.piecework(&["diff", &ran.id()[..17]]).exits(0).stdout);
    assert_has(&world.read("../work.diff"), "diff --git a/新.txt b/新.txt\nnew file");
    assert_has(&world.read("../work.diff"), "diff --git a/old.txt b/old.txt\ndeleted file");
    world.piecework(&["apply", "last"]).exits(0).says("Applied");
    world.piecework(&["apply", "last"]).exits(2).says("already applied");
    assert_eq!(world.sh("git apply -R ../work.diff; git status --short"), "");
}

#[test]
fn show_has_every_step_and_no_control_codes() {
    let world = World::calc(&[]);
    world.checked([bash("echo from-the-tool"), fix(), say("Done \x1b[2Jnow.")]).is("done");
    let shown = world.piecework(&["show", "last"]).exits(0).stdout;
    let parts = [
        "Before the work: checks",
        "Attempt 1: worker lab:small",
        "→ bash {\"command\"",
        "    from-the-tool",
        "500 tokens in (400 cached), 50 out, cost $0.00024",
        "on the result: 2 passed",
        "Done now.",
    ];
    parts.iter().for_each(|part| assert_has(&shown, part));
    assert!(!shown.contains('\x1b'));
}

#[test]
fn jobs_are_listed_newest_first_and_found_by_a_unique_start() {
    let world = World::new(&[]);
    world.piecework(&["jobs"]).exits(0).says("No jobs yet");
    world.piecework(&["show", "last"]).exits(2).says("no job has run");
    let ids = [1, 2].map(|_| world.run(&[], [say("Hi.")]).id().to_owned());
    let listed = world.piecework(&["jobs", "--json"]).json;
    assert_eq!([&listed[1]["id"], &listed[0]["id"]], [&ids[0], &ids[1]]);
    assert_eq!(world.piecework(&["jobs", "--here", "-n", "1"]).says(&ids[1]).stdout.lines().count(), 2);
    world.piecework(&["show", "2"]).exits(2).says("fits several jobs");
    world.piecework(&["show", "%"]).exits(2).says("there is no job");
}

#[test]
fn a_background_job_can_be_stopped_and_resumed() {
    let world = World::calc(&[]);
    world.server.play([fix(), Turn::Hang]);
    let id = world.piecework(&["run", "Fix", "--check", CHECK, "--background"]).exits(0).stdout.trim().to_owned();
    wait_until("the model hangs", || world.server.requests().len() == 2);
    assert_eq!(status_of(&world, &id), "running");
    world.piecework(&["resume", &id]).exits(2).says("still running");
    assert_eq!(world.piecework(&["stop", &id, "--json"]).exits(0).json["status"], "cancelled");
    assert_eq!(world.read("calc.py"), BUGGY);
    assert_eq!(world.resume(&["--background"], [say("Done.")]).exits(0).json["status"], "queued");
    wait_until("it is done", || status_of(&world, &id) == "done");
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn a_killed_job_resumes_with_its_work_even_after_another_used_the_copy() {
    let world = World::calc(&[]);
    let mut job = world.start(&["--check", CHECK], [fix(), Turn::Hang]);
    wait_until("the model hangs", || world.server.requests().len() == 2);
    job.kill().unwrap();
    job.wait().unwrap();
    let id = world.piecework(&["show", "last", "--json"]).id().to_owned();
    world.run(&[], [say("Hi.")]).is("done");
    world.server.play([say("Done.")]);
    world.piecework(&["resume", &id, "--json"]).graded("proven");
}

#[test]
fn a_done_job_takes_a_follow_up_and_one_undo_takes_back_both() {
    let world = World::calc(&[]);
    let first = world.checked([say("No idea."), fix(), say("Done.")]).graded("proven");
    assert_eq!(world.resume(&[], []).graded("proven").json["attempts"], first.json["attempts"]);
    let ran = world.resume(&["Add a note too"], [write("note.txt", "n"), say("Added.")]).graded("checked");
    assert_eq!((&ran.json["files"], &ran.json["applied"]), (&json!(["calc.py", "note.txt"]), &json!(true)));
    world.piecework(&["undo", "last"]).exits(0);
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_person_may_apply_failed_work_and_it_stays_failed() {
    let world = World::calc(&[]);
    world.run(&["--check", CHECK, "--retries", "0"], [write("calc.py", "add = max"), say("Done.")]).is("failed");
    let receipt = world.piecework(&["apply", "last", "--json"]).exits(0).json;
    assert_eq!(
        (&receipt["status"], &receipt["evidence"], world.read("calc.py")),
        (&json!("failed"), &json!("none"), "add = max".into())
    );
}

#[test]
fn forgetting_drops_undo_and_keeps_the_receipt() {
    let world = World::calc(&[]);
    world.checked([fix(), say("Done.")]).is("done");
    assert!(world.piecework(&["gc", "--forget", "1ms", "--json"]).json["freed_bytes"].as_u64() > Some(0));
    world.piecework(&["undo", "last"]).exits(2).says("gc --forget");
    assert_eq!(status_of(&world, "last"), "done");
}

#[test]
fn a_ledger_from_a_newer_version_is_left_alone() {
    let world = World::new(&[]);
    world.piecework(&["jobs"]).exits(0);
    rusqlite::Connection::open(world.data.join("ledger.db")).unwrap().pragma_update(None, "user_version", 999).unwrap();
    world.piecework(&["jobs"]).exits(5).says("newer piecework");
}

#[test]
fn last_is_the_job_that_was_last_started_or_gone_back_to() {
    let world = World::new(&[]);
    let run = |file: &str| world.run(&[], [write(file, "x"), say("Done.")]).id().to_owned();
    let last = || world.piecework(&["show", "last", "--json"]).id().to_owned();
    let [first, second] = ["a", "b"].map(run);
    assert_eq!(last(), second);
    world.piecework(&["resume", &first]).exits(0);
    assert_eq!(last(), first);
    assert_eq!(run("c"), last());
}
