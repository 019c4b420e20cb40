//! Ollama's own API. Its OpenAI-style one cannot set the context's size, and cuts long prompts in silence.

use std::net::Ipv6Addr;
use std::time::Duration;

use serde_json::{Value, json};

use super::endpoint::BaseUrl;
use super::normalize::CallNormalizer;
use super::wire::{Draft, Wire, append, chat_messages, count, function_tools, items, list, text, valid_arguments};
use super::{Model, Request, http};
use crate::config::Source;
use crate::cost::Usage;
use crate::error::{Error, Result};
use crate::progress::{Progress, Update};
use crate::transcript::{Reply, ToolCall};

pub struct Ollama;

impl Wire for Ollama {
    fn url(&self, model: &Model) -> String {
        endpoint(&model.base_url, "chat")
    }

    fn map_effort<'a>(&self, effort: &'a str) -> &'a str {
        match effort {
            "minimal" => "low",
            "xhigh" | "max" => "high",
            level => level,
        }
    }

    fn body(&self, model: &Model, request: &Request, max_output: u64) -> Value {
        let mut body = json!({
            "model": model.id,
            "tools": function_tools(request),
            "messages": chat_messages(request, |_, name| ("tool_name", name)),
            "stream": true,
            "truncate": false,
            "shift": false,
            "options": {"num_ctx": model.context(), "num_predict": max_output},
        });
        if let Some(schema) = request.schema {
            body["format"] = schema.clone();
        }
        if let Some(effort) = model.effort.as_deref() {
            body["think"] = if effort == "none" { json!(false) } else { json!(effort) };
        }
        body
    }

    fn temperature(&self, value: f64) -> Value {
        json!({"options": {"temperature": value}})
    }

    fn read(&self, draft: &mut Draft, frame: Value) {
        let message = &frame["message"];
        append(&mut draft.native["content"], &message["content"]);
        append(&mut draft.native["thinking"], &message["thinking"]);
        list(&mut draft.native["tool_calls"]).extend_from_slice(items(&message["tool_calls"]));
        if frame["done"] == true {
            let prompt = count(&frame["prompt_eval_count"]);
            draft.usage = Some(Usage::from_total(prompt, 0, 0, count(&frame["eval_count"]), 0));
            draft.set_finish_reason(text(&frame["done_reason"]));
            draft.set_finish_reason("stop");
        }
    }

    fn finish(&self, draft: &Draft, normalizer: &mut CallNormalizer) -> Reply {
        let mut reply = Reply { text: text(&draft.native["content"]).to_owned(), ..Reply::default() };
        for streamed in items(&draft.native["tool_calls"]) {
            let function = &streamed["function"];
            reply.calls.push(normalizer.normalize(
                text(&streamed["id"]),
                text(&function["name"]),
                &function["arguments"],
            ));
        }
        reply.native = self.encode_turn(&reply.text, &reply.calls);
        reply.native["thinking"] = json!(text(&draft.native["thinking"]));
        reply
    }

    fn encode_turn(&self, text: &str, calls: &[ToolCall]) -> Value {
        let encode_call =
            |call: &ToolCall| json!({"function": {"name": call.name, "arguments": valid_arguments(call)}});
        json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls.iter().map(encode_call))})
    }
}

/// The chat models that run on this Ollama's own machine, smallest first. Empty when it does not answer.
pub async fn installed_models(source: &Source) -> Vec<String> {
    list_models(source).await.unwrap_or_default()
}

pub async fn list_models(source: &Source) -> Result<Vec<String>> {
    let url = endpoint(&BaseUrl::resolve(source)?, "tags");
    let request = http::client(&url, false)?.get(url).timeout(Duration::from_secs(2));
    let response = request.send().await.map_err(not_running)?;
    let listing: Value = serde_json::from_str(&http::read_up_to(response, 1 << 20).await).unwrap_or_default();

    let mut models: Vec<_> = items(&listing["models"]).iter().filter(|model| is_local_chat_model(model)).collect();
    models.sort_by_key(|model| model["size"].as_u64());
    Ok(models.iter().map(|model| text(&model["name"]).to_owned()).collect())
}

fn is_local_chat_model(model: &Value) -> bool {
    let name = text(&model["name"]);
    let only_embeds = name.contains("embed") || text(&model["details"]["family"]).contains("bert");
    !only_embeds && model["remote_host"].is_null() && !runs_in_the_cloud(name)
}

