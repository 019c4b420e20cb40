//! Numbers as they stand in prose, with every way to read them.

use crate::output::pattern;

const SCALES: [(&str, f64); 11] = [
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
    ("bn", 1e9),
    ("mn", 1e6),
    ("k", 1e3),
    ("m", 1e6),
    ("b", 1e9),
    ("万", 1e4),
    ("亿", 1e8),
];
const WORDS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty";

/// A number as it is written.
pub struct Figure<'a> {
    pub text: &'a str,
    /// It is borne out if any of these is, with each of its values.
    pub readings: Vec<Vec<Value>>,
}

#[derive(Clone, Copy)]
pub struct Value {
    pub amount: f64,
    /// How far the true amount may be from it.
    pub slack: f64,
}

impl Value {
    /// `digits` has at most a point. Zeros at the end of a `rough` one are no claim.
    fn of(digits: &str, is_rough: bool) -> Option<Self> {
        let amount: f64 = digits.parse().ok()?;
        let places = match digits.split_once('.') {
            Some((_, fraction)) => -(fraction.len() as i32),
            None if is_rough => (digits.len() - digits.trim_end_matches('0').len()) as i32,
            None => 0,
        };
        let slack = 10f64.powi(places) / 2.0;
        Some(Self { amount, slack: if places > 0 { slack.min(amount / 10.0) } else { slack } })
    }

    fn times(self, factor: f64) -> Self {
        Self { amount: self.amount * factor, slack: self.slack * factor }
    }
}

/// From programs, which write decimal points. A comma may part thousands, or the items of a list.
pub fn printed(text: &str) -> Vec<f64> {
    let plain = pattern!(r"[0-9]+(\.[0-9]+)?([eE][+-][0-9]+)?").find_iter(text);
    let grouped = pattern!(r"[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?").find_iter(text);
    plain.chain(grouped).filter_map(|number| number.as_str().replace(',', "").parse().ok()).collect()
}

pub fn in_words(text: &str) -> impl Iterator<Item = (&str, f64)> {
    text.split(|c: char| !c.is_alphanumeric()).filter_map(|word| Some((word, amount_of(word)? as f64)))
}

fn amount_of(word: &str) -> Option<usize> {
    let place = |words: &str| words.split(' ').position(|known| known.eq_ignore_ascii_case(word));
    let tens = place("thirty forty fifty sixty seventy eighty ninety").map(|place| 30 + 10 * place);
    let large = place("hundred thousand million billion").map(|place| [100, 1000, 1_000_000, 1_000_000_000][place]);
    place(WORDS).or(tens).or(large)
}

pub fn figures(text: &str) -> impl Iterator<Item = Figure<'_>> {
    let has_lines = text.contains('\n');
    let numbers = pattern!(r"\.?[0-9]+(?:[.,'’][0-9]+|[ \u{a0}\u{202f}][0-9]{3}(?-u:\b))*([eE][+-][0-9]+)?");
    numbers.find_iter(text).filter_map(move |found| {
        let is_after_a_word = text[..found.start()].ends_with(|c: char| c.is_alphanumeric() || c == '.');
        let written = if is_after_a_word { found.as_str().trim_start_matches('.') } else { found.as_str() };
        let start = found.end() - written.len();
        let before = &text[text.floor_char_boundary(start.saturating_sub(20))..start];
        let after = &text[found.end()..];

        // As in `Q3`. A longer one may be `CAD5000`.
        let is_a_name = before.ends_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        let is_a_bullet = has_lines
            && (after.starts_with(". ") || after.starts_with(") "))
            && pattern!(r"(^|\n) *$").is_match(before);
        if written.len() < 3 && (is_a_name || is_a_bullet) {
            return None;
        }
        let is_rough =
            pattern!(r"(?i)(about|around|roughly|approx\w*\.?|nearly|almost|some|~|≈|约)\s*\W?\s*$").is_match(before);
        let as_written = readings(written, is_rough);
        let mut readings = Vec::new();
        for factor in factors(written, after) {
            readings.extend(as_written.iter().map(|values| values.iter().map(|value| value.times(factor)).collect()));
        }
        Some(Figure { text: written, readings })
    })
}

/// What the word `after` a number may multiply it by.
fn factors(written: &str, after: &str) -> Vec<f64> {
    let word = pattern!(r"^ ?([A-Za-z]+|万|亿|%|％)").find(after).map_or("", |found| found.as_str().trim_start());
    let word = &*word.to_lowercase();
    match SCALES.iter().find(|(name, _)| *name == word) {
        // `5 m` may be metres.
        Some(&(_, factor)) if ["m", "b"].contains(&word) && !after.starts_with(['M', 'B']) => vec![factor, 1.0],
        Some(&(_, factor)) => vec![factor],
        None if ["%", "％", "percent"].contains(&word) && !written.ends_with("00") => vec![0.01, 1.0],
        None => vec![1.0],
    }
}

/// With a decimal point or a decimal comma; or, where it can be neither or has spaces, as several numbers.
fn readings(written: &str, is_rough: bool) -> Vec<Vec<Value>> {
    if written.contains(['e', 'E']) {
        return Vec::from_iter(written.parse().ok().map(|amount: f64| vec![Value { amount, slack: amount / 200.0 }]));
    }
    let by_point =
        pattern!(r"^([0-9]*|[1-9][0-9]{0,2}([,'’\s][0-9]{2,3})*[,'’\s][0-9]{3})(\.[0-9]+)?$").is_match(written);
    let by_comma = pattern!(r"^([0-9]+|[1-9][0-9]{0,2}([.'’\s][0-9]{3})+)(,[0-9]+)?$").is_match(written);
    let digits = |mark: char| {
        written.chars().filter(|c| c.is_ascii_digit() || *c == mark).collect::<String>().replace(mark, ".")
    };
    let whole = [(by_point, '.'), (by_comma, ',')].into_iter().filter(|(fits, _)| *fits);
    let mut readings: Vec<_> = whole.map(|(_, mark)| Vec::from_iter(Value::of(&digits(mark), is_rough))).collect();
    if readings.is_empty() || written.contains(' ') {
        readings.push(apart(written));
    }
    readings.retain(|values| !values.is_empty());
    readings
}

/// As several numbers, such as a list or the parts of a date.
fn apart(written: &str) -> Vec<Value> {
    let mut values = Vec::new();
    for piece in written.split([',', ' ', '\'', '’']) {
        match Value::of(piece, false) {
            Some(value) => values.push(value),
            None => values.extend(piece.split('.').filter_map(|part| Value::of(part, false))),
        }
    }
    values
}
