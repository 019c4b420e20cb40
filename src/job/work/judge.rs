//! Takes a result through the gates, and writes their verdicts on the job and in the ledger.

use std::cell::RefCell;

use super::Work;
use crate::card::Mode;
use crate::config::Lineage;
use crate::error::{Error, Result};
use crate::gate::{ContentGate, DELIVERY, Gate, Rejection, Submission, Verdict, first_gates};
use crate::job::Job;
use crate::ledger::{Judged, Proof};
use crate::receipt::{Evidence, GateResult};
use crate::workspace::{Patch, Workspace};

/// The grade that the gates give, or why one of them rejects.
pub type Ruling = Result<Evidence, Rejection>;

impl Work<'_> {
    /// No rejection means that the work passed every gate.
    /// `unfinished` is a reason to doubt that the worker got to the end, which only a proof outweighs.
    pub(super) async fn judge(&mut self, unfinished: Option<String>) -> Result<(Submission, Option<Rejection>)> {
        self.stage("checking the result");
        let (patch, install_failure) = self.workspace.end_work().await?;
        self.checkpoint()?;
        let summary = self.job.borrow().summary.clone();
        let submission = Submission { summary, install_failure, ..Submission::new(patch, &self.floor()) };
        self.notes.clear();
        if !submission.patch.is_empty() {
            let mut job = self.job.borrow_mut();
            job.passed_on = None;
            job.evidence = Evidence::None;
        }
        let ruling = self.rule(&submission, unfinished).await?;
        // A follow-up is no failure, but for a specialist's that the judge asked for.
        let goes_on =
            |rejection: &Rejection| rejection.is_follow_up && (self.kit.is_none() || rejection.detail.is_empty());
        if !ruling.as_ref().is_err_and(goes_on) {
            self.learn(ruling.as_ref().ok().copied())?;
        }
        let evidence = match ruling {
            Ok(evidence) => evidence,
            Err(rejection) => return Ok((submission, Some(rejection))),
        };
        self.keep(submission.patch.clone())?;
        let mut job = self.job.borrow_mut();
        job.course.passed_at = job.attempts.len();
        if !submission.patch.is_empty() || job.applied.is_empty() {
            job.evidence = job.course.grade((!submission.own.is_empty()).then_some(evidence)).unwrap_or(evidence);
        }
        Ok((submission, None))
    }

    /// For work that no worker has touched since it was last judged.
    pub(super) async fn judge_again(&mut self, patch: Patch) -> Result<(Submission, Option<Rejection>)> {
        self.started_from = patch.digest();
        self.workspace.begin_work(patch).await?;
        if let Some(attempt) = self.job.borrow_mut().attempts.last_mut() {
            attempt.gates.clear();
        }
        self.judge(None).await
    }

    /// The free gates come first, and the first rejection ends it.
    async fn rule(&mut self, submission: &Submission, unfinished: Option<String>) -> Result<Ruling> {
        let audit = self.audit(submission)?;
        let evidence = match self.run_free_gates(submission).await? {
            Ok(evidence) => evidence,
            rejected => return Ok(rejected),
        };
        let evidence = self.discount_exam(evidence);
        if let Some(detail) = unfinished.filter(|_| evidence != Evidence::Proven) {
            let verdict = Verdict::Failed(Rejection { detail, ..Rejection::default() });
            return record(self.job, self.workspace, "finished", verdict);
        }
        if let Err(rejection) = self.check_grounds(submission).await? {
            return Ok(Err(rejection));
        }
        let desk = self.desk;
        let id = self.site.meter.job;
        tokio::select! {
            biased;
            ruling = self.ask_models(submission, evidence, &audit) => ruling,
            () = desk.mail(id) => Ok(Err(Rejection { is_follow_up: true, ..Rejection::default() })),
        }
    }

    async fn run_free_gates(&mut self, submission: &Submission) -> Result<Ruling> {
        let mut first =
            first_gates(ContentGate { card: &self.card, workspace: self.workspace, user_messages: self.messages() });
        let checks = (self.card.mode() != Mode::Read).then_some(&mut self.checks as &mut dyn Gate);
        let mut evidence = Evidence::None;
        for gate in first.iter_mut().map(|gate| &mut **gate as &mut dyn Gate).chain(checks) {
            match record(self.job, self.workspace, gate.name(), gate.judge(submission, &mut self.notes).await?)? {
                Ok(found) => evidence = evidence.max(found),
                rejected => return Ok(rejected),
            }
        }
        Ok(Ok(evidence))
    }

    /// Tests prove only the work of another model, and only work that they were not corrected to fit.
    fn discount_exam(&mut self, evidence: Evidence) -> Evidence {
        let job = self.job.borrow();
        let Some(exam) = job.course.exam().filter(|_| self.proof == Proof::Examined && evidence == Evidence::Proven)
        else {
            return evidence;
        };
        let doubt = if self.config.catalog.lineage(&exam.by).is_same_model(&self.author()) {
            "The worker is the model that wrote the tests, so they prove nothing."
        } else if exam.corrected_at == Some(job.attempts.len()) {
            "The examiner corrected its tests after this work had failed them, so they prove nothing."
        } else {
            return evidence;
        };
        self.notes.push(doubt.to_owned());
        Evidence::Checked
    }

    /// Tells the ledger how the latest attempt turned out. `grade` is `None` for a rejection.
    pub(super) fn learn(&self, grade: Option<Evidence>) -> Result<()> {
        let job = self.job.borrow();
        if job.terms.choice.talk.is_some() {
            return Ok(());
        }
        let (latest, earlier) = job.attempts.split_last().expect("work comes from an attempt");
        let failed = earlier
            .iter()
            .skip(job.course.passed_at)
            .filter(|attempt| attempt.gates.iter().any(|gate| !gate.passed && gate.gate != DELIVERY));
        let card = job.course.unexamined(self.request);
        self.desk.ledger.add_outcome(&Judged {
            job: &job.id,
            attempt: job.attempts.len(),
            worker: &latest.worker,
            after: &failed.map(|attempt| attempt.worker.as_str()).collect::<Vec<_>>(),
            kind: &card.kind(),
            difficulty: card.difficulty(),
            proof: self.proof,
            grade,
        })
    }

    pub(super) fn author(&self) -> Lineage {
        self.config.catalog.lineage(&self.job.borrow().attempts.last().expect("work comes from an attempt").worker)
    }
}

/// Writes a gate's verdict on the latest attempt.
pub fn record(job: &RefCell<Job>, workspace: &Workspace, gate: &str, verdict: Verdict) -> Result<Ruling> {
    let mut job = job.borrow_mut();
    let (detail, ruling) = match verdict {
        Verdict::Idle => return Ok(Ok(Evidence::None)),
        Verdict::Passed { detail, evidence } => (detail, Ok(Ok(evidence))),
        Verdict::Failed(rejection) => (rejection.detail.clone(), Ok(Err(rejection))),
        Verdict::NeedsUser { detail, question } => {
            let hint = format!(
                "`piecework diff {0}` shows them. If so, `piecework resume {0} --may-change-tests`; if not, resume with a message.",
                job.id
            );
            (detail, Err(Error::needs_user(question).hint(hint)))
        }
    };
    let result = GateResult {
        gate: gate.to_owned(),
        passed: matches!(ruling, Ok(Ok(_))),
        detail: workspace.redactor.redact(&detail),
    };
    job.attempts.last_mut().expect("work comes from an attempt").gates.push(result);
    ruling
}
