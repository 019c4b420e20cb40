//! Where a source's requests go.

use reqwest::Url;

use super::ollama;
use crate::config::{Api, Source};
use crate::error::{Error, Result};
use crate::home::variable;

/// An API's base URL. It may have a path and a query, as the URLs of cloud platforms do.
pub struct BaseUrl {
    /// Everything before the query, with no trailing slash.
    pub path: String,
    /// Empty, or from the `?` on.
    query: String,
    /// The environment variable that it came from.
    pub variable: Option<String>,
}

impl BaseUrl {
    pub fn resolve(source: &Source) -> Result<Self> {
        let from_environment = source.base_url_env.as_ref().and_then(|name| Some((name, variable(name)?)));
        let Some((name, url)) = from_environment else {
            let get_default_url = || match source.kind {
                Some(Api::Ollama) => ollama::default_url(),
                Some(Api::Embedded) => variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned()),
                _ => String::new(),
            };
            return Ok(Self::parse(&source.base_url.clone().unwrap_or_else(get_default_url)));
        };
        if !Url::parse(url.trim()).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
            return Err(Error::usage(format!("{name} is not an http or https URL"))
                .hint(format!("Set {name} to the gateway's address, or unset it.")));
        }
        Ok(Self { variable: Some(name.clone()), ..Self::parse(url.trim()) })
    }

    fn parse(url: &str) -> Self {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        Self { path: path.trim_end_matches('/').to_owned(), query: query.to_owned(), variable: None }
    }

    /// Appends `endpoint`, without its leading segments that the path already ends with, and keeps both queries.
    pub fn join(&self, endpoint: &str) -> String {
        let (endpoint, endpoint_query) = endpoint.split_once('?').unwrap_or((endpoint, ""));
        let boundaries = endpoint.match_indices('/').map(|(offset, _)| offset).chain([endpoint.len()]);
        let overlap = boundaries.filter(|end| self.path.ends_with(&endpoint[..*end])).max().unwrap_or(0);
        let separator = match (self.query.is_empty(), endpoint_query.is_empty()) {
            (_, true) => "",
            (true, false) => "?",
            (false, false) => "&",
        };
        format!("{}{}{}{separator}{endpoint_query}", self.path, &endpoint[overlap..], self.query)
    }
}

/// "HOST from VARIABLE" for the URL in `variable_name`, without the login or the query that it may have.
pub fn describe_gateway(variable_name: &str) -> Option<String> {
    let url = Url::parse(variable(variable_name)?.trim()).ok()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}{port} from {variable_name}", url.host_str()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_goes_between_the_path_and_the_query() {
        let cases = [
            ("https://a.test/v1/", "/responses", "https://a.test/v1/responses"),
            ("https://a.test/v1", "/v1/messages", "https://a.test/v1/messages"),
            ("https://a.test/x/v1/messages", "/v1/messages", "https://a.test/x/v1/messages"),
            ("https://a.test/d?api-version=1", "/chat/completions", "https://a.test/d/chat/completions?api-version=1"),
            ("https://a.test/chat/completions?v=1", "/chat/completions", "https://a.test/chat/completions?v=1"),
            ("https://a.test/v1?t=1", "/models/m:run?alt=sse", "https://a.test/v1/models/m:run?t=1&alt=sse"),
        ];
        for (base_url, endpoint, expected) in cases {
            assert_eq!(BaseUrl::parse(base_url).join(endpoint), expected);
        }
    }
}
