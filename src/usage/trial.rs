//! Compares some days with piecework against as many without. `docs/usage.md` states the method.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use super::conversation::has_events;
use super::{Books, Estimate, Figures, Period};
use crate::cost::tidy;
use crate::error::Result;
use crate::logs::calls::Part;
use crate::output::pattern;
use crate::supervise::Action;
use crate::transcript::Event;

/// With fewer accepted results on either side, no interval is trusted.
pub const FEWEST: usize = 10;
const MOST_LEFT_OUT: f64 = 0.2;

#[derive(Serialize)]
pub struct Trial {
    pub verdict: Verdict,
    pub with: Side,
    pub without: Side,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Verdict {
    #[serde(rename = "too few to tell")]
    TooFew,
    #[serde(rename = "a price is unknown")]
    Unpriced,
    #[serde(rename = "too much is left out")]
    Incomplete,
    #[serde(rename = "this costs you more")]
    Dearer,
    #[serde(rename = "this saves you money")]
    Cheaper,
}

#[derive(Serialize)]
pub struct Side {
    #[serde(flatten)]
    pub period: Period,
    pub tasks: usize,
    /// How many of them were piecework's.
    pub jobs: usize,
    pub accepted: usize,
    pub cost_usd: Option<f64>,
    /// Spent by other agents, or in conversations whose logs are gone.
    pub left_out_usd: f64,
    pub cost_per_accepted_usd: Option<Estimate>,
    pub first_pass: Option<Estimate>,
    pub overruled: Option<Estimate>,
    pub seconds_per_accepted: Option<Estimate>,
}

/// A job, or a message to a lead with the corrections that followed it.
#[derive(Default)]
struct Task {
    cost_usd: f64,
    seconds: f64,
    is_accepted: bool,
    is_first_pass: bool,
    is_overruled: bool,
}

impl Trial {
    pub fn of(books: &Books, with: Period, without: Period) -> Result<Self> {
        let with = Side::of(books, with)?;
        let without = Side::of(books, without)?;
        let verdict = match with.cost_per_accepted_usd.zip(without.cost_per_accepted_usd) {
            _ if with.accepted.min(without.accepted).min(with.jobs) < FEWEST => Verdict::TooFew,
            _ if with.is_incomplete() || without.is_incomplete() => Verdict::Incomplete,
            None => Verdict::Unpriced,
            Some((ours, theirs)) if !ours.differs_from(theirs) => Verdict::TooFew,
            Some((ours, theirs)) if ours.value > theirs.value => Verdict::Dearer,
            Some(_) => Verdict::Cheaper,
        };
        Ok(Self { verdict, with, without })
    }
}

impl Side {
    fn is_incomplete(&self) -> bool {
        self.cost_usd.is_some_and(|usd| self.left_out_usd > usd * MOST_LEFT_OUT)
    }

    fn of(books: &Books, period: Period) -> Result<Self> {
        let jobs = books.ledger.work(period.seconds(), None, u32::MAX)?;
        let (mut tasks, mut spent) = lead_tasks(books, period);
        spent += books.own_entries(period)?.iter().map(|entry| entry.figures).sum();
        tasks.extend(jobs.iter().map(|job| Task {
            cost_usd: job.cost_usd.unwrap_or_default(),
            seconds: job.seconds,
            is_accepted: job.is_accepted(),
            is_first_pass: job.is_first_pass(),
            is_overruled: job.is_overruled,
        }));
        let all: Figures = books.entries(period, None)?.iter().map(|entry| entry.figures).sum();
        // Talk, planning and handing over are paid for too.
        let in_tasks: f64 = tasks.iter().map(|task| task.cost_usd).sum();
        let overhead = (spent.cost().priced_usd - in_tasks).max(0.0) / tasks.len() as f64;
        let count = |is_so: fn(&Task) -> bool| tasks.iter().filter(|task| is_so(task)).count();
        let per_accepted = |amount: &dyn Fn(&Task) -> f64| {
            Estimate::per_case(&Vec::from_iter(tasks.iter().map(|task| (amount(task), task.is_accepted))))
        };
        Ok(Self {
            period,
            tasks: tasks.len(),
            jobs: jobs.len(),
            accepted: count(|task| task.is_accepted),
            cost_usd: spent.cost().usd(),
            left_out_usd: tidy(all.cost().priced_usd - spent.cost().priced_usd).max(0.0),
            cost_per_accepted_usd: spent.cost().usd().and_then(|_| per_accepted(&|task| task.cost_usd + overhead)),
            first_pass: Estimate::share(count(|task| task.is_first_pass), tasks.len()),
            overruled: Estimate::share(count(|task| task.is_overruled), tasks.len()),
            seconds_per_accepted: per_accepted(&|task| task.seconds),
        })
    }
}

/// The tasks in which a lead changed files itself, and all that those leads' conversations cost. One whose log is gone has neither.
fn lead_tasks(books: &Books, period: Period) -> (Vec<Task>, Figures) {
    let seconds = period.seconds();
    let mut threads = BTreeMap::<_, Thread>::new();
    for call in books.calls().filter(|call| seconds.contains(&call.at.into())) {
        let origin = books.origin(call);
        if has_events(&origin.agent) {
            let thread = threads.entry(&*origin.label.thread).or_default();
            if origin.label.part == Part::Lead {
                // A log that has been packed is still found by its first name, and must not be read twice.
                thread.logs.insert(origin.path.trim_end_matches(".zst"));
            }
            thread.calls.push((i64::from(call.at), books.figures(call)));
        }
    }
    let (tasks, spent): (Vec<_>, Vec<_>) =
        threads.into_par_iter().filter_map(|(_, thread)| thread.tasks(&seconds)).unzip();

    // A fork repeats its parent's messages, and has none of their cost. So the dearest of each is kept.
    let mut tasks = Vec::from_iter(tasks.into_iter().flatten());
    tasks.sort_by(|(_, a), (_, b)| a.cost_usd.total_cmp(&b.cost_usd));
    let mut unique = BTreeMap::new();
    unique.extend(tasks);
    (unique.into_values().collect(), spent.into_iter().sum())
}

/// A message is known by its time and its length.
type MessageKey = (jiff::Timestamp, usize);

/// A conversation with a lead.
#[derive(Default)]
struct Thread<'a> {
    logs: BTreeSet<&'a str>,
    /// Each with its second.
    calls: Vec<(i64, Figures)>,
}

