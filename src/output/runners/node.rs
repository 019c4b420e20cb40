//! `node --test`, with the TAP or the spec reporter.

use super::{Counts, Report, before, number};

pub fn read(output: &str, report: &mut Report) {
    let mut counts = Counts::default();
    let mut names = Vec::new();
    for line in output.lines() {
        let bare = line.trim_start();
        let remark = line.strip_prefix("# ").or(line.strip_prefix("ℹ "));
        if let Some((label, value)) = remark.and_then(|remark| remark.split_once(' ')) {
            let value = number(value).unwrap_or(0);
            match label {
                "pass" => counts.passed = value,
                "fail" | "cancelled" => counts.failed += value,
                "skipped" | "todo" => counts.skipped += value,
                "duration_ms" => {
                    report.add(counts.passed, counts.failed, counts.skipped);
                    names.drain(..).for_each(|name| fail(name, report));
                    counts = Counts::default();
                }
                _ => {}
            }
        } else if bare.contains(" # TODO") || bare == "✖ failing tests:" {
            continue;
        } else if let Some((_, name)) = bare.strip_prefix("not ok ").and_then(|rest| rest.split_once(" - ")) {
            names.push(before(name, " # "));
        } else if let Some((name, _)) = bare.strip_prefix("✖ ").and_then(|rest| rest.rsplit_once(" (")) {
            names.push(name);
        } else if line.starts_with("Could not find '") {
            report.add(0, 0, 0);
        }
    }
}

/// A file that does not load is reported as a test with the file's name.
fn fail(name: &str, report: &mut Report) {
    report.partial |= [".js", ".mjs", ".cjs", ".ts"].iter().any(|end| name.ends_with(end));
    report.fail(name);
}

#[cfg(test)]
mod tests {
    use crate::output::runners::tests::assert_reads;

    #[test]
    fn both_reporters_give_the_same_report() {
        let summary = "# tests 3\n# pass 1\n# fail 1\n# cancelled 0\n# skipped 1\n# todo 0\n# duration_ms 4.6\n";
        assert_reads(&format!("    not ok 2 - bad\nnot ok 1 - g\n{summary}"), Some([1, 1, 1]), &["bad", "g"], false);
        let spec = format!("  ✖ bad (0.7ms)\n✖ g (8.3ms)\n{}✖ failing tests:\n", summary.replace('#', "ℹ"));
        assert_reads(&spec, Some([1, 1, 1]), &["bad", "g"], false);
    }
}
