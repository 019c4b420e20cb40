use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::{Arguments, Outcome, Tool, parameters};
use crate::config::{self, Engine};
use crate::error::{Error, Result};
use crate::home::variable;
use crate::model::{ToolSpec, causes, client, read_up_to};
use crate::output::{clip, pattern};
use crate::workspace::Workspace;

const MOST_RESULTS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_FIELD_CHARS: usize = 300;
/// Brave's smallest plan allows one request a second, which all jobs of a batch share.
const BRAVE_MAX_RETRIES: usize = 10;
/// Error codes in the body of Brave's HTTP 422 and HTTP 429.
const INVALID_KEY_CODE: &str = "SUBSCRIPTION_TOKEN_INVALID";
const MONTHLY_QUOTA_CODE: &str = "QUOTA_LIMITED";

pub struct Search<'a>(pub &'a config::Search);

impl Search<'_> {
    fn address(&self) -> Option<String> {
        let base = |url: String| format!("{}/search", url.trim_end_matches('/').trim_end_matches("/search"));
        match self.0.kind {
            Engine::Searxng => self.0.url.clone().or_else(|| variable("SEARXNG_URL")).map(base),
            Engine::Brave => {
                Some(self.0.url.as_deref().unwrap_or("https://api.search.brave.com/res/v1/web/search").to_owned())
            }
        }
    }

    fn key(&self) -> Option<String> {
        variable(self.0.key_env.as_deref()?)
    }

    async fn send(&self, query: &str) -> Result<reqwest::Response> {
        let address = self.address().unwrap_or_default();
        let is_brave = self.0.kind == Engine::Brave;
        let pairs = [("q", query)].into_iter().chain((!is_brave).then_some(("format", "json")));
        let url = reqwest::Url::parse_with_params(&address, pairs).map_err(failure)?;
        let mut request = client(&address, false)?.get(url).timeout(PATIENCE).header("accept", "application/json");
        if let Some(key) = self.key() {
            request = if is_brave { request.header("x-subscription-token", key) } else { request.bearer_auth(key) };
        }
        request.send().await.map_err(|error| failure(causes(&error)))
    }

    /// Returns the status and body of the last response.
    async fn send_with_retries(&self, query: &str) -> Result<(u16, String)> {
        let mut retries_left = if self.0.kind == Engine::Brave { BRAVE_MAX_RETRIES } else { 1 };
        loop {
            let response = self.send(query).await?;
            let status = response.status().as_u16();
            let body = read_up_to(response, 4 << 20).await;
            if status != 429 || body.contains(MONTHLY_QUOTA_CODE) || retries_left == 0 {
                return Ok((status, body));
            }
            retries_left -= 1;
            // The jitter keeps concurrent jobs from retrying at the same instant.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(1000..2000))).await;
        }
    }

    fn explain_status(&self, status: u16, body: &str) -> Error {
        let (cause, hint) = match (&self.0.kind, status) {
            (Engine::Searxng, 403) => ("SearXNG gives no JSON", "Add `json` to `search.formats` in its settings.yml."),
            (Engine::Searxng, 429) => (
                "SearXNG's limiter refused the request",
                "Set `server.limiter` to false in its settings.yml, or add this machine to `pass_ip` in its limiter.toml.",
            ),
            (Engine::Brave, 402 | 429) if status == 402 || body.contains(MONTHLY_QUOTA_CODE) => (
                "the quota or credit of the Brave plan is exhausted",
                "Raise the limit in Brave's API dashboard, or wait for the monthly reset.",
            ),
            (Engine::Brave, 429) => (
                "the rate limit of the Brave plan is exceeded",
                "Run fewer jobs at once with `-j`, or upgrade the plan.",
            ),
            (_, 401 | 403 | 422) => (
                "the key was refused",
                "Check the variable that `search.key_env` names, and that the key's plan includes web search.",
            ),
            _ => return failure(format!("HTTP {status}")),
        };
        failure(format!("{cause} (HTTP {status})")).hint(hint)
    }

    /// What the user must set up first, if anything.
    pub fn lack(&self) -> Option<String> {
        if self.0.kind == Engine::Brave && self.key().is_none() {
            return Some("Brave's search needs a key. Export it, and name its variable with `key_env` under `[search]` in the config.".to_owned());
        }
        let how = "No search is set up. Start SearXNG with `json` among its `search.formats`, and give its address as `url` under \
                   `[search]` in the config; or set `kind = \"brave\"` and `key_env` there.";
        self.address().is_none().then(|| how.to_owned())
    }
}

