//! The user's data files as clean tables, in a database of our own. The files are only read.

mod column;
mod convert;
mod date;
mod layout;
mod load;
mod names;
mod number;
mod query;
mod sheet;
mod totals;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;

pub use self::column::Spelling;
use self::column::{Column, Kind};
use self::names::{Quoter, identifier, is_named, quoted, unused};
use self::sheet::Sheet;
use crate::error::{Error, Result};
use crate::output::{clip, pattern};

const QUERY_SECONDS: u64 = 10;
const QUERY_SECONDS_PER_MILLION_ROWS: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Separated,
    Json,
    Workbook,
    Sqlite,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        match &*path.rsplit_once('.')?.1.to_lowercase() {
            "csv" | "tsv" | "tab" => Some(Self::Separated),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "xlsx" | "xlsm" => Some(Self::Workbook),
            "sqlite" | "sqlite3" | "db" => Some(Self::Sqlite),
            _ => None,
        }
    }

    /// JSON and a workbook's texts are held in memory.
    fn most_mebibytes(self) -> u64 {
        if matches!(self, Self::Json | Self::Workbook) { 256 } else { 4096 }
    }
}

/// Its line, and its cells.
pub type Row = (u64, Vec<String>);

/// A file to load.
pub struct Source {
    /// As the user would write it.
    pub name: String,
    pub path: PathBuf,
    pub format: Format,
    /// Nobody named it, so it is left out if it cannot be read.
    pub is_a_guess: bool,
}

struct Table {
    name: String,
    file: String,
    columns: Vec<Column>,
    rows: u64,
    /// What was left out.
    notes: Vec<String>,
}

impl Table {
    fn describe(&self, quoter: &Quoter) -> String {
        let mut columns = Vec::new();
        for column in &self.columns {
            let remark = column.remark();
            let comment = if remark.is_empty() { remark } else { format!(" /* {remark} */") };
            columns.push(format!("  {} {}{comment}", quoter.show(&column.name), column.sql_type()));
        }
        format!("-- {}\nCREATE TABLE {} (\n{}\n);", self.file, quoter.show(&self.name), columns.join(",\n"))
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        for Column { name, strays, .. } in &self.columns {
            if let Some((count, cell)) = strays {
                notes.push(format!(
                    "`{name}` holds text such as `{cell}` in {count} of its cells, which count as empty"
                ));
            }
        }
        notes.iter().map(|note| format!("In the table {}, {note}.", self.name)).collect()
    }
}

pub struct Tables {
    folder: tempfile::TempDir,
    tables: Vec<Table>,
    left_out: Vec<String>,
}

