//! Small pieces that several pages use.

use maud::{Markup, html};

use crate::output::plain;
use crate::receipt::{Evidence, Status};

pub struct Links {
    pub token: String,
}

impl Links {
    pub fn to(&self, path: &str) -> String {
        format!("{path}?token={}", self.token)
    }

    pub fn job(&self, id: &str) -> String {
        self.to(&format!("/jobs/{id}"))
    }
}

pub fn status(status: Status) -> Markup {
    let tone = match status {
        Status::Done => "good",
        Status::Failed | Status::Error => "bad",
        Status::Queued | Status::Running => "busy",
        Status::Cancelled => "plain",
        Status::NeedsUser | Status::OverLimit | Status::Interrupted => "warn",
    };
    let name = if status == Status::NeedsUser { "needs you".to_owned() } else { status.name().replace('_', " ") };
    html! { span.badge.(tone) { (name) } }
}

pub fn evidence(evidence: Evidence) -> Markup {
    let (grade, meaning) = evidence.describe();
    html! { span.badge.outline title=(meaning) { @if evidence == Evidence::None { "no evidence" } @else { (grade) } } }
}

/// What stands in backticks becomes code, which one click selects.
pub fn prose(text: &str) -> Markup {
    html! { @for (place, part) in plain(text).split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn empty(title: &str, help: &str) -> Markup {
    html! { div.empty { strong { (prose(title)) } p { (prose(help)) } } }
}

pub fn tile(label: &str, value: &str, note: &Markup) -> Markup {
    html! { div.tile { dt { (label) } dd { b { (value) } small { (note) } } } }
}

/// Its last name, with the whole on hovering.
pub fn folder(path: &str) -> Markup {
    html! { span title=(path) { (crate::card::split(path).1) } }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        _ => format!("{:.0} min", seconds / 60.0),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
