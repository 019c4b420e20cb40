//! Small projects in which a real tool prints a lot, with one thing wrong.

use super::{World, tools};

pub struct Sample {
    pub command: &'static str,
    files: Vec<(&'static str, String)>,
    /// Run once the files are committed.
    prepare: &'static str,
    /// What a reader needs, to know what is wrong and where.
    pub must_show: &'static [&'static str],
    pub most_bytes: usize,
}

fn many(count: usize, line: &str) -> String {
    (0..count).map(|number| line.replace('#', &number.to_string()).replace('§', "#") + "\n").collect()
}

pub fn all() -> Vec<Sample> {
    let sample = |command, files: &[(&'static str, &String)], must_show, most_bytes| Sample {
        files: files.iter().map(|(path, text)| (*path, (*text).clone())).collect(),
        prepare: "",
        command,
        must_show,
        most_bytes,
    };
    let pytest = many(1400, "def test_price_of_item_#(): assert True")
        + "def test_total():\n    total = 2 + 2\n    assert total == 5\n";
    let unittest = format!(
        "import unittest\nclass T(unittest.TestCase):\n{}    def test_total(self):\n        self.assertEqual(2 + 2, 5)\n",
        many(300, "    def test_item_#(self): pass")
    );
    let manifest = "[package]\nname = 'shop'\nedition = '2021'\n".to_owned();
    let rust = many(300, "§[test] fn item_#() {}") + "#[test]\nfn total() {\n    assert_eq!(2 + 2, 5);\n}\n";
    let broken = many(20, "pub fn f#() {\n    let unused_# = 1;\n}")
        + "pub fn total() {\n    let x = String::new();\n    drop(x);\n    drop(x);\n}\n";
    let go = format!(
        "package shop\nimport \"testing\"\n{}func TestTotal(t *testing.T) {{ t.Fatalf(\"got 4, want 5\") }}\n",
        many(300, "func TestItem#(t *testing.T) {}")
    );
    let jest = many(300, "test('item #', () => {})") + "test('total', () => {\n  expect(2 + 2).toBe(5)\n})\n";
    let node = format!(
        "const test = require('node:test'), assert = require('node:assert')\n{}test('total', () => assert.equal(2 + 2, 5))\n",
        many(300, "test('item #', () => {})")
    );
    let c =
        many(20, "int f#(void) {\n    int unused_#;\n    return 0;\n}") + "int total(void) {\n    return missing;\n}\n";
    let (package, lints, notes) = ("{}".to_owned(), many(30, "import module_#"), many(400, "line #"));
    let git = |command, prepare, must_show, most_bytes| Sample {
        prepare,
        ..sample(command, &[("notes.txt", &notes)], must_show, most_bytes)
    };
    vec![
        sample(
            "pytest -v",
            &[("tests/test_shop.py", &pytest)],
            &["test_total", "assert 4 == 5", "test_shop.py:1403", "1400 passed"],
            499,
        ),
        sample("pytest", &[("tests/test_shop.py", &pytest)], &["test_total", "assert 4 == 5", "1400 passed"], 499),
        sample(
            "python3 -m unittest -v",
            &[("test_shop.py", &unittest)],
            &["test_total", "4 != 5", "line 304", "301 tests"],
            500,
        ),
        sample(
            "cargo test",
            &[("Cargo.toml", &manifest), ("src/lib.rs", &rust)],
            &["total", "left: 4", "lib.rs:303", "300 passed"],
            500,
        ),
        sample(
            "cargo build",
            &[("Cargo.toml", &manifest), ("src/lib.rs", &broken)],
            &["E0382", "lib.rs:64", "value moved here", "unused_19"],
            2000,
        ),
        sample(
            "go test -v",
            &[("go.mod", &"module shop\n".to_owned()), ("shop_test.go", &go)],
            &["TestTotal", "got 4, want 5", "shop_test.go:303", "300 passed"],
            300,
        ),
        sample(
            "jest --verbose",
            &[("package.json", &package), ("shop.test.js", &jest)],
            &["total", "Received: 4", "shop.test.js:302", "300 passed"],
            700,
        ),
        sample(
            "vitest run --globals --reporter=verbose",
            &[("package.json", &package), ("shop.test.js", &jest)],
            &["total", "expected 4 to be 5", "shop.test.js:302", "300 passed"],
            800,
        ),
        sample("node --test", &[("shop.test.js", &node)], &["total", "4 == 5", "shop.test.js:302", "pass 300"], 1000),
        sample("cc -Wall -c shop.c", &[("shop.c", &c)], &["missing", "shop.c:82", "unused_19"], 2800),
        sample("ruff check --select F", &[("shop.py", &lints)], &["module_29", "shop.py:30", "30 errors"], 2000),
        git("git status", "echo x >> notes.txt; touch a b c; git add a", &["notes.txt", "new file", "b\n"], 300),
        git("git diff", "sed -i 's/0$/0!/' notes.txt", &["-line 390\n+line 390!"], 4500),
        git(
            "git log -30",
            "for n in $(seq 30); do git commit -q --allow-empty -m \"Step $n\"; done",
            &["Step 1\n", "Step 30"],
            2000,
        ),
    ]
}

impl Sample {
    pub fn world(&self) -> World {
        let mut world = World::new(&Vec::from_iter(self.files.iter().map(|(path, text)| (*path, text.as_str()))));
        world.set(
            "PATH",
            &format!("{0}/python/bin:{0}/node/node_modules/.bin:{1}", tools().display(), world.env["PATH"]),
        );
        world.set("TMPDIR", world.top.to_str().unwrap().to_owned().as_str());
        world.sh(self.prepare);
        world
    }
}
