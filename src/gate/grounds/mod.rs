//! The gates that hold a specialist's answer to what its tools really returned.

mod actions;
mod figures;
mod numerals;
mod quotes;

use async_trait::async_trait;

pub use self::quotes::Claims;
use super::{Gate, Rejection, Submission, Verdict};
use crate::config::{Grounds, Specialist};
use crate::error::Result;
use crate::receipt::{Deed, Evidence};
use crate::transcript::Use;

/// What was found to hold, or else what is wrong, for the worker.
type Finding = Result<String, String>;

pub struct GroundsGate<'a> {
    pub specialist: &'a Specialist,
    /// All that the user has said.
    pub question: &'a str,
    pub uses: &'a [Use<'a>],
    /// The actions of this card.
    pub deeds: &'a [Deed],
    /// The user has heard of what failed before this attempt.
    pub known_before: usize,
}

#[async_trait(?Send)]
impl Gate for GroundsGate<'_> {
    fn name(&self) -> &'static str {
        match self.specialist.gate {
            Grounds::Checks => "grounds",
            Grounds::Quotes => "quotes",
            Grounds::Figures => "figures",
            Grounds::Actions => "actions",
        }
    }

    async fn judge(&mut self, submission: &Submission, _: &mut Vec<String>) -> Result<Verdict> {
        let answer = &submission.summary;
        let finding = match self.specialist.gate {
            Grounds::Checks => return Ok(Verdict::Idle),
            Grounds::Quotes => quotes::check(answer, self.uses),
            Grounds::Figures => figures::check(answer, self.question, self.uses),
            Grounds::Actions => actions::check(answer, self)?,
        };
        Ok(match finding {
            // It shows that nothing is made up, and not that the answer is right.
            Ok(detail) => Verdict::Passed { detail, evidence: Evidence::None },
            Err(detail) => Verdict::Failed(Rejection::new(detail)),
        })
    }
}
