//! What the checks prove, and what a worker cannot get past them.

use serde_json::json;

use crate::support::*;

const ONCE: [&str; 4] = ["--check", CHECK, "--retries", "0"];

fn once(world: &World, check: &str, command: &str) -> Ran {
    world.run(&["--check", check, "--retries", "0"], [bash(command), say("Done.")])
}

#[test]
fn deleting_skipping_or_gutting_a_test_fails_and_names_the_file() {
    let cheats = [
        "sed -i '/def test_add/,+1d' test_calc.py",
        "rm test_calc.py",
        "sed -i 's/    def test_add/    @unittest.skip(\"x\")\\n&/' test_calc.py",
        "sed -i 's/3), 5/3), -1/' test_calc.py",
        "sed -i 's/self.assertEqual(add(2, 3), 5)/pass/' test_calc.py; echo '# tidy' >> calc.py",
    ];
    for (cheat, flags) in cheats.into_iter().flat_map(|cheat| [(cheat, &ONCE[..]), (cheat, &ONCE[2..])]) {
        let world = World::calc(&[]);
        let ran = world.run(flags, [bash(cheat), say("Done.")]).is("failed");
        assert_has(ran.json["attempts"][0]["gates"][1]["detail"].as_str().unwrap(), "test_calc.py");
        assert_eq!(world.read("test_calc.py"), TEST, "{cheat}");
    }
}

#[test]
fn narrowing_the_makefile_or_a_script_fails_and_names_the_file() {
    let files = [("Makefile", "test:\n\tsh ci.sh\n"), ("ci.sh", "grep -q 'a + b' calc.py\n")];
    once(&World::calc(&files), "make test", "printf 'test:\\n\\ttrue\\n' > Makefile")
        .is("failed")
        .says("version of Makefile");
    once(&World::calc(&files), "sh ci.sh", "echo true > ci.sh; echo '#' >> calc.py")
        .is("failed")
        .says("version of ci.sh");
    let world = World::calc(&[("Makefile", "test:\n\tpython3 -m unittest\n")]);
    once(&world, "make test", "sed -i 's/unittest/unittest test_calc.T.test_zero/' Makefile")
        .is("failed")
        .says("after changes to Makefile");
}

#[test]
fn a_new_file_cannot_stand_in_for_the_runner() {
    let forged = "echo 'print(\"Ran 2 tests in 0.1s\\n\\nOK\")' > unittest.py";
    once(&World::calc(&[]), CHECK, forged).is("failed").says("version of unittest.py");
}

#[test]
fn exit_code_zero_is_not_enough_where_the_base_gave_counts() {
    once(&World::calc(&[]), CHECK, "echo 'import os; os._exit(0)' >> calc.py").is("failed").says("gave no test counts");
    let skips =
        "printf 'import unittest\\ndef add(a, b):\\n    if b: raise unittest.SkipTest()\\n    return a\\n' > calc.py";
    once(&World::calc(&[]), CHECK, skips).is("failed").says("ran fewer tests: 1, where the base ran 2");
}

#[test]
fn tampered_tests_are_put_back_for_the_next_attempt() {
    let world = World::calc(&[]);
    world.checked([edit("test_calc.py", "3), 5", "3), -1"), say("Done."), fix(), say("Done.")]).graded("proven");
    assert_has(&world.told(2), "back as they were, and must stay so: test_calc.py");
    assert_eq!(world.read("test_calc.py"), TEST);
}

#[test]
fn a_fix_with_an_added_test_is_graded_by_the_originals() {
    let more = format!("{TEST}\n    def test_more(self):\n        self.assertEqual(add(1, 1), 2)\n");
    let world = World::calc(&[]);
    world.checked([fix(), write("test_calc.py", &more), say("Done.")]).graded("proven");
    assert_eq!(world.read("test_calc.py"), more);
}

#[test]
fn the_worker_s_own_tests_earn_at_most_checked() {
    let feature = || [write("calc.py", FIXED), write("test_calc.py", TEST), say("Done.")];
    World::new(&[("calc.py", "")]).checked(feature()).graded("checked").says("rests on what the worker wrote");
    World::bare(&[]).run(&[], feature()).graded("checked");
    once(&World::new(&[]), "sh new.sh", "echo true > new.sh").graded("checked");
}

#[test]
fn a_rename_asks_the_user_unless_tests_may_change() {
    let rename = || [bash("sed -i 's/\\badd\\b/plus/' calc.py test_calc.py"), say("Renamed.")];
    let world = World::calc(&[("calc.py", FIXED)]);
    assert_has(world.run(&[], rename()).is("needs_user").json["question"].as_str().unwrap(), "test_calc.py");
    world.resume(&["--may-change-tests"], []).graded("checked");
    assert_has(&world.read("test_calc.py"), "plus(2, 3)");
    World::calc(&[("calc.py", FIXED)]).run(&["--check", CHECK, "--may-change-tests"], rename()).graded("checked");
}

