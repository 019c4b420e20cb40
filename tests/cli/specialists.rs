//! The dispatcher, what all specialists share, the text specialist and the `local` team.

use serde_json::{Value, json};

use crate::support::*;

const SALES: (&str, &str) = ("sales.csv", "region,amount\nNorth,30\nSouth,12\n");
const TOTAL: &str = "SELECT sum(amount) FROM sales";
const TEAM: &str = "[team]\nworkers = ['lab:small']\ndispatcher = 'lab:tiny'\ndelivery = 'lab:judge'";

fn kind(kind: &str) -> Turn {
    answer(json!({"goal": "Solved: 99", "kind": kind, "files": ["sales.csv"], "criteria": ["It gives 1 total"]}))
}

fn not_yet(next: &str) -> Turn {
    answer(json!({"verdict": "continue", "reason": "No.", "next": next}))
}

/// What an Ollama with these models, smallest first, lists.
fn tags(models: &[&str]) -> Turn {
    let listed = (1..).zip(models).map(|(size, name)| json!({"name": name, "size": size}));
    http(200, &json!({"models": Value::from_iter(listed)}).to_string())
}

#[test]
fn the_dispatcher_picks_once_and_the_verifier_sees_what_the_tools_returned() {
    let world = World::bare(&[SALES]);
    world.configure(TEAM);
    let turns =
        [kind("data"), sql(TOTAL), say("It is 42."), not_yet("Name the currency."), say("It is 42 euros."), complete()];
    let ran = world.run(&[], turns).graded("reviewed").says("Kind: data");
    assert_eq!(world.models(), ["tiny", "small", "small", "judge", "small", "judge"]);
    let card = json!({"goal": "Make add right", "kind": "data", "tools": ["sql", "python"], "files": ["sales.csv"], "criteria": ["It gives 1 total"]});
    assert_eq!(ran.json["cards"], json!([card]));
    let requests = world.server.requests();
    assert!(
        requests[0].body["temperature"] == 0.0
            && requests[0].tools().is_empty()
            && requests[1].body["temperature"] == 0.1
    );
    let kinds = &requests[0].body["response_format"]["json_schema"]["schema"]["properties"]["kind"]["enum"];
    assert_eq!(*kinds, json!(["code", "data", "research", "text"]));
    ["It gives 1 total", "It is 42.", "sum(amount)\n42"].iter().for_each(|part| assert_has(&world.told(3), part));
    assert_has(&world.told(4), "Name the currency.");

    world.card(json!({"goal": "Say hi", "kind": "text"}), [say("Hi."), complete()]).graded("reviewed");
    assert_eq!(world.models()[6..], ["small", "judge"]);
}

#[test]
fn a_dispatcher_s_junk_is_no_failure_and_the_user_can_name_the_kind() {
    let world = World::calc(&[]);
    world.configure(TEAM);
    world.checked([kind("data"), say("Sure!")]).is("error").says("--kind KIND");
    world.resume(&["--kind", "code"], [fix(), say("Fixed."), complete()]).graded("proven");
    assert_eq!(world.server.requests()[2].tools(), ["read", "grep", "glob", "write", "edit", "bash", "ask_user"]);
}

#[test]
fn two_retries_are_followed_by_a_paid_worker_if_one_is_listed_and_else_by_the_person() {
    let world = World::bare(&[SALES]);
    let card = || json!({"goal": "Total?", "kind": "data"});
    let team = |workers: &str| {
        format!("[team]\nworkers = {workers}\ndelivery = 'lab:judge'\nspecialists = {{ data = 'ollama:m' }}")
    };
    let thrice = || [say("It is 1."), say("Much."), not_yet("How much?"), say("It is 3.")];
    world.configure(&team("['ollama:m']"));
    assert_eq!(world.card(card(), thrice()).is("failed").workers(), ["ollama:m"; 3]);

    world.configure(&team("['ollama:m', 'lab:small', 'lab:big']"));
    let ran = world.card(card(), thrice().into_iter().chain([sql(TOTAL), say("42"), complete()])).graded("reviewed");
    assert_eq!(ran.workers(), ["ollama:m", "ollama:m", "ollama:m", "lab:big"]);
    assert_eq!(world.run(&["--kind", "data", "--retries", "0"], [say("5")]).is("failed").workers(), ["ollama:m"]);
    let route = world.piecework(&["route", "Total?", "--kind", "data", "--json"]).json;
    assert_eq!((&route["ladder"][2]["worker"], &route["ladder"][3]["worker"]), (&json!("ollama:m"), &json!("lab:big")));
}

