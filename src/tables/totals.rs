//! Rows that are the sum of others, and would count them twice.

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::Table;
use super::column::Kind;
use super::names::quoted;
use crate::output::{list, pattern};

/// The rows that may be totals, counted from 1.
pub type Suspects = BTreeMap<u64, Suspect>;

pub struct Suspect {
    pub line: u64,
    /// Its label calls it a total, and says nothing else.
    pub is_bare: bool,
}

/// The place of the cell that calls a row a total, and whether it says nothing else.
pub fn label(row: &StringRecord) -> Option<(usize, bool)> {
    // One search of the whole row rules out most.
    if !pattern!(r"(?i-u)tota|sum|gesamt|ergebnis|(?u:[计計])").is_match(row.as_slice()) {
        return None;
    }
    let word = pattern!(
        r"(?i-u)\b((sub)?total[es]?|totaal|sum|(zwischen)?summe|gesamt[a-z]*|ergebnis)\b|(?u:[合总小總][计計])"
    );
    row.iter().enumerate().find_map(|(place, cell)| Some((place, word.find(cell)?.len() + 7 >= cell.trim().len())))
}

/// A name alone is not enough, since a company or a film may be called so. The figures must add up.
pub fn drop(connection: &Connection, table: &mut Table, suspects: &Suspects) -> rusqlite::Result<()> {
    if suspects.is_empty() || !table.columns.iter().any(|column| matches!(column.kind, Kind::Number { .. })) {
        return Ok(());
    }
    let totals = find(connection, table, suspects)?;
    let mut delete = connection.prepare(&format!("DELETE FROM {} WHERE _rowid_ = ?1", quoted(&table.name)))?;
    let mut dropped = Vec::new();
    let mut kept = Vec::new();
    for (row, suspect) in suspects {
        if totals.contains(row) {
            delete.execute([*row as i64])?;
            dropped.push(suspect.line.to_string());
        } else if suspect.is_bare {
            kept.push(suspect.line.to_string());
        }
    }
    if !dropped.is_empty() {
        table.notes.push(format!("the total in line {} is left out", list(dropped)));
    }
    if !kept.is_empty() {
        table.notes.push(format!("line {} is called a total, but does not add up and so counts as a row", list(kept)));
    }
    Ok(())
}

/// The suspects that are the sum of their section or of all rows above, or that stand on top and sum up the rest.
fn find(connection: &Connection, table: &Table, suspects: &Suspects) -> rusqlite::Result<BTreeSet<u64>> {
    let width = table.columns.len();
    let mut listing = connection.prepare(&format!("SELECT * FROM {} ORDER BY _rowid_", quoted(&table.name)))?;
    let mut rows = listing.raw_query();
    let mut section = Sums::of(width);
    let mut whole = Sums::of(width);
    let mut totals = BTreeSet::new();
    let mut top = None;
    let mut cells = Vec::new();
    for number in 1.. {
        let Some(row) = rows.next()? else { break };
        cells.clear();
        cells.extend((0..width).map(|place| Cell::of(row.get_ref_unwrap(place))));
        if let Some(suspect) = suspects.get(&number) {
            let is_likely = !suspect.is_bare || number == table.rows || !totals.is_empty();
            if number == 1 {
                top = Some(cells.clone());
                continue;
            } else if section.fit(&cells, is_likely) || whole.fit(&cells, is_likely) {
                totals.insert(number);
                section = Sums::of(width);
                continue;
            }
        }
        section.add(&cells);
        whole.add(&cells);
    }
    if top.is_some_and(|cells| whole.fit(&cells, false)) {
        totals.insert(1);
    }
    Ok(totals)
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Amount(f64),
    Text,
    Empty,
}

impl Cell {
    fn of(value: ValueRef) -> Self {
        match value {
            ValueRef::Integer(whole) => Self::Amount(whole as f64),
            ValueRef::Real(real) => Self::Amount(real),
            ValueRef::Null => Self::Empty,
            _ => Self::Text,
        }
    }
}

struct Sums {
    columns: Vec<f64>,
    rows: u64,
}

impl Sums {
    fn of(width: usize) -> Self {
        Self { columns: vec![0.0; width], rows: 0 }
    }

    fn add(&mut self, cells: &[Cell]) {
        self.rows += 1;
        for (sum, cell) in self.columns.iter_mut().zip(cells) {
            *sum += if let Cell::Amount(amount) = cell { *amount } else { 0.0 };
        }
    }

    /// Every amount is the sum, but for rounding; or one is, in a row with gaps or at the end. One row alone is no sum, unless `is_likely`.
    fn fit(&self, cells: &[Cell], is_likely: bool) -> bool {
        let mut fits = Vec::new();
        for (sum, cell) in self.columns.iter().zip(cells) {
            if let Cell::Amount(amount) = *cell
                && amount != 0.0
            {
                fits.push((sum - amount).abs() < amount.abs() / 500.0);
            }
        }
        match (fits.contains(&true), fits.contains(&false)) {
            (true, false) => self.rows > 1 || is_likely,
            (true, true) => self.rows > 1 && (cells.contains(&Cell::Empty) || is_likely),
            _ => false,
        }
    }
}
