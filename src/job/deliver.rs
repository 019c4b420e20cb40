//! Moves a job's work into the user's folder, and out again.

use super::{Desk, Job, site};
use crate::card::Card;
use crate::config::{Config, ProjectConfig};
use crate::error::{Error, Result};
use crate::gate::{Checks, Gate, Standard, Submission, Verdict};
use crate::output::{clip, list, plain, shorten};
use crate::progress::Update;
use crate::receipt::{Evidence, Status};
use crate::workspace::{FolderLock, Merged, Patch, Store, Workspace};

/// How often the checks run again while the user goes on editing.
const MOST_MERGES: usize = 3;

impl Desk {
    /// Applies kept work. Work that passed the gates is checked again if the folder has changed since, unless forced.
    pub async fn apply(&self, id: &str, force: bool) -> Result<Job> {
        let (mut job, _claim) = self.revisit(id)?;
        if job.kept.is_empty() {
            let state = if job.applied.is_empty() { "changed no file" } else { "is already applied" };
            return Err(
                Error::usage(format!("the job {id} {state}")).hint(format!("`piecework show {id}` says what it did."))
            );
        }
        let store = Store::open(&self.home, &job.folder, id)?;
        if force {
            job.branch = job.folder.branch()?;
        }
        if force || job.passed_on.is_none() {
            let lock = self.lock_folder(&job).await?;
            site::follow_branch(&job, &store)?;
            let patch = without_conflicts(lock.merge(&store, &job.kept)?, &mut job)?;
            if job.passed_on.is_some() {
                job.evidence = Evidence::None;
                job.notes.push("Applied with --force, so no check has seen it in your folder.".to_owned());
            }
            self.write_delivery(&lock, &store, &mut job, patch)?;
        } else {
            self.deliver_kept(&mut job, &store).await?;
        }
        self.ledger.set_undone(id, false)?;
        let _ = store.tidy(job.stored_patches());
        Ok(job)
    }

    /// For work that passed the gates in an earlier run, or on another machine.
    pub(super) async fn deliver_kept(&self, job: &mut Job, store: &Store) -> Result<()> {
        let config = Config::load(&self.home)?;
        let id = job.id.clone();
        let card = job.card.clone();
        let workspace = self.workspace(job, &config, store)?;
        let project = ProjectConfig::load(&store.files_of(&job.folder))?;
        workspace.confine(site::scope(&job.folder, &card, &project)?);
        let mut checks = Checks::new(&project, &workspace, self.meter(&id, job, &config), &self.progress);
        self.deliver(job, &card, &workspace, &mut checks).await
    }

    /// Keeps other queued jobs from landing on the files of this one's work.
    pub(super) async fn reserve_files(&self, job: &Job) -> Result<Vec<std::fs::File>> {
        FolderLock::reserve(&self.home, &job.folder, &job.files()).await
    }

    /// Takes every delivery back, and keeps it so that `apply` can redo it.
    pub async fn undo(&self, id: &str, force: bool) -> Result<Job> {
        let (mut job, _claim) = self.revisit(id)?;
        if job.applied.is_empty() {
            return Err(Error::usage(format!("the job {id} is not applied")).hint("There is nothing to undo."));
        } else if let Some(branch) = &job.terms.branch {
            return Err(Error::usage(format!("the job {id} is a commit on {branch}"))
                .hint("Take it back there, with `git revert`."));
        }
        if force {
            job.branch = job.folder.branch()?;
        }
        let store = Store::open(&self.home, &job.folder, id)?;
        let lock = self.lock_folder(&job).await?;
        let merged = lock.merge(&store, &job.applied.iter().rev().map(Patch::reversed).collect::<Vec<_>>())?;
        if !merged.conflicts.is_empty() {
            return Err(Error::needs_user(format!(
                "Nothing was undone, because you have since changed the same lines of {}.",
                list(&merged.conflicts)
            ))
            .hint(format!("Take your edits out first, or revert by hand from `piecework diff {id}`.")));
        }
        // Files that the user has already put back belong in the redo too.
        let mut redo = merged.patch.reversed();
        for (path, change) in job.applied.iter().flat_map(|patch| &patch.changes) {
            redo.changes.entry(path.clone()).or_insert(*change);
        }
        job.kept.insert(0, redo);
        job.applied.clear();
        job.deliveries += 1;
        lock.apply(&store, id, job.deliveries, &merged.patch, || self.save(&job))?;
        self.ledger.set_undone(id, true)?;
        Ok(job)
    }

    /// Applies work that passed the gates, once it has passed the checks on what the folder holds now.
    pub(super) async fn deliver(
        &self,
        job: &mut Job,
        request: &Card,
        workspace: &Workspace<'_>,
        checks: &mut Checks<'_>,
    ) -> Result<()> {
        // One that is being redone holds them already.
        let _reserved =
            if self.ledger.is_leased() && !job.is_redone { Some(self.reserve_files(job).await?) } else { None };
        let lock = self.lock_folder(job).await?;
        site::follow_branch(job, workspace.store)?;
        let mut spared_on = None;
        for merges in 0..=MOST_MERGES {
            workspace.rebase()?;
            let base = workspace.base().digest;
            let patch = without_conflicts(workspace.merge(&job.kept)?, job)?;
            let is_checked = job.passed_on == Some(base) || patch.is_empty();
            if is_checked && (spared_on == Some(base) || job.terms.batch.is_none()) {
                return self.write_delivery(&lock, workspace.store, job, patch);
            } else if !is_checked && merges < MOST_MERGES {
                (self.progress)(Update::Stage("your folder has changed: checking the merge".to_owned()));
                let found = check_merge(job, request, &patch, workspace, checks).await?;
                // A review is no check, so the checks cannot take it away.
                if job.evidence != Evidence::Reviewed {
                    job.evidence = job.evidence.min(found);
                }
                workspace.store.keep(&patch)?;
                job.kept = vec![patch.clone()];
                job.passed_on = Some(base);
                if merges == 0 && job.terms.batch.is_none() {
                    job.notes.push("Your folder had changed, so the checks ran again on the merge.".to_owned());
                }
            }
            self.spare_neighbours(job, &patch, &mut checks.runner).await?;
            spared_on = Some(base);
        }
        Err(Error::needs_user("Nothing was applied, because your folder kept changing while the checks ran.")
            .hint(format!("When it is quiet, run `piecework apply {}`.", job.id)))
    }

