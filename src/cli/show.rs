use console::style;

use super::progress::open_desk;
use super::{JobArgs, print};
use crate::cost::dollars;
use crate::error::Result;
use crate::output::{plain, shorten};
use crate::transcript::{Event, Step};

const SHOWN_BYTES: usize = 700;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Shorten nothing; with --json, add the steps to the receipt
    #[arg(long)]
    full: bool,
    /// Print the run as an ATIF trajectory
    #[arg(long)]
    atif: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let job = desk.find(&args.job.id)?;
    if args.atif {
        return print::json(&crate::logs::to_atif(&desk.receipt(&job)?, &desk.ledger.steps(&job.id)?)).map(|()| 0);
    } else if args.job.json {
        let mut receipt = serde_json::to_value(desk.receipt(&job)?)?;
        if args.full {
            receipt["steps"] = serde_json::to_value(desk.ledger.steps(&job.id)?)?;
        }
        return print::json(&receipt).map(|()| 0);
    }
    let limit = if args.full { usize::MAX } else { SHOWN_BYTES };
    for steps in desk.ledger.steps(&job.id)?.chunk_by(|a, b| (&a.role, a.attempt) == (&b.role, b.attempt)) {
        let Step { role, attempt, .. } = &steps[0];
        let title = match attempt.checked_sub(1).and_then(|index| job.attempts.get(index)) {
            None => format!("Before the work: {role}"),
            Some(by) if ["worker", "panelist"].contains(&&**role) => {
                format!("Attempt {attempt}: {role} {}", plain(&by.worker))
            }
            Some(_) => format!("Attempt {attempt}: {role}"),
        };
        let lines: String = steps.iter().map(|step| render(step, limit)).collect();
        print::line(&format!("{}\n{lines}", style(title).bold()))?;
    }
    print::receipt(&desk, &job, false).map(|()| 0)
}

fn render(step: &Step, limit: usize) -> String {
    let mark = |passed: bool| if passed { "✓" } else { "✗" };
    let (heading, body) = match &step.event {
        Event::Prompt { text } => ("told".to_owned(), vec![text.clone()]),
        Event::Reply(reply) => {
            let usage = &reply.usage;
            let tokens = format!("{} tokens in ({} cached), {} out", usage.prompt(), usage.cached, usage.output);
            let calls = reply.calls.iter().map(|call| format!("→ {} {}", call.name, unescaped(&call.arguments)));
            (
                // An agent may report a call's tokens with a later step.
                if usage.prompt() == 0 {
                    "model".to_owned()
                } else {
                    format!("model: {tokens}, cost {}", dollars(reply.cost_usd))
                },
                [reply.text.clone()].into_iter().chain(calls).collect(),
            )
        }
        Event::ToolResult { name, output, failed, .. } => (format!("{} {name}", mark(!failed)), vec![output.clone()]),
        Event::Compaction { digest, .. } => ("context compacted".to_owned(), vec![digest.clone()]),
        Event::Check { command, on, passed, detail, output } => (
            format!("{} `{command}` on {on}: {detail}", mark(*passed)),
            Vec::from_iter((!passed || limit > SHOWN_BYTES).then(|| output.clone())),
        ),
    };
    let parts = body.iter().filter(|part| !part.trim().is_empty());
    let parts: String = parts.map(|part| format!("    {}\n", print::indent(&shorten(part, limit), 4))).collect();
    format!("  {} {}\n{parts}", style(plain(&heading)).cyan(), style(format!("{:.2}s", step.seconds)).dim())
}

/// Some servers write every Chinese character of a call as `\uXXXX`.
fn unescaped(json: &str) -> String {
    serde_json::from_str::<serde_json::Value>(json).map_or_else(|_| json.to_owned(), |value| value.to_string())
}
