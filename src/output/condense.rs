//! Takes out of a known tool's output what only says that things went well. A line that is not known always stays.

use std::borrow::Cow;

use super::{Report, git};

const PYTEST_START: &str = "= test session starts =";
/// Lines that tell of a test that passed, or of the runner itself.
const PASSING_STARTS: [&str; 26] = [
    "platform ",
    "cachedir: ",
    "rootdir: ",
    "plugins: ",
    "configfile: ",
    "testpaths: ",
    "collecting ",
    "collected ",
    "=== RUN",
    "=== PAUSE",
    "=== CONT",
    "--- PASS",
    "ok  \t",
    "?   \t",
    "PASS ",
    "✓ ",
    "✔ ",
    "√ ",
    "# Subtest: ",
    "test result: ok.",
    "Snapshots: ",
    "Time: ",
    "Ran all test suites",
    "Start at ",
    "Duration ",
    "RUN  v",
];
const CARGO_STATUSES: [&str; 10] = [
    "Compiling",
    "Checking",
    "Finished",
    "Running",
    "Doc-tests",
    "Downloading",
    "Downloaded",
    "Updating",
    "Locking",
    "Adding",
];

/// Test runners, compilers, linters and git are known. Other text comes back as it is.
pub fn condense(text: &str) -> Cow<'_, str> {
    match git::condense(text).or_else(|| build_and_tests(text)) {
        Some(lines) => lines.join("\n").into(),
        None => text.into(),
    }
}

fn build_and_tests(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let report = Report::read(text);
    if !has_tests(text, &report) {
        let is_a_build = text.lines().any(|line| severity(line).is_some() || is_cargo_status(line));
        return is_a_build.then(|| diagnostics(text));
    }
    // cargo builds before it tests.
    let tests_start = if text.contains("test result: ") { text.find("\nrunning ").unwrap_or(0) } else { 0 };
    let (build, tests) = text.split_at(tests_start);
    Some([diagnostics(build), without_passes(tests, &report), closing_lines(tests, &report)].concat())
}

/// Whether a known tool's output tells of a failure, for where its exit code is lost.
pub fn shows_failure(text: &str) -> bool {
    const STARTS: [&str; 7] = ["FAIL", "ERROR", "Errors ", "!!!", "Bail out!", "not ok ", "panic: "];
    let report = Report::read(text);
    let is_a_verdict =
        |line: &str| STARTS.iter().any(|start| line.trim_start().starts_with(start)) && !line.contains("# TODO");
    report.has_failures()
        || is_cut_short(text, &report)
        || text.lines().any(|line| severity(line) == Some(Severity::Error))
        || has_tests(text, &report) && text.lines().any(is_a_verdict)
}

fn has_tests(text: &str, report: &Report) -> bool {
    report.counts.is_some() || !report.failing.is_empty() || text.contains(PYTEST_START) || text.contains("ok  \t")
}

/// A run that has crashed or been killed prints no summary.
fn is_cut_short(text: &str, report: &Report) -> bool {
    let starts = text.matches(PYTEST_START).count() + text.lines().filter(|line| is_cargo_start(line)).count();
    starts > report.summaries && !text.contains("-- Captured std")
}

fn is_cargo_start(line: &str) -> bool {
    line.starts_with("running ") && line.split(' ').count() == 3 && line.contains(" test")
}

#[derive(PartialEq)]
enum Part {
    Progress,
    /// What a failing test has printed may look like anything.
    Failure,
    /// pytest's last line counts them.
    Warnings,
    /// The details of a test that passed, which TAP indents by more than this.
    Passed(usize),
}

fn without_passes<'a>(text: &'a str, report: &Report) -> Vec<Cow<'a, str>> {
    let is_tap = text.contains("TAP version");
    let mut kept = Vec::new();
    let mut part = Part::Progress;
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).peekable();
    while let Some(line) = lines.next() {
        let bare = line.trim_start();
        let indent = line.len() - bare.len();
        let banner = (line.starts_with("==") && line.ends_with("==")).then(|| line.trim_matches(['=', ' ']));
        match (banner, &part) {
            (Some("FAILURES" | "ERRORS" | ""), _) => part = Part::Failure,
            (Some("warnings summary"), _) => part = Part::Warnings,
            (Some("test session starts" | "short test summary info"), _) => part = Part::Progress,
            (Some(title), Part::Progress | Part::Warnings) => {
                part = Part::Progress;
                kept.push(title.into());
            }
            (None, Part::Warnings) if line.starts_with("-- Docs:") => part = Part::Progress,
            (None, Part::Warnings) if !super::tells_of_failure(line) => {}
            (None, Part::Passed(outer)) if indent > *outer => {}
            (None, _) if is_tap && bare.starts_with("ok ") => part = Part::Passed(indent),
            _ => {
                if line.starts_with("---- ") && line.ends_with(" ----") {
                    part = Part::Failure;
                } else if line.starts_with("test result: ") || matches!(part, Part::Passed(_)) {
                    part = Part::Progress;
                }
                // Go says whose output follows.
                let is_a_heading = line.starts_with("=== ")
                    && lines.peek().is_some_and(|next| next.starts_with(' ') && !next.contains("--- "));
                if !is_a_rule(bare) && (part != Part::Progress || is_a_heading || !is_passing(line, report)) {
                    kept.push(without_rules(line));
                }
            }
        }
    }
    kept
}

