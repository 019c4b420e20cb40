use super::progress::open_desk;
use super::run::{Limits, start};
use super::task::Task;
use crate::error::Result;
use crate::job::Terms;
use crate::route::Choice;
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: Task,
    /// Use this team's planner
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    #[command(flatten)]
    limits: Limits,
    /// Where there are no cards, print the receipt as JSON; cards always are
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let (card, parts) = args.task.read()?;
    let choice = Choice { team: args.team, plan: true, ..Choice::default() };
    let mut terms = Terms { choice, plan_only: true, ..Terms::default() };
    args.limits.amend(&mut terms);
    let (desk, display) = open_desk()?;
    let ready = desk.submit(Folder::current()?, card, parts, terms).await?;
    start(&desk, &display, ready, false, args.json).await
}
