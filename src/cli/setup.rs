use std::io::IsTerminal;

use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use console::style;
use serde_json::{Value, json};

use super::print;
use super::progress::open_desk;
use crate::config::LOCAL;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::lead::Lead;
use crate::lead::setup::{Change, Setup};
use crate::output::plain;
use crate::redact::Secrets;

/// The program, and the team that it serves.
const OLLAMA: [&str; 2] = ["ollama", LOCAL];

#[derive(clap::Args)]
pub struct Args {
    /// By default, every agent that is found
    #[arg(value_parser = targets())]
    agent: Option<String>,
    /// Only show the changes
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    /// Make them without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Take piecework out again
    #[arg(long)]
    pub remove: bool,
    /// Also have your advisor and judge watch your own conversations
    #[arg(long)]
    pub supervise: bool,
    /// Tell Codex to trust piecework's hooks, which `--yes` alone does not
    #[arg(long, conflicts_with = "remove")]
    trust_hooks: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn targets() -> PossibleValuesParser {
    PossibleValuesParser::new(Lead::value_variants().iter().map(|lead| lead.name()).chain(OLLAMA))
}

pub async fn run(args: Args) -> Result<u8> {
    if args.agent.as_deref().is_some_and(|name| OLLAMA.contains(&name)) {
        return super::setup_ollama::run(&args).await;
    }
    let (desk, _) = open_desk()?;
    let mut setup =
        Setup::plan(&desk, args.agent.as_deref().and_then(Lead::named_in), args.supervise, args.remove).await?;
    let mut shown = args.show(&setup.changes, &desk.home)?;
    let mut verified = serde_json::Map::new();
    if shown.is_empty() {
        args.say(if args.remove { "piecework is in none of these agents." } else { "All is set up already." })?;
    } else if args.dry_run {
        args.say("Nothing was changed.")?;
    } else if args.yes || ask("Make these changes?")? {
        args.write(&setup.changes, &desk.home)?;
    } else {
        return args.say("Nothing was changed.").map(|()| 0);
    }
    if !args.dry_run && !args.remove {
        if let Some(trust) = setup.trust().await?.map(|change| [change]) {
            let may_ask = !args.yes && std::io::stdin().is_terminal();
            if args.trust_hooks || may_ask {
                shown.extend(args.show(&trust, &desk.home)?);
            }
            if args.trust_hooks || may_ask && ask("Codex runs a hook only once you trust it. Trust these?")? {
                args.write(&trust, &desk.home)?;
            } else {
                setup.warnings.push("Codex skips piecework's hooks until you trust them: in Codex with /hooks, or here with `--trust-hooks`.".to_owned());
            }
        }
        for (lead, problem) in setup.verify().await {
            verified.insert(lead.name().to_owned(), problem.is_none().into());
            match problem {
                None => args.say(&format!("{} sees piecework. Start a new conversation to use it.", lead.name()))?,
                Some(problem) => {
                    setup.warnings.push(format!("{} could not be seen to use piecework: {problem}", lead.name()))
                }
            }
        }
    }
    setup.warnings.iter().for_each(|warning| {
        print::aside(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), plain(warning)))
    });
    if args.json {
        print::json(
            &json!({"changes": shown, "written": !args.dry_run && !shown.is_empty(), "verified": verified, "warnings": setup.warnings}),
        )?;
    }
    Ok(0)
}

impl Args {
    /// Reads every file before it shows the first, so that one that does not parse stops everything.
    fn show(&self, changes: &[Change], home: &Home) -> Result<Vec<Value>> {
        let redactor = Secrets::from_environment(&[]).for_text();
        let diffs =
            changes.iter().map(|change| Ok((change, redactor.redact(&change.versions(home, self.remove)?.diff()))));
        let mut shown = Vec::new();
        for (change, diff) in diffs.collect::<Result<Vec<_>>>()?.into_iter().filter(|(_, diff)| !diff.is_empty()) {
            let reasons = if self.remove { vec!["takes piecework out"] } else { change.reasons.clone() };
            let coloured = plain(&diff)
                .lines()
                .map(|line| if line.starts_with('+') { style(line).green() } else { style(line).red() }.to_string())
                .collect::<Vec<_>>();
            self.say(&format!(
                "{}\nThis {}.\n{}\n",
                style(plain(&change.path.to_string_lossy())).bold(),
                reasons.join(";\n"),
                coloured.join("\n")
            ))?;
            shown.push(json!({"path": change.path.to_string_lossy(), "reasons": reasons, "diff": diff}));
        }
        Ok(shown)
    }

    fn write(&self, changes: &[Change], home: &Home) -> Result<()> {
        let backups = changes.iter().map(|change| change.write(home, self.remove)).collect::<Result<Vec<_>>>()?;
        let folder = backups.iter().flatten().next().and_then(|backup| backup.parent());
        self.say(
            &folder.map_or("Done.".to_owned(), |folder| format!("Done. The old files are in {}.", folder.display())),
        )
    }

    pub fn say(&self, text: &str) -> Result<()> {
        if self.json {
            print::aside(text);
            return Ok(());
        }
        print::line(text)
    }
}

pub fn ask(question: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Error::usage("nothing was changed, since there is no terminal to ask on")
            .hint("Run it again with `--yes`."));
    }
    print::aside(&format!("{question} [y/N]"));
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
