//! Decides whether a reviewer's command shows a defect of the result.

use super::compare::{Check, Kind, Run};
use super::scripts::Reach;
use super::{Runner, trouble};
use crate::card::Card;
use crate::error::Result;
use crate::gate::Submission;
use crate::sandbox::Exit;

impl Runner<'_> {
    /// What the repro printed, or why it confirms nothing. `is_tied` says that it names the goal or a constraint.
    pub async fn reproduce(
        &mut self,
        repro: &str,
        Submission { patch, floor, .. }: &Submission,
        is_tied: bool,
        card: &Card,
    ) -> Result<Result<String, &'static str>> {
        let run = self.run(patch, "the result", repro).await?;
        if run.failures().is_empty() {
            return Ok(Err("its repro passes"));
        }
        let check = Check::new(repro, Kind::Repro, run.clone());
        let reach = Reach::of(repro, card, self.workspace, patch);
        if matches!(run.output.exit, Exit::Code(126 | 127))
            || run.report.found_no_tests()
            || trouble::cannot_start(&check, &reach, card, false).is_err()
            || trouble::is_blocked(repro, &run, self.workspace).is_err()
        {
            return Ok(Err("its repro cannot start"));
        } else if run.has_ended() && self.run_again(patch, "the result", repro).await?.failures().is_empty() {
            return Ok(Err("its repro is flaky"));
        }
        let has_failed_before = !self.run(floor, "the base", repro).await?.failures().is_empty();
        if has_failed_before && !is_tied {
            return Ok(Err("its repro failed before too, and names no constraint"));
        }
        let bare = self.run_without_project(repro).await?;
        Ok(if are_alike(&run, &bare) {
            Err("its repro fails the same way without the project")
        } else if has_failed_before && self.mistake(repro, &run, repro, &card.brief()).is_some() {
            Err("its repro fails by a mistake of its own")
        } else {
            Ok(run.output.text.clone())
        })
    }
}

/// Times, addresses and the frames of a trace differ from run to run, so only the exit and the last words count.
fn are_alike(a: &Run, b: &Run) -> bool {
    let ending = |run: &Run| {
        let mut lines = run.output.text.lines().map(str::trim).filter(|line| !line.is_empty());
        let cause = lines.clone().rfind(|line| line.to_lowercase().contains("error"));
        [cause, lines.next_back()].map(|line| line.unwrap_or_default().replace(|c: char| c.is_ascii_hexdigit(), ""))
    };
    a.output.exit == b.output.exit && a.report.failing == b.report.failing && ending(a) == ending(b)
}
