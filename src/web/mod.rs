//! The report and the local page, from one set of components. maud escapes all text, and nothing here may bypass that but
//! the style sheet.

mod charts;
mod home;
mod job;
mod parts;
mod server;
mod spending;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::server::Server;
use crate::usage::report::Report;

pub const USUAL_DAYS: u16 = 30;
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// One file that needs no other.
pub fn report(report: &Report) -> String {
    let head = html! { meta http-equiv="Content-Security-Policy" content=(POLICY); };
    let written = html! { span.quiet { "Written " (jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M %Z")) } };
    page("Report", &head, &written, &spending::spending(report, &html! {}))
}

fn page(title: &str, head: &Markup, navigation: &Markup, main: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (title) " · piecework" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("../../data/web/style.css"))) }
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header { div { span.brand { i {} "piecework" } (navigation) } }
                main #main { (main) }
            }
        }
    };
    page.into_string()
}
