//! Where the money goes: our ledger and the logs of the user's own agents, as one set of books.

mod books;
mod contents;
pub mod conversation;
mod figures;
mod index;
mod period;
pub mod quota;
pub mod report;
mod statistics;
pub mod suggestions;
pub mod trial;

pub use self::books::{Books, By, Entry, group};
pub use self::figures::Figures;
pub use self::period::{Calendar, Period, parse_date, today};
pub use self::statistics::Estimate;
