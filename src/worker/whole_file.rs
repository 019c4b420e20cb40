//! A worker that cannot call tools: it is shown the files, and answers with whole files in fences.

use std::time::Instant;

use super::fences::{Block, blocks};
use super::showing::{MOST_FILES, choose_files, is_target, language};
use super::tools::{TextFile, write_text};
use super::{Assignment, Ending, Session, project_instructions};
use crate::card::{Card, Mode};
use crate::config::Sight;
use crate::error::Result;
use crate::model::{Failure, Model};
use crate::output::{path_words, pattern, shorten};
use crate::prompt::{fence, fill};
use crate::role::{Commands, Role};
use crate::transcript::Event;
use crate::workspace::Workspace;

/// Its one reply is a turn like any other to whoever watches, who may send it back.
pub async fn watched(model: &Model, session: &mut Session<'_>, assignment: &Assignment<'_>) -> Result<Ending, Failure> {
    let inbox = assignment.inbox;
    let mut news = assignment.news.to_owned();
    let mut has_reported_refusal = false;
    loop {
        let prompt = session.events.len();
        let max_prompt_tokens = model.prompt_room();
        let ending = match work(model, session, &Assignment { news: news.trim(), ..*assignment }).await {
            // The context is smaller than stated, so fewer files are shown.
            Err(Failure::TooLong) if model.prompt_room() < max_prompt_tokens => continue,
            ending => ending?,
        };
        let turn = &session.events[prompt + 1..];
        inbox.see(turn);
        let refusals = list_refusals(turn);
        let feedback = if !refusals.is_empty() && !std::mem::replace(&mut has_reported_refusal, true) {
            fill(include_str!("../../prompts/refused-files.md"), &[("refusals", &refusals.join("\n"))])
        } else if !refusals.is_empty() {
            return Ok(Ending::Stuck(refusals.join(" ")));
        } else if !matches!(ending, Ending::Stuck(_)) && inbox.last_word().await {
            inbox.take()?.unwrap_or_default()
        } else {
            return Ok(ending);
        };
        (assignment.checkpoint)()?;
        news += &format!("\n\n{feedback}");
    }
}

fn list_refusals(turn: &[Event]) -> Vec<&str> {
    let outputs = turn.iter().filter_map(|event| match event {
        Event::ToolResult { output, failed: true, .. } => Some(output.as_str()),
        _ => None,
    });
    outputs.collect()
}

/// Each turn stands alone, with the files as they are now: a small model given its own wrong answer repeats it.
async fn work(model: &Model, session: &mut Session<'_>, assignment: &Assignment<'_>) -> Result<Ending, Failure> {
    let Assignment { card, workspace, schema, .. } = *assignment;
    let system = system_prompt(assignment);
    let task = task(model, assignment);
    let spare = (model.prompt_room() as usize * 3).saturating_sub(system.len() + task.len() + 400);
    let shown = choose_files(assignment, spare, MOST_FILES)?;
    let prompt = format!("{}\n\n{task}", listing(&shown, workspace));

    let is_answer_only = card.mode() == Mode::Read || assignment.is_answer_only;
    let output = only_output(card, workspace).filter(|_| !is_answer_only && assignment.post.sight == Sight::Named);
    let (instruction, reply_schema) = match (output, &card.allow[..]) {
        _ if is_answer_only => (String::new(), schema),
        (Some(output), _) => (
            format!("Answer with the whole text of {output}, and nothing else."),
            card.output_schema.as_ref().filter(|_| output.to_lowercase().ends_with(".json")),
        ),
        (None, [only]) if shown.iter().any(|file| workspace.folder.shown(&file.place.path) == *only) => {
            (format!("Answer with the whole new {only} in one code block."), None)
        }
        _ => (include_str!("../../prompts/whole-files.md").trim().to_owned(), None),
    };
    let prompt = format!("{prompt}\n\n{instruction}").trim_end().to_owned();
    let reply = match session.exchange_with_correction(model, &system, prompt, reply_schema).await? {
        Ok(text) => text,
        Err(ending) => return Ok(ending),
    };

    if is_answer_only {
        return Ok(Ending::Answered(reply));
    }
    if let Some(output) = output {
        write_file(session, workspace, output, &unwrap_block(&reply))?;
        return Ok(Ending::Answered(format!("Wrote {output}.")));
    }
    let written = write_files(session, workspace, &reply, &shown)?;
    let is_own_summary = written.is_empty() || schema.is_some();
    Ok(Ending::Answered(if is_own_summary { reply } else { format!("Rewrote {}.", written.join(", ")) }))
}

fn system_prompt(assignment: &Assignment) -> String {
    let Assignment { role, prompts, post, workspace, .. } = *assignment;
    // The built-in prompt of a worker is all about tools.
    let own = match role {
        Role::Worker => post.prompt.map(str::to_owned).or(prompts.0.get(&role).cloned()).unwrap_or_default(),
        _ => prompts.system(role, Mode::Read, Commands::default()),
    };
    (own + &project_instructions(workspace)).trim().to_owned()
}