    async fn lock_folder(&self, job: &Job) -> Result<FolderLock> {
        let lock = FolderLock::acquire(&self.home, &job.folder).await?;
        self.settle_journal(&lock)?;
        let now = job.folder.branch()?;
        if now != job.branch {
            let [then, now] = [&job.branch, &now].map(|branch| branch.as_deref().unwrap_or("no branch"));
            return Err(Error::blocked(format!(
                "No file was touched, because the job is for the branch {then}, and the folder is now on {now}."
            ))
            .hint(format!("Switch back and run `piecework apply {}` or `undo`, or give either `--force`.", job.id)));
        }
        Ok(lock)
    }

    fn write_delivery(&self, lock: &FolderLock, store: &Store, job: &mut Job, patch: Patch) -> Result<()> {
        let mut delivered = Job { kept: Vec::new(), deliveries: job.deliveries + 1, ..job.clone() };
        // After a crash between a commit and its record, the branch has the work already.
        let is_committed = job.terms.branch.is_some() && patch.is_empty();
        delivered.applied.extend(if is_committed { job.kept.clone() } else { vec![patch.clone()] });
        if job.passed_on.is_some() {
            delivered.status = Status::Done;
            delivered.question = None;
            delivered.next = None;
            delivered.cause = None;
            delivered.course.clash = None;
        }
        let record = || self.ledger.atomically(|| self.save(&delivered).and_then(|()| self.note_landing(&delivered)));
        self.ledger.check_lease()?;
        match &job.terms.branch {
            None => lock.apply(store, &job.id, delivered.deliveries, &patch, record)?,
            Some(_) if is_committed => record()?,
            Some(branch) => {
                store.keep(&patch)?;
                store.commit(&job.folder, branch, &patch, &commit_message(job))?;
                record()?;
            }
        }
        *job = delivered;
        Ok(())
    }
}

fn commit_message(job: &Job) -> String {
    let goal = job.card.goal.trim();
    let subject = clip(&job.card.goal, 72);
    let body = [if subject == goal { "" } else { goal }, job.whole_summary().trim()]
        .map(|text| plain(&shorten(text, 4000)).into_owned())
        .join("\n\n");
    let card = job.card.id.as_ref().map(|id| format!("Piecework-Card: {}\n", clip(id, 200))).unwrap_or_default();
    format!(
        "{}\n\n{}\n\n{card}Piecework-Job: {}\nPiecework-Evidence: {}\n",
        plain(&subject),
        body.trim(),
        job.id,
        job.evidence.describe().0
    )
}

fn without_conflicts(merged: Merged, job: &mut Job) -> Result<Patch> {
    if merged.conflicts.is_empty() {
        return Ok(merged.patch);
    } else if job.terms.batch.is_some() {
        return Err(job.clash(&format!("another change conflicts with it in {}", list(&merged.conflicts)), None));
    }
    Err(Error::needs_user(format!(
        "Nothing was applied, because your own edits conflict with the job's in {}.",
        list(&merged.conflicts)
    ))
    .hint(format!("`piecework resume {}` has the worker redo them on your version.", job.id)))
}

async fn check_merge(
    job: &mut Job,
    request: &Card,
    patch: &Patch,
    workspace: &Workspace<'_>,
    checks: &mut Checks<'_>,
) -> Result<Evidence> {
    workspace.begin_work(patch.clone()).await?;
    let standard = Standard { is_prose: checks.standard.is_prose, ..job.course.whole_standard(request, patch) };
    let install_failure = workspace.end_work().await?.1;
    let submission = Submission { install_failure, ..Submission::new(patch.clone(), &standard.floor) };
    // The old baseline usually does. A new one tells what the user's edits broke from what the merge breaks.
    if checks.has_baseline()
        && let Verdict::Passed { evidence, .. } = checks.judge(&submission, &mut Vec::new()).await?
    {
        return Ok(evidence);
    }
    checks.baseline(standard).await?;
    let (detail, output) = match checks.judge(&submission, &mut Vec::new()).await? {
        Verdict::Passed { evidence, .. } => return Ok(evidence),
        Verdict::Idle => return Ok(Evidence::None),
        Verdict::Failed(rejection) => (rejection.detail, rejection.output),
        Verdict::NeedsUser { detail, .. } => (detail, None),
    };
    if job.terms.batch.is_some() {
        return Err(job.clash(&format!("together with another change {detail}"), output.as_deref()));
    }
    Err(Error::needs_user(format!("Nothing was applied, because together with your own edits {detail}.")).hint(
        format!(
            "`piecework resume {0}` has the worker fix it; `piecework apply {0} --force` applies it anyway.",
            job.id
        ),
    ))
}
