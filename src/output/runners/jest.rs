use super::{Report, before, count};

pub fn read(output: &str, report: &mut Report) {
    let mut file = None;
    for line in output.lines() {
        if let Some(rest) = line.strip_prefix("FAIL ") {
            file = Some(before(rest, " ("));
        } else if line.starts_with("PASS ") {
            file = None;
        } else if let Some((file, name)) = file.zip(line.strip_prefix("  ● ")) {
            match name {
                "Console" => {}
                "Test suite failed to run" => {
                    report.fail(file);
                    report.partial = true;
                }
                name => report.fail(&format!("{file} › {name}")),
            }
        } else if line.starts_with("Tests: ") && line.ends_with(" total") {
            report.add(count(line, &["passed"]), count(line, &["failed"]), count(line, &["skipped", "todo"]));
        } else if line.starts_with("No tests found") {
            report.add(0, 0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn names_carry_their_file() {
        let output = "FAIL ./a.test.js (5.1 s)\n  ● Console\n  ● g › bad\nFAIL ./b.test.js\n  ● Test suite failed to run\n\
            Tests:       1 failed, 1 skipped, 1 todo, 1 passed, 4 total\n";
        assert_reads(output, Some([1, 1, 2]), &["./a.test.js › g › bad", "./b.test.js"], true);
    }
}
