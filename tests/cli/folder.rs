//! The user's folder: what a job sees of it, and what it may do to it.

use serde_json::json;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

fn state_of(world: &World) -> String {
    world.sh("find . -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort")
}

#[test]
fn all_uncommitted_work_is_seen_and_git_s_state_never_changes() {
    for sandbox in SANDBOXES {
        let world = World::calc(&[("b", "old"), ("c", "old")]).in_sandbox(sandbox);
        world.sh("echo x > c; git stash -q; echo unpushed > a; git add a; git commit -qm mine; echo staged > b; git add b; echo unstaged > c; echo untracked > d");
        let git_state = || world.sh("find .git -type f -exec cksum {} + | sort");
        let before = git_state();
        let look =
            bash("cat a b c d; git status --short; git log --format=%s; git commit -qam worker; git branch other");
        assert_eq!(world.checked([look, fix(), say("Done.")]).graded("proven").json["files"], json!(["calc.py"]));
        assert_eq!(world.told(1), "unpushed\nstaged\nunstaged\nuntracked\nM  b\n M c\n?? d\nmine\nstart");
        assert_eq!(git_state(), before);
    }
}

#[test]
fn edits_during_the_job_survive_and_the_checks_run_on_the_merge() {
    let world = World::new(&[("f", LINES)]);
    let done = world.user_runs("sed -i s/7/mine/ f; echo new > g", say("Done."));
    world
        .run(&["--check", "grep -q one f"], [edit("f", "1", "one"), done])
        .graded("proven")
        .says("checks ran again on the merge");
    assert_eq!((world.read("f"), world.read("g")), (LINES.replace('1', "one").replace('7', "mine"), "new\n".into()));
    world.piecework(&["undo", "last"]).exits(0);
    assert_eq!(world.read("f"), LINES.replace('7', "mine"));
}

#[test]
fn a_conflict_applies_nothing_and_resume_redoes_the_work() {
    let world = World::new(&[("f", LINES)]);
    let ran = world
        .run(&[], [write("g", "new"), edit("f", "1", "one"), world.user_runs("sed -i s/1/mine/ f", say("Done."))])
        .is("needs_user");
    assert_eq!(
        (&ran.json["applied"], world.has("g"), world.read("f")),
        (&json!(false), false, LINES.replace('1', "mine"))
    );
    world.piecework(&["apply", "last"]).exits(3).says("conflict");
    world.resume(&[], [edit("f", "mine", "mine and one"), say("Done.")]).is("done");
    assert_has(&world.told(3), "+one");
    assert_eq!((world.read("g"), world.read("f")), ("new".into(), LINES.replace('1', "mine and one")));
}

