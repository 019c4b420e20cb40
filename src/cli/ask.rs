use super::progress::open_desk;
use super::run::{Limits, start};
use crate::card::{Card, Mode};
use crate::config::{Config, Profile};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::input::Input;
use crate::job::Terms;
use crate::route::{Choice, Talk};
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    question: Question,
    /// Ask this worker, or this source's strongest
    #[arg(long, value_name = "WORKER")]
    to: Option<String>,
    /// Whose opinion you already have, such as claude or gpt; by default, that of the agent that runs this command
    #[arg(long, value_name = "VENDOR", conflicts_with = "to")]
    from: Option<String>,
}

/// What `discuss` takes too.
#[derive(clap::Args)]
pub struct Question {
    /// The question, or `-` for stdin
    question: String,
    /// Choose from this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    #[command(flatten)]
    limits: Limits,
    /// Print the id and return
    #[arg(long)]
    background: bool,
    /// Print the receipt as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let caller = args.from.map_or(Ok(Profile::callers_family()), |vendor| family_of(&vendor).map(Some))?;
    args.question.put(Talk::Ask { caller }, args.to).await
}

impl Question {
    pub async fn put(self, talk: Talk, to: Option<String>) -> Result<u8> {
        let text = if self.question == "-" { Input::read("stdin", std::io::stdin())?.text } else { self.question };
        if text.trim().is_empty() {
            return Err(Error::usage("the question is empty").hint("Say what you want an opinion on."));
        }
        let card = Card { mode: Some(Mode::Read), ..Card::from_goal(&text.replace("\r\n", "\n")) };
        let mut terms =
            Terms { choice: Choice { to, team: self.team, talk: Some(talk), ..Choice::default() }, ..Terms::default() };
        self.limits.amend(&mut terms);
        let (desk, display) = open_desk()?;
        let ready = desk.submit(Folder::current()?, card, Vec::new(), terms).await?;
        start(&desk, &display, ready, self.background, self.json).await
    }
}

fn family_of(vendor: &str) -> Result<String> {
    let lineage = Config::load(&Home::find()?)?.catalog.lineage(vendor);
    let unknown =
        || Error::usage(format!("the vendor `{vendor}` is not known")).hint("Name one such as claude, gpt or gemini.");
    lineage.family().map(str::to_owned).ok_or_else(unknown)
}
