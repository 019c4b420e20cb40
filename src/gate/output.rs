//! The gate that holds a result to the card's `output_schema`.

use async_trait::async_trait;

use super::{Gate, Rejection, Submission, Verdict};
use crate::card::Card;
use crate::error::Result;
use crate::receipt::Evidence;
use crate::workspace::{Patch, Workspace};

pub struct OutputGate<'a>(pub &'a Card, pub &'a Workspace<'a>);

/// What a schema is about.
#[derive(PartialEq)]
pub enum Output {
    Answer,
    Files(Vec<String>),
    /// Whatever the changed code puts out, which only a command can see.
    OfCode,
}

impl Output {
    pub fn of(card: &Card, patch: &Patch, workspace: &Workspace) -> Self {
        let is_json = |path: &&String| path.to_lowercase().ends_with(".json") && patch.changes[*path].after.is_some();
        let is_named =
            |path: &&String| card.named_paths().any(|word| workspace.folder.relative(word).as_ref() == Some(path));
        let written: Vec<_> = patch.changes.keys().filter(is_json).collect();
        let is_all_json = written.len() == patch.changes.len();
        if card.is_for_code() && !is_all_json {
            return Self::OfCode;
        }
        let mut files: Vec<_> = written.iter().copied().filter(is_named).collect();
        if files.is_empty() && is_all_json {
            files = written;
        }
        if files.is_empty() { Self::Answer } else { Self::Files(files.into_iter().cloned().collect()) }
    }
}

#[async_trait(?Send)]
impl Gate for OutputGate<'_> {
    fn name(&self) -> &'static str {
        "schema"
    }

    async fn judge(&mut self, submission: &Submission, notes: &mut Vec<String>) -> Result<Verdict> {
        let Self(card, workspace) = *self;
        let Some(schema) = &card.output_schema else { return Ok(Verdict::Idle) };
        let texts = match Output::of(card, &submission.own, workspace) {
            Output::Answer => vec![("the answer".to_owned(), submission.summary.clone())],
            Output::Files(paths) => {
                let text = |path: &str| workspace.text_with(&submission.patch, path).unwrap_or_default();
                paths.iter().map(|path| (path.clone(), text(path))).collect()
            }
            Output::OfCode => {
                notes.push("The result is code, so only its checks can hold it to the output schema.".to_owned());
                return Ok(Verdict::Idle);
            }
        };
        for (name, text) in &texts {
            let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"));
            if let Err(problem) = value.and_then(|value| crate::schema::check(schema, &value)) {
                if !submission.own.is_empty() && card.kind.is_none() {
                    notes.push(
                        "If the output schema is about what the code puts out, give the card `\"kind\": \"code\"`."
                            .to_owned(),
                    );
                }
                let detail = format!("{name} does not fit the output schema: {problem}");
                return Ok(Verdict::Failed(Rejection::new(detail)));
            }
        }
        let detail = format!("the output schema fits {}", crate::output::list(texts.iter().map(|(name, _)| name)));
        Ok(Verdict::Passed { detail, evidence: Evidence::None })
    }
}
