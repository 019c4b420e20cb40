use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters};
use crate::error::Result;
use crate::model::ToolSpec;
use crate::workspace::Workspace;

pub struct AskUser;

#[async_trait(?Send)]
impl Tool for AskUser {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "ask_user",
            description: "Stop and ask, only for a decision that is the user's and that the project does not answer.",
            parameters: parameters(&["question"], &[]),
        }
    }

    async fn run(&self, arguments: Arguments, _: &Workspace<'_>) -> Result<Outcome> {
        Ok(Outcome::Question(arguments.text("question")?.to_owned()))
    }
}
