//! Charts of plain elements, which follow the page's width and colours and need no script.

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use maud::{Markup, html};

use crate::cost::dollars;
use crate::usage::report::Report;
use crate::usage::{By, Figures, group};

const MOST_BARS: usize = 7;
const COLOURS: usize = 6;
/// With more days, a column is a month.
const MOST_DAYS: usize = 120;
const MOST_COLUMNS: usize = 1200;

pub struct Bar {
    pub label: Markup,
    pub size: f64,
    pub value: String,
}

pub fn bars(bars: &[Bar]) -> Markup {
    let largest = bars.iter().map(|bar| bar.size).fold(f64::MIN_POSITIVE, f64::max);
    html! { dl.bars { @for bar in bars { div { dt { (bar.label) } dd { (bar.value) } (track(bar.size / largest, "")) } } } }
}

pub fn track(share: f64, tone: &str) -> Markup {
    html! { dd.track aria-hidden="true" { i.(tone) style={ "width:" (format!("{:.1}", share.clamp(0.0, 1.0) * 100.0)) "%" } {} } }
}

/// The dearest few, and the rest as one.
pub fn ranking(report: &Report, key: By, label: fn(&str) -> Markup) -> Markup {
    let bar =
        |label, figures: Figures| Bar { label, size: figures.cost().priced_usd, value: figures.cost().describe() };
    let rows = group(&report.entries, &[key]);
    let (dearest, rest) = rows.split_at(if rows.len() > MOST_BARS { MOST_BARS - 1 } else { rows.len() });
    let mut shown = Vec::from_iter(dearest.iter().map(|(names, figures)| bar(label(&names[0]), *figures)));
    if !rest.is_empty() {
        shown.push(bar(html! { (rest.len()) " others" }, rest.iter().map(|(_, figures)| *figures).sum()));
    }
    bars(&shown)
}

/// A day or a month.
struct Column {
    label: String,
    /// The dollars of each agent.
    parts: Vec<f64>,
}

/// Also returns what a column stands for.
fn columns(report: &Report, agents: &[String]) -> (By, Vec<Column>) {
    let days = || report.entries.iter().map(|entry| entry.day);
    let first = report.period.since.or(days().min()).unwrap_or_default();
    let last = report.period.until.or(days().max()).unwrap_or_default();
    let is_long = first.series(1.day()).nth(MOST_DAYS).is_some_and(|day| day <= last);
    let (key, forms, starts) = if is_long {
        (By::Month, ["%Y-%m", "%b %Y"], days().min().unwrap_or(first).first_of_month().series(1.month()))
    } else {
        (By::Day, ["%Y-%m-%d", "%b %-d"], first.series(1.day()))
    };

    let cells = BTreeMap::from_iter(group(&report.entries, &[key, By::Agent]));
    let mut columns = Vec::new();
    for start in starts.take_while(|start| *start <= last).take(MOST_COLUMNS) {
        let [name, label] = forms.map(|form| start.strftime(form).to_string());
        let cell = |agent: &String| cells.get(&vec![name.clone(), agent.clone()]);
        let parts = agents.iter().map(|agent| cell(agent).map_or(0.0, |figures| figures.cost().priced_usd)).collect();
        columns.push(Column { label, parts });
    }
    (key, columns)
}

/// A column for each day, stacked by agent.
pub fn timeline(report: &Report) -> Markup {
    let agents = Vec::from_iter(group(&report.entries, &[By::Agent]).into_iter().map(|(mut names, _)| names.remove(0)));
    let (key, columns) = columns(report, &agents);
    let top = round_up(columns.iter().map(|column| column.parts.iter().sum()).fold(0.0, f64::max));
    let labelled = BTreeSet::from([0, columns.len() / 2, columns.len().saturating_sub(1)]);
    html! {
        div.head {
            h2 { "Spend by " (key.name()) }
            ul.legend { @for (place, agent) in agents.iter().enumerate() { li { i.(colour(place)) {} (agent) } } }
        }
        div.timeline aria-hidden="true" {
            div.scale { @for share in [1.0, 0.5, 0.0] { span { (dollars(Some(top * share))) } } }
            div.columns { @for column in &columns { (stack(column, top)) } }
            div.dates { @for column in labelled.iter().filter_map(|place| columns.get(*place)) { span { (column.label) } } }
        }
        details #days {
            summary { "As a table" }
            div.scroll { (table(&agents, &columns)) }
        }
    }
}

fn colour(place: usize) -> String {
    format!("c{}", place.min(COLOURS - 1))
}

fn stack(Column { label, parts }: &Column, top: f64) -> Markup {
    html! {
        div title={ (label) ": " (dollars(Some(parts.iter().sum()))) } {
            @for (place, part) in parts.iter().enumerate().filter(|(_, part)| **part > 0.0) {
                i.(colour(place)) style={ "height:" (format!("{:.2}", part / top * 100.0)) "%" } {}
            }
        }
    }
}

fn table(agents: &[String], columns: &[Column]) -> Markup {
    let with_costs = columns.iter().filter(|column| column.parts.iter().any(|part| *part > 0.0));
    html! {
        table {
            thead { tr { th { "When" } @for agent in agents { th.number { (agent) } } } }
            tbody {
                @for Column { label, parts } in with_costs {
                    tr { th scope="row" { (label) } @for part in parts { td.number { (dollars(Some(*part))) } } }
                }
            }
        }
    }
}

/// To a number whose half is round too.
fn round_up(most: f64) -> f64 {
    let unit = 10f64.powf(most.max(1e-9).log10().floor());
    let top =
        [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0].into_iter().map(|step| step * unit).find(|top| *top >= most);
    top.filter(|_| most > 0.0).unwrap_or(1.0)
}
