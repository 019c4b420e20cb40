use std::rc::Rc;

use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters};
use crate::error::Result;
use crate::model::ToolSpec;
use crate::tables::Tables;
use crate::workspace::Workspace;

pub struct Sql(pub Rc<Tables>);

#[async_trait(?Send)]
impl Tool for Sql {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "sql",
            description: "Run an SQLite SELECT on the tables.",
            parameters: parameters(&["query"], &[]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let query = arguments.text("query")?;
        if let Some(question) = self.0.doubt_about(query, false) {
            return Ok(Outcome::Question(question));
        }
        Ok(Outcome::Done(workspace.redactor.redact(&self.0.query(query, arguments.room).await?)))
    }
}
