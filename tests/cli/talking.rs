//! Second opinions and discussions.

use serde_json::json;

use crate::support::server::Request;
use crate::support::*;

/// Three vendors, weakest first.
fn world() -> World {
    let world = World::calc(&[]);
    let models = ["qwen", "gpt-small", "gpt", "claude"]
        .map(|name| format!("[models.'lab:{name}']\nprice = {{ input = 1, output = 2 }}\n"));
    world.configure(&format!(
        "{}[team]\nworkers = ['lab:qwen', 'lab:gpt-small', 'lab:gpt']\ndelivery = 'lab:claude'",
        models.concat()
    ));
    world
}

fn conclusion() -> Turn {
    answer(
        json!({"agree": ["It is slow"], "differ": ["A wants a cache, and B an index"], "recommendation": "Add the index"}),
    )
}

/// Everybody has something new to say in every round.
fn stubborn(request: &Request) -> Turn {
    if request.last().contains("Sum it up") {
        conclusion()
    } else {
        say(&format!("{} at {}", request.model(), request.text.len()))
    }
}

#[test]
fn a_second_opinion_is_from_the_strongest_of_another_vendor_and_can_only_look() {
    let mut world = world();
    world.server.answer(|_| say("It subtracts."));
    world.piecework(&["ask", "Is add right?"]).exits(0);
    world.set("CLAUDECODE", "1");
    let ran = world.piecework(&["ask", "Is add right?"]).exits(0).says("By lab:gpt; cost $");
    assert_eq!(ran.stdout, "It subtracts.\n");
    world.piecework(&["ask", "Is add right?", "--from", "codex"]).exits(0);
    world.piecework(&["ask", "Is add right?", "--to", "lab:claude"]).exits(0).says("from your own vendor");
    assert_eq!(world.models(), ["claude", "gpt", "claude", "claude"]);
    assert_eq!(world.server.requests()[0].tools(), ["read", "grep", "glob", "ask_user"]);
    assert_has(&world.piecework(&["route", "Fix", "--json"]).stdout, "No attempt by this team is in the ledger");
    world.piecework(&["ask", " "]).exits(2).says("the question is empty");
    world.piecework(&["ask", "Why?", "--from", "me"]).exits(2).says("the vendor `me` is not known");
}

#[test]
fn resume_goes_on_with_the_one_who_was_asked() {
    let world = world();
    world.server.play([say("It subtracts."), say("Line 2.")]);
    world.piecework(&["ask", "Is add right?", "--from", "claude"]).exits(0);
    assert_eq!(world.piecework(&["resume", "last", "Where?"]).exits(0).stdout, "Line 2.\n");
    assert_eq!((world.models(), world.told(1)), (vec!["gpt".to_owned(); 2], "The user says: Where?".to_owned()));
    assert_has(&world.server.requests()[1].text, "It subtracts.");
}

#[test]
fn panelists_answer_alone_then_each_other_for_a_bounded_number_of_rounds() {
    let world = world();
    world.server.answer(stubborn);
    let ran = world.piecework(&["discuss", "Cache or index?", "--json"]).is("done");
    assert_eq!((ran.workers(), world.models().len()), (vec!["lab:qwen", "lab:gpt", "lab:claude"], 3 * 3 + 1));
    let discussion = &ran.json["discussion"];
    assert_eq!(
        (&discussion["rounds"], &discussion["agree"], &discussion["recommendation"]),
        (&json!(2), &json!(["It is slow"]), &json!("Add the index"))
    );
    assert_eq!(
        (discussion["positions"][1]["panelist"].as_str(), ran.json["cost_by_role"]["panelist"].as_f64()),
        (Some("B"), Some(0.006))
    );
    let requests = world.server.requests();
    assert!(
        requests[..3]
            .iter()
            .all(|request| request.last() == "Cache or index?" && request.tools() == ["read", "grep", "glob"])
    );
    let second = requests[3..6].iter().find(|request| request.model() == "gpt").unwrap().last();
    assert!(
        second.contains("Panelist A:\n```\nqwen at") && second.contains("claude at") && !second.contains("gpt at"),
        "{second}"
    );

    world.resume(&[], []).is("done");
    let shown = world.piecework(&["resume", "last", "We have little memory"]).exits(0).stdout;
    assert!(
        world.told(10).contains("Recommendation: Add the index") && world.told(10).contains("We have little memory")
    );
    assert_eq!(
        shown,
        "They agree on:\n- It is slow\n\nThey differ on:\n- A wants a cache, and B an index\n\nRecommendation: Add the index\n"
    );
}

#[test]
fn a_discussion_ends_early_when_nobody_moves_and_outlasts_one_failure() {
    let world = world();
    world.server.answer(|request| match request.model() {
        "claude" => http(400, "down"),
        _ if request.last().contains("The panel has answered") => say("UNCHANGED."),
        _ => stubborn(request),
    });
    let ran = world
        .piecework(&["discuss", "Cache?", "--rounds", "5", "--json"])
        .is("done")
        .says("A panelist left early: lab:claude");
    assert_eq!((&ran.json["discussion"]["rounds"], world.models().len()), (&json!(1), 3 + 2 + 1));
    assert_has(ran.json["discussion"]["positions"][1]["answer"].as_str().unwrap(), "gpt at");
    world.piecework(&["discuss", "Cache?", "--with", "lab:claude,lab:gpt", "--json"]).is("error").says("down");
}

#[test]
fn the_budget_cuts_the_rounds_and_leaves_room_for_the_conclusion() {
    let world = world();
    world.server.answer(stubborn);
    let ran = world.piecework(&["discuss", "Cache?", "--rounds", "5", "--budget", "0.012", "--json"]).is("done");
    assert!(
        ran.json["cost_usd"].as_f64().unwrap() <= 0.012 && (4..3 * 6).contains(&world.models().len()),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.json["discussion"]["recommendation"], "Add the index");
}

#[test]
fn a_discussion_needs_two_or_three() {
    let world = World::calc(&[]);
    world.piecework(&["discuss", "Cache?"]).exits(2).says("needs two vendors").says("--with");
    for panel in ["lab:a", "lab:a,lab:a", "lab:a,lab:b,lab:c,lab:d"] {
        world.piecework(&["discuss", "Cache?", "--with", panel]).exits(2).says("two or three different workers");
    }
}
