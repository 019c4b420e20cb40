use std::time::Duration;

use super::print;
use super::progress::open_desk;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Also give up `diff` and `undo` for applied jobs older than this, such as 30d
    #[arg(long, value_name = "AGE", value_parser = crate::config::parse_duration)]
    forget: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let freed = crate::workspace::drop_idle_caches(&desk.home)? + args.forget.map_or(Ok(0), |age| desk.forget(age))?;
    if args.json {
        print::json(&serde_json::json!({"freed_bytes": freed}))?;
    } else {
        print::line(&format!(
            "Freed {}. Running jobs and work that is not applied were kept.",
            indicatif::HumanBytes(freed)
        ))?;
    }
    Ok(0)
}
