//! What a tool call does, whichever agent made it.

use serde_json::Value;

use super::shell;
use crate::output::pattern;
use crate::transcript::ToolCall;

const SHELL_TOOLS: [&str; 9] = [
    "bash",
    "shell",
    "shell_command",
    "exec_command",
    "local_shell",
    "run_shell_command",
    "execute_bash",
    "terminal",
    "bash_command",
];
const WRITE_TOOLS: [&str; 9] = [
    "write",
    "edit",
    "multiedit",
    "notebookedit",
    "write_file",
    "edit_file",
    "replace",
    "str_replace_editor",
    "str_replace_based_edit_tool",
];
const POLL_TOOLS: [&str; 3] = ["write_stdin", "bashoutput", "taskoutput"];

#[derive(Default)]
pub struct Action {
    pub command: Option<String>,
    /// The paths that it plainly writes. A command may write others.
    pub writes: Vec<String>,
    /// It fetches the output of a command that was left running.
    pub is_poll: bool,
}

impl Action {
    pub fn of(call: &ToolCall) -> Self {
        let name = &*call.name.to_lowercase();
        let command = match name {
            "exec" => commands_in_script(&call.arguments),
            _ if SHELL_TOOLS.contains(&name) => argument(call, &["command", "cmd", "keystrokes"]),
            _ => None,
        };

        let mut writes = Vec::new();
        if WRITE_TOOLS.contains(&name) && !call.arguments.contains(r#""view""#) {
            writes.extend(edited_path(call).filter(|path| !path.contains("://")));
        }
        let calls_the_patcher = command.as_ref().is_some_and(|command| command.contains("apply_patch"));
        if name == "exec" || name == "apply_patch" || calls_the_patcher {
            writes.extend(patched_paths(&call.arguments));
        }
        writes.extend(command.iter().flat_map(|command| shell::written_by(command)));

        let is_poll = POLL_TOOLS.contains(&name) || name == "exec" && call.arguments.contains("write_stdin");
        Self { command, writes, is_poll }
    }

    pub fn is_more_than_a_look(&self) -> bool {
        !self.writes.is_empty() || self.command.as_deref().is_some_and(shell::is_more_than_a_look)
    }
}

/// The first of `keys` that the call has.
fn argument(call: &ToolCall, keys: &[&str]) -> Option<String> {
    let mut arguments = call.object()?;
    match keys.iter().find_map(|key| arguments.remove(*key))? {
        Value::String(text) => Some(text),
        Value::Array(words) => Some(script(&words)),
        _ => None,
    }
}

/// Codex wraps its calls in JavaScript.
fn commands_in_script(script: &str) -> Option<String> {
    let calls = pattern!(r#"\bcmd"?:\s*("(?:[^"\\]|\\.)*")"#).captures_iter(script);
    let commands: Vec<String> = calls.filter_map(|found| serde_json::from_str(&found[1]).ok()).collect();
    (!commands.is_empty()).then(|| commands.join("\n"))
}

fn edited_path(call: &ToolCall) -> Option<String> {
    // omp names the file at the start of its edit.
    let tagged = || Some(argument(call, &["input"])?.strip_prefix('[')?.split_once('#')?.0.to_owned());
    argument(call, &["path", "file_path", "filePath", "notebook_path"]).or_else(tagged)
}

/// From lines such as `*** Update File: a.py`, whose end may be escaped.
fn patched_paths(patch: &str) -> impl Iterator<Item = String> {
    let headers = patch.split("*** ").filter_map(|part| part.split_once(" File: "));
    headers.filter_map(|(_, rest)| Some(rest.split(['\n', '\\']).next()?.trim().to_owned()))
}

/// `["bash", "-lc", SCRIPT]`, or a program and its arguments.
fn script(words: &[Value]) -> String {
    let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
    if let [_, "-lc" | "-c", script] = words[..] { script.to_owned() } else { words.join(" ") }
}
