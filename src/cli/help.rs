//! What clap cannot say by itself: commands in groups, a first example, and a hint to use quotes.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use super::Cli;

/// Each group's first command, and its title.
const GROUPS: [(&str, &str); 5] =
    [("run", "Work"), ("jobs", "Jobs"), ("ask", "Talk"), ("usage", "Look"), ("demo", "Set up")];

const FIRST_STEPS: &str = "\
Start with:
  piecework agents
  piecework run \"Fix the totals\" --check \"pytest -q tests/test_totals.py\"

`piecework help COMMAND` has a command's flags.";

pub fn parse() -> Cli {
    let command = Cli::command();
    let template = format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{}\n{FIRST_STEPS}\n", overview(&command));
    let matches = command.help_template(template).try_get_matches().map_err(suggest_quotes);
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|error| error.exit())
}

fn overview(command: &clap::Command) -> String {
    let header = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut text = String::new();
    for command in command.get_subcommands() {
        let name = command.get_name();
        if let Some((_, title)) = GROUPS.iter().find(|(first, _)| *first == name) {
            text += &format!("\n{header}{title}:{header:#}\n");
        }
        text += &format!("  {literal}{name:<13}{literal:#}{}\n", command.get_about().cloned().unwrap_or_default());
    }
    text
}

/// To join stray words to the task would turn `--check pytest tests` into another task and another check.
fn suggest_quotes(mut error: clap::Error) -> clap::Error {
    let is_a_word = error.get(ContextKind::InvalidArg).is_some_and(|word| !word.to_string().starts_with('-'));
    if error.kind() == ErrorKind::UnknownArgument && is_a_word {
        let tip = "put a task, a message or a command of several words in quotes";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
