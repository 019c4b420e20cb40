//! What people and agents have learned, as one Markdown file for each note, so that no two writers ever meet.

mod note;

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use self::note::{Layer, Note};
use crate::card::Card;
use crate::config::MEMORY_FOLDER;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::output::terms;
use crate::prompt::{fence, fill};
use crate::redact::Redactor;
use crate::workspace::Folder;

const MOST_NOTE_BYTES: usize = 4000;
/// How many notes a model is shown unasked.
const MOST_SHOWN: usize = 5;
const MOST_HASHED_BYTES: u64 = 8 << 20;

pub struct Memory<'a> {
    folder: &'a Folder,
    personal: PathBuf,
    project: PathBuf,
}

pub struct Draft<'a> {
    pub text: &'a str,
    pub layer: Layer,
    pub author: &'a str,
    pub source: &'a str,
    /// As the user would write it here.
    pub file: Option<&'a str>,
}

/// A note's file, with when it last changed here, in nanoseconds. No program can set that time.
struct Entry {
    changed_at: i64,
    path: PathBuf,
    layer: Layer,
}

impl<'a> Memory<'a> {
    pub fn of(home: &Home, folder: &'a Folder) -> Self {
        Self { personal: home.config.join("memory"), project: folder.path().join(MEMORY_FOLDER), folder }
    }

