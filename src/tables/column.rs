//! What a column holds and how it is spelled, decided from all of its cells.

use rusqlite::types::ValueRef;

use super::date::{Moment, Order, starts_with_a_year};
use super::number::{Mark, Number, has_a_mark, is_padded, strip_unit};
use crate::output::{clip, pattern};

const BLANKS: [&str; 12] = ["-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none", "nil", "\\n", "?"];
/// A column that has shown only words for this many cells is text.
const WORDS_ENOUGH: u64 = 1000;
const MOST_EXAMPLES: usize = 6;

/// What settles a spelling that can be read in two ways.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spelling {
    pub mark: Option<Mark>,
    pub order: Option<Order>,
    /// A column that cannot be read for sure stays as it is written.
    pub as_text: bool,
}

impl Spelling {
    /// What the user has said of it, the latest word first.
    pub fn told_in(text: &str) -> Self {
        // "To one decimal point" and "the latest month first" are no answers.
        let phrases = pattern!(
            r"(?i)(?:^|[.;:,(\n]|\b(?:are|is|it's|has|have|with|uses?|them|and)\b)\s*(?:an? )?(decimal point|decimal comma|day.first|month.first|as text)"
        );
        let said = Vec::from_iter(phrases.captures_iter(text).map(|found| found[1].to_lowercase()));
        let latest =
            |signs: [&str; 2]| said.iter().rev().find_map(|phrase| signs.iter().position(|sign| phrase.contains(sign)));
        Self {
            mark: latest(["point", "comma"]).map(|place| Mark::BOTH[place]),
            order: latest(["day", "month"]).map(|place| Order::BOTH[place]),
            as_text: said.iter().any(|phrase| phrase == "as text"),
        }
    }

    /// What all of a table's columns that show a spelling agree on.
    pub fn shown_by(surveys: &[Survey]) -> Self {
        let agreed =
            |choices: Vec<usize>| choices.first().copied().filter(|first| choices.iter().all(|other| other == first));
        let of_numbers =
            surveys.iter().filter(|survey| survey.holds(&survey.numbers)).filter_map(|survey| survey.numbers.choice());
        let of_dates =
            surveys.iter().filter(|survey| survey.holds(&survey.dates)).filter_map(|survey| survey.dates.choice());
        Self {
            mark: agreed(of_numbers.collect()).map(|place| Mark::BOTH[place]),
            order: agreed(of_dates.collect()).map(|place| Order::BOTH[place]),
            as_text: false,
        }
    }
}

/// A cell, with its line.
type Example = Option<(u64, String)>;

fn keep_first(example: &mut Example, line: u64, cell: &str) {
    example.get_or_insert_with(|| (line, clip(cell, 40)));
}

/// How the cells fare under the two ways to read them.
#[derive(Default)]
struct Readings {
    /// Cells that can be read in at least one.
    count: u64,
    /// A cell that can be read only in the one, and one that can be read only in the other.
    only: [Example; 2],
    /// A cell that means two things.
    twofold: Example,
}

impl Readings {
    fn note<T: PartialEq>(&mut self, readings: [Option<T>; 2], line: u64, cell: &str) -> Option<T> {
        let example = match &readings {
            [None, None] => return None,
            [Some(one), Some(other)] => (one != other).then_some(&mut self.twofold),
            [one, _] => Some(&mut self.only[usize::from(one.is_none())]),
        };
        if let Some(example) = example {
            keep_first(example, line, cell);
        }
        self.count += 1;
        readings.into_iter().flatten().next()
    }

    /// The way that some cells need and none rules out.
    fn choice(&self) -> Option<usize> {
        match self.only {
            [Some(_), None] => Some(0),
            [None, Some(_)] => Some(1),
            _ => None,
        }
    }

    /// Whether the cell that means two things has a point.
    fn is_dotted(&self) -> bool {
        self.twofold.as_ref().is_some_and(|(_, cell)| cell.contains('.'))
    }

    /// The way to read them, or why there is none. `ways` has what each would be called.
    fn settle(&self, fallback: Option<usize>, ways: [&str; 2]) -> Result<usize, String> {
        match (&self.only, &self.twofold) {
            ([Some((first, one)), Some((second, other))], _) => {
                Err(format!("it has `{one}` in line {first} but `{other}` in line {second}. Spell them alike"))
            }
            (_, Some((line, cell))) => self.choice().or(fallback).ok_or_else(|| {
                format!("`{cell}` in line {line} can be read in two ways. Answer \"{}\" or \"{}\"", ways[0], ways[1])
            }),
            _ => Ok(self.choice().unwrap_or_default()),
        }
    }
}

