//! Has a small model say which specialist a request is for. It solves nothing, and the goal stays the user's own.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::card::{Card, Mode, split};
use crate::config::{Config, Sight, Specialist};
use crate::error::Result;
use crate::output::{clip, list, path_words, shorten};
use crate::role::Role;
use crate::tables::Format;
use crate::worker::{Answer, Assignment, Form, Post, Site, Worker};
use crate::workspace::Workspace;

const MOST_FILES: usize = 30;
const MOST_PICKED: usize = 4;
const MOST_CRITERIA: usize = 3;
const MOST_EXAMPLES: usize = 10;
const MOST_REQUEST_BYTES: usize = 3000;

#[derive(Deserialize)]
struct Dispatch {
    kind: String,
    files: Vec<String>,
    criteria: Vec<String>,
}

/// A word that the dispatcher may answer with.
struct Label<'a> {
    word: &'a str,
    kind: &'a str,
    about: String,
    examples: Vec<String>,
}

/// `card` with its kind and that specialist's tools; and with files and criteria, where it has none.
pub async fn dispatch(dispatcher: &Worker, site: Site<'_>, card: &Card, config: &Config) -> Result<Answer<Card>> {
    let labels = labels(card, config);
    let files = Files::new(site.workspace.visible_files()?, &card.goal);
    let accept = async |value| {
        let Dispatch { kind, files: picked, mut criteria } = serde_json::from_value(value)?;
        let kind = labels.iter().find(|label| label.word == kind).map_or(kind, |label| label.kind.to_owned());
        let specialist = &config.specialists[&kind];
        let mut card = Card { kind: Some(kind), ..card.clone() };
        if card.files.is_empty() {
            files.add_to(&mut card, picked, specialist);
        }
        if card.criteria.is_empty() {
            // A small model copies an example where it has nothing to say.
            criteria.retain(|text| labels.iter().all(|label| !label.examples.contains(text) && label.about != *text));
            card.criteria = criteria;
        }
        if card.tools.is_empty() {
            card.tools.clone_from(&specialist.tools);
        }
        Ok(Ok(card))
    };

    let goal = format!("Request: {}", shorten(&card.goal, MOST_REQUEST_BYTES));
    let request = Card { mode: Some(Mode::Read), ..Card::from_goal(&goal) };
    let guide = guide(&labels, &files.offered, site.workspace);
    let post = Post { guide: &guide, temperature: Some(0.0), sight: Sight::Nothing, ..Post::default() };
    let assignment = Assignment { post, most_turns: 2, ..site.assignment(Role::Dispatcher, &request, "") };
    dispatcher.answer(site, assignment, &Form { schema: schema(&labels), tidy }, accept).await
}

/// The project's files, as they bear on one request.
struct Files {
    all: Vec<String>,
    /// By the request.
    named: Vec<String>,
    /// The likely inputs, which the dispatcher is shown unless they are too many.
    offered: Vec<String>,
}

impl Files {
    fn new(all: Vec<String>, goal: &str) -> Self {
        let words: BTreeSet<_> = path_words(goal).collect();
        let is_named = |name: &&String| words.contains(name.as_str()) || name.contains(' ') && goal.contains(*name);
        let named = all.iter().filter(is_named).cloned().collect();

        let is_input = |name: &&String| Format::of(name).is_some() || name.ends_with(".md") || name.ends_with(".txt");
        let mut offered: Vec<_> = all.iter().filter(is_input).cloned().collect();
        if offered.len() > MOST_FILES {
            offered.clear();
        }
        Self { all, named, offered }
    }

    /// Gives the card the named files, or else those that the dispatcher has picked and the specialist can use.
    fn add_to(&self, card: &mut Card, picked: Vec<String>, specialist: &Specialist) {
        card.files.clone_from(&self.named);
        // A small model lists every file where it has nothing to say.
        let is_a_choice = picked.len() < MOST_PICKED.min(self.offered.len().max(2));
        if !self.named.is_empty() || !is_a_choice {
            return;
        }
        for name in picked {
            let can_use = specialist.sight() == Sight::Named || specialist.has("sql") && Format::of(&name).is_some();
            if !can_use || !self.all.contains(&name) {
                continue;
            }
            // Only what the request speaks of may be changed.
            let stem = split(&name).1.split('.').next().unwrap_or_default().to_lowercase();
            if specialist.mode() != Mode::Read && !card.goal.to_lowercase().contains(&stem) {
                card.protect.push(format!("./{}", globset::escape(&name)));
            }
            card.files.push(name);
        }
    }
}

