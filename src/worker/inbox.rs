//! How a worker is watched and steered in the middle of its work.

use async_trait::async_trait;

use crate::error::Result;
use crate::receipt::Severity;
use crate::transcript::Event;

/// The defaults are those of a worker that nobody watches.
#[async_trait(?Send)]
pub trait Inbox {
    /// Takes in a turn: what the worker was told, its reply, and the results of its calls.
    fn see(&self, _turn: &[Event]) {}

    /// What it is to be told before its next step.
    fn take(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Ends when something at least that grave is waiting.
    async fn interruption(&self, _severity: Severity) {
        std::future::pending().await
    }

    /// Whether a worker that says that it is done must go on.
    async fn last_word(&self) -> bool {
        false
    }
}

impl Inbox for () {}
