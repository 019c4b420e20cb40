//! Keeps secrets out of prompts, the ledger and the screen.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

pub const MARK: &str = "[redacted]";

/// Files that hold logins to other machines, which no check needs.
pub const LOGIN_FILES: [&str; 4] = [".netrc", ".npmrc", ".pypirc", ".git-credentials"];

/// Tokens that give themselves away by their form.
const TOKEN_FORMS: &str = concat!(
    r"\b(?:sk-(?:ant-|proj-|or-)[\w-]{20}[\w-]*|sk-[A-Za-z0-9]{32}\w*|gh[pousr]_[A-Za-z0-9]{30}\w*|github_pat_\w{30}\w*",
    r"|AKIA[0-9A-Z]{16}\b|AIza[\w-]{35}|xox[abprs]-[\w-]{20}[\w-]*)",
    // Single hyphens stand in the headers of an encrypted key, and before the lines that a diff removes.
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:-?[\w\s+/=:,\\])*(?:-?-----END [A-Z ]*PRIVATE KEY-----)?",
);
const LOGIN_FORM: &str = r"://[\w.%+-]*:[\w.%+!$&*=~^-]+@";

static TOKENS: LazyLock<Regex> = LazyLock::new(|| compile(TOKEN_FORMS));
static TOKENS_AND_LOGINS: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{TOKEN_FORMS}|{LOGIN_FORM}")));

/// Parts of a reply that a provider signs or demands back unchanged.
const SEALED: [&str; 9] = [
    "thinking",
    "signature",
    "data",
    "summary",
    "reasoning_content",
    "reasoning_details",
    "encrypted_content",
    "extra_content",
    "thoughtSignature",
];

/// The values to hide, gathered from the environment and the project's `.env` files.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Hidden everywhere.
    keys: Vec<String>,
    /// Hidden only in what commands print: values such as `postgres` also stand in source code that must stay editable.
    settings: Vec<String>,
}

impl Secrets {
    /// Every variable that is named like a secret or listed in `key_names`.
    pub fn from_environment(key_names: &[&str]) -> Self {
        let mut secrets = Self::default();
        for (name, value) in crate::home::variables() {
            let value = value.trim();
            let is_listed = key_names.contains(&&*name) && value.len() >= 4;
            let is_path = value.starts_with('/');
            if is_listed || is_key(&name, value) && !is_path {
                secrets.keys.push(value.to_owned());
            }
        }
        secrets
    }

    pub fn add(&mut self, name: &str, value: &str) {
        if let Some(password) = password_in(value) {
            self.add_value("PASSWORD", password);
            if password.contains('%') {
                // A program that has parsed the address prints this form.
                self.add_value("PASSWORD", &percent_encoding::percent_decode_str(password).decode_utf8_lossy());
            }
        }
        self.add_value(name, value);
    }

    fn add_value(&mut self, name: &str, value: &str) {
        let value = value.trim();
        let shortest = if has_secret_name(name) { 4 } else { 6 };
        if is_key(name, value) {
            self.keys.push(value.to_owned());
        } else if value.len() >= shortest {
            self.settings.push(value.to_owned());
        }
    }

    pub fn add_dotenv(&mut self, file: &Path) {
        let Some(text) = read_dotenv(file) else { return };
        for (name, value) in dotenvy::from_read_iter(text.as_bytes()).flatten() {
            value.lines().for_each(|line| self.add(&name, line));
        }
        // `cat .env` prints values as written: unexpanded, and on lines that no parser accepts.
        for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
            self.add(name, value.trim().trim_matches(['"', '\'']));
        }
    }

    /// The keys that stand in `text`.
    pub fn keys_in(&self, text: &str) -> impl Iterator<Item = &String> {
        self.keys.iter().filter(move |key| text.contains(*key))
    }

    pub fn for_text(&self) -> Redactor {
        Redactor::new(self.keys.iter(), &TOKENS)
    }

    /// For what is kept or passed on, and never written back into a file. It also hides the logins in addresses.
    pub fn for_all(&self) -> Redactor {
        Redactor::new(self.keys.iter().chain(&self.settings), &TOKENS_AND_LOGINS)
    }

    /// `None` when [`Self::for_text`] already hides everything.
    pub fn for_output(&self) -> Option<Redactor> {
        (!self.settings.is_empty()).then(|| Redactor::new(self.keys.iter().chain(&self.settings), &TOKENS))
    }
}