#[derive(Default)]
pub struct Survey {
    filled: u64,
    numbers: Readings,
    dates: Readings,
    /// A cell that is neither, and one such that has digits.
    other: Example,
    odd: Example,
    examples: Vec<String>,
    unit: &'static str,
    /// It has codes with leading zeros, or amounts in several currencies.
    is_text: bool,
    has_plain_whole: bool,
    /// Of the cells such as `1,234`, one ends in a zero.
    has_final_zero: bool,
    has_fraction: bool,
    has_time: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Text,
    Number {
        mark: Mark,
        unit: &'static str,
        is_whole: bool,
    },
    Date {
        order: Order,
        has_time: bool,
    },
    /// With the reason. It is loaded as text.
    Doubtful(String),
}

pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// The first different values. It has them all if there are few.
    pub examples: Vec<String>,
    /// Among numbers or dates, how many cells are something else, and the first of those.
    pub strays: Option<(u64, String)>,
}

impl Survey {
    pub fn see(&mut self, line: u64, cell: &str) {
        if cell.is_empty() {
            return;
        }
        if self.examples.len() <= MOST_EXAMPLES && !self.examples.iter().any(|example| example == cell) {
            self.examples.push(cell.to_owned());
        }
        if self.is_text || self.filled >= WORDS_ENOUGH && self.numbers.count + self.dates.count == 0 {
            return;
        }
        if !(self.see_settled_date(cell) || self.see_number(line, cell) || self.see_date(line, cell)) {
            if is_blank(cell) {
                return;
            }
            self.see_other(line, cell);
        }
        self.filled += 1;
    }

    /// Once a column has shown dates and which way round they are, most cells need only that one reading.
    fn see_settled_date(&mut self, cell: &str) -> bool {
        let choice = self.dates.choice();
        if self.dates.count == 0 || choice.is_none() && !starts_with_a_year(cell) {
            return false;
        }
        let Some(moment) = Moment::read(cell, Order::BOTH[choice.unwrap_or_default()]) else { return false };
        self.dates.count += 1;
        self.has_time |= moment.has_time();
        true
    }

    fn see_number(&mut self, line: u64, cell: &str) -> bool {
        let numbers = Number::read_both(cell);
        let Some(Number { unit, .. }) = self.numbers.note(numbers, line, cell) else { return false };
        if !unit.is_empty() {
            self.is_text |= !self.unit.is_empty() && self.unit != unit;
            self.unit = unit;
        }
        if has_a_mark(cell) {
            self.has_final_zero |= cell.trim_end_matches(|c: char| !c.is_ascii_digit()).ends_with('0');
        } else {
            self.has_plain_whole = true;
        }
        self.has_fraction |= numbers.iter().flatten().all(|number| matches!(number.value, ValueRef::Real(_)));
        true
    }

    fn see_date(&mut self, line: u64, cell: &str) -> bool {
        let moments = Order::BOTH.map(|order| Moment::read(cell, order));
        let Some(moment) = self.dates.note(moments, line, cell) else { return false };
        self.has_time |= moment.has_time();
        true
    }

    fn see_other(&mut self, line: u64, cell: &str) {
        // Leading zeros, or more digits than a number holds.
        self.is_text |= cell.bytes().all(|byte| byte.is_ascii_digit()) && (is_padded(cell) || cell.len() > 18);
        keep_first(&mut self.other, line, cell);
        if !cell.starts_with('#') && cell.contains(char::is_numeric) {
            keep_first(&mut self.odd, line, cell);
        }
    }

    fn holds(&self, readings: &Readings) -> bool {
        !self.is_text && readings.count * 2 > self.filled
    }

    /// A spreadsheet pads every fraction with zeros or none. So beside `950`, the `1,200` has no fraction.
    fn mark_by_grouping(&self) -> Option<Mark> {
        (self.has_plain_whole && self.has_final_zero && self.numbers.twofold.is_some()).then_some(Mark::Point)
    }

    /// `told` is the user's word, and `around` what the rest of the table shows.
    pub fn decide(self, name: String, told: Spelling, around: Spelling, is_from_a_program: bool) -> Column {
        let (kind, fitting) = if self.holds(&self.numbers) {
            (self.number_kind(told, around, is_from_a_program), self.numbers.count)
        } else if self.holds(&self.dates) {
            (self.date_kind(told, around), self.dates.count)
        } else if self.is_text && !self.unit.is_empty() {
            (Err("it has amounts in several units. Give the unit a column of its own".to_owned()), self.filled)
        } else {
            (Ok(Kind::Text), self.filled)
        };
        let misfits = self.filled - fitting;
        let kind = match (kind, self.doubt_about_misfits()) {
            (Ok(_), Some(doubt)) if misfits > 0 => Err(doubt),
            (kind, _) => kind,
        };
        let strays = self.other.filter(|_| misfits > 0 && kind.is_ok()).map(|(_, cell)| (misfits, cell));
        let kind = kind.unwrap_or_else(|reason| if told.as_text { Kind::Text } else { Kind::Doubtful(reason) });
        Column { name, kind, examples: self.examples, strays }
    }

