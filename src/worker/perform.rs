//! Runs one of the user's actions: a command or an HTTP call, with values that stay values.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use crate::config::Action;
use crate::error::{Error, Result};
use crate::model::{causes, client, read_up_to};
use crate::prompt::fill;
use crate::receipt::DeedState;
use crate::sandbox::{Exit, run_action};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Returns how it ended and what it said. An error means that nothing has happened.
pub async fn perform(action: &Action, values: Map<String, Value>, dir: &Path) -> Result<(DeedState, String)> {
    match &action.url {
        Some(url) => call(action, url, values).await,
        None => start(action, &values, dir).await,
    }
}

async fn start(action: &Action, values: &Map<String, Value>, dir: &Path) -> Result<(DeedState, String)> {
    let words = action.command.iter().flatten().map(|word| filled(word, values, str::to_owned)).collect();
    let output = run_action(words, dir, action.timeout).await?;
    Ok(match output.exit {
        Exit::Code(0) => (DeedState::Succeeded, format!("Done.\n{}", output.text)),
        exit @ Exit::Code(_) => (DeedState::Failed, format!("It failed: {exit}\n{}", output.text)),
        exit => (DeedState::Started, format!("It {exit}, so nobody knows what it did.\n{}", output.text)),
    })
}

async fn call(action: &Action, template: &str, values: Map<String, Value>) -> Result<(DeedState, String)> {
    let response = match request(action, template, values)?.send().await {
        Ok(response) => response,
        Err(error) if error.is_connect() || error.is_builder() => return Err(Error::fault(causes(&error))),
        Err(error) => {
            return Ok((DeedState::Started, format!("It was sent, but nobody knows what it did: {}", causes(&error))));
        }
    };
    let status = response.status();
    let state = if status.is_success() {
        DeedState::Succeeded
    } else if status.is_server_error() {
        // A server that has broken down may have done the work first.
        DeedState::Started
    } else {
        DeedState::Failed
    };
    Ok((state, format!("HTTP {status}\n{}", read_up_to(response, 64 << 10).await)))
}

/// Values that are not in the address go in the body, or for a GET in the query.
fn request(action: &Action, template: &str, mut values: Map<String, Value>) -> Result<reqwest::RequestBuilder> {
    let Action { method, headers, key_env, timeout, .. } = action;
    let address = filled(template, &values, |text| utf8_percent_encode(text, RESERVED).to_string());
    let mut url = reqwest::Url::parse(&address).map_err(Error::fault)?;
    values.retain(|name, _| !template.contains(&format!("{{{name}}}")));
    let method: reqwest::Method = method.as_deref().unwrap_or("POST").to_uppercase().parse().map_err(Error::fault)?;
    let has_body = method != reqwest::Method::GET;
    if !has_body {
        for (name, value) in &values {
            url.query_pairs_mut().append_pair(name, &text_of(value));
        }
    }

    let key = match key_env {
        Some(name) => Some(crate::home::variable(name).ok_or_else(|| Error::fault(format!("{name} is not set")))?),
        None => None,
    };
    let mut request = client(&address, false)?.request(method, url).timeout(*timeout);
    for (name, value) in headers {
        request = request.header(name, fill(value, &[("key", key.as_deref().unwrap_or_default())]));
    }
    if let Some(key) = key.filter(|_| headers.values().all(|value| !value.contains("{key}"))) {
        request = request.bearer_auth(key);
    }
    if has_body {
        request = request.header("content-type", "application/json").body(Value::Object(values).to_string());
    }
    Ok(request)
}

fn filled(template: &str, values: &Map<String, Value>, spell: impl Fn(&str) -> String) -> String {
    let texts: Vec<_> = values.iter().map(|(name, value)| (name.as_str(), spell(&text_of(value)))).collect();
    let texts: Vec<_> = texts.iter().map(|(name, text)| (*name, text.as_str())).collect();
    // `fill` drops white space at the end, which may matter in an argument.
    fill(template, &texts) + &template[template.trim_end().len()..]
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