fn task(model: &Model, assignment: &Assignment) -> String {
    let mut card = assignment.card.clone();
    // It can run nothing and sees only the files that it is shown, so lists of commands and paths would distract it.
    if assignment.role == Role::Worker {
        card = Card { files: Vec::new(), acceptance_tests: Vec::new(), allow: Vec::new(), ..card };
    }
    let news = match assignment.failing_output {
        Some(output) if assignment.news.is_empty() => {
            let output = shorten(output, model.prompt_room().min(4000) as usize);
            format!("The check now prints:\n{}", fence("", &output))
        }
        _ => assignment.news.to_owned(),
    };
    // A small model does what it read last, and otherwise copies the file.
    format!("{news}\n\nYour task: {}", card.brief()).trim().to_owned()
}

fn listing(files: &[TextFile], workspace: &Workspace) -> String {
    let listed = |file: &TextFile| {
        format!("{}\n{}", workspace.folder.shown(&file.place.path), fence(language(&file.place.path), &file.text))
    };
    files.iter().map(listed).collect::<Vec<_>>().join("\n\n")
}

/// The one file that a card allows, or else the one that it names and that is not among the user's.
pub fn only_output<'a>(card: &'a Card, workspace: &Workspace) -> Option<&'a str> {
    let is_text = |word: &&str| pattern!(r"(?i)^[^*?\[{]+\.(md|txt|json|html?|csv|rst|po|ya?ml|xml)$").is_match(word);
    let is_new = |word: &&str| workspace.folder.relative(word).is_some_and(|path| !workspace.base().holds(&path));
    let mut outputs: Vec<_> = match &card.allow[..] {
        [] => path_words(&card.goal)
            .filter(is_text)
            .filter(is_new)
            .filter(|word| card.files.iter().all(|file| file != word))
            .collect(),
        allowed => allowed.iter().map(String::as_str).collect(),
    };
    outputs.dedup();
    outputs.pop().filter(is_text).filter(|_| outputs.is_empty())
}

/// A reply that is one fenced block stands for what the block holds.
fn unwrap_block(reply: &str) -> String {
    let text = reply.trim();
    let is_wrapped = text.ends_with("```") && text.lines().take(3).any(|line| line.starts_with("```"));
    match &blocks(reply)[..] {
        [only] if is_wrapped => only.text.clone(),
        _ => format!("{text}\n"),
    }
}

/// Records the outcome as a tool's result. Returns whether the file was written.
fn write_file(session: &mut Session, workspace: &Workspace, path: &str, text: &str) -> Result<bool> {
    let (output, failed) = match write_text(workspace, path, text) {
        Ok(output) => (output, false),
        Err(error) if error.is_the_callers() => (error.message, true),
        Err(error) => return Err(error),
    };
    session.record_action("write", output, failed, Instant::now()).map(|()| !failed)
}

fn write_files(session: &mut Session, workspace: &Workspace, reply: &str, shown: &[TextFile]) -> Result<Vec<String>> {
    let names: Vec<_> = shown.iter().map(|file| workspace.folder.shown(&file.place.path)).collect();
    let blocks = blocks(reply);
    let mut files: Vec<_> = blocks.iter().filter_map(|block| Some((label(block, &names)?, &block.text))).collect();
    // With one file to change, the first block in its language is that file.
    let targets: Vec<_> = names.iter().zip(shown).filter(|(_, file)| is_target(workspace, &file.place.path)).collect();
    if let ([(name, _)], []) = (&targets[..], &files[..]) {
        files.extend(blocks.iter().find(|block| could_be(block, name)).map(|block| ((*name).clone(), &block.text)));
    }
    // A later block about the same file is an example of its use.
    let mut seen = std::collections::HashSet::new();
    files.retain(|(name, _)| seen.insert(name.clone()));

    let mut written = Vec::new();
    for (name, text) in files {
        let is_unseen = !names.contains(&name) && workspace.resolve(&name).is_ok_and(|place| place.real.exists());
        if is_unseen {
            let refusal = format!("{name} was not shown, so it is not replaced. List it in the card's `files`.");
            session.record_action("write", refusal, true, Instant::now())?;
        } else if write_file(session, workspace, &name, text)? {
            written.push(name);
        }
    }
    Ok(written)
}

/// A path that stands alone in a label, or a shown file that a sentence mentions above a block in its language.
fn label(block: &Block, shown: &[String]) -> Option<String> {
    for label in block.labels {
        let words: Vec<_> = path_words(label).map(|word| word.trim_start_matches("./")).collect();
        let stands_alone = words.len() <= 2;
        let is_mentioned =
            |name: &&String| words.contains(&name.as_str()) || name.contains(' ') && label.contains(*name);
        if let Some(name) = shown.iter().find(is_mentioned)
            && (stands_alone || could_be(block, name))
        {
            return Some(name.clone());
        }
        if stands_alone && let Some(path) = words.last().filter(|word| word.contains(['.', '/'])) {
            return Some((*path).to_owned());
        }
    }
    None
}

/// Replies also hold blocks of commands to run, and of their output.
fn could_be(block: &Block, name: &str) -> bool {
    let tag = block.tag();
    tag.is_empty()
        || tag == language(name)
        || name.ends_with(&format!(".{tag}"))
        || tag == "bash" && name.ends_with(".sh")
}
