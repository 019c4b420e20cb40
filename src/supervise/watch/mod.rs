//! Advisors beside one worker: when they wake, what they are shown, and how their notes reach it.

mod tools;

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;

use self::tools::Advise;
use super::digest::Digest;
use super::filter::Filter;
use super::signals::Signals;
use crate::card::{Card, Mode};
use crate::config::{Limits, WATCH_FILE, Waking};
use crate::error::Kind;
use crate::output::{clip, shorten};
use crate::prompt::fill;
use crate::receipt::{Advice, Severity, Supervision};
use crate::role::Role;
use crate::transcript::Event;
use crate::worker::{Assignment, Ending, Session, Site, Tool, Worker, read_text};

const MOST_DIGEST_BYTES: usize = 16_000;
const MOST_FAILURES: u32 = 3;
/// How often advisors may send back a worker that says that it is done.
const MOST_SEND_BACKS: u32 = 2;

pub struct Advisor {
    pub worker: Worker,
    /// What it is to look for.
    pub angle: Option<String>,
}

pub struct Watch<'a> {
    site: Site<'a>,
    card: Card,
    limits: &'a Limits,
    waking: Waking,
    seats: Vec<Seat<'a>>,
    state: RefCell<State>,
    /// Rung whenever a review is wanted, has ended or has left a note.
    bell: Notify,
}

struct Seat<'a> {
    advisor: &'a Advisor,
    /// Its context. A review that fails or is broken off takes it along, so the next starts afresh.
    events: Cell<Vec<Event>>,
    /// How many of the turns and of the calls for a review it has dealt with.
    turns: Cell<usize>,
    calls: Cell<usize>,
    failures: Cell<u32>,
}

#[derive(Default)]
struct State {
    turns: Vec<Digest>,
    is_watched: Vec<bool>,
    /// Why each review was called for.
    calls: Vec<String>,
    signals: Signals,
    filter: Filter,
    /// Notes that the worker has yet to get.
    waiting: Vec<Advice>,
    /// One of them was a blocker, even if it came too soon after another to interrupt.
    has_a_blocker: bool,
    /// What the advisors said to the worker's question.
    answers: Option<Vec<String>>,
    consults: u32,
    send_backs: u32,
    report: Supervision,
}

impl<'a> Watch<'a> {
    pub fn new(site: Site<'a>, card: &Card, advisors: &'a [Advisor], waking: Waking, limits: &'a Limits) -> Self {
        let seat =
            |advisor| Seat { advisor, events: Cell::default(), turns: 0.into(), calls: 0.into(), failures: 0.into() };
        let card = Card { mode: Some(Mode::Read), ..card.clone() };
        Self {
            seats: advisors.iter().map(seat).collect(),
            state: RefCell::default(),
            bell: Notify::new(),
            site,
            card,
            limits,
            waking,
        }
    }

    pub fn has_advisors(&self) -> bool {
        !self.seats.is_empty()
    }

    /// Reviews for as long as it is polled.
    pub async fn run(&self, attempt: usize) -> std::convert::Infallible {
        self.run_seats(&self.seats, attempt).await;
        std::future::pending().await
    }

    /// Takes in one of the worker's turns.
    pub fn see(&self, events: &[Event]) {
        if self.seats.is_empty() {
            return;
        }
        let state = &mut *self.state.borrow_mut();
        state.turns.push(Digest::of(state.turns.len() + 1, events));
        state.is_watched.push(false);
        let workspace = self.site.workspace;
        let is_off_limits =
            |path: &str| workspace.folder.relative(path).is_some_and(|path| workspace.refusal(&path).is_some());
        let is_last = events.iter().any(|event| matches!(event, Event::Reply(reply) if reply.calls.is_empty()));
        match self.waking {
            Waking::OnRequest => {}
            _ if is_last && state.send_backs < MOST_SEND_BACKS => state.calls.push("it is about to finish".to_owned()),
            _ if is_last => {}
            Waking::EveryTurn => state.calls.push(String::new()),
            Waking::Signals => state.calls.extend(state.signals.after_turn(events, &is_off_limits)),
        }
        self.bell.notify_waiters();
    }

    /// The notes that are waiting, as the worker reads them.
    pub fn take(&self) -> Option<String> {
        let mut state = self.state.borrow_mut();
        state.has_a_blocker = false;
        let notes: Vec<_> = state.waiting.drain(..).map(|advice| format!("- {}", advice.describe())).collect();
        (!notes.is_empty()).then(|| fill(include_str!("../../../prompts/advice.md"), &[("notes", &notes.join("\n"))]))
    }

    /// Ends when a note of at least that severity is waiting.
    pub async fn interruption(&self, severity: Severity) {
        self.until(|| self.has_note(severity)).await;
    }

    /// Lets the advisors catch up with a worker that says that it is done. Returns whether they send it back.
    pub async fn last_word(&self) -> bool {
        if self.seats.is_empty() || self.state.borrow().send_backs == MOST_SEND_BACKS {
            return false;
        }
        self.catch_up().await;
        let is_sent_back = self.has_note(Severity::Concern) || self.state.borrow().has_a_blocker;
        self.state.borrow_mut().send_backs += u32::from(is_sent_back);
        is_sent_back
    }

    /// The notes so far that are more than nits.
    pub fn concerns(&self) -> Vec<String> {
        let state = self.state.borrow();
        state.report.notes.iter().filter(|advice| advice.severity > Severity::Nit).map(Advice::describe).collect()
    }

    /// Whether a review is under way or wanted.
    pub fn is_busy(&self) -> bool {
        self.seats.iter().any(|seat| self.is_due(seat))
    }

