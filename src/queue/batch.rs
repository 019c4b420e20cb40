//! A file's batch: begun or taken up again, by one process at a time.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Backend;
use super::cards::Listed;
use super::intake::{Amend, Intake};
use crate::card::Card;
use crate::error::{Error, Result};
use crate::job::{Desk, Job, Terms};
use crate::progress::Update;
use crate::receipt::Status;
use crate::workspace::{Digest, Folder, try_lock};

/// What `--resume` remembers. A new field needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub terms: Terms,
    may_change_tests: bool,
    pub budget_usd: Option<f64>,
    pub at_once: Option<usize>,
    /// The table that the file's cards are filled from.
    pub each: Option<String>,
    pub temporal: Option<String>,
    pub remote: Option<String>,
    #[serde(skip)]
    pub number: Option<i64>,
    /// The batch whose place it takes.
    #[serde(skip)]
    earlier: Option<i64>,
    #[serde(skip)]
    hold: Option<Hold>,
}

struct Hold {
    folder: Folder,
    file: String,
    _lock: std::fs::File,
}

impl Batch {
    /// Only one that `restarts` takes the place of a batch that was cut short, since it pays for all of that again.
    pub fn begin(desk: &Desk, folder: Folder, file: String, each: Option<String>, restarts: bool) -> Result<Self> {
        let latest = desk.ledger.latest_batch::<Self>([&folder.here(), &file], each.as_deref())?;
        let earlier = latest.filter(|(_, latest)| latest.each == each).map(|(number, _)| number);
        let batch = Self { each, earlier, ..Self::default() }.held(desk, folder, file)?;
        if let Some(number) = earlier
            && !restarts
            && desk.ledger.count_in_batch(number, &[Status::Done])? > 0
            && desk.ledger.count_in_batch(number, &[Status::Interrupted, Status::Cancelled, Status::OverLimit])? > 0
        {
            return Err(Error::usage("this file's last batch was cut short, with some cards done")
                .hint("`--resume` goes on with it, and `--restart` does every card again."));
        }
        Ok(batch)
    }

    /// The latest of that file in this folder. With none it begins one, unless another batch may have been meant.
    pub fn resume(desk: &Desk, folder: Folder, file: String, each: Option<String>) -> Result<Self> {
        let here = folder.here();
        if let Some((number, batch)) = desk.ledger.latest_batch([&here, &file], each.as_deref())? {
            return Self { number: Some(number), ..batch }.held(desk, folder, file);
        }
        if let Some((place, other)) = desk.ledger.similar_batch([&here, &file])? {
            return Err(Error::usage(format!(
                "there is no such batch to resume; the nearest is of {other}, in {place}"
            ))
            .hint("Name the same files from the same folder, or leave out `--resume` for a new batch."));
        }
        (desk.progress)(Update::Say("There is no batch to resume, so this is a new one.".to_owned()));
        Self::begin(desk, folder, file, each, false)
    }

    fn held(self, desk: &Desk, folder: Folder, file: String) -> Result<Self> {
        let name = Digest::of(&serde_json::to_vec(&(folder.here(), &file, &self.each))?).hex();
        let lock = try_lock(&desk.home.folder("locks")?.join(format!("batch-{}", &name[..32])))?.ok_or_else(|| {
            Error::usage("this file's batch is still running")
                .hint("Wait for it, or stop it with Ctrl-C and use `--resume`.")
        })?;
        Ok(Self { hold: Some(Hold { folder, file, _lock: lock }), ..self })
    }

    /// Checks every card, and then makes the queue match them. Returns the batch's number.
    pub async fn enter(&mut self, desk: &Desk, cards: &[Listed], flags: Amend<'_>, backend: &Backend) -> Result<i64> {
        // The flags are tried on an empty card, so that `--resume` can remember them.
        let mut any = Card { may_change_tests: self.may_change_tests, ..Card::default() };
        flags(&mut any, &mut self.terms);
        self.may_change_tests = any.may_change_tests;
        self.terms.is_remote = self.temporal.is_some();
        let amend = |card: &mut Card, terms: &mut Terms| {
            card.may_change_tests |= any.may_change_tests;
            flags(card, terms);
        };

        let Hold { folder, file, .. } = self.hold.as_ref().expect("it was begun or resumed");
        let branch = &self.terms.branch;
        if self.terms.keep_aside && (branch.is_some() || cards.iter().any(|listed| !listed.card.needs.is_empty())) {
            return Err(
                Error::usage("with `--worktree` no card would see the work of another").hint("Use `--branch` alone.")
            );
        }
        let staged = Folder { stage: branch.clone(), ..folder.clone() };
        let intake = Intake::check(desk, staged, self.terms.clone(), cards, &amend).await?;
        if let Some(branch) = branch {
            folder.start_branch(branch, self.number.is_some())?;
        }

        let mut away = Vec::new();
        let number = desk.ledger.atomically(|| {
            let number = desk.ledger.save_batch(self.number, [&folder.here(), file], self.budget_usd, self)?;
            let kept = HashSet::<_>::from_iter(intake.enter(desk, number, desk.ledger.queue(number)?)?);
            for entry in desk.ledger.queue(self.earlier.unwrap_or(number))? {
                if !kept.contains(&entry.job) {
                    away.extend(drop_job(desk, &entry.job)?);
                }
            }
            Ok(number)
        })?;
        for job in away {
            let id = job.id.clone();
            backend.recall(desk, job).await?;
            desk.ledger.drop_from_queue(&id)?;
        }
        Ok(number)
    }
}

/// One that is on another machine is returned instead. It stays until its bill has reached the batch.
fn drop_job(desk: &Desk, id: &str) -> Result<Option<Job>> {
    match desk.revise(id, |job| job.status = if job.is_open() { Status::Cancelled } else { job.status })? {
        Some(job) if job.trip.is_some() => Ok(Some(job)),
        _ => desk.ledger.drop_from_queue(id).map(|()| None),
    }
}
