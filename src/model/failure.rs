//! Why a call gave no reply.

use std::time::Duration;

use crate::error::Error;

/// A failure that the caller of `Model::complete` must handle.
#[derive(Debug)]
pub enum Failure {
    /// The prompt does not fit the context. `Model::prompt_room` is now below its size.
    TooLong,
    NoTools,
    /// The provider rejected the request for an unknown reason, which can be an overflow in unknown words.
    Rejected(Error),
    /// The provider will not serve this job's requests within the scope.
    Unavailable(Scope, Error),
    Final(Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// This model, until an outage ends.
    Outage,
    Model,
    /// Every model of the source.
    Source,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Why one request gave no reply. `Model::complete` adapts or repeats the request where it can.
#[derive(Debug)]
pub enum RequestError {
    Overflow {
        cause: String,
        /// The size of the context in tokens, if the provider states it.
        context_tokens: Option<u64>,
    },
    /// The provider could not parse the model's own output.
    MalformedOutput(String),
    /// This and `OutputLimit` hold the error to end on where the request cannot be adapted.
    StaleReasoning(Error),
    OutputLimit(Error),
    SchemaRejected,
    FieldRejected(&'static str),
    /// The provider is overloaded, down or throttling.
    Outage {
        cause: String,
        delay: Option<Duration>,
        /// It holds for every job, as a 429 does.
        is_throttled: bool,
    },
    /// No response arrived.
    Unreachable(String),
    /// A reply arrived, and may be billed, but is incomplete or invalid.
    BadReply(String),
    Failed(Failure),
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}