    pub fn add(&self, draft: &Draft, redactor: &Redactor) -> Result<Note> {
        if draft.text.trim().is_empty() || draft.text.len() > MOST_NOTE_BYTES {
            return Err(
                Error::usage("a note holds from 1 to 4,000 bytes").hint("Say one thing in each, in a few lines.")
            );
        }
        let (file, file_hash) = draft.file.map(|file| self.subject(file, draft.layer)).transpose()?.unzip();
        let folder = self.folder_of(draft.layer);
        if self.is_diverted(draft.layer) {
            return Err(
                Error::usage(format!("{} leads through a link", folder.display())).hint("Make it a plain folder.")
            );
        }

        let id = format!("{:08x}", fastrand::u32(..));
        let note = Note {
            text: redactor.redact(draft.text.replace("\r\n", "\n").trim()),
            author: redactor.redact(draft.author),
            source: redactor.redact(draft.source),
            date: jiff::ZonedDateTime::now().strftime("%F").to_string(),
            path: folder.join(format!("{id}.md")),
            layer: draft.layer,
            stale: false,
            id,
            file,
            file_hash,
        };
        fs_err::create_dir_all(folder)?;
        let mut written =
            tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o644)).tempfile_in(folder)?;
        written.write_all(note.markdown().as_bytes())?;
        written.persist_noclobber(&note.path).map_err(|error| error.error)?;
        Ok(note)
    }

    /// How a note names the file that it is about, and that file's hash.
    fn subject(&self, file: &str, layer: Layer) -> Result<(String, String)> {
        let missing =
            || Error::usage(format!("{file} is no file of this project")).hint("Give the path of a file, from here.");
        let path = self.folder.relative(file).ok_or_else(missing)?;
        let hash = self.hash(&path).ok_or_else(missing)?;
        Ok(match layer {
            Layer::Project => (path, hash),
            // A personal note is read in every project.
            Layer::Personal => (format!("{}/{path}", self.folder.root), hash),
        })
    }

    /// `id` may be the start of one.
    pub fn remove(&self, id: &str) -> Result<Note> {
        let mut notes: Vec<_> =
            self.all().into_iter().filter(|note| !id.is_empty() && note.id.starts_with(id)).collect();
        if notes.iter().any(|note| note.id == id) {
            notes.retain(|note| note.id == id);
        }
        match <[Note; 1]>::try_from(notes) {
            Ok([note]) => Ok(fs_err::remove_file(&note.path).map(|()| note)?),
            Err(notes) if notes.is_empty() => {
                Err(Error::usage(format!("there is no note `{id}`")).hint("`piecework mem ls` lists them."))
            }
            Err(_) => Err(Error::usage(format!("`{id}` fits several notes")).hint("Give more of the id.")),
        }
    }

    /// Newest first. One that cannot be read says why.
    pub fn all(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for entry in self.entries() {
            match self.open(&entry) {
                Ok(note) => notes.extend(note),
                Err(error) => notes.push(Note::parse(&format!("[{error}]"), &entry.path, entry.layer)),
            }
        }
        notes
    }

    /// The best match first. A word matches inside another, so Chinese needs no spaces.
    pub fn search(&self, query: &str) -> Vec<Note> {
        let query = query.to_lowercase();
        let wanted: Vec<_> = terms(&query).into_iter().chain(query.split_whitespace().map(str::to_owned)).collect();
        let score = |note: &Note| {
            let text = format!("{} {}", note.text, note.file.as_deref().unwrap_or_default()).to_lowercase();
            wanted.iter().filter(|term| text.contains(*term)).count()
        };
        best(self.all(), score)
    }

    /// For a worker: the notes on the files that its card names, or that share its words.
    pub fn bearing_on(&self, card: &Card) -> Option<String> {
        let notes: Vec<_> = self.entries().iter().filter_map(|entry| self.open(entry).ok()?).collect();
        if notes.is_empty() {
            return None;
        }
        let words = terms(&card.brief());
        let paths: Vec<_> = card.named_paths().filter_map(|path| self.folder.relative(path)).collect();
        let score = |note: &Note| {
            let own = terms(&note.text);
            let shared = own.intersection(&words).count();
            let by_words = if shared >= 2 || shared * 3 >= own.len() { shared } else { 0 };
            let is_on_its_file = self.place(note).is_some_and(|file| paths.contains(&file));
            if is_on_its_file { 100 + by_words } else { by_words }
        };
        quote(best(notes, score).iter().take(MOST_SHOWN).map(|note| note.line(600)).collect())
    }

    /// For a lead: a few of the notes that others have written or changed since `since`, and the next `since`.
    pub fn news(&self, reader: &str, since: i64) -> (Option<String>, i64) {
        let entries = self.entries();
        let new = entries.iter().take_while(|entry| entry.changed_at > since);
        let mut notes = new.filter_map(|entry| self.open(entry).ok()?).filter(|note| note.author != reader);
        let lines = notes.by_ref().take(MOST_SHOWN).map(|note| note.line(200)).collect();
        let more = if notes.next().is_some() { "\nFor more: piecework mem search WORDS" } else { "" };
        let newest = entries.first().map_or(since, |entry| entry.changed_at.max(since));
        (quote(lines).map(|quoted| quoted + more), newest)
    }

    /// A clone must not be able to make us read or write outside the project.
    fn is_diverted(&self, layer: Layer) -> bool {
        layer == Layer::Project && self.project.ancestors().take(2).any(Path::is_symlink)
    }

    fn folder_of(&self, layer: Layer) -> &Path {
        match layer {
            Layer::Personal => &self.personal,
            Layer::Project => &self.project,
        }
    }

    /// Newest first.
    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for layer in [Layer::Personal, Layer::Project].into_iter().filter(|layer| !self.is_diverted(*layer)) {
            for file in std::fs::read_dir(self.folder_of(layer)).into_iter().flatten().flatten() {
                let path = file.path();
                let Ok(found) = file.metadata() else { continue };
                if found.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
                    entries.push(Entry { changed_at: found.ctime() * 1_000_000_000 + found.ctime_nsec(), path, layer });
                }
            }
        }
        entries.sort_by(|a, b| (b.changed_at, &b.path).cmp(&(a.changed_at, &a.path)));
        entries
    }

    fn open(&self, entry: &Entry) -> Result<Option<Note>> {
        let Some(note) = Note::read(&entry.path, entry.layer)? else { return Ok(None) };
        let place = self.place(&note).filter(|_| note.file_hash.is_some());
        Ok(Some(Note { stale: place.is_some_and(|place| self.hash(&place) != note.file_hash), ..note }))
    }

    /// A note's file from the root, unless it lies outside this project.
    fn place(&self, note: &Note) -> Option<String> {
        self.folder.relative(self.folder.path().join(note.file.as_ref()?).to_str()?)
    }

    /// The same with either kind of line end. A large file is known by its size.
    fn hash(&self, place: &str) -> Option<String> {
        let path = self.folder.path().join(place);
        let size = path.metadata().ok().filter(|found| found.is_file())?.len();
        let mut bytes =
            if size > MOST_HASHED_BYTES { size.to_le_bytes().to_vec() } else { std::fs::read(path).ok()? };
        bytes.retain(|byte| *byte != b'\r');
        Some(blake3::hash(&bytes).to_hex()[..16].to_owned())
    }
}

fn best(notes: Vec<Note>, score: impl Fn(&Note) -> usize) -> Vec<Note> {
    let mut scored: Vec<_> =
        notes.into_iter().map(|note| (score(&note), note)).filter(|(score, _)| *score > 0).collect();
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().map(|(_, note)| note).collect()
}

fn quote(lines: Vec<String>) -> Option<String> {
    if lines.is_empty() {
        return None;
    }
    Some(fill(include_str!("../../prompts/notes.md"), &[("notes", &fence("", &lines.join("\n")))]))
}
