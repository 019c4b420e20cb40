//! Several cards that make one change.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Card, Mode};
use crate::error::Error;
use crate::input::suggest;
use crate::output::list;

const MOST_CARDS: usize = 50;

/// Puts each card after those that it needs, and otherwise keeps the order. On failure, also gives the wrong value.
pub fn in_order(cards: Vec<Card>) -> Result<Vec<Card>, (String, Error)> {
    if cards.is_empty() || cards.len() > MOST_CARDS {
        let error = Error::usage(format!("there are {} cards", cards.len()))
            .hint(format!("One change takes 1 to {MOST_CARDS}, and `piecework batch` takes more."));
        return Err(("[".to_owned(), error));
    }
    let order = order_of(&Vec::from_iter(&cards)).map_err(|(place, error)| (cards[place].goal.clone(), error))?;
    Ok(order.into_iter().map(|place| cards[place].clone()).collect())
}

/// The same as places in `cards`, and in time that grows only with their number.
pub fn order_of(cards: &[&Card]) -> Result<Vec<usize>, (usize, Error)> {
    let needs = places_of_needs(cards)?;
    let mut unmet: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut needed_by = vec![Vec::new(); cards.len()];
    for (place, needs) in needs.iter().enumerate() {
        for &need in needs {
            needed_by[need].push(place);
        }
    }

    let mut ready: BTreeSet<_> = (0..cards.len()).filter(|place| unmet[*place] == 0).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_first() {
        order.push(next);
        for &later in &needed_by[next] {
            unmet[later] -= 1;
            if unmet[later] == 0 {
                ready.insert(later);
            }
        }
    }

    let circle = circle(&needs, &unmet);
    let Some(&first) = circle.first() else { return Ok(order) };
    let names = list(circle.iter().map(|place| cards[*place].name()));
    Err((first, Error::usage(format!("these cards wait for each other: {names}")).hint("Remove one of the `needs`.")))
}

/// For each card, the places of those that it needs.
fn places_of_needs(cards: &[&Card]) -> Result<Vec<Vec<usize>>, (usize, Error)> {
    let mut places = HashMap::new();
    for (place, card) in cards.iter().enumerate() {
        if let Some(id) = &card.id
            && places.insert(id, place).is_some()
        {
            let error = Error::usage(format!("two cards have the id `{id}`"));
            return Err((place, error.hint("Give each card an id of its own.")));
        }
    }

    let mut needs = vec![Vec::new(); cards.len()];
    for (place, card) in cards.iter().enumerate() {
        for need in &card.needs {
            let Some(&needed) = places.get(need) else {
                let hint = suggest(need, cards.iter().filter_map(|card| card.id.as_deref()));
                return Err((place, Error::usage(format!("a card needs `{need}`, which is no card's id")).hint(hint)));
            };
            needs[place].push(needed);
        }
    }
    Ok(needs)
}

/// Cards that wait for each other, if any do. Going back along unmet needs leads into a circle, and then round it.
fn circle(needs: &[Vec<usize>], unmet: &[usize]) -> BTreeSet<usize> {
    let back = |place: &usize| needs[*place].iter().copied().find(|need| unmet[*need] > 0);
    let stuck = unmet.iter().position(|count| *count > 0);
    let mut circle = BTreeSet::new();
    for place in std::iter::successors(stuck, back).skip(needs.len()) {
        if !circle.insert(place) {
            break;
        }
    }
    circle
}

impl Card {
    /// This request's `parts`, or itself if it has none. Its rules hold for all of them. Its checks fall to the last that
    /// may change files, and what it says of the result to the last of all.
    pub fn parts(&self, parts: &[Self]) -> Vec<Self> {
        let mut parts: Vec<_> = parts.iter().map(|part| part.clone().within(self)).collect();
        if let Some(last) = parts.iter_mut().rfind(|part| part.mode() != Mode::Read) {
            add(&mut last.acceptance_tests, &self.acceptance_tests);
        }
        if let [only] = &mut parts[..] {
            add(&mut only.files, &self.files);
            only.difficulty = self.difficulty.or(only.difficulty);
            only.sizing = self.sizing.or(only.sizing);
        }
        let Some(last) = parts.last_mut() else { return vec![self.clone()] };
        add(&mut last.criteria, &self.criteria);
        if self.output_schema.is_some() {
            // The kind `code` decides what a schema is about, so only the user's word gives it.
            last.kind = self.kind.clone().or(last.kind.take_if(|kind| kind != crate::config::CODE));
            last.output_schema.clone_from(&self.output_schema);
        }
        parts
    }

