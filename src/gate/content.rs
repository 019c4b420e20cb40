//! The gate for content that a patch has lost or broken, whether or not a check reads the file.

use async_trait::async_trait;

use super::{Gate, Rejection, Submission, Verdict};
use crate::card::Card;
use crate::content::{MAX_CHECKED_BYTES, find_encoding_damage, find_placeholder, find_syntax_error, is_reencoded};
use crate::error::Result;
use crate::output::pattern;
use crate::workspace::{Entry, Patch, Workspace};

/// So many damaged files are described. The next look finds any others.
const MAX_REPORTED_FILES: usize = 5;

pub struct ContentGate<'a> {
    pub card: &'a Card,
    pub workspace: &'a Workspace<'a>,
    /// What the user has said since the card.
    pub user_messages: String,
}

impl ContentGate<'_> {
    /// Rejects `patch` if it damages a file. The rejection's output says where each original can be read.
    pub fn inspect_patch(&self, patch: &Patch) -> Result<Option<Rejection>> {
        let mut problems = Vec::new();
        let mut originals = Vec::new();
        for (path, change) in &patch.changes {
            let Some(after) = self.read_file(change.after)? else { continue };
            let before = self.read_file(change.before)?;
            let Some(problem) = self.find_damage(path, before.as_deref(), &after) else { continue };
            let shown_path = self.workspace.folder.shown(path);
            problems.push(format!("{shown_path} {problem}"));
            if let Some(before) = before {
                originals.push(format!(
                    "The original {shown_path} is in {}",
                    self.workspace.save_output(&before)?.display()
                ));
            }
            if problems.len() == MAX_REPORTED_FILES {
                break;
            }
        }
        let detail = self.workspace.output_redactor().redact(&problems.join("; "));
        Ok((!problems.is_empty()).then(|| Rejection::with_output(detail, &originals.join("\n"))))
    }

    fn find_damage(&self, path: &str, before: Option<&[u8]>, after: &[u8]) -> Option<String> {
        let find_loss = |before| {
            let is_unasked_conversion = is_reencoded(before, after) && !self.mentions_encoding();
            find_encoding_damage(before, after)
                .or_else(|| {
                    is_unasked_conversion
                        .then(|| "is converted to UTF-8 or ASCII, which the task does not ask for".to_owned())
                })
                .or_else(|| find_placeholder(path, before, after))
        };
        before.and_then(find_loss).or_else(|| find_syntax_error(path, before, after))
    }

    fn mentions_encoding(&self) -> bool {
        let request = format!("{}\n{}", self.card.brief(), self.user_messages);
        pattern!(r"(?i-u)utf|unicode|ascii|encoding|charset|iconv").is_match(&request) || request.contains("编码")
    }

    /// `None` for a missing file, a link, or a file that is too large to check.
    fn read_file(&self, entry: Option<Entry>) -> Result<Option<Vec<u8>>> {
        let store = self.workspace.store;
        let entry =
            entry.filter(|entry| entry.mode.is_some() && store.get_size(entry.content) <= MAX_CHECKED_BYTES as u64);
        entry.map(|entry| store.read(entry.content)).transpose()
    }
}

#[async_trait(?Send)]
impl Gate for ContentGate<'_> {
    fn name(&self) -> &'static str {
        "content"
    }

    async fn judge(&mut self, submission: &Submission, _: &mut Vec<String>) -> Result<Verdict> {
        Ok(self.inspect_patch(&submission.own)?.map_or(Verdict::Idle, Verdict::Failed))
    }
}
