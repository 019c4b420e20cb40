use jiff::civil::Date;
use serde_json::{Map, Value, json};

use super::print;
use super::progress::open_desk;
use crate::config::get_stale_prices_warning;
use crate::cost::{percent, tokens};
use crate::error::{Error, Result};
use crate::output::plain;
use crate::usage::quota::{Pace, clock, paces};
use crate::usage::{Books, By, Figures, Period, group, parse_date};
use crate::workspace::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// What each row stands for; several with commas
    #[arg(long, value_name = "KEY", value_delimiter = ',', default_value = "day", ignore_case = true)]
    by: Vec<By>,
    #[command(flatten)]
    filter: Filter,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

/// The flags that `report` takes too.
#[derive(clap::Args)]
pub struct Filter {
    /// The first day: a date, `today`, `yesterday`, or `7d` for the last seven
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub since: Option<Date>,
    /// The last day
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub until: Option<Date>,
    /// Count only this project
    #[arg(long)]
    here: bool,
}

impl Filter {
    pub fn project(&self) -> Result<Option<String>> {
        self.here.then(|| Folder::current().map(|folder| folder.root)).transpose()
    }
}

/// A name for each key, and their sums.
type Row = (Vec<String>, Figures);

pub fn run(args: &Args) -> Result<u8> {
    let period = Period::new(args.filter.since, args.filter.until)?;
    let (desk, _) = open_desk()?;
    let books = Books::open(&desk)?;
    let entries = books.entries(period, args.filter.project()?.as_deref())?;
    let rows = group(&entries, &args.by);
    let totals: Figures = rows.iter().map(|(_, figures)| *figures).sum();
    let quota = paces(&desk.ledger)?;
    if let Some(warning) = get_stale_prices_warning() {
        print::aside(&warning);
    }

    if args.json {
        print::json(&json!({
            "totals": totals,
            "rows": Vec::from_iter(rows.iter().map(|row| record(&args.by, row))),
            "quota": quota,
            "skipped_lines": books.skipped_lines,
            "unreadable": books.problems,
        }))?;
    } else if args.csv {
        print_csv(&args.by, &rows)?;
    } else {
        if !rows.is_empty() {
            print_table(&args.by, rows, totals)?;
        } else if period.since.or(period.until).is_some() || args.filter.here {
            print::aside("No calls fit that filter.");
        } else {
            print::aside(
                "No calls were found. piecework counts its own jobs, and the logs of Claude Code, Codex and four more agents.",
            );
        }
        quota.iter().try_for_each(print_pace)?;
    }
    for line in books.caveats(&entries).iter().chain(books.problems.iter().take(5)) {
        print::aside(&plain(line));
    }
    Ok(0)
}

fn record(keys: &[By], (names, figures): &Row) -> Map<String, Value> {
    let mut record = Map::from_iter(keys.iter().zip(names).map(|(key, name)| (key.name().to_owned(), json!(name))));
    record.extend(json!(figures).as_object().cloned().unwrap_or_default());
    record
}

fn print_pace(pace: &Pace) -> Result<()> {
    let Pace { source, window, seen_at, .. } = pace;
    let used = percent(window.used);
    let line = format!("{source}, {} quota: {used} used as of {}; {}.", window.name, clock(*seen_at), pace.outlook());
    print::line(&plain(&line))
}

fn print_table(keys: &[By], mut rows: Vec<Row>, totals: Figures) -> Result<()> {
    let mut total = vec![String::new(); keys.len()];
    total[0] = "Total".to_owned();
    rows.push((total, totals));

    let header =
        keys.iter().map(|key| key.name()).chain(["input", "cached", "written", "output", "billed", "subscription"]);
    let mut table = vec![Vec::from_iter(header.map(str::to_uppercase))];
    for (mut cells, Figures { usage, billed, subscribed, .. }) in rows {
        cells.extend([usage.input, usage.cached, usage.cache_write, usage.output].map(tokens));
        cells.extend([billed.describe(), subscribed.describe()]);
        table.push(cells);
    }
    // Room is short, and many have no subscription or no cache.
    let unused = [(2, totals.usage.cache_write == 0), (5, totals.subscribed.usd() == Some(0.0))];
    for (column, _) in unused.into_iter().rev().filter(|(_, is_unused)| *is_unused) {
        table.iter_mut().for_each(|row| drop(row.remove(keys.len() + column)));
    }
    print::table(keys.len(), &table)?;
    if totals.subscribed.usd() != Some(0.0) {
        print::line("Use of a subscription is shown at API prices.")?;
    }
    Ok(())
}

/// A spreadsheet would run a cell that starts like a formula.
fn cell(value: Value) -> String {
    match value {
        Value::String(text) => {
            let text = plain(&text);
            let is_like_a_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            format!("{}{text}", if is_like_a_formula { "'" } else { "" })
        }
        Value::Null => String::new(),
        number => number.to_string(),
    }
}

fn print_csv(keys: &[By], rows: &[Row]) -> Result<()> {
    // Quotes also keep a cell whole where semicolons separate.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let blank = (vec![String::new(); keys.len()], Figures::default());
    writer.write_record(record(keys, &blank).keys()).map_err(Error::fault)?;
    for row in rows {
        writer.write_record(record(keys, row).into_values().map(cell)).map_err(Error::fault)?;
    }
    print::bytes(&writer.into_inner().map_err(Error::fault)?)
}
