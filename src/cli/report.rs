use std::path::PathBuf;

use jiff::civil::Date;
use serde_json::json;

use super::print;
use super::progress::open_desk;
use super::usage::Filter;
use crate::error::{Error, Result};
use crate::usage::report::Report;
use crate::usage::{Books, Period, today};
use crate::web;

#[derive(clap::Args)]
#[command(mut_arg("since", |arg| arg.help("The first day [default: so that there are 30]")))]
pub struct Args {
    /// Where to write it, or `-` for stdout
    #[arg(short, long, value_name = "FILE", default_value = "piecework-report.html")]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Print the file's path as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { output, filter, json }: &Args) -> Result<u8> {
    let last_day = filter.until.unwrap_or_else(|| today().max(filter.since.unwrap_or(Date::MIN)));
    let usual = Period::ending(last_day, web::USUAL_DAYS);
    let (desk, _) = open_desk()?;
    let books = Books::open(&desk)?;
    let project = filter.project()?;
    let mut report = Report::of(&books, Period::new(filter.since.or(usual.since), usual.until)?, project.as_deref())?;
    // Someone whose calls are all older would get an empty page.
    if report.entries.is_empty() && filter.since.is_none() {
        report = Report::of(&books, Period { since: None, ..usual }, project.as_deref())?;
    }
    let page = web::report(&report);

    let (key, text) = if output.as_os_str() == "-" {
        ("html", page)
    } else {
        fs_err::write(output, page).map_err(|error| Error::usage(error).hint("Name another file with `-o`."))?;
        ("file", std::path::absolute(output)?.to_string_lossy().into_owned())
    };
    if *json {
        print::json(&json!({key: text}))?;
    } else {
        print::line(&text)?;
    }
    Ok(0)
}
