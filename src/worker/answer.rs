//! Structured answers, for every role: read leniently, validate, and ask once more with the errors.

use serde_json::Value;

use super::fences::{Block, blocks};
use super::{Assignment, Ending, Session, Worker};
use crate::card::Card;
use crate::error::{Error, Result};
use crate::ledger::Meter;
use crate::progress::Progress;
use crate::prompt::fill;
use crate::redact::Redactor;
use crate::role::{Prompts, Role};
use crate::workspace::Workspace;

/// An answer, or what is wrong with it.
pub type Answer<T> = Result<T, String>;

/// The shape that an answer must have.
pub struct Form {
    pub schema: Value,
    /// Turns the other shapes that will do into that one.
    pub tidy: fn(Value) -> Value,
}

impl Form {
    pub fn of(schema: Value) -> Self {
        Self { schema, tidy: |value| value }
    }

    /// `ask_again` gets the problem, and whether it is only one of form.
    async fn settle<T>(
        &self,
        ending: Ending,
        redactor: &Redactor,
        mut accept: impl AsyncFnMut(Value) -> Result<Answer<T>>,
        ask_again: impl AsyncFnOnce(&str, bool) -> Result<Ending>,
    ) -> Result<Answer<T>> {
        let mut take = async |ending| match self.read(ending, redactor)? {
            Ok(value) => Ok::<_, Error>((accept(value).await?, false)),
            Err(problem) => Ok((Err(problem), true)),
        };
        let (answer, is_of_form) = take(ending).await?;
        let Err(problem) = &answer else { return Ok(answer) };
        let (answer, _) = take(ask_again(problem, is_of_form).await?).await?;
        Ok(answer)
    }

    fn read(&self, ending: Ending, redactor: &Redactor) -> Result<Answer<Value>> {
        let value = match ending {
            Ending::Answered(text) => {
                find_json(&redactor.redact(&text)).map(self.tidy).ok_or("it holds no complete JSON".to_owned())
            }
            Ending::Asked(question) => return Err(Error::needs_user(question)),
            Ending::Stuck(reason) => Err(reason.trim_end_matches('.').to_owned()),
        };
        Ok(value.and_then(|value| crate::schema::check(&self.schema, &value).map(|()| value)))
    }
}

/// Where a job's roles work, and on whose account.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub workspace: &'a Workspace<'a>,
    pub prompts: &'a Prompts,
    pub meter: Meter<'a>,
    pub progress: &'a Progress,
}

impl<'a> Site<'a> {
    pub fn session(&self, role: Role) -> Session<'a> {
        let meter = Meter { role: role.name(), ..self.meter };
        Session {
            meter,
            events: Vec::new(),
            temperature: None,
            redactor: &self.workspace.redactor,
            progress: self.progress,
        }
    }

    pub fn assignment(&self, role: Role, card: &'a Card, news: &'a str) -> Assignment<'a> {
        Assignment {
            role,
            prompts: self.prompts,
            card,
            workspace: self.workspace,
            news,
            checkpoint: &|| Ok(()),
            post: super::Post::default(),
            failing_output: None,
            schema: None,
            is_answer_only: false,
            tools: &[],
            inbox: &(),
            most_turns: super::agent::MOST_TURNS,
        }
    }
}

impl Worker {
    /// Plays a role in a fresh context, up to an answer that fits `form` and that `accept` takes.
    pub async fn answer<T>(
        &self,
        site: Site<'_>,
        assignment: Assignment<'_>,
        form: &Form,
        accept: impl AsyncFnMut(Value) -> Result<Answer<T>>,
    ) -> Result<Answer<T>> {
        let mut session = site.session(assignment.role);
        let assignment = Assignment { schema: Some(&form.schema), ..assignment };
        let ending = self.work(&mut session, &assignment).await?;
        self.settle(&mut session, assignment, ending, form, accept).await
    }

    /// The same with no project to look at, and so with no tools.
    pub async fn answer_unseen<T>(
        &self,
        session: &mut Session<'_>,
        system: &str,
        prompt: &str,
        form: &Form,
        accept: impl AsyncFnMut(Value) -> Result<Answer<T>>,
    ) -> Result<Answer<T>> {
        let redactor = session.redactor;
        let mut ask = async |prompt: String| match session
            .exchange_with_correction(&self.model, system, prompt, Some(&form.schema))
            .await
        {
            Ok(text) => Ok(text.map_or_else(|ending| ending, Ending::Answered)),
            Err(failure) => Err(self.explain(failure)),
        };
        let ending = ask(prompt.to_owned()).await?;
        form.settle(ending, redactor, accept, async |problem, _| ask(again(prompt, problem)).await).await
    }

