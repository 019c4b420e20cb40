use std::io::IsTerminal;

use console::style;

use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;
use crate::output::plain;

pub(super) type Args = JobArgs;

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let job = desk.find(&args.id)?;
    let diff = desk.diff(&job)?;
    let text = String::from_utf8_lossy(&diff);
    if args.json {
        print::json(&serde_json::json!({"id": job.id, "files": job.files(), "diff": text}))?;
    } else if diff.is_empty() {
        print::aside(&format!("The job {} changed no file.", job.id));
    } else if std::io::stdout().is_terminal() {
        print::line(&plain(&text).lines().map(color).collect::<Vec<_>>().join("\n"))?;
    } else {
        print::bytes(&diff)?;
    }
    Ok(0)
}

fn color(line: &str) -> String {
    match line.chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        Some('@') => style(line).cyan(),
        Some('d') => style(line).bold(),
        _ => style(line),
    }
    .to_string()
}