    /// Whether it has checks that none of `parts` would run.
    pub fn has_idle_checks(&self, parts: &[Self]) -> bool {
        let is_read = |card: &Self| card.mode() == Mode::Read;
        !self.acceptance_tests.is_empty() && !is_read(self) && self.parts(parts).iter().all(is_read)
    }

    fn within(mut self, request: &Self) -> Self {
        add(&mut self.constraints, &request.constraints);
        add(&mut self.forbidden, &request.forbidden);
        add(&mut self.protect, &request.protect);
        if !request.allow.is_empty() {
            self.allow.clone_from(&request.allow);
        }
        if !request.tools.is_empty() {
            self.tools.clone_from(&request.tools);
        }
        self.may_change_tests |= request.may_change_tests;
        self.mode = self.mode.or(request.mode);
        self.kind = request.kind.clone().or(self.kind);
        self.input_schema = request.input_schema.clone().or(self.input_schema);
        self
    }

    /// Several cards as one, which may change whatever any of them may.
    pub fn joined(cards: &[Self]) -> Self {
        let goals: Vec<_> = cards.iter().map(|card| card.goal.trim()).collect();
        let mut whole = Self::from_goal(&goals.join("\n\n"));
        for card in cards {
            add(&mut whole.files, &card.files);
            add(&mut whole.constraints, &card.constraints);
            add(&mut whole.forbidden, &card.forbidden);
            add(&mut whole.criteria, &card.criteria);
            whole.mode = whole.mode.max(Some(card.mode()));
        }

        let changing: Vec<_> = cards.iter().filter(|card| card.mode() != Mode::Read).collect();
        let may_change_anything = changing.iter().any(|card| card.allow.is_empty());
        for card in &changing {
            add(&mut whole.acceptance_tests, &card.acceptance_tests);
            add(&mut whole.protect, &card.protect);
            // The paths that a card names are asked for, even where another lifts the limit.
            add(if may_change_anything { &mut whole.files } else { &mut whole.allow }, &card.allow);
            whole.may_change_tests |= card.may_change_tests;
        }
        whole.protect.retain(|glob| changing.iter().all(|card| card.protect.contains(glob)));

        if let Some(first) = cards.first()
            && cards.iter().all(|card| card.kind == first.kind)
        {
            whole.kind.clone_from(&first.kind);
        }
        whole
    }
}

fn add(items: &mut Vec<String>, more: &[String]) {
    let had: HashSet<_> = items.iter().cloned().collect();
    items.extend(more.iter().filter(|item| !had.contains(*item)).cloned());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn every_card_comes_once_and_after_its_needs(
            needs in prop::collection::vec(prop::collection::vec(any::<prop::sample::Index>(), 0..3), 1..12),
            seed: u64,
        ) {
            let card = |(number, needs): (usize, &Vec<prop::sample::Index>)| Card {
                id: Some(number.to_string()),
                needs: needs.iter().filter(|_| number > 0).map(|need| need.index(number).to_string()).collect(),
                ..Card::default()
            };
            let mut cards: Vec<_> = needs.iter().enumerate().map(card).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut cards);
            let ordered = in_order(cards.clone()).unwrap();
            prop_assert!(ordered.len() == cards.len() && cards.iter().all(|card| ordered.contains(card)));
            for (place, card) in ordered.iter().enumerate() {
                prop_assert!(card.needs.iter().all(|need| ordered[..place].iter().any(|card| card.id.as_ref() == Some(need))));
            }
        }
    }
}
