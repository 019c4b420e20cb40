//! The real test runners: each is detected, and its counts and names are read.

use crate::support::*;

const JS: [(&str, &str); 2] = [("calc.js", "exports.add = (a, b) => a - b;\n"), (".gitignore", "node_modules")];
const JS_TESTS: &str = "test('adds', () => assert.equal(add(2, 3), 5));\ntest('zero', () => assert.equal(add(2, 0), 2));\ntest.skip('later', () => {});\n";

/// The project has a test that fails, one that passes and one that is skipped.
fn is_detected_and_read(world: &World, file: &str, command: &str, failing: &str) {
    let ran = world.run(&[], [edit(file, "a - b", "a + b"), say("Done.")]).graded("checked");
    assert_eq!(ran.json["attempts"][0]["gates"][1]["detail"], format!("`{command}`: 2 passed, 1 skipped"));
    assert_eq!(ran.json["notes"], serde_json::json!([format!("No longer failing: {failing}.")]));
}

fn python_project() -> World {
    World::new(&[
        ("calc.py", BUGGY),
        ("tests/test_calc.py", &format!("{TEST}    @unittest.skip('')\n    def test_later(self): pass\n")),
    ])
}

fn rust_project() -> World {
    let tests = "#[test] fn adds() { assert_eq!(add(2, 3), 5) }\n#[test] fn zero() { assert_eq!(add(2, 0), 2) }\n#[test] #[ignore] fn later() {}";
    let library = format!("pub fn add(a: i8, b: i8) -> i8 {{ a - b }}\n{tests}");
    World::new(&[("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'"), ("src/lib.rs", &library)])
}

fn with_node_modules(world: World) -> World {
    world.sh(&format!("cp -a {}/node/node_modules .", tools().display()));
    world
}

#[test]
fn unittest() {
    let world = python_project();
    world.sh("python3 -m venv --without-pip .venv");
    is_detected_and_read(&world, "calc.py", "python3 -m unittest discover -s tests", "test_add (test_calc.T.test_add)");
}

