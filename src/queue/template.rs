//! Fills template cards from each row of a table. A cell stays text, wherever it lands.

use std::path::Path;

use serde_json::Value;

use super::cards::{Listed, MOST_CARDS, all_or_mistakes};
use crate::card::Card;
use crate::error::{Error, Result};
use crate::input::suggest;
use crate::output::pattern;

pub fn fill(templates: &[Listed], table: &Path) -> Result<Vec<Listed>> {
    let name = table.display().to_string();
    let (columns, rows) = crate::tables::cells(&name, table, MOST_CARDS / templates.len().max(1) + 1)?;
    let header = Header { name, columns };
    let mut values = Vec::new();
    let mut is_used = false;
    for template in templates {
        let mut value = serde_json::to_value(&template.card)?;
        for (key, text) in texts(&mut value) {
            is_used |= header.check(key, text).map_err(|error| template.blame(error))?;
        }
        values.push(value);
    }
    let Header { name, columns } = &header;
    if !is_used {
        let hint = format!("Write one as {{{}}}. The columns are: {}.", columns[0], columns.join(", "));
        return Err(Error::usage(format!("the card uses no column of {name}")).hint(hint));
    }

    let cards = (1..).zip(&rows).flat_map(|(number, row)| values.iter().map(move |template| (number, row, template)));
    all_or_mistakes(cards.map(|(number, (line, cells), template)| {
        let cell = |word: &str| Some(cells.get(header.place_of(word)?).map_or("", String::as_str));
        let listed = Listed {
            card: fill_card(template.clone(), &cell, number)?,
            origin: format!("{name}, line {line}"),
            is_numbered: template["id"].as_str().is_some_and(|id| places(id).all(|(_, word)| cell(word).is_none())),
        };
        listed.card.validate().map_err(|(_, error)| listed.blame(error))?;
        Ok(listed)
    }))
}

struct Header {
    /// The table's.
    name: String,
    columns: Vec<String>,
}

impl Header {
    fn place_of(&self, word: &str) -> Option<usize> {
        let word = word.trim().to_lowercase();
        self.columns.iter().position(|column| column.to_lowercase() == word)
    }

    /// Returns whether the text of that key uses a column. A name that is meant as one, and is none, is an error.
    fn check(&self, key: &str, text: &str) -> Result<bool> {
        let mut is_used = false;
        for (place, word) in places(text).filter(|(place, _)| !text[..place.start].ends_with('\\')) {
            let is_a_slip = |column: &String| strsim::jaro_winkler(&column.to_lowercase(), word) > 0.9;
            // A shell has many uses for braces.
            let is_meant =
                key != "acceptance_tests" || text[place].starts_with("{{") || self.columns.iter().any(is_a_slip);
            if self.place_of(word).is_some() {
                is_used = true;
            } else if is_name(word) && is_meant {
                let guess = suggest(word, self.columns.iter().map(String::as_str));
                let hint = format!(r"{guess} To keep the braces, write \\{{{word}}}.");
                return Err(Error::usage(format!("{} has no column `{word}`", self.name)).hint(hint));
            }
        }
        Ok(is_used)
    }
}

/// Each text of a card, with its key. The braces in a schema are its own.
fn texts(card: &mut Value) -> Vec<(&str, &mut String)> {
    let mut texts = Vec::new();
    for (key, value) in card.as_object_mut().into_iter().flatten().filter(|(key, _)| !key.ends_with("_schema")) {
        let items = if let Value::Array(items) = value { &mut items[..] } else { std::slice::from_mut(value) };
        for item in items {
            if let Value::String(text) = item {
                texts.push((key.as_str(), text));
            }
        }
    }
    texts
}

fn fill_card<'a>(mut card: Value, cell: &impl Fn(&str) -> Option<&'a str>, number: usize) -> Result<Card> {
    for (key, text) in texts(&mut card) {
        *text = match key {
            "acceptance_tests" => replace(text, cell, quote),
            "allow" | "protect" => replace(text, cell, |_, cell| globset::escape(cell)),
            // Each row has cards of its own.
            "id" | "needs" if places(text).all(|(_, word)| cell(word).is_none()) => format!("{text}-{number}"),
            _ => replace(text, cell, |_, cell| cell.to_owned()),
        };
    }
    Ok(serde_json::from_value(card)?)
}

/// Each `{word}` or `{{word}}`, but no `${VARIABLE}`.
fn places(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    let found = pattern!(r"\{\{([^{}]+)\}\}|\{([^{}]+)\}").find_iter(text);
    found
        .filter(|found| !text[..found.start()].ends_with('$') || found.as_str().starts_with("{{"))
        .map(|found| (found.range(), found.as_str().trim_matches(['{', '}'])))
}

/// As opposed to code, such as `{color: 1}` or `{2}`.
fn is_name(word: &str) -> bool {
    word.contains(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || " _-".contains(c))
}

/// `spell` gets the template's text up to the place, and the cell.
fn replace<'a>(text: &str, cell: &impl Fn(&str) -> Option<&'a str>, spell: impl Fn(&str, &str) -> String) -> String {
    let mut filled = String::new();
    let mut done = 0;
    for (place, word) in places(text) {
        if text[..place.start].ends_with('\\') && is_name(word) {
            // Only the backslash is left out.
            filled += &text[done..place.start - 1];
            done = place.start;
        } else if let Some(cell) = cell(word) {
            filled.extend([&text[done..place.start], &spell(&text[..place.start], cell)]);
            done = place.end;
        }
    }
    filled + &text[done..]
}

/// A cell as one word of a shell, whether or not the template has put quotes around it.
fn quote(before: &str, cell: &str) -> String {
    let mut open = None;
    // Inside `$(…)` the quotes start afresh.
    let mut outer = Vec::new();
    let mut characters = before.chars().peekable();
    while let Some(character) = characters.next() {
        match (open, character) {
            (Some(quote), _) if character == quote => open = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$') if characters.next_if_eq(&'(').is_some() => outer.push(open.take()),
            (None, '(') => outer.push(None),
            (None, ')') => open = outer.pop().flatten(),
            (None, '\'' | '"') => open = Some(character),
            _ => {}
        }
    }
    let is_plain = !cell.is_empty() && cell.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    let leave = open.map(String::from).unwrap_or_default();
    if is_plain { cell.to_owned() } else { format!("{leave}'{}'{leave}", cell.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn filling_changes_only_the_places(before in "[{}$\\\\ ab函🙂\r\n]{0,12}", after in ".{0,12}", cell in ".{0,9}") {
            let template = [&before, " } {column} ", &after].concat();
            let filled = replace(&template, &|word| (word == "column").then_some(&*cell), |_, cell| cell.to_owned());
            let expected = [&before, " } ", &cell, " ", &after].concat();
            prop_assert_eq!(filled.replace('\\', ""), expected.replace('\\', ""));
        }

        #[test]
        fn a_cell_reaches_a_command_as_it_is(cell in "[a-z $`\\\\\"'();&|*{}!函\n]{0,12}") {
            for template in ["printf %s. {x}", "printf '%s.' '{x}'", "printf %s. \"{{x}}\"", "echo \"it's\" >/dev/null; printf %s \"$(printf %s. {x})\""] {
                let script = replace(template, &|_| Some(&*cell), quote);
                let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
                prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("{cell}."), "{}", script);
            }
        }
    }
}