#[test]
fn the_text_specialist_has_the_card_s_files_and_checks_and_nothing_else() {
    let world = World::calc(&[("facts.md", "It boils."), ("private.md", "Mine")]);
    let card = json!({"goal": "Write faq.json", "kind": "text", "files": ["facts.md"], "output_schema": {"type": "array"}, "acceptance_tests": ["grep boils faq.json"]});
    let read = |path| call("read", json!({"path": path}));
    let turns = [
        read("facts.md"),
        read("private.md"),
        write("calc.py", "x"),
        bash("ls"),
        write("faq.json", "{}"),
        say("Done."),
        write("faq.json", "[\"It boils\"]"),
        say("Done."),
    ];
    assert_eq!(world.card(card, turns).graded("proven").json["files"], json!(["faq.json"]));
    for (request, told) in [
        (1, "It boils."),
        (2, "not among the card's files"),
        (3, "not among the card's files"),
        (4, "no tool `bash`"),
        (6, "does not fit the output schema"),
    ] {
        assert_has(&world.told(request), told);
    }
    assert_eq!(world.server.requests()[0].tools(), ["read", "write"]);
    let unwritten = [say("I wrote de.md."), say("I wrote de.md.")];
    assert!(world.checks_run().iter().all(|check| check.starts_with("grep")));
    world
        .card(json!({"goal": "Translate facts.md into de.md", "kind": "text"}), unwritten)
        .is("failed")
        .says("de.md was not written");
}

