//! One of the user's actions as a tool. The ledger hears of a call before it starts, so none is made twice.

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::{Arguments, Outcome, Tool};
use crate::config::Action;
use crate::error::{Error, Result};
use crate::ledger::Meter;
use crate::model::ToolSpec;
use crate::output::shorten;
use crate::receipt::{Deed, DeedState};
use crate::worker::perform;
use crate::workspace::Workspace;

const MOST_SHOWN: usize = 4000;
const MOST_ARGUMENT_BYTES: usize = 100_000;

/// Where the actions of one attempt at one card are recorded.
#[derive(Clone, Copy)]
pub struct Deeds<'a> {
    pub meter: Meter<'a>,
    pub card: usize,
}

pub struct ActionTool<'a> {
    name: &'a str,
    action: &'a Action,
    deeds: Deeds<'a>,
}

impl<'a> Deeds<'a> {
    pub fn tool(self, (name, action): (&'a String, &'a Action)) -> ActionTool<'a> {
        ActionTool { name, action, deeds: self }
    }

    pub fn of_this_card(&self) -> Result<Vec<Deed>> {
        Ok(self.meter.ledger.deeds(self.meter.job)?.into_iter().filter(|deed| deed.card == self.card).collect())
    }
}

#[async_trait(?Send)]
impl Tool for ActionTool<'_> {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec { name: self.name, description: &self.action.description, parameters: self.action.parameters() }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let Meter { ledger, job, attempt, .. } = self.deeds.meter;
        let mut deed = self.deed(&arguments.values)?;
        if workspace.redactor.redact(&deed.call()) != deed.call() {
            return Err(Error::usage("Nothing ran, since an argument holds a secret. Leave it out."));
        }

        let mut earlier = ledger.deeds(job)?;
        earlier.retain(|other| other.name == self.name && other.has_started());
        if let Some(same) = earlier.iter().rfind(|other| other.card == deed.card && other.arguments == deed.arguments) {
            let output = &same.output;
            if same.state == DeedState::Succeeded {
                let told = format!("This has already run, so it was not run again. Its result was:\n{output}");
                return Ok(Outcome::Done(told));
            }
            if same.attempt == attempt {
                let told = format!("This was already tried, and is not run again. Say that it failed:\n{output}");
                return Ok(Outcome::Failed(told));
            }
        }

        let why = match earlier.iter().rfind(|other| may_repeat(&deed, other)) {
            Some(before) => format!(" Earlier, {}.", before.describe()),
            None if self.action.approve => String::new(),
            None => return self.perform(deed, workspace).await,
        };
        ledger.save_deed(job, &mut deed)?;
        Ok(Outcome::Question(format!("May this run? {}{why}", deed.call())))
    }
}

/// A model that tries again words its arguments anew, so other arguments may still mean the same.
fn may_repeat(deed: &Deed, earlier: &Deed) -> bool {
    gist(&earlier.arguments) == gist(&deed.arguments)
        || earlier.card == deed.card && (earlier.attempt < deed.attempt || earlier.state == DeedState::Started)
}

/// Arguments without what a model changes in rewording them: case, spaces, a last mark, or 5 for 5.0.
fn gist(arguments: &Value) -> Vec<String> {
    let text = |value: &Value| match (value.as_f64(), value.as_str()) {
        (Some(number), _) => number.to_string(),
        (_, Some(text)) => text.to_lowercase(),
        _ => value.to_string(),
    };
    let values = arguments.as_object().into_iter().flat_map(Map::values);
    values.map(|value| text(value).trim().trim_end_matches(['.', '!', '。']).split_whitespace().collect()).collect()
}

impl ActionTool<'_> {
    /// What the model asks for, if its arguments will do.
    fn deed(&self, given: &Map<String, Value>) -> Result<Deed> {
        crate::schema::check(&self.action.parameters(), &given.clone().into())
            .map_err(|problem| Error::usage(format!("Nothing ran, since the arguments do not fit: {problem}")))?;
        let values = self.action.complete(given);
        self.check_values(&values)?;
        Ok(Deed {
            number: 0,
            card: self.deeds.card,
            attempt: self.deeds.meter.attempt,
            name: self.name.to_owned(),
            arguments: values.into(),
            state: DeedState::Asked,
            output: String::new(),
        })
    }

    /// A value must not turn into an option of the program, or a step up in the address.
    fn check_values(&self, values: &Map<String, Value>) -> Result<()> {
        let words = self.action.command.iter().flatten().take_while(|word| *word != "--");
        for (name, text) in values.iter().filter_map(|(name, value)| Some((name, value.as_str()?))) {
            let place = format!("{{{name}}}");
            let problem = if text.starts_with('-') && words.clone().any(|word| word.starts_with(&place)) {
                "starts with `-`, which the program would take for an option"
            } else if [".", ".."].contains(&text) && self.action.url.as_ref().is_some_and(|url| url.contains(&place)) {
                "would lead to another address"
            } else if text.len() > MOST_ARGUMENT_BYTES || text.contains('\0') {
                "is over 100 kB, or holds a NUL"
            } else {
                continue;
            };
            return Err(Error::usage(format!("Nothing ran, since `{name}` {problem}.")));
        }
        Ok(())
    }

    pub async fn perform(&self, mut asked: Deed, workspace: &Workspace<'_>) -> Result<Outcome> {
        let Meter { ledger, job, attempt, .. } = self.deeds.meter;
        let mut deed = Deed { state: DeedState::Started, attempt, ..asked.clone() };
        ledger.save_deed(job, &mut deed)?;

        let values = deed.arguments.as_object().cloned().unwrap_or_default();
        let dir = workspace.folder.path().join(&workspace.folder.dir);
        let (state, output) = match perform(self.action, values, &dir).await {
            Ok(ending) => ending,
            Err(error) => {
                // Nothing has happened, so an approval still stands.
                if asked.state == DeedState::Approved {
                    ledger.save_deed(job, &mut asked)?;
                } else {
                    ledger.drop_deed(&deed)?;
                }
                let hint = format!("Put that right, and `piecework resume {job}` goes on.");
                return Err(Error::fault(format!("the action `{}` could not start: {error}", self.name)).hint(hint));
            }
        };

        deed.state = state;
        deed.output = shorten(&workspace.output_redactor().redact(output.trim()), MOST_SHOWN).into_owned();
        ledger.save_deed(job, &mut deed)?;
        Ok(if state == DeedState::Succeeded { Outcome::Done(deed.output) } else { Outcome::Failed(deed.output) })
    }
}
