//! Fills the database: a sheet is read once to learn its columns, and once for its rows.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ToSqlOutput;

use super::column::{Column, Kind, Spelling, Survey};
use super::names::quoted;
use super::sheet::Sheet;
use super::totals::{self, Suspect, Suspects};
use super::{Format, Table, unwritable};
use crate::error::{Error, Result};
use crate::output::clip;

const ROWS_TO_GUESS_FROM: u64 = 5000;
const MOST_TOTALS: usize = 10_000;
/// Each statement has a cost of its own, so one takes many rows.
const CELLS_AT_ONCE: usize = 500;

/// A sheet as far as it was read.
struct Reading {
    table: Table,
    totals: Suspects,
}

/// The first rows nearly always tell the columns right, so they are loaded while another thread makes sure.
pub fn sheet(connection: &Connection, name: &str, sheet: &Sheet, told: Spelling) -> Result<Table> {
    let guess = survey(name, sheet, told, ROWS_TO_GUESS_FROM)?.table;
    let (reading, inserted) = std::thread::scope(|scope| {
        let reading = scope.spawn(|| survey(name, sheet, told, u64::MAX));
        let inserted = insert(connection, &guess, sheet);
        (reading.join().expect("a survey does not panic"), inserted)
    });
    if reading.is_err() {
        let _ = connection.execute_batch(&format!("DROP TABLE {}", quoted(name)));
    }
    let Reading { mut table, totals } = reading?;
    let mut inserted = inserted?;
    if table.columns.iter().zip(&guess.columns).any(|(column, guessed)| column.kind != guessed.kind) {
        inserted = insert(connection, &table, sheet)?;
    }
    if inserted != table.rows {
        return Err(Error::fault(format!("the file of the table {name} changed while it was read"))
            .hint("Try again when it is saved."));
    }
    totals::drop(connection, &mut table, &totals).map_err(unwritable)?;
    Ok(table)
}

fn survey(name: &str, sheet: &Sheet, told: Spelling, most_rows: u64) -> Result<Reading> {
    let mut surveys: Vec<_> = sheet.columns.iter().map(|_| Survey::default()).collect();
    let mut rows = 0;
    let mut totals = Suspects::new();
    let mut unnamed_total = None;
    let footer = sheet.each_row(most_rows, |line, row| {
        rows += 1;
        let label = totals::label(row).filter(|_| totals.len() < MOST_TOTALS);
        if let Some((_, is_bare)) = label {
            totals.insert(rows, Suspect { line, is_bare });
        }
        // A last row of nothing but figures may be a total too.
        let is_unnamed = rows > 2 && row[0].trim().is_empty() && !row.as_slice().contains(char::is_alphabetic);
        unnamed_total = is_unnamed.then_some((rows, Suspect { line, is_bare: false }));
        for (place, (survey, cell)) in surveys.iter_mut().zip(row).enumerate() {
            if label.is_none_or(|(labelled, _)| labelled != place) {
                survey.see(line, cell.trim());
            }
        }
        Ok(())
    })?;
    totals.extend(unnamed_total);

    let mut around = Spelling::shown_by(&surveys);
    if sheet.format != Format::Separated {
        // The typed numbers of a workbook say nothing of how its texts are spelled.
        around.mark = None;
    }
    let decide =
        |(survey, name): (Survey, &String)| survey.decide(name.clone(), told, around, sheet.is_from_a_program());
    let columns = surveys.into_iter().zip(&sheet.columns).map(decide).collect();
    let note = footer.first().map(|text| format!("the text under the table, `{}`, is left out", clip(text, 60)));
    let table = Table { name: name.to_owned(), file: String::new(), columns, rows, notes: Vec::from_iter(note) };
    Ok(Reading { table, totals })
}

