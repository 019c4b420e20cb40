//! Web pages, as Markdown.

mod address;
mod html;

use std::time::Duration;

use reqwest::{Response, Url};

use crate::config::Grants;
use crate::error::{Error, Result};
use crate::model::{builder, causes, read_bytes};
use crate::output::{clip, pattern, plain};

const MOST_REDIRECTS: usize = 5;
const MOST_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Page {
    /// After any redirects.
    pub url: Url,
    pub text: String,
}

impl Page {
    /// An error is meant for the model.
    pub async fn fetch(address: &str, grants: &Grants) -> Result<Self> {
        let url = Url::parse(address)
            .map_err(|error| Error::usage(format!("That is no address: {error}. Start it with https://.")))?;
        let late = |_| Error::usage(format!("The page took more than {} seconds. Use another.", PATIENCE.as_secs()));
        tokio::time::timeout(PATIENCE, async { Self::read(follow(url, grants).await?).await }).await.map_err(late)?
    }

    async fn read(response: Response) -> Result<Self> {
        let kind = response.headers().get("content-type").and_then(|kind| kind.to_str().ok());
        let kind = kind.unwrap_or("text/html").to_lowercase();
        let is_text = ["text/", "json", "xml"].iter().any(|sign| kind.contains(sign));
        if !response.status().is_success() {
            return Err(Error::usage(format!("The page answered HTTP {}. Use another.", response.status())));
        } else if !is_text || kind.contains("officedocument") {
            return Err(Error::usage(format!("That is {}, not a web page. Use another.", clip(&kind, 60))));
        }

        let url = response.url().clone();
        let (mut bytes, has_broken) = read_bytes(response, MOST_BYTES + 1).await;
        let end = if has_broken {
            "\n[The download broke off here.]"
        } else if bytes.len() > MOST_BYTES {
            "\n[The page is cut here, at 2 MiB.]"
        } else {
            ""
        };
        bytes.truncate(MOST_BYTES);

        let mut text = decode(&bytes, &kind);
        if kind.contains("html") {
            text = html::markdown(text).await?;
        }
        Ok(Self { url, text: format!("{}{end}", plain(text.trim())) })
    }
}

/// By the encoding that the content type or the start of the page names.
fn decode(bytes: &[u8], content_type: &str) -> String {
    let head = format!("{content_type} {}", String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]));
    let label = pattern!(r#"(?i)charset=["']?([\w-]+)"#).captures(&head);
    let encoding = label.and_then(|label| encoding_rs::Encoding::for_label(label[1].as_bytes()));
    encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0.into_owned()
}

/// Each step is vetted, since a public page may point inward.
async fn follow(mut url: Url, grants: &Grants) -> Result<Response> {
    for _ in 0..=MOST_REDIRECTS {
        let addresses = address::vetted(&url, grants).await?;
        let client = builder(&url, false).resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses).build();
        let unreachable = |error| Error::usage(format!("The page cannot be reached: {}", causes(&error)));
        let response = client.map_err(unreachable)?.get(url.clone()).send().await.map_err(unreachable)?;
        let target = response.headers().get("location").filter(|_| response.status().is_redirection());
        match target.and_then(|target| url.join(target.to_str().ok()?).ok()) {
            Some(target) => url = target,
            None => return Ok(response),
        }
    }
    Err(Error::usage("The page redirects too often. Use another."))
}
