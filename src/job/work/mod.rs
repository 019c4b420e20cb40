//! The loop: plan, and for each card baseline, examine, route, attempt and gates; then apply. It calls no model itself.

mod attempt;
mod cards;
mod discussion;
mod ending;
mod exam;
mod failover;
mod judge;
mod opinions;
mod specialist;
mod start;
mod turn_review;

use std::cell::RefCell;
use std::collections::HashSet;

use self::exam::Dispute;
use self::opinions::Chain;
use self::start::Start;
use super::course::Fingerprint;
use super::{Desk, Job};
use crate::card::{Card, Mode};
use crate::config::{Api, Config, ProjectConfig, Sight};
use crate::error::{Error, Result};
use crate::gate::{Checks, Submission};
use crate::ledger::Proof;
use crate::progress::Update;
use crate::receipt::{Evidence, Status};
use crate::route::{Ladder, Next, Router, Talk, Team};
use crate::supervise::Watch;
use crate::worker::{Kit, Site, Worker};
use crate::workspace::{Digest, Patch, Workspace};

pub struct Work<'a> {
    desk: &'a Desk,
    job: &'a RefCell<Job>,
    config: &'a Config,
    project: &'a ProjectConfig,
    team: &'a Team,
    workspace: &'a Workspace<'a>,
    site: Site<'a>,
    /// The job's card as it was typed.
    request: &'a Card,
    /// The card that is being worked on.
    card: Card,
    /// Where that card is a specialist's.
    kit: Option<Kit<'a>>,
    checks: Checks<'a>,
    /// The advisors of the latest worker.
    watch: Option<Watch<'a>>,
    proof: Proof,
    retries: u32,
    /// Whether the copy holds changes of a worker that has not ended its turn.
    is_mid_attempt: bool,
    /// The patch that the latest attempt started from.
    started_from: Digest,
    /// What a specialist's tools have returned. The same answer on other grounds is another result.
    returned: String,
    /// What the judge was last asked about.
    judged: Option<Fingerprint>,
    /// What the gates had to say about the latest result.
    notes: Vec<String>,
}

/// How a card's climb ended.
enum Ended<'a> {
    Passed(Box<Submission>, &'a Worker),
    /// It had been delivered, and there is nothing more to do.
    Delivered,
    Failed,
}

impl<'a> Work<'a> {
    /// `fixed` is the job as it was queued.
    pub fn new(
        desk: &'a Desk,
        job: &'a RefCell<Job>,
        fixed: &'a Job,
        config: &'a Config,
        project: &'a ProjectConfig,
        team: &'a Team,
        workspace: &'a Workspace<'a>,
    ) -> Self {
        let meter = desk.meter(&fixed.id, fixed, config);
        Self {
            site: Site { workspace, meter, prompts: &config.prompts, progress: &desk.progress },
            checks: Checks::new(project, workspace, meter, &desk.progress),
            retries: 0,
            request: &fixed.card,
            card: fixed.card.clone(),
            kit: None,
            watch: None,
            proof: Proof::Missing,
            is_mid_attempt: false,
            started_from: Patch::default().digest(),
            returned: String::new(),
            judged: None,
            notes: Vec::new(),
            desk,
            job,
            config,
            project,
            team,
            workspace,
        }
    }

    pub async fn until_done(&mut self) -> Result<Status> {
        let talk = self.job.borrow().terms.choice.talk.clone();
        if let Some(Talk::Discuss { rounds, .. }) = talk {
            return self.discuss(rounds).await;
        }
        self.retry_with_failover(Self::plan).await?;
        if self.job.borrow().terms.plan_only {
            return Ok(Status::Done);
        }
        self.dispatch().await?;
        self.try_later_checks().await?;
        loop {
            let ended = self.take_card().await?;
            let is_last = self.job.borrow().course.is_at_last_card();
            match ended {
                Ended::Passed(submission, author) if is_last => return self.finish(&submission, author).await,
                Ended::Passed(submission, author) => self.next_card(&submission, author)?,
                Ended::Delivered => return Ok(Status::Done),
                Ended::Failed => return Ok(Status::Failed),
            }
        }
    }

    /// Baseline, examine and route, for the present card.
    async fn take_card(&mut self) -> Result<Ended<'a>> {
        let (mut start, is_finished) = self.take_up_kept_work()?;
        self.announce_card();
        self.equip(&start.patch).await?;
        if self.card.mode() != Mode::Read {
            self.stage("running the checks on the base");
        }
        self.open_card().await?;
        if is_finished && self.proof == Proof::Missing && self.job.borrow().is_delivered() {
            // The base now holds the work, so what it shows says nothing of the job.
            self.checks.notes.clear();
            return Ok(Ended::Delivered);
        }

        let crew = self.team.crew(&self.card);
        self.retries = crew.retries(self.job.borrow().terms.retries, self.config.limits.retries);
        let router = Router::learn(crew, &self.job.borrow().course.unexamined(self.request), &self.desk.ledger)?;
        start.patch = self.retry_with_failover(async |work| work.examine(&router, start.patch.clone()).await).await?;
        start.failing_output = self.checks.failing_output();
        let ladder = self.ladder(&router);

