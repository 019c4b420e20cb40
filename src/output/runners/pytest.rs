use super::{Report, before, count, number};

pub fn read(output: &str, report: &mut Report) {
    let mut summaries = Vec::new();
    let mut failed_subtests = 0;
    let mut in_short_summary = false;
    for line in output.lines() {
        let bare = line.trim_matches(['=', '!', ' ']);
        if is_summary(bare) {
            summaries.push((bare, std::mem::take(&mut failed_subtests)));
            in_short_summary = false;
        } else if bare == "short test summary info" {
            in_short_summary = true;
        } else if line.starts_with('!') {
            report.partial |= bare.starts_with("Interrupted") || bare.starts_with("stopping after");
        } else if !in_short_summary {
            continue;
        } else if let Some(rest) = line.strip_prefix("FAILED ").or(line.strip_prefix("ERROR ")) {
            report.fail(before(rest, " - "));
            report.partial |= line.starts_with("ERROR ") && !before(rest, " - ").contains("::");
        } else if line.starts_with("SUBFAIL") {
            failed_subtests += 1;
            report.fail(line.split(' ').find(|word| word.contains("::")).unwrap_or(line));
        }
    }
    // A failing test may itself have printed a pytest run.
    let nested = if output.contains("-- Captured std") { summaries.len().saturating_sub(1) } else { 0 };
    for (summary, failed_subtests) in summaries.into_iter().skip(nested) {
        report.has_errors |= count(summary, &["error", "errors"]) > 0;
        let failed = count(summary, &["failed"]).saturating_sub(failed_subtests);
        report.add(count(summary, &["passed", "xpassed"]), failed, count(summary, &["skipped", "xfailed"]));
    }
}

/// "1 failed, 2 passed in 0.09s"
fn is_summary(line: &str) -> bool {
    const OUTCOMES: [&str; 8] = ["passed", "failed", "skipped", "error", "errors", "deselected", "xfailed", "xpassed"];
    line.rsplit_once(" in ").is_some_and(|(counts, time)| {
        let is_time = before(time, " ").strip_suffix('s').is_some_and(|seconds| seconds.parse::<f64>().is_ok());
        is_time && (counts == "no tests ran" || number(before(counts, " ")).is_some() && count(counts, &OUTCOMES) > 0)
    })
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn failed_subtests_do_not_count_as_tests() {
        let output = "== short test summary info ==\nFAILED t.py::T::bad[a b] - AssertionError: 1 != 2\n\
            SUBFAILED(i=1) t.py::T::sub - no\nSUBFAILED(i=2) t.py::T::sub - no\n\
            3 failed, 2 passed, 1 skipped, 1 xfailed in 61.09s (0:01:01)\n";
        assert_reads(output, Some([2, 1, 2]), &["t.py::T::bad[a b]", "t.py::T::sub"], false);
    }

    #[test]
    fn a_file_that_does_not_load_hides_tests() {
        assert_reads("== short test summary info ==\nERROR t.py\n== 1 error in 0.1s ==", Some([0; 3]), &["t.py"], true);
        assert_reads("\nno tests ran in 0.00s\n", Some([0; 3]), &[], false);
    }
}
