//! `go test`, which counts tests only with `-v`.

use super::{Counts, Report, before};

pub fn read(output: &str, report: &mut Report) {
    let mut counts = Counts::default();
    let mut packages = 0;
    let mut empty_packages = 0;
    let mut names = Vec::new();
    for line in output.lines() {
        let bare = line.trim_start();
        if let Some(name) = bare.strip_prefix("--- FAIL: ") {
            names.push(before(name, " ("));
            counts.failed += 1;
        } else if let Some(rest) = line.strip_prefix("FAIL\t") {
            let package = before(before(rest, "\t"), " [");
            packages += 1;
            if names.is_empty() {
                report.fail(package);
                report.partial = true;
            }
            names.drain(..).for_each(|name| report.fail(&format!("{package} {name}")));
        } else if line.starts_with("ok  \t") || line.starts_with("?   \t") {
            packages += 1;
            empty_packages += u32::from(line.contains("[no test"));
        }
        counts.passed += u64::from(bare.starts_with("--- PASS: "));
        counts.skipped += u64::from(bare.starts_with("--- SKIP: "));
    }
    if packages > 0 && (packages == empty_packages || output.contains("=== RUN ")) {
        report.add(counts.passed, counts.failed, counts.skipped);
        report.partial |= output.contains("\npanic: ");
    }
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn counts_need_verbose_output_and_names_do_not() {
        let quiet = "--- FAIL: TestA (0.00s)\nFAIL\nFAIL\tshop\t0.002s\nFAIL\tshop/db [build failed]\n";
        assert_reads(quiet, None, &["shop TestA", "shop/db"], true);
        let verbose = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n    --- SKIP: TestA/x (0.00s)\nok  \tshop\t(cached)\n";
        assert_reads(verbose, Some([1, 0, 1]), &[], false);
        assert_reads("?   \tshop\t[no test files]\n", Some([0; 3]), &[], false);
    }
}
