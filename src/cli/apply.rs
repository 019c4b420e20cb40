use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Apply on another branch too, and without checking the merge with your edits
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let (desk, display) = open_desk()?;
    let job = desk.find(&args.job.id)?;
    let outcome = desk.apply(&job.id, args.force).await;
    display.finish();
    print::delivery(&desk, job, outcome, "Applied", args.job.json)
}
