//! Cards, configs and the first run.

use std::fs::File;

use serde_json::json;

use crate::support::*;

#[test]
fn a_card_is_the_same_from_a_file_or_stdin_however_it_was_saved() {
    let card = json!({"goal": "Make add right", "constraints": ["Keep the name"], "forbidden": ["Imports"], "acceptance_tests": [CHECK]});
    let clean = serde_json::to_string_pretty(&card).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, task) in [
        (clean.clone().into_bytes(), "../Card.JSON"),
        (format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(), "-"),
        (utf16, "../Card.JSON"),
    ] {
        let world = World::calc(&[]);
        world.put("../Card.JSON", saved);
        world.server.play([fix(), say("Done.")]);
        let stdin = File::open(world.top.join("Card.JSON")).unwrap();
        Ran::from(world.command(&["run", task, "--json"]).stdin(stdin).output().unwrap()).graded("proven");
        assert_eq!(
            world.told(0),
            format!(
                "Make add right\n\nConstraints:\n1. Keep the name\n\nForbidden:\n2. Imports\n\nChecks that must pass:\n- {CHECK}"
            )
        );
    }
}

#[test]
fn a_wrong_card_is_shown_with_its_line_and_a_hint() {
    let world = World::new(&[]);
    let cases = [
        (
            "{\n\"goal\": \"x\",\n\"acceptance_test\": []\n}",
            "line 3: unknown key `acceptance_test`",
            "Did you mean `acceptance_tests`?",
        ),
        ("{\"Goal\": \"x\"}", "line 1", "Did you mean `goal`?"),
        ("{\"goal\": \"x\",\n\"mode\": \"edt\"}", "2 | \"mode\": \"edt\"}", "Did you mean `edit`?"),
        ("{\"goal\": \"x\",\n\"difficulty\": 11}", "line 2", "0 to 10"),
        ("{\"goal\": \"x\",\n\"allow\": [\"[a\"]}", "line 2", "Write globs like"),
        ("{\"goal\": \" \"}", "the task is empty", "Say what"),
        ("{\"files\": []}", "missing field `goal`", "piecework schema"),
        ("[]", "there are 0 cards", "1 to 50"),
        (r#"[{"goal": "x", "id": "a"}, {"goal": "y", "id": "a"}]"#, "two cards have the id `a`", "its own"),
        (r#"[{"goal": "x", "id": "api"}, {"goal": "y", "needs": ["apy"]}]"#, "needs `apy`", "Did you mean `api`?"),
        (r#"[{"goal": "x", "id": "a", "needs": ["a"]}]"#, "wait for each other: a", "Remove one"),
        (r#"[{"goal": "x"}, {"goal": "y", "id": "b", "difficulty": 11}]"#, "card `b`", "0 to 10"),
        (r#"{"goal": "x", "output_schema": {"type": "objet"}}"#, "not a usable JSON Schema", "Write one"),
        (r#"{"goal": "x", "output_schema": {"$ref": "card.json"}}"#, "not a usable JSON Schema", "no `$ref`"),
        (&format!("{{\"goal\": \"{}\"}}", "x".repeat(1 << 20)), "limit of 1 MiB", "name that file"),
    ];
    for (card, problem, hint) in cases {
        world.put("card.json", card);
        world.piecework(&["run", "card.json"]).exits(2).says(problem).says(hint);
    }
    world.piecework(&["run", "missing.json"]).exits(2).says("there is no file missing.json");
    Ran::from(world.command(&["run", "-"]).stdin(File::open("/dev/zero").unwrap()).output().unwrap())
        .exits(2)
        .says("1 MiB");
    assert_eq!(world.piecework(&["jobs", "--json"]).json, json!([]));
}

#[test]
fn a_wrong_config_is_shown_with_its_line_and_a_hint() {
    let world = World::new(&[]);
    let cases = [
        ("[limits]\nbudget = 5", "line 2: unknown key `budget`", "Did you mean `budget_usd`?"),
        ("[limits]\ntimeout = 'soon'", "2 | timeout = 'soon'", "like 90s"),
        ("[limits]\ndaily_usd = -1", "line 2", "0 or more"),
        ("[team]\nworkers = [\n\"antropic:x\"]", "line 3: unknown source `antropic`", "Did you mean `anthropic`?"),
        ("[team]\nworkers = []", "line 2: a team has no workers", "List some"),
        ("[sources.x]\nkind = 'openai_chat'", "line 2", "Did you mean `openai-chat`?"),
        ("[sources.x]\nkind = 'google'", "line 1", "base_url"),
        ("[models.'lab:x']\nprice = { input = nan, output = 1 }", "line 1", "0 or more"),
        ("[team\n", "line 1", "piecework schema config"),
    ];
    for (config, problem, hint) in cases {
        world.configure(config);
        world.run(&[], []).exits(2).says("config.toml").says(problem).says(hint);
    }
}

#[test]
fn a_wrong_call_spends_nothing() {
    let mut world = World::new(&[]);
    for flags in [
        ["--to", "lbb"],
        ["--team", "none"],
        ["--budget", "nan"],
        ["--timeout", "0"],
        ["--check", " "],
        ["--allow", "../x"],
        ["--difficulty", "11"],
    ] {
        world.run(&flags, []).exits(2);
    }
    Ran::from(world.command(&["run", "x"]).current_dir(&world.env["HOME"]).output().unwrap())
        .exits(2)
        .says("whole home");
    world.set("LAB_KEY", "sk-ant-oat01-made-up");
    world.run(&[], []).exits(2).says("subscription");
    world.env.remove("LAB_KEY");
    world.run(&[], []).exits(2).says("LAB_KEY is not set");
    assert_eq!((world.server.requests().len(), world.piecework(&["jobs", "--json"]).json), (0, json!([])));
}

#[test]
fn with_no_team_a_key_comes_first_then_ollama_then_the_embedded_model() {
    let mut world = World::new(&[]);
    world.put("../data/config.toml", format!("[sources.deepseek]\nbase_url = '{}'", world.server.url));
    world
        .run(&[], [http(200, r#"{"models": []}"#)])
        .is("needs_user")
        .says("Workers: local:smollm2-135m (free)")
        .says("--check");

    let models = r#"{"models": [{"name": "big:9b", "size": 9}, {"name": "embed", "size": 20}, {"name": "x:cloud", "size": 30}, {"name": "small:2b", "size": 2}]}"#;
    world
        .run(&[], [http(200, models), http(200, models), say("Hi."), complete()])
        .is("done")
        .says("Workers: ollama:small:2b, ollama:big:9b (free)");
    world.set("DEEPSEEK_API_KEY", KEY);
    world.resume(&["More"], [http(200, models), say("Hi."), complete()]).is("done").says("Workers: ollama:");
    world
        .run(&[], [say("Hi."), complete()])
        .is("done")
        .says("Workers: deepseek:deepseek-flash, deepseek:deepseek-v4-pro (paid by the key in DEEPSEEK_API_KEY)");
}

#[test]
fn without_piecework_home_the_platform_s_folders_are_used() {
    let mut world = World::calc(&[]);
    world.sh("mkdir -p ~/.config/piecework; mv ../data/config.toml ~/.config/piecework");
    world.env.remove("PIECEWORK_HOME");
    world.checked([fix(), say("Done.")]).graded("proven");
    assert_eq!(world.sh("stat -c %a ~/.local/share/piecework"), "700\n");
}

#[test]
fn a_download_with_the_wrong_checksum_is_refused() {
    let mut world = World::calc(&[]);
    world.set("HF_ENDPOINT", &world.server.url.clone());
    world.run(&["--check", CHECK, "--to", "local"], [http(200, "not the file")]).is("error").says("checksum");
    assert_eq!(world.sh("find ../data/models -type f"), "");
}
