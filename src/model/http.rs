//! HTTP clients, and bounded reads of what they get.

use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::{Certificate, Client, Response};

use crate::error::{Error, Result};
use crate::home::variable;

/// A model may think in silence for minutes, and a local one reads a long prompt slowly.
const SILENCE_LIMIT: Duration = Duration::from_mins(10);

/// The variables by which the vendors' SDKs and curl are given a private certificate authority.
const CERTIFICATE_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// With `follows_redirects`, no key may be sent: another host would get it.
pub fn client(url: &str, follows_redirects: bool) -> Result<Client> {
    let address = reqwest::Url::parse(url).map_err(|error| Error::usage(format!("{url} is not a URL: {error}")))?;
    builder(&address, follows_redirects)
        .build()
        .map_err(|error| Error::fault(causes(&error)).hint("Install the system's CA certificates."))
}

pub fn builder(address: &reqwest::Url, follows_redirects: bool) -> reqwest::ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("piecework/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(SILENCE_LIMIT);
    if !follows_redirects {
        builder = builder.redirect(reqwest::redirect::Policy::none());
    }
    if ["localhost", "127.0.0.1", "[::1]"].contains(&address.host_str().unwrap_or_default()) {
        builder = builder.no_proxy();
        if address.scheme() == "http" && !follows_redirects {
            // Loading the system's certificates takes longer than a local call.
            return builder.tls_certs_only([]);
        }
    }
    builder.tls_certs_merge(load_extra_certificates())
}

/// A variable that names no readable file adds nothing, as in Node.js.
fn load_extra_certificates() -> Vec<Certificate> {
    let mut paths = BTreeSet::from_iter(CERTIFICATE_VARIABLES.into_iter().filter_map(variable));
    if cfg!(target_os = "linux") {
        // There the TLS library loads this file itself.
        paths.retain(|path| variable("SSL_CERT_FILE").as_ref() != Some(path));
    }
    paths.iter().filter_map(|path| Certificate::from_pem_bundle(&std::fs::read(path).ok()?).ok()).flatten().collect()
}

pub async fn read_up_to(response: Response, limit: usize) -> String {
    String::from_utf8_lossy(&read_bytes(response, limit).await.0).into_owned()
}

/// Also says whether the connection broke first.
pub async fn read_bytes(mut response: Response, limit: usize) -> (Vec<u8>, bool) {
    let mut bytes = Vec::new();
    while bytes.len() < limit {
        match response.chunk().await {
            Ok(Some(chunk)) => bytes.extend(chunk),
            end => return (bytes, end.is_err()),
        }
    }
    (bytes, false)
}

/// reqwest's own message leaves out the cause.
pub fn causes(error: &reqwest::Error) -> String {
    let root = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    let place = error.url().map(|url| format!("no answer from {}: ", url.origin().ascii_serialization()));
    format!("{}{}", place.unwrap_or_default(), root.map(ToString::to_string).unwrap_or_default())
}
