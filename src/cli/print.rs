//! Data goes to stdout and everything else to stderr. Text from models and commands loses its control codes here.

use std::io::Write;

use console::{Color, Term, style};
use serde::Serialize;

use super::layout;
use super::receipt::{cost, render};
use crate::cost::dollars;
use crate::error::{Error, Result};
use crate::job::{Desk, Job};
use crate::output::{list, plain};
use crate::receipt::Status;

/// A reader that has gone, as `head` does, is no error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn line(text: &str) -> Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(&serde_json::to_string_pretty(value)?)
}

pub fn aside(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn error(error: &Error) {
    let redactor = crate::redact::Secrets::from_environment(&[]).for_text();
    let room = layout::width_of(&Term::stderr());
    let safe = |text: &str, column| layout::wrap(&plain(&redactor.redact(text)), column, room);
    aside(&format!("{} {}", style("error:").for_stderr().red().bold(), safe(&error.message, 7)));
    if let Some(hint) = &error.hint {
        aside(&format!("{} {}", style("hint:").for_stderr().cyan().bold(), safe(hint, 6)));
    }
}

pub fn receipt(desk: &Desk, job: &Job, as_json: bool) -> Result<()> {
    let receipt = desk.receipt(job)?;
    if as_json { json(&receipt) } else { line(&render(&receipt)) }
}

/// The cards alone go to stdout, as a file that `run` takes.
pub fn plan(desk: &Desk, job: &Job, as_json: bool) -> Result<()> {
    let receipt = desk.receipt(job)?;
    if job.status == Status::Done {
        let cost = dollars(receipt.spend.cost_usd);
        remark(&format!(
            "Planned for {cost} in the job {}. Save this as a .json file, and `piecework run` it as one change, or `piecework batch` it.",
            job.id
        ));
        json(&receipt.cards)
    } else if as_json {
        json(&receipt)
    } else {
        aside(&render(&receipt));
        Ok(())
    }
}

/// The answer alone goes to stdout.
pub fn answer(desk: &Desk, job: &Job) -> Result<()> {
    let receipt = desk.receipt(job)?;
    line(&plain(&receipt.summary))?;
    let authors = match &receipt.discussion {
        Some(discussion) => {
            list(discussion.positions.iter().map(|said| format!("{} as {}", said.worker, said.panelist)))
        }
        None => list(receipt.attempts.last().map(|attempt| &attempt.worker)),
    };
    let footer = format!("By {authors}; cost {}. `piecework resume {} MESSAGE` goes on.", cost(&receipt.spend), job.id);
    aside("");
    receipt.notes.iter().chain([&footer]).for_each(|note| remark(note));
    Ok(())
}

/// Reports an apply or an undo. One that needs the user leaves the stored job as it was.
pub fn delivery(desk: &Desk, mut job: Job, outcome: Result<Job>, verb: &str, as_json: bool) -> Result<u8> {
    match outcome {
        Ok(job) if as_json => receipt(desk, &job, true).map(|()| 0),
        Ok(job) => {
            if job.status != Status::Done && job.kept.is_empty() {
                aside(&format!("This work has not passed the gates: the job is {}.", job.status.name()));
            }
            line(&plain(&format!("{verb} {} in {}: {}", job.id, job.folder.root, list(job.files())))).map(|()| 0)
        }
        Err(error) => {
            if as_json && error.status() == Status::NeedsUser {
                job.end_with(&error);
                receipt(desk, &job, true)?;
            }
            Err(error)
        }
    }
}

pub fn status(status: Status) -> console::StyledObject<&'static str> {
    let color = match status {
        Status::Done => Color::Green,
        Status::Failed | Status::Error => Color::Red,
        Status::Queued | Status::Running => Color::Cyan,
        _ => Color::Yellow,
    };
    style(status.name()).fg(color).bold()
}

/// The first row is the header. The first `names` columns stand left, and give way on a narrow terminal.
pub fn table(names: usize, rows: &[Vec<String>]) -> Result<()> {
    line(&layout::table(names, rows, layout::width_of(&Term::stdout())))
}

/// For text whose lines are as they must be, such as code.
pub fn indent(text: &str, width: usize) -> String {
    plain(text).trim_end().replace('\n', &format!("\n{:width$}", ""))
}

/// A line of stdout: a label in a column of this width, and prose beside it.
pub fn row(label: &str, width: usize, prose: &str) -> String {
    let room = layout::width_of(&Term::stdout());
    format!("{}{}", style(format!("{label:<width$}")).dim(), layout::wrap(&plain(prose), width, room))
}

/// Prose for stderr.
pub fn remark(prose: &str) {
    aside(&layout::wrap(&plain(prose), 0, layout::width_of(&Term::stderr())));
}

/// Whether stderr can show a live line.
pub fn can_redraw() -> bool {
    Term::stderr().is_term() && crate::home::variable("TERM").is_some_and(|name| name != "dumb")
}
