//! The two supervisors, over any transcript: advisors that watch the work, and the doubt that meets "done".

mod action;
mod audit;
mod claims;
mod digest;
mod evidence;
mod filter;
mod judge;
mod shell;
mod signals;
mod watch;

pub use self::action::Action;
pub use self::audit::{Audit, Finding, FindingKind};
pub use self::claims::{Claim, Subject, claims_in};
pub use self::evidence::Evidence;
pub use self::judge::{Dossier, Judgement, Ruling};
pub use self::signals::{Signals, error_line};
pub use self::watch::{Advisor, Watch};