impl Tables {
    /// The database is made in the folder `place`, and goes when this is dropped.
    pub fn load(sources: &[Source], told: Spelling, place: &Path) -> Result<Self> {
        let mut loaded = Self { folder: tempfile::tempdir_in(place)?, tables: Vec::new(), left_out: Vec::new() };
        let connection = Connection::open(loaded.database()).map_err(unwritable)?;
        connection
            .execute_batch("PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
            .map_err(unwritable)?;
        let mut aliases = Vec::new();
        for source in sources {
            match loaded.add(&connection, source, told) {
                Err(error) if source.is_a_guess && sources.len() > 1 && error.is_the_callers() => {
                    let _ = ["COMMIT", "DETACH source"].map(|undo| connection.execute_batch(undo));
                    loaded.left_out.push(format!("Left out, since {error}."));
                }
                added => aliases.extend(added?),
            }
        }
        for (alias, table) in aliases.iter().filter(|(alias, _)| !alias.is_empty()) {
            // A name that is taken stays with its owner.
            let _ =
                connection.execute_batch(&format!("CREATE VIEW {} AS SELECT * FROM {}", quoted(alias), quoted(table)));
        }
        Ok(loaded)
    }

    /// Returns other names that its tables can go by: that of the file as it is spelled, and their own in the file.
    fn add(&mut self, connection: &Connection, source: &Source, told: Spelling) -> Result<Vec<(String, String)>> {
        let Source { name, path, format, .. } = source;
        let scratch = tempfile::tempdir_in(self.folder.path())?;
        let mut parts = Vec::new();
        for (part, file) in convert::parts(name, path, *format, scratch.path())? {
            parts.extend(Sheet::open(name, file, *format, false)?.map(|sheet| (part, Some(sheet))));
        }
        if *format == Format::Sqlite {
            parts.extend(load::attach(connection, name, path, scratch.path())?.into_iter().map(|part| (part, None)));
        }

        let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
        let mut aliases = Vec::new();
        for (part, sheet) in &parts {
            let wanted = if parts.len() == 1 { stem.to_string() } else { format!("{stem}_{part}") };
            let own = unused(&identifier(&wanted), self.tables.iter().map(|table| &table.name));
            aliases.extend([stem.to_string(), identifier(&stem), part.clone()].map(|alias| (alias, own.clone())));
            connection.execute_batch("BEGIN").map_err(unwritable)?;
            let table = match sheet {
                Some(sheet) => load::sheet(connection, &own, sheet, told)?,
                None => load::attached(connection, own, part).map_err(unwritable)?,
            };
            self.tables.push(Table { file: name.clone(), ..table });
            connection.execute_batch("COMMIT").map_err(unwritable)?;
        }
        if *format == Format::Sqlite {
            connection.execute_batch("DETACH source").map_err(unwritable)?;
        }
        if parts.is_empty() { Err(no_table(name)) } else { Ok(aliases) }
    }

    pub fn database(&self) -> PathBuf {
        self.folder.path().join("tables.db")
    }

    /// An error is meant for the model.
    pub async fn query(&self, query: &str, room: usize) -> Result<String> {
        self.refuse_text_as_number(query)?;
        let millions = self.tables.iter().map(|table| table.rows).sum::<u64>() / 1_000_000;
        let limit = Duration::from_secs(QUERY_SECONDS + QUERY_SECONDS_PER_MILLION_ROWS * millions);
        let database = self.database();
        let query = query.to_owned();
        tokio::task::spawn_blocking(move || query::run(&database, &query, limit, room)).await.map_err(Error::fault)?
    }

    /// SQLite would take `1,200 kg` for 1, and `$5` for 0.
    fn refuse_text_as_number(&self, query: &str) -> Result<()> {
        let code = query.to_lowercase();
        for Column { name, examples, .. } in self.columns().filter(|column| is_named(&code, &column.name)) {
            let mut namesakes = self.columns().filter(|other| other.name.eq_ignore_ascii_case(name));
            if let Some(example) = examples.first()
                && namesakes.all(|column| column.kind == Kind::Text)
                && query::computes_with(query, name)
            {
                return Err(Error::usage(format!(
                    "`{name}` holds text such as '{}', which is no number to SQL. Read it with python, or say so.",
                    clip(example, 40)
                )));
            }
        }
        Ok(())
    }

    fn columns(&self) -> impl Iterator<Item = &Column> {
        self.tables.iter().flat_map(|table| &table.columns)
    }

    /// For a model. Small ones know tables best in this form.
    pub fn describe(&self) -> String {
        let quoter = Quoter::new();
        Vec::from_iter(self.tables.iter().map(|table| table.describe(&quoter))).join("\n")
    }

    /// For the user: what was left out, and what does not fit its column.
    pub fn notes(&self) -> Vec<String> {
        self.tables.iter().flat_map(Table::notes).chain(self.left_out.clone()).collect()
    }

    /// The question for the user, if `code` names a column that cannot be read for sure.
    /// With `reads_all`, a `*` names every column.
    pub fn doubt_about(&self, code: &str, reads_all: bool) -> Option<String> {
        let code = code.to_lowercase();
        let names_a_table = self.tables.iter().any(|table| is_named(&code, &table.name));
        for table in self.tables.iter().filter(|table| !names_a_table || is_named(&code, &table.name)) {
            for Column { name, kind, .. } in &table.columns {
                if let Kind::Doubtful(reason) = kind
                    && (is_named(&code, name) || reads_all && pattern!(r"select\s+\*").is_match(&code))
                {
                    return Some(format!("The column `{name}` of {} is ambiguous: {reason}.", table.name));
                }
            }
        }
        None
    }
}

/// Where they can be had from a glance.
pub fn columns(name: &str, path: &Path) -> Option<Vec<String>> {
    let format = Format::of(name).filter(|format| *format == Format::Separated)?;
    Some(Sheet::open(name, path.to_owned(), format, false).ok()??.columns)
}

/// The columns of a file's first table, and up to `most` rows with their lines. The cells stay as they are written.
pub fn cells(name: &str, path: &Path, most: usize) -> Result<(Vec<String>, Vec<Row>)> {
    fs_err::metadata(path).map_err(|error| Error::usage(error).hint("Name a table with a header."))?;
    let scratch = tempfile::tempdir()?;
    let format = Format::of(name).unwrap_or(Format::Separated);
    let parts = convert::parts(name, path, format, scratch.path())?;
    let (_, file) = parts.into_iter().next().ok_or_else(|| no_table(name))?;
    let sheet = Sheet::open(name, file, format, true)?.ok_or_else(|| no_table(name))?;

    let mut rows = Vec::new();
    let notes = sheet.each_row(2 * most as u64 + 100, |line, row| {
        rows.push((line, row.iter().map(|cell| cell.trim().to_owned()).collect()));
        Ok(())
    })?;
    match notes.first() {
        Some(note) => Err(Error::usage(format!("{name} ends with `{note}`, which may be a row or a note"))
            .hint("Fill in its other cells, or remove it.")),
        None => Ok((sheet.columns, rows)),
    }
}

fn no_table(name: &str) -> Error {
    Error::usage(format!("{name} holds no table")).hint("Name a file with rows.")
}

fn unwritable(error: rusqlite::Error) -> Error {
    Error::fault(format!("the tables cannot be loaded: {error}"))
        .hint("Check that the file is whole, and that the disk has room.")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn load(name: &str, text: &str) -> Result<(tempfile::TempDir, Tables)> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        std::fs::write(&path, text)?;
        let source = Source { name: name.to_owned(), path, format: Format::of(name).unwrap(), is_a_guess: false };
        let tables = Tables::load(&[source], Spelling::default(), folder.path())?;
        Ok((folder, tables))
    }

