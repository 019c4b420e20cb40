//! Several vendors answer a question alone, then answer each other, and the strongest sums up.

use futures_util::future::join_all;

use super::Work;
use crate::error::{Error, Result};
use crate::ledger::Budget;
use crate::output::shorten;
use crate::prompt::{fence, fill};
use crate::receipt::{Attempt, Conclusion, Discussion, Position, Status};
use crate::role::Role;
use crate::worker::{Ending, Form, Session, Worker};
use crate::workspace::Patch;

/// The rest of the budget is kept for the conclusion.
const SHARE_OF_ROUNDS: f64 = 0.75;
const MOST_POSITION_BYTES: usize = 12_000;
/// What a panelist replies who has nothing to add.
const UNMOVED: &str = "UNCHANGED";

struct Seat<'a> {
    worker: &'a Worker,
    session: Session<'a>,
    answer: Option<String>,
    has_left: bool,
}

impl<'a> Work<'a> {
    /// A discussion that was broken off is summed up from its last positions, and a message opens it again.
    pub(super) async fn discuss(&mut self, rounds: u32) -> Result<Status> {
        self.workspace.begin_work(Patch::default()).await?;
        if self.has_mail()? || self.job.borrow().discussion.is_none() {
            self.debate(rounds).await?;
        }
        if self.job.borrow().discussion.as_ref().is_some_and(|discussion| discussion.conclusion.is_none()) {
            self.retry_with_failover(Self::conclude).await?;
        }
        Ok(Status::Done)
    }

    async fn debate(&mut self, rounds: u32) -> Result<()> {
        let awake = self.team.workers.iter().filter(|worker| worker.rest().is_none()).count();
        if let Some(rest) = self.team.rest().filter(|_| awake < 2) {
            return Err(rest);
        }
        let mut opening = self.messages();
        let earlier = self.job.borrow().summary.clone();
        if !earlier.is_empty() {
            opening = format!("An earlier discussion concluded:\n{}\n\n{opening}", fence("", &earlier));
        }
        let mut seats = self.seats();
        let messages = self.job.borrow().messages.len();
        for round in 0..=rounds {
            self.stage(&if round == 0 { "answering alone".to_owned() } else { format!("round {round} of {rounds}") });
            let positions = positions(&seats);
            let turns = seats.iter_mut().filter(|seat| !seat.has_left).map(|seat| {
                // A model without tools has no history either, so it is shown its own answer too.
                let shown = positions
                    .iter()
                    .filter(|other| other.worker != seat.worker.model.name || !seat.worker.model.calls_tools());
                let values = [("answers", &*quoted(shown)), ("unmoved", UNMOVED)];
                let news = if round == 0 {
                    opening.clone()
                } else {
                    fill(include_str!("../../../prompts/panel-round.md"), &values)
                };
                self.speak(seat, news)
            });
            let outcomes = join_all(turns).await;
            let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
            let positions = self::positions(&seats);
            if let Some(error) = errors.first().filter(|_| positions.len() < 2) {
                return Err((*error).clone());
            }
            self.notes.extend(errors.iter().map(|error| format!("A panelist left early: {error}.")));
            let job = &mut *self.job.borrow_mut();
            job.discussion = Some(Discussion { rounds: round, positions, conclusion: None });
            job.messages_told = messages;
            self.desk.save(job)?;
            if outcomes.len() - errors.len() < 2 || !outcomes.iter().any(|has_moved| matches!(has_moved, Ok(true))) {
                break;
            }
        }
        Ok(())
    }

    fn seats(&self) -> Vec<Seat<'a>> {
        let mut job = self.job.borrow_mut();
        let budget = self.site.meter.budget;
        let seat = |worker: &'a Worker| {
            job.attempts.push(Attempt { worker: worker.model.name.clone(), card: None, gates: Vec::new() });
            let mut session = self.site.session(Role::Panelist);
            session.meter.attempt = job.attempts.len();
            session.meter.budget = Budget { job_usd: budget.job_usd * SHARE_OF_ROUNDS, ..budget };
            Seat { worker, session, answer: None, has_left: false }
        };
        self.team.workers.iter().map(seat).collect()
    }

    /// Returns whether the panelist has said something new.
    async fn speak(&self, seat: &mut Seat<'a>, news: String) -> Result<bool> {
        let ending =
            seat.worker.work(&mut seat.session, &self.site.assignment(Role::Panelist, &self.card, &news)).await;
        seat.has_left = !matches!(ending, Ok(Ending::Answered(_)));
        let answer = match ending? {
            Ending::Answered(answer) => self.workspace.redactor.redact(answer.trim()),
            Ending::Stuck(why) | Ending::Asked(why) => {
                return Err(Error::lapse(format!(
                    "{} gave no answer: {}",
                    seat.worker.model.name,
                    why.trim_end_matches('.')
                )));
            }
        };
        let has_moved = seat.answer.is_none() || answer.trim_matches(|c: char| !c.is_alphanumeric()) != UNMOVED;
        if has_moved {
            seat.answer = Some(answer);
        }
        Ok(has_moved)
    }

    async fn conclude(&mut self) -> Result<()> {
        let mut discussion = self.job.borrow().discussion.clone().expect("there has been a debate");
        let has_stayed = |worker: &Worker| {
            discussion.positions.iter().any(|said| said.worker == worker.model.name && !said.has_left)
        };
        let chair = self
            .team
            .workers
            .iter()
            .max_by_key(|worker| (worker.rest().is_none(), has_stayed(worker)))
            .expect("a panel has members");
        self.stage(&format!("concluding: {}", chair.model.name));
        let answers = quoted(discussion.positions.iter());
        let news = fill(
            include_str!("../../../prompts/panel-conclusion.md"),
            &[("said", &self.messages()), ("answers", &answers)],
        );
        let assignment = self.site.assignment(Role::Panelist, &self.card, news.trim());
        let form = Form::of(crate::schema::of::<Conclusion>());
        let accept = async |value| Ok(serde_json::from_value::<Conclusion>(value).map_err(|error| error.to_string()));
        let conclusion = chair.answer(self.site, assignment, &form, accept).await?.map_err(|problem| {
            Error::lapse(format!("{} gave no usable conclusion: {problem}", chair.model.name)).hint(format!(
                "`piecework resume {0}` asks again, and `piecework show {0}` has the answers.",
                self.site.meter.job
            ))
        })?;
        let mut job = self.job.borrow_mut();
        job.summary = conclusion.describe();
        discussion.conclusion = Some(conclusion);
        job.discussion = Some(discussion);
        Ok(())
    }
}

fn positions(seats: &[Seat]) -> Vec<Position> {
    let position = |(letter, seat): (char, &Seat)| {
        Some(Position {
            panelist: letter,
            worker: seat.worker.model.name.clone(),
            answer: seat.answer.clone()?,
            has_left: seat.has_left,
        })
    };
    ('A'..).zip(seats).filter_map(position).collect()
}

/// By letter, so that no vendor's name carries weight.
fn quoted<'p>(positions: impl Iterator<Item = &'p Position>) -> String {
    let quote = |position: &Position| {
        format!("Panelist {}:\n{}", position.panelist, fence("", &shorten(&position.answer, MOST_POSITION_BYTES)))
    };
    positions.map(quote).collect::<Vec<_>>().join("\n\n")
}
