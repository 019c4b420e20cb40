//! Numbers as spreadsheets write them.

use rusqlite::types::ValueRef;

const UNITS: [&str; 22] = [
    "R$", "US$", "HK$", "kr", "zł", "Kč", "$", "€", "£", "¥", "￥", "₹", "₩", "元", "%", "USD", "EUR", "GBP", "CNY",
    "CHF", "JPY", "RMB",
];
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What stands before the fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Self; 2] = [Self::Point, Self::Comma];

    /// This mark, and the one that then parts the thousands.
    fn signs(self) -> (char, char) {
        if self == Self::Point { ('.', ',') } else { (',', '.') }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number {
    pub value: ValueRef<'static>,
    /// A currency or `%`, or empty.
    pub unit: &'static str,
}

impl Number {
    pub fn read(text: &str, mark: Mark) -> Option<Self> {
        Written::of(text)?.read(mark)
    }

    /// With each mark, in the order of `Mark::BOTH`.
    pub fn read_both(text: &str) -> [Option<Self>; 2] {
        let Some(written) = Written::of(text) else { return [None; 2] };
        match written.read(Mark::Point) {
            Some(number) if !has_a_mark(written.digits) => [Some(number); 2],
            by_point => [by_point, written.read(Mark::Comma)],
        }
    }
}

/// A number with its sign and its unit taken off.
struct Written<'a> {
    is_negative: bool,
    unit: &'static str,
    digits: &'a str,
}

impl<'a> Written<'a> {
    /// The sign and the unit may stand in any order.
    fn of(text: &'a str) -> Option<Self> {
        let mut written = Self { is_negative: false, unit: "", digits: text };
        let mut has_sign = false;
        while !is_bare(written.digits) {
            let rest = if !has_sign && let Some((is_negative, rest)) = strip_sign(written.digits) {
                has_sign = true;
                written.is_negative = is_negative;
                rest
            } else if written.unit.is_empty() {
                let (unit, rest) = strip_unit(written.digits)?;
                written.unit = unit;
                rest
            } else {
                return None;
            };
            written.digits = rest.trim();
        }
        Some(written)
    }

    fn read(&self, mark: Mark) -> Option<Number> {
        let value = match simple(self.digits, mark).or_else(|| elaborate(self.digits, mark))? {
            ValueRef::Integer(whole) if self.is_negative => ValueRef::Integer(-whole),
            ValueRef::Real(real) if self.is_negative => ValueRef::Real(-real),
            value => value,
        };
        Some(Number { value, unit: self.unit })
    }
}

fn is_bare(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'9' | b'.' | b',', .., b'0'..=b'9'])
}

pub fn has_a_mark(text: &str) -> bool {
    text.bytes().any(|byte| byte == b'.' || byte == b',')
}

/// Whether it is negative, and the rest.
fn strip_sign(text: &str) -> Option<(bool, &str)> {
    if let Some(rest) = text.strip_prefix('+') {
        let is_a_phone_number = rest.len() >= 8 && !has_a_mark(rest);
        return (!is_a_phone_number).then_some((false, rest));
    }
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let rest = text.strip_prefix(['-', '−']).or_else(in_brackets).or_else(|| text.strip_suffix('-'))?;
    Some((true, rest))
}

/// The unit at either end, and the rest.
pub fn strip_unit(text: &str) -> Option<(&'static str, &str)> {
    // One byte rules out most units, and costs less than comparing strings.
    let may_fit =
        |unit: &&str| unit.bytes().next() == text.bytes().next() || unit.as_bytes().last() == text.as_bytes().last();
    let strip = |unit: &'static str| Some((unit, text.strip_prefix(unit).or_else(|| text.strip_suffix(unit))?));
    UNITS.iter().copied().filter(may_fit).find_map(strip)
}

/// Most numbers are a few digits with at most a mark. Up to 15 digits, one division rounds as parsing would.
fn simple(text: &str, mark: Mark) -> Option<ValueRef<'static>> {
    if text.len() > 15 || is_padded(text) {
        return None;
    }
    let mut digits = 0;
    let mut scale = None;
    for byte in text.bytes() {
        if byte.is_ascii_digit() {
            digits = digits * 10 + i64::from(byte - b'0');
            scale = scale.map(|scale| scale * 10.0);
        } else if scale.is_none() && char::from(byte) == mark.signs().0 {
            scale = Some(1.0);
        } else {
            return None;
        }
    }
    Some(scale.map_or(ValueRef::Integer(digits), |scale| ValueRef::Real(digits as f64 / scale)))
}

