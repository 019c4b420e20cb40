use jiff::ToSpan;
use jiff::civil::Date;

use super::print;
use super::progress::open_desk;
use crate::cost::{dollars, percent};
use crate::error::{Error, Result};
use crate::usage::trial::{FEWEST, Side, Trial, Verdict};
use crate::usage::{Books, Calendar, Estimate, Period, parse_date, today};

#[derive(clap::Args)]
pub struct Args {
    /// The first day with piecework [default: so that they end today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    with: Option<Date>,
    /// The first day without [default: so that they end before your first job]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    without: Option<Date>,
    /// How many days each side has
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..=366))]
    days: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let first_job = desk.ledger.time_of_first_job()?.map_or_else(today, |second| Calendar::new().day(second));
    let (with, without) = periods(args, first_job)?;
    let trial = Trial::of(&Books::open(&desk)?, with, without)?;
    if args.json {
        return print::json(&trial).map(|()| 0);
    }
    print_table(&trial)?;
    print::line(&format!("\n{}", verdict(&trial)))?;
    print::aside("In brackets are 95% intervals. The two sides had other tasks, which no interval allows for.");
    Ok(0)
}

/// With piecework, and without.
fn periods(args: &Args, first_job: Date) -> Result<(Period, Period)> {
    let starting = |first: Date| Period::ending(first.saturating_add((args.days - 1).cast_signed().days()), args.days);
    let latest = Period::ending(today(), args.days);
    let with = args.with.map_or(Period { since: latest.since.max(Some(first_job)), ..latest }, starting);
    let before = with.since.map_or(first_job, |since| since.min(first_job)).saturating_sub(1.day());
    let without = args.without.map_or(Period::ending(before, args.days), starting);
    if with.since <= without.until && without.since <= with.until {
        return Err(Error::usage("the days with piecework and those without overlap")
            .hint("Give `--with` and `--without` days that lie further apart."));
    }
    Ok((with, without))
}

fn print_table(trial: &Trial) -> Result<()> {
    let row =
        |name: &str, cell: &dyn Fn(&Side) -> String| vec![name.to_owned(), cell(&trial.with), cell(&trial.without)];
    let day = |date: Option<Date>| date.unwrap_or_default().strftime("%b %-d").to_string();
    let rows = [
        ["", "WITH PIECEWORK", "WITHOUT"].map(str::to_owned).to_vec(),
        row("Days", &|side| format!("{} to {}", day(side.period.since), day(side.period.until))),
        row("Tasks (piecework's)", &|side| format!("{} ({})", side.tasks, side.jobs)),
        row("Accepted", &|side| side.accepted.to_string()),
        row("Cost at API prices", &|side| dollars(side.cost_usd)),
        row("Cost left out", &|side| dollars(Some(side.left_out_usd))),
        row("Cost per accepted result", &|side| interval(side.cost_per_accepted_usd, |usd| dollars(Some(usd)))),
        row("Right on the first pass", &|side| interval(side.first_pass, percent)),
        row("Overruled by you", &|side| interval(side.overruled, percent)),
        row("Time per accepted result", &|side| {
            interval(side.seconds_per_accepted, |seconds| format!("{seconds:.0}s"))
        }),
    ];
    print::table(3, &rows)
}

fn interval(estimate: Option<Estimate>, show: impl Fn(f64) -> String) -> String {
    match estimate {
        None => "-".to_owned(),
        Some(Estimate { value, high: f64::INFINITY, .. }) => show(value),
        Some(Estimate { value, low, high, .. }) => format!("{} ({} to {})", show(value), show(low), show(high)),
    }
}

fn verdict(Trial { verdict, with, without }: &Trial) -> String {
    let costs = with.cost_per_accepted_usd.zip(without.cost_per_accepted_usd);
    let change = costs.map_or(0.0, |(ours, theirs)| (ours.value / theirs.value - 1.0).abs());
    match verdict {
        Verdict::TooFew if with.jobs < FEWEST => {
            format!("Verdict: too few to tell. It takes {FEWEST} of piecework's jobs.")
        }
        Verdict::TooFew if with.accepted.min(without.accepted) < FEWEST => {
            format!("Verdict: too few to tell. Each side needs {FEWEST} accepted results.")
        }
        Verdict::TooFew => "Verdict: too few to tell. The gap in cost may be chance.".to_owned(),
        Verdict::Unpriced => "No verdict, since a price is unknown. `piecework usage` names the model.".to_owned(),
        Verdict::Incomplete => {
            "No verdict: too much was spent where no task can be seen, in deleted logs or by other agents.".to_owned()
        }
        Verdict::Dearer if change.is_infinite() => {
            "Verdict: this costs you more. Without it, you paid nothing.".to_owned()
        }
        Verdict::Dearer => format!("Verdict: this costs you more, by {} for each accepted result.", percent(change)),
        Verdict::Cheaper => format!("Verdict: this saves you money, {} on each accepted result.", percent(change)),
    }
}
