//! The server's tools. A lead rereads their list with every request, so each byte of it counts.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Server, brief};
use crate::card::{Card, Mode};
use crate::error::{Error, Result};
use crate::job::{Desk, Job, Terms};
use crate::lead::{Lead, redactor};
use crate::memory::{Draft, Layer, Memory};
use crate::output::list as listed;
use crate::route::{Choice, DEFAULT_ROUNDS, Talk};
use crate::workspace::Folder;

/// A name, a description, and arguments with their types. The first is required.
type Tool = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const TOOLS: [Tool; 7] = [
    (
        "delegate",
        "Have a task done. The worker sees only this.",
        &[("goal", "string"), ("acceptance_tests", "array"), ("files", "array"), ("constraints", "array")],
    ),
    ("wait", "Wait for a job, or go on with a message.", &[("id", "string"), ("message", "string")]),
    ("ask", "Get another vendor's opinion.", &[("question", "string")]),
    ("discuss", "Have vendors debate a costly decision.", &[("question", "string")]),
    ("verify", "Say if a job's result was right.", &[("id", "string"), ("ok", "boolean")]),
    ("undo", "Take a job back.", &[("id", "string")]),
    ("remember", "Leave other agents a note.", &[("text", "string"), ("file", "string")]),
];

/// The five rarer tools as one, for the leads that add a lot to each tool's bytes or to the server's.
const MORE: Tool = (
    "more",
    "tool is ask or discuss (question), verify (id, ok), undo (id) or remember (text).",
    &[("tool", "string"), ("question", "string"), ("id", "string"), ("ok", "boolean"), ("text", "string")],
);

pub fn list(lead: Option<Lead>) -> Value {
    let tool = |(name, description, arguments): Tool| {
        let schema = |kind: &str| {
            if kind == "array" { json!({"type": kind, "items": {"type": "string"}}) } else { json!({"type": kind}) }
        };
        let properties: Value = arguments.iter().map(|(name, kind)| (*name, schema(kind))).collect();
        json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties, "required": [arguments[0].0]}})
    };
    if matches!(lead, Some(Lead::Gemini | Lead::Dsh)) {
        [TOOLS[0], TOOLS[1], MORE].map(tool).into()
    } else {
        TOOLS.map(tool).into()
    }
}

pub fn exists(name: &str) -> bool {
    TOOLS.iter().chain([&MORE]).any(|tool| tool.0 == name)
}

pub fn unknown(name: &str) -> Error {
    Error::usage(format!("there is no tool `{name}`")).hint(crate::input::suggest(name, TOOLS.map(|tool| tool.0)))
}

struct Arguments(Map<String, Value>);

impl Arguments {
    fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).filter(|value| *value != "").unwrap_or_default();
        serde_json::from_value(value).map_err(|error| Error::usage(format!("`{name}` is wrong: {error}")))
    }

    fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::usage(format!("`{name}` is missing")).hint("Call again with it."))
    }
}

impl Server {
    pub(super) async fn call(&self, name: &str, arguments: &Value) -> Result<String> {
        let mut arguments = Arguments(arguments.as_object().cloned().unwrap_or_default());
        let desk = Desk::open(std::sync::Arc::new(|_| ()))?;
        let cwd: Option<std::path::PathBuf> = arguments.optional("cwd")?;
        let folder = cwd.as_deref().map_or_else(Folder::current, Folder::at)?;
        let choice = Choice { to: arguments.optional("to")?, ..Lead::relay(self.lead.get()) };
        let name = if name == MORE.0 { arguments.required("tool")? } else { name.to_owned() };

        let call = Call { server: self, desk, folder, choice, arguments };
        match name.as_str() {
            "delegate" => call.delegate().await,
            "wait" => call.wait().await,
            "ask" => call.ask().await,
            "discuss" => call.discuss().await,
            "verify" => call.verify(),
            "undo" => call.undo().await,
            "remember" => call.remember(),
            _ => Err(unknown(&name)),
        }
    }
}

struct Call<'a> {
    server: &'a Server,
    desk: Desk,
    folder: Folder,
    choice: Choice,
    arguments: Arguments,
}

