//! A table in a file of separated values: its columns, and which of its lines are rows.

use std::io::Read;
use std::path::PathBuf;

use csv::StringRecord;

use super::Format;
use super::layout::{SAMPLE_ROWS, Sample, are_both_rows, place, reach, reader};
use super::names::unused;
use crate::error::{Error, Result};

const SAMPLE_BYTES: u64 = 256 << 10;
pub const MOST_COLUMNS: usize = 1000;
const LONGEST_ROW: usize = 16 << 20;

pub struct Sheet {
    /// What messages call it.
    name: String,
    path: PathBuf,
    pub format: Format,
    separator: u8,
    line_end: u8,
    pub columns: Vec<String>,
    header: Option<StringRecord>,
    /// How many records come before the first row.
    start: u64,
}

impl Sheet {
    /// `format` is that of the user's file, which we may have converted.
    pub fn open(name: &str, path: PathBuf, format: Format, must_have_a_header: bool) -> Result<Option<Self>> {
        let mut sheet = Self {
            name: name.to_owned(),
            path,
            format,
            separator: b',',
            line_end: b'\n',
            columns: Vec::new(),
            header: None,
            start: 0,
        };
        let mut bytes = Vec::new();
        sheet.decoded()?.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
        if bytes.contains(&0) {
            return Err(sheet.mistake("is not a text file", "Save it as CSV in UTF-8, or as XLSX."));
        }
        let text = String::from_utf8_lossy(&bytes);
        if text.contains('\r') && !text.contains('\n') {
            sheet.line_end = b'\r';
        }
        let sample = Sample { text: &text, line_end: sheet.line_end, format };
        sheet.separator = sample.separator();

        let rows = sample.table(sheet.separator);
        let Some((first, rest)) = rows.split_first() else { return Ok(None) };
        let width = rows.iter().map(reach).max().unwrap_or_default().min(first.len());
        if width > MOST_COLUMNS {
            return Err(
                sheet.mistake("has more columns than the limit of 1,000", "Leave out those that are not needed.")
            );
        }
        let has_header = must_have_a_header
            || format == Format::Json
            || !rest.first().is_some_and(|next| are_both_rows(first, next));
        for (number, cell) in (1..=width).zip(first) {
            let words: Vec<_> = cell.split_whitespace().collect();
            let name = if has_header && !words.is_empty() { words.join(" ") } else { format!("column{number}") };
            sheet.columns.push(unused(&name, sheet.columns.iter()));
        }
        sheet.start = place(first) + u64::from(has_header);
        sheet.header = has_header.then(|| first.clone());
        Ok(Some(sheet))
    }

    /// Whether its numbers are likely to have decimal points. Where commas are decimal, they separate nothing else.
    pub fn is_from_a_program(&self) -> bool {
        self.separator == b','
    }

    /// Calls `take` with each row and its line, in the first `most` records. Returns the notes under the table, which are no rows.
    pub fn each_row(&self, most: u64, mut take: impl FnMut(u64, &StringRecord) -> Result<()>) -> Result<Vec<String>> {
        let mut reader = reader(self.separator, self.line_end, self.decoded()?);
        let mut row = StringRecord::new();
        // Lines that are notes, unless a row follows them.
        let mut notes = Vec::<(u64, StringRecord)>::new();
        let mut follows_a_gap = false;
        let mut open_quote = None;
        while reader.position().record() < most
            && reader.read_record(&mut row).map_err(|error| self.unreadable(&error))?
        {
            if place(&row) < self.start || self.header.as_ref() == Some(&row) {
                continue;
            }
            // A record's own position is before the empty lines above it.
            let first_line = row.position().map_or(0, csv::Position::line);
            let line = (reader.position().line() - 1).max(first_line).max(place(&row) + 1);
            self.check(&row, line)?;
            open_quote = row.as_slice().ends_with('\n').then_some(first_line);

            let filled = row.iter().filter(|cell| !cell.trim().is_empty()).take(2).count();
            let stands_apart = filled == 1 && self.columns.len() > 1 && (row.len() == 1 || follows_a_gap);
            if filled == 0 {
                follows_a_gap = true;
            } else if stands_apart && row[0].contains(char::is_alphabetic) && notes.len() < SAMPLE_ROWS {
                notes.push((line, row.clone()));
            } else {
                follows_a_gap = false;
                notes.drain(..).try_for_each(|(line, row)| take(line, &row))?;
                take(line, &row)?;
            }
        }
        if let Some(line) = open_quote.filter(|_| reader.is_done()) {
            let problem = format!("has a quote in line {line} that is never closed");
            return Err(self.mistake(&problem, "Close it, or remove it."));
        }
        Ok(notes.iter().map(|(_, row)| row[0].trim().to_owned()).collect())
    }

    fn check(&self, row: &StringRecord, line: u64) -> Result<()> {
        let width = self.columns.len();
        if row.as_slice().len() > LONGEST_ROW {
            let problem = format!("has a row of over 16 MiB in line {line}");
            return Err(self.mistake(&problem, "Look there for a quote that is never closed."));
        }
        if row.len() > width && reach(row) > width {
            let problem = format!("has {} cells in line {line}, and only {width} columns", row.len());
            return Err(self.mistake(&problem, "Name every column, and put a cell that holds the separator in quotes."));
        }
        if row.as_slice().contains('\n') && row.iter().any(|cell| self.has_swallowed_rows(cell)) {
            let problem = format!("has a quote above line {line} that runs over several rows");
            return Err(self.mistake(&problem, "Close it, or remove it."));
        }
        Ok(())
    }

    fn has_swallowed_rows(&self, cell: &str) -> bool {
        let width = self.columns.len();
        let is_a_row = |text: &str| text.bytes().filter(|byte| *byte == self.separator).count() + 1 == width;
        width > 1 && cell.contains('"') && cell.rsplit_once('\n').is_some_and(|(lines, _)| lines.lines().all(is_a_row))
    }

    fn decoded(&self) -> Result<impl Read> {
        let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Ok(builder.utf8_passthru(true).strip_bom(true).build(fs_err::File::open(&self.path)?))
    }

    fn unreadable(&self, error: &csv::Error) -> Error {
        match (error.kind(), error.position()) {
            (csv::ErrorKind::Utf8 { .. }, Some(place)) => {
                self.mistake(&format!("is not UTF-8 in line {}", place.line()), "Save it as \"CSV UTF-8\", or as XLSX.")
            }
            _ => self.mistake(&format!("cannot be read: {error}"), "Save it again as CSV."),
        }
    }

    fn mistake(&self, problem: &str, hint: &str) -> Error {
        Error::usage(format!("{} {problem}", self.name)).hint(hint)
    }
}
