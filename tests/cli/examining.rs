//! The examiner: tests first, by another model, and what happens when they are wrong.

use serde_json::json;

use crate::support::*;

const EXAM: &str = "python3 -m unittest test_exam";

fn world(more: &[(&str, &str)]) -> World {
    let world = World::new(&[&[("calc.py", BUGGY)], more].concat());
    world.configure("[team]\nworkers = ['lab:small', 'lab:big']\nexaminer = 'lab:strict'");
    world
}

fn exam(test: &str) -> [Turn; 2] {
    [write("test_exam.py", test), commands(&[EXAM])]
}

fn commands(commands: &[&str]) -> Turn {
    answer(json!({"acceptance_tests": commands}))
}

fn wrong_test() -> String {
    TEST.replace("3), 5", "3), 7")
}

/// A right fix, and the same again in other words.
fn two_right_tries() -> [Turn; 4] {
    [fix(), say("Done."), write("calc.py", &FIXED.replace("a + b", "b + a")), say("Done.")]
}

fn script<const N: usize>(parts: [Vec<Turn>; N]) -> Vec<Turn> {
    parts.into_iter().flatten().collect()
}

#[test]
fn tests_come_first_so_a_cheap_worker_can_be_proven() {
    let world = world(&[]);
    let ran =
        world.run(&["--allow", "calc.py"], script([exam(TEST).into(), vec![fix(), say("Done.")]])).graded("proven");
    assert_eq!(world.models(), ["strict", "strict", "small", "small"]);
    [EXAM, "never bend the code"].iter().for_each(|part| assert_has(&world.told(2), part));
    assert_eq!(
        ran.says("lab:strict wrote the tests in test_exam.py").json["files"],
        json!(["calc.py", "test_exam.py"])
    );
    assert_eq!(world.read("test_exam.py"), TEST);
    world.piecework(&["undo", "last"]).exits(0);
    assert!(!world.has("test_exam.py"));
    world.put("note.txt", "so that the merge is checked");
    world.piecework(&["apply", "last", "--json"]).graded("proven");
}

#[test]
fn there_is_no_exam_where_a_check_fails_already_or_nothing_may_change() {
    let world = world(&[("test_calc.py", TEST)]);
    world.run(&["--mode", "read"], [say("It subtracts.")]).is("done");
    world.checked([fix(), say("Done.")]).graded("proven");
    assert_eq!(world.models(), ["big", "small", "small"]);
}

#[test]
fn the_examiner_may_only_add_tests_and_its_other_changes_reach_nobody() {
    let old = "import unittest\nclass T(unittest.TestCase):\n    def test_old(self):\n        self.assertTrue(1)\n";
    let world = world(&[("test_old.py", old)]);
    let strays = vec![fix(), bash("echo '# solved' >> calc.py; echo x > notes.txt; echo > test_old.py")];
    let ran = world.run(&[], script([strays, exam(TEST).into(), vec![bash("cat calc.py *.txt"), fix(), say("Done.")]]));
    assert_has(&world.told(1), "calc.py is not a test file");
    assert!(!world.told(5).contains("solved") && world.told(5).contains("No such file"));
    assert_eq!(ran.graded("proven").json["files"], json!(["calc.py", "test_exam.py"]));
}

#[test]
fn its_tests_are_protected_even_with_leave_to_change_tests() {
    let world = world(&[]);
    let cheating =
        vec![write("test_exam.py", ""), bash("sed -i 's/, 5)/, -1)/' test_exam.py"), say("Done."), fix(), say("Done.")];
    let ran = world.run(&["--may-change-tests"], script([exam(TEST).into(), cheating])).graded("proven");
    assert_has(&world.told(3), "test_exam.py is protected");
    assert_eq!(
        (&ran.json["attempts"][0]["gates"][0]["passed"], world.read("test_exam.py")),
        (&json!(false), TEST.to_owned())
    );
}

#[test]
fn a_test_must_fail_on_the_base_for_the_task_s_sake() {
    let cases = [
        (TEST.replace("def test_add(self):", "def test_add(self:"), "SyntaxError"),
        (TEST.replace("from calc", "from calcc"), "No module named 'calcc'"),
        (TEST.replace("from calc import add", ""), "name 'add' is not defined"),
        (TEST.replace("3), 5", "3), -1"), "no command fails"),
        ("import unittest\n".to_owned(), "no command fails"),
    ];
    for (broken, problem) in cases {
        let world = world(&[]);
        world.run(&[], script([exam(&broken).into(), exam(TEST).into(), vec![fix(), say("Done.")]])).graded("proven");
        assert_has(&world.told(2), problem);
    }
}

#[test]
fn what_the_task_asks_for_may_be_missing_on_the_base() {
    let (world, test) = (world(&[]), TEST.replace("from calc import add", "from right import add"));
    world.run(&[], script([exam(&test).into(), vec![write("right.py", FIXED), say("Done.")]])).graded("proven");
}

#[test]
fn without_usable_tests_the_strongest_worker_starts_and_nothing_is_proven() {
    let junk =
        [vec![say("Hm."), say("Hm.")], vec![commands(&["python3 -m unittest absent"]), commands(&["sh absent.sh"])]];
    for (turns, note) in
        junk.into_iter().map(|turns| (turns, "gave no usable test")).chain([(vec![commands(&[])], "found nothing")])
    {
        let ran = world(&[]).run(&[], script([turns, vec![fix(), say("Done.")]])).graded("none").says(note);
        assert_eq!((ran.workers(), &ran.json["files"]), (vec!["lab:big"], &json!(["calc.py"])));
    }
}

