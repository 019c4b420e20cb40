//! Text files as models see them: no BOM, and lines that end in `\n`. What is written gets both back.

use std::io::Read;

use crate::content::{find_encoding_damage, find_placeholder};
use crate::error::{Error, Result};
use crate::redact::MARK;
use crate::workspace::{Place, Workspace};

const LIMIT: u64 = 16 << 20;
const BOM: &str = "\u{feff}";
const NOT_UTF8: &str = "This file is not UTF-8, and that would damage it. Use edit with ASCII text only, or a command that \
    converts the new text, such as iconv.";

pub struct TextFile {
    pub place: Place,
    pub text: String,
    /// The file's own bytes.
    pub raw: Vec<u8>,
}

pub fn read_text(workspace: &Workspace, path: &str) -> Result<TextFile> {
    let place = workspace.resolve(path)?;
    let refuse = |problem: &str| Err(Error::usage(format!("{path} {problem}")));
    let mut raw = Vec::new();
    match place.real.metadata() {
        Err(_) => return refuse(&format!("does not exist. {}", similar(workspace, path)?)),
        Ok(found) if !found.is_file() => return refuse("is not a file. List a folder with glob."),
        Ok(found) if found.len() > LIMIT => return refuse("is larger than the limit of 16 MiB. Search it with grep."),
        Ok(_) => {
            let read = std::fs::File::open(&place.real).and_then(|file| file.take(LIMIT).read_to_end(&mut raw));
            read.map_err(|error| Error::usage(format!("{path} cannot be read: {error}")))?;
        }
    }
    let text = encoding_rs::UTF_8.decode(&raw).0.replace("\r\n", "\n");
    if text.contains('\0') {
        return refuse("is a binary file, so it cannot be shown.");
    }
    Ok(TextFile { place, text, raw })
}

fn similar(workspace: &Workspace, path: &str) -> Result<String> {
    let name = crate::card::split(path).1;
    let files = workspace.files()?;
    let mut namesakes = files.iter().filter(|file| crate::card::split(file).1.eq_ignore_ascii_case(name)).peekable();
    Ok(match namesakes.peek() {
        Some(_) => format!("Did you mean {}?", crate::output::list(namesakes.map(|file| workspace.folder.shown(file)))),
        None => "Find files with glob.".to_owned(),
    })
}

impl TextFile {
    /// Refuses a change that the file's encoding, or a secret hidden in it, would not survive.
    pub fn check_rewritable(&self, new_text: &str) -> Result<()> {
        if str::from_utf8(&self.raw).is_err()
            && (!new_text.is_ascii() || encoding_rs::Encoding::for_bom(&self.raw).is_some())
        {
            return Err(Error::usage(NOT_UTF8));
        }
        if new_text.contains(MARK) && !self.text.contains(MARK) {
            return Err(Error::usage(format!(
                "{MARK} hides a secret, and writing it would destroy the real value. Use edit on other text only."
            )));
        }
        Ok(())
    }

    /// A model sees only U+FFFD for what is not UTF-8, so it cannot write the whole file back.
    pub fn check_replaceable(&self) -> Result<()> {
        str::from_utf8(&self.raw).map(drop).map_err(|_| Error::usage(NOT_UTF8))
    }

    /// Refuses `new_bytes` if they lose content. A file's syntax may be broken between two edits, so that is left to the gate.
    pub fn check_content_kept(&self, new_bytes: &[u8]) -> Result<()> {
        let path = &self.place.path;
        let problem =
            find_encoding_damage(&self.raw, new_bytes).or_else(|| find_placeholder(path, &self.raw, new_bytes));
        problem.map_or(Ok(()), |problem| Err(Error::usage(format!("Nothing was written, because {path} {problem}."))))
    }

    /// `text` with the line ends that most of this file has.
    pub fn with_own_line_ends(&self, text: &str) -> String {
        let count = |pattern: &[u8]| memchr::memmem::find_iter(&self.raw, pattern).count();
        let text = text.replace("\r\n", "\n");
        if 2 * count(b"\r\n") > count(b"\n") { text.replace('\n', "\r\n") } else { text }
    }

    pub fn bom(&self) -> &'static str {
        if self.raw.starts_with(BOM.as_bytes()) { BOM } else { "" }
    }
}