        let has_a_team = ladder.as_ref().err().is_none_or(Error::is_from_provider);
        if is_finished && has_a_team {
            // What stopped the job may have been put right, so no worker is paid before the gates have looked again.
            match self.judge_again(start.patch).await? {
                (submission, rejection) if self.has_mail()? => start = self.go_on(submission.patch, rejection)?,
                (submission, Some(rejection)) => start = self.retry(submission.patch, rejection)?,
                (submission, None) => {
                    self.desk.ledger.set_undone(self.site.meter.job, false)?;
                    let author = ladder.map(|ladder| ladder.worker()).ok().or(self.team.strongest());
                    return Ok(Ended::Passed(submission.into(), author.expect("one who rests is a worker")));
                }
            }
        }
        self.climb(ladder?, start, is_finished).await
    }

    /// Attempt and gates, until a result passes or the ladder ends.
    async fn climb(&mut self, mut ladder: Ladder<'_, 'a>, mut start: Start, mut has_failed: bool) -> Result<Ended<'a>> {
        let mut tried = HashSet::from([(self.floor().digest(), None)]);
        let mut dispute = Dispute::default();
        let mut chain = Chain::default();
        loop {
            tried.insert((start.patch.digest(), None));
            let mut unfinished = self.attempt_with_failover(&mut ladder, start).await?;
            if has_failed && !self.wants_an_answer() && self.workspace.work()?.since(&self.floor()).is_empty() {
                unfinished.get_or_insert_with(|| "no file changed after the failure".to_owned());
            }

            let (mut submission, mut rejection) = self.judge(unfinished).await?;
            if let Some(disputed) = &rejection
                && let Some(patch) = self.weigh_dispute(&mut dispute, &submission, disputed).await?
            {
                (submission, rejection) = self.judge_again(patch).await?;
            }
            if self.has_mail()? {
                // The user has spoken, which ends a chain of follow-ups and is no failure.
                chain = Chain::default();
                start = self.go_on(submission.patch, rejection)?;
                continue;
            }
            let Some(rejection) = rejection else { return Ok(Ended::Passed(submission.into(), ladder.worker())) };

            // A small model is not sent round five times, so for a specialist the judge's word uses up a retry.
            if rejection.is_follow_up && self.kit.is_none() {
                if !self.may_follow_up(&mut chain)? {
                    return Ok(Ended::Failed);
                }
                start = self.retry(submission.patch, rejection)?;
                continue;
            }

            has_failed = true;
            self.job.borrow_mut().evidence = Evidence::None;
            self.team.note_quota(&self.desk.ledger)?;
            let is_a_repeat = !tried.insert(self.fingerprint(&submission));
            start = match ladder.after_failure(is_a_repeat) {
                Next::Retry => self.retry(submission.patch, rejection)?,
                Next::Climb => self.hand_over(rejection)?,
                Next::Person => return self.hand_to_person(&ladder, &dispute),
            };
        }
    }

    fn hand_to_person(&mut self, ladder: &Ladder, dispute: &Dispute) -> Result<Ended<'a>> {
        if ladder.is_held_up() {
            return Err(self.team.rest().expect("a worker rests"));
        }
        if ladder.has_given_up() {
            self.notes.push("Going by the ledger, no further attempt had a fair chance.".to_owned());
        }
        dispute.question(self.site.meter.job).map_or(Ok(Ended::Failed), Err)
    }

    fn ladder<'r>(&self, router: &'r Router<'a>) -> Result<Ladder<'r, 'a>> {
        let origin = self.job.borrow().conversation.as_ref().map(|conversation| conversation.origin.clone());
        let ladder = Ladder::new(router, self.proof, self.retries, origin.as_deref())?;
        self.team
            .rest()
            .iter()
            .for_each(|rest| self.say(&format!("Passed over, since {}.", rest.message.trim_end_matches('.'))));
        if let Some(talk) = &self.job.borrow().terms.choice.talk {
            if talk.is_the_callers(ladder.worker()) {
                self.say("This opinion is from your own vendor. `piecework agents` lists others, for `--to`.");
            }
            return Ok(ladder);
        }
        if ladder.worker().model.api == Api::Embedded {
            self.say("The embedded model is tiny: it fixes a few textbook bugs, and little else.");
        }
        if router.team.workers.len() > 1 && origin.is_none() {
            let why = if self.proof == Proof::Missing && !router.team.is_in_order {
                " (no failing check would catch a weaker worker's mistake)"
            } else {
                ""
            };
            self.say(&format!("Ladder: {}{why}", ladder.describe()));
        }
        Ok(ladder)
    }

    fn has_mail(&self) -> Result<bool> {
        self.desk.collect_mail(&mut self.job.borrow_mut())
    }

    fn floor(&self) -> Patch {
        self.job.borrow().course.floor.clone()
    }

    fn wants_an_answer(&self) -> bool {
        self.card.mode() == Mode::Read || self.card.wants_json() || self.sight() != Sight::Project
    }

    fn fingerprint(&self, submission: &Submission) -> Fingerprint {
        (
            submission.patch.digest(),
            self.wants_an_answer().then(|| Digest::of([&*submission.summary, &self.returned].concat().as_bytes())),
        )
    }

    fn stage(&self, name: &str) {
        (self.desk.progress)(Update::Stage(name.to_owned()));
    }

    fn say(&self, line: &str) {
        (self.desk.progress)(Update::Say(line.to_owned()));
    }
}
