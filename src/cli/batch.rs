use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use console::style;

use super::board::{Tally, watcher};
use super::print;
use super::progress::open_desk;
use super::run::Shared;
use crate::cost::dollars;
use crate::error::{Error, Kind, Result};
use crate::input::Input;
use crate::job::{Desk, Job, Terms};
use crate::output::{clip, list, plain};
use crate::queue::{Backend, Batch, Shift, cards, template, temporal};
use crate::receipt::{Evidence, Receipt, Status};
use crate::workspace::{Digest, Folder};

const FILE_MEBIBYTES: u64 = 64;
pub const DEFAULT_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(mut_arg("budget", |arg| arg.help("The most that the whole batch may cost")), mut_arg("background", |arg| arg.hide(true)))]
#[command(mut_arg("timeout", |arg| arg.help("The most time that each job may take")), mut_arg("json", |arg| arg.help("Print every card's receipt as JSON")))]
pub struct Args {
    /// Cards, as a JSON array or JSON Lines; or `-` for stdin
    file: PathBuf,
    /// How many run at once [default: 4]
    #[arg(short, long, value_name = "N", value_parser = at_once())]
    jobs: Option<usize>,
    /// Go on with this file's latest batch in this folder
    #[arg(long)]
    resume: bool,
    /// Start afresh, though its latest batch was cut short
    #[arg(long, conflicts_with = "resume")]
    restart: bool,
    /// Take the file for a template, and fill its {columns} from each row of this table
    #[arg(long, value_name = "ROWS.csv")]
    each: Option<PathBuf>,
    /// Make a commit for each card on this new branch, and leave the checkout as it is
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Have the jobs done by the workers of this Temporal server
    #[arg(long, value_name = "ADDRESS")]
    temporal: Option<String>,
    /// The git remote through which they get the code: its name or its URL
    #[arg(long)]
    remote: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

pub fn at_once() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1000).into()
}

pub async fn run(args: Args) -> Result<u8> {
    if args.shared.background {
        return Err(Error::usage("a batch has no `--background`").hint("Use `piecework q add`, or `nohup`."));
    }
    let (desk, display) = open_desk()?;
    let folder = Folder::current()?;
    let input = read(&args.file)?;
    let mut batch = open(&desk, &folder, &input, &args)?;
    let is_new = batch.number.is_none();

    let mut listed = cards::read(&input)?;
    drop(input);
    if let Some(table) = &batch.each {
        listed = template::fill(&listed, args.each.as_deref().unwrap_or(Path::new(table)))?;
    }
    let listed = cards::in_order(listed)?;
    let total = listed.len();
    let at_once = batch.at_once.unwrap_or(DEFAULT_AT_ONCE);
    let backend = backend(&desk, &folder, &batch, at_once.min(total)).await?;
    let amend = |card: &mut _, terms: &mut Terms| {
        args.shared.amend(card, terms);
        terms.budget_usd = None;
    };
    let number = batch.enter(&desk, &listed, &amend, &backend).await?;
    drop(listed);
    display.finish();
    if is_new && batch.terms.branch.is_some() && !folder.uncommitted()?.is_empty() {
        print::aside("The branch starts from HEAD, so no card sees your uncommitted changes.");
    }

    let (watcher, clear_table) = watcher(tally(&desk, number, total)?);
    let shift = Shift { batch: number, at_once, drains: true, backend, watcher };
    let was_stopped = shift.finish(&desk).await;
    clear_table();
    let was_stopped = was_stopped?;
    let worst = if args.shared.json {
        print_receipts(&desk, number)?
    } else {
        print_summary(&desk, number, &args.file, &batch)?
    };
    Ok(if was_stopped { Status::Cancelled } else { worst }.exit_code())
}

/// The batch that is meant, with the flags laid over what it remembers.
fn open(desk: &Desk, folder: &Folder, input: &Input, args: &Args) -> Result<Batch> {
    let whole = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned()).display().to_string();
    let file = if args.file == Path::new("-") {
        format!("stdin {}", &Digest::of(input.text.as_bytes()).hex()[..8])
    } else {
        whole(&args.file)
    };
    let each = args.each.as_deref().map(whole);
    let mut batch = if args.resume {
        Batch::resume(desk, folder.clone(), file, each)?
    } else {
        Batch::begin(desk, folder.clone(), file, each, args.restart)?
    };

    let changes_branch = args.branch.is_some() && args.branch != batch.terms.branch;
    let goes_away = args.temporal.is_some() && batch.temporal.is_none();
    if batch.number.is_some() && (changes_branch || goes_away) {
        return Err(Error::usage("a batch stays with the branch and the machines that it began with")
            .hint("Leave out that flag, or `--resume`."));
    }
    batch.at_once = args.jobs.or(batch.at_once);
    batch.budget_usd = args.shared.limits.budget.or(batch.budget_usd);
    batch.terms.branch = args.branch.clone().or(batch.terms.branch);
    batch.temporal = args.temporal.clone().or(batch.temporal);
    batch.remote = args.remote.clone().or(batch.remote);
    Ok(batch)
}

async fn backend(desk: &Desk, folder: &Folder, batch: &Batch, at_once: usize) -> Result<Backend> {
    match &batch.temporal {
        Some(address) => temporal::connect(desk, folder, address, batch.remote.as_deref(), at_once).await,
        None if batch.remote.is_some() => {
            Err(Error::usage("`--remote` is only for Temporal").hint("Add `--temporal ADDRESS`."))
        }
        None => Ok(Backend::Here),
    }
}

fn read(file: &Path) -> Result<Input> {
    if file == Path::new("-") {
        return Input::read_up_to("stdin", std::io::stdin(), FILE_MEBIBYTES);
    }
    let opened = fs_err::File::open(file)
        .map_err(|error| Error::usage(error).hint("Name a file of cards; `piecework plan` writes one."))?;
    Input::read_up_to(file.display(), opened, FILE_MEBIBYTES)
}

