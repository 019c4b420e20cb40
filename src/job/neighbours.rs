//! A queued job's work must not break that of the jobs beside it.
//!
//! Running every earlier check for every job would take time by the square. So the likeliest run before each delivery,
//! and all of them once at the end of a batch.

use serde::{Deserialize, Serialize};

use super::{Desk, Job, site};
use crate::config::{Config, ProjectConfig};
use crate::error::{Error, Result};
use crate::gate::{Checks, Runner};
use crate::receipt::Status;
use crate::workspace::{Patch, Store};

/// How many of the latest landings are looked at, and how many checks share one start of the sandbox.
const WINDOW: u32 = 32;
/// Those that share a file with the work run whatever they take, up to so many.
const MOST_RELATED: usize = 8;
/// The others get as long as the job's own checks take, or this many seconds.
const LEAST_SECONDS: f64 = 0.1;
/// About what a check's time holds of starting the sandbox.
const SANDBOX_SECONDS: f64 = 0.015;

#[derive(Serialize, Deserialize)]
struct Landing {
    job: String,
    name: String,
    /// Where its checks run.
    place: String,
    at: jiff::Timestamp,
    files: Vec<String>,
    checks: Vec<String>,
    seconds: f64,
}

impl Job {
    fn checks(&self) -> Vec<String> {
        self.course.whole_standard(&self.card, &Patch::default()).card.acceptance_tests
    }
}

impl Desk {
    fn landing(&self, job: &Job) -> Result<Landing> {
        let checks = job.checks();
        let in_checks = job.card.acceptance_tests.iter().flat_map(|check| crate::output::path_words(check));
        let words = job.card.named_paths().chain(in_checks).filter(|word| word.contains(['.', '/']));
        let named = words.filter_map(|word| job.folder.relative(word));
        let mut seconds = 0.0;
        for check in &checks {
            seconds += (self.ledger.seconds_of_check(&job.id, check)? - SANDBOX_SECONDS).max(0.003);
        }
        Ok(Landing {
            job: job.id.clone(),
            name: job.name(),
            place: job.folder.here(),
            at: jiff::Timestamp::now(),
            files: job.files().into_iter().chain(named).take(200).collect(),
            checks,
            seconds,
        })
    }

    pub(super) fn note_landing(&self, job: &Job) -> Result<()> {
        job.terms.batch.map_or(Ok(()), |batch| self.ledger.add_landing(batch, &job.id, &self.landing(job)?))
    }

    /// A job may outdate the checks of those that it needs, and of those that had landed before it was written.
    pub(super) async fn spare_neighbours(&self, job: &mut Job, patch: &Patch, runner: &mut Runner<'_>) -> Result<()> {
        let Some(batch) = job.terms.batch.filter(|_| !patch.is_empty()) else { return Ok(()) };
        let own = self.landing(job)?;
        let mut others = Vec::new();
        for (_, other) in self.ledger.landings::<Landing>(batch, i64::MAX, WINDOW)? {
            let has_other_checks = other.checks.iter().any(|check| !own.checks.contains(check));
            if other.job != job.id
                && other.place == own.place
                && other.at > job.created_at
                && has_other_checks
                && !self.ledger.builds_on(&job.id, &other.job)?
            {
                others.push(other);
            }
        }
        let is_related = |other: &Landing| other.files.iter().any(|file| own.files.contains(file));
        others.sort_by_key(|other| !is_related(other));
        let mut spare = own.seconds.max(LEAST_SECONDS);
        let chosen = others.iter().enumerate().take_while(|(place, other)| {
            spare -= other.seconds;
            *place == 0 || spare >= 0.0 || *place < MOST_RELATED && is_related(other)
        });
        for (other, check, output) in failing(&Vec::from_iter(chosen.map(|(_, other)| other)), patch, runner).await? {
            if runner.run(&Patch::default(), "the folder", check).await?.output.succeeded() {
                job.course.neighbours.push(check.clone());
                let problem = format!("it breaks the card {}: `{check}` fails", other.name);
                return Err(job.clash(&problem, Some(&output)));
            }
        }
        Ok(())
    }

    /// Runs the checks of a batch's landed jobs on what their folder holds now, and reopens those that fail.
    pub async fn sweep(&self, batch: i64) -> Result<Vec<Job>> {
        let Some((_, last)) = self.ledger.landings::<Landing>(batch, i64::MAX, 1)?.pop() else {
            return Ok(Vec::new());
        };
        let config = Config::load(&self.home)?;
        let last = self.load(&last.job)?;
        let store = Store::open(&self.home, &last.folder, &last.id)?;
        let workspace = self.workspace(&last, &config, &store)?;
        let mut broken = Vec::new();
        let project = ProjectConfig::default();
        let account = format!("batch-{batch}");
        let mut before = i64::MAX;
        loop {
            // Each round has a runner of its own, since a runner remembers every run.
            let mut checks = Checks::new(&project, &workspace, self.meter(&account, &last, &config), &self.progress);
            let landings = self.ledger.landings::<Landing>(batch, before, WINDOW)?;
            let mut open = Vec::new();
            let Some((oldest, _)) = landings.last() else { return Ok(broken) };
            before = *oldest;
            for (_, landing) in &landings {
                if !self.ledger.is_built_over(&landing.job, &landing.files)? {
                    open.push(landing);
                }
            }
            for (landing, check, _) in failing(&open, &Patch::default(), &mut checks.runner).await? {
                let Ok((mut job, _claim)) = self.claim(&landing.job) else { continue };
                if job.status == Status::Done && job.is_applied() {
                    let question = format!(
                        "`{check}` passed when this was applied, and fails now. A later card or your own edits broke it."
                    );
                    job.end_with(
                        &Error::needs_user(question)
                            .hint(format!("`piecework resume {}` has the worker fix it.", job.id)),
                    );
                    site::redact(&mut job, &workspace.redactor);
                    self.save(&job)?;
                    broken.push(job);
                }
            }
        }
    }
}

/// The checks that fail twice, each with its output. They run as one first, since nearly always all pass.
async fn failing<'a>(
    landings: &[&'a Landing],
    patch: &Patch,
    runner: &mut Runner<'_>,
) -> Result<Vec<(&'a Landing, &'a String, String)>> {
    let checks =
        Vec::from_iter(landings.iter().flat_map(|landing| landing.checks.iter().map(move |check| (*landing, check))));
    let distinct = std::collections::BTreeSet::from_iter(checks.iter().map(|(_, check)| format!("({check}\n)")));
    let together = Vec::from_iter(distinct).join(" && ");
    let on = "the merge, for other cards";
    let mut failing = Vec::new();
    if checks.is_empty() || together.len() < 100_000 && runner.run(patch, on, &together).await?.output.succeeded() {
        return Ok(failing);
    }
    for (landing, check) in checks {
        if !runner.run(patch, on, check).await?.output.succeeded() {
            let again = runner.run_again(patch, on, check).await?;
            if !again.output.succeeded() {
                failing.push((landing, check, again.output.text.clone()));
            }
        }
    }
    Ok(failing)
}
