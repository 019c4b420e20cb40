//! Where the money went, and what it bought.

use maud::{Markup, html};

use super::charts::{Bar, bars, ranking, timeline, track};
use super::parts::{count, empty, prose, tile};
use crate::cost::{dollars, percent, tokens};
use crate::usage::quota::{Pace, clock};
use crate::usage::report::{MOST_JOBS, MUCH_REASONING, Report, Saving};
use crate::usage::{By, Estimate, Figures};

/// `choices` stand beside the title.
pub fn spending(report: &Report, choices: &Markup) -> Markup {
    let name = |name: &str| html! { (name) };
    let day = |date: jiff::civil::Date| date.strftime("%b %-d, %Y").to_string();
    html! {
        div.head {
            div {
                h1 { "Where the money goes" }
                p.quiet { (report.period.since.map_or("All days".to_owned(), day)) " to " (report.period.until.map_or("today".to_owned(), day)) }
            }
            (choices)
        }
        @if report.entries.is_empty() {
            (empty("Nothing was spent in these days", "This counts piecework's jobs, and your own use of Claude Code, Codex and four more agents. `piecework demo` runs a free job."))
        } @else {
            (tiles(report))
            section.card { (timeline(report)) }
            div.grid {
                section.card { h2 { "By role" } (ranking(report, By::Role, name)) }
                section.card { h2 { "By model" } (ranking(report, By::Model, name)) }
                section.card { h2 { "By kind of token" } (kinds(&report.totals)) }
                section.card { h2 { "By project" } (ranking(report, By::Project, |path| html! { (crate::card::split(path).1) })) }
                section.card { h2 { "Estimated saving" } (saving(report.saving.as_ref())) }
                section.card { h2 { "Quota" } (quota(&report.quota)) }
            }
            footer.quiet {
                p {
                    "Use of a subscription is shown at API prices. A success is a job that is done, and that you have "
                    "neither undone nor called wrong. Ranges are 95% intervals."
                }
                @if report.jobs == MOST_JOBS as usize { p { "The figures on jobs are from the latest " (MOST_JOBS) "." } }
                @for caveat in &report.caveats { p { (prose(caveat)) } }
            }
        }
    }
}

fn tiles(report: &Report) -> Markup {
    let Figures { billed, subscribed, .. } = report.totals;
    let rate = |label, share: Option<Estimate>| match share {
        Some(Estimate { value, low, high, n }) => {
            tile(label, &percent(value), &html! { (percent(low)) " to " (percent(high)) ", of " (count(n, "job")) })
        }
        None => tile(label, "–", &html! { "no job yet" }),
    };
    let per_success =
        if report.successes == 0 { "–".to_owned() } else { dollars(report.cost_per_success.map(|cost| cost.value)) };
    html! { dl.tiles {
        (tile("Spend", &report.totals.cost().describe(), &html! { (billed.describe()) " billed" br; (subscribed.describe()) " on subscriptions" }))
        (tile("Cost per success", &per_success, &html! { (report.successes) " of " (count(report.jobs, "job")) " succeeded" }))
        (rate("First-pass rate", report.first_pass))
        (rate("Escalation rate", report.escalated))
    } }
}

fn kinds(totals: &Figures) -> Markup {
    let usage = totals.usage;
    let names = ["Fresh input", "Read from the cache", "Written to the cache", "Output"];
    let counts = [usage.input, usage.cached, usage.cache_write, usage.output];
    let bar = |kind: usize| {
        let usd = totals.by_kind[kind];
        let is_known = usd > 0.0 || counts[kind] == 0 || totals.cost().usd() == Some(0.0);
        let label = html! { (names[kind]) " " span.quiet { (tokens(counts[kind])) } };
        Bar { label, size: usd, value: dollars(is_known.then_some(usd)) }
    };
    html! {
        (bars(&[0, 1, 2, 3].map(bar)))
        @match totals.reasoning_share() {
            Some(share) if share > MUCH_REASONING => p.note.warn {
                b { "Reasoning is " (percent(share)) " of the output" } ", above " (percent(MUCH_REASONING)) ". A lower effort may do for routine work."
            },
            Some(share) => p.note { "Reasoning is " (percent(share)) " of the output, as far as it is reported." },
            None => {},
        }
    }
}

fn saving(saving: Option<&Saving>) -> Markup {
    let Some(Saving { strongest, jobs, spent_usd, alone_usd }) = saving else {
        return empty(
            "No job with a known price yet",
            "Then this compares your jobs' cost with the strongest worker alone.",
        );
    };
    let bar = |label, usd: f64| Bar { label, size: usd, value: dollars(Some(usd)) };
    html! {
        p.headline {
            b { "≈ " (dollars(Some(crate::cost::tidy((alone_usd - spent_usd).abs())))) } " "
            @if alone_usd >= spent_usd { "saved" } @else { "more spent" } " on " (count(*jobs, "job")) " " span.badge.outline { "estimate" }
        }
        (bars(&[bar(html! { "With piecework" }, *spent_usd), bar(html! { (strongest) " alone" }, *alone_usd)]))
        p.note {
            "Method: the tokens of whoever had each job last, at the prices of your dearest worker, against all that the job cost. "
            "A stronger model may need fewer tokens. " code { "piecework trial" } " measures real weeks."
        }
    }
}

pub fn quota(paces: &[Pace]) -> Markup {
    if paces.is_empty() {
        return empty(
            "No subscription has reported its quota",
            "Codex reports it in its logs, and Claude Code during piecework's jobs.",
        );
    }
    html! { dl.bars { @for pace in paces { div {
        dt { (pace.source) " " span.quiet { (pace.window.name) } }
        dd { (percent(pace.window.used)) " used" }
        (track(pace.window.used, if pace.lasts == Some(false) { "short" } else { "" }))
        dd.outlook.quiet { "As of " (clock(pace.seen_at)) ": " (pace.outlook()) }
    } } } }
}