fn tally(desk: &Desk, batch: i64, total: usize) -> Result<Tally> {
    Ok(Tally {
        total: Some(total),
        done: desk.ledger.count_in_batch(batch, &[Status::Done])?,
        others: desk.ledger.count_in_batch(batch, &[Status::Failed, Status::NeedsUser])?,
        cost_usd: desk.ledger.cost_of_batch(batch)?,
    })
}

/// Of two statuses, the one that decides the exit code.
fn worse(one: Status, other: Status) -> Status {
    let order =
        [Status::OverLimit, Status::Error, Status::Failed, Status::NeedsUser, Status::Cancelled, Status::Interrupted];
    order.into_iter().find(|status| [one, other].contains(status)).unwrap_or(Status::Done)
}

/// One at a time, so that no batch is too large to print.
fn print_receipts(desk: &Desk, batch: i64) -> Result<Status> {
    let mut worst = Status::Done;
    for (place, entry) in desk.ledger.queue(batch)?.iter().enumerate() {
        let receipt = desk.receipt(&desk.load(&entry.job)?)?;
        worst = worse(worst, receipt.status);
        let lead = if place == 0 { '[' } else { ',' };
        print::bytes(format!("{lead}\n{}", serde_json::to_string_pretty(&receipt)?).as_bytes())?;
    }
    print::line("\n]")?;
    Ok(worst)
}

fn print_summary(desk: &Desk, number: i64, file: &Path, batch: &Batch) -> Result<Status> {
    let mut summary = Summary::default();
    let mut worst = Status::Done;
    for entry in desk.ledger.queue(number)? {
        let job = desk.load(&entry.job)?;
        let receipt = desk.receipt(&job)?;
        worst = worse(worst, receipt.status);
        summary.add(&job, receipt);
    }
    print::line(&summary.render(file, batch.terms.branch.as_deref()))?;
    Ok(worst)
}

#[derive(Default)]
struct Summary {
    /// Of each card, where it is known.
    costs: Vec<Option<f64>>,
    /// A paragraph for each card that needs the person.
    for_the_user: Vec<String>,
    /// Cards that stand for one cause share a paragraph. Each has the first card's reason, and all names.
    stopped: BTreeMap<Cause, (String, Vec<String>)>,
    /// Of the cards that are done, the best first.
    grades: BTreeMap<Reverse<Evidence>, usize>,
    withheld: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    is_waiting: bool,
    reason: String,
    status: &'static str,
    next: Option<String>,
}

impl Summary {
    fn add(&mut self, job: &Job, receipt: Receipt) {
        self.costs.push(receipt.spend.cost_usd);
        if job.is_withheld() {
            self.withheld.push(job.id.clone());
        }
        let name = plain(&receipt.name()).into_owned();
        let reason = clip(&plain(&receipt.reason()), 400);
        match receipt.status {
            Status::Done => *self.grades.entry(Reverse(receipt.evidence)).or_default() += 1,
            status @ (Status::Failed | Status::NeedsUser) if job.cause != Some(Kind::Blocked) => {
                let next = style(plain(receipt.next.as_deref().unwrap_or_default())).dim();
                self.for_the_user.push(format!(
                    "{} {}\n  {reason}\n  {next}",
                    print::status(status),
                    style(name).bold()
                ));
            }
            status => {
                // Each of those that are held up names another card.
                let is_held_up = status == Status::Queued && !reason.is_empty();
                let cause = Cause {
                    is_waiting: status.is_live(),
                    reason: if is_held_up {
                        "They wait for the cards that they need.".to_owned()
                    } else {
                        reason.clone()
                    },
                    status: status.name(),
                    next: receipt.next.filter(|next| !status.is_live() && !next.contains(&receipt.id)),
                };
                let (_, names) = self.stopped.entry(cause).or_insert((reason, Vec::new()));
                names.push(name);
            }
        }
    }

    /// What needs the person comes first.
    fn render(&self, file: &Path, branch: Option<&str>) -> String {
        let mut paragraphs = self.for_the_user.clone();
        for (cause, (first_reason, names)) in &self.stopped {
            let mut lines = vec![format!("{} {}", style(cause.status).yellow().bold(), list(names))];
            lines.push(if names.len() == 1 { first_reason } else { &cause.reason }.clone());
            lines.extend(cause.next.as_deref().map(|next| plain(next).into_owned()));
            lines.retain(|line| !line.is_empty());
            paragraphs.push(lines.join("\n  "));
        }

        let mut lines = vec![self.totals()];
        if !self.withheld.is_empty() {
            lines.push(format!("Not in your folder until `piecework apply ID`: {}.", list(&self.withheld)));
        }
        if let Some(branch) = branch.filter(|_| !self.grades.is_empty()) {
            lines.push(format!("The commits are on {}.", plain(branch)));
        }
        if !self.stopped.is_empty() {
            lines.push(format!("`piecework batch {} --resume` goes on.", file.display()));
        }
        paragraphs.push(lines.join("\n"));
        paragraphs.join("\n\n")
    }

    fn totals(&self) -> String {
        let grades = list(self.grades.iter().map(|(Reverse(grade), count)| match grade {
            Evidence::None => format!("{count} with no evidence"),
            grade => format!("{count} {}", grade.describe().0),
        }));
        let grades = if grades.is_empty() { grades } else { format!(" ({grades})") };
        let done = style(self.grades.values().sum::<usize>()).green().bold();
        format!("{done} of {} done{grades}; cost {}.", self.costs.len(), dollars(self.costs.iter().copied().sum()))
    }
}
