use super::batch::{DEFAULT_AT_ONCE, at_once};
use super::board::{Tally, watcher};
use super::progress::open_desk;
use super::run::Shared;
use super::task::Task;
use super::{jobs, print};
use crate::error::{Error, Result};
use crate::job::{Desk, Job};
use crate::ledger::STANDING;
use crate::queue::cards::Listed;
use crate::queue::{Backend, Shift, add, temporal};
use crate::workspace::Folder;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a task in the queue, and print its id; each card of a list becomes a job
    #[command(mut_arg("background", |arg| arg.hide(true)))]
    Add {
        #[command(flatten)]
        task: Box<Task>,
        #[command(flatten)]
        shared: Shared,
    },
    /// List the jobs that wait or run, in their order
    Ls {
        /// Those that have ended too
        #[arg(long)]
        all: bool,
        /// Print an array of receipts
        #[arg(long)]
        json: bool,
    },
    /// Do the queue's jobs until Ctrl-C; several processes can share it
    Work {
        /// How many run at once
        #[arg(short, long, value_name = "N", value_parser = at_once(), default_value_t = DEFAULT_AT_ONCE)]
        jobs: usize,
        /// End when no job can go on
        #[arg(long, conflicts_with = "temporal")]
        drain: bool,
        /// Take jobs from this Temporal server instead
        #[arg(long, value_name = "ADDRESS")]
        temporal: Option<String>,
    },
    /// Take a job out of the queue, or stop it
    Cancel {
        /// A job's id, the start of one, or `last` for the one last used in this folder
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Every job of the queue that waits or runs
        #[arg(long, conflicts_with = "id")]
        all: bool,
        /// Print the receipt as JSON; with --all, an array
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(command: Command) -> Result<u8> {
    let (desk, display) = open_desk()?;
    match command {
        Command::Add { task, shared } => {
            let (request, parts) = task.read()?;
            let mut cards = Vec::new();
            for card in request.parts(&parts) {
                let origin = format!("the card `{}`", card.name());
                cards.push(Listed::new(card, origin));
            }
            let ids = add(&desk, Folder::current()?, cards, &|card, terms| shared.amend(card, terms)).await?;
            display.finish();
            match &ids.iter().map(|id| desk.load(id)).collect::<Result<Vec<_>>>()?[..] {
                [job] if shared.json && parts.is_empty() => print::receipt(&desk, job, true),
                added if shared.json => jobs::print_list(&desk, added, true),
                _ => print::line(&ids.join("\n")),
            }
        }
        Command::Ls { all, json } => match &queued(&desk, all)?[..] {
            [] if !json => {
                print::line("The queue is empty; a batch has one of its own. `piecework q add TASK` adds a job.")
            }
            queued => jobs::print_list(&desk, queued, json),
        },
        Command::Work { jobs, drain, temporal } => {
            desk.check_team(&mut Default::default()).await?;
            display.finish();
            work(&desk, jobs, drain, temporal.as_deref()).await
        }
        Command::Cancel { id: Some(id), json, .. } => {
            let job = desk.find(&id)?;
            if !job.is_open() {
                return Err(Error::usage(format!("the job {} has ended as {}", job.id, job.status.name()))
                    .hint("`piecework undo` takes its work back."));
            }
            print::receipt(&desk, &desk.stop(&job.id)?, json)
        }
        Command::Cancel { json, .. } => {
            // The last first, or else a worker would start the next as each is stopped.
            let cancelled =
                queued(&desk, false)?.iter().rev().map(|job| desk.stop(&job.id)).collect::<Result<Vec<_>>>()?;
            jobs::print_list(&desk, &cancelled, json)
        }
    }
    .map(|()| 0)
}

async fn work(desk: &Desk, at_once: usize, drains: bool, temporal: Option<&str>) -> Result<()> {
    let (watcher, clear_table) = watcher(Tally::default());
    let ended = match temporal {
        Some(address) => temporal::serve(desk, address, at_once, watcher).await,
        None => Shift { batch: STANDING, at_once, drains, backend: Backend::Here, watcher }.work(desk).await.map(drop),
    };
    clear_table();
    ended
}

fn queued(desk: &Desk, with_ended: bool) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for entry in desk.ledger.queue(STANDING)?.iter().filter(|entry| with_ended || !entry.has_ended) {
        let job = desk.load(&entry.job)?;
        if with_ended || job.is_open() {
            jobs.push(job);
        }
    }
    Ok(jobs)
}