#[test]
fn a_clean_merge_that_fails_the_checks_is_not_applied() {
    let world = World::calc(&[]);
    world.checked([fix(), world.user_runs("sed -i 's/3), 5/3), 6/' test_calc.py", say("Done."))]).is("needs_user");
    assert_eq!(world.read("calc.py"), BUGGY);
    world.piecework(&["apply", "last"]).exits(3).says("together with your own edits");
    world.piecework(&["apply", "last", "--force"]).exits(0);
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn a_changed_branch_needs_the_user() {
    let world = World::calc(&[]);
    world.checked([fix(), world.user_runs("git switch -qc other", say("Done."))]).is("needs_user").says("now on other");
    world.sh("git switch -q main");
    world.piecework(&["apply", "last", "--json"]).graded("proven");
    world.sh("git switch -q other");
    world.piecework(&["undo", "last", "--json"]).is("needs_user");
    assert_eq!(world.read("calc.py"), FIXED);
}

#[test]
fn undo_spares_the_user_s_work_and_apply_redoes_it() {
    let world = World::new(&[("f", LINES)]);
    world.run(&[], [edit("f", "1", "one"), write("new/a", "a"), say("Done.")]).is("done");
    world.sh("sed -i s/7/mine/ f; echo mine > new/b");
    assert_eq!(world.piecework(&["undo", "last", "--json"]).exits(0).json["applied"], false);
    assert_eq!((world.read("f"), world.has("new/a"), world.has("new/b")), (LINES.replace('7', "mine"), false, true));
    world.piecework(&["undo", "last"]).exits(2).says("is not applied");
    world.piecework(&["apply", "last"]).exits(0);
    assert_eq!((world.read("f"), world.read("new/a")), (LINES.replace('1', "one").replace('7', "mine"), "a".into()));

    world.sh("echo edited > new/a");
    let before = state_of(&world);
    world.piecework(&["undo", "last"]).exits(3).says("new/a");
    assert_eq!(state_of(&world), before);
}

#[test]
fn every_kind_of_change_is_applied_and_undone_exactly_even_after_gc() {
    let world = World::new(&[
        ("gone/deep/a", "a"),
        ("file", "f"),
        ("dir/x", "x"),
        ("run.sh", "x"),
        ("测试 目录/函数.rs", "旧\n"),
    ]);
    world.sh(
        "echo only-copy > untracked; chmod 600 untracked; mkdir empty; ln -s file link; printf '\\0\\377' > binary",
    );
    let before = state_of(&world);
    let changes = "rm -r gone file dir untracked link; mkdir file; echo y > file/y; echo d > dir; chmod +x run.sh; \
        ln -s run.sh link; echo e > empty/e; printf '\\0\\376' > binary";
    world.run(&[], [bash(changes), edit("测试 目录/函数.rs", "旧", "新"), say("Done.")]).is("done");
    world.sh("test -x run.sh -a ! -e gone -a ! -e untracked -a $(readlink link) = run.sh -a $(cat file/y dir | tr -d '\\n') = yd");
    assert_eq!(world.read("测试 目录/函数.rs"), "新\n");
    let after = state_of(&world);
    world.piecework(&["gc"]).exits(0);
    world.piecework(&["undo", "last"]).exits(0);
    assert_eq!(state_of(&world), before);
    world.piecework(&["apply", "last"]).exits(0);
    assert_eq!(state_of(&world), after);
}

#[test]
fn a_failed_snapshot_stops_the_job() {
    let world = World::calc(&[]);
    world.put(".git/index", "damaged");
    world.checked([]).is("error").says("git ls-files failed");
    assert_eq!(world.server.requests().len(), 0);
}

/// Runs piecework with `folder` replaced by a small disk that holds the same files. `then` runs there afterwards.
fn on_a_small_disk(world: &World, folder: &str, then: &str) -> Ran {
    let script = format!("cp -a $0/../saved/. {folder}; cd $0; \"$1\" run task --json || code=$?; {then}; exit $code");
    world.sh(&format!("cp -a {folder} ../saved"));
    let mut command = world.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", folder, "sh", "-ec", &script]);
    command.arg(&world.project).arg(env!("CARGO_BIN_EXE_piecework")).output().unwrap().into()
}

#[test]
fn a_full_disk_stops_the_job_and_leaves_the_folder_whole() {
    let world = World::bare(&[("big", &"x".repeat(3_000_000))]).in_sandbox("landlock");
    on_a_small_disk(&world, world.data.to_str().unwrap(), "true").is("error").says("No space left");

    let world = World::bare(&[("a", "old\n")]).in_sandbox("landlock");
    world.server.play([bash("echo new > a; head -c 3000000 /dev/zero > z"), say("Done.")]);
    let ran = on_a_small_disk(&world, world.project.to_str().unwrap(), "ls -A >&2; cat a >&2")
        .is("error")
        .says("No space left");
    assert!(ran.stderr.ends_with("\na\nold\n") && ran.json["applied"] == false, "{}", ran.stderr);
}

#[test]
fn a_kill_in_the_middle_of_apply_is_taken_back_by_the_next_command() {
    let world = World::new(&[("a", "old")]);
    let before = state_of(&world);
    world
        .run(
            &["--worktree"],
            [bash("echo new > a; mkdir d; for n in $(seq 1000 4000); do echo $n > d/$n; done"), say("Done.")],
        )
        .is("done");
    let mut applying = world.command(&["apply", "last"]).spawn().unwrap();
    wait_until("apply is under way", || world.has("d/1001"));
    applying.kill().unwrap();
    applying.wait().unwrap();
    assert!(!world.has("d/4000"), "the kill came too late to test anything");
    assert_eq!(world.piecework(&["jobs", "--json"]).says("taken back").json[0]["applied"], false);
    assert_eq!(state_of(&world), before);
}

#[test]
fn the_job_runs_in_every_kind_of_folder() {
    let pointer = "version https://git-lfs.github.com/spec/v1\\noid sha256:0\\nsize 9\\n";
    let setups = [
        "true".to_owned(),
        "git init -q".to_owned(),
        "git init -q --object-format=sha256; git add -A; git commit -qm m; git switch -q --detach".to_owned(),
        format!("git init -q; printf '{pointer}' > a.bin; git add -A; echo '* filter=lfs text eol=crlf' > .gitattributes; git config filter.lfs.clean false; git config filter.lfs.smudge false; git config filter.lfs.required true"),
        "git init -q ../main; git -C ../main commit -q --allow-empty -m m; git -C ../main worktree add -q ../tree; mv ../tree/.git .; git worktree repair".to_owned(),
        "git init -q; echo '*.py' > .gitignore; git add -f .".to_owned(),
        "git init -q ..; echo project > ../.gitignore".to_owned(),
    ];
    for setup in setups {
        let world = World::bare(&[("calc.py", BUGGY), ("test_calc.py", TEST)]);
        world.sh(&setup);
        let ran =
            world.checked([bash("! test -e .git || git ls-files >/dev/null"), fix(), say("Done.")]).graded("proven");
        assert_eq!((&ran.json["files"], world.told(1)), (&json!(["calc.py"]), "[No output.]".into()), "{setup}");
        assert_eq!(world.read("calc.py"), FIXED, "{setup}");
    }
}

#[test]
fn a_submodule_s_files_are_seen_and_can_change() {
    let world = World::new(&[]);
    world.sh("git init -q ../lib; echo old > ../lib/a; git -C ../lib add a; git -C ../lib commit -qm a; git -c protocol.file.allow=always submodule -q add ../lib lib");
    world.run(&["--check", "grep -q new lib/a"], [edit("lib/a", "old", "new"), say("Done.")]).graded("proven");
    assert_eq!(world.sh("git -C lib status --short"), " M a\n");
}

#[test]
fn in_a_subfolder_paths_and_commands_start_there() {
    let world = World::new(&[("app/calc.py", BUGGY), ("app/test_calc.py", TEST), ("shared.txt", "top")]);
    world.server.play([call("read", json!({"path": "../shared.txt"})), fix(), say("Done.")]);
    let mut command = world.command(&["run", "Fix", "--check", CHECK, "--allow", "calc.py", "--json"]);
    let ran = Ran::from(command.current_dir(world.project.join("app")).output().unwrap()).graded("proven");
    assert_eq!((&ran.json["files"], world.told(1)), (&json!(["app/calc.py"]), "top".into()));
}

#[test]
fn an_edit_keeps_the_bom_and_crlf() {
    let world = World::new(&[
        (".gitattributes", "* text=auto"),
        ("a.cs", "\u{feff}one\r\ntwo\r\nmixed\nend"),
        ("b.cs", "\u{feff}b\r\n"),
    ]);
    world.run(&[], [edit("a.cs", "one\ntwo\n", "one\n2\nextra\n"), write("b.cs", "b\nc\n"), say("Done.")]).is("done");
    assert_eq!(
        [world.read("a.cs"), world.read("b.cs")],
        ["\u{feff}one\r\n2\r\nextra\r\nmixed\nend", "\u{feff}b\r\nc\r\n"]
    );
}

#[test]
fn ignored_files_are_read_and_delivered_only_when_the_card_names_them() {
    let world =
        World::new(&[(".gitignore", "data/\nbuild/\n"), ("data/named.csv", "old"), ("data/other.csv", "other")]);
    world.put("../card.json", r#"{"goal": "Update it", "files": ["data/named.csv"]}"#);
    world
        .server
        .play([bash("cat data/*; echo new | tee data/*; mkdir build; touch build/o; rm .gitignore"), say("Done.")]);
    let ran = world.piecework(&["run", "../card.json", "--json"]).is("done");
    assert_eq!(world.told(1), "oldothernew");
    assert_eq!([world.read("data/named.csv"), world.read("data/other.csv")], ["new\n", "other"]);
    assert_eq!(
        ran.json["notes"],
        json!(["Left behind, as they are ignored by git, built, or links out of the project: data/other.csv."])
    );
}

#[test]
fn ignore_rules_are_read_as_git_reads_them() {
    let rules = [
        (".gitignore", "\u{feff}/top\r\n*.log\r\n"),
        ("a/.gitignore", "/near\n!keep.log\na/x\n"),
        (".git/info/exclude", "mine"),
    ];
    let world = World::new(&rules);
    let create = "mkdir -p a/a; touch top a/top near a/near a/a/near x.log a/keep.log a/x a/a/x mine a/mine";
    let delivered = world.run(&["--worktree"], [bash(create), say("Done.")]).is("done").json["files"].clone();
    assert_eq!(
        delivered,
        json!(world.sh(&format!("{create}; git ls-files -o --exclude-standard")).lines().collect::<Vec<_>>())
    );
}

#[test]
fn disk_use_is_bounded_and_clean_up_keeps_what_is_live_or_not_applied() {
    let world = World::bare(&[]);
    let kept = world.run(&["--worktree"], [write("kept.txt", "kept"), say("Done.")]).is("done");
    let kilobytes = || {
        world
            .sh("du -sk ../data/cache ../data/kept")
            .lines()
            .map(|line| line.split('\t').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let job = |number: u32| {
        world.sh("head -c 1000000 /dev/urandom > big");
        world
            .run(
                &[],
                [
                    bash("head -c 1000000 /dev/urandom > draft"),
                    bash(&format!("rm draft; echo {number} > n")),
                    say("Done."),
                ],
            )
            .is("done");
    };
    job(0);
    let after_one = kilobytes();
    (1..20).for_each(job);
    assert!(kilobytes() < after_one + 1500, "{after_one} kB grew to {} kB", kilobytes());

    let gc = world.user_runs(&format!("{} gc --forget 1ms", env!("CARGO_BIN_EXE_piecework")), say("Done."));
    world.run(&[], [write("live.txt", "live"), gc]).is("done");
    world.piecework(&["gc"]).exits(0);
    assert!(kilobytes() < 100);
    world.piecework(&["apply", kept.id()]).exits(0);
    assert_eq!([world.read("kept.txt"), world.read("live.txt")], ["kept", "live"]);
}

#[test]
fn two_jobs_in_one_folder_both_arrive() {
    let world = World::new(&[("f", LINES)]);
    let second = world.user_runs(&format!("{} run other", env!("CARGO_BIN_EXE_piecework")), say("First."));
    world.run(&[], [edit("f", "1", "one"), second, edit("f", "7", "seven"), say("Second.")]).is("done");
    assert_eq!(world.read("f"), LINES.replace('1', "one").replace('7', "seven"));
}

#[test]
fn proof_does_not_outlive_a_failing_check() {
    for (command, code) in [(["resume", "last", "--retries=0"], 1), (["apply", "last", "--force"], 0)] {
        let world = World::calc(&[]);
        world.run(&["--check", CHECK, "--worktree"], [fix(), say("Done."), say("No idea.")]).graded("proven");
        world.sh("sed -i 's/3), 5/3), 6/' test_calc.py");
        assert_eq!(world.piecework(&[&command[..], &["--json"]].concat()).exits(code).json["evidence"], "none");
    }
}

#[test]
fn a_resume_that_gets_nowhere_keeps_the_conflicting_work_and_its_branch() {
    let world = World::new(&[("a", "a"), ("b", "b")]);
    world.run(&[], [write("a", "1"), write("b", "2"), world.user_runs("echo mine > a", say("Done."))]).is("needs_user");
    assert_eq!(world.resume(&["--budget", "0"], []).is("over_limit").json["files"], json!(["a", "b"]));
    world.sh("git switch -qc release");
    world.resume(&["--budget", "1"], [write("a", "3"), say("Done.")]).is("needs_user").says("now on release");
}

#[test]
fn a_worker_s_git_clean_up_cannot_discard_uncommitted_work() {
    let world = World::calc(&[]);
    world.put("draft.txt", "mine");
    let ran = world.checked([bash("git checkout -- . ; git clean -fd"), fix(), say("Done.")]).graded("proven");
    assert_has(&world.told(1), "uncommitted work");
    assert_eq!(ran.json["files"], json!(["calc.py"]));
}

#[test]
fn a_file_above_a_folder_with_a_wide_name_can_change() {
    let world = World::new(&[("проект/calc.py", BUGGY), ("проект/a/b/x", "")]);
    world.server.play([edit("../../calc.py", "-", "+"), say("Done.")]);
    let mut command = world.command(&["run", "Fix", "--check", "grep -q + ../../calc.py", "--json"]);
    Ran::from(command.current_dir(world.project.join("проект/a/b")).output().unwrap()).graded("proven");
}

#[test]
fn a_program_that_the_worker_built_is_delivered_only_when_the_card_names_it() {
    let build = || {
        [
            bash("cp /bin/true tool; printf 'mode: set\\nx/a.go:1.1,2.2 1 1' > c.out; echo 'mode: set' > a.yml"),
            say("Done."),
        ]
    };
    let ran = World::new(&[]).run(&[], build()).is("done").says("links out of the project: c.out, tool.");
    assert_eq!(ran.json["files"], json!(["a.yml"]));
    let ran = World::new(&[]).card(json!({"goal": "Build it", "files": ["tool"]}), build()).is("done");
    assert_eq!(ran.json["files"], json!(["a.yml", "tool"]));
}
