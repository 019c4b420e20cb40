//! A model server on loopback that plays a script, in whichever API each request speaks.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::dialects;

pub enum Turn {
    Say(String),
    /// Names, and arguments as text.
    Calls(Vec<(String, String)>),
    /// A status, extra header lines and a body.
    Raw(u16, String, String),
    /// Takes the request and never answers.
    Hang,
    /// The start of a body, and then the connection breaks.
    Cut(String),
    /// Decides when the request arrives.
    Later(Box<dyn FnOnce(&Request) -> Turn + Send>),
}

pub fn say(text: &str) -> Turn {
    Turn::Say(text.to_owned())
}

pub fn answer(json: Value) -> Turn {
    Turn::Say(json.to_string())
}

pub fn call(name: &str, arguments: Value) -> Turn {
    Turn::Calls(vec![(name.to_owned(), arguments.to_string())])
}

pub fn bash(command: &str) -> Turn {
    call("bash", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Turn {
    call("write", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit", json!({"path": path, "old": old, "new": new}))
}

pub fn sql(query: &str) -> Turn {
    call("sql", json!({"query": query}))
}

pub fn http(status: u16, body: &str) -> Turn {
    Turn::Raw(status, String::new(), body.to_owned())
}

/// Does something outside the job, then plays `turn`.
pub fn meanwhile(act: impl FnOnce() + Send + 'static, turn: Turn) -> Turn {
    Turn::Later(Box::new(|_| {
        act();
        turn
    }))
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub headers: String,
    pub text: String,
    pub body: Value,
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The names of the tools on offer, in OpenAI chat.
    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    /// The content of the last message, in OpenAI chat.
    pub fn last(&self) -> &str {
        self.body["messages"].as_array().and_then(|messages| messages.last()?["content"].as_str()).unwrap_or_default()
    }
}

type Policy = Box<dyn FnMut(&Request) -> Turn + Send>;

#[derive(Default)]
struct State {
    script: VecDeque<Turn>,
    policy: Option<Policy>,
    requests: Vec<Request>,
    headers: String,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        server
    }

    pub fn play(&self, turns: impl IntoIterator<Item = Turn>) {
        self.state.lock().unwrap().script.extend(turns);
    }

    /// Decides every turn that the script does not have.
    pub fn answer(&self, policy: impl FnMut(&Request) -> Turn + Send + 'static) {
        self.state.lock().unwrap().policy = Some(Box::new(policy));
    }

    /// Header lines for every reply from now on, in place of earlier ones.
    pub fn add_headers(&self, lines: &str) {
        self.state.lock().unwrap().headers = lines.to_owned();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let request = read_request(&mut reader)?;
        // An agent that is logged in asks for its account's models and settings.
        if ["get ", "head "].iter().any(|method| request.headers.starts_with(method))
            && !request.path.starts_with("/api/tags")
            && !request.path.starts_with("/web/")
            && !request.path.contains("/resolve/")
        {
            stream.write_all(b"HTTP/1.1 404 X\r\ncontent-length: 0\r\n\r\n").ok()?;
            continue;
        }
        let (mut turn, number) = {
            let mut state = state.lock().unwrap();
            state.requests.push(request.clone());
            let turn = state.script.pop_front().or_else(|| Some(state.policy.as_mut()?(&request)));
            (turn.unwrap_or_else(|| http(400, "the script has run out")), state.requests.len())
        };
        let (status, headers, body) = loop {
            match turn {
                Turn::Later(decide) => turn = decide(&request),
                Turn::Hang => return reader.read(&mut [0]).ok().map(drop),
                Turn::Cut(start) => {
                    return write!(stream, "HTTP/1.1 200 X\r\ncontent-length: 99999\r\n\r\n{start}").ok();
                }
                Turn::Raw(status, headers, body) => break (status, headers, body),
                Turn::Say(text) => break dialects::reply(&request.path, number, &text, &[]),
                Turn::Calls(calls) => break dialects::reply(&request.path, number, "", &calls),
            }
        };
        let headers = headers + &state.lock().unwrap().headers;
        stream
            .write_all(
                format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len()).as_bytes(),
            )
            .ok()?;
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let head: Vec<_> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (path, headers) = (head.first()?.split(' ').nth(1)?.to_owned(), head.join("\n").to_lowercase());
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let mut text = String::new();
    reader.take(length).read_to_string(&mut text).ok()?;
    Some(Request { path, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
}
