//! Guesses from the start of a file how its cells are separated, and where its table begins.

use std::io::Read;

use csv::StringRecord;

use super::Format;
use super::date::{Moment, Order};
use super::number::Number;

const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
/// For a file of one column. No text holds it.
const NO_SEPARATOR: u8 = 0;
pub const SAMPLE_ROWS: usize = 50;

pub struct Sample<'a> {
    pub text: &'a str,
    pub line_end: u8,
    pub format: Format,
}

impl Sample<'_> {
    pub fn separator(&self) -> u8 {
        if self.format != Format::Separated {
            return b',';
        }
        let named = self.text.trim_start_matches('"').strip_prefix("sep=").and_then(|rest| rest.bytes().next());
        named.unwrap_or_else(|| best_separator(|separator| self.rows(separator)))
    }

    /// The first rows of the table, without what stands above it.
    pub fn table(&self, separator: u8) -> Vec<StringRecord> {
        let mut rows = self.rows(separator);
        if self.format != Format::Json {
            let start = header_after_a_gap(&rows, |pair| self.has_gap(&pair[0], &pair[1]));
            let start = start.unwrap_or_else(|| title_rows(&rows));
            rows.drain(..start);
        }
        rows
    }

    fn rows(&self, separator: u8) -> Vec<StringRecord> {
        let is_row = |row: &StringRecord| filled(row) > 0 && (self.format == Format::Json || !is_a_remark(row));
        let records = reader(separator, self.line_end, self.text.as_bytes()).into_records();
        records.flatten().filter(is_row).take(SAMPLE_ROWS).collect()
    }

    fn has_gap(&self, above: &StringRecord, below: &StringRecord) -> bool {
        let first_byte = below.position().and_then(|start| self.text.as_bytes().get(start.byte() as usize));
        place(below) > place(above) + 1 || first_byte == Some(&b'\n')
    }
}

fn is_a_remark(row: &StringRecord) -> bool {
    row[0].starts_with("sep=") || place(row) == 0 && filled(row) == 1 && row[0].starts_with("# ")
}

/// How many cells it has, up to the last that is filled.
pub fn reach(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

/// The `\r` of a CRLF stays in the last cell, which is trimmed. That keeps the count of lines right.
pub fn reader<R: Read>(separator: u8, line_end: u8, source: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .terminator(csv::Terminator::Any(line_end))
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(128 << 10)
        .from_reader(source)
}

pub fn place(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::record)
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_number(cell: &str) -> bool {
    Number::read_both(cell.trim()).iter().any(Option::is_some)
}

fn is_value(cell: &str) -> bool {
    is_number(cell) || Order::BOTH.iter().any(|order| Moment::read(cell.trim(), *order).is_some())
}

/// The one that cuts the most lines into the same number of cells. In one column, a comma may be decimal.
fn best_separator(sample: impl Fn(u8) -> Vec<StringRecord>) -> u8 {
    let lines = sample(NO_SEPARATOR);
    if lines.len() > 1
        && !lines[0][0].contains(SEPARATORS.map(char::from))
        && lines[1..].iter().all(|line| is_value(&line[0]))
    {
        return NO_SEPARATOR;
    }
    let score = |separator: &u8| {
        let rows = sample(*separator);
        let alike = |row: &StringRecord| rows.iter().filter(|other| other.len() == row.len()).count();
        rows.iter()
            .filter(|row| row.len() > 1)
            .map(alike)
            .max()
            .filter(|alike| alike * 2 > rows.len() || *separator == b',')
    };
    SEPARATORS.into_iter().rev().max_by_key(score).filter(|best| score(best).is_some()).unwrap_or(b',')
}

/// Under a few lines about the export and an empty one, a full row of words with figures below it.
fn header_after_a_gap(rows: &[StringRecord], follows_a_gap: impl Fn(&[StringRecord]) -> bool) -> Option<usize> {
    let has_figures = |row: &StringRecord| row.iter().any(is_value);
    let is_header = |three: &[StringRecord]| {
        follows_a_gap(&three[..2])
            && !has_figures(&three[1])
            && has_figures(&three[2])
            && filled(&three[1]) >= filled(&three[2])
    };
    // Where a table has begun above, this is only a row with no figures.
    let has_begun = |above: &[StringRecord]| {
        above.windows(2).any(|pair| {
            !has_figures(&pair[0]) && has_figures(&pair[1]) && filled(&pair[0]) >= filled(&rows[above.len()])
        })
    };
    rows.windows(3).take(10).position(is_header).map(|place| place + 1).filter(|place| !has_begun(&rows[..*place]))
}

/// How many rows stand above the header: those that fill too little of the table's width to name its columns.
fn title_rows(rows: &[StringRecord]) -> usize {
    let mut widths: Vec<_> = rows.iter().map(filled).filter(|filled| *filled > 1).collect();
    widths.sort_unstable();
    let width = widths.get(widths.len() / 2).copied().unwrap_or(1);
    if width == 1 || widths.len() == 1 && rows.len() > 2 {
        let words = rows.iter().take_while(|row| !row.iter().any(is_value)).count();
        return if words <= 3 && words < rows.len() { words.saturating_sub(1) } else { 0 };
    }
    let is_header = |row: &StringRecord| {
        let is_label = row[0].trim_end().ends_with([':', '：']);
        let lacks_the_first = filled(row) + 1 == width && row[0].trim().is_empty();
        !is_label && (filled(row) * 3 > width * 2 || lacks_the_first)
    };
    rows.iter().position(is_header).unwrap_or_default()
}

/// A header may hold years, dates or a series such as sizes, but no other numbers where the next line has them too.
pub fn are_both_rows(first: &StringRecord, next: &StringRecord) -> bool {
    let is_year = |cell: &str| cell.trim().parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let is_amount = |cell: &str| is_number(cell) && !is_year(cell);
    let wholes = Vec::from_iter(first.iter().filter_map(|cell| cell.trim().parse::<i64>().ok()));
    let is_a_series = wholes.len() > 2
        && wholes
            .windows(3)
            .all(|three| three[1] > three[0] && three[2].abs_diff(three[1]) == three[1].abs_diff(three[0]));
    !is_a_series
        && first.iter().any(is_amount)
        && first.iter().zip(next).all(|(above, below)| is_value(above) == is_value(below) || below.trim().is_empty())
}
