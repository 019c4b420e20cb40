//! A user's machine in miniature: a home, a project and a scripted model, with nothing of the real one.

pub mod agents;
pub mod batch;
mod cast;
pub mod dialects;
mod history;
pub mod logs;
pub mod mcp;
pub mod page;
pub mod samples;
pub mod server;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::server::{Server, Turn, answer, bash, call, edit, http, meanwhile, say, sql, write};

pub const KEY: &str = "made-up-key-0123456789";
pub const BUGGY: &str = "def add(a, b):\n    return a - b\n";
pub const FIXED: &str = "def add(a, b):\n    return a + b\n";
pub const TEST: &str = "import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        \
    self.assertEqual(add(2, 3), 5)\n\n    def test_zero(self):\n        self.assertEqual(add(2, 0), 2)\n";
pub const CHECK: &str = "python3 -m unittest test_calc";
pub const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];

pub fn fix() -> Turn {
    edit("calc.py", "a - b", "a + b")
}

pub fn complete() -> Turn {
    say(r#"{"verdict": "complete", "reason": "It is all there."}"#)
}

pub fn no_findings() -> Turn {
    say(r#"{"findings": []}"#)
}

/// Where `scripts/test` installs the programs that tests run.
pub fn tools() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools")
}

pub struct World {
    pub top: PathBuf,
    pub project: PathBuf,
    /// piecework's config and data.
    pub data: PathBuf,
    pub server: Server,
    pub env: BTreeMap<String, String>,
    _temporary: tempfile::TempDir,
}

/// What one run of piecework printed.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

impl World {
    /// A folder with these files, which is no repository.
    pub fn bare(files: &[(&str, &str)]) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        let [project, data, home] = ["project", "data", "home"].map(|name| top.join(name));
        [&project, &data, &home].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let (server, rust) = (Server::start(), Path::new(env!("CARGO")).parent().unwrap());
        let env = [
            ("HOME", home.display().to_string()),
            ("PIECEWORK_HOME", data.display().to_string()),
            ("PATH", format!("{}:{}:/usr/bin:/bin", tools().join("bin").display(), rust.display())),
            ("OLLAMA_HOST", server.url.clone()),
            ("LAB_KEY", KEY.to_owned()),
            ("LANG", "C.UTF-8".to_owned()),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value)).into();
        let world = Self { top, project, data, server, env, _temporary: temporary };
        files.iter().for_each(|(path, text)| world.put(path, text));
        world.configure("");
        world
    }

    /// A repository with these files committed.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let world = Self::bare(files);
        world.sh("git init -q -b main && git add -A && git commit -q --allow-empty -m start");
        world
    }

    /// A function that subtracts where it should add, its tests, and any further files.
    pub fn calc(more: &[(&str, &str)]) -> Self {
        Self::new(&[&[("calc.py", BUGGY), ("test_calc.py", TEST)], more].concat())
    }

    /// Writes the config: `extra`, the source `lab` with two priced models, and a team unless `extra` has one.
    pub fn configure(&self, extra: &str) {
        let team = if extra.contains("[team]") { "" } else { "[team]\nworkers = ['lab:small', 'lab:big']" };
        let lab = format!(
            "[sources.lab]\nkind = 'openai-chat'\nbase_url = 'URL/v1'\nkey_env = 'LAB_KEY'\n\
             [models.'lab:small']\nprice = {{ input = 1, cached = 0.1, output = 2 }}\n\
             [models.'lab:big']\nprice = {{ input = 10, cached = 1, output = 20 }}\n{team}\n"
        );
        let config = format!("{extra}\n{lab}")
            .replace("'URL", &format!("'{}", self.server.url))
            .replace("PROJECT", self.project.to_str().unwrap());
        std::fs::write(self.data.join("config.toml"), config).unwrap();
    }

    pub fn in_sandbox(self, sandbox: &str) -> Self {
        self.configure(&format!("sandbox = '{sandbox}'"));
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Lets installers and downloads reach the network the way that this machine does.
    pub fn go_online(&mut self) {
        let is_about_access = |name: &str| {
            ["SSL_CERT", "CA_BUNDLE", "CA_CERTS", "PIP_CERT", "_PROXY", "HF_ENDPOINT"]
                .iter()
                .any(|part| name.contains(part))
        };
        self.env.extend(std::env::vars().filter(|(name, _)| is_about_access(name)));
    }

    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.project.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A shell command as the user, ready to run.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("/bin/sh");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "U").env(format!("GIT_{role}_EMAIL"), "u@example.com");
        }
        command.args(["-ec", script]);
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::from(self.shell(script).output().unwrap()).exits(0).stdout
    }

    /// Plays `turn` once the user has run `script`, in the middle of the job.
    pub fn user_runs(&self, script: &str, turn: Turn) -> Turn {
        let mut command = self.shell(script);
        meanwhile(move || assert!(command.status().unwrap().success()), turn)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let has_a_team =
            std::fs::read_to_string(self.data.join("config.toml")).is_ok_and(|text| text.contains("[team]"));
        let own = agents::AGENTS.iter().find(|agent| Path::new("/usr/bin").join(agent.name()).exists());
        assert!(has_a_team || own.is_none(), "this test would find your own {own:?} in /usr/bin");
        let mut command = self.program(env!("CARGO_BIN_EXE_piecework"));
        command.args(arguments);
        command
    }

    pub fn piecework(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// With `input` on stdin.
    pub fn piped(&self, arguments: &[&str], input: impl ToString) -> Ran {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
        finish(child)
    }

    /// Runs a job with these flags, against this script.
    pub fn run(&self, flags: &[&str], turns: impl IntoIterator<Item = Turn>) -> Ran {
        finish(self.start(flags, turns))
    }

    pub fn start(&self, flags: &[&str], turns: impl IntoIterator<Item = Turn>) -> Child {
        self.server.play(turns);
        self.command(&[&["run", "Make add right", "--json"], flags].concat()).spawn().unwrap()
    }

    /// Runs a job with the usual check.
    pub fn checked(&self, turns: impl IntoIterator<Item = Turn>) -> Ran {
        self.run(&["--check", CHECK], turns)
    }

    /// Runs a card against this script.
    pub fn card(&self, card: Value, turns: impl IntoIterator<Item = Turn>) -> Ran {
        self.server.play(turns);
        self.piped(&["run", "-", "--json"], card)
    }

    pub fn resume(&self, flags: &[&str], turns: impl IntoIterator<Item = Turn>) -> Ran {
        self.server.play(turns);
        self.piecework(&[&["resume", "last", "--json"], flags].concat())
    }

    /// What the model was last told in request number `index`, counted from 0.
    pub fn told(&self, index: usize) -> String {
        self.server.requests()[index].last().to_owned()
    }

    /// The model that each request was for.
    pub fn models(&self) -> Vec<String> {
        self.server.requests().iter().map(|request| request.model().to_owned()).collect()
    }

    /// The checks that the last job ran, as "command on tree".
    pub fn checks_run(&self) -> Vec<String> {
        let shown = self.piecework(&["show", "last", "--json", "--full"]).json;
        let checks = shown["steps"].as_array().unwrap().iter().filter(|step| step["type"] == "check");
        checks
            .map(|step| format!("{} on {}", step["command"].as_str().unwrap(), step["on"].as_str().unwrap()))
            .collect()
    }
}

pub fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_mins(1), "never saw that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code().unwrap_or(-1),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn is(self, status: &str) -> Self {
        assert_eq!(self.json["status"], status, "\n{}\n{}", self.stdout, self.stderr);
        let codes =
            [("done", 0), ("failed", 1), ("needs_user", 3), ("over_limit", 4), ("error", 5), ("cancelled", 130)];
        self.exits(codes.iter().find(|(name, _)| *name == status).unwrap().1)
    }

    /// Done, with this grade.
    #[track_caller]
    pub fn graded(self, evidence: &str) -> Self {
        assert_eq!(self.json["evidence"], evidence, "\n{}\n{}", self.stdout, self.stderr);
        self.is("done")
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&format!("{}{}", self.stdout, self.stderr), part);
        self
    }

    pub fn id(&self) -> &str {
        self.json["id"].as_str().unwrap()
    }

    pub fn workers(&self) -> Vec<&str> {
        self.json["attempts"].as_array().unwrap().iter().map(|attempt| attempt["worker"].as_str().unwrap()).collect()
    }
}
