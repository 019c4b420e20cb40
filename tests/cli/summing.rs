//! `sum`.

use crate::support::*;

fn world() -> World {
    let mut world = World::calc(&[]);
    world.set("TMPDIR", world.top.to_str().unwrap().to_owned().as_str());
    world
}

#[test]
fn errors_beside_many_passes_stay_a_failure_and_the_whole_text_can_be_had() {
    let world = world();
    let output = "t.py::test_a PASSED [ 1%]\n".repeat(1400) + "==== 1400 passed, 3 errors in 2.00s ====\n";
    world.put("output", &output);
    let short = world.piecework(&["sum", "--", "sh", "-c", "cat output; exit 2"]).exits(2).stdout;
    let (summary, command) = short.split_once("; all: ").unwrap();
    assert_eq!(summary, "1400 passed, 3 errors in 2.00s\n[failed with exit code 2");
    assert_eq!(world.sh(command.trim_end_matches([']', '\n'])), output);
    assert_has(&world.piped(&["sum"], output).exits(1).stdout, "3 errors");
}

#[test]
fn short_or_unknown_output_stays_and_the_exit_code_is_kept() {
    let world = world();
    assert_eq!(world.piecework(&["sum", "--", "echo", "a  $b", "--json"]).exits(0).stdout, "a  $b --json\n");
    assert_eq!(
        world.piecework(&["sum", "echo $LAB_KEY >&2; exit 7"]).exits(7).stdout,
        "[redacted]\n[failed with exit code 7]\n"
    );
    world.piecework(&["sum", "--", "no-such-program", "x"]).exits(127).says("not found");
    world.piecework(&["sum", "kill -9 $$"]).exits(137);
    let unsaved = world.command(&["sum", "seq 9000; exit 3"]).env("TMPDIR", "/nowhere").output().unwrap();
    assert_eq!(Ran::from(unsaved).exits(3).stdout.lines().count(), 9001);
    let ran = world
        .piecework(&["sum", "--json", "--limit", "500", "seq 50000; printf 'Error: 函\\377\\n'; seq 50000"])
        .exits(0);
    let summary = ran.json["summary"].as_str().unwrap();
    assert!(summary.len() < 600 && summary.contains("Error: 函") && summary.ends_with("50000"), "{summary}");
}

#[test]
fn a_worker_gets_the_same_short_text() {
    let world = world();
    let tests: String = (0..200).map(|number| format!("    def test_{number}(self): pass\n")).collect();
    world.put("test_calc.py", format!("{TEST}{tests}"));
    let command = "python3 -m unittest -v";
    let own = world.piecework(&["sum", command]).exits(1).stdout;
    world.run(&["--mode", "write", "--retries", "0"], [bash(command), say("It fails.")]);
    let failure = &own[..own.find("Ran 202 tests").unwrap()];
    assert!(failure.contains("AssertionError: -1 != 5") && failure.len() < 500, "{failure}");
    assert!(world.told(1).contains(failure) && world.told(1).len() < 800, "{}", world.told(1));
}

#[test]
#[ignore = "needs the test runners that scripts/test installs"]
fn the_real_output_of_each_tool_keeps_its_failure_and_shrinks() {
    for sample in samples::all() {
        let world = sample.world();
        let whole = Ran::from(world.shell(&format!("{} 2>&1", sample.command)).output().unwrap());
        let short = world.piecework(&["sum", sample.command]).exits(whole.code).stdout;
        sample.must_show.iter().for_each(|part| assert_has(&short, part));
        assert!(
            short.len() <= sample.most_bytes.min(whole.stdout.len() + 40),
            "{}: {} of {} bytes:\n{short}",
            sample.command,
            short.len(),
            whole.stdout.len()
        );
    }
}