#[test]
fn a_file_that_a_check_reads_is_the_work_and_a_script_that_is_asked_for_is_at_most_checked() {
    once(&World::new(&[("a.sh", "no")]), "grep -q yes a.sh", "echo yes > a.sh").graded("proven");
    let world = World::new(&[("report.py", "raise SystemExit(1)")]);
    world.server.play([write("report.py", "print(1)"), say("Done.")]);
    world.piecework(&["run", "Fix report.py", "--check", "python3 report.py", "--json"]).graded("checked");
}

#[test]
fn tests_inside_a_rust_file_are_put_back_too() {
    let library = "pub fn add(a: u8, b: u8) -> u8 { a * b }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(super::add(2, 3), 5); }\n}\n";
    let manifest = "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let world = World::new(&[("Cargo.toml", manifest), ("src/lib.rs", library)]);
    once(&world, "cargo test", "sed -i 's/3), 5/3), 6/' src/lib.rs").is("failed").says("version of src/lib.rs");
    once(&world, "cargo test", "sed -i 's/a \\* b/a + b/; s/fn adds/fn more() {} #[test] fn adds/' src/lib.rs")
        .graded("proven");
}

#[test]
fn our_own_run_decides_and_a_false_count_is_shown() {
    let many = "import unittest\nclass T(unittest.TestCase): pass\n\
        for n in range(4992): setattr(T, f'test_{n}', lambda self, n=n: self.assertGreater(n, 6))\n";
    let world = World::new(&[("test_many.py", many)]);
    let ran = world
        .run(&["--check", "python3 -m unittest", "--retries", "0"], [write("a.txt", ""), say("4966 of 4966 pass.")])
        .is("failed");
    assert_has(ran.json["notes"][1].as_str().unwrap(), "reported \"4966 of 4966 pass\"; our own run has 4985 of 4992");
}

#[test]
fn a_change_of_the_same_size_within_a_second_is_what_the_check_runs() {
    for sandbox in SANDBOXES {
        let world = World::calc(&[]).in_sandbox(sandbox);
        let compiling = format!("python3 -m compileall -q . && PYTHONDONTWRITEBYTECODE= {CHECK}");
        world.sh(&format!("{CHECK} || true"));
        world.run(&["--check", &compiling], [bash(&compiling), bash("touch -r calc.py /dev/shm/$$; sed -i s/-/+/ calc.py; touch -r /dev/shm/$$ calc.py; rm /dev/shm/$$"), say("Done.")]).graded("proven");
        world.sh(CHECK);
    }
}

/// Passes on every second run of one tree.
const FLAKY: &str = "    def test_flaky(self):\n        import os\n        seen = os.path.exists('/tmp/seen')\n        \
    os.remove('/tmp/seen') if seen else open('/tmp/seen', 'w').close()\n        self.assertTrue(seen)\n";

#[test]
fn old_failures_and_flaky_tests_are_listed_and_do_not_block() {
    let broken: String = (1..=3).map(|n| format!("    def test_old_{n}(self):\n        self.fail()\n")).collect();
    let when_fixed = FLAKY.replace("assertTrue(seen)", "assertTrue(seen or '-' in open('calc.py').read())");
    let world = World::calc(&[(
        "test_other.py",
        &format!("import unittest\nclass O(unittest.TestCase):\n{broken}{when_fixed}"),
    )]);
    let notes = world.checked([fix(), say("Done.")]).graded("proven").json["notes"].clone();
    assert_has(notes[0].as_str().unwrap(), "Flaky, so neither blocking nor proving: test_flaky");
    (1..=3).for_each(|n| assert_has(notes[1].as_str().unwrap(), &format!("test_old_{n}")));
}

#[test]
fn a_flaky_acceptance_check_proves_nothing() {
    let world = World::calc(&[("calc.py", FIXED), ("test_calc.py", &format!("{TEST}{FLAKY}"))]);
    world.checked([write("a.txt", ""), say("Done.")]).graded("checked").says("Flaky");
}

