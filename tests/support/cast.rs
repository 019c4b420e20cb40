//! A scripted model that can play every role, for whatever is about the commands and not about the answers.

use serde_json::json;

use super::server::Request;
use super::*;

const OLLAMA_S: [&str; 4] = ["qwen3.5:2b", "qwen3.5:4b", "qwen2.5-coder:7b", "qwen3.5:9b"];

impl World {
    /// Every worker writes this file, and every judge is content.
    pub fn cast_all_roles(&self, path: &'static str, content: &'static str) {
        self.server.answer(move |request| as_any_role(request).unwrap_or_else(|| as_a_worker(request, path, content)));
    }
}

fn as_any_role(request: &Request) -> Option<Turn> {
    let system = request.body["messages"][0]["content"].as_str().unwrap_or_default();
    let plays = |prompt: &str| system.starts_with(&prompt[..40]);
    Some(if request.path == "/api/tags" {
        let model = |(size, name)| json!({"name": name, "size": size});
        http(200, &json!({"models": (1..).zip(OLLAMA_S).map(model).collect::<Vec<_>>()}).to_string())
    } else if request.path == "/api/pull" {
        http(200, "{\"status\": \"success\"}\n")
    } else if plays(include_str!("../../prompts/planner.md")) {
        answer(json!([{"goal": "Do what was asked"}]))
    } else if plays(include_str!("../../prompts/dispatcher.md")) {
        answer(json!({"kind": if request.last().contains("Which") { "data" } else { "code" }}))
    } else if plays(include_str!("../../prompts/reviewer.md")) {
        no_findings()
    } else if plays(include_str!("../../prompts/delivery.md")) || plays(include_str!("../../prompts/verifier.md")) {
        complete()
    } else if request.last().contains("A panel has discussed") {
        answer(json!({"agree": [], "differ": [], "recommendation": "Keep it simple."}))
    } else {
        return None;
    })
}

fn as_a_worker(request: &Request, path: &str, content: &str) -> Turn {
    let has_acted = request.body["messages"].as_array().unwrap().iter().any(|message| message["role"] == "tool");
    let tools = request.tools();
    if !has_acted && tools.contains(&"sql") {
        sql("SELECT * FROM sales")
    } else if !has_acted && tools.contains(&"edit") {
        write(path, content)
    } else if !has_acted && tools.contains(&"write") {
        write("faq.de.md", "Fragen\n")
    } else {
        say("That is all.")
    }
}
