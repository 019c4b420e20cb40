use clap::builder::BoolishValueParser;

use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// 1 if the result is right, 0 if it is wrong
    #[arg(long, value_name = "0|1", required = true, action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    ok: bool,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let job = desk.verify(&desk.find(&args.job.id)?.id, args.ok, args.reason.as_deref())?;
    if args.job.json {
        return print::receipt(&desk, &job, true).map(|()| 0);
    }
    let id = &job.id;
    print::line(&format!("Recorded that the result of {id} is {}.", if args.ok { "right" } else { "wrong" }))?;
    if !args.ok && !job.applied.is_empty() {
        print::aside(&format!(
            "It is still applied. `piecework undo {id}` takes it back; `piecework resume {id} \"…\"` has it fixed."
        ));
    } else if args.ok && !job.kept.is_empty() {
        print::aside(&format!("It is not applied. `piecework apply {id}` applies it."));
    }
    Ok(0)
}
