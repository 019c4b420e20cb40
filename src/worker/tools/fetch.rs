use std::cell::RefCell;

use async_trait::async_trait;

use super::{Arguments, Outcome, Tool, parameters};
use crate::error::{Error, Result};
use crate::model::ToolSpec;
use crate::pages::Page;
use crate::workspace::Workspace;

/// It keeps the latest page, with the address that was asked for, to read on in.
#[derive(Default)]
pub struct Fetch(RefCell<Option<(String, Page)>>);

/// The address that a result ended at, and its part of the page.
pub fn fetched(output: &str) -> Option<(&str, &str)> {
    let (address, text) = output.strip_prefix("From ")?.split_once(":\n")?;
    Some((address, text.rsplit_once("\n[There is more").map_or(text, |(text, _)| text)))
}

#[async_trait(?Send)]
impl Tool for Fetch {
    fn spec(&self) -> ToolSpec<'_> {
        ToolSpec {
            name: "fetch",
            description: "Read a web page. offset goes on in a long one.",
            parameters: parameters(&["url"], &[("offset", "integer")]),
        }
    }

    async fn run(&self, arguments: Arguments, workspace: &Workspace<'_>) -> Result<Outcome> {
        let asked = arguments.text("url")?.trim();
        let offset = arguments.optional("offset")?.unwrap_or(0);
        let page = match self.0.take().filter(|(latest, _)| latest == asked) {
            Some((_, page)) => page,
            None => Page::fetch(asked, &workspace.grants).await?,
        };

        let start = page.text.floor_char_boundary(offset);
        let part = first_part(&page.text[start..], arguments.room);
        if part.is_empty() {
            return Err(Error::usage("There is no text there. Use a lower offset, or another page."));
        }
        let mut output = format!("From {}:\n{part}", page.url);
        let end = start + part.len();
        if end < page.text.len() {
            output += &format!("\n[There is more from offset {end}.]");
        }
        self.0.replace(Some((asked.to_owned(), page)));
        Ok(Outcome::Done(output))
    }
}

/// At most `room` bytes, ending with a line unless that would waste half of them.
fn first_part(text: &str, room: usize) -> &str {
    let part = &text[..text.floor_char_boundary(room)];
    match part.rfind('\n') {
        Some(end) if part.len() < text.len() && end > part.len() / 2 => &part[..end],
        _ => part,
    }
}
