//! The card: all that one role hands to the next.

mod paths;
mod scope;
mod several;
mod sizing;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::paths::{is_code, is_named_like_a_test, is_test_file, join, split};
use self::scope::glob_of;
pub use self::scope::{Scope, globs};
pub use self::several::{in_order, order_of};
pub use self::sizing::Sizing;
use crate::error::{Error, Result};
use crate::input::Input;

/// One task for piecework.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Card {
    /// What is to be done.
    pub goal: String,
    /// A name of your choice.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// The ids of the cards that come first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    /// The kind of work: `code`, `text`, `research`, `data`, `automation`, or any other word. The router learns each apart.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// The only tools of its specialist that it may use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Vec<String>,
    /// How hard the task is, from 0 to 10.
    #[schemars(range(max = 10))]
    #[serde(skip_serializing_if = "is_default")]
    pub difficulty: Option<u8>,
    /// The answers that the difficulty is worked out from, where it is not given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sizing: Sizing,
    /// The files to start from. Changes to these are delivered even where git ignores them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    /// A JSON Schema of the input, shown to the worker.
    #[serde(skip_serializing_if = "is_default")]
    pub input_schema: Option<Value>,
    /// A JSON Schema that the result must fit.
    #[serde(skip_serializing_if = "is_default")]
    pub output_schema: Option<Value>,
    /// Rules that the work must keep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// What the work must not do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forbidden: Vec<String>,
    /// Shell commands that must pass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acceptance_tests: Vec<String>,
    /// What a good result looks like, where no command can decide.
    #[serde(default, skip_serializing_if = "is_default")]
    pub criteria: Vec<String>,
    /// Globs of the only paths that may change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
    /// Globs of paths that may not change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protect: Vec<String>,
    /// Whether the task needs existing tests to change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_change_tests: bool,
    /// The worker's rights. The default is the team's, or `write`.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Option<Mode>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Look only
    Read,
    /// Change files, but run nothing
    Edit,
    /// Change files and run commands
    #[default]
    Write,
}

/// What people know a card by.
pub fn name(id: Option<&str>, goal: &str) -> String {
    crate::output::clip(id.unwrap_or(goal), 60)
}

impl Card {
    pub fn from_goal(goal: &str) -> Self {
        Self { goal: goal.trim().to_owned(), ..Self::default() }
    }

    pub fn from_json(input: &Input) -> Result<Self> {
        let card: Self = input.json()?;
        card.validate().map_err(|(key, error)| input.locate(key, error))?;
        Ok(card)
    }

    /// In the order of their `needs`.
    pub fn list_from_json(input: &Input) -> Result<Vec<Self>> {
        let cards = in_order(input.json()?).map_err(|(key, error)| input.locate(&key, error))?;
        for card in &cards {
            if let Err((_, error)) = card.validate() {
                return Err(Error { message: format!("{}, card `{}`: {error}", input.name, card.name()), ..error });
            }
        }
        Ok(cards)
    }

    /// On failure, also gives the key or value that is wrong.
    pub fn validate(&self) -> Result<(), (&str, Error)> {
        let wrong = |key, problem: &str, hint: &str| Err((key, Error::usage(problem).hint(hint)));
        if self.goal.trim().is_empty() {
            return wrong("goal", "the task is empty", "Say what is to be done.");
        }
        if self.difficulty.is_some_and(|difficulty| difficulty > 10) {
            return wrong("difficulty", "the difficulty is above 10", "Give a whole number from 0 to 10.");
        }
        if self.acceptance_tests.iter().any(|command| command.trim().is_empty()) {
            return wrong("acceptance_tests", "a check is empty", "Give a shell command, such as `pytest -q`.");
        }
        if let Some(problem) = self.output_schema.as_ref().and_then(|schema| crate::schema::compile(schema).err()) {
            let problem = format!("`output_schema` is not a usable JSON Schema: {problem}");
            let hint = "Write one such as {\"type\": \"object\"}, with no `$ref` to another file.";
            return wrong("output_schema", &problem, hint);
        }
        for glob in self.allow.iter().chain(&self.protect) {
            glob_of(glob).map_err(|error| (glob.as_str(), error))?;
        }
        Ok(())
    }

    /// For a person.
    pub fn name(&self) -> String {
        name(self.id.as_deref(), &self.goal)
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    pub fn kind(&self) -> String {
        let usual = if self.mode() == Mode::Read { "answer" } else { "code" };
        self.kind.as_deref().unwrap_or(usual).trim().to_lowercase()
    }

    /// Whether the card itself says that its result is code.
    pub fn is_for_code(&self) -> bool {
        self.kind.is_some() && self.kind() == "code"
    }

    /// Whether the result is data that a schema describes.
    pub fn wants_json(&self) -> bool {
        self.output_schema.is_some() && !self.is_for_code()
    }

    /// The constraints, then the forbidden items. Prompts and findings number them from 1.
    pub fn rules(&self) -> impl Iterator<Item = &String> {
        self.constraints.iter().chain(&self.forbidden)
    }

    /// Every word on the card that may be a path, as written.
    pub fn named_paths(&self) -> impl Iterator<Item = &str> {
        let listed = self.files.iter().chain(&self.allow).map(String::as_str);
        listed.chain(crate::output::path_words(&self.goal))
    }

    /// The card as a model reads it. Constraints, then forbidden items, are numbered from 1.
    pub fn brief(&self) -> String {
        let mut text = self.goal.trim().to_owned();
        let mut section = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                text += &format!("\n\n{title}:\n{}", lines.join("\n"));
            }
        };
        let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}")).collect();
        let numbered = |items: &[String], from| (from..).zip(items).map(|(n, item)| format!("{n}. {item}")).collect();
        section("Files", bullets(&self.files));
        section("Input schema", self.input_schema.iter().map(Value::to_string).collect());
        let enforced = "Output schema, which a result that is a JSON file or a final answer must fit";
        section(enforced, self.output_schema.iter().map(Value::to_string).collect());
        section("Constraints", numbered(&self.constraints, 1));
        section("Forbidden", numbered(&self.forbidden, self.constraints.len() + 1));
        section("A good result", bullets(&self.criteria));
        section("Checks that must pass", bullets(&self.acceptance_tests));
        section("Change only", bullets(&self.allow));
        section("Never change", bullets(&self.protect));
        if self.may_change_tests {
            text += "\n\nYou may change existing tests where the task needs it.";
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn list(items: &[&str]) -> Vec<String> {
        items.iter().map(|&item| item.to_owned()).collect()
    }

    #[test]
    fn forbidden_items_continue_the_numbers_of_the_constraints() {
        let card = Card { constraints: list(&["a", "b"]), forbidden: list(&["c"]), ..Card::from_goal("Go") };
        assert_eq!(card.brief(), "Go\n\nConstraints:\n1. a\n2. b\n\nForbidden:\n3. c");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_card_survives_json(goal in "\\PC*[a-z]\\PC*", rules in prop::collection::vec("\\PC*", 0..3)) {
            let card = Card { goal, constraints: rules, ..Card::default() };
            let input = Input::new("card", serde_json::to_string_pretty(&card).unwrap());
            prop_assert_eq!(Card::from_json(&input).unwrap(), card);
        }

        #[test]
        fn a_broken_card_is_a_usage_error(text in "\\{[\"a-z:,\\[\\]\\n 函]{0,40}") {
            let error = Card::from_json(&Input::new("card", text)).unwrap_err();
            prop_assert_eq!(error.exit_code(), 2);
        }
    }
}
