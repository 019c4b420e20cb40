//! The corrective message for a reply that cannot be used, and the end of the attempt when the model repeats the fault.

use super::Ending;
use crate::prompt::fill;
use crate::transcript::{CallDefect, Reply};

#[derive(Clone, PartialEq)]
pub enum ReplyFault {
    Truncated,
    Empty,
    Call(CallDefect),
}

impl ReplyFault {
    pub fn detect(reply: &Reply) -> Option<Self> {
        if reply.cut_off {
            return Some(Self::Truncated);
        }
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        reply.call_defect.clone().map(Self::Call).or(is_empty.then_some(Self::Empty))
    }

    pub fn create_correction(&self, has_tools: bool) -> String {
        let cause = match self {
            Self::Truncated => return include_str!("../../prompts/truncated-reply.md").trim().to_owned(),
            Self::Empty if has_tools => return "Your reply was empty. Call a tool, or say what you did.".to_owned(),
            Self::Empty => return "Your reply was empty. Give your answer.".to_owned(),
            Self::Call(CallDefect::Malformed(cause)) if !has_tools => {
                return format!("Your reply was lost, because {cause}. Give it again.");
            }
            Self::Call(CallDefect::Malformed(cause)) => cause,
            Self::Call(CallDefect::Ambiguous) => "it is only a part of your reply's text",
        };
        fill(include_str!("../../prompts/malformed-call.md"), &[("cause", cause)])
    }

    pub fn end_attempt(&self) -> Ending {
        Ending::Stuck(match self {
            Self::Truncated => "The reply was cut off at the token limit.".to_owned(),
            Self::Empty => "The worker's reply was empty, also after a correction.".to_owned(),
            Self::Call(_) => "The worker's tool call could not be run, also after a correction.".to_owned(),
        })
    }
}

/// The faults that have been corrected since the model last made a call.
#[derive(Default)]
pub struct Corrections(Vec<ReplyFault>);

impl Corrections {
    /// Records `fault`. Returns whether it is the first of its kind, and so gets a corrective message.
    pub fn admit(&mut self, fault: &ReplyFault) -> bool {
        let is_first = self.0.iter().all(|earlier| std::mem::discriminant(earlier) != std::mem::discriminant(fault));
        self.0.push(fault.clone());
        is_first
    }
}
