//! What property tests share: a fixed seed, and inputs that have gone wrong.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

const SCRAPS: &[&str] = &[
    "```",
    "{",
    ":",
    "/",
    "-",
    "1e308",
    "18446744073709551616",
    "函数",
    "🟢",
    "İ",
    "\u{feff}",
    "\u{a0}",
    "\r\n",
    "\n",
    " ",
    "'",
    "\"",
    "\\",
    "0",
    "4294967295",
    "18446744073709551615",
];

/// The same cases on every run. `PROPTEST_CASES` asks for more.
pub fn seeded() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Mostly one of `samples` with up to five kinds of damage, and sometimes any text.
pub fn mangled(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let damaged = (prop::sample::select(samples), prop::collection::vec(any::<u64>(), 0..6))
        .prop_map(|(sample, seeds)| seeds.into_iter().fold(sample.to_owned(), damage));
    prop_oneof![7 => damaged, 1 => "(?s).{0,60}"]
}

fn damage(text: String, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (head, rest) = text.split_at(text.floor_char_boundary(random.usize(..=text.len())));
    let (piece, tail) = rest.split_at(rest.floor_char_boundary(random.usize(..=rest.len())));
    let scrap = SCRAPS[random.usize(..SCRAPS.len())];
    match random.u8(..8) {
        0 => head.to_owned(),
        1 => [head, tail].concat(),
        2 => [head, piece, piece, tail].concat(),
        3 => [piece, head, tail].concat(),
        4 => text.replace('\n', "\r\n"),
        5 => [head, &rest.replacen(|c: char| c.is_ascii_digit(), scrap, 1)].concat(),
        _ => [head, scrap, rest].concat(),
    }
}

/// `sample` with a few of its values replaced by ones of any type and size.
pub fn mutated(sample: Value) -> impl Strategy<Value = Value> {
    let odd =
        [json!(null), json!(u64::MAX), json!(-1), json!(1e300), json!(true), json!([[]]), json!({}), json!("函😀\r\n")];
    let new = prop_oneof![3 => prop::sample::select(odd.to_vec()), 1 => any::<String>().prop_map(Value::from)];
    prop::collection::vec((prop::collection::vec(any::<Index>(), 1..4), new), 0..4).prop_map(move |changes| {
        let mut value = sample.clone();
        for (path, new) in changes {
            replace(&mut value, &path, new);
        }
        value
    })
}

fn replace(value: &mut Value, path: &[Index], new: Value) {
    match (value, path) {
        (Value::Array(items), [step, rest @ ..]) if !items.is_empty() => replace(step.get_mut(items), rest, new),
        (Value::Object(fields), [step, rest @ ..]) if !fields.is_empty() => {
            let place = step.index(fields.len());
            replace(fields.values_mut().nth(place).unwrap(), rest, new);
        }
        (value, _) => *value = new,
    }
}
