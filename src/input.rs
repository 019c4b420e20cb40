//! Reads the files that people write, and explains what is wrong with them.

use std::io::Read;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::output::{clip, list};
use crate::redact::{Redactor, Secrets};

/// The most that a card or a config may hold.
const MEBIBYTES: u64 = 1;

/// The mistake on a line may be that a key was pasted in, and a model may be the one who reads the error.
static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Secrets::from_environment(&[]).for_text());

/// A card or config as text, with the name that errors call it by.
pub struct Input {
    pub name: String,
    pub text: String,
    /// Above 1 where the text is a part of its file.
    pub first_line: usize,
}

impl Input {
    pub fn new(name: impl ToString, text: impl Into<String>) -> Self {
        Self { name: name.to_string(), text: text.into(), first_line: 1 }
    }

    pub fn read(name: impl ToString, source: impl Read) -> Result<Self> {
        Self::read_up_to(name, source, MEBIBYTES)
    }

    pub fn read_up_to(name: impl ToString, source: impl Read, mebibytes: u64) -> Result<Self> {
        let name = name.to_string();
        let mut bytes = Vec::new();
        let limit = mebibytes << 20;
        source.take(limit + 1).read_to_end(&mut bytes).map_err(|error| Error::usage(format!("{name}: {error}")))?;
        if bytes.len() as u64 > limit {
            return Err(Error::usage(format!("{name} is larger than the limit of {mebibytes} MiB"))
                .hint("Put long material in a file in the project, and name that file."));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(Error::usage(format!("{name} is not UTF-8 text")).hint("Save it as UTF-8."));
        }
        Ok(Self::new(name, text))
    }

    /// `None` when there is no such file.
    pub fn open(path: &std::path::Path) -> Result<Option<Self>> {
        match std::fs::File::open(path) {
            Ok(file) => Self::read(path.display(), file).map(Some),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::usage(format!("{}: {error}", path.display()))),
        }
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.text).map_err(|error| self.not_json(&error))
    }

    pub fn not_json(&self, error: &serde_json::Error) -> Error {
        let message = error.to_string();
        let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
        self.mistake(error.line(), problem, "`piecework schema` prints what a card may hold.")
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            self.mistake(
                line,
                error.message().trim(),
                "`piecework schema config` prints every key and the form of its value.",
            )
        })
    }

    /// Adds the place of the first mention of `value` to an error about that value.
    pub fn locate(&self, value: &str, error: Error) -> Error {
        match self.text.find(&format!("{value}\"")).or_else(|| self.text.find(value)) {
            Some(offset) => Error { message: self.at_line(self.line_at(offset), &error.message), ..error },
            None => error,
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    fn at_line(&self, line: usize, problem: &str) -> String {
        let source = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
        let line = line + self.first_line - 1;
        let source = clip(&REDACTOR.redact(source), 160);
        format!("{}, line {line}: {}\n  {line} | {source}", self.name, REDACTOR.redact(problem))
    }

    fn mistake(&self, line: usize, problem: &str, general_hint: &str) -> Error {
        // serde words it as: unknown field `x`, expected one of `a`, `b`
        let mut names = problem.split('`').skip(1).step_by(2);
        match names.next().filter(|_| problem.starts_with("unknown ")) {
            Some(wrong) => {
                let what = if problem.starts_with("unknown field") { "key" } else { "value" };
                Error::usage(self.at_line(line, &format!("unknown {what} `{wrong}`"))).hint(suggest(wrong, names))
            }
            None => Error::usage(self.at_line(line, &clip(problem, 300))).hint(general_hint),
        }
    }
}

/// A hint that names the valid word nearest to a wrong one, or all of them when none is near.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<_> = valid.into_iter().collect();
    let wrong = clip(wrong, 80).to_lowercase();
    let scored = valid.iter().map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.75 => format!("Did you mean `{name}`?"),
        Some(_) if valid.len() > 40 => format!("Use one of: {}.", list(&valid)),
        Some(_) => format!("Use one of: {}.", valid.join(", ")),
        None => "None is defined yet.".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn a_key_on_a_wrong_line_is_not_quoted() {
        let key = format!("sk-ant-api03-{}", "a1B2".repeat(12));
        let error = Input::new("config", format!("key = '{key}'")).toml::<BTreeMap<String, u8>>().unwrap_err();
        assert!(error.message.contains("line 1") && !error.message.contains("a1B2"), "{error}");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_mistake_names_a_line_of_its_file(text in mangled(&["a = 1\n\"名\" = 2\r\nc = 3\n"])) {
            if let Err(error) = Input::new("config", &*text).toml::<BTreeMap<String, u8>>() {
                let (line, _) = error.message.strip_prefix("config, line ").unwrap().split_once(':').unwrap();
                prop_assert!((1..=text.split('\n').count()).contains(&line.parse().unwrap()));
            }
        }
    }
}
