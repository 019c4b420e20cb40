//! The one error type: what failed, whose move it is, and what to do next.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::receipt::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A wrong call, card or config.
    Usage,
    NeedsUser,
    /// A queued job's work does not fit what the folder holds by now.
    Clash,
    /// No job can land in the folder or on the branch as it is now.
    Blocked,
    Stopped,
    OverLimit,
    /// Money that other jobs share is used up.
    Exhausted,
    /// A subscription has nothing more to give for now, so another worker may take over.
    Quota,
    /// A model in another role than the worker's gave an answer that cannot be used.
    Lapse,
    /// A provider, an agent or Temporal does not serve us, and would not serve the next job either.
    Outage,
    /// Nobody's mistake: the disk or a program let us down.
    Fault,
}

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: None }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn needs_user(message: impl Display) -> Self {
        Self::new(Kind::NeedsUser, message)
    }

    pub fn over_limit(message: impl Display) -> Self {
        Self::new(Kind::OverLimit, message)
    }

    pub fn quota(message: impl Display) -> Self {
        Self::new(Kind::Quota, message)
    }

    pub fn lapse(message: impl Display) -> Self {
        Self::new(Kind::Lapse, message)
    }

    pub fn blocked(message: impl Display) -> Self {
        Self::new(Kind::Blocked, message)
    }

    pub fn outage(message: impl Display) -> Self {
        Self::new(Kind::Outage, message)
    }

    pub fn fault(message: impl Display) -> Self {
        Self::new(Kind::Fault, message)
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Whether whoever asked, a person or a model, can put it right by asking for something else.
    pub fn is_the_callers(&self) -> bool {
        matches!(self.kind, Kind::Usage | Kind::NeedsUser)
    }

    /// Whether a worker of another provider might not have met it.
    pub fn is_from_provider(&self) -> bool {
        matches!(self.kind, Kind::Quota | Kind::Outage | Kind::Fault)
    }

    /// The status of a job that ends on this error.
    pub fn status(&self) -> Status {
        match self.kind {
            Kind::NeedsUser | Kind::Clash | Kind::Blocked => Status::NeedsUser,
            Kind::Stopped => Status::Cancelled,
            Kind::OverLimit | Kind::Exhausted | Kind::Quota => Status::OverLimit,
            Kind::Usage | Kind::Lapse | Kind::Outage | Kind::Fault => Status::Error,
        }
    }

    pub fn exit_code(&self) -> u8 {
        if self.kind == Kind::Usage { 2 } else { self.status().exit_code() }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::fault(error).hint("Free some disk space; `piecework gc` helps."),
            PermissionDenied => Self::fault(error)
                .hint("Fix the permissions of that file or its folder. A job skips what is in .gitignore."),
            _ => Self::fault(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::fault(format!("stored data does not parse: {error}"))
    }
}