/// Has Ollama download a model. It goes on where an earlier try stopped.
pub async fn pull(source: &Source, model: &str, progress: &Progress) -> Result<()> {
    let url = endpoint(&BaseUrl::resolve(source)?, "pull");
    let request = http::client(&url, false)?.post(url).body(json!({"model": model}).to_string());
    let mut response = request.send().await.map_err(not_running)?;

    let mut pending = Vec::new();
    let mut last = Value::Null;
    while let Some(chunk) = response.chunk().await.map_err(not_running)? {
        pending.extend(chunk);
        let mut frames = serde_json::Deserializer::from_slice(&pending).into_iter::<Value>();
        while let Some(Ok(frame)) = frames.next() {
            // Beside the weights, a model has a few tiny files.
            if let Some(total) = frame["total"].as_u64().filter(|total| *total > 1 << 20) {
                let done = frame["completed"].as_u64().unwrap_or(0);
                progress(Update::Download { name: model.to_owned(), done, total });
            }
            last = frame;
        }
        let read = frames.byte_offset();
        pending.drain(..read);
    }

    if last["status"] == "success" {
        return Ok(());
    }
    let cause = last["error"].as_str().unwrap_or("the download broke off");
    Err(Error::fault(format!("Ollama could not pull {model}: {cause}"))
        .hint("Check the network and the disk, upgrade Ollama if it asks, and run this again."))
}

fn not_running(error: reqwest::Error) -> Error {
    Error::fault(format!("Ollama cannot be reached: {}", http::causes(&error)))
        .hint("Install it from ollama.com, and start it with `ollama serve`.")
}

pub fn runs_in_the_cloud(name: &str) -> bool {
    name.ends_with(":cloud") || name.ends_with("-cloud")
}

pub fn default_url() -> String {
    url_of_host(&crate::home::variable("OLLAMA_HOST").unwrap_or_default())
}

/// `OLLAMA_HOST` may leave out any part. The server reads it too, so it may stand for every interface.
fn url_of_host(setting: &str) -> String {
    let setting = setting.trim_matches([' ', '"', '\'']);
    let usual_port = if setting.contains("://") { "" } else { ":11434" };
    let (scheme, rest) = setting.split_once("://").unwrap_or(("http", setting));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

    let ipv6 = |host: &str| host.trim_matches(['[', ']']).parse::<Ipv6Addr>().ok();
    let (host, port) = match authority.rfind(':') {
        Some(colon) if ipv6(authority).is_none() => authority.split_at(colon),
        _ => (authority, usual_port),
    };
    let host = match ipv6(host) {
        Some(Ipv6Addr::UNSPECIFIED) => "[::1]".to_owned(),
        Some(address) => format!("[{address}]"),
        None if host.is_empty() || host == "0.0.0.0" => "127.0.0.1".to_owned(),
        None => host.to_owned(),
    };
    format!("{scheme}://{host}{port}{path}")
}

fn endpoint(base_url: &BaseUrl, name: &str) -> String {
    base_url.join(&format!("/api/{name}")).replace("/v1/api/", "/api/")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn the_host_is_read_as_ollama_reads_it() {
        let cases = [
            ("", "http://127.0.0.1:11434"),
            (":8080", "http://127.0.0.1:8080"),
            ("\"0.0.0.0\"", "http://127.0.0.1:11434"),
            ("box/", "http://box:11434/"),
            ("::1", "http://[::1]:11434"),
            ("[::]:8080", "http://[::1]:8080"),
            ("https://box.example/ollama", "https://box.example/ollama"),
        ];
        for (setting, url) in cases {
            assert_eq!(url_of_host(setting), url);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_host_keeps_its_scheme(setting in mangled(&["https://[::1]:8080/ollama"])) {
            let url = url_of_host(&format!("https://{setting}"));
            prop_assert!(url.starts_with("https://"));
        }

        #[test]
        fn an_address_and_a_port_come_through(address: std::net::IpAddr, port in 81..u16::MAX) {
            prop_assume!(!address.is_unspecified());
            let socket = std::net::SocketAddr::new(address, port).to_string();
            prop_assert_eq!(url_of_host(&socket), format!("http://{socket}"));
        }
    }
}