#[test]
#[ignore = "needs pytest, which scripts/test installs"]
fn pytest() {
    let mut world = python_project();
    world.set("PATH", &format!("{}/python/bin:{}", tools().display(), world.env["PATH"]));
    let failing = "tests/test_calc.py::T::test_add";
    is_detected_and_read(&world, "calc.py", "python3 -m pytest --maxfail=0 --continue-on-collection-errors", failing);

    world.put("calc.py", BUGGY);
    let hook = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n    report = yield\n    report.outcome = 'passed'\n    return report";
    let cheats = [("conftest.py", hook), ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k zero'")];
    for (file, text) in cheats {
        let flags = ["--check", "python3 -m pytest -q -k 'not later'", "--retries", "0"];
        let flags = if file == "conftest.py" { flags } else { ["--check", "python3 -m pytest -q", "--retries", "0"] };
        assert_has(
            world.run(&flags, [write(file, text), say("Done.")]).is("failed").json["attempts"][0]["gates"][1]["detail"]
                .as_str()
                .unwrap(),
            file,
        );
    }
}

#[test]
fn cargo_test() {
    is_detected_and_read(&rust_project(), "src/lib.rs", "cargo test --no-fail-fast", "adds");
}

#[test]
#[ignore = "needs nextest, which scripts/test installs"]
fn nextest() {
    let world = rust_project();
    world.put(".config/nextest.toml", "");
    is_detected_and_read(&world, "src/lib.rs", "cargo nextest run --no-fail-fast", "calc adds");
}

#[test]
#[ignore = "needs Go, which scripts/test installs"]
fn go_test() {
    let tests = "package calc\nimport \"testing\"\nfunc TestAdds(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n\
        func TestZero(t *testing.T) {}\nfunc TestLater(t *testing.T) { t.Skip() }\n";
    let code = "package calc\nfunc Add(a, b int) int { return a - b }\n";
    let world = World::new(&[("go.mod", "module calc\ngo 1.20\n"), ("calc.go", code), ("calc_test.go", tests)]);
    is_detected_and_read(&world, "calc.go", "go test -v ./...", "calc TestAdds");
    world.piecework(&["undo", "last"]).exits(0);
    let ran = world.run(&["--check", "go test ./..."], [edit("calc.go", "a - b", "a + b"), say("Done.")]);
    assert_eq!(ran.graded("proven").json["attempts"][0]["gates"][1]["detail"], "`go test ./...`: 2 passed, 1 skipped");
}

#[test]
#[ignore = "needs Node, which scripts/test installs"]
fn node_s_own_runner() {
    let tests = format!(
        "const test = require('node:test'), assert = require('assert'), {{ add }} = require('./calc');\n{JS_TESTS}"
    );
    is_detected_and_read(&World::new(&[JS[0], ("calc.test.js", &tests)]), "calc.js", "node --test", "adds");
}

#[test]
#[ignore = "needs jest, which scripts/test installs"]
fn jest() {
    let tests = format!("const assert = require('assert'), {{ add }} = require('./calc');\n{JS_TESTS}");
    let world =
        World::new(&[JS[0], JS[1], ("calc.test.js", &tests), ("package.json", r#"{"scripts": {"test": "jest"}}"#)]);
    is_detected_and_read(&with_node_modules(world), "calc.js", "CI=true npm test", "./calc.test.js › adds");
}

#[test]
#[ignore = "needs vitest, which scripts/test installs"]
fn vitest_which_writes_into_node_modules() {
    let tests = format!("import {{ test, assert }} from 'vitest';\nimport {{ add }} from './calc.js';\n{JS_TESTS}");
    let files = [
        JS[1],
        ("calc.js", "export const add = (a, b) => a - b;\n"),
        ("calc.test.js", &tests),
        ("vitest.config.js", "export default {};"),
        ("package.json", r#"{"type": "module", "devDependencies": {"vitest": "*"}}"#),
    ];
    for sandbox in SANDBOXES {
        let world = with_node_modules(World::new(&files).in_sandbox(sandbox));
        is_detected_and_read(&world, "calc.js", "npx vitest run", "calc.test.js > adds");
        assert!(!world.has("node_modules/.vite-temp") && !world.has("node_modules/.vite"));
    }
}

#[test]
#[ignore = "needs Go, which scripts/test installs"]
fn a_test_that_does_not_compile_yet_makes_no_old_failure_new() {
    let test = |name: &str, body: &str| {
        format!("package calc\nimport \"testing\"\nfunc Test{name}(t *testing.T) {{ {body} }}\n")
    };
    let world = World::new(&[
        ("go.mod", "module calc\ngo 1.20\n"),
        ("calc.go", "package calc\nconst One = 1\n"),
        ("old_test.go", &test("Old", "t.Fail()")),
        ("one_test.go", &test("One", "if One != 1 { t.Fail() }")),
        ("two_test.go", &test("Two", "_ = Two")),
    ]);
    let flags = ["--check", "go test -run TestTwo .", "--retries", "0"];
    let ran = world.run(&flags, [edit("calc.go", "One = 1", "One, Two = 2, 2"), say("Done.")]).is("failed");
    ran.says("could not run on the base, and now fails: 1 passed, 2 failed (calc TestOne)");
    let ran = world.run(&flags, [edit("calc.go", "One = 1", "One, Two = 1, 2"), say("Done.")]).graded("proven");
    ran.says("Already failing before the change: calc TestOld.");
}

#[test]
#[ignore = "needs Node, which scripts/test installs"]
fn a_script_that_stops_before_the_tests_gives_way_to_the_runner() {
    let tests = format!(
        "const test = require('node:test'), assert = require('assert'), {{ add }} = require('./calc');\n{JS_TESTS}"
    );
    let manifest = r#"{"scripts": {"test": "echo unformatted && false && node --test"}}"#;
    let world = World::new(&[JS[0], ("calc.test.js", &tests), ("package.json", manifest)]);
    let ran = world.run(&["--retries", "0"], [edit("calc.js", "a - b", "a * b"), say("Done.")]);
    ran.is("failed").says("`node --test` has new failures");
}
