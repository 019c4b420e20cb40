//! Vets the checks that models write, before any worker is held to them.

use super::compare::{Kind, Run};
use super::{Checks, trouble};
use crate::error::{Error, Result};
use crate::output::{list, shorten};
use crate::prompt::fence;
use crate::workspace::Patch;

impl Checks<'_> {
    /// Why a command cannot start on the base, if it cannot. With the `task` that a model wrote it for, also its mistakes.
    pub async fn obstacle(&mut self, command: &str, task: Option<&str>) -> Result<Option<Error>> {
        let check = match self.first_run(command, Kind::Acceptance, &Patch::default()).await? {
            Ok(check) => check,
            Err(error) => return Ok(Some(error)),
        };
        let mistake = task.and_then(|task| self.runner.mistake(command, &check.base, command, task));
        Ok(trouble::is_blocked(command, &check.base, self.workspace).err().or(mistake.map(Error::fault)))
    }

    /// What is wrong with an examiner's `tests`, which lie on `before`. They must fail, and for the task's sake.
    pub async fn vet(
        &mut self,
        commands: &[String],
        tests: &Patch,
        before: &Patch,
        task: &str,
    ) -> Result<Option<String>> {
        let patch = before.clone().under(tests);
        let mut can_prove = false;
        let source: String = tests.changes.keys().filter_map(|path| self.workspace.text_with(&patch, path)).collect();
        for command in commands {
            let mut check = match self.first_run(command, Kind::Acceptance, &patch).await? {
                Ok(check) => check,
                Err(error) => return Ok(Some(error.message)),
            };
            let run = check.base.clone();
            let old = self.runner.run(before, "the base", command).await?;
            if run.failures().is_empty() {
                continue;
            }
            let problem = self
                .flaw(command, &run, &old)
                .or_else(|| self.runner.mistake(command, &run, &format!("{command}\n{source}"), task));
            if let Some(problem) = problem {
                return Ok(Some(format!("{problem}\n\n{}", fence("", &shorten(&run.output.text, 3000)))));
            }
            let again = self.runner.run_again(&patch, "the base", command).await?;
            check.learn_flaky(&run, &again);
            can_prove |= check.can_prove();
        }
        Ok((!can_prove).then(|| {
            "no command fails steadily on the project as it is, so none would show that the task is done".to_owned()
        }))
    }

    /// Why a failing `run` of new tests shows nothing. `old` is the same command's run without them.
    fn flaw(&self, command: &str, run: &Run, old: &Run) -> Option<String> {
        let stale = &run.report.failing & &old.report.failing;
        if let Err(error) = trouble::is_blocked(command, run, self.workspace) {
            Some(error.message)
        } else if run.report.found_no_tests() || !run.has_ended() {
            Some(format!("`{command}` gives no verdict: {}", run.describe()))
        } else if !old.report.partial && !stale.is_empty() && stale != run.report.failing {
            Some(format!("`{command}` also runs tests that failed before yours: {}. Run only your own", list(&stale)))
        } else {
            None
        }
    }
}
