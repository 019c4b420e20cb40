//! Reads a line of a log with as little copying as can be.

use std::borrow::Cow;

use serde::Deserialize;

/// Text that is copied only where it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub fn text<'a>(text: &'a Option<Text>) -> Option<&'a str> {
    text.as_ref().map(|text| &*text.0)
}

/// Checking the whole line for UTF-8 is quicker than checking each key. Bad bytes in a value that is not read do no harm.
pub fn parse<'a, T: Deserialize<'a>>(record: &'a [u8]) -> serde_json::Result<T> {
    match str::from_utf8(record) {
        Ok(record) => serde_json::from_str(record),
        Err(_) => serde_json::from_slice(record),
    }
}
