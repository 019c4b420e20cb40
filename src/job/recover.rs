//! Settles what a crash or `kill -9` has left, before any command does anything else.

use super::Desk;
use crate::error::{Error, Result};
use crate::output::list;
use crate::progress::Update;
use crate::receipt::Status;
use crate::workspace::{FolderLock, Journal, Store};

impl Desk {
    pub(super) fn recover(&self) -> Result<()> {
        for id in self.ledger.live_ids()? {
            let Some(_claim) = self.try_claim(&id)? else { continue };
            let mut job = self.load(&id)?;
            if job.status.is_live() {
                job.status = Status::Interrupted;
                self.save(&job)?;
            }
        }
        for journal in Journal::all(&self.home)? {
            let Some(lock) = FolderLock::try_acquire(&self.home, &journal.folder)? else { continue };
            // Trouble in one folder must not stop work in the others. Its own next delivery tries again.
            if let Err(error) = self.settle_journal(&lock) {
                (self.progress)(Update::Say(format!(
                    "A half-finished change in {} is still there: {error}",
                    journal.folder.root
                )));
            }
        }
        Ok(())
    }

    /// Takes back a delivery or an undo that the ledger never heard the end of.
    pub(super) fn settle_journal(&self, lock: &FolderLock) -> Result<()> {
        let Some(journal) = lock.unfinished()? else { return Ok(()) };
        let mut job = self.load(&journal.job)?;
        if job.deliveries < journal.delivery && journal.folder.path().is_dir() {
            let conflicts = lock.roll_back(&Store::open(&self.home, &journal.folder, &journal.job)?, &journal)?;
            (self.progress)(Update::Say(format!("A half-finished change of the job {} was taken back.", job.id)));
            if !conflicts.is_empty() {
                let question =
                    format!("A crash left part of this job in {}, which you have edited since.", list(&conflicts));
                job.end_with(&Error::needs_user(question).hint(format!("Compare with `piecework diff {}`.", job.id)));
                self.save(&job)?;
            }
        }
        lock.close_journal()
    }
}
