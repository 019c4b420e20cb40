//! What comes before the work: cards from a request, and tests for a card.

mod dispatcher;
mod examiner;
mod planner;

pub use self::dispatcher::dispatch;
pub use self::examiner::{Examination, Tests};
pub use self::planner::plan;
