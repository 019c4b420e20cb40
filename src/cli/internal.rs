//! The ways in which piecework starts itself.

use std::os::fd::AsFd;

use clap::Parser;

use super::print;
use super::progress::open_desk;
use crate::error::Result;
use crate::job::Claim;
use crate::sandbox;

#[derive(Parser)]
enum Command {
    /// Run one sandboxed command, and end all of its processes
    Guard,
    /// Inside the sandbox, serve the granted ports while a command runs
    Forward {
        #[arg(required = true)]
        command: Vec<String>,
    },
    /// Run a background job, whose claim is stdin
    Work { id: String },
    /// Advise a lead's conversation, whose lock is stdin
    Advise { id: String },
}

pub fn run() -> Result<u8> {
    let code = match Command::parse_from(std::env::args_os().skip(1)) {
        Command::Guard => sandbox::guard(),
        Command::Forward { command } => sandbox::forward_ports(&command),
        Command::Advise { id } => return super::block_on(async { crate::lead::hook::advise(&id).await.map(|()| 0) }),
        Command::Work { id } => return super::block_on(work(&id)),
    };
    Ok(code.unwrap_or_else(|error| {
        print::aside(&format!("piecework: the sandbox cannot start: {error}"));
        126
    }))
}

async fn work(id: &str) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let claim = Claim(std::io::stdin().as_fd().try_clone_to_owned()?.into());
    Ok(desk.run(desk.adopt(id, claim).await?).await?.status.exit_code())
}
