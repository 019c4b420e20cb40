//! Turns workbooks and JSON into separated values, so that every format is cleaned by the same code.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Format;
use crate::error::{Error, Result};

/// The name of each table in a file, and where its copy is.
pub type Parts = Vec<(String, PathBuf)>;

/// A database has none, since it needs no cleaning.
pub fn parts(name: &str, path: &Path, format: Format, folder: &Path) -> Result<Parts> {
    if fs_err::metadata(path)?.len() > format.most_mebibytes() << 20 {
        return Err(Error::usage(format!("{name} is larger than the limit of {} MiB", format.most_mebibytes()))
            .hint("Split it, or save it as CSV."));
    }
    match format {
        Format::Separated => Ok(vec![(String::new(), path.to_owned())]),
        Format::Json => json(name, path, folder),
        Format::Workbook => workbook(name, path, folder),
        Format::Sqlite => Ok(Vec::new()),
    }
}

fn writer(folder: &Path) -> Result<(csv::Writer<std::fs::File>, PathBuf)> {
    let (file, path) = tempfile::NamedTempFile::new_in(folder)?.keep().map_err(|error| error.error)?;
    Ok((csv::WriterBuilder::new().flexible(true).from_writer(file), path))
}

/// Formulas give the values that were saved with them.
fn workbook(name: &str, path: &Path, folder: &Path) -> Result<Parts> {
    let mut book: Xlsx<_> = calamine::open_workbook(path).map_err(|error| damaged(name, &error))?;
    let is_shown =
        |sheet: &calamine::Sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible;
    let mut parts = Vec::new();
    for sheet in book.sheets_metadata().to_vec().into_iter().filter(is_shown) {
        let copy = write_sheet(name, &mut book, &sheet.name, folder)?;
        parts.push((sheet.name, copy));
    }
    Ok(parts)
}

fn damaged(name: &str, error: &calamine::XlsxError) -> Error {
    Error::usage(format!("{name} cannot be read as a workbook: {error}"))
        .hint("Save it again as XLSX with no password, or as CSV.")
}

fn write_sheet(name: &str, book: &mut Xlsx<impl Read + Seek>, sheet: &str, folder: &Path) -> Result<PathBuf> {
    // A cell that is merged downward holds for each of its rows.
    let merged = book.merge_cells_by_sheet_name(sheet).map_err(|error| damaged(name, &error))?;
    let downward = merged.iter().filter(|range| range.end.0 > range.start.0);
    let last_lines: HashMap<_, _> = downward.map(|range| (range.start, range.end.0)).collect();
    let mut lasts_until = HashMap::new();

    let (mut out, copy) = writer(folder)?;
    let mut cells = book.worksheet_cells_reader(sheet).map_err(|error| damaged(name, &error))?;
    // The range that a sheet declares may be wrong, so it only says how wide to start.
    let right = cells.dimensions().end.1 as usize;
    let mut row = vec![String::new(); right.min(super::sheet::MOST_COLUMNS) + 1];
    let mut present_line = 0;
    while let Some(cell) = cells.next_cell().map_err(|error| damaged(name, &error))? {
        let (line, column) = cell.get_position();
        // Empty rows are written too, so that a line has the number of its row.
        for written in present_line..line {
            out.write_record(&row).map_err(std::io::Error::from)?;
            for (place, text) in row.iter_mut().enumerate() {
                if lasts_until.get(&place).is_none_or(|last| *last <= written) {
                    text.clear();
                }
            }
        }
        present_line = line;
        if matches!(cell.get_value(), DataRef::Empty) {
            continue;
        }

        let place = column as usize;
        row.resize(row.len().max(place + 1), String::new());
        row[place] = text_of(cell.get_value());
        // A merged amount would count once for each row.
        let is_a_label = !matches!(cell.get_value(), DataRef::Float(_) | DataRef::Int(_));
        if is_a_label && let Some(last) = last_lines.get(&(line, column)) {
            lasts_until.insert(place, *last);
        }
    }
    out.write_record(&row).map_err(std::io::Error::from)?;
    out.flush()?;
    Ok(copy)
}

fn text_of(cell: &DataRef) -> String {
    match cell {
        DataRef::DateTime(moment) if !moment.is_duration() => {
            let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
            let time = format!("{hour:02}:{minute:02}:{second:02}");
            if moment.as_f64() < 1.0 { time } else { format!("{year}-{month:02}-{day:02} {time}") }
        }
        other => calamine::Data::from(other.clone()).to_string(),
    }
}

/// An array of objects, JSON Lines, or an object with such arrays. What is nested stays JSON.
fn json(name: &str, path: &Path, folder: &Path) -> Result<Parts> {
    let wrong = |problem: String| {
        Error::usage(format!("{name} {problem}")).hint("Save it in UTF-8, as an array of objects or as JSON Lines.")
    };
    let bytes = fs_err::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>().collect::<Result<Vec<_>, _>>();
    let values = values.map_err(|error| wrong(format!("is not JSON: {error}")))?;
    if is_malformed {
        return Err(wrong("is not UTF-8".to_owned()));
    }
    let mut lists = if let [only] = values[..] { lists_in(only) } else { Vec::new() };
    if lists.is_empty() {
        lists.push((String::new(), values));
    }
    lists.into_iter().map(|(key, rows)| Ok((key, write_objects(name, &rows, folder)?))).collect()
}

/// The value itself if it is an array, or else those of its fields that are arrays of objects, with their keys.
fn lists_in(value: &RawValue) -> Vec<(String, Vec<&RawValue>)> {
    if let Ok(rows) = serde_json::from_str(value.get()) {
        return vec![(String::new(), rows)];
    }
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
    let mut lists = Vec::new();
    for (key, field) in fields {
        let rows: Vec<&RawValue> = serde_json::from_str(field.get()).unwrap_or_default();
        if rows.first().is_some_and(|row| row.get().starts_with('{')) {
            lists.push((key, rows));
        }
    }
    lists
}

fn write_objects(name: &str, rows: &[&RawValue], folder: &Path) -> Result<PathBuf> {
    let fields = |row: &RawValue| match serde_json::from_str(row.get()) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(value) => Ok(Map::from_iter([("value".to_owned(), value)])),
        Err(error) => Err(Error::usage(format!("{name} has a row that cannot be read: {error}"))),
    };
    let mut columns = Map::new();
    for row in rows {
        columns.extend(fields(row)?);
        if columns.len() > super::sheet::MOST_COLUMNS {
            return Err(Error::usage(format!("{name} has more keys than the limit of 1,000"))
                .hint("Give every row the same keys."));
        }
    }
    let (mut out, copy) = writer(folder)?;
    out.write_record(columns.keys()).map_err(std::io::Error::from)?;
    for row in rows {
        let mut fields = fields(row)?;
        let cell = |key| match fields.get_mut(key).map(Value::take) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        out.write_record(columns.keys().map(cell)).map_err(std::io::Error::from)?;
    }
    out.flush()?;
    Ok(copy)
}