/// Returns how many rows there were.
fn insert(connection: &Connection, table: &Table, sheet: &Sheet) -> Result<u64> {
    let name = quoted(&table.name);
    let width = table.columns.len();
    let typed: Vec<_> =
        table.columns.iter().map(|column| format!("{} {}", quoted(&column.name), column.sql_type())).collect();
    let create = format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({})", typed.join(", "));
    connection.execute_batch(&create).map_err(unwritable)?;

    let rows_at_once = CELLS_AT_ONCE.div_ceil(width);
    let one_row = format!("({})", vec!["?"; width].join(","));
    let insert = format!("INSERT INTO {name} VALUES {}", vec![one_row; rows_at_once].join(","));
    let mut statement = connection.prepare(&insert).map_err(unwritable)?;

    let mut rows = 0;
    let mut bound = 0;
    let mut buffer = String::new();
    sheet.each_row(u64::MAX, |_, row| {
        rows += 1;
        for (place, column) in table.columns.iter().enumerate() {
            let value = column.value(row.get(place).unwrap_or_default().trim(), &mut buffer);
            bound += 1;
            statement.raw_bind_parameter(bound, ToSqlOutput::Borrowed(value)).map_err(unwritable)?;
        }
        if bound == rows_at_once * width {
            bound = 0;
            statement.raw_execute().map_err(unwritable)?;
        }
        Ok(())
    })?;
    // The last statement is filled up with rows that are left over from the one before.
    statement.raw_execute().map_err(unwritable)?;
    connection.execute(&format!("DELETE FROM {name} WHERE _rowid_ > ?1"), [rows as i64]).map_err(unwritable)?;
    Ok(rows)
}

/// The names of the tables in a database, which stays attached as `source`.
pub fn attach(connection: &Connection, name: &str, path: &Path, folder: &Path) -> Result<Vec<String>> {
    // Even reading a database may write beside it, so it is read from a copy.
    let copy = tempfile::tempdir_in(folder)?.keep().join("source");
    for ending in ["", "-wal", "-journal"] {
        let [from, to] = [path, &copy].map(|path| format!("{}{ending}", path.display()));
        if Path::new(&from).is_file() {
            std::io::copy(&mut fs_err::File::open(from)?, &mut fs_err::File::create(to)?)?;
        }
    }
    let tables = || -> rusqlite::Result<_> {
        connection.execute("ATTACH ?1 AS source", [copy.to_string_lossy()])?;
        let query = "SELECT name FROM source.sqlite_schema WHERE type = 'table' AND rootpage AND name NOT LIKE 'sqlite!_%' ESCAPE '!'";
        connection.prepare(query)?.query_map([], |row| row.get(0))?.collect()
    };
    tables().map_err(|error| {
        Error::usage(format!("{name} cannot be read as an SQLite database: {error}")).hint("Export it as CSV.")
    })
}

pub fn attached(connection: &Connection, name: String, source: &str) -> rusqlite::Result<Table> {
    let own = quoted(&name);
    connection.execute_batch(&format!("CREATE TABLE main.{own} AS SELECT * FROM source.{}", quoted(source)))?;
    let rows =
        connection.query_row(&format!("SELECT count(*) FROM main.{own}"), [], |row| row.get::<_, i64>(0))? as u64;
    let mut listing = connection.prepare("SELECT name, type FROM pragma_table_info(?1, 'main')")?;
    let columns = listing.query_and_then([&name], |row| {
        let (name, declared): (String, String) = row.try_into()?;
        let values = format!(
            "SELECT DISTINCT {0} FROM (SELECT {0} FROM main.{own} LIMIT 1000) WHERE typeof({0}) = 'text' LIMIT 7",
            quoted(&name)
        );
        let examples: Vec<String> = connection.prepare(&values)?.query_map([], |row| row.get(0))?.flatten().collect();
        let kind = if examples.is_empty() && declared != "TEXT" {
            Kind::Number { mark: super::number::Mark::Point, unit: "", is_whole: declared == "INT" }
        } else {
            Kind::Text
        };
        Ok::<_, rusqlite::Error>(Column { name, kind, examples, strays: None })
    });
    Ok(Table { columns: columns?.collect::<Result<_, _>>()?, name, file: String::new(), rows, notes: Vec::new() })
}