    /// Takes the answer that `ending` holds, or else the one after it.
    pub async fn settle<T>(
        &self,
        session: &mut Session<'_>,
        assignment: Assignment<'_>,
        ending: Ending,
        form: &Form,
        accept: impl AsyncFnMut(Value) -> Result<Answer<T>>,
    ) -> Result<Answer<T>> {
        let redactor = session.redactor;
        let ask_again = async |problem: &str, is_answer_only| {
            // A model without tools has no history either.
            let has_history = self.model.calls_tools() || assignment.needs_tools();
            let news = &again(if has_history { "" } else { assignment.news }, problem);
            self.work(session, &Assignment { news, schema: Some(&form.schema), is_answer_only, ..assignment }).await
        };
        form.settle(ending, redactor, accept, ask_again).await
    }
}

fn again(earlier: &str, problem: &str) -> String {
    fill(include_str!("../../prompts/answer-again.md"), &[("earlier", earlier), ("problem", problem)]).trim().to_owned()
}

/// The JSON in a reply: all of it, its last fenced block that parses, or what stands between its outer brackets.
/// Comments, single quotes and stray commas pass. What was cut off is never completed.
pub(super) fn find_json(reply: &str) -> Option<Value> {
    parse(reply).or_else(|| fenced(reply)).or_else(|| after_prose(reply)).or_else(|| within_prose(reply))
}

fn parse(text: &str) -> Option<Value> {
    let lenient = || jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default()).ok()?;
    serde_json::from_str(text).ok().or_else(lenient)
}

fn fenced(reply: &str) -> Option<Value> {
    let is_json = |block: &&Block| block.tag().is_empty() || block.tag().contains("json");
    blocks(reply).iter().rev().filter(is_json).find_map(|block| parse(&block.text))
}

/// An object that starts a line, unless it is a part of JSON that was cut off.
fn after_prose(reply: &str) -> Option<Value> {
    if reply.trim_start().starts_with(['{', '[']) {
        return None;
    }
    up_to_last_bracket(&reply[reply.find("\n{")? + 1..])
}

fn within_prose(reply: &str) -> Option<Value> {
    let (before, rest) = reply.split_at(reply.find(['{', '['])?);
    let stands_alone = before.ends_with('\n') && rest.trim_end().ends_with(']');
    // A sentence about `total([])` is no list of findings.
    if rest.starts_with('[') && !rest.starts_with("[{") && !stands_alone {
        return None;
    }
    up_to_last_bracket(rest)
}

fn up_to_last_bracket(text: &str) -> Option<Value> {
    let end = text.rfind(if text.starts_with('{') { '}' } else { ']' })?;
    parse(&text[..=end])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_as_models_write_it() {
        for reply in [
            "{'a': [1,], /* why */}",
            "Here it is: {a: [1]}. Done.",
            "Not {\"a\": []}, but:\n```json\n{\"a\": [1]}\n```\nAsk {me}.",
            "I read f() {…} and [1].\n{\"a\": [1]}",
        ] {
            assert_eq!(find_json(reply), Some(json!({"a": [1]})), "{reply}");
        }
        for junk in [
            "",
            " ",
            "Looks good.",
            "total([]) raises.",
            "It returns:\n```python\n[]\n```\nThat is wrong.",
            "// none",
            &"[".repeat(100_000),
        ] {
            assert_eq!(find_json(junk), None);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn what_is_found_in_any_reply_is_found_again(reply in crate::fuzz::mangled(&["So:\n```json\n{'a': [1, \"函\"],}\n```\n[2]"])) {
            if let Some(value) = find_json(&reply) {
                prop_assert_eq!(find_json(&value.to_string()).map(|again| again.is_object()), Some(value.is_object()));
            }
        }

        #[test]
        fn a_whole_answer_comes_back_and_a_cut_one_never_does(texts in prop::collection::vec("[a-z\"' 函`\\n]{0,9}", 1..4), cut: prop::sample::Index) {
            let value = json!({"findings": Value::from_iter(texts.iter().map(|text| json!({"problem": text, "seen": []})))});
            let text = serde_json::to_string_pretty(&value).unwrap();
            prop_assert_eq!(find_json(&format!("So:\n```json\n{text}\n```")), Some(value));
            prop_assert_eq!(find_json(&text[..text.floor_char_boundary(cut.index(text.len()))]), None);
        }
    }
}