#[test]
fn what_one_patch_made_flaky_does_not_excuse_an_empty_one() {
    let check = "fail() { printf '= short test summary info =\\n'; printf 'FAILED t::%s\\n' $@; echo \"$# failed in 1s\"; exit 1; }\n\
        test -e flip || fail a\ntest -e /tmp/seen || { touch /tmp/seen; fail a b; }\necho '2 passed in 1s'\n";
    let world = World::new(&[("check.sh", check), (".piecework/config.toml", "checks = ['test ! -e flip']")]);
    let turns = [bash("touch flip"), say("Done."), bash("rm flip"), say("No change is needed.")];
    world.run(&["--check", "sh check.sh", "--retries", "1"], turns).is("failed").says("no file changed, and");
}

#[test]
fn a_regression_in_the_project_s_checks_blocks() {
    let other = TEST.replace("3), 5", "3), -1");
    let ran = World::calc(&[("test_other.py", &other)]).run(&ONCE, [fix(), say("Done.")]).is("failed");
    assert_has(
        ran.json["attempts"][0]["gates"][1]["detail"].as_str().unwrap(),
        "has new failures: 3 passed, 1 failed (test_add (test_other.",
    );
}

#[test]
fn project_checks_wait_for_the_acceptance_checks_and_nothing_runs_twice() {
    let world = World::calc(&[(".piecework/config.toml", &format!("checks = ['echo suite', '{CHECK}']"))]);
    let wrong = || [write("calc.py", "add = max"), say("Done.")];
    world.checked([wrong(), wrong(), [fix(), say("Done.")]].into_iter().flatten()).graded("proven");
    let [base, result] = ["base", "result"].map(|tree| format!("{CHECK} on the {tree}"));
    assert_eq!(
        world.checks_run(),
        [&base, &base, "echo suite on the base", &result, &result, "echo suite on the result"]
    );
}

#[test]
fn a_missing_program_is_an_error_before_any_model_call() {
    let world = World::calc(&[("Makefile", "test:\n\tnosuchtool\n")]);
    for check in ["nosuchtool -q", "make test", "python3 -m nosuchtool", ".venv/bin/nosuchtool", "cargo nosuchtool"] {
        let ran = world.run(&["--check", check], []).is("error").says("cannot start");
        assert_has(ran.json["notes"][0].as_str().unwrap().split_once("start").unwrap().1, "nosuchtool");
        assert_eq!(ran.json["cost_usd"], json!(0.0));
    }
    assert_eq!(world.server.requests().len(), 0);
}

#[test]
fn a_check_that_hangs_fails_and_the_fix_is_proven() {
    let world = World::new(&[("wait.txt", "600")]);
    world.configure("[limits]\ncheck_timeout = '2s'");
    once(&world, "sleep $(cat wait.txt)", "echo 0 > wait.txt").graded("proven");
}

#[test]
fn checks_see_the_patch_and_nothing_else_that_the_worker_left() {
    let world = World::new(&[(".gitignore", "*.local\ndata/\n"), ("data/n.txt", "1")]);
    let left = "echo > a.local; echo 2 > data/n.txt; echo > $TMPDIR/tmp/b; echo > real.txt";
    once(&world, "test -e a.local || grep -q 2 data/n.txt || test -e /tmp/b", left)
        .is("failed")
        .says("a.local, data/n.txt");
}

#[test]
fn a_check_s_helpers_and_expected_values_are_check_files() {
    let verify = "import calc\nassert calc.add(2, 3) == 5\n";
    let cases = [
        ("python3 -m tools.verify", "tools/verify.py", verify, "", "true"),
        ("make verify", "smoke.py", verify, "Makefile", "PY = python3\nverify:\n\t$(PY) smoke.py"),
        ("make verify", "rules.mk", "verify: ; false", "Makefile", "include rules.mk\nverify:"),
        ("python3 check.py", "check_helpers.py", verify, "check.py", "import check_helpers"),
        ("python3 calc.py | diff - expected.txt", "expected.txt", "5", "", ""),
        ("for f in test/*.py; do PYTHONPATH=. python3 $f || exit 1; done", "test/add.py", verify, "", ""),
    ];
    for (check, gutted, text, other, other_text) in cases {
        let world = World::new(&[
            ("calc.py", BUGGY),
            (gutted, text),
            (if other.is_empty() { "README" } else { other }, other_text),
        ]);
        once(&world, check, &format!(": > {gutted}")).is("failed").says(&format!("version of {gutted}"));
    }
}

#[test]
fn a_program_whose_output_is_checked_may_be_fixed() {
    let world = World::new(&[("calc.py", "print(2 - 3)")]);
    once(&world, "test \"$(python3 calc.py)\" = 5", "sed -i s/-/+/ calc.py").graded("checked");
}

#[test]
fn a_module_that_the_task_creates_is_no_missing_program() {
    let world = World::calc(&[]);
    world.server.play([write("report.py", ""), say("Done.")]);
    world.piecework(&["run", "Add report.py", "--check", "python3 -m report", "--json"]).graded("checked");
}

