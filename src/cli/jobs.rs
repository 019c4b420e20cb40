use super::print;
use super::progress::open_desk;
use crate::cost::dollars;
use crate::error::Result;
use crate::job::{Desk, Job};
use crate::output::{clip, plain};
use crate::workspace::Folder;

const TABLE_ROWS: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// List only the jobs of this folder
    #[arg(long)]
    here: bool,
    /// List at most this many [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// Print an array of receipts
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let folder = args.here.then(Folder::current).transpose()?.map(|folder| folder.root);
    let jobs = desk.ledger.jobs::<Job>(folder.as_deref(), args.limit.or((!args.json).then_some(TABLE_ROWS)))?;
    if jobs.is_empty() && !args.json {
        print::aside("No jobs yet. Start one with `piecework run \"TASK\"`, or try `piecework demo`.");
        return Ok(0);
    }
    print_list(&desk, &jobs, args.json).map(|()| 0)
}

pub fn print_list(desk: &Desk, jobs: &[Job], as_json: bool) -> Result<()> {
    let receipts = jobs.iter().map(|job| desk.receipt(job)).collect::<Result<Vec<_>>>()?;
    if as_json {
        return print::json(&receipts);
    }
    let width = console::Term::stdout().size_checked().map_or(160, |(_, columns)| columns.into());
    let mut table = format!("{:<20} {:<11} {:<8} {:<7} {:>8} TASK", "ID", "STATUS", "EVIDENCE", "WORK", "COST");
    for (job, receipt) in jobs.iter().zip(receipts) {
        let work = match (job.applied.is_empty(), job.kept.is_empty()) {
            (true, true) => "",
            (true, false) if job.deliveries > 0 => "undone",
            (true, false) => "kept",
            (false, true) => "applied",
            (false, false) => "partly",
        };
        let status = print::status(receipt.status);
        let grade = receipt.evidence.describe().0;
        let cost = dollars(receipt.spend.cost_usd);
        let row = format!(
            "{:<20} {status:<11} {grade:<8} {work:<7} {cost:>8} {}",
            receipt.id,
            clip(&plain(&receipt.goal), 200)
        );
        table.extend(["\n", &console::truncate_str(&row, width, "…")]);
    }
    print::line(&table)
}
