use console::style;

use super::print;
use super::progress::open_desk;
use crate::config::Config;
use crate::error::Result;
use crate::job::{Desk, Entry};
use crate::ledger::Window;
use crate::output::{list, plain};
use crate::route::{Choice, Team};

const LABEL_WIDTH: usize = 11;

#[derive(clap::Args)]
pub struct Args {
    /// Show this team instead of your usual one
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let entries = desk.roster().await?;
    if args.json {
        return print::json(&entries).map(|()| 0);
    }
    let (found, missing): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.found);
    let mut sections = vec![render_team(&desk, args.team).await?];
    sections.extend(found.into_iter().map(render));
    if !missing.is_empty() {
        sections.push(render_missing(&missing));
    }
    print::line(&sections.join("\n\n")).map(|()| 0)
}

async fn render_team(desk: &Desk, team: Option<String>) -> Result<String> {
    let file = desk.home.config_file();
    let absent = if file.exists() { "" } else { " (none yet, and none is needed)" };
    let mut rows = vec![("Config", format!("{}{absent}", file.display()))];
    match Team::assemble(&mut Choice { team, ..Choice::default() }, desk.hirer(&Config::load(&desk.home)?)).await {
        Ok(team) => rows.push(("Roles", team.describe().join("\n"))),
        Err(error) => rows.extend([("Problem", error.message), ("Fix", error.hint.unwrap_or_default())]),
    }
    Ok(section(&style("Your team").bold().to_string(), LABEL_WIDTH, rows))
}

fn render_missing(entries: &[&Entry]) -> String {
    let width = entries.iter().map(|entry| entry.source.len() + 4).max().unwrap_or_default();
    let rows =
        entries.iter().map(|entry| (&*entry.source, entry.fix.clone().or(entry.problem.clone()).unwrap_or_default()));
    section(&style("Not found").bold().to_string(), width, rows)
}

fn section<'a>(title: &str, width: usize, rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    let lines = rows.map(|(label, value)| format!("\n{}", print::row(&format!("  {}", plain(label)), width, &value)));
    title.to_owned() + &lines.collect::<String>()
}

fn render(entry: &Entry) -> String {
    let version = match (&entry.version, &entry.tested_version) {
        (Some(version), Some(tested)) if version == tested => format!("{version}, as tested"),
        (version, Some(tested)) => format!("{}; tested with {tested}", version.as_deref().unwrap_or("unknown")),
        (version, None) => version.clone().unwrap_or_default(),
    };
    let quota = entry.quota.iter().map(Window::describe).collect::<Vec<_>>().join("\n");
    let is_unreported = quota.is_empty() && entry.can.contains(&"report quota");
    let rows = [
        ("Program", entry.program.as_ref().map(|path| path.display().to_string())),
        ("Version", Some(version)),
        ("Workers", Some(list(&entry.workers))),
        ("Can", Some(entry.can.join(", "))),
        ("Account", entry.account.clone()),
        ("Quota", Some(if is_unreported { "none reported yet".to_owned() } else { quota })),
        ("Sandbox", entry.sandbox.clone()),
        ("Problem", entry.problem.clone()),
        ("Fix", entry.fix.clone()),
    ];
    let title = entry.title.iter().map(String::as_str).chain(entry.is_default.then_some("in the default team"));
    let head = title.fold(style(plain(&entry.source)).bold().to_string(), |head, part| format!("{head}, {part}"));
    section(&head, LABEL_WIDTH, rows.map(|(label, value)| (label, value.unwrap_or_default())))
}
