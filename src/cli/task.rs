//! A task and the flags that go on its card, for `run`, `plan` and `route`.

use std::io::IsTerminal;
use std::path::Path;

use super::print;
use crate::card::{Card, Mode, Sizing};
use crate::error::{Error, Result};
use crate::input::Input;

#[derive(clap::Args)]
pub struct Task {
    /// The task in words; a text file (.md, .txt); a card or a list of them (.json); or `-` for stdin
    task: String,
    /// A shell command that must pass; repeatable
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// The specialist: code, text, research, data, automation or one of your own
    #[arg(long)]
    kind: Option<String>,
    /// The worker's rights [default: write]
    #[arg(long)]
    mode: Option<Mode>,
    /// The only paths that may change; repeatable
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Paths that may not change; repeatable
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// How hard the task is, from 0 to 10; or answer any of the five questions below
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=10))]
    difficulty: Option<u8>,
    #[command(flatten)]
    sizing: Sizing,
}

impl Task {
    /// The job's card with the flags on it, and its parts if it came as a list.
    pub fn read(self) -> Result<(Card, Vec<Card>)> {
        let (mut card, mut parts) = read_cards(&self.task)?;
        card.acceptance_tests.extend(self.checks);
        card.protect.extend(self.protect);
        card.kind = self.kind.or(card.kind);
        if !self.allow.is_empty() {
            card.allow = self.allow;
        }
        for card in parts.iter_mut().chain([&mut card]) {
            card.mode = self.mode.or(card.mode);
            card.sizing = self.sizing.or(card.sizing);
            card.difficulty = self.difficulty.or(card.difficulty.filter(|_| self.sizing == Sizing::default()));
        }
        card.validate().map_err(|(_, error)| error)?;
        if card.has_idle_checks(&parts) {
            return Err(Error::usage("every card is in read mode, so `--check` would never run")
                .hint("Leave it out, or change a `mode`."));
        }
        Ok((card, parts))
    }
}

fn read_cards(task: &str) -> Result<(Card, Vec<Card>)> {
    let path = Path::new(task);
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default().to_lowercase();
    let names_a_file =
        ["json", "md", "txt"].contains(&&*extension) && (path.is_file() || !task.contains(char::is_whitespace));
    let input = if task == "-" {
        if std::io::stdin().is_terminal() {
            print::aside("Type the task, and end it with Ctrl-D.");
        }
        Input::read("stdin", std::io::stdin())?
    } else if names_a_file || task.starts_with("/dev/fd/") {
        let missing =
            || Error::usage(format!("there is no file {task}")).hint("Give a card's path, or the task in words.");
        Input::open(path)?.ok_or_else(missing)?
    } else {
        Input::new("the task", task)
    };
    let start: String = input.text.chars().filter(|c| !c.is_whitespace()).take(2).collect();
    if !(names_a_file && extension == "json" || ["{\"", "{}", "[{", "[]"].contains(&&*start)) {
        Ok((Card::from_goal(&input.text.replace("\r\n", "\n")), Vec::new()))
    } else if start.starts_with('[') {
        let parts = Card::list_from_json(&input)?;
        Ok((Card::from_goal(&Card::joined(&parts).goal), parts))
    } else {
        Ok((Card::from_json(&input)?, Vec::new()))
    }
}
