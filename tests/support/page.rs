//! The local page, and a real Chromium to look at it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::World;
use super::batch::Ended;

pub struct Page {
    pub url: String,
    pub host: String,
    pub query: String,
    _server: Ended,
}

/// The status, and the rest of the response.
pub fn fetch(address: &str, request: &str, host: &str, body: &str) -> (u16, String) {
    let (mut stream, mut head) = (BufReader::new(std::net::TcpStream::connect(address).unwrap()), String::new());
    let request = format!("{request} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    while stream.read_line(&mut head).unwrap() > 2 {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    stream.take(length.unwrap()).read_to_string(&mut head).unwrap();
    (head[9..12].parse().unwrap(), head)
}

impl Page {
    pub fn of(world: &World) -> Self {
        let mut server = Ended(world.command(&["ui"]).spawn().unwrap());
        let url = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let (host, query) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { host: host.to_owned(), query: query.to_owned(), url, _server: server }
    }

    pub fn address(&self, path: &str) -> String {
        format!("http://{}{path}{}", self.host, self.query)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (status, page) = fetch(&self.host, &format!("GET {path}{}", self.query), &self.host, "");
        assert_eq!(status, 200, "{page}");
        page
    }
}

pub struct Browser {
    driver: String,
    session: String,
    _process: Ended,
}

impl Browser {
    pub fn start(world: &World) -> Self {
        // The driver picks a port that is free for IPv6, and exits if another test holds it for IPv4.
        let mut browser = (0..20).find_map(|_| Self::listening(world)).expect("chromedriver did not start");
        let flags = [
            "headless",
            "no-sandbox",
            "disable-gpu",
            "disable-background-networking",
            "disable-component-update",
            "hide-scrollbars",
        ];
        let flags = [&flags[..], &["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]].concat();
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn listening(world: &World) -> Option<Self> {
        let mut process = Ended(world.program("chromedriver").arg("--port=0").stderr(Stdio::null()).spawn().unwrap());
        let mut said = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port =
            said.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()))?;
        Some(Self { driver: format!("127.0.0.1:{port}"), session: "/session".to_owned(), _process: process })
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let (status, response) =
            fetch(&self.driver, &format!("POST {}{command}", self.session), &self.driver, &body.to_string());
        assert_eq!(status, 200, "{response}");
        serde_json::from_str::<Value>(response.split_once("\r\n\r\n").unwrap().1).unwrap()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn text(&self) -> String {
        self.value("document.body.textContent").as_str().unwrap().to_owned()
    }

    pub fn press(&self, key: char) {
        let actions = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
    }

    /// `scheme` is light or dark.
    pub fn look_like(&self, [width, height]: [u32; 2], scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": method, "params": parameters}))
    }

    /// Errors of scripts, and whatever was refused or could not be loaded.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        fetch(&self.driver, &format!("DELETE {}", self.session), &self.driver, "");
    }
}
