//! Cards that a scripted model can do in any order, and the machines to do them on.

use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::server::Request;
use super::*;

/// What each scripted reply costs.
pub const CALL_USD: f64 = 0.00024;

/// The model runs the command that the goal is.
pub fn card(command: &str, check: &str) -> Value {
    json!({"goal": command, "acceptance_tests": [check]})
}

pub fn with(mut card: Value, more: Value) -> Value {
    card.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    card
}

/// Each makes a file of its own.
pub fn files(count: usize) -> Vec<Value> {
    (0..count).map(|number| card(&format!("touch f{number}"), &format!("test -f f{number}"))).collect()
}

/// It runs the goal, and again whenever it hears that the folder has changed.
fn obey(request: &Request) -> Turn {
    let messages = request.body["messages"].as_array().unwrap();
    let has_run = messages
        .iter()
        .any(|message| message["role"] == "tool" && !message["content"].as_str().unwrap().starts_with("Interrupted"));
    let is_told_again = messages.last().unwrap()["role"] == "user" && request.last() != "Go on with the task.";
    let goal = messages[1]["content"].as_str().unwrap().lines().next().unwrap();
    if has_run && !is_told_again { say("Done.") } else { bash(goal) }
}

/// A process that ends with the test.
pub struct Ended(pub Child);

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Farm {
    pub address: String,
    #[cfg(feature = "temporal")]
    pub workers: Vec<Ended>,
    #[cfg(feature = "temporal")]
    worker_commands: [std::process::Command; 2],
    _server: Ended,
}

#[cfg(feature = "temporal")]
impl Farm {
    /// Kills the workers that are running, if any, and starts two new ones.
    pub fn restart_workers(&mut self) {
        self.workers.clear();
        self.workers.extend(self.worker_commands.iter_mut().map(|command| Ended(command.spawn().unwrap())));
    }
}

pub struct Shop {
    pub farm: Option<Farm>,
    pub world: World,
}

impl std::ops::Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

pub fn statuses(ran: &Ran) -> Vec<&str> {
    let receipts = ran.json.as_array().unwrap_or_else(|| panic!("{}", ran.stderr));
    receipts.iter().map(|receipt| receipt["status"].as_str().unwrap()).collect()
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Shop {
    pub fn here(files: &[(&str, &str)]) -> Self {
        let shop = Self { world: World::new(files), farm: None };
        shop.configure("");
        shop.server.answer(obey);
        shop
    }

    /// A real server, and two workers with homes of their own. Only they have the model's key.
    #[cfg(feature = "temporal")]
    pub fn with_temporal(files: &[(&str, &str)]) -> Self {
        let (mut shop, port) = (Self::here(files), free_port().to_string());
        shop.configure("[limits]\nlease = '5s'");
        let quietly = |command: &mut std::process::Command| {
            Ended(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        };
        let server = quietly(shop.program("temporal").args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &port,
        ]));
        let address = format!("127.0.0.1:{port}");
        wait_until("Temporal is up", || {
            shop.shell(&format!("temporal operator namespace describe -n default --address {address}"))
                .output()
                .unwrap()
                .status
                .success()
        });
        shop.sh("git init -q --bare ../remote.git; git remote add farm ../remote.git; for home in one two; do mkdir ../$home; cp ../data/config.toml ../$home; done");
        let worker_commands = ["one", "two"].map(|name| {
            let (home, mut command) =
                (shop.top.join(name), shop.command(&["q", "work", "--temporal", &address, "-j", "2"]));
            command.env("HOME", &home).env("PIECEWORK_HOME", &home).current_dir(&home);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            command
        });
        shop.farm.insert(Farm { workers: Vec::new(), worker_commands, address, _server: server }).restart_workers();
        shop.world.env.remove("LAB_KEY");
        shop
    }

    /// With one worker, so that no ladder comes into it.
    pub fn configure(&self, extra: &str) {
        self.world.configure(&format!("{extra}\n[team]\nworkers = ['lab:small']"));
    }

    /// Returns when each request came.
    pub fn answer_after(&self, delay: Duration) -> Arc<Mutex<Vec<Instant>>> {
        let arrivals = Arc::new(Mutex::new(Vec::new()));
        let noted = arrivals.clone();
        self.server.answer(move |request| {
            noted.lock().unwrap().push(Instant::now());
            meanwhile(move || std::thread::sleep(delay), obey(request))
        });
        arrivals
    }

    /// No first reply comes before so many jobs have begun, so all have the same base.
    pub fn start_together(&self, jobs: usize) {
        let barrier = Arc::new(std::sync::Barrier::new(jobs));
        let wait = |barrier: Arc<std::sync::Barrier>| {
            Turn::Later(Box::new(move |request| {
                barrier.wait();
                obey(request)
            }))
        };
        self.server.play(std::iter::repeat_n(barrier, jobs).map(wait));
    }

    pub fn start_batch(&self, cards: &[Value], flags: &[&str]) -> Child {
        self.put("../cards.jsonl", cards.iter().map(|card| card.to_string() + "\n").collect::<String>());
        let remote = self.farm.iter().flat_map(|farm| ["--temporal", &farm.address, "--remote", "farm"]);
        self.command(&["batch", "../cards.jsonl", "--json"])
            .args(flags)
            .args(remote)
            .stdin(Stdio::null())
            .spawn()
            .unwrap()
    }

    pub fn batch(&self, cards: &[Value], flags: &[&str]) -> Ran {
        finish(self.start_batch(cards, flags))
    }
}
