//! Runs a model's query: it can only read, and is stopped when it runs away.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, ErrorCode, OpenFlags};

use crate::error::{Error, Result};
use crate::output::clip;

const MOST_ROWS: usize = 200;
const LONGEST_VALUE: i32 = 16 << 20;
const LONGEST_CELL: usize = 2000;

/// The result as lines of text, in about `room` bytes. An error is meant for the model.
pub fn run(database: &Path, query: &str, limit: Duration, room: usize) -> Result<String> {
    rows(database, query, limit, room).map_err(|error| {
        Error::usage(match error.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted) => {
                format!("The query was stopped after {} seconds. Write a simpler one.", limit.as_secs())
            }
            Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly) => {
                "The tables can only be read. Use SELECT.".to_owned()
            }
            _ => format!("The query failed: {}", clip(&error.to_string(), 400)),
        })
    })
}

/// Whether `query` sums a column, casts it to a number, or multiplies or divides with it.
pub fn computes_with(query: &str, column: &str) -> bool {
    let named = format!(r#"(\w+\.)?["`\[]?\b{}\b["`\]]?"#, regex::escape(column));
    let summed = format!(r"\b(sum|avg|total)\s*\(\s*{named}\s*\)");
    let cast = format!(r"\bcast\s*\(\s*{named}\s+as\s+(real|int|num|float|dec)");
    let multiplied = format!(r"{named}\s*[*/]\s*[\w(]|[\w)]\s*[*/]\s*{named}");
    regex::Regex::new(&format!("(?i){summed}|{cast}|{multiplied}")).is_ok_and(|regex| regex.is_match(query))
}

fn rows(database: &Path, query: &str, limit: Duration, room: usize) -> rusqlite::Result<String> {
    let connection = open(database, Instant::now() + limit)?;
    let mut batch = Batch::new(&connection, query);
    let mut lines = Vec::new();
    while let Some(mut statement) = batch.next()? {
        let width = statement.column_count();
        let start = lines.len();
        lines.push(Vec::from_iter(statement.column_names()).join(" | "));
        let mut bytes: usize = lines.iter().map(String::len).sum();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            if lines.len() > MOST_ROWS || bytes > room {
                lines.push("[There are more rows. Aggregate them, or add a LIMIT.]".to_owned());
                return Ok(lines.join("\n"));
            }
            let cells = (0..width).map(|place| row.get_ref(place).map(text_of)).collect::<Result<Vec<_>, _>>()?;
            lines.push(cells.join(" | "));
            bytes += lines.last().map_or(0, String::len);
        }
        lines.extend((lines.len() == start + 1).then(|| "[No rows.]".to_owned()));
    }
    Ok(lines.join("\n"))
}

fn open(database: &Path, deadline: Instant) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // Or else a misspelled "column" would be a string, and its sum 0.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
    connection.progress_handler(100, Some(move || Instant::now() > deadline))?;
    connection.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Function { .. } | AuthAction::Recursive => {
            Authorization::Allow
        }
        AuthAction::Pragma { pragma_name: "table_info" | "table_list", .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }))?;
    Ok(connection)
}

fn text_of(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(whole) => whole.to_string(),
        // The last digits of a sum of floats are noise.
        ValueRef::Real(real) => format!("{real:.14e}").parse().unwrap_or(real).to_string(),
        ValueRef::Text(bytes) => clip(&String::from_utf8_lossy(bytes).replace('\n', " "), LONGEST_CELL),
        ValueRef::Blob(_) => "[binary]".to_owned(),
    }
}
