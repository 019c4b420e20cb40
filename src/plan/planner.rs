//! Has a model turn a request into cards.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::card::{Card, Mode, Scope, in_order};
use crate::config::CODE;
use crate::error::{Error, Result};
use crate::gate::Checks;
use crate::role::Role;
use crate::worker::{Answer, Form, Site, Worker};
use crate::workspace::Patch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[serde(default)]
    cards: Vec<Card>,
    question: Option<String>,
}

/// The cards, in the order to do them. A request that is ambiguous ends with the planner's question.
/// It cannot hand a card to one of the `specialists`, whose tools reach beyond the project.
pub async fn plan(
    planner: &Worker,
    site: Site<'_>,
    request: &Card,
    news: &str,
    specialists: &[&String],
    checks: &mut Checks<'_>,
) -> Result<Answer<Vec<Card>>> {
    let workspace = site.workspace;
    let accept = async |value| {
        let mut cards = match read(value, request, &workspace.folder.dir, specialists)? {
            Ok(cards) => cards,
            problem => return Ok(problem),
        };
        let obstacles = obstacles(&mut cards, request, news, checks).await?;
        workspace.begin_work(Patch::default()).await?;
        Ok(if obstacles.is_empty() { Ok(cards) } else { Err(obstacles.join("; ")) })
    };
    workspace.begin_work(Patch::default()).await?;
    let card = Card { mode: Some(Mode::Read), ..request.clone() };
    let form = Form { schema: crate::schema::of::<Plan>(), tidy };
    planner.answer(site, site.assignment(Role::Planner, &card, news), &form, accept).await
}

/// Why the planner's own checks cannot be used. Those that it copied from the request are taken off the cards.
async fn obstacles(cards: &mut [Card], request: &Card, news: &str, checks: &mut Checks<'_>) -> Result<Vec<String>> {
    let whole = Card::joined(cards);
    let without_checks = Card { acceptance_tests: Vec::new(), ..whole.clone() };
    let task = format!("{}\n{news}\n{}", request.brief(), without_checks.brief());
    checks.standard.card = whole;

    let mut obstacles = Vec::new();
    for card in cards {
        card.acceptance_tests.retain(|command| !request.acceptance_tests.contains(command));
        if card.mode() == Mode::Read {
            continue;
        }
        for command in &card.acceptance_tests {
            obstacles.extend(checks.obstacle(command, Some(&task)).await?.map(|error| error.message));
        }
    }
    Ok(obstacles)
}

/// A card or an array of them will do, and a key that is null is one that was left out.
fn tidy(value: Value) -> Value {
    let mut plan = match value {
        Value::Array(_) => json!({"cards": value}),
        _ if value.get("goal").is_some() && value["question"].is_null() => json!({"cards": [value]}),
        _ if value.get("goal").is_some() => json!({"question": value["question"]}),
        _ => value,
    };
    drop_nulls(&mut plan);
    plan.get_mut("cards").and_then(Value::as_array_mut).into_iter().flatten().for_each(drop_nulls);
    plan
}

fn drop_nulls(value: &mut Value) {
    if let Some(keys) = value.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
}

fn read(value: Value, request: &Card, dir: &str, specialists: &[&String]) -> Result<Answer<Vec<Card>>> {
    let Plan { mut cards, question } = match serde_json::from_value(value) {
        Ok(plan) => plan,
        Err(error) => return Ok(Err(error.to_string())),
    };
    if let Some(question) = question.filter(|question| !question.trim().is_empty()) {
        return Err(Error::needs_user(question));
    }
    let mut problems = Vec::new();
    for (number, card) in (1..).zip(&mut cards) {
        let valid = card.validate().map_err(|(_, error)| error);
        let valid = valid.and_then(|()| Scope::default().narrow(dir, &card.allow, &card.protect));
        problems.extend(valid.err().map(|error| format!("card {number}: {error}")));
        // A model can give a worker fewer rights than the user did, and never more.
        card.mode = card.mode.filter(|mode| *mode < request.mode()).or(request.mode);
        card.may_change_tests = false;
        let kind = card.kind();
        card.kind = Some(if specialists.contains(&&kind) { CODE.to_owned() } else { kind });
        card.tools.clear();
    }
    if request.has_idle_checks(&cards) {
        problems.push("the request has checks that must come to pass, so a card must change files".to_owned());
    }
    match in_order(cards) {
        Ok(cards) if problems.is_empty() => return Ok(Ok(cards)),
        Ok(_) => {}
        Err((_, error)) => problems.push(format!("{error}. {}", error.hint.as_deref().unwrap_or_default())),
    }
    Ok(Err(problems.join("; ")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    const PLAN: &str = r#"[{"goal": "Add the parser, and then a test for each kind of input that it has to read", "id": "a",
        "kind": "Research", "mode": "write", "may_change_tests": true, "tools": ["fetch"], "allow": null},
        {"goal": "文档", "needs": ["a"]}]"#;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn no_plan_has_more_rights_than_its_request(text in mangled(&[PLAN])) {
            let request = Card { mode: Some(Mode::Edit), ..Card::from_goal("Go") };
            let plan = tidy(serde_json::from_str(&text).unwrap_or_default());
            for card in read(plan, &request, "", &[&"research".to_owned()]).into_iter().flatten().flatten() {
                prop_assert!(card.mode() <= Mode::Edit && !card.may_change_tests && card.tools.is_empty());
                prop_assert_ne!(card.kind(), "research");
            }
        }
    }
}