    fn select(tables: &Tables, query: &str) -> String {
        query::run(&tables.database(), query, Duration::from_secs(60), 1000).unwrap()
    }

    #[test]
    fn no_column_s_name_costs_a_row() {
        for (name, text) in
            [("t.csv", "_rowid_,n\n70,1\n80,2\n"), ("t.json", r##"[{"# of items": 1}, {"# of items": 2}]"##)]
        {
            let (_folder, tables) = load(name, text).unwrap();
            assert_eq!(select(&tables, "SELECT count(*) AS n FROM t"), "n\n2", "{name}");
        }
    }

    const SHEETS: [&str; 4] = [
        "Export:\n\nid;date;price\n1;05.03.2024;1.234,50 €\n2;31.03.2024;7,00 €\nSumme;;1.241,50 €\n\nA note\n",
        "sep=|\nname|n\n\"a\nb\"|1\n\"c \"\"d\"\"\"|007\n",
        "# made today\na,a,\n1,n/a,3/5/24\n2,4,13/5/24\n,4,\n",
        "amount\n1,5\n2,25\n",
    ];
    const JSON: [&str; 2] =
        [r#"{"a": [{"x": 1, "y": {"z": null}}, {"x": "2"}], "b": [{"": 1e9}]}"#, "{\"a\": 1}\n{\"A\": [2]}\n3\n"];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_file_loads_or_is_refused_as_the_user_s_mistake(sheet in crate::fuzz::mangled(&SHEETS), json in crate::fuzz::mangled(&JSON)) {
            for (name, text) in [("t.csv", sheet), ("t.json", json)] {
                match load(name, &text) {
                    Ok((_folder, tables)) => {
                        let table = &tables.tables[0];
                        let count = select(&tables, &format!("SELECT count(*) AS n FROM {}", quoted(&table.name)));
                        prop_assert!(count[2..] == table.rows.to_string() || !table.notes.is_empty());
                    }
                    Err(error) => prop_assert!(error.is_the_callers(), "{}", error),
                }
            }
        }
    }
}
