use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::output::shorten;
use crate::sandbox::Exit;
use crate::tables::Tables;
use crate::workspace::Workspace;

const LIMIT: Duration = Duration::from_mins(1);
/// Takes the code's file and the database. 8 GiB of address space ends a runaway before the machine swaps.
const START: &str = "import runpy, sqlite3, sys, pathlib, resource, contextlib
with contextlib.suppress(ValueError, OSError): resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
db = sqlite3.connect(pathlib.Path(sys.argv[2]).as_uri() + '?immutable=1', uri=True)
runpy.run_path(sys.argv[1], {'db': db}, '__main__')";

/// With the only files that its code can see.
pub struct Python(pub Rc<Tables>, pub Vec<String>);

#[async_trait(?Send)]
impl Tool for Python {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "python",
            description: "Run Python, for what SQL cannot do, and print the result. `db` is an sqlite3 connection to the tables.",
            parameters: parameters(&["code"], &[]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let code = arguments.text("code")?;
        if let Some(question) = self.0.doubt_about(code, true) {
            return Ok(Outcome::Question(question));
        }
        let mut file = tempfile::Builder::new().suffix(".py").tempfile_in(workspace.shelf())?;
        file.write_all(code.as_bytes())?;
        let script = file.path().to_string_lossy();
        let database = self.0.database();
        let command =
            shlex::try_join(["python3", "-c", START, &script, &database.to_string_lossy()]).map_err(Error::fault)?;
        let output = workspace.run_aside(&command, &self.1, LIMIT).await?;

        // The traceback starts in our own lines.
        let own = output.text.find(&format!("  File \"{script}\"")).filter(|_| !output.succeeded()).unwrap_or_default();
        let text = shorten(output.text[own..].replace(&*script, "code").trim_end(), arguments.room).into_owned();
        Ok(match output.exit {
            Exit::Code(0) if text.is_empty() => Outcome::Failed("It printed nothing. Print the result.".to_owned()),
            Exit::Code(0) => Outcome::Done(text),
            Exit::Code(127) => Outcome::Failed("This machine has no python3. Use sql.".to_owned()),
            exit => Outcome::Failed(format!("It failed: {exit}\n{text}")),
        })
    }
}
