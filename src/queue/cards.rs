//! A file of cards, checked as a whole.

use serde_json::value::RawValue;

use crate::card::{Card, order_of};
use crate::error::{Error, Result};
use crate::input::Input;

pub const MOST_CARDS: usize = 100_000;
const MOST_MISTAKES: usize = 20;

pub struct Listed {
    pub card: Card,
    /// Where it comes from, such as "cards.json, line 3".
    pub origin: String,
    /// Its `id` only counts the rows of a table, and so does not tell it from the others for long.
    pub is_numbered: bool,
}

/// A JSON array, or cards one after another as in JSON Lines.
pub fn read(input: &Input) -> Result<Vec<Listed>> {
    let mut line = 1;
    let mut counted = 0;
    let listed = split(input)?.into_iter().take(MOST_CARDS + 1).map(|text| {
        let start = text.as_ptr() as usize - input.text.as_ptr() as usize;
        line += input.text[counted..start].matches('\n').count();
        counted = start;
        let card = Card::from_json(&Input { name: input.name.clone(), text: text.to_owned(), first_line: line })?;
        Ok(Listed::new(card, format!("{}, line {line}", input.name)))
    });
    all_or_mistakes(listed)
}

/// The part of the text that each card is.
fn split(input: &Input) -> Result<Vec<&str>> {
    let lines = || input.text.lines().filter(|line| !line.trim().is_empty());
    let first = lines().next().unwrap_or_default().trim();
    if first.starts_with('[') {
        return Ok(input.json::<Vec<&RawValue>>()?.into_iter().map(RawValue::get).collect());
    }
    let values = serde_json::Deserializer::from_str(&input.text).into_iter::<&RawValue>();
    match values.map(|value| value.map(RawValue::get)).collect() {
        Ok(texts) => Ok(texts),
        // Each line stands alone, so one that is broken does not hide the mistakes of the others.
        Err(_) if first.starts_with('{') && first.ends_with('}') => Ok(lines().collect()),
        Err(error) => Err(input.not_json(&error)),
    }
}

/// Puts each card after those that it needs.
pub fn in_order(listed: Vec<Listed>) -> Result<Vec<Listed>> {
    if listed.is_empty() || listed.len() > MOST_CARDS {
        let problem = if listed.is_empty() { "there is no card" } else { "there are too many cards" };
        return Err(Error::usage(problem).hint("A batch takes 1 to 100,000."));
    }
    let order = order_of(&Vec::from_iter(listed.iter().map(|listed| &listed.card)))
        .map_err(|(place, error)| listed[place].blame(error))?;
    let mut listed: Vec<_> = listed.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|place| listed[place].take()).collect())
}

impl Listed {
    pub fn new(card: Card, origin: String) -> Self {
        Self { card, origin, is_numbered: false }
    }

    pub fn blame(&self, error: Error) -> Error {
        Error { message: format!("{}: {error}", self.origin), ..error }
    }
}

/// The mistakes are told together, so that one round of corrections will do.
pub fn all_or_mistakes<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    let mut mistakes = Vec::new();
    for item in items {
        match item {
            Ok(item) => all.push(item),
            Err(mistake) if mistakes.len() < MOST_MISTAKES => mistakes.push(mistake),
            Err(_) => break,
        }
    }
    if mistakes.len() < 2 {
        return mistakes.pop().map_or(Ok(all), Err);
    }
    let told = mistakes.iter().map(|mistake| format!("\n{mistake}\n  {}", mistake.hint.as_deref().unwrap_or_default()));
    Err(Error::usage(format!("nothing was started, because of these cards:{}", told.collect::<String>()))
        .hint("Put them right, and run this again."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn cards_are_read_in_any_layout_and_a_cut_file_gives_only_whole_ones(
            cards in prop::collection::vec(("[a-z函🙂][ -~函\n]{0,9}", any::<bool>()), 1..5),
            is_an_array in any::<bool>(),
            cut in any::<prop::sample::Index>(),
            junk in ".{0,9}",
        ) {
            let write = |(goal, is_spread): &(String, bool)| {
                let card: Value = json!({"goal": goal});
                if *is_spread { format!("{card:#}") } else { card.to_string() }
            };
            let texts = Vec::from_iter(cards.iter().map(write));
            let text = if is_an_array { format!("[{}]", texts.join(",\r\n")) } else { texts.join("\r\n\r\n") };
            let goals = |text: &str| {
                read(&Input::new("f", text)).map(|all| Vec::from_iter(all.into_iter().map(|listed| listed.card.goal)))
            };
            let expected = Vec::from_iter(cards.into_iter().map(|(goal, _)| goal));
            prop_assert_eq!(&goals(&text).unwrap(), &expected);

            let start = &text[..text.floor_char_boundary(cut.index(text.len()))];
            prop_assert!(expected.starts_with(&goals(start).unwrap_or_default()));
            let spoiled = start.to_owned() + &junk;
            prop_assert!(goals(&spoiled).unwrap_or_default().len() <= expected.len());
        }
    }
}
