//! Serves the page to one user of this machine. It only reads.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use tokio::net::TcpListener;

use super::parts::{Links, empty};
use super::{POLICY, USUAL_DAYS, home, job, page, spending};
use crate::error::{Error, Kind, Result};
use crate::job::Desk;
use crate::usage::report::Report;
use crate::usage::{Books, Period, today};

const PAGES: [(&str, &str); 3] = [("/", "Now"), ("/jobs", "Jobs"), ("/spending", "Spending")];

type Query = HashMap<String, String>;

pub struct Server {
    listener: TcpListener,
    port: u16,
    links: Links,
}

impl Server {
    pub async fn bind(port: u16) -> Result<Self> {
        let taken = |error| {
            Error::usage(format!("port {port} cannot be used: {error}")).hint("Leave out `--port` to get a free one.")
        };
        let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(taken)?;
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(Error::fault)?;
        let links = Links { token: blake3::Hash::from(secret).to_hex()[..32].to_owned() };
        Ok(Self { port: listener.local_addr()?.port(), links, listener })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.links.to("/"))
    }

    pub async fn serve(self) -> Result<()> {
        Ok(axum::serve(self.listener, axum::Router::new().fallback(answer).with_state(Arc::new(self.links))).await?)
    }
}

async fn answer(State(links): State<Arc<Links>>, request: Request) -> Response {
    let pairs = request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query = Query::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let path = request.uri().path().to_owned();
    if let Some((status, reason)) = refusal(&request, &query, &links) {
        return respond(status, "text/plain", reason.to_owned());
    }
    if path == "/live.js" {
        return respond(StatusCode::OK, "text/javascript", include_str!("../../data/web/live.js").to_owned());
    }
    match tokio::task::spawn_blocking(move || draw(&links, &path, &query)).await {
        Ok((status, page)) => respond(status, "text/html", page),
        Err(_) => {
            respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", "piecework crashed on this page.".to_owned())
        }
    }
}

/// The token is in each address and never in a cookie, which a browser would also send to other users' ports.
fn refusal(request: &Request, query: &Query, links: &Links) -> Option<(StatusCode, &'static str)> {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    // A tunnel may have another port.
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let token = query.get("token").map_or("", String::as_str);
    // Hashes compare in constant time.
    let has_the_token = blake3::hash(token.as_bytes()) == blake3::hash(links.token.as_bytes());

    if name != "127.0.0.1" && !name.eq_ignore_ascii_case("localhost") {
        Some((StatusCode::FORBIDDEN, "This page answers only as 127.0.0.1 or localhost."))
    } else if !has_the_token {
        Some((StatusCode::FORBIDDEN, "Open the address that `piecework ui` printed, with its token."))
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        Some((StatusCode::METHOD_NOT_ALLOWED, "This page only reads."))
    } else {
        None
    }
}

fn respond(status: StatusCode, kind: &str, body: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
        (
            header::CONTENT_SECURITY_POLICY,
            format!("{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"),
        ),
        (header::CACHE_CONTROL, "no-store".to_owned()),
        (header::REFERRER_POLICY, "no-referrer".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    (status, headers, body).into_response()
}

fn draw(links: &Links, path: &str, query: &Query) -> (StatusCode, String) {
    let (status, main) = match content(links, path, query) {
        Ok(main) => (StatusCode::OK, main),
        Err(error) => {
            let status =
                if error.kind == Kind::Usage { StatusCode::NOT_FOUND } else { StatusCode::INTERNAL_SERVER_ERROR };
            (status, empty(&error.message, error.hint.as_deref().unwrap_or_default()))
        }
    };
    let (current, title) = PAGES.into_iter().rfind(|(start, _)| path.starts_with(start)).unwrap_or(PAGES[0]);
    let navigation = html! {
        nav aria-label="Pages" {
            @for (path, name) in PAGES { a href=(links.to(path)) aria-current=[(path == current).then_some("page")] { (name) } }
        }
        span #live .quiet role="status" {}
    };
    let seconds = if current == "/spending" { 15 } else { 1 };
    let script = html! { script defer src=(links.to("/live.js")) data-seconds=(seconds) {} };
    (status, page(title, &script, &navigation, &main))
}

fn content(links: &Links, path: &str, query: &Query) -> Result<Markup> {
    let desk = Desk::open_quietly()?;
    match (path, path.strip_prefix("/jobs/")) {
        ("/", _) => home::home(&desk, links),
        ("/jobs", _) => home::jobs(&desk, links, query.get("before").map_or("", String::as_str)),
        (_, Some(id)) => job::job(&desk, &desk.as_it_stands(desk.find(id)?)?),
        ("/spending", _) => {
            let days = query.get("days").and_then(|days| days.parse().ok()).unwrap_or(USUAL_DAYS).clamp(1, 3660);
            let choices = html! {
                nav.choices aria-label="Period" { @for choice in [7, USUAL_DAYS, 90] {
                    a href={ (links.to("/spending")) "&days=" (choice) } aria-current=[(choice == days).then_some("true")] { (choice) " days" }
                } }
            };
            Ok(spending::spending(&Report::of(&Books::open(&desk)?, Period::ending(today(), days), None)?, &choices))
        }
        _ => Err(Error::usage("There is no such page").hint("Use the links above.")),
    }
}
