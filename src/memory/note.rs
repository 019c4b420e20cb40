//! One note: a Markdown file with a few lines of front matter, all of which a person may leave out.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::Result;
use crate::input::Input;
use crate::output::clip;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    Personal,
    Project,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Note {
    /// Its file's name.
    pub id: String,
    pub layer: Layer,
    pub text: String,
    pub author: String,
    pub date: String,
    /// Where it was learned.
    pub source: String,
    /// The file that it is about, from the project's root.
    pub file: Option<String>,
    /// That file has changed since.
    pub stale: bool,
    pub path: PathBuf,
    #[serde(skip)]
    pub(super) file_hash: Option<String>,
}

impl Note {
    pub(super) fn read(path: &Path, layer: Layer) -> Result<Option<Self>> {
        Ok(Input::open(path)?.map(|input| Self::parse(&input.text, path, layer)).filter(|note| !note.text.is_empty()))
    }

    pub(super) fn parse(text: &str, path: &Path, layer: Layer) -> Self {
        let text = text.replace("\r\n", "\n");
        let (head, text) =
            text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n")).unwrap_or(("", &text));
        let field = |name: &str| {
            let mut fields = head.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| clip(value, 500))
        };
        let changed =
            || Some(jiff::Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()?.strftime("%F").to_string());
        Self {
            id: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            text: text.trim().to_owned(),
            author: field("author").unwrap_or_else(|| "unknown".to_owned()),
            date: field("date").or_else(changed).unwrap_or_default(),
            source: field("source").unwrap_or_else(|| "a file".to_owned()),
            file: field("file"),
            file_hash: field("hash"),
            stale: false,
            path: path.to_owned(),
            layer,
        }
    }

    pub(super) fn markdown(&self) -> String {
        let fields = [
            ("author", Some(&self.author)),
            ("date", Some(&self.date)),
            ("source", Some(&self.source)),
            ("file", self.file.as_ref()),
            ("hash", self.file_hash.as_ref()),
        ];
        let head: String =
            fields.iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", clip((*value)?, 500)))).collect();
        format!("---\n{head}---\n\n{}\n", self.text)
    }

    /// Who wrote it and when, and whether it may be out of date.
    pub fn credit(&self) -> String {
        let mut credit = format!("{}, {}", clip(&self.author, 30), clip(&self.date, 25));
        if let Some(file) = &self.file {
            credit += &format!(", on {}", clip(file, 100));
        }
        if self.stale {
            credit += ", which has changed since";
        }
        credit
    }

    pub(super) fn line(&self, length: usize) -> String {
        format!("- {} ({})", clip(&self.text.split_whitespace().collect::<Vec<_>>().join(" "), length), self.credit())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_file_gives_one_short_line(text in crate::fuzz::mangled(&["---\nauthor: a\nfile: 函.py\nhash: 0\n---\n\nIn cents\n"])) {
            let line = Note::parse(&text, Path::new("n.md"), Layer::Project).line(200);
            prop_assert!(!line.contains('\n') && line.chars().count() < 400);
        }

        #[test]
        fn a_note_reads_back_whatever_it_says_and_however_it_is_saved(text in "[a函](---|\n|: |author|[a函])*[a函]", has_crlf: bool) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("n.md");
            let [id, author, date, source] = ["n", "a: b", "2027-01-02", "cli"].map(str::to_owned);
            let note = Note { id, layer: Layer::Project, text, author, date, source, file: Some("a.py".into()), stale: false, path: path.clone(), file_hash: None };
            std::fs::write(&path, if has_crlf { format!("\u{feff}{}", note.markdown().replace('\n', "\r\n")) } else { note.markdown() }).unwrap();
            prop_assert_eq!(Note::read(&path, Layer::Project).unwrap(), Some(note));
        }
    }
}
