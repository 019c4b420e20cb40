//! Many jobs: batches and the standing queue, on this machine or through Temporal.

mod batch;
pub mod cards;
mod intake;
mod notify;
mod outlook;
mod shift;
pub mod template;
#[cfg(feature = "temporal")]
pub mod temporal;

use std::sync::Arc;

pub use self::batch::Batch;
pub use self::intake::add;
pub use self::shift::Shift;
use crate::error::Result;
use crate::job::{Claim, Desk, Job};
use crate::progress::Update;
use crate::receipt::Receipt;

pub enum Event<'a> {
    Started(&'a Receipt),
    /// With the job's id.
    Update(&'a str, Update),
    Ended(&'a Receipt),
    /// The job of this id is back in the queue, or with another worker.
    Left(&'a str),
    /// One that had ended is back in the queue.
    Again,
    Say(String),
}

pub type Watcher = Arc<dyn Fn(Event) + Send + Sync>;

/// Where jobs get their results. They are checked against the folder, applied and metered here either way.
#[derive(Clone)]
pub enum Backend {
    Here,
    #[cfg(feature = "temporal")]
    Temporal(Arc<temporal::Sender>),
}

impl Backend {
    fn close(&self) {
        #[cfg(feature = "temporal")]
        if let Self::Temporal(sender) = self {
            sender.close();
        }
    }

    /// Calls off a job that is on another machine, and meters what it has spent there.
    #[cfg_attr(not(feature = "temporal"), expect(unused_variables, reason = "no job is ever away"))]
    async fn recall(&self, desk: &Desk, job: Job) -> Result<()> {
        #[cfg(feature = "temporal")]
        if let Self::Temporal(sender) = self {
            let id = sender.follow(desk, job, true).await?.id;
            desk.revise(&id, |job| job.status = crate::receipt::Status::Cancelled)?;
        }
        Ok(())
    }

    async fn work(&self, desk: &Desk, job: Job, claim: Claim) -> Result<Job> {
        match self {
            Self::Here => desk.work_here(job, claim).await,
            #[cfg(feature = "temporal")]
            Self::Temporal(sender) => sender.work(desk, job).await,
        }
    }
}

/// Stands in where the feature is off.
#[cfg(not(feature = "temporal"))]
pub mod temporal {
    use super::{Backend, Desk, Result, Watcher};
    use crate::error::Error;
    use crate::workspace::Folder;

    fn missing() -> Error {
        Error::usage("this piecework was built without Temporal")
            .hint("Install a release, or build it with `--features temporal`.")
    }

    pub async fn connect(_: &Desk, _: &Folder, _: &str, _: Option<&str>, _: usize) -> Result<Backend> {
        Err(missing())
    }

    pub async fn serve(_: &Desk, _: &str, _: usize, _: Watcher) -> Result<()> {
        Err(missing())
    }
}
