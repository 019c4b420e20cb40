//! What waits for the user, and the list of jobs.

use maud::{Markup, html};

use super::parts::{Links, count, duration, empty, evidence, folder, prose, status};
use super::spending::quota;
use crate::cost::dollars;
use crate::error::Result;
use crate::job::{Desk, Job, Matter};
use crate::output::{clip, plain, shorten};
use crate::receipt::Status;
use crate::usage::quota::paces;

const MOST_MATTERS: usize = 20;
const RECENT: u32 = 8;
const PAGE: u32 = 50;

pub fn home(desk: &Desk, links: &Links) -> Result<Markup> {
    let (matters, total) = desk.matters(MOST_MATTERS)?;
    let paces = paces(&desk.ledger)?;
    let live = desk.ledger.live_ids()?.into_iter().take(PAGE as usize).map(|id| desk.as_it_stands(desk.load(&id)?));
    let mut running = live.collect::<Result<Vec<_>>>()?;
    running.retain(|job| job.status.is_live());
    let mut recent: Vec<Job> = desk.ledger.jobs(None, Some(RECENT))?;
    let has_any = !recent.is_empty();
    recent.retain(|job| running.iter().all(|other| other.id != job.id));
    Ok(html! {
        div.head { h1 { "Waiting for you " @if total > 0 { span.badge.warn { (total) } } } }
        @if !has_any {
            (no_jobs())
        } @else if matters.is_empty() {
            (empty("Nothing waits for you", "Questions, failures, and results that no check has proven appear here."))
        }
        @for (title, is_a_decision) in [("To decide", true), ("To review", false)] {
            @let chosen = Vec::from_iter(matters.iter().filter(|matter| matter.is_a_decision == is_a_decision));
            @if !chosen.is_empty() { h2.title { (title) } ul.card.matters { @for one in chosen { (matter(one, links)) } } }
        }
        @if total > matters.len() {
            p.quiet { "And " (count(total - matters.len(), "older one")) ", among the " a href=(links.to("/jobs")) { "jobs" } "." }
        }
        @if !running.is_empty() { h2.title { "At work" } (table(desk, running, links)?) }
        @if !recent.is_empty() { h2.title { "Latest jobs" } (table(desk, recent, links)?) }
        @if !paces.is_empty() { h2.title { "Quota" } section.card { (quota(&paces)) } }
    })
}

pub fn jobs(desk: &Desk, links: &Links, before: &str) -> Result<Markup> {
    let jobs: Vec<Job> = desk.ledger.jobs_before(before, PAGE)?;
    let older = jobs.get(PAGE as usize - 1).map(|last| format!("{}&before={}", links.to("/jobs"), last.id));
    Ok(html! {
        div.head { h1 { "Jobs" } }
        @if jobs.is_empty() && before.is_empty() { (no_jobs()) } @else { (table(desk, jobs, links)?) }
        @if let Some(older) = older { p { a href=(older) { "Older jobs →" } } }
    })
}

fn no_jobs() -> Markup {
    empty(
        "No jobs yet",
        "Start one with `piecework run \"TASK\"`, or watch a free one with `piecework demo`. It appears here by itself.",
    )
}

fn link(job: &Job, links: &Links) -> Markup {
    html! { a href=(links.job(&job.id)) { (plain(&clip(&job.card.goal, 160))) } }
}

fn matter(Matter { job, reason, next, .. }: &Matter, links: &Links) -> Markup {
    html! { li {
        div.line { (status(job.status)) (link(job, links)) span.quiet { (folder(&job.folder.root)) } }
        p { (prose(&shorten(reason, 600))) }
        p.next { (prose(next)) }
    } }
}

fn table(desk: &Desk, jobs: Vec<Job>, links: &Links) -> Result<Markup> {
    let rows = jobs
        .into_iter()
        .map(|job| Ok((desk.ledger.spend(&job.id)?, desk.as_it_stands(job)?)))
        .collect::<Result<Vec<_>>>()?;
    Ok(html! { div.card.flush { table.jobs {
        thead { tr {
            th { "Status" } th { "Task" } th.wide { "Project" } th.wide { "Worker" } th.wide { "Evidence" }
            th.number { "Cost" } th.number.wide { "Time" }
        } }
        tbody { @for (spend, job) in rows { tr {
            td { (status(job.status)) }
            td.task { (link(&job, links)) }
            td.wide.quiet { (folder(&job.folder.root)) }
            td.wide.quiet { @if let Some(attempt) = job.attempts.last() { (attempt.worker) } }
            td.wide { @if job.status == Status::Done { (evidence(job.evidence)) } }
            td.number { (dollars(spend.cost_usd)) }
            td.number.wide.quiet { @if !job.status.is_live() { (duration(job.seconds)) } }
        } } }
    } } })
}
