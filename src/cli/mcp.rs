use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::time::Duration;

use super::print;
use crate::config::parse_duration;
use crate::error::Result;
use crate::lead::mcp::Server;

const MOST_LINE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// How long a call waits for its job; keep it under the lead's time-out
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = parse_duration)]
    wait: Duration,
    /// For `setup`: only create this file once the lead has spoken
    #[arg(long, hide = true)]
    mark: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<u8> {
    let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || std::iter::from_fn(read_line).try_for_each(|line| sender.send(line)));
    match args.mark {
        Some(mark) => lines.recv().await.into_iter().try_for_each(|line| fs_err::write(&mark, line))?,
        None => Server::new(args.wait).serve(lines, |answer| print::line(&answer.to_string())).await?,
    }
    Ok(0)
}

/// A line that is too long is cut, and so refused as one that does not parse.
fn read_line() -> Option<Vec<u8>> {
    let mut stdin = std::io::stdin().lock();
    let mut line = Vec::new();
    stdin.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    if !line.ends_with(b"\n") {
        stdin.skip_until(b'\n').ok()?;
    }
    (!line.is_empty()).then_some(line)
}
