//! When a worker is stopped for getting nowhere, be it our agent or a vendor's.

use super::Ending;

/// How often in a row a model may say nothing, or repeat a turn with the same results.
const MOST_IDLE_TURNS: usize = 4;

/// Notices turns that are all the same.
#[derive(Default)]
pub struct Rut {
    /// The arguments and the output of each call.
    turn: Vec<[String; 2]>,
    previous: Vec<[String; 2]>,
    idle_turns: usize,
}

impl Rut {
    pub fn note(&mut self, arguments: String, output: String) {
        self.turn.push([arguments, output]);
    }

    pub fn after_turn(&mut self) -> Option<Ending> {
        self.idle_turns = if self.turn == self.previous { self.idle_turns + 1 } else { 0 };
        self.previous = std::mem::take(&mut self.turn);
        let reason = "The worker was stopped, because it kept repeating itself.";
        (self.idle_turns == MOST_IDLE_TURNS).then(|| Ending::Stuck(reason.to_owned()))
    }
}

pub fn out_of_turns(turns: usize) -> Ending {
    Ending::Stuck(format!("The worker was stopped after {turns} turns."))
}
