//! Decides which of the advisors' notes are worth a worker's attention, and which may interrupt it.

use std::collections::BTreeSet;

use crate::output::terms;
use crate::receipt::Severity;

/// For so many turns after an interruption, only a graver note may interrupt again.
const CALM_TURNS: usize = 3;

#[derive(Default)]
pub struct Filter {
    seen: Vec<Seen>,
    /// The turn and the severity of the latest.
    interruption: Option<(usize, Severity)>,
}

struct Seen {
    terms: BTreeSet<String>,
    path: Option<String>,
    severity: Severity,
}

impl Seen {
    /// Whether `new` says much the same, of the same place, and is no graver.
    fn covers(&self, new: &Self) -> bool {
        let shared = self.terms.intersection(&new.terms).count();
        let fewer = self.terms.len().min(new.terms.len());
        let more = self.terms.len().max(new.terms.len());
        let is_same_place = self.path.is_none() || new.path.is_none() || self.path == new.path;
        is_same_place && self.severity >= new.severity && shared * 3 >= fewer * 2 && shared * 3 >= more
    }
}

impl Filter {
    /// The severity to deliver a note with, or why it is dropped. `is_stale` says that its file has changed since.
    pub fn admit(
        &mut self,
        severity: Severity,
        note: &str,
        path: Option<&str>,
        is_stale: bool,
        turn: usize,
    ) -> Result<Severity, &'static str> {
        let terms = terms(note);
        // In a language that the list lacks, only its brevity gives filler away.
        let is_concrete = path.is_some() || note.contains(['`', '_', '(', '/']) || note.is_ascii();
        if terms.len() < if is_concrete { 2 } else { 3 } {
            return Err("That says nothing concrete, so it was dropped. Stay silent unless you see a risk.");
        }
        let new = Seen { terms, path: path.map(str::to_owned), severity };
        if self.seen.iter().any(|seen| seen.covers(&new)) {
            return Err("The worker has been told that already, so it was dropped.");
        }
        self.seen.push(new);

        let is_calm = self.interruption.is_some_and(|(at, earlier)| turn < at + CALM_TURNS && severity <= earlier);
        if is_stale || is_calm || severity == Severity::Nit {
            return Ok(Severity::Nit);
        }
        self.interruption = Some((turn, severity));
        Ok(severity)
    }
}

#[cfg(test)]
mod tests {
    use super::Severity::*;
    use super::*;

    #[test]
    fn filler_is_dropped_in_any_language() {
        let notes = [
            "Stop.",
            "继续",
            "",
            "Looks good so far, keep going!",
            "Blocker #17: stop.",
            "目前一切正常，请继续。",
            "Sieht gut aus, weiter so",
            "Всё хорошо, продолжайте",
            "問題ありません",
            "İyi görünüyor",
        ];
        for note in notes {
            assert!(Filter::default().admit(Blocker, note, None, false, 1).is_err(), "{note}");
        }
        for note in ["Handle negative numbers", "负数的情况没有处理", "`add` still subtracts"] {
            assert_eq!(Filter::default().admit(Blocker, note, None, false, 1), Ok(Blocker), "{note}");
        }
    }

    #[test]
    fn a_note_is_heard_once_however_it_is_numbered_or_worded() {
        let mut filter = Filter::default();
        let mut admit = |note, turn| filter.admit(Concern, note, None, false, turn).ok();
        assert_eq!(admit("1. The parser drops the last line of the input", 1), Some(Concern));
        assert_eq!(admit("Issue 2: the input's last lines are dropped by your parser!", 9), None);
        assert_eq!(admit("The writer never closes its file", 2), Some(Nit), "too soon after the last");
        assert_eq!(admit("The parser accepts an empty header", 9), Some(Concern));
        assert_eq!(admit("解析器丢掉了输入的最后一行", 20), Some(Concern));
        assert_eq!(admit("第二点：输入的最后一行被解析器丢掉", 30), None);
    }
}
