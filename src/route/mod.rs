//! Decides who works, and who takes over after a failure. `docs/routing.md` states the method.

mod assembly;
mod costs;
mod crews;
mod explain;
mod hiring;
mod ladder;
mod lessons;
mod local;
mod odds;
mod router;
mod search;
mod talk;
mod team;

pub use self::explain::{Advice, Route};
pub use self::hiring::Hirer;
pub use self::ladder::{Ladder, Next};
pub use self::local::{Proposal, propose};
pub use self::router::Router;
pub use self::talk::{DEFAULT_ROUNDS, Talk};
pub use self::team::{Choice, Team, with_payers};
