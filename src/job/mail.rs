//! Messages to a running job, and all else that reaches its worker in the middle of an attempt.

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;

use super::{Desk, Job, site};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::receipt::Severity;
use crate::supervise::Watch;
use crate::transcript::Event;
use crate::worker::Inbox;

const POLL: Duration = Duration::from_millis(50);

impl Desk {
    pub fn send(&self, job: &Job, message: &str) -> Result<()> {
        if message.trim().is_empty() {
            return Err(Error::usage("the message is empty").hint("Say what the worker is to do."));
        }
        let message = site::secrets(&Config::load(&self.home)?, &job.folder).for_text().redact(message);
        if !self.ledger.post_message(&job.id, &message)? {
            return Err(Error::usage(format!("the job {} is not running", job.id))
                .hint(format!("`piecework resume {} \"…\"` goes on with a message.", job.id)));
        }
        Ok(())
    }

    /// Moves what has been sent into the job. Returns whether it has messages that no worker has been told.
    pub(super) fn collect_mail(&self, job: &mut Job) -> Result<bool> {
        let mail = self.ledger.messages(&job.id)?;
        if let Some(&(last, _)) = mail.last() {
            job.messages.extend(mail.into_iter().map(|(_, text)| text));
            job.course.overrule_reviews();
            self.save(job)?;
            self.ledger.drop_messages(&job.id, last)?;
        }
        Ok(job.messages_told < job.messages.len())
    }

    /// Ends when a message has been sent.
    pub(super) async fn mail(&self, id: &str) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.ledger.messages(id).is_ok_and(|mail| !mail.is_empty()) {
                return;
            }
        }
    }
}

/// The user's word counts as a blocker.
pub(super) struct Mailbox<'a> {
    pub desk: &'a Desk,
    pub job: &'a RefCell<Job>,
    pub id: &'a str,
    pub watch: &'a Watch<'a>,
}

#[async_trait(?Send)]
impl Inbox for Mailbox<'_> {
    fn see(&self, turn: &[Event]) {
        self.watch.see(turn);
    }

    fn take(&self) -> Result<Option<String>> {
        let job = &mut *self.job.borrow_mut();
        let said = self.desk.collect_mail(job)?.then(|| job.said(job.messages_told));
        job.messages_told = job.messages.len();
        Ok(self.watch.take().into_iter().chain(said).reduce(|notes, said| format!("{notes}\n\n{said}")))
    }

    async fn interruption(&self, severity: Severity) {
        tokio::select! {
            biased;
            () = self.watch.interruption(severity) => {}
            () = self.desk.mail(self.id) => {}
        }
    }

    async fn last_word(&self) -> bool {
        tokio::select! {
            biased;
            is_sent_back = self.watch.last_word() => is_sent_back,
            () = self.desk.mail(self.id) => true,
        }
    }
}