/// With groups, an exponent or many digits.
fn elaborate(text: &str, mark: Mark) -> Option<ValueRef<'static>> {
    let (decimal, thousands) = mark.signs();
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = match mantissa.split_once(decimal) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (mantissa, None),
    };
    // `12E3` is more often a code than a number.
    let is_code = exponent.len() > 1 && fraction.is_none() && !exponent.contains(['+', '-']);
    let has_a_whole = is_digits(whole) || whole.is_empty() && fraction.is_some() || is_grouped(whole, thousands);
    if is_code || is_padded(whole) || !has_a_whole || !fraction.is_none_or(is_digits) {
        return None;
    }

    let mut plain = String::with_capacity(text.len() + 2);
    plain.extend(whole.chars().filter(char::is_ascii_digit));
    if fraction.is_none() && exponent.is_empty() {
        return plain.parse().ok().map(ValueRef::Integer);
    }
    plain.extend([".", fraction.unwrap_or("0"), exponent]);
    plain.parse().ok().filter(|value: &f64| value.is_finite()).map(ValueRef::Real)
}

/// A code such as `007`, whose zeros a number would lose.
pub fn is_padded(digits: &str) -> bool {
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In threes, or as in India, in twos before the last three.
fn is_grouped(whole: &str, thousands: char) -> bool {
    let Some(gap) = whole.chars().find(|c| *c == thousands || GAPS.contains(c)) else { return false };
    let mut sizes = whole.split(gap).map(|group| if is_digits(group) { group.len() } else { 0 });
    let (Some(3), Some(first @ 1..=3)) = (sizes.next_back(), sizes.next()) else { return false };
    let is_indian = gap == ',' && first < 3 && sizes.clone().all(|size| size == 2);
    !whole.starts_with('0') && (is_indian || sizes.all(|size| size == 3))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str, mark: Mark) -> Option<f64> {
        Number::read(text, mark).map(|number| match number.value {
            ValueRef::Integer(whole) => whole as f64,
            other => other.as_f64().unwrap(),
        })
    }

    #[test]
    fn signs_and_units_come_off_in_any_order() {
        for text in ["-$1,234.50", "$-1234.5", "($1,234.50)", "1 234.50- €", "−1'234.5", "-1.2345E+03", "USD -1,234.50"]
        {
            assert_eq!(value(text, Mark::Point), Some(-1234.5), "{text}");
        }
        assert_eq!(value("12,34,567", Mark::Point), Some(1_234_567.0));
    }

    #[test]
    fn what_only_looks_like_a_number_is_none() {
        for text in [
            "",
            "-",
            "007",
            "12E3",
            "1,23",
            "0,750",
            "1.2.3",
            "+4915112345678",
            "2024-01-05",
            "12 pcs",
            "1e",
            "++5",
            "99999999999999999999",
        ] {
            assert_eq!(value(text, Mark::Point), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn both_spellings_give_the_same_value(thousands in 1..999u32, ones in 0..999u32, cents in 0..99u32, junk in "[-+(),.$%€ eE0-9函]{0,9}") {
            let expected = format!("{thousands}{ones:03}.{cents:02}").parse().ok();
            prop_assert_eq!(value(&format!("{thousands},{ones:03}.{cents:02}"), Mark::Point), expected);
            prop_assert_eq!(value(&format!("{thousands}.{ones:03},{cents:02} €"), Mark::Comma), expected);
            prop_assert_eq!(value(&format!("{thousands}{ones:03}.{cents:02}"), Mark::Point), expected);
            prop_assert!(value(&junk, Mark::Comma).is_none_or(f64::is_finite));
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn the_short_ways_agree_with_the_long_one(
            text in crate::fuzz::mangled(&["1234.5", "0,75", "-1.234,56 €", "($1,234.50)", "1.5E+03", "12,34,567"]),
        ) {
            prop_assert_eq!(Number::read_both(&text), Mark::BOTH.map(|mark| Number::read(&text, mark)));
            for mark in Mark::BOTH {
                prop_assert!(value(&text, mark).is_none_or(f64::is_finite));
                if is_bare(&text) && simple(&text, mark).is_some() {
                    prop_assert_eq!(simple(&text, mark), elaborate(&text, mark));
                }
            }
        }
    }
}