#[test]
fn every_specialist_works_with_a_model_that_cannot_call_tools() {
    let (world, site) = (World::bare(&[SALES, ("en.md", "Hello"), ("private.md", "Mine")]), Server::start());
    let grant = format!("[projects.'PROJECT']\nports = [{}]", site.url.rsplit(':').next().unwrap());
    world.configure(&format!(
        "[team]\nworkers = ['ollama:m']\n[actions.ping]\ncommand = ['touch', '../pinged']\n{grant}"
    ));
    let run = |goal: &str, kind: &str, turns: Vec<Turn>| {
        let refusal = http(400, r#"{"error": "m does not support tools"}"#);
        world.card(json!({"goal": goal, "kind": kind}), [refusal].into_iter().chain(turns)).is("done").json
    };
    let spoken = |tool: &str, arguments: Value| answer(json!({"tool": tool, "arguments": arguments}));

    let receipt = run(
        "Total?",
        "data",
        vec![spoken("bash", json!({})), spoken("sql", json!({"query": TOTAL})), answer(json!({"answer": "It is 42."}))],
    );
    assert_eq!(receipt["summary"], "It is 42.");
    assert_has(&world.told(2), "no tool `bash`");
    assert_has(&world.told(3), "The result of sql:\nsum(amount)\n42");
    let choices = |request: usize| world.server.requests()[request].body["format"]["anyOf"].as_array().unwrap().len();
    assert_eq!([choices(1), choices(3)], [1, 3], "it can answer only once it has looked");

    let url = format!("{}/web/a", site.url);
    site.play([http(200, "Water boils at 100 degrees.")]);
    let claims = json!({"claims": [{"text": "100", "url": url, "quote": "boils at 100"}]});
    run("When?", "research", vec![spoken("fetch", json!({"url": url})), answer(json!({"answer": claims}))]);
    run("Ping", "automation", vec![spoken("ping", json!({})), say("I pinged.")]);
    run("Translate en.md into de.md", "text", vec![say("Hallo")]);
    assert!(world.has("../pinged") && world.read("de.md") == "Hallo\n");
    let prompt = &world.server.requests().pop().unwrap().text;
    assert!(prompt.contains("Hello") && !prompt.contains("Mine"));
}

#[test]
fn users_define_specialists_and_a_model_that_refuses_a_temperature_goes_without() {
    let world = World::bare(&[SALES]);
    world.put("../data/books.md", "You keep the books.");
    let own = "[specialists.books]\nabout = 'keep books'\nprompt = 'books.md'\ntools = ['sql', 'write']\ngate = 'figures'\ntemperature = 0.3";
    world.configure(own);
    let turns = [
        http(400, "Unsupported parameter: 'temperature'"),
        sql(TOTAL),
        write("sum.txt", "42"),
        say("It is 43."),
        say("It is 42."),
    ];
    assert_eq!(world.run(&["--kind", "books"], turns).is("done").json["files"], json!(["sum.txt"]));
    let requests = world.server.requests();
    assert!(requests[0].body["temperature"] == 0.3 && requests[1].body.get("temperature").is_none());
    assert!(
        requests[0].tools() == ["write", "sql"] && requests[0].body["messages"][0]["content"] == "You keep the books."
    );

    world.card(json!({"goal": "x", "kind": "data", "tools": ["bash"]}), []).exits(2).says("it has no tool `bash`");
    world.run(&["--kind", "data", "--check", "true"], []).exits(2).says("would never run");
    world.configure(&own.replace("'sql'", "'sqll'"));
    world.run(&[], []).exits(2).says("Did you mean `sql`?");
    world.configure("[team]\nworkers = ['lab:small']\nspecialists = { dta = 'lab:small' }");
    world.run(&[], []).exits(2).says("Did you mean `data`?");
}

#[test]
fn the_local_team_uses_ollama_alone_with_one_context_for_each_model() {
    let world = World::bare(&[SALES]);
    world.configure(TEAM);
    let installed = || tags(&["qwen3.5:2b", "qwen3.5:4b", "qwen2.5-coder:7b", "qwen3.5:9b", "giant:70b", "big:cloud"]);
    let local = |turns: Vec<Turn>| world.run(&["--team", "local"], [installed()].into_iter().chain(turns));
    local(vec![kind("data"), say("1"), say("2"), say("3")]).is("failed");
    local(vec![kind("text"), say("Hi."), complete()]).graded("reviewed");
    local(vec![kind("code"), say("Nothing to do."), complete()]).is("done");
    let calls = world.server.requests().into_iter().filter(|request| request.path != "/api/tags");
    let loads: std::collections::BTreeSet<_> =
        calls.map(|call| format!("{} {} {}", call.path, call.model(), call.body["options"]["num_ctx"])).collect();
    let expected = ["qwen2.5-coder:7b 16384", "qwen3.5:2b 8192", "qwen3.5:4b 16384", "qwen3.5:9b 32768"];
    assert_eq!(Vec::from_iter(loads), expected.map(|load| format!("/api/chat {load}")));
    world.run(&["--team", "local"], [tags(&[])]).exits(2).says("piecework setup ollama");
}

#[test]
fn setup_pulls_the_missing_models_only_after_asking() {
    let world = World::bare(&[]);
    let setup = |flag: &str, turns: Vec<Turn>| {
        world.server.play(turns);
        world.piecework(
            &["setup", "ollama", flag, "--json"].into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>(),
        )
    };
    let proposed = setup("--dry-run", vec![tags(&[])]).exits(0).json;
    let mut models: Vec<_> =
        proposed["models"].as_array().unwrap().iter().map(|proposal| proposal["model"].as_str().unwrap()).collect();
    let coder = models.remove(1);
    setup("", vec![tags(&models)]).exits(2).says("--yes");
    let progress = "{\"status\":\"pulling\",\"total\":4000000000,\"completed\":1}\n";
    setup("--yes", vec![tags(&models), http(200, &format!("{progress}{{\"error\":\"no space\"}}\n"))])
        .exits(5)
        .says("no space");
    let pulled =
        setup("--yes", vec![tags(&models), http(200, &format!("{progress}{{\"status\":\"success\"}}\n"))]).exits(0);
    assert_eq!(pulled.says("downloading qwen2.5-coder").json["pulled"], json!([coder]));
    let pulls: Vec<_> = world
        .server
        .requests()
        .into_iter()
        .filter(|request| request.path == "/api/pull")
        .map(|request| request.body)
        .collect();
    assert_eq!(pulls, vec![json!({"model": coder}); 2]);
}

#[test]
fn the_example_goes_from_a_scraped_table_to_an_export() {
    let mut world = World::bare(&[]);
    let piecework = std::path::Path::new(env!("CARGO_BIN_EXE_piecework")).parent().unwrap();
    world.set("PATH", &format!("{}:{}", piecework.display(), world.env["PATH"]));
    world.set("TMPDIR", world.top.clone().to_str().unwrap());
    let pages = |title: &str| {
        let faq = json!({"question": "Big?", "answer": "Yes."});
        json!([{"sku": "K-100", "title": title, "description": "x".repeat(50), "selling_points": ["=a", "b", "c"], "faq": [faq, faq]}]).to_string()
    };
    let (done, installed) = (|| say("Done."), || tags(&["m"]));
    let products = json!([{"sku": "K-100", "name": "Steel kettle", "price": 39.9, "details": "1.7 litres"}]);
    world.server.play([installed(), sql("SELECT DISTINCT * FROM scraped WHERE price"), answer(products), complete()]);
    world.server.play([
        write("pages.en.json", &pages("Kettle")),
        done(),
        write("pages.en.json", &pages("Steel kettle")),
        done(),
        complete(),
    ]);
    world.server.play([write("pages.de.json", &pages("Wasserkocher")), done(), complete()]);
    world.server.play([installed(), call("export_pages", json!({})), say("Exported 2 pages."), complete()]);
    world.sh(&format!("{}/examples/product-pages/run", env!("CARGO_MANIFEST_DIR")));

    assert_eq!(world.told(2).lines().count(), 3, "a header and two products");
    assert_has(&world.told(4), "39.9");
    assert_has(&world.told(6), "K-100: the title needs 10 to 60 characters");
    let export = world.sh("cat ../tmp.*/shop/products.csv");
    assert!(
        export.contains("de,K-100,Wasserkocher,")
            && export.contains("en,K-100,Steel kettle,")
            && export.contains("\"'=a"),
        "{export}"
    );
}
