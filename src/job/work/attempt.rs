//! One worker's turn, and the saving of its work as it goes.

use super::Work;
use super::start::Start;
use super::turn_review::{Expectation, TurnReview};
use crate::card::Mode;
use crate::config::{Api, Sight};
use crate::error::{Error, Result};
use crate::gate::{ContentGate, Output};
use crate::job::mail::Mailbox;
use crate::job::record::Conversation;
use crate::ledger::Proof;
use crate::receipt::{Attempt, Evidence};
use crate::role::Role;
use crate::supervise::Watch;
use crate::worker::{Assignment, Ending, Form, Post, Session, Tool, Worker};
use crate::workspace::Patch;

const SPECIALISTS_TURNS: usize = 40;

impl<'a> Work<'a> {
    /// Lets a worker work. Returns why it had to be stopped, if it had.
    pub(super) async fn attempt(&mut self, worker: &Worker, start: Start) -> Result<Option<String>> {
        self.started_from = start.patch.digest();
        self.workspace.begin_work(start.patch.clone()).await?;
        let (mut session, mut news) = self.open_session(worker, start.news.clone())?;
        self.stage(&format!("attempt {}: {}", session.meter.attempt, worker.model.name));
        self.is_mid_attempt = true;
        let checkpoint = || self.checkpoint();
        let card = self.card_for_worker();
        let watch = self.watch.as_ref().expect("opening a session sets one up");
        let mailbox = Mailbox { desk: self.desk, job: self.job, id: self.site.meter.job, watch };
        let content_gate = ContentGate { card: &self.card, workspace: self.workspace, user_messages: self.messages() };
        let inbox = TurnReview::new(&mailbox, content_gate, self.floor(), &start, self.get_expectation());
        let attempt = session.meter.attempt;
        let own_tools = self.kit.as_ref().map(|kit| kit.tools(self.deeds())).unwrap_or_default();
        let tools = Vec::from_iter(own_tools.iter().map(|tool| &**tool as &dyn Tool).chain(watch.consult()));
        if let Some(kit) = &self.kit {
            news = (kit.run_approved(self.deeds(), self.workspace).await? + &news).trim().to_owned();
        }
        let schema = self.own_schema().or(card.output_schema.clone());
        let usual = self.site.assignment(Role::Worker, &card, &news);
        let assignment = Assignment {
            tools: &tools,
            inbox: &inbox,
            failing_output: start.failing_output.as_deref(),
            post: self.specialist().map(Post::of).unwrap_or_default(),
            most_turns: if self.sight() == Sight::Project { usual.most_turns } else { SPECIALISTS_TURNS },
            schema: schema.as_ref().filter(|_| card.mode() == Mode::Read),
            checkpoint: &checkpoint,
            ..usual
        };
        let mut ending = tokio::select! {
            biased;
            never = watch.run(attempt) => match never {},
            ending = worker.work(&mut session, &assignment) => ending?,
        };
        let assignment = Assignment { inbox: &(), tools: &[], ..assignment };
        if let (Some(schema), Ending::Answered(text)) = (&schema, &ending)
            && worker.model.api != Api::Embedded
            && Output::of(&card, &self.workspace.work()?.since(&self.floor()), self.workspace) == Output::Answer
        {
            // An answer that still does not fit is for the gate to reject.
            let unfit = text.clone();
            let form = Form::of(schema.clone());
            let answer = worker.settle(&mut session, assignment, ending, &form, async |value| Ok(Ok(value))).await?;
            ending = Ending::Answered(answer.map_or(unfit, |value| value.to_string()));
        }
        let (summary, stuck) = match ending {
            Ending::Answered(summary) => (summary, None),
            Ending::Stuck(reason) => (reason.clone(), Some(reason)),
            Ending::Asked(question) => return Err(self.ask_user(question)?),
        };
        self.checkpoint()?;
        self.is_mid_attempt = false;
        let mut job = self.job.borrow_mut();
        job.summary = self.workspace.redactor.redact(summary.trim());
        if let Some(conversation) = &mut job.conversation {
            conversation.has_answered = stuck.is_none();
        }
        self.desk.save(&job).map(|()| stuck)
    }

    fn get_expectation(&self) -> Expectation {
        match self.proof {
            _ if self.wants_an_answer() => Expectation::Nothing,
            Proof::Missing => Expectation::ClaimedChange,
            _ => Expectation::Change,
        }
    }

    fn ask_user(&self, question: String) -> Result<Error> {
        let waits_for_leave = self.deeds().of_this_card()?.iter().any(|deed| !deed.has_started());
        let hint =
            format!("`piecework resume {} --approve` runs it. To refuse, resume with a message.", self.site.meter.job);
        Ok(Error { hint: waits_for_leave.then_some(hint), ..Error::needs_user(question) })
    }

    /// Continues the latest conversation if it is this worker's. Returns it with all that the worker has yet to be told.
    fn open_session(&mut self, worker: &Worker, news: String) -> Result<(Session<'a>, String)> {
        let mut job = self.job.borrow_mut();
        let card = (job.course.cards.len() > 1).then_some(job.course.finished.len() + 1);
        job.attempts.push(Attempt { worker: worker.model.name.clone(), card, gates: Vec::new() });
        let origin = worker.model.origin();
        let attempt = job.attempts.len();
        let continued = job.conversation.take().filter(|conversation| conversation.origin == origin);
        let first_attempt = continued.map_or(attempt, |conversation| conversation.first_attempt);
        job.conversation = Some(Conversation { origin, first_attempt, has_answered: false });
        self.site.meter.attempt = attempt;
        self.checks.runner.meter.attempt = attempt;

        // A worker that takes over gets advisors who have not told it anything yet.
        if first_attempt == attempt || self.watch.is_none() {
            let watch = Watch::new(self.site, &self.card, &self.team.advisors, self.team.waking, &self.config.limits);
            job.close_watch(self.watch.replace(watch));
        }

        self.desk.collect_mail(&mut job)?;
        let events = if first_attempt == attempt { Vec::new() } else { self.desk.conversation(&job)? };
        let remembers = !events.is_empty() && (worker.model.calls_tools() || self.sight() == Sight::Nothing);
        let told = if remembers { job.messages_told } else { 0 };
        job.messages_told = job.messages.len();
        if job.course.clash.take().is_some() {
            job.passed_on = None;
        }
        self.desk.save(&job)?;
        let news = [news, job.said(told)].join("\n\n").trim().to_owned();
        Ok((Session { events, ..self.site.session(Role::Worker) }, news))
    }

    /// Saves the work so far. An attempt that has changed nothing does not wipe out the one before.
    pub(super) fn checkpoint(&self) -> Result<()> {
        let patch = self.workspace.work()?;
        if [self.floor().digest(), self.started_from].contains(&patch.digest()) { Ok(()) } else { self.keep(patch) }
    }

    /// The examiner's tests are kept as it wrote them, whatever a worker has done to them.
    pub(super) fn keep(&self, patch: Patch) -> Result<()> {
        let mut job = self.job.borrow_mut();
        let patch = patch.under(&job.course.exam_files(&job.course.floor));
        let kept = if patch.is_empty() { Vec::new() } else { vec![patch] };
        if job.kept != kept {
            kept.iter().try_for_each(|patch| self.workspace.store.keep(patch))?;
            job.kept = kept;
            job.passed_on = None;
            job.evidence = Evidence::None;
            self.desk.save(&job)?;
        }
        Ok(())
    }
}
