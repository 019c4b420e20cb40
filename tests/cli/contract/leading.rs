//! The six real agents as the user's own, with piecework set up inside them.

use serde_json::json;

use crate::support::agents::Agent;
use crate::support::*;

const NOTE: &str = "The function `add` must keep its name and both arguments";

fn set_up(world: &World, lead: Agent, flags: &[&str]) {
    let ran = world.piecework(&[&["setup", &lead.name(), "--yes", "--trust-hooks", "--json"], flags].concat()).exits(0);
    assert_eq!(ran.json["verified"], json!({lead.name(): true}), "{}", ran.stderr);
}

fn converse(world: &World, lead: Agent, server: &Server, turns: impl IntoIterator<Item = Turn>) -> Vec<String> {
    let earlier = server.requests().len();
    server.play(turns);
    Ran::from(world.lead(lead, server, "Make add right").output().unwrap()).exits(0);
    server.requests()[earlier..].iter().map(|request| request.text.clone()).collect()
}

/// It costs the lead one call. A note by another and a hand-off reach its first conversation only.
fn delegates(lead: Agent, worker: Agent) {
    let world = World::with_agent(worker, "", &[]);
    let server = world.server_for_leads();
    set_up(&world, lead, &[]);
    world.piecework(&["mem", "add", "Sums are in cents"]).exits(0);
    world.piecework(&["handoff", "Carry on with rounding"]).exits(0);
    world.server.play([worker.read("calc.py"), worker.write("calc.py", FIXED), say("Fixed.")]);
    let requests = converse(
        &world,
        lead,
        &server,
        [lead.delegates(json!({"goal": "Fix add", "acceptance_tests": [CHECK]})), say("Done.")],
    );
    assert_eq!((requests.len(), world.read("calc.py")), (2, FIXED.to_owned()), "{requests:?}");
    assert!(
        ["Trust a receipt", "Sums are in cents", "Carry on with rounding"]
            .iter()
            .all(|part| requests[0].contains(part)),
        "{}",
        requests[0]
    );
    assert!(requests[1].contains("done, proven") && requests[1].contains("2 passed"));
    assert_eq!(world.piecework(&["show", "last", "--json"]).workers(), [worker.worker()]);
    let again = &converse(&world, lead, &server, [say("Nothing.")])[0];
    assert!(!again.contains("Sums are in cents") && !again.contains("Carry on with rounding"));
}

fn is_supervised(lead: Agent) {
    let mut world = World::calc(&[]);
    world.install_agents();
    world.configure("[team]\nworkers = ['lab:small']\nadvisors = ['lab:big']\ndelivery = 'lab:small'");
    let server = world.server_for_leads();
    set_up(&world, lead, &["--supervise"]);
    let mut verdicts = [answer(json!({"verdict": "continue", "next": "Make it add"})), complete()].into_iter();
    let mut notes = [call("advise", json!({"severity": "concern", "note": NOTE}))].into_iter();
    world.server.answer(move |request| {
        if request.model() == "big" { notes.next().unwrap_or(say("ok")) } else { verdicts.next().unwrap() }
    });

    let fix = "sed -i 's/a - b/a + b/' calc.py";
    let turns =
        [lead.run("echo x > begun.py"), lead.run("sleep 2"), say("All tests pass."), lead.run(fix), say("Fixed.")];
    let requests = converse(&world, lead, &server, turns);
    assert_has(&requests[2], NOTE);
    if lead == Agent::Opencode {
        return assert_eq!(requests.len(), 3);
    }
    assert_has(&requests[3], "Make it add");
    assert_eq!((requests.len(), world.read("calc.py")), (5, FIXED.to_owned()));
    let judged: Vec<_> = world.server.requests().into_iter().filter(|request| request.model() == "small").collect();
    assert!(
        ["Make add right", "Unsupported: \"All tests pass", "begun.py"]
            .iter()
            .all(|part| judged[0].last().contains(part)),
        "{}",
        judged[0].last()
    );
    assert_has(judged[1].last(), "+    return a + b");

    let handoff = world.piecework(&["handoff", "--json"]).exits(0).json;
    assert_eq!(handoff["from"], lead.name());
    assert!(
        ["first words\nMake add right", "M calc.py", "last words\nFixed."]
            .iter()
            .all(|part| handoff["text"].as_str().unwrap().contains(part)),
        "{handoff}"
    );
    converse(&world, lead, &server, [say("It adds.")]);
    assert_eq!(world.models().iter().filter(|model| *model == "small").count(), 2);
}

macro_rules! cases {
    ($($name:ident: $case:expr;)*) => {
        $(#[test]
        #[ignore = "needs the agents, and no network but loopback"]
        fn $name() {
            $case
        })*
    };
}

cases! {
    claude_delegates_to_codex: delegates(Agent::Claude, Agent::Codex);
    codex_delegates_to_claude: delegates(Agent::Codex, Agent::Claude);
    gemini_delegates: delegates(Agent::Gemini, Agent::Claude);
    dsh_delegates: delegates(Agent::Dsh, Agent::Claude);
    opencode_delegates: delegates(Agent::Opencode, Agent::Claude);
    omp_delegates: delegates(Agent::Omp, Agent::Claude);
    claude_is_advised_and_sent_back: is_supervised(Agent::Claude);
    codex_is_advised_and_sent_back: is_supervised(Agent::Codex);
    gemini_is_advised_and_sent_back: is_supervised(Agent::Gemini);
    omp_is_advised_and_sent_back: is_supervised(Agent::Omp);
    opencode_is_advised: is_supervised(Agent::Opencode);
    all_are_set_up_at_once_and_left_as_they_were: sets_up_all();
}

fn sets_up_all() {
    let mut world = World::calc(&[]);
    world.install_agents();
    world.server_for_leads();
    let snapshot = || world.sh("cd ~; find . | sort; find . -type f -exec cksum {} + | sort");
    let before = snapshot();
    let ran = world.piecework(&["setup", "--yes", "--supervise", "--json"]).exits(0).says("until you trust them");
    assert_eq!(
        ran.json["verified"].as_object().unwrap().values().filter(|seen| **seen == true).count(),
        6,
        "{}",
        ran.stderr
    );
    assert!(!world.read("../home/.codex/config.toml").contains("trusted_hash"));
    world.piecework(&["setup", "codex", "--supervise", "--trust-hooks"]).exits(0);
    assert_eq!(world.read("../home/.codex/config.toml").matches("trusted_hash").count(), 4);
    world.piecework(&["setup", "--remove", "--yes"]).exits(0);
    assert_eq!(snapshot(), before);
}