fn schema(labels: &[Label]) -> Value {
    let choices = BTreeSet::from_iter(labels.iter().flat_map(|label| [label.word, label.kind]));
    let texts = |most| json!({"type": "array", "items": {"type": "string", "maxLength": 200}, "maxItems": most});
    json!({
        "type": "object",
        "properties": {"kind": {"enum": choices}, "files": texts(MOST_PICKED), "criteria": texts(MOST_CRITERIA)},
        "required": ["kind", "files", "criteria"],
        "additionalProperties": false,
    })
}

/// A small model knows an action by its name far better than by the word "automation".
fn labels<'a>(card: &Card, config: &'a Config) -> Vec<Label<'a>> {
    let mut labels = Vec::new();
    for (kind, specialist) in config.specialists.iter() {
        if specialist.misfit(card).is_some() {
            continue;
        }
        if specialist.actions().count() < specialist.tools.len() {
            let Specialist { about, examples, .. } = specialist.clone();
            labels.push(Label { word: kind, kind, about, examples });
            continue;
        }
        for name in specialist.actions() {
            let description = &config.actions[name].description;
            let said = if description.is_empty() { name.replace(['_', '-'], " ") } else { description.clone() };
            let said = clip(&said, 100);
            let examples = vec![format!("{said} …")];
            labels.push(Label { word: name, kind, about: format!("do this now: {said}"), examples });
        }
    }
    labels.sort_by_key(|label| label.word != label.kind);
    labels
}

/// The same for every request in a folder, so that the model's cache holds it.
fn guide(labels: &[Label], files: &[String], workspace: &Workspace) -> String {
    let kinds: Vec<_> = labels.iter().map(|label| format!("- {}: {}", label.word, label.about)).collect();
    let files: Vec<_> = files.iter().map(|name| with_columns(name, workspace)).collect();
    let files = if files.is_empty() { "none".to_owned() } else { files.join(", ") };

    let mut examples = Vec::new();
    for turn in 0..MOST_EXAMPLES {
        for label in labels {
            if let Some(request) = label.examples.get(turn) {
                examples.push(format!("Request: {request}\n{{\"kind\": \"{}\"}}", label.word));
            }
        }
    }
    format!("The kinds:\n{}\n\nOur files: {files}\n\n{}", kinds.join("\n"), examples.join("\n\n"))
}

fn with_columns(name: &str, workspace: &Workspace) -> String {
    match workspace.resolve(name).ok().and_then(|place| crate::tables::columns(name, &place.real)) {
        Some(columns) => format!("{name} ({})", list(columns)),
        None => name.to_owned(),
    }
}

/// A whole card will do too.
fn tidy(value: Value) -> Value {
    let texts = |key: &str, most| {
        let texts = value[key].as_array().into_iter().flatten().chain([&value[key]]).filter_map(Value::as_str);
        Value::from_iter(texts.filter(|text| !text.trim().is_empty()).take(most).map(|text| clip(text, 200)))
    };
    let kind = value["kind"].as_str().or(value["specialist"].as_str()).map(|kind| kind.trim().to_lowercase());
    json!({"kind": kind, "files": texts("files", MOST_PICKED), "criteria": texts("criteria", MOST_CRITERIA)})
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    const ANSWER: &str =
        r#"{"kind": "Text", "files": ["a.md", "", 7, "b.md", "c.md", "d.md", "e.md"], "criteria": "短"}"#;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn only_its_kind_can_make_a_tidied_answer_unfit(text in mangled(&[ANSWER])) {
            let mut answer = tidy(serde_json::from_str(&text).unwrap_or_default());
            answer["kind"] = json!("text");
            let label = Label { word: "text", kind: "text", about: String::new(), examples: Vec::new() };
            prop_assert_eq!(crate::schema::check(&schema(&[label]), &answer), Ok(()));
        }
    }
}
