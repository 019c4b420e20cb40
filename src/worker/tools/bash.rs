use std::time::Duration;

use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::output::pattern;
use crate::sandbox::Exit;
use crate::workspace::Workspace;

const DEFAULT_SECONDS: u64 = 300;
const MOST_SECONDS: u64 = 3600;
const MOST_SHOWN: usize = 10_000;
/// Linux takes no longer argument.
const MOST_COMMAND_BYTES: usize = 120 << 10;

pub struct Bash;

#[async_trait(?Send)]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "bash",
            description: "Run a command in a new shell. Background processes end with it. timeout is in seconds (300).",
            parameters: parameters(&["command"], &[("timeout", "integer")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let command = arguments.text("command")?;
        if command.len() > MOST_COMMAND_BYTES {
            return Err(Error::usage("The command is too long. Put it in a file with write, and run that."));
        }
        if command.contains('\0') {
            return Err(Error::usage("Nothing ran, since a command cannot hold a NUL. Write it as an escape."));
        }
        if discards_work(command) && !workspace.folder.uncommitted()?.is_empty() {
            return Err(Error::usage(
                "Nothing ran: that git command would discard the user's uncommitted work along with yours. \
                 Take your own changes back with edit.",
            ));
        }
        let seconds = arguments.optional("timeout")?.unwrap_or(DEFAULT_SECONDS).clamp(1, MOST_SECONDS);
        let output = workspace.run_for_worker(command, Duration::from_secs(seconds)).await?;
        let text = workspace.shorten_output(&output.text, MOST_SHOWN.min(arguments.room))?;
        Ok(match output.exit {
            Exit::Code(0) if text.is_empty() => Outcome::Done("[No output.]".to_owned()),
            Exit::Code(0) => Outcome::Done(text),
            Exit::Code(code) => Outcome::Failed(format!("Exit code {code}\n{text}")),
            exit => Outcome::Failed(format!("The command {exit}. Run less at once, or raise timeout.\n{text}")),
        })
    }
}

fn discards_work(command: &str) -> bool {
    command.contains("git")
        && pattern!(r"(?-u)\bgit( +(-[Cc] +|-)[!-~]+)* +(checkout|restore|reset|clean|stash)\b").is_match(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_seen_behind_git_s_own_options() {
        let commands =
            ["git stash", "git -C . checkout a", "git --no-pager -c a=b reset --hard", "git -C . diff reset"];
        assert_eq!(commands.map(discards_work), [true, true, true, false]);
    }
}
