//! What a job has learned about a model's server from its replies and errors, beyond what the config states.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};

use super::truncation::PromptMeasurement;

#[derive(Default)]
pub struct LearnedBehavior {
    pub rejects_tools: Cell<bool>,
    pub rejects_schemas: Cell<bool>,
    /// Optional fields of the request body that the server has rejected by name.
    pub rejected_fields: RefCell<BTreeSet<&'static str>>,
    /// The size of the context that an error has stated, in tokens.
    pub context_tokens: Cell<Option<u64>>,
    /// A limit below the estimated size of a prompt that has overflowed.
    pub max_prompt_tokens: Cell<Option<u64>>,
    pub max_output_tokens: Cell<Option<u64>>,
    /// The evidence of the latest overflow, for the error if compaction cannot resolve it.
    pub overflow_cause: RefCell<Option<String>>,
    /// Hashes of the turns whose signed reasoning is left out of every later request.
    pub stale_turns: RefCell<HashSet<blake3::Hash>>,
    /// `None` until the first reply has ended.
    pub sends_finish_reasons: Cell<Option<bool>>,
    pub has_responded: Cell<bool>,
    pub previous_prompt: Cell<Option<PromptMeasurement>>,
}