/// What the lines that were taken out add up to.
fn closing_lines(text: &str, report: &Report) -> Vec<Cow<'static, str>> {
    let mut lines = Vec::new();
    let packages = text.lines().filter(|line| line.starts_with("ok  \t")).count();
    if packages > 0 {
        lines.push(format!("packages that passed: {packages}").into());
    }
    if is_cut_short(text, report) {
        lines.push("A test run did not finish.".into());
    } else if text.contains("=== RUN ") || text.contains("test result: ok.") {
        lines.extend(report.tally().map(|tally| format!("in all: {tally}").into()));
    }
    lines
}

fn is_passing(line: &str, report: &Report) -> bool {
    let bare = line.trim_start();
    // A runner that names its failures at the end has no need of its progress.
    let is_named_later = !report.failing.is_empty() && (line.ends_with("%]") || line.ends_with(" ... FAILED"));
    let is_a_dot_line =
        line.ends_with("%]") && !line.contains(['F', 'E']) || bare.bytes().all(|byte| b".s".contains(&byte));
    PASSING_STARTS.iter().any(|start| bare.starts_with(start))
        || is_named_later
        || is_a_dot_line
        || is_a_rule(bare)
        || bare == "PASS"
        || line.ends_with(" ... ok")
        || line.contains(" PASSED ") && (line.ends_with("%]") || line.starts_with("[gw"))
        || is_cargo_start(line)
        || is_cargo_status(line)
        || bare.starts_with("at ") && (bare.contains("node:") || bare.contains("/node_modules/"))
}

fn is_a_rule(line: &str) -> bool {
    line.len() > 8 && line.chars().all(|c| "-_⎯ ".contains(c)) || line.starts_with("note: run with `RUST_BACKTRACE")
}

