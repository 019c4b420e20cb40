//! The names of tables and columns, in SQL and in a model's code.

use std::collections::HashSet;

use rusqlite::Connection;

/// Whether `code`, which is in lower case, has `name` as a word.
pub fn is_named(code: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let is_inner = |c: char| c.is_ascii_alphanumeric() || c == '_';
    code.match_indices(&name)
        .any(|(start, _)| !code[..start].ends_with(is_inner) && !code[start + name.len()..].starts_with(is_inner))
}

pub fn identifier(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let name = words.join("_");
    if name.is_empty() || name.to_lowercase().starts_with("sqlite_") { format!("table_{name}") } else { name }
}

/// `name`, with a number if it is taken. So is `_rowid_`, by which we find rows.
pub fn unused<'a>(name: &str, taken: impl Iterator<Item = &'a String>) -> String {
    let taken: HashSet<_> = taken.map(|name| name.to_ascii_lowercase()).chain(["_rowid_".to_owned()]).collect();
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
    names.find(|name| !taken.contains(&name.to_ascii_lowercase())).expect("the numbers do not end")
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Puts a name in quotes only where a query needs them, which SQLite knows best.
pub struct Quoter(Option<Connection>);

impl Quoter {
    pub fn new() -> Self {
        Self(Connection::open_in_memory().ok())
    }

    pub fn show(&self, name: &str) -> String {
        if identifier(name) == name && self.selects_the_column(name) { name.to_owned() } else { quoted(name) }
    }

    /// To parse is not enough: a bare `current_date` is today.
    fn selects_the_column(&self, name: &str) -> bool {
        let query = format!("SELECT {name} IS 'it' FROM (SELECT 'it' AS {name})");
        self.0.as_ref().is_some_and(|trial| trial.query_row(&query, [], |row| row.get(0)).unwrap_or(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_needs_quotes_gets_them() {
        let quoter = Quoter::new();
        for name in ["price", "date", "金额"] {
            assert_eq!(quoter.show(name), name);
        }
        for name in ["order", "2024", "net price", "current_date"] {
            assert_eq!(quoter.show(name), quoted(name));
        }
    }
}