#[test]
fn an_examiner_that_is_down_is_an_error_and_a_finished_exam_is_not_paid_twice() {
    let world = world(&[]);
    assert!(world.run(&[], [http(401, "no")]).is("error").workers().is_empty());
    world.resume(&[], script([exam(TEST).into(), vec![http(401, "no")]])).is("error");
    world.resume(&[], [fix(), say("Done.")]).graded("proven");
}

#[test]
fn tests_that_failed_before_neither_join_the_exam_nor_block() {
    let world = world(&[("test_old.py", &TEST.replace("add(2, 3), 5", "1, 2"))]);
    let too_wide = vec![write("test_exam.py", TEST), commands(&["python3 -m unittest"]), commands(&[EXAM])];
    world.run(&[], script([too_wide, vec![fix(), say("Done.")]])).graded("proven").says("Already failing");
    assert_has(&world.told(2), "also runs tests that failed before yours");
}

#[test]
fn a_test_that_workers_keep_failing_is_looked_at_once_and_then_put_to_the_user() {
    let world = world(&[]);
    let turns =
        script([exam(&wrong_test()).into(), two_right_tries().into(), vec![commands(&[EXAM]), fix(), say("Done.")]]);
    let ran = world.run(&[], turns).is("needs_user");
    assert_has(ran.json["question"].as_str().unwrap(), "test_add");
    assert_eq!(world.models()[2..], ["small", "small", "small", "small", "strict", "big", "big"]);
    assert_has(&world.told(6), "5 != 7");
    assert_eq!((world.read("calc.py"), world.has("test_exam.py")), (BUGGY.to_owned(), false));

    world.resume(&["2 + 3 is 5"], script([exam(TEST).into(), vec![say("It is right as it is.")]])).graded("proven");
    assert_has(&world.told(9), "The user says: 2 + 3 is 5");
    assert_eq!([world.read("calc.py"), world.read("test_exam.py")], [FIXED, TEST]);
}

#[test]
fn a_corrected_test_frees_the_work_without_proving_it_or_blaming_the_worker() {
    let world = world(&[]);
    let ran = world.run(&[], script([exam(&wrong_test()).into(), two_right_tries().into(), exam(TEST).into()]));
    assert_eq!(ran.graded("checked").says("corrected its tests").workers(), ["lab:small"; 2]);
    assert_eq!(world.read("test_exam.py"), TEST);
    assert_eq!(world.piecework(&["route", "x", "--json"]).json["ladder"][0]["attempts_seen"], 1);
}

#[test]
fn a_model_does_not_prove_its_own_work() {
    let world = world(&[]);
    world.configure("[team]\nworkers = ['lab:big:low']\nexaminer = 'lab:big:high'");
    world
        .run(&[], script([exam(TEST).into(), vec![fix(), say("Done.")]]))
        .graded("checked")
        .says("wrote the tests, so they prove nothing");
}

#[test]
fn a_made_up_team_examines_only_where_that_is_cheaper_than_its_strongest_worker() {
    for (price, models) in [(0.01, &["deepseek-v4-pro", "deepseek-flash"][..]), (1.2, &["deepseek-v4-pro"])] {
        let mut world = world(&[]);
        world.set("DEEPSEEK_API_KEY", KEY);
        let prices = format!(
            "[models.'deepseek:deepseek-flash']\nprice = {{ input = {price}, cached = 0.01, output = {} }}",
            price * 3.0
        );
        world.put("../data/config.toml", format!("[sources.deepseek]\nbase_url = '{}'\n{prices}", world.server.url));
        let exam = exam(TEST).into_iter().filter(|_| models.len() == 2);
        world.run(&[], exam.chain([fix(), say("Done."), complete()])).graded(if models.len() == 2 {
            "proven"
        } else {
            "reviewed"
        });
        let mut asked = world.models();
        asked.dedup();
        assert_eq!(asked, models);
    }
}

#[test]
fn a_project_check_that_fails_on_the_examiner_s_file_goes_back_to_the_examiner() {
    let world = world(&[(".piecework/config.toml", "checks = ['! grep -r --include=*.py FIXME .']")]);
    let turns = script([exam(&format!("{TEST}# FIXME\n")).into(), two_right_tries().into(), exam(TEST).into()]);
    world.run(&[], turns).graded("checked");
}

#[test]
fn the_examiner_s_second_look_does_not_lose_work_that_conflicts() {
    let world = world(&[]);
    world.run(&["--worktree"], script([exam(TEST).into(), vec![fix(), say("Done.")]])).graded("proven");
    world.put("calc.py", BUGGY.replace("a - b", "a - b  # mine"));
    world.resume(&["Test more"], script([exam(&format!("{TEST}# more\n")).into(), vec![http(401, "no")]])).is("error");
    world.piecework(&["diff", "last"]).says("+    return a + b").says("+# more");
}

#[test]
fn tests_that_clash_with_the_user_s_file_are_written_again_by_the_examiner() {
    let world = world(&[]);
    let clash = world.user_runs("echo '# mine' > test_exam.py", say("Done."));
    world.run(&[], script([exam(TEST).into(), vec![fix(), clash]])).is("needs_user");
    let again = [write("test_again.py", TEST), commands(&["python3 -m unittest test_again"]), say("It is done.")];
    assert_eq!(world.resume(&[], again).graded("proven").json["files"], json!(["calc.py", "test_again.py"]));
    assert_eq!(world.read("test_exam.py"), "# mine\n");
}