    /// Why a review has last failed, if none has succeeded yet or the advisors have given up.
    pub fn failure(&self) -> Option<String> {
        let has_failed =
            self.seats.iter().all(|seat| seat.failures.get() > 0) && !self.state.borrow().is_watched.contains(&true);
        let has_given_up = self.seats.iter().all(|seat| seat.failures.get() >= MOST_FAILURES);
        self.state.borrow().report.problems.last().filter(|_| has_failed || has_given_up).cloned()
    }

    /// The worker's `consult` tool, where that is how advisors are woken.
    pub fn consult(&self) -> Option<&dyn Tool> {
        (self.waking == Waking::OnRequest && !self.seats.is_empty()).then_some(self)
    }

    /// Adds all that has happened to the job's `report`.
    pub fn close(self, report: &mut Supervision) {
        let State { is_watched, report: own, .. } = self.state.into_inner();
        report.turns += is_watched.len();
        report.unwatched_turns += is_watched.iter().filter(|is_watched| !**is_watched).count();
        report.reviews += own.reviews;
        report.notes.extend(own.notes);
        report.problems.extend(own.problems);
        report.problems.dedup();
    }

    fn has_note(&self, severity: Severity) -> bool {
        self.state.borrow().waiting.iter().any(|advice| advice.severity >= severity)
    }

    fn is_due(&self, seat: &Seat) -> bool {
        seat.failures.get() < MOST_FAILURES && seat.calls.get() < self.state.borrow().calls.len()
    }

    async fn catch_up(&self) {
        if tokio::time::timeout(self.limits.advisor_wait, self.until(|| !self.is_busy())).await.is_err() {
            self.state.borrow_mut().report.problems.push("A review took longer than `limits.advisor_wait`.".to_owned());
        }
    }

    async fn until(&self, is_so: impl Fn() -> bool) {
        while !is_so() {
            self.bell.notified().await;
        }
    }

    async fn run_seats(&self, seats: &[Seat<'a>], attempt: usize) {
        let [seat, others @ ..] = seats else { return };
        let own = async {
            loop {
                self.until(|| self.is_due(seat)).await;
                self.review(seat, attempt).await;
                self.bell.notify_waiters();
            }
        };
        tokio::join!(own, Box::pin(self.run_seats(others, attempt)));
    }

    /// One look at all that is new to this advisor. Its failure is a line on the receipt, and no more.
    async fn review(&self, seat: &Seat<'a>, attempt: usize) {
        let worker = &seat.advisor.worker;
        let name = &worker.model.name;
        let mut session = Session { events: seat.events.take(), ..self.site.session(Role::Advisor) };
        session.meter.attempt = attempt;
        let turns = self.state.borrow().turns.len();
        let calls = self.state.borrow().calls.len();
        if session.events.is_empty() {
            seat.turns.set(0);
        }
        let (news, left_out) = self.news(seat, session.events.is_empty() || !worker.model.calls_tools());
        let advise = Advise { watch: self, advisor: name, seen: self.site.workspace.work().unwrap_or_default() };
        let assignment = Assignment {
            tools: &[&advise],
            most_turns: self.limits.advisor_calls,
            ..self.site.assignment(Role::Advisor, &self.card, &news)
        };
        let ending = worker.work(&mut session, &assignment).await;

        if let Ok(Ending::Answered(text)) = &ending
            && !worker.model.calls_tools()
        {
            let _ = advise.post(Severity::Nit, text, None);
        }
        let state = &mut *self.state.borrow_mut();
        state.report.reviews += 1;
        let problem = match ending {
            Ok(Ending::Answered(text)) => {
                state.is_watched[seat.turns.get() + left_out..turns].fill(true);
                if let Some(answers) = &mut state.answers {
                    answers.push(text);
                }
                None
            }
            Ok(_) => Some(format!("A review by {name} was stopped after {} calls.", self.limits.advisor_calls)),
            Err(error) => {
                session.events.clear();
                let is_final = matches!(error.kind, Kind::OverLimit | Kind::Exhausted | Kind::Quota);
                seat.failures.set(if is_final { MOST_FAILURES } else { seat.failures.get() + 1 });
                Some(format!("A review by {name} failed: {error}."))
            }
        };
        state.report.problems.extend(problem.map(|problem| self.site.workspace.redactor.redact(&problem)));
        seat.events.set(session.events);
        seat.turns.set(turns);
        seat.calls.set(calls);
    }

    /// Also says how many of the new turns did not fit.
    fn news(&self, seat: &Seat, is_first: bool) -> (String, usize) {
        let state = self.state.borrow();
        let room = MOST_DIGEST_BYTES.min(seat.advisor.worker.model.prompt_room() as usize);
        let (turns, left_out) = Digest::merge(&state.turns[seat.turns.get()..], room);
        let reasons = state.calls[seat.calls.get()..].iter().filter(|reason| !reason.is_empty());
        let reasons: Vec<_> = reasons.map(|reason| clip(reason, 2000)).collect();
        let mut parts = Vec::new();
        if is_first {
            let workspace = self.site.workspace;
            let file = read_text(workspace, &workspace.folder.path().join(WATCH_FILE).to_string_lossy()).ok();
            parts.extend(seat.advisor.angle.as_ref().map(|angle| format!("Your angle: {angle}")));
            parts.extend(file.map(|file| format!("The project asks you to watch for:\n{}", shorten(&file.text, 8000))));
        }
        parts.push(turns);
        parts.extend((!reasons.is_empty()).then(|| format!("You were woken because {}.", reasons.join("; "))));
        (parts.join("\n\n").trim().to_owned(), left_out)
    }
}
