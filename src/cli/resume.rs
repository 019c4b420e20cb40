use super::progress::open_desk;
use super::run::{Shared, start};
use crate::error::Result;
use crate::job::Job;

#[derive(clap::Args)]
pub struct Args {
    /// A job's id, the start of one, or `last` for this folder's newest
    id: String,
    /// An answer, a hint or a further request for the worker
    message: Option<String>,
    /// Replace the present card's acceptance checks; repeatable
    #[arg(long = "check", value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    checks: Vec<String>,
    /// Hand the present card to this specialist
    #[arg(long)]
    kind: Option<String>,
    /// Run the action that waits for your approval
    #[arg(long)]
    approve: bool,
    #[command(flatten)]
    shared: Shared,
}

pub async fn run(Args { id, message, checks, kind, approve, shared }: Args) -> Result<u8> {
    let (desk, display) = open_desk()?;
    let amend = |job: &mut Job| {
        shared.amend(&mut job.card, &mut job.terms);
        job.replace_checks(checks);
        kind.into_iter().for_each(|kind| job.replace_kind(kind));
    };
    let ready = desk.reopen(&desk.find(&id)?.id, message, approve, amend).await?;
    start(&desk, &display, ready, shared.background, shared.json).await
}
