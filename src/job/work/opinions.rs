//! The gates that cost money: the delivery judge and the reviewer. Neither is asked twice about one result.

use super::Work;
use super::judge::{Ruling, record};
use crate::config::Sight;
use crate::error::Result;
use crate::gate::{DELIVERY, Delivery, Gate, Rejection, Review, Submission, Verdict};
use crate::job::course::{Fingerprint, Reviewed};
use crate::output::shorten;
use crate::prompt::{fence, fill};
use crate::receipt::Evidence;
use crate::supervise::{Audit, Finding, Watch, claims_in};
use crate::transcript::uses;
use crate::worker::Kit;
use crate::workspace::Digest;

/// What the judge has sent back since the user last spoke.
#[derive(Default)]
pub struct Chain(Vec<Option<Fingerprint>>);

impl Work<'_> {
    /// Sets the worker's claims beside its transcript. What does not hold goes on the receipt.
    pub(super) fn audit(&mut self, submission: &Submission) -> Result<Audit> {
        let mut audit = Audit::default();
        if self.team.judge_of(Evidence::None).is_some() || !claims_in(&submission.summary).is_empty() {
            self.desk.conversation(&self.job.borrow())?.into_iter().for_each(|event| audit.observe(event));
            audit.evidence.know_written(submission.own.changes.keys());
            audit.stop();
            let is_about_code = self.sight() == Sight::Project;
            self.notes.extend(audit.latest_findings().filter(|_| is_about_code).map(Finding::describe));
        }
        Ok(audit)
    }

    /// `evidence` is what the free gates have found.
    pub(super) async fn ask_models(
        &mut self,
        submission: &Submission,
        evidence: Evidence,
        audit: &Audit,
    ) -> Result<Ruling> {
        let evidence =
            match self.retry_with_failover(async |work| work.ask_judge(submission, evidence, audit).await).await? {
                Ok(found) => evidence.max(found),
                rejected => return Ok(rejected),
            };
        Ok(self
            .retry_with_failover(async |work| work.ask_reviewer(submission).await)
            .await?
            .map(|found| evidence.max(found)))
    }

    async fn ask_judge(&mut self, submission: &Submission, evidence: Evidence, audit: &Audit) -> Result<Ruling> {
        let Some(judge) = self.team.judge_of(evidence) else { return Ok(Ok(Evidence::None)) };
        let briefing = self.kit.as_ref().and_then(Kit::briefing).unwrap_or_default();
        let site = self.site;
        let card = &self.card.clone();
        let parts = [self.users_words(), briefing.to_owned(), self.concerns()];
        let news = &parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        let gates = self.job.borrow().attempts.last().map(|attempt| attempt.gates.clone()).unwrap_or_default();
        let found = gates.iter().map(|gate| &gate.detail).chain(&self.checks.notes);
        let checks = &found.map(String::as_str).collect::<Vec<_>>().join("\n");
        let (patch, answer) = self.fingerprint(submission);
        let sight = self.sight();
        let events = if sight == Sight::Nothing { self.desk.conversation(&self.job.borrow())? } else { Vec::new() };
        let uses = &uses(&events);

        let result = (patch, Some(Digest::of(format!("{answer:?}{}", audit.evidence.signature()).as_bytes())));
        self.judged = Some(result);
        let mut gate =
            Delivery { site, card, news, judge, audit, checks, sight, uses, tokens: self.config.limits.judge_tokens };
        self.ask(&mut gate, submission, result).await
    }

    async fn ask_reviewer(&mut self, submission: &Submission) -> Result<Ruling> {
        if self.team.reviewers.is_none() {
            return Ok(Ok(Evidence::None));
        }
        let card = &self.card.clone();
        let news = &self.users_words();
        let author = &self.author();
        let mut gate = Review { site: self.site, card, news, author, reviewer: self.team.reviewer(author) };
        self.ask(&mut gate, submission, self.fingerprint(submission)).await
    }

    fn concerns(&self) -> String {
        let concerns = self.watch.iter().flat_map(Watch::concerns).collect::<Vec<_>>().join("\n");
        if concerns.is_empty() {
            return concerns;
        }
        fill(include_str!("../../../prompts/advised.md"), &[("notes", &fence("", &shorten(&concerns, 3000)))])
    }

    /// A planner may have misread the request, which only those who see both can tell.
    fn users_words(&self) -> String {
        if self.job.borrow().course.planner.is_none() {
            return self.messages();
        }
        let request = fill(include_str!("../../../prompts/planned.md"), &[("request", &fence("", &self.request.goal))]);
        format!("{request}\n\n{}", self.messages()).trim().to_owned()
    }

    /// Whether the judge's latest `continue` goes to the worker. If not, the attempt has failed.
    pub(super) fn may_follow_up(&mut self, Chain(chain): &mut Chain) -> Result<bool> {
        let end = if chain.contains(&self.judged) {
            "neither the files nor the evidence have changed".to_owned()
        } else if chain.len() >= self.config.limits.follow_ups as usize {
            format!("the {} follow-ups are used up", chain.len())
        } else {
            chain.push(self.judged);
            return Ok(true);
        };
        self.notes.push(format!("The judge still asks for more, and {end}."));
        self.learn(None).map(|()| false)
    }

    async fn ask(&mut self, gate: &mut dyn Gate, submission: &Submission, result: Fingerprint) -> Result<Ruling> {
        let name = gate.name();
        let known =
            self.job.borrow().course.reviews.iter().find(|known| known.gate == name && known.result == result).cloned();
        let reviewed = match known {
            Some(known) => known,
            None => {
                let mut notes = Vec::new();
                let (evidence, found) = match gate.judge(submission, &mut notes).await? {
                    Verdict::Passed { detail, evidence } => {
                        (Some(evidence), Rejection { detail, ..Rejection::default() })
                    }
                    Verdict::Failed(rejection) => (None, rejection),
                    other => {
                        self.notes.extend(notes);
                        return record(self.job, self.workspace, name, other);
                    }
                };
                let Rejection { detail, output, repros, .. } = found;
                let reviewed = Reviewed { gate: name.to_owned(), result, evidence, detail, output, notes };
                repros.iter().for_each(|repro| self.checks.add_repro(repro));
                let course = &mut self.job.borrow_mut().course;
                course.repros.extend(repros);
                course.reviews.push(reviewed.clone());
                reviewed
            }
        };
        let Reviewed { evidence, detail, output, notes, .. } = reviewed;
        self.notes.extend(notes);
        let verdict = match evidence {
            Some(evidence) => Verdict::Passed { detail, evidence },
            None => {
                Verdict::Failed(Rejection { detail, output, is_follow_up: name == DELIVERY, ..Rejection::default() })
            }
        };
        record(self.job, self.workspace, name, verdict)
    }
}
