//! Structured answers: each provider's schema mode, and a card's `output_schema`.

use serde_json::{Value, json};

use crate::support::*;

fn schema() -> Value {
    json!({"type": "object", "properties": {"sum": {"type": "integer", "minimum": 0}}, "required": ["sum"]})
}

fn run_card(world: &World, mut card: Value, turns: impl IntoIterator<Item = Turn>) -> Ran {
    card["output_schema"] = schema();
    world.put("../card.json", card.to_string());
    world.server.play(turns);
    world.piecework(&["run", "../card.json", "--json"])
}

fn question() -> Value {
    json!({"goal": "What is 2 + 3?", "mode": "read"})
}

#[test]
fn an_answer_is_read_leniently_asked_for_again_once_and_then_rejected() {
    let world = World::bare(&[]);
    let ran = run_card(&world, question(), [say("So:\n```json\n{'sum': 5,}\n```")]).is("done");
    assert_eq!(ran.json["summary"], r#"{"sum":5}"#);

    let ran = run_card(&world, question(), [answer(json!({"sum": "five"})), answer(json!({"sum": 5}))]).is("done");
    assert_has(&world.told(2), r#"at /sum: "five" is not of type "integer""#);
    assert_eq!(ran.workers().len(), 1);

    let ran = run_card(&world, question(), [say("Five."), say("Five!"), answer(json!({"sum": 5}))]).is("done");
    assert_eq!((&ran.json["attempts"][0]["gates"][0]["passed"], ran.workers().len()), (&json!(false), 2));

    let ran = run_card(&world, question(), (0..6).map(|_| answer(json!({"sum": -1})))).is("failed");
    assert_eq!(ran.says("does not fit the output schema").workers().len(), 2, "it repeated itself");
}

#[test]
fn a_json_file_that_is_the_result_is_held_to_the_schema() {
    let world = World::bare(&[]);
    let turns = [write("sum.json", "{}"), answer(json!({"sum": 5})), write("sum.json", r#"{"sum": 5}"#), say("Done.")];
    run_card(&world, json!({"goal": "Write sum.json"}), turns).is("done");
    assert_has(&world.told(2), r#"sum.json does not fit the output schema: "sum" is a required property"#);
}

#[test]
fn another_file_is_no_way_round_the_schema_unless_the_card_asks_for_code() {
    let world = World::calc(&[]);
    let turns = [fix(), say("Done."), answer(json!({"sum": 5}))];
    assert_eq!(run_card(&world, json!({"goal": "Add"}), turns).is("done").json["summary"], r#"{"sum":5}"#);
    let turns = [write("new.py", "x = 1"), say("Done.")];
    run_card(&world, json!({"goal": "Add", "kind": "code"}), turns).is("done").says("only its checks can hold it");
}

#[test]
fn each_api_gets_the_schema_in_its_own_form_where_it_does_not_stop_tool_calls() {
    let closed = json!({"type": "object", "properties": {"sum": {"type": "integer"}}, "additionalProperties": false, "required": ["sum"]});
    let apis = [
        ("openai-responses", "/text/format/schema", schema(), true),
        ("anthropic", "/output_config/format/schema", closed, true),
        ("google", "/generationConfig/responseJsonSchema", schema(), true),
        ("openai-chat", "/response_format/json_schema/schema", schema(), false),
        ("ollama", "/format", schema(), false),
    ];
    for (kind, place, sent, goes_with_tools) in apis {
        let world = World::bare(&[]);
        world.configure(&format!("[sources.api]\nkind = '{kind}'\nbase_url = 'URL'\n[team]\nworkers = ['api:m']"));
        run_card(&world, question(), [say("Five."), answer(json!({"sum": 5}))]).is("done");
        let [first, second] = &world.server.requests()[..] else { panic!("{kind}") };
        assert_eq!(first.body.pointer(place), goes_with_tools.then_some(&sent), "{kind}");
        assert_eq!(
            (second.body.pointer(place), second.body["tools"].is_array()),
            (Some(&sent), goes_with_tools),
            "{kind}"
        );
    }
}

#[test]
fn a_provider_that_refuses_the_schema_is_asked_without_it() {
    let world = World::bare(&[]);
    world.configure("[models.'lab:plain']\ntools = false\n[team]\nworkers = ['lab:plain']");
    run_card(
        &world,
        question(),
        [http(400, "response_format is unavailable"), say("Five."), answer(json!({"sum": 5}))],
    )
    .is("done");
    assert_eq!(
        Vec::from_iter(world.server.requests().iter().map(|request| request.text.contains("response_format"))),
        [true, false, false]
    );
    ["What is 2 + 3?", "it holds no complete JSON"].iter().for_each(|part| assert_has(&world.told(2), part));
}