/// `_____ title _____`
fn without_rules(line: &str) -> Cow<'_, str> {
    match ['_', '-', '=', '⎯'].into_iter().find(|c| line.chars().take(5).all(|other| other == *c) && line.ends_with(*c))
    {
        Some(c) => format!("{c} {} {c}", line.trim_matches(c).trim()).into(),
        None => line.trim_end().into(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Error,
    /// Or a linter's finding, which says all in its first line.
    Warning,
}

/// Of a diagnostic that starts on this line.
fn severity(line: &str) -> Option<Severity> {
    let code = line.split(' ').next().unwrap_or_default().trim_start_matches(|c: char| c.is_ascii_uppercase());
    let is_a_lint = line.starts_with(|c: char| c.is_ascii_uppercase())
        && (3..5).contains(&code.len())
        && code.bytes().all(|byte| byte.is_ascii_digit());
    if line.starts_with("error: ")
        || line.starts_with("error[")
        || line.contains(": error")
        || line.contains("  error  ")
    {
        Some(Severity::Error)
    } else {
        (line.starts_with("warning: ") || line.contains(": warning: ") || line.contains("  warning  ") || is_a_lint)
            .then_some(Severity::Warning)
    }
}

fn is_cargo_status(line: &str) -> bool {
    line.as_bytes().get(12) == Some(&b' ') && CARGO_STATUSES.contains(&line[..12].trim_start())
}

/// Errors stay whole. A warning keeps its first line and its place.
fn diagnostics(text: &str) -> Vec<Cow<'_, str>> {
    let mut kept = Vec::<Cow<str>>::new();
    let mut open = None;
    for line in text.lines() {
        let bare = line.trim_start();
        let gutter = bare.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start();
        let is_source = gutter.starts_with(['|', '+', '~'])
            || gutter.starts_with("- ") && gutter.len() < line.len()
            || bare == "...";
        let is_part =
            is_source || ["= ", "help: ", "note: ", "--> ", "::: "].iter().any(|start| bare.starts_with(start));
        if !is_part {
            open = severity(line);
        }
        match (open, bare.strip_prefix("--> "), kept.last_mut()) {
            (Some(_), Some(place), Some(head)) => head.to_mut().extend([" at ", place]),
            (Some(Severity::Warning), ..) if is_part => {}
            (Some(_), ..) if bare == "|" => {}
            // ESLint lines its findings up in columns.
            (Some(_), ..) if !is_part && line.starts_with(' ') => kept.push(squeezed(line).into()),
            _ if bare.is_empty() || is_cargo_status(line) && !line.contains("Finished") => {}
            _ => kept.push(line.into()),
        }
    }
    kept
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().fold(String::new(), |all, word| all + " " + word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_warning_shrinks_to_a_line_and_an_error_stays_whole() {
        let output = "   Compiling a v0.1.0\nwarning: unused `x`\n --> a.rs:1:5\n  |\n1 | let x;\n  |     ^\n  = note: on\n\n\
            error[E0308]: mismatched types\n --> a.rs:2:9\n  |\n2 | 1 + \"\"\n  |     ^^ expected integer\n";
        let expected = "warning: unused `x` at a.rs:1:5\nerror[E0308]: mismatched types at a.rs:2:9\n2 | 1 + \"\"\n  |     ^^ expected integer";
        assert_eq!(condense(output), expected);
    }

    #[test]
    fn a_diff_loses_no_changed_line() {
        let diff =
            "diff --git a/q.sql b/q.sql\nindex 1..2 100644\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old\n+++ new\n";
        assert_eq!(condense(diff), "diff --git a/q.sql b/q.sql\n@@ -1 +1 @@\n--- old\n+++ new");
    }

    #[test]
    fn no_failure_hides_behind_passes() {
        let start = "=== test session starts ===\n";
        for (output, kept) in [
            (
                format!("{start}== warnings summary ==\nx\n-- Docs: y\nFAIL Coverage too low\n== 2 passed in 1s =="),
                "FAIL Coverage",
            ),
            (format!("{start}t.py .{start}== 1 passed in 1s =="), "did not finish"),
            (format!("{start}!!! KeyboardInterrupt !!!\n== 1 passed in 1s =="), "Keyboard"),
            ("\nrunning 1 test\ntest result: ok. 1 passed\nrunning 2 tests\n(signal: 11)".to_owned(), "did not finish"),
            (
                "TAP version 13\nok 1 - a\n  ---\nBail out! db\n# tests 1\n# pass 1\n# fail 0\n# duration_ms 3"
                    .to_owned(),
                "Bail out",
            ),
            ("Ran 1 test in 0.1s\n\nFAILED (unexpected successes=1)".to_owned(), "unexpected"),
        ] {
            assert!(shows_failure(&output) && condense(&output).contains(kept), "{output}");
        }
        assert!(!shows_failure(&format!("{start}t.py::errors PASSED [100%]\n== 1 passed in 1s ==")));
    }

    #[test]
    fn other_text_stays_as_it_is() {
        assert_eq!(condense("PASS one\n\nok then\n"), "PASS one\n\nok then\n");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_failure_and_all_that_it_printed_survive(
            passes in 0..50usize,
            printed in prop::collection::vec("(PASS|ok|✓|collected|Time:|warning:|\\+|== a ==\nTime:) 函[a-z]{1,6}( \\.\\.\\. ok)?", 0..5),
            is_cargo: bool,
        ) {
            let printed = printed.join("\n");
            let output = if is_cargo {
                "test a ... ok\n".repeat(passes) + &format!("\nfailures:\n\n---- bad stdout ----\n{printed}\n\nfailures:\n    bad\n\ntest result: FAILED. {passes} passed; 1 failed\n")
            } else {
                "t.py::a PASSED [ 1%]\n".repeat(passes) + &format!("=== FAILURES ===\n______ bad ______\n{printed}\n=== 1 failed, {passes} passed in 1s ===\n")
            };
            let short = condense(&output);
            prop_assert!(short.contains(&printed) && short.contains("bad") && short.contains("1 failed"), "{}", short);
            prop_assert!(short.len() < printed.len() + 110, "{}", short);
        }

        #[test]
        fn any_text_can_be_condensed(text in "((commit [0-9a]{40}|diff --git |On branch |error: |warning: | --> |==|F401 |ok )?[ 函=_|a-c0-9-]{0,16}\n){0,9}") {
            prop_assert!(condense(&text).len() <= 2 * text.len());
        }
    }

    #[test]
    fn a_long_output_of_no_known_tool_is_read_in_one_pass() {
        assert!(!shows_failure(&"a line about a test session\n".repeat(100_000)));
    }

    const SAMPLES: [&str; 5] = [
        "=== test session starts ===\nt.py .F [100%]\n=== FAILURES ===\n_____ bad _____\nE   assert 1\n== warnings summary ==\nx\n-- Docs: y\n== 1 failed, 1 passed in 1s ==\n",
        "   Compiling a v0.1.0\nwarning: unused\n --> a.rs:1:5\n  |\n1 | let x;\n\nrunning 1 test\ntest a ... ok\ntest result: ok. 1 passed\n",
        "commit 0123456789012345678901234567890123456789 (HEAD)\nAuthor: A <a@b>\nDate: 1\n\n    m\ndiff --git a/a b/a\n--- a/a\n@@ -1 +1 @@\n+x\n",
        "TAP version 13\nok 1 - a\n  ---\nnot ok 2 - b\n# pass 1\n# fail 1\n# duration_ms 3\n",
        "On branch main\n  (use \"git add\")\n\tmodified:   a\n",
    ];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn an_error_survives_whatever_came_before_it(text in crate::fuzz::mangled(&SAMPLES)) {
            let text = text + "\nerror: the last word\n";
            prop_assert!(shows_failure(&text) && condense(&text).contains("error: the last word"));
        }
    }
}
