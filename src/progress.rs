//! What a running job tells whoever is watching.

use std::sync::Arc;

pub enum Update {
    /// A line that is worth keeping on the screen.
    Say(String),
    Stage(String),
    /// The latest tool call or command.
    Doing(String),
    /// What the job has cost so far; `None` when a price is unknown.
    Cost(Option<f64>),
    Download {
        name: String,
        done: u64,
        total: u64,
    },
}

pub type Progress = Arc<dyn Fn(Update) + Send + Sync>;