impl Thread<'_> {
    /// Those that began in that time, and all that the conversation cost. `None` where its logs are gone.
    fn tasks(mut self, seconds: &Range<i64>) -> Option<(Vec<(MessageKey, Task)>, Figures)> {
        let mut turns = Vec::from_iter(self.logs.iter().filter_map(|path| turns(Path::new(path)).ok()).flatten());
        if turns.is_empty() {
            return None;
        }
        turns.sort_by_key(|turn| turn.start);
        self.calls.sort_by_key(|(at, _)| *at);

        let mut tasks = Vec::new();
        for turns in turns.chunk_by(|_, next| next.corrects) {
            if seconds.contains(&turns[0].start) && turns.iter().any(|turn| turn.has_edits) {
                let task = Task {
                    cost_usd: turns.iter().map(|turn| self.cost_of(turn)).sum(),
                    seconds: turns.iter().map(|turn| (turn.end - turn.start) as f64).sum(),
                    is_accepted: turns.len() == 1 || !turns[turns.len() - 1].takes_back,
                    is_first_pass: turns.len() == 1,
                    is_overruled: turns.len() > 1,
                };
                tasks.push((turns[0].message, task));
            }
        }
        Some((tasks, self.calls.iter().map(|(_, figures)| *figures).sum()))
    }

    fn cost_of(&self, turn: &Turn) -> f64 {
        let first = self.calls.partition_point(|(at, _)| *at < turn.start);
        let end = self.calls.partition_point(|(at, _)| *at <= turn.end);
        self.calls[first..end].iter().map(|(_, figures)| figures.cost().priced_usd).sum()
    }
}

/// From one message of the user's to the last reply to it, in seconds since 1970.
struct Turn {
    message: MessageKey,
    start: i64,
    end: i64,
    has_edits: bool,
    corrects: bool,
    takes_back: bool,
}

fn turns(log: &Path) -> Result<Vec<Turn>> {
    let mut turns = Vec::<Turn>::new();
    let read = crate::logs::follow(log, |at, event| match (event, turns.last_mut()) {
        (Event::Prompt { text }, _) if crate::lead::is_typed(&text) => {
            let opening = crate::output::clip(&text, 120).to_lowercase();
            let takes_back =
                pattern!(r"^(no\W+|please )?(undo|revert|roll ?back)\b|^(不对\W*)?(撤销|回滚|还原)").is_match(&opening);
            let complains = pattern!(
                r"^(no[,.!]|nope|wrong|not (what|quite|right)|(it|that|this)('s| is) (not|wrong|still)|((it|that|this) )?(still|(doesn't|didn't|does not|did not) work)\b|不对|不是|不行|错了|还是)"
            );
            let corrects = takes_back || complains.is_match(&opening);
            let start = at.as_second();
            turns.push(Turn { message: (at, text.len()), start, end: start, has_edits: false, corrects, takes_back });
        }
        (Event::Reply(reply), Some(turn)) => {
            turn.end = turn.end.max(at.as_second());
            turn.has_edits |= reply.calls.iter().any(|call| !Action::of(call).writes.is_empty());
        }
        _ => {}
    });
    read.map(|_| turns)
}
