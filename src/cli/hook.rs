use std::io::{IsTerminal, Read};

use super::print;
use crate::error::{Error, Result};
use crate::lead::{Lead, hook};

const MOST_EVENT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The agent whose event is on stdin
    agent: Lead,
}

pub async fn run(args: Args) -> Result<u8> {
    if std::io::stdin().is_terminal() {
        return Err(Error::usage("a hook is run by an agent").hint("`piecework setup --supervise` adds it to yours."));
    }
    let mut event = Vec::new();
    std::io::stdin().take(MOST_EVENT_BYTES).read_to_end(&mut event)?;
    hook::answer(args.agent, &event).await.iter().try_for_each(|answer| print::line(&answer.to_string()))?;
    Ok(0)
}
