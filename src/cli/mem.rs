use console::style;

use super::print;
use crate::config::{Config, Profile};
use crate::error::Result;
use crate::home::{Home, variable};
use crate::input::Input;
use crate::job::secrets;
use crate::memory::{Draft, Layer, Memory, Note};
use crate::output::plain;
use crate::redact::MARK;
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a note for this project
    Add {
        /// The note, or `-` for stdin
        text: String,
        /// The file that it is about; the note is flagged once that changes
        #[arg(long, value_name = "PATH")]
        file: Option<String>,
        /// Keep it for you in every project, and out of the repository
        #[arg(long)]
        personal: bool,
        /// By default, the agent that runs this command, or else you
        #[arg(long, value_name = "NAME")]
        author: Option<String>,
        /// Where it was learned, such as a job or a link
        #[arg(long, value_name = "TEXT", default_value = "the command line")]
        source: String,
    },
    /// List the notes, newest first
    Ls,
    /// List the notes that hold any of these words, best first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Delete a note
    Rm {
        /// A note's id, or the start of one
        id: String,
    },
}

pub fn run(args: Args) -> Result<u8> {
    let home = Home::find()?;
    let folder = Folder::current()?;
    let memory = Memory::of(&home, &folder);
    let (note, verb) = match args.action {
        Action::Ls => {
            return list(&memory.all(), "There are no notes yet. `piecework mem add TEXT` writes one.", args.json);
        }
        Action::Search { words } => {
            return list(&memory.search(&words.join(" ")), "No note holds any of that.", args.json);
        }
        Action::Rm { id } => (memory.remove(&id)?, "Deleted"),
        Action::Add { text, file, personal, author, source } => {
            let text = if text == "-" { Input::read("stdin", std::io::stdin())?.text } else { text };
            let author = author.or(Profile::caller().map(|(name, _)| name.to_owned())).or_else(|| variable("USER"));
            let layer = if personal { Layer::Personal } else { Layer::Project };
            let draft = Draft {
                text: &text,
                layer,
                author: author.as_deref().unwrap_or("user"),
                source: &source,
                file: file.as_deref(),
            };
            let note = memory.add(&draft, &secrets(&Config::load(&home)?, &folder).for_all())?;
            if note.text.contains(MARK) {
                print::aside("A secret was left out of the note.");
            }
            (note, "Wrote")
        }
    };
    if args.json { print::json(&note) } else { print::line(&plain(&format!("{verb} {}", note.path.display()))) }
        .map(|()| 0)
}

fn list(notes: &[Note], if_none: &str, as_json: bool) -> Result<u8> {
    if as_json {
        return print::json(&notes).map(|()| 0);
    } else if notes.is_empty() {
        print::aside(if_none);
    }
    for note in notes {
        let layer = if note.layer == Layer::Personal { "personal; " } else { "" };
        let credit = plain(&format!("{layer}{}; from {}", note.credit(), note.source)).into_owned();
        print::line(&format!(
            "{} {}\n  {}",
            style(plain(&note.id)).bold(),
            style(credit).dim(),
            print::indent(&note.text, 2)
        ))?;
    }
    Ok(0)
}
