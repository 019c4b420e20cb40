use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Undo on another branch too
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let (desk, display) = open_desk()?;
    let job = desk.find(&args.job.id)?;
    let outcome = desk.undo(&job.id, args.force).await;
    display.finish();
    print::delivery(&desk, job, outcome, "Undid", args.job.json)
}
