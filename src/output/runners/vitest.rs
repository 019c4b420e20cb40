use super::{Report, before, count};

pub fn read(output: &str, report: &mut Report) {
    for line in output.lines() {
        if let Some(name) = line.strip_prefix(" FAIL  ") {
            report.fail(before(name, " [ "));
            report.partial |= !name.contains(" > ");
        } else if line.starts_with("      Tests  ") {
            report.add(
                count(line, &["passed"]),
                count(line, &["failed"]),
                count(line, &["skipped", "todo", "expected"]),
            );
        } else if line.starts_with("No test files found") {
            report.add(0, 0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn files_are_not_counted_as_tests() {
        let output = " FAIL  b.test.js [ b.test.js ]\n FAIL  a.test.js > g > bad\n Test Files  2 failed (2)\n      \
            Tests  1 failed | 1 passed | 1 skipped | 1 todo (4)\n";
        assert_reads(output, Some([1, 1, 2]), &["a.test.js > g > bad", "b.test.js"], true);
    }
}