fn password_in(address: &str) -> Option<&str> {
    let (_, rest) = address.split_once("://")?;
    let (login, _) = rest.rsplit_once('@')?;
    Some(login.split_once(':')?.1)
}

pub fn has_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "PRIVATE"].iter().any(|word| name.contains(word))
        && !name.contains("AUTHOR_")
}

fn is_key(name: &str, value: &str) -> bool {
    has_secret_name(name) && value.len() >= 8 && !is_plain_word(value)
}

fn is_plain_word(value: &str) -> bool {
    value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

#[derive(Clone)]
pub struct Redactor {
    /// `None` when there are no values to hide.
    values: Option<Regex>,
    forms: &'static Regex,
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).size_limit(usize::MAX).build().expect("the pattern is valid")
}

impl Redactor {
    fn new<'a>(values: impl Iterator<Item = &'a String>, forms: &'static Regex) -> Self {
        // Longest first, so that a value that begins with another is hidden whole.
        let mut values: Vec<_> = values.collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        // A short word such as `test` is also part of many names, where it gives nothing away.
        let edge = |value: &str| if is_plain_word(value) { r"\b" } else { "" };
        let patterns: Vec<_> =
            values.iter().map(|value| format!("{0}(?u:{1}){0}", edge(value), regex::escape(value))).collect();
        Self { values: (!patterns.is_empty()).then(|| compile(&patterns.join("|"))), forms }
    }

    pub fn redact(&self, text: &str) -> String {
        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for secret in self.find(text.as_bytes()) {
            if secret.start >= done {
                redacted.extend([&text[done..secret.start], MARK]);
            }
            done = done.max(secret.end);
        }
        redacted + &text[done..]
    }

    /// In the order of their starts. They may overlap, since hiding only one of two would leave the other's rest.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut secrets: Vec<_> = self.forms.find_iter(text).map(|found| found.range()).collect();
        let mut start = 0;
        while let Some(found) = self.values.as_ref().and_then(|values| values.find_at(text, start)) {
            secrets.push(found.range());
            start = found.start() + 1;
        }
        secrets.sort_by_key(|secret| secret.start);
        secrets
    }

    /// Redacts every string in a provider's own form of a reply, except the sealed ones.
    pub fn redact_native(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_native(item)),
            Value::Object(fields) => {
                let open = fields.iter_mut().filter(|(key, _)| !SEALED.contains(&key.as_str()));
                open.for_each(|(_, field)| self.redact_native(field));
            }
            _ => {}
        }
    }
}

