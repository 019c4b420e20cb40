//! Makes one call of all its records: the first in time, with the largest figures.

use std::collections::hash_map::Entry;

use foldhash::HashMapExt;

use super::Call;

pub fn make_unique(calls: &mut Vec<Call>) {
    let mut places = foldhash::HashMap::with_capacity(calls.len());
    let mut count = 0;
    for index in 0..calls.len() {
        let call = calls[index];
        let mut key = call.key;
        if places.get(&key).is_some_and(|place: &usize| calls[*place].is_another_request_than(&call)) {
            key ^= u64::from(call.request);
        }
        match places.entry(key) {
            Entry::Occupied(place) => calls[*place.get()].absorb(call),
            Entry::Vacant(place) => {
                calls[*place.insert(count)] = call;
                count += 1;
            }
        }
    }
    calls.truncate(count);
    calls.shrink_to_fit();
}

/// The same over many logs. Most calls have no copy, and a count of the keys' last bits shows that far more cheaply than
/// a map. Those stay where they are, and the rest move to a new list.
pub fn make_unique_across(lists: &mut Vec<Vec<Call>>) {
    let total: usize = lists.iter().map(Vec::len).sum();
    let mut counts = vec![0u8; (8 * total).next_power_of_two()];
    let mask = counts.len() - 1;
    for call in lists.iter().flatten() {
        let count = &mut counts[call.key as usize & mask];
        *count = count.saturating_add(1);
    }

    let mut doubtful = Vec::new();
    for list in lists.iter_mut() {
        doubtful.extend(list.extract_if(.., |call| counts[call.key as usize & mask] > 1));
    }
    make_unique(&mut doubtful);
    lists.push(doubtful);
}

impl Call {
    fn is_another_request_than(&self, other: &Self) -> bool {
        self.request != other.request && self.request != 0 && other.request != 0
    }

    fn absorb(&mut self, copy: Self) {
        let largest = std::cmp::max_by_key(*self, copy, |call| (call.usage().output, call.usage().prompt()));
        let first = std::cmp::min_by_key(*self, copy, |call| (call.request == 0, call.at));
        *self = Self { tokens: largest.tokens, cost_usd: largest.cost_usd, ..first };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn many_lists_give_the_calls_that_one_list_would(
            lists in prop::collection::vec(prop::collection::vec((0..40u64, 0..3u32, 0..9u32), 0..12), 0..5),
        ) {
            let call = |&(key, request, at): &(u64, u32, u32)| {
                Call { key: key << 32 | key, request, at, label: 0, tokens: [at; 6], cost_usd: None }
            };
            let mut lists = Vec::from_iter(lists.iter().map(|list| Vec::from_iter(list.iter().map(call))));
            let mut one = lists.concat();
            make_unique(&mut one);
            make_unique_across(&mut lists);
            let [expected, found] = [one, lists.concat()].map(|calls| {
                let mut facts = Vec::from_iter(calls.iter().map(|call| (call.key, call.request, call.at, call.tokens)));
                facts.sort_unstable();
                facts
            });
            prop_assert_eq!(found, expected);
        }
    }
}
