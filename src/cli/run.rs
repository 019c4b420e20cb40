use std::time::Duration;

use super::print;
use super::progress::{Display, open_desk};
use super::task::Task;
use crate::card::Card;
use crate::config::{check_dollars, parse_duration};
use crate::error::Result;
use crate::job::{Desk, Ready, Terms};
use crate::receipt::Status;
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: Task,
    /// Have the planner write the card first
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    shared: Shared,
}

/// The flags that `resume` takes too.
#[derive(clap::Args)]
pub struct Shared {
    /// Use only this worker, or only this source's workers
    #[arg(long, value_name = "WORKER")]
    to: Option<String>,
    /// Use this team: `dual` (a cheap worker, with a strong advisor and judge), `pipeline` (plan, edit, review), `local`
    /// (free, in Ollama), `relay` (other vendors than the caller's), or one from the config
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Have the reviewer judge the result
    #[arg(long)]
    review: bool,
    /// The task needs existing tests to change
    #[arg(long)]
    may_change_tests: bool,
    /// Let commands and checks use the network
    #[arg(long)]
    network: bool,
    /// Keep the result aside until `apply`
    #[arg(long)]
    worktree: bool,
    /// Print the id and return
    #[arg(long)]
    pub background: bool,
    /// How many more attempts may follow the first
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    #[command(flatten)]
    pub limits: Limits,
    /// Print the receipt as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Limits {
    /// The most that the whole job may cost
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub budget: Option<f64>,
    /// The most time that the job may take, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Limits {
    pub fn amend(&self, terms: &mut Terms) {
        terms.budget_usd = self.budget.or(terms.budget_usd);
        terms.timeout = self.timeout.or(terms.timeout);
    }
}

impl Shared {
    /// Lays the flags that were given over a job's card and terms.
    pub fn amend(&self, card: &mut Card, terms: &mut Terms) {
        card.may_change_tests |= self.may_change_tests;
        terms.network |= self.network;
        terms.keep_aside |= self.worktree;
        if self.to.is_some() || self.team.is_some() {
            terms.choice.to.clone_from(&self.to);
            terms.choice.team = self.team.clone().or(terms.choice.team.take());
        }
        terms.choice.review |= self.review;
        terms.retries = self.retries.or(terms.retries);
        self.limits.amend(terms);
    }
}

pub async fn run(args: Args) -> Result<u8> {
    let (mut card, parts) = args.task.read()?;
    let mut terms = Terms::default();
    terms.choice.plan = args.plan;
    args.shared.amend(&mut card, &mut terms);

    let (desk, display) = open_desk()?;
    let ready = desk.submit(Folder::current()?, card, parts, terms).await?;
    start(&desk, &display, ready, args.shared.background, args.shared.json).await
}

/// Runs a queued job here and prints its receipt, or hands it to a process of its own and prints its id.
pub async fn start(desk: &Desk, display: &Display, ready: Ready, in_background: bool, as_json: bool) -> Result<u8> {
    if in_background {
        display.finish();
        let job = ready.detach()?;
        if as_json { print::receipt(desk, &job, true) } else { print::line(&job.id) }?;
        return Ok(0);
    }
    let job = desk.run(ready).await;
    display.finish();
    let job = job?;
    match job.status {
        _ if job.terms.plan_only => print::plan(desk, &job, as_json),
        Status::Done if job.terms.choice.talk.is_some() && !as_json => print::answer(desk, &job),
        _ => print::receipt(desk, &job, as_json),
    }?;
    Ok(job.status.exit_code())
}

fn parse_dollars(text: &str) -> Result<f64, String> {
    check_dollars(text.trim_start_matches('$').parse().map_err(|_| "give an amount of dollars, like 2.5")?)
}
