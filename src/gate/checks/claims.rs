//! Sets the test counts that a worker reports beside our own.

use std::rc::Rc;

use super::compare::Run;
use crate::output::clip;
use crate::supervise::{Claim, claims_in};

/// A note, when the worker claims more passes than any of our runs had, or misses their failures.
pub fn mismatch(summary: &str, runs: &[Rc<Run>]) -> Option<String> {
    let (sentence, passed, total) = claims_in(summary).into_iter().find_map(|(sentence, claim)| match claim {
        Claim::Passes { passed, total, is_partial: false, .. } => Some((sentence, passed?, total)),
        _ => None,
    })?;
    let counted: Vec<_> = runs.iter().filter_map(|run| Some((run.report.counts?, run))).collect();
    let agrees = counted.iter().any(|(ours, _)| match total {
        _ if ours.failed == 0 => passed <= ours.passed,
        Some(total) => passed == ours.passed && total >= ours.ran(),
        None => passed == ours.passed,
    });
    let (ours, run) = counted.last().filter(|_| !agrees)?;
    Some(format!(
        "The worker reported \"{}\"; our own run has {} of {} passing ({}).",
        clip(sentence.trim_end_matches('.'), 200),
        ours.passed,
        ours.ran(),
        run.describe()
    ))
}
