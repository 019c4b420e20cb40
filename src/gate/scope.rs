//! The gate for what a patch may touch and hold: commands can do what the tools would have refused.

use std::cell::LazyCell;
use std::collections::HashSet;

use async_trait::async_trait;

use super::{Gate, Rejection, Submission, Verdict};
use crate::error::Result;
use crate::output::list;
use crate::receipt::Evidence;
use crate::workspace::Workspace;

pub struct ScopeGate<'a>(pub &'a Workspace<'a>);

#[async_trait(?Send)]
impl Gate for ScopeGate<'_> {
    fn name(&self) -> &'static str {
        "scope"
    }

    async fn judge(&mut self, submission: &Submission, _: &mut Vec<String>) -> Result<Verdict> {
        let Workspace { secrets, store, .. } = self.0;
        let keys_in = |entry| store.text(entry).map(|text| Vec::from_iter(secrets.keys_in(&text).cloned()));
        let changes = &submission.own.changes;
        // A key that the project's files already held may move between them.
        let old_keys = LazyCell::new(|| {
            HashSet::<String>::from_iter(changes.values().flat_map(|change| keys_in(change.before).unwrap_or_default()))
        });
        let mut refused = Vec::new();
        for (path, change) in changes {
            let has_a_new_key = keys_in(change.after)?.iter().any(|key| !old_keys.contains(key));
            let leak = has_a_new_key.then_some("holds a secret of the user's");
            if let Some(reason) = self.0.refusal(path).or(leak) {
                refused.push((path, reason));
            }
        }
        if refused.is_empty() {
            return Ok(Verdict::Passed { detail: "only allowed paths changed".to_owned(), evidence: Evidence::None });
        }
        Ok(Verdict::Failed(Rejection {
            detail: list(refused.iter().map(|(path, reason)| format!("{path} {reason}"))),
            put_back: refused.into_iter().map(|(path, _)| path.clone()).collect(),
            ..Rejection::default()
        }))
    }
}