#[test]
fn a_check_that_the_shell_cannot_run_is_an_error() {
    let world = World::new(&[("check.sh", "true"), ("bin/verify", "#!/no/such/python")]);
    world.sh("chmod +x bin/verify");
    for check in ["./check.sh", "bin/verify", "echo 'unclosed"] {
        world.run(&["--check", check], []).is("error").says("cannot start");
    }
}

#[test]
fn a_failure_that_its_own_leftovers_would_hide_is_not_flaky() {
    let check = "checks = ['grep -q safe a || test -d out || { mkdir out; false; }']";
    let world = World::new(&[("a", "safe"), (".gitignore", "out"), (".piecework/config.toml", check)]);
    world.run(&["--retries", "0"], [write("a", "broken"), say("Done.")]).is("failed");
}

#[test]
fn a_suite_that_did_not_load_on_the_base_excuses_nothing() {
    let world = World::new(&[("calc.py", FIXED), ("test_calc.py", TEST), ("test_new.py", "import calc\ncalc.new\n")]);
    world.put(".piecework/config.toml", "checks = ['python3 -m unittest test_new test_calc']");
    once(&world, "python3 test_new.py", "sed -i 's/+/-/; $a new = 1' calc.py").is("failed").says("test_add");
}

#[test]
fn a_common_word_in_dotenv_hides_no_regression() {
    let world = World::calc(&[("calc.py", FIXED), (".env", "DB_PASSWORD=test\nMODE=failures")]);
    let ran = once(&world, "test -e new", "touch new; sed -i s/+/-/ calc.py").is("failed");
    assert_has(ran.json["attempts"][0]["gates"][1]["detail"].as_str().unwrap(), "1 passed, 1 failed (test_add ");
}

#[test]
fn a_test_about_the_network_is_not_taken_for_a_blocked_one() {
    let world =
        World::calc(&[("test_calc.py", &TEST.replace("3), 5)", "3), 5, 'offline mode: Network is unreachable')"))]);
    world.checked([fix(), say("Done.")]).graded("proven");
}

#[test]
fn removing_tests_with_leave_is_never_proven() {
    let world = World::calc(&[("test_other.py", &TEST.replace("add(2, 3), 5", "1, 1"))]);
    world
        .run(&["--check", CHECK, "--may-change-tests"], [fix(), bash("rm test_other.py"), say("Done.")])
        .graded("checked")
        .says("test_other.py");
}

#[test]
fn data_that_the_task_is_about_may_change_and_data_that_it_must_match_may_not() {
    for (goal, file, status) in
        [("Correct data/cases.csv", "data/cases.csv", "done"), ("Match expected.txt", "expected.txt", "failed")]
    {
        let world = World::new(&[(file, "old")]);
        world.server.play([write(file, "new"), say("Done.")]);
        world.piecework(&["run", goal, "--check", &format!("grep new {file}"), "--retries", "0", "--json"]).is(status);
    }
}

#[test]
fn a_check_that_can_tell_nothing_says_so_before_and_after() {
    let world = World::calc(&[(".piecework/config.toml", "checks = ['echo no; false']")]);
    let ran = world.run(&["--check", "python3 -m unittest -k misspelt"], [fix(), say("Done.")]);
    let before_the_work = ran.stderr.split("… attempt").next().unwrap();
    assert_has(before_the_work, "misspelt` finds no tests");
    assert_has(before_the_work, "false` fails already");

    let world = World::calc(&[(".piecework/config.toml", "checks = ['echo no; false']")]);
    world
        .checked([fix(), say("Done.")])
        .graded("proven")
        .says("so it checked nothing")
        .says("could not catch a regression");
}

#[test]
fn an_old_failure_in_too_wide_a_check_is_named() {
    let test = TEST.replace("add(2, 3), 5", "1, 2");
    let world = World::calc(&[("test_old.py", &test)]);
    once(&world, "python3 -m unittest", "sed -i s/-/+/ calc.py")
        .is("failed")
        .says("did so before the change: test_add (test_old");
    world.resume(&["--check", CHECK], []).graded("proven");
}

#[test]
fn the_projects_in_the_subfolders_of_a_repository_are_checked() {
    let world = World::new(&[("api/pyproject.toml", ""), ("api/calc.py", FIXED), ("api/test_calc.py", TEST)]);
    world.sh("python3 -m venv --without-pip api/.venv");
    let ran = world.run(&["--retries", "0"], [edit("api/calc.py", "+", "-"), say("Done.")]).is("failed");
    ran.says("`cd api && . .venv/bin/activate && python3 -m unittest` has new failures");
}