impl Call<'_> {
    async fn delegate(mut self) -> Result<String> {
        self.choice.review = self.arguments.optional("review")?.unwrap_or_default();
        let card = match self.arguments.optional("card")? {
            Some(card) => card,
            None => Value::Object(std::mem::take(&mut self.arguments.0)),
        };
        let card = serde_json::from_value(card).map_err(|error| Error::usage(format!("that is no card: {error}")))?;
        self.start(card).await
    }

    async fn wait(mut self) -> Result<String> {
        let job = self.job()?;
        match self.arguments.optional::<String>("message")? {
            Some(message) if job.status.is_live() => self.desk.send(&job, &message)?,
            Some(message) => {
                let may_change_tests = self.arguments.optional("may_change_tests")? == Some(true);
                let amend = |job: &mut Job| job.card.may_change_tests |= may_change_tests;
                self.desk.reopen(&job.id, Some(message), false, amend).await?.detach()?;
            }
            None => {}
        }
        self.report(&job.id).await
    }

    async fn ask(self) -> Result<String> {
        let caller = self.choice.lead.clone();
        self.talk(Talk::Ask { caller }).await
    }

    async fn discuss(mut self) -> Result<String> {
        let with = self.arguments.optional("with")?.unwrap_or_default();
        self.talk(Talk::Discuss { with, rounds: DEFAULT_ROUNDS }).await
    }

    fn verify(mut self) -> Result<String> {
        let job = self.job()?;
        let is_right = self.arguments.required("ok")?;
        let reason: Option<String> = self.arguments.optional("reason")?;
        self.desk.verify(&job.id, is_right, reason.as_deref())?;
        Ok("Recorded.".to_owned())
    }

    async fn undo(mut self) -> Result<String> {
        let id = self.job()?.id;
        let job = self.desk.undo(&id, false).await?;
        Ok(format!("Undid {}.", listed(job.files())))
    }

    fn remember(mut self) -> Result<String> {
        let text: String = self.arguments.required("text")?;
        let file: Option<String> = self.arguments.optional("file")?;
        let layer = if self.arguments.optional("personal")? == Some(true) { Layer::Personal } else { Layer::Project };
        let author = self.server.lead.get().map_or("an agent", Lead::name);
        let draft = Draft { text: &text, layer, author, source: "a conversation", file: file.as_deref() };
        let note = Memory::of(&self.desk.home, &self.folder).add(&draft, &redactor(&self.desk, &self.folder)?)?;
        Ok(format!("Noted as {}.", note.id))
    }

    fn job(&mut self) -> Result<Job> {
        self.desk.find(&self.arguments.required::<String>("id")?)
    }

    async fn talk(mut self, talk: Talk) -> Result<String> {
        let question: String = self.arguments.required("question")?;
        self.choice.talk = Some(talk);
        self.start(Card { mode: Some(Mode::Read), ..Card::from_goal(&question) }).await
    }

    /// The job has a process of its own, so that it outlives both the call and the lead.
    async fn start(&self, card: Card) -> Result<String> {
        let terms = Terms { choice: self.choice.clone(), ..Terms::default() };
        let job = self.desk.submit(self.folder.clone(), card, Vec::new(), terms).await?.detach()?;
        self.report(&job.id).await
    }

    async fn report(&self, id: &str) -> Result<String> {
        let job = self.desk.wait(id, self.server.patience).await?;
        let is_easy = job.card.difficulty.is_some_and(|given| given <= 1);
        let is_small = job.files().len() == 1 && changed_lines(&self.desk.diff(&job).unwrap_or_default()) <= 4;
        Ok(brief::of(&self.desk.receipt(&job)?, is_easy || is_small))
    }
}

/// In the diff of one file.
fn changed_lines(diff: &[u8]) -> usize {
    let hunks = diff.split(|byte| *byte == b'\n').skip_while(|line| !line.starts_with(b"@@"));
    hunks.filter(|line| matches!(line, [b'+' | b'-', ..])).count()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_changed_line_counts_whatever_it_starts_with() {
        assert_eq!(super::changed_lines(b"--- a/x.md\n+++ b/x.md\n@@ -1,2 +1,2 @@\n a\n-- item\n+\n"), 2);
    }
}
