//! The worker for the embedded model: it rewrites one file several times over, and the checks pick.
//!
//! A model this small repeats a wrong answer when shown its failure, and does better with a fresh sample.

use std::time::Instant;

use super::fences::{Block, blocks};
use super::showing::{choose_files, is_target, language};
use super::tools::write_text;
use super::{Assignment, Ending, Session};
use crate::card::{Card, Mode};
use crate::error::Result;
use crate::model::{Failure, Model};
use crate::output::shorten;
use crate::progress::Update;
use crate::prompt::{fence, fill};
use crate::workspace::Workspace;

const SAMPLES: u64 = 8;

pub async fn work(model: &Model, session: &mut Session<'_>, assignment: &Assignment<'_>) -> Result<Ending, Failure> {
    let workspace = assignment.workspace;
    let card = assignment.card;
    let file = choose_files(assignment, model.prompt_room() as usize * 3, 1)?.pop();
    let Some(file) = file.filter(|file| is_target(workspace, &file.place.path)) else {
        return Ok(Ending::Stuck("No file to change was found. Name one in the task.".to_owned()));
    };
    let name = workspace.folder.shown(&file.place.path);
    let language = language(&file.place.path);
    let task = Card { goal: card.goal.clone(), constraints: card.constraints.clone(), ..Card::default() }.brief();
    let failure = essence(assignment.failing_output.unwrap_or_default());
    let values =
        [("task", &*task), ("file", &fence(language, &file.text)), ("failure", &failure), ("language", language)];
    let prompt = fill(include_str!("../../prompts/one-file.md"), &values);

    let start = workspace.work()?;
    // Each attempt draws samples of its own.
    let first = session.meter.attempt.saturating_sub(1) as u64 * SAMPLES;
    for sample in 1..=SAMPLES {
        (session.progress)(Update::Doing(format!("writing {name}, try {sample} of {SAMPLES}")));
        let reply = session.exchange(model, "", prompt.clone(), None, first + sample - 1).await?;
        let is_usable = |block: &Block| !reply.cut_off && block.text.trim() != file.text.trim();
        let Some(block) = blocks(&reply.text).into_iter().find(is_usable) else {
            continue;
        };
        match write_text(workspace, &name, &block.text) {
            Err(error) if error.is_the_callers() => continue,
            written => session.record_action("write", written?, false, Instant::now())?,
        }
        if card.mode() != Mode::Write || passes(card, session, workspace).await? {
            return Ok(Ending::Answered(format!("Rewrote {name}, on try {sample} of {SAMPLES}.")));
        }
        workspace.begin_work(start.clone()).await?;
    }
    Ok(Ending::Stuck(format!("None of {SAMPLES} rewrites of {name} passed.")))
}

/// Tries the work as a worker would. The gates still judge it afterwards.
async fn passes(card: &Card, session: &mut Session<'_>, workspace: &Workspace<'_>) -> Result<bool> {
    let patch = workspace.work()?;
    for command in &card.acceptance_tests {
        let started = Instant::now();
        let output = workspace.run_check(&patch, command).await?;
        let text = workspace.output_redactor().redact(&output.text);
        session.record_action("bash", shorten(&text, 2000).into_owned(), !output.succeeded(), started)?;
        if !output.succeeded() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The few lines that state the first failure. A tiny model loses its way in a whole traceback.
fn essence(output: &str) -> String {
    const WORDS: [&str; 7] = ["ssert", "Error", "error:", "left:", "right:", "Expected", "Received"];
    let lines = output.lines().map(str::trim).filter(|line| WORDS.iter().any(|word| line.contains(word)));
    let mut essence = Vec::new();
    for line in lines.take(3) {
        essence.push(crate::output::clip(line, 200));
        if line.contains("Error") {
            break;
        }
    }
    if essence.is_empty() { shorten(output, 400).into_owned() } else { essence.join("\n") }
}
