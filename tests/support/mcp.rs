//! A client of the MCP server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::World;

pub struct Client {
    pub server: Child,
    pub answers: std::io::Lines<BufReader<ChildStdout>>,
    pub greeting: Value,
}

impl Client {
    pub fn start(world: &World, name: &str, wait: &str) -> Self {
        let mut server = world.command(&["mcp", "--wait", wait]).stdin(Stdio::piped()).spawn().unwrap();
        let mut client =
            Self { answers: BufReader::new(server.stdout.take().unwrap()).lines(), server, greeting: Value::Null };
        assert_eq!(client.request("server/discover", json!({}))["error"]["code"], -32601);
        client.greeting = client
            .request("initialize", json!({"protocolVersion": "2025-06-18", "clientInfo": {"name": name}}))["result"]
            .take();
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        client
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.answers.next().unwrap().unwrap()).unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).to_string());
        self.next()
    }

    /// A failure starts with `error: `.
    pub fn call(&mut self, name: &str, arguments: Value) -> String {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}))["result"].take();
        format!(
            "{}{}",
            if result["isError"] == true { "error: " } else { "" },
            result["content"][0]["text"].as_str().unwrap()
        )
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}