/// Whatever its encoding, since commands get it all the same. A named pipe would never end.
pub fn read_dotenv(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(file.is_file().then_some(file)?).ok()?.take(4 << 20).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether a file name is that of a `.env` file with real values.
pub fn is_dotenv(name: &str) -> bool {
    let kind = name.strip_prefix(".env.").or_else(|| name.strip_suffix(".env"));
    // Only the last word counts: `.env.dist.local` is a template that someone filled in.
    let is_template = |kind: &str| matches!(kind.rsplit('.').next(), Some("example" | "sample" | "template" | "dist"));
    name == ".envrc" || kind.is_some_and(|kind| !is_template(kind))
}

/// Whether models may not open a file of this name.
pub fn is_secret_file(name: &str) -> bool {
    const KEY_FILES: [&str; 4] = ["credentials.json", "id_rsa", "id_ecdsa", "id_ed25519"];
    let name = name.to_lowercase();
    is_dotenv(&name)
        || LOGIN_FILES.iter().chain(&KEY_FILES).any(|known| *known == name)
        || [".pem", ".key", ".p12", ".pfx"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plain_word_is_hidden_in_output_and_stays_in_source() {
        let mut secrets = Secrets::default();
        secrets.add("DATABASE_URL", "postgres://app:Tr0ub4dor&3@db/shop");
        secrets.add("DB_PASSWORD", "postgres");
        secrets.add("DEBUG", "true");
        let text = "import postgres # Tr0ub4dor&3 true";
        assert_eq!(secrets.for_text().redact(text), "import postgres # [redacted] true");
        assert_eq!(secrets.for_output().unwrap().redact(text), "import [redacted] # [redacted] true");
    }

    #[test]
    fn a_dotenv_file_is_secret_unless_its_last_word_names_a_template() {
        for name in [".env", ".envrc", ".env.local", "prod.env", ".env.dist.local", ".env.example.env", "dist.prod.env"]
        {
            assert!(is_dotenv(name), "{name}");
        }
        for name in [".env.example", ".env.local.dist", "sample.env", "prod.template.env", "env.rs"] {
            assert!(!is_dotenv(name), "{name}");
        }
    }

    #[test]
    fn tokens_are_known_by_their_form() {
        let token = format!("ghp_{}", "a1".repeat(18));
        let text = format!("{token} task-runner-with-a-very-long-name-indeed");
        assert_eq!(Secrets::default().for_text().redact(&text), "[redacted] task-runner-with-a-very-long-name-indeed");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_key_never_survives(key in "[0-9]\\PC{8,30}", before in "\\PC*", after in "\\PC*") {
            let mut secrets = Secrets::default();
            secrets.add("API_KEY", &key);
            let redacted = secrets.for_text().redact(&[&*before, &key, &after, &key].concat());
            prop_assert!(!redacted.contains(&key));
        }
    }

    #[test]
    fn secrets_that_overlap_are_hidden_whole() {
        let mut secrets = Secrets::default();
        secrets.add("A_KEY", "AAAA1234");
        secrets.add("B_KEY", "1234BBBB");
        secrets.add("TOKEN_PREFIX", "sk-proj-");
        let text = format!("AAAA1234BBBB sk-proj-{}", "x".repeat(30));
        assert_eq!(secrets.for_text().redact(&text), "[redacted] [redacted]");
    }

    #[test]
    fn a_private_key_is_hidden_in_a_diff_and_under_headers() {
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
        let redactor = Secrets::default().for_text();
        assert_eq!(redactor.redact(&format!("-{begin}\n-MIIE\n-{end}\n a")), "-[redacted]\n a");
        assert_eq!(redactor.redact(&format!("{begin}\nProc-Type: 4,ENCRYPTED\n\nMIIE\n{end}")), MARK);
    }

    #[test]
    fn an_encoded_password_is_hidden_in_both_forms_and_blanks_in_none() {
        let mut secrets = Secrets::default();
        secrets.add("DATABASE_URL", "postgres://app:p%40ssw0rd1@db/shop");
        secrets.add("API_KEY", "        ");
        assert_eq!(secrets.for_all().redact("p%40ssw0rd1        p@ssw0rd1"), "[redacted]        [redacted]");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn no_other_value_uncovers_a_key(value in crate::fuzz::mangled(&["db://a:p%40ss%ff0rd@h/x", "-----BEGIN PRIVATE KEY-----\nMII0"])) {
            let mut secrets = Secrets::default();
            secrets.add("URL", &format!("{value}0§"));
            secrets.add("API_KEY", "0§¤¤¤¤¤¤");
            let redacted = secrets.for_all().redact(&format!("{}0§¤¤¤¤¤¤", value.replace('¤', "")));
            prop_assert!(!redacted.contains('¤'));
        }
    }
}