    fn number_kind(&self, told: Spelling, around: Spelling, is_from_a_program: bool) -> Result<Kind, String> {
        let is_dotted = self.numbers.is_dotted();
        // Programs write decimal points, so there the user's word on another file does not count.
        let usual = match (is_from_a_program, is_dotted) {
            (false, _) => None,
            (true, true) => Some(Mark::Point),
            (true, false) => self.mark_by_grouping(),
        };
        let fallback = around.mark.or(usual).or(told.mark).map(|mark| mark as usize);
        let mark = Mark::BOTH[self.numbers.settle(fallback, ["decimal point", "decimal comma"])?];
        let is_whole = !self.has_fraction && (self.numbers.twofold.is_none() || is_dotted == (mark == Mark::Comma));
        Ok(Kind::Number { mark, unit: self.unit, is_whole })
    }

    fn date_kind(&self, told: Spelling, around: Spelling) -> Result<Kind, String> {
        let usual = self.dates.is_dotted().then_some(Order::DayFirst);
        let fallback = around.order.or(told.order).or(usual).map(|order| order as usize);
        let order = Order::BOTH[self.dates.settle(fallback, ["day first", "month first"])?];
        Ok(Kind::Date { order, has_time: self.has_time })
    }

    /// Why the cells that do not fit the column may not simply count as empty.
    fn doubt_about_misfits(&self) -> Option<String> {
        let problem = match (&self.odd, &self.other) {
            (Some((line, cell)), _) => format!("`{cell}` in line {line} is not like its other cells"),
            (None, None) => "it has both numbers and dates".to_owned(),
            (None, Some(_)) => return None,
        };
        Some(format!("{problem}. Correct it, or answer \"as text\""))
    }
}

fn is_blank(cell: &str) -> bool {
    // An accountant's zero is `$ -`.
    let cell = strip_unit(cell).map_or(cell, |(_, rest)| rest).trim();
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

impl Column {
    pub fn sql_type(&self) -> &'static str {
        match self.kind {
            Kind::Number { is_whole: true, .. } => "INTEGER",
            Kind::Number { .. } => "REAL",
            _ => "TEXT",
        }
    }

    /// A date is written into `buffer`, so that no cell needs an allocation.
    pub fn value<'a>(&self, cell: &'a str, buffer: &'a mut String) -> ValueRef<'a> {
        match self.kind {
            _ if cell.is_empty() => ValueRef::Null,
            Kind::Text | Kind::Doubtful(_) => cell.into(),
            Kind::Number { mark, .. } => Number::read(cell, mark).map_or(ValueRef::Null, |number| number.value),
            Kind::Date { order, has_time } => {
                let Some(moment) = Moment::read(cell, order) else { return ValueRef::Null };
                buffer.clear();
                moment.write_iso(has_time, buffer);
                buffer.as_str().into()
            }
        }
    }

    /// For a model, which must query to see any figure.
    pub fn remark(&self) -> String {
        match &self.kind {
            Kind::Number { unit: "", .. } => String::new(),
            Kind::Number { unit, .. } => format!("in {unit}"),
            Kind::Date { order, has_time } => {
                let example = self.examples.iter().find_map(|cell| Moment::read(cell, *order));
                example.map(|moment| format!("such as '{}'", moment.iso(*has_time))).unwrap_or_default()
            }
            _ => {
                let shown = if self.examples.len() > MOST_EXAMPLES { 2 } else { MOST_EXAMPLES };
                let examples: Vec<_> =
                    self.examples.iter().take(shown).map(|cell| format!("'{}'", clip(cell, 40))).collect();
                format!("{}{}", if shown < MOST_EXAMPLES { "such as " } else { "" }, examples.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(cells: &[&str]) -> Column {
        let mut survey = Survey::default();
        cells.iter().for_each(|cell| survey.see(1, cell));
        survey.decide(String::new(), Spelling::default(), Spelling::default(), true)
    }

    #[test]
    fn a_date_with_a_hyphen_in_fifth_place_need_not_start_with_its_year() {
        assert!(matches!(column(&["1-1-2024", "1-12-2024"]).kind, Kind::Doubtful(_)));
        let column = column(&["June-05-24", "July-06-24", "xxxx-xx-xx"]);
        assert_eq!(column.value("June-05-24", &mut String::new()), "2024-06-05".into());
        assert_eq!(column.value("xxxx-xx-xx", &mut String::new()), ValueRef::Null);
    }
}
