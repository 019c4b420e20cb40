use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// What the worker is to be told
    message: String,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let job = desk.find(&args.job.id)?;
    desk.send(&job, &args.message)?;
    if args.job.json { print::receipt(&desk, &job, true) } else { print::line(&format!("Sent to {}.", job.id)) }
        .map(|()| 0)
}
