//! Python's `unittest`.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::{Report, before, number};

pub fn read(output: &str, report: &mut Report) {
    let missing = LazyCell::new(|| missing_names(output));
    let mut ran = None;
    let mut unloaded = 0;
    let mut previous = "";
    for line in output.lines().filter(|line| !line.is_empty()) {
        if previous.starts_with("=====")
            && let Some(name) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: "))
        {
            // Subtests follow the name in brackets of their own.
            let name = name.find(')').map_or(name, |end| &name[..=end]);
            let did_not_load = name.contains("loader._FailedTest");
            unloaded += u64::from(did_not_load);
            report.partial |= did_not_load || name.starts_with("setUp");
            // A test that does not exist has not failed, unlike one whose import is missing.
            if !(did_not_load && missing.contains(before(name, " "))) {
                report.fail(name);
            }
        } else if let Some(rest) = line.strip_prefix("Ran ").filter(|rest| rest.contains(" test")) {
            ran = number(before(rest, " "));
        } else if ["OK", "FAILED", "NO TESTS RAN"].contains(&before(line, " ("))
            && let Some(ran) = ran.take()
        {
            let skipped = field(line, "skipped=") + field(line, "expected failures=");
            let executed = ran.saturating_sub(skipped + unloaded);
            let failed = (field(line, "failures=") + field(line, "errors=")).saturating_sub(unloaded).min(executed);
            report.add(executed - failed, failed, skipped);
            unloaded = 0;
        }
        previous = line;
    }
}

/// A number in a line such as "FAILED (failures=1, skipped=2)".
fn field(line: &str, name: &str) -> u64 {
    line.split(['(', ')', ',']).filter_map(|part| number(part.trim().strip_prefix(name)?)).sum()
}

/// The modules and attributes that Python did not find.
fn missing_names(output: &str) -> HashSet<&str> {
    let lines = output.lines().filter(|line| line.contains("No module named") || line.contains("has no attribute"));
    lines.filter_map(|line| line.strip_suffix('\'')?.rsplit(['\'', '.']).next()).collect()
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn subtests_share_their_test_s_name() {
        let output = "======\nFAIL: sub (t.T.sub) (i=1)\n------\nRan 4 tests in 0.001s\n\n\
            FAILED (failures=1, skipped=1, expected failures=1)\n";
        assert_reads(output, Some([1, 1, 2]), &["sub (t.T.sub)"], false);
    }

    #[test]
    fn a_missing_test_module_is_no_failing_test() {
        let output = |missing| {
            format!(
                "======\nERROR: t (unittest.loader._FailedTest.t)\nModuleNotFoundError: No module named '{missing}'\n\
                 Ran 1 test in 0.0s\n\nFAILED (errors=1)\n"
            )
        };
        assert_reads(&output("tests.t"), Some([0; 3]), &[], true);
        assert_reads(&output("shop"), Some([0; 3]), &["t (unittest.loader._FailedTest.t)"], true);
    }
}