#[async_trait(?Send)]
impl Tool for Search<'_> {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "search",
            description: "Search the web for pages to fetch.",
            parameters: parameters(&["query"], &[]),
        }
    }

    async fn run(&self, arguments: Arguments, _: &Workspace<'_>) -> Result<Outcome> {
        if let Some(lack) = self.lack() {
            let told = format!("{lack} Until the user does, you can only fetch addresses that you know.");
            return Ok(Outcome::Failed(told));
        }
        let query = arguments.text("query")?;
        let (status, body) = self.send_with_retries(query).await?;
        match status {
            200 => {}
            302 if self.0.kind == Engine::Searxng && query.contains("!!") => {
                return Ok(Outcome::Failed(
                    "SearXNG treats `!!` as a redirect to another site. Search again without it.".to_owned(),
                ));
            }
            400 | 422 if !body.contains(INVALID_KEY_CODE) => {
                return Ok(Outcome::Failed(format!(
                    "The search answered HTTP {status}. Use a `query` of 1 to 50 words and at most 400 characters."
                )));
            }
            _ => return Err(self.explain_status(status, &body)),
        }

        let found: Value = serde_json::from_str(&body).map_err(|_| failure("the answer is not JSON"))?;
        let results = match self.0.kind {
            Engine::Brave => format_brave_results(&found),
            Engine::Searxng => format_searxng_results(&found),
        };
        if !results.is_empty() {
            return Ok(Outcome::Done(results[..results.len().min(MOST_RESULTS)].join("\n\n")));
        }
        let failed_engines = Vec::from_iter(
            get_items(&found["unresponsive_engines"])
                .map(|engine| format!("{} ({})", get_text(&engine[0]), get_text(&engine[1]))),
        );
        Ok(if failed_engines.is_empty() {
            Outcome::Done("Nothing was found. Try other words.".to_owned())
        } else {
            Outcome::Failed(format!(
                "These search engines did not answer, and the rest found nothing: {}. Try other words, or fetch a URL \
                 that you know.",
                clip(&failed_engines.join(", "), MAX_FIELD_CHARS)
            ))
        })
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::fault(format!("the search failed: {cause}"))
        .hint("Check `[search]` in the config, and that the service is up.")
}

/// Brave's `title` is plain text. Its `description` is HTML, with entities and `<strong>` around the query's terms.
fn format_brave_results(response: &Value) -> Vec<String> {
    get_items(&response["web"]["results"])
        .filter_map(|result| {
            let snippet = decode_entities(&pattern!("</?strong>").replace_all(get_text(&result["description"]), ""));
            format_result(&result["title"], &result["url"], &snippet)
        })
        .collect()
}

/// SearXNG's fields are plain text. By default, it returns a Wikipedia article in `infoboxes` instead of `results`.
fn format_searxng_results(response: &Value) -> Vec<String> {
    let infoboxes = get_items(&response["infoboxes"])
        .filter_map(|infobox| format_result(&infobox["infobox"], &infobox["id"], get_text(&infobox["content"])));
    let results = get_items(&response["results"])
        .filter_map(|result| format_result(&result["title"], &result["url"], get_text(&result["content"])));
    infoboxes.chain(results).collect()
}

/// Returns `None` if `url` is null, since such a result cannot be fetched.
fn format_result(title: &Value, url: &Value, snippet: &str) -> Option<String> {
    let [title, snippet] = [get_text(title), snippet].map(|text| clip(&text.replace('\n', " "), MAX_FIELD_CHARS));
    Some(format!("{title}\n{}\n{snippet}", url.as_str()?))
}

fn decode_entities(html: &str) -> String {
    // With every `<` escaped, the document has a single text node.
    let tree = htmd::HtmlToMarkdown::new().html_to_tree(&html.replace('<', "&lt;")).ok();
    let node = tree.as_ref().and_then(|tree| tree.root().find(|node| node.text().is_some()));
    node.and_then(|node| node.text().map(|text| text.to_string())).unwrap_or_default()
}

fn get_items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
