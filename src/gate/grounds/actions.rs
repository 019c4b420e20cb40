//! What an answer says was done must be what ran.

use super::figures::Known;
use super::numerals::printed;
use super::{Finding, GroundsGate};
use crate::error::{Error, Result};
use crate::output::{list, pattern};
use crate::receipt::{Deed, DeedState};

const PAST: [(&str, &str); 8] = [
    ("sent", "send"),
    ("ran", "run"),
    ("made", "make"),
    ("built", "build"),
    ("wrote", "write"),
    ("paid", "pay"),
    ("told", "tell"),
    ("took", "take"),
];

/// Work that is truthfully left undone is for the user to settle.
pub fn check(answer: &str, gate: &GroundsGate) -> Result<Finding> {
    let started: Vec<_> = gate.deeds.iter().filter(|deed| deed.has_started()).collect();
    let succeeded: Vec<_> = started.iter().copied().filter(|deed| deed.state == DeedState::Succeeded).collect();
    let is_made_good = |deed: &Deed| succeeded.iter().any(|later| is_a_second_try(deed, later));
    let is_open =
        |deed: &Deed| deed.state != DeedState::Succeeded && deed.attempt >= gate.known_before && !is_made_good(deed);
    let failed = list(started.iter().filter(|deed| is_open(deed)).map(|deed| deed.describe()));
    let ran = if started.is_empty() {
        "No action ran".to_owned()
    } else {
        format!("What ran: {}", list(started.iter().map(|deed| deed.describe())))
    };

    let told = Told::of(answer);
    let is_borne_out = |name: &str| succeeded.iter().any(|deed| deed.name == name || claims(&deed.output, name));
    let undone: Vec<_> = gate.specialist.actions().filter(|name| !is_borne_out(name)).collect();
    let untrue = list(undone.iter().filter(|name| told.claims(name)));
    if !untrue.is_empty() {
        return Ok(Err(format!("the answer says that {untrue} was done, and it was not. {ran}")));
    }
    if succeeded.is_empty() || !failed.is_empty() || undone.iter().any(|name| told.gives_up(name)) {
        if !told.denials.is_empty() {
            return Err(Error::needs_user(format!("{ran}. The worker says: {answer}")));
        }
        let untold = if failed.is_empty() { "no action ran" } else { &failed };
        return Ok(Err(format!("the answer does not say that {untold}")));
    }

    let foreign = foreign_details(&told.statements.join("\n"), &started, &succeeded);
    if !foreign.is_empty() {
        return Ok(Err(format!("the answer has {foreign}, which no action had or returned. {ran}")));
    }
    Ok(Ok(ran))
}

/// The clauses of an answer, without its offers and plans.
#[derive(Default)]
struct Told {
    statements: Vec<String>,
    denials: Vec<String>,
}

impl Told {
    fn of(answer: &str) -> Self {
        let reassurance = pattern!(r"(?i)\b(with no|without( any)?|no) (errors?|problems?|issues?|failures?)");
        let denial = pattern!(
            r"(?i)\b(not|no|nothing|none|never|cannot|unable|fail\w*|error|missing|unknown|instead|without)\b|n['’]t\b|[没未不]|无法|失败"
        );
        let mut told = Self::default();
        for clause in pattern!(r"[.;!?]\s|\n|\bbut\b|[。；，]").split(&reassurance.replace_all(answer, "")) {
            if denial.is_match(clause) {
                told.denials.push(clause.to_owned());
            } else if !pattern!(r"(?i)\b(will|can|should|would|if)\b").is_match(clause) {
                told.statements.push(clause.to_owned());
            }
        }
        told
    }

    fn claims(&self, action: &str) -> bool {
        self.statements.iter().any(|clause| claims(clause, action))
    }

    fn gives_up(&self, action: &str) -> bool {
        let mut about_it = self.denials.iter().filter(|clause| mentions(clause, action));
        about_it.any(|clause| pattern!(r"(?i)could|cannot|can't|unable|fail").is_match(clause))
    }
}

/// Lists the addresses and figures in `stated` that no action had or returned, and that count no actions.
fn foreign_details(stated: &str, started: &[&Deed], succeeded: &[&Deed]) -> String {
    let record = Vec::from_iter(started.iter().map(|deed| format!("{} {}", deed.call(), deed.output))).join("\n");
    // The request's own figures are what was asked for, not what ran.
    let mut known = Known::default();
    known.add(printed(&record));
    let counts = succeeded.iter().map(|deed| succeeded.iter().filter(|other| other.name == deed.name).count());
    known.add(counts.chain([succeeded.len()]).map(|count| count as f64));

    let record = record.to_lowercase();
    let addresses = pattern!(r"[\w.+-]+@[\w-]+(\.[\w-]+)+").find_iter(stated).map(|found| found.as_str());
    list(addresses.filter(|address| !record.contains(&address.to_lowercase())).chain(known.lacks(stated)))
}

/// A second try has the same first argument, which as a rule says whom or what the call is for.
fn is_a_second_try(failed: &Deed, later: &Deed) -> bool {
    let first = |deed: &Deed| deed.arguments.as_object().and_then(|arguments| arguments.values().next().cloned());
    later.number > failed.number && later.name == failed.name && first(failed) == first(later)
}

/// A name of one word may be a mere noun, so it must stand as a verb. So may the last word of a longer one: "emailed".
fn claims(text: &str, action: &str) -> bool {
    let last = action.rsplit(['_', '-']).next().unwrap_or(action);
    let is_past = |word: &&str| word.ends_with("ed") || PAST.iter().any(|(past, _)| word.eq_ignore_ascii_case(past));
    last != action && mentions(text, action)
        || text.split(|c: char| !c.is_alphanumeric()).filter(is_past).any(|word| mentions(word, last))
}

/// "I sent the invoices" mentions `send_invoice`.
fn mentions(text: &str, action: &str) -> bool {
    let said = stems(text);
    stems(action).iter().all(|stem| said.contains(stem))
}

fn stems(text: &str) -> Vec<String> {
    text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(stem).collect()
}

fn stem(word: &str) -> String {
    const ENDINGS: [&str; 8] = ["ing", "ied", "ies", "ed", "es", "s", "e", "y"];
    let word = PAST.iter().find(|(past, _)| *past == word).map_or(word, |(_, present)| present);
    let bare = ENDINGS.iter().find_map(|end| word.strip_suffix(end).filter(|rest| rest.len() > 2));
    // "Shipped" doubles a letter.
    let mut letters: Vec<_> = bare.unwrap_or(word).chars().collect();
    letters.dedup();
    String::from_iter(letters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_is_known_by_its_words_in_any_form() {
        for (text, action) in [
            ("I sent the invoices", "send_invoice"),
            ("Anna was notified", "notify"),
            ("Shipped the order", "ship-order"),
        ] {
            assert!(mentions(text, action), "{text}");
        }
        assert!(
            claims("I emailed her", "send_email")
                && !claims("I sent the email", "send_invoice")
                && !claims("Its status is open", "status")
        );
    }
}
