//! Tells a test that fails for the task's sake from one that fails by itself, by what common toolchains print.

use std::collections::HashSet;

use regex::Regex;

use super::Runner;
use super::compare::Run;
use crate::output::{clip, pattern};

impl Runner<'_> {
    /// Says how `command` fails by itself, if it does. `source` is what a model wrote for it.
    pub(super) fn mistake(&self, command: &str, run: &Run, source: &str, task: &str) -> Option<String> {
        let base = self.workspace.base();
        let exists = |name: &str| {
            base.files.keys().flat_map(|path| path.split('/')).any(|part| part.split('.').next() == Some(name))
        };
        let line = Written { source, task, exists: &exists }.mistake(run).filter(|_| !run.failures().is_empty())?;
        Some(format!(
            "`{command}` fails by a mistake of its own, or on a name that the task does not give: {}",
            clip(line, 200)
        ))
    }
}

/// A test, repro or check that a model wrote.
struct Written<'a> {
    source: &'a str,
    task: &'a str,
    /// Whether the project has a file or folder of this name, extension aside.
    exists: &'a dyn Fn(&str) -> bool,
}

impl Written<'_> {
    /// The line that shows it failing by itself: it does not parse, or misses a name that the task does not give.
    fn mistake<'r>(&self, run: &'r Run) -> Option<&'r str> {
        // A test may expect such an error, or quote one.
        let is_stated =
            |line: &&str| !line.contains("ssertionError") && !self.source.contains(line.trim_start_matches('E').trim());
        run.output.text.lines().filter(is_stated).find(|line| self.is_a_mistake(line, run))
    }

    fn is_a_mistake(&self, line: &str, run: &Run) -> bool {
        let undefined = pattern!(r"NameError: name '(\w+)' is not defined|ReferenceError: ([\w$]+) is not defined");
        let module = pattern!(
            r"(?:No module named|Cannot find (?:module|package)|can't open file) '([^']+)'|([^\s:]+): No such file"
        );
        let member = pattern!(
            r"(?x) (?:cannot\ import\ name | fixture | provide\ an\ export\ named | (?:module\ '[^']*' | '[A-Z]\w*'\ object)\ has\ no\ attribute)\ '([^']+)'
                 | (?:cannot\ find\ [a-z\ ,]+ | unresolved\ imports? | no\ method\ named | undeclared\ [a-z\ ]+)\ `([^`]+)`
                 | undefined:\ (\S+) | (\w+)\ undefined\ \(type | ([\w$]+)\)?\ is\ not\ a\ function | ([^\s:]+):\ command\ not\ found"
        );
        let unparsable = pattern!(
            r"(Syntax|Indentation|Tab)Error: |syntax error|unclosed delimiter|^error: expected |: expected '|(imported|declared) and not used"
        );
        if let Some(name) = name_in(undefined, line) {
            // Where the test does import the name, it is the project's code that lacks it.
            let imports: String =
                self.source.split_inclusive(['\n', ';', '\'', '"']).filter(|line| is_import(line)).collect();
            let is_imported = has(&imports, name) && name != "require" || imports.contains('*') && self.is_given(name);
            has(self.source, name) && !is_imported
        } else if let Some(name) = name_in(module, line) {
            // One that the project has is being looked for in the wrong place.
            has(self.source, name) && (!self.is_given(name) || (self.exists)(name) && !line.contains("No such file"))
        } else if let Some(name) = name_in(member, line) {
            has(self.source, name) && !self.is_given(name) && !line.contains("'NoneType'")
        } else {
            unparsable.is_match(line)
                && !line.contains("JSON")
                && run.report.counts.is_none_or(|counts| counts.passed == 0)
        }
    }

    /// Whether each part of the name is a word of the task, or a short form of one.
    fn is_given(&self, name: &str) -> bool {
        let given: HashSet<_> = words(self.task).flat_map(parts).collect();
        let is_short_for =
            |part: &str, word: &str| word.starts_with(part) && part.len() > 2 && part.len() + 1 < word.len();
        parts(name).iter().all(|part| given.contains(part) || given.iter().any(|word| is_short_for(part, word)))
    }
}

/// The last word of the first name that `regex` captures.
fn name_in<'a>(regex: &Regex, line: &'a str) -> Option<&'a str> {
    const EXTENSIONS: [&str; 6] = ["py", "js", "mjs", "cjs", "ts", "sh"];
    let whole = regex.captures(line)?.iter().skip(1).flatten().next()?.as_str();
    words(whole).filter(|word| !EXTENSIONS.contains(word)).last()
}

fn has(text: &str, name: &str) -> bool {
    words(text).any(|word| word == name)
}

pub fn is_import(line: &str) -> bool {
    ["import ", "from ", "use "].iter().any(|start| line.trim_start().starts_with(start)) || line.contains("require(")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// `toRoman` and `to_roman` are both "to" and "roman".
fn parts(name: &str) -> Vec<String> {
    let spaced = pattern!("([a-z0-9])([A-Z])").replace_all(name, "${1}_$2").to_lowercase();
    spaced.split('_').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sandbox::{Exit, Output};

    fn is_own(source: &str, line: &str) -> bool {
        let run = Run::new(Output { exit: Exit::Code(1), text: line.to_owned() });
        Written { source, task: "Add to_roman to numerals.py in shop, and multiply", exists: &|name| name == "shop" }
            .mistake(&run)
            .is_some()
    }

    #[test]
    fn a_name_that_the_task_asks_for_may_be_missing() {
        for (source, line) in [
            ("from numerals import to_roman", "ImportError: cannot import name 'to_roman' from 'numerals'"),
            ("import numerals", "E   ModuleNotFoundError: No module named 'numerals'"),
            ("calc.mul(1, 2)", "AttributeError: module 'calc' has no attribute 'mul'"),
            ("find(1).price", "AttributeError: 'NoneType' object has no attribute 'price'"),
            ("require('../numerals.js')", "Error: Cannot find module '../numerals.js'"),
            ("toRoman(1)", "TypeError: toRoman is not a function"),
            ("use calc::to_roman;", "error[E0432]: unresolved import `calc::to_roman`"),
            ("ToRoman(1)", "./a_test.go:6:5: undefined: ToRoman"),
            ("import math\nmath.pi", "NameError: name 'math' is not defined"),
            (
                "import {toRoman} from './n.js'",
                "# SyntaxError: The requested module './n.js' does not provide an export named 'toRoman'",
            ),
            ("f().startswith('2')", "AttributeError: 'int' object has no attribute 'startswith'"),
            ("total([])", "NameError: name 'totl' is not defined"),
        ] {
            assert!(!is_own(source, line), "{line}");
        }
    }

    #[test]
    fn a_typo_or_a_forgotten_import_is_the_test_s_own() {
        for (source, line) in [
            ("def test(:", "E   SyntaxError: invalid syntax"),
            ("import numeralss", "ModuleNotFoundError: No module named 'numeralss'"),
            ("from numerals import to_romn", "ImportError: cannot import name 'to_romn' from 'numerals'"),
            ("calc.multipl(1, 2)", "AttributeError: module 'calc' has no attribute 'multipl'"),
            ("import shop", "ModuleNotFoundError: No module named 'shop'"),
            ("const a = require('a')", "ReferenceError: require is not defined in ES module scope"),
            ("t.Fatall()", "./a_test.go:6:5: t.Fatall undefined (type *testing.T has no field or method Fatall)"),
            ("to_roman(1)", "NameError: name 'to_roman' is not defined"),
            ("self.assertEqul(1, 1)", "AttributeError: 'T' object has no attribute 'assertEqul'"),
            ("asert.equal(1, 1)", "ReferenceError: asert is not defined"),
            ("use clac::add;", "error[E0433]: failed to resolve: use of undeclared crate or module `clac`"),
            ("fmt.Println()", "./a_test.go:6:5: undefined: fmt"),
        ] {
            assert!(is_own(source, line), "{line}");
        }
    }

    const ERRORS: [&str; 3] = [
        "ImportError: cannot import name 'to_romn' from 'numerals'",
        "Error: Cannot find module '../shop.js'\nNameError: name 'to_romn' is not defined",
        "error[E0432]: unresolved import `calc::toRomn`",
    ];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn an_error_that_the_test_quotes_is_never_its_mistake(output in crate::fuzz::mangled(&ERRORS)) {
            prop_assert!(!is_own(&output, &output));
            prop_assert!(is_own("import shop; to_romn(toRomn)", &(output + "\nNameError: name 'to_romn' is not defined")));
        }
    }
}
