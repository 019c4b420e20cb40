use std::path::PathBuf;

use super::print;
use super::progress::open_desk;
use crate::error::Result;
use crate::lead::Lead;
use crate::lead::handoff::{self, Receiver, Request};
use crate::output::plain;
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// The agent that takes over; by default, the next of any other to start here
    #[arg(long, value_name = "AGENT")]
    to: Option<Lead>,
    #[command(flatten)]
    source: Source,
}

/// What `fresh` takes too.
#[derive(clap::Args)]
pub struct Source {
    /// What to do next, or anything else that the log does not show
    note: Option<String>,
    /// Take this agent's latest conversation here; by default, the one that runs this command, or the latest of any
    #[arg(long, value_name = "AGENT")]
    from: Option<Lead>,
    /// Take this log of Claude Code or Codex, or this ATIF trajectory
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    args.source.pass_to(Receiver::Another(args.to))
}

impl Source {
    pub fn pass_to(self, receiver: Receiver) -> Result<u8> {
        let (desk, _) = open_desk()?;
        let is_for_another = matches!(receiver, Receiver::Another(_));
        let written = handoff::write(
            &desk,
            &Folder::current()?,
            Request { from: self.from, log: self.log, receiver, note: self.note },
        )?;
        if !written.has_conversation {
            print::aside("No conversation was found for this folder, so this has only what the folder shows.");
        }
        if self.json {
            print::json(&written)?;
        } else if Lead::calling().is_none() {
            // An agent would pay to read what it knows already.
            print::line(&plain(&written.text))?;
        }
        let any = if is_for_another && written.from.is_some() { "any other agent" } else { "any agent" };
        print::aside(&format!(
            "The next conversation of {} in this folder gets this, once, if `piecework setup` has been run.",
            written.to.map_or(any, Lead::name)
        ));
        Ok(0)
    }
}
