use console::{Alignment, measure_text_width, pad_str, style};

use super::print;
use super::progress::open_desk;
use super::task::Task;
use crate::card::Card;
use crate::config::Config;
use crate::cost::dollars;
use crate::error::Result;
use crate::output::{clip, plain};
use crate::route::{Advice, Choice, Route, Router, Team};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: Task,
    /// Use only this worker, or only this source's workers
    #[arg(long, value_name = "WORKER")]
    to: Option<String>,
    /// Use this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// As if the planner wrote the card first
    #[arg(long)]
    plan: bool,
    /// How many more attempts may follow the first
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Print JSON; an array for a list of cards
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let (mut request, parts) = args.task.read()?;
    let (desk, _) = open_desk()?;
    let config = Config::load(&desk.home)?;
    let mut choice = Choice { to: args.to, team: args.team, plan: args.plan, ..Choice::default() };
    let mut team = Team::assemble(&mut choice, desk.hirer(&config)).await?;
    team.planners.retain(|_| parts.is_empty());
    request.mode = request.mode.or(team.mode);
    let cards = request.parts(&parts);
    let route = |card: &Card| {
        let crew = team.crew(card);
        Router::learn(crew, card, &desk.ledger)?.explain(card, crew.retries(args.retries, config.limits.retries))
    };
    let routes = cards.iter().map(route).collect::<Result<Vec<_>>>()?;
    match (args.json, parts.is_empty()) {
        (true, true) => print::json(&routes[0]),
        (true, false) => print::json(&routes),
        (false, true) => print::line(&render(&routes[0])),
        (false, false) => {
            let titled = |(card, route): (&Card, _)| {
                format!("{}\n{}", style(clip(&plain(&card.goal), 200)).bold(), render(route))
            };
            print::line(&cards.iter().zip(&routes).map(titled).collect::<Vec<_>>().join("\n\n"))
        }
    }
    .map(|()| 0)
}

fn render(route: &Route) -> String {
    let row = |label: &str, name: &str, chance: f64, cost| {
        (label.to_owned(), plain(name).into_owned(), format!("{:>5.0}%  {}", chance * 100.0, dollars(cost)))
    };
    let mut rows = vec![(String::new(), String::new(), "chance  cost".to_owned())];
    rows.extend(route.examiner.iter().map(|name| ("Examiner".to_owned(), plain(name).into_owned(), String::new())));
    rows.extend(
        (1..)
            .zip(&route.ladder)
            .map(|(step, rung)| row(&format!("Attempt {step}"), &rung.worker, rung.chance, rung.cost_usd)),
    );
    rows.push(row("Expected", "with escalation", route.chance, route.expected_cost_usd));
    rows.extend(
        route
            .strongest
            .iter()
            .map(|rung| row("Strongest", &format!("{} alone", rung.worker), rung.chance, rung.cost_usd)),
    );
    let width = rows.iter().map(|row| measure_text_width(&row.1)).max().unwrap_or_default();

    let mut lines = vec![format!("Difficulty {} of 10, kind {}\n", route.difficulty, plain(&route.kind))];
    lines.extend(rows.iter().map(|(label, name, figures)| {
        format!("{} {}  {figures}", style(format!("{label:<9}")).dim(), pad_str(name, width, Alignment::Left, None))
            .trim_end()
            .to_owned()
    }));
    lines.push(String::new());
    lines.extend(route.why.iter().cloned());
    lines.extend(route.advice.map(|advice| {
        let advice = match advice {
            Advice::Split => "Split this task first: it is too big for one card. `piecework plan` can do that.",
            Advice::DoItYourself => "Do it yourself: so small a change is cheaper to make than to hand over and read.",
        };
        format!("\n{}", style(advice).bold())
    }));
    lines.join("\n")
}
