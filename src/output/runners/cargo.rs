//! `cargo test` and `cargo nextest`.

use super::{Report, before, count};

pub fn read(output: &str, report: &mut Report) {
    let mut listed = Vec::new();
    let mut in_list = false;
    let mut after_nextest_summary = false;
    for line in output.lines() {
        let bare = line.trim_start();
        if line == "failures:" {
            // The heading comes twice: over the output of the failures, then over their names.
            listed.clear();
            in_list = true;
        } else if line.starts_with("test result: ") {
            report.add(count(line, &["passed"]), count(line, &["failed"]), count(line, &["ignored"]));
            listed.drain(..).for_each(|name| report.fail(name));
            in_list = false;
        } else if in_list && let Some(name) = line.strip_prefix("    ") {
            // A doc test's name holds its line number, which any edit may move.
            listed.push(before(name, " (line "));
        } else if let Some((start, counts)) = bare.split_once(" run: ").filter(|_| bare.starts_with("Summary [")) {
            report.add(count(counts, &["passed"]), count(counts, &["failed", "timed"]), count(counts, &["skipped"]));
            report.partial |= start.contains('/');
            after_nextest_summary = true;
        } else if after_nextest_summary
            && ["FAIL", "SIG", "TIMEOUT", "ABORT"].iter().any(|word| before(bare, " [").contains(word))
            && let Some((_, name)) = bare.split_once("] ")
        {
            report.fail(name.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(name, |(_, name)| name));
        }
    }
    if output.contains("error: no test target named") {
        report.add(0, 0, 0);
    }
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn names_come_from_the_last_list() {
        let output = "failures:\n\n---- bad stdout ----\n    left: 1\n\nfailures:\n    bad\n    src/lib.rs - f (line 3)\n\n\
            test result: FAILED. 1 passed; 2 failed; 1 ignored; 0 measured; 4 filtered out; finished in 0.21s\n";
        assert_reads(output, Some([1, 2, 1]), &["bad", "src/lib.rs - f"], false);
    }

    #[test]
    fn nextest_is_read_from_its_summary() {
        let output = "    test result: FAILED. 0 passed; 1 failed\n     Summary [   0.2s] 2/9 tests run: 1 passed, \
            1 failed, 1 skipped\n        FAIL [   0.202s] (2/9) shop bad\n";
        assert_reads(output, Some([1, 1, 1]), &["shop bad"], true);
    }
}
