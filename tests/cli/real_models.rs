//! Real models, with nothing scripted.

use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::support::*;

/// Runs the demo with the downloads kept between test runs. Returns the folder of the model's files.
fn demo(world: &mut World) -> PathBuf {
    let models = tools().join("models");
    std::fs::create_dir_all(&models).unwrap();
    std::os::unix::fs::symlink(&models, world.data.join("models")).unwrap();
    world.go_online();
    world.set("TMPDIR", &world.top.display().to_string());
    let receipt = world.piecework(&["demo", "--json"]).graded("proven").says("The embedded model is tiny").json;
    assert!(receipt["applied"] == true && receipt["cost_usd"] == 0.0 && receipt["usage"]["output"].as_u64() > Some(20));
    std::fs::read_dir(models).unwrap().next().unwrap().unwrap().path()
}

#[test]
#[ignore = "downloads a model of 269 MB"]
fn the_demo_fixes_a_real_bug_in_python_or_else_in_c() {
    let mut world = World::bare(&[]);
    demo(&mut world);
    world.sh("cd ../piecework-demo-*; python3 -m unittest; rm -r $PWD");

    world.sh("mkdir ../bin; for p in git bwrap cc as ld; do ln -s $(command -v $p) ../bin; done");
    world.set("PATH", &world.top.join("bin").display().to_string());
    assert_eq!(world.piecework(&["demo", "--json"]).graded("proven").json["files"][0], "factorial.c");
}

struct Ollama(Child);

impl Drop for Ollama {
    /// SIGTERM, so that it ends its own runner too.
    fn drop(&mut self) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::TERM)
            .unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs Ollama, which scripts/test installs, and downloads a model of 269 MB"]
fn real_ollama_is_found_answers_and_refuses_a_prompt_that_is_too_long() {
    let mut world = World::calc(&[]);
    let weights = demo(&mut world);
    let free_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.set("OLLAMA_HOST", &free_port.to_string());
    world.set("OLLAMA_NO_CLOUD", "1");
    let _server =
        Ollama(world.program("ollama").arg("serve").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("Ollama answers", || world.shell("ollama list").output().unwrap().status.success());
    let template =
        "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n";
    let parameters = "PARAMETER num_thread 1\nPARAMETER temperature 0\nPARAMETER stop <|im_end|>";
    world.put("../Modelfile", format!("FROM {}\nTEMPLATE \"\"\"{template}\"\"\"\n{parameters}", weights.display()));
    world.sh("ollama create smol -q q8_0 -f ../Modelfile");
    world.put("../data/config.toml", "[models.'ollama:smol:latest']\ncontext = 2048\nmax_output = 200");

    // Whether so small a model is right varies with the CPU. Our verdict must match the truth either way.
    let ran = world.run(&["--check", CHECK, "--retries", "0"], []).says("Workers: ollama:smol:latest (free)");
    let usage = &ran.json["usage"];
    assert!(
        usage["input"].as_u64() > Some(100)
            && usage["output"].as_u64() > Some(0)
            && ran.json["cost_estimated"] == false,
        "{}",
        ran.stdout
    );
    if world.shell(CHECK).output().unwrap().status.success() {
        ran.graded("proven")
    } else {
        ran.is("failed")
    };

    // Digits are a token each, so this slips past our own estimate and Ollama has to refuse it.
    let digits = "7".repeat(3000);
    world.piecework(&["run", &digits, "--mode", "read", "--json"]).is("error").says("does not fit the context");

    // Left to itself, so small a model never writes a verdict. Held to the schema, it does or runs out of room.
    world.put(
        "../run.json",
        r#"{"steps": [{"source": "user", "message": "Say hi"}, {"source": "agent", "message": "Hi"}]}"#,
    );
    world.piecework(&["audit", "../run.json", "--judge"]);
    let ledger = rusqlite::Connection::open(world.data.join("ledger.db")).unwrap();
    let query = "SELECT event ->> 'text' FROM steps WHERE role = 'delivery' AND event ->> 'type' = 'reply'";
    let reply: String = ledger.query_row(query, [], |row| row.get(0)).unwrap();
    assert!(reply.split_whitespace().collect::<String>().starts_with(r#"{"verdict":""#), "{reply}");

    local_team(&world);

    // Ollama also speaks three of the other APIs, which puts our side of each before a server that we did not write.
    for kind in ["openai-chat", "openai-responses", "anthropic"] {
        let source = format!("[sources.real]\nkind = '{kind}'\nbase_url = 'http://{free_port}/v1'");
        world.put(
            "../data/config.toml",
            format!("{source}\n[models.'real:smol']\ntools = false\nmax_output = 20\n[team]\nworkers = ['real:smol']"),
        );
        world.run(&["--mode", "read", "--to", "real:smol", "--retries", "0"], []);
        let receipt = world.piecework(&["show", "last", "--json", "--full"]).json;
        // A reply that reaches `max_output` is no answer, even where the server calls it complete.
        let reply = receipt["steps"].as_array().unwrap().iter().rfind(|step| step["type"] == "reply").unwrap();
        let is_truncated = reply["usage"]["output"].as_u64() >= Some(20);
        assert!(reply["text"] != "" && reply["usage"]["output"].as_u64() > Some(0), "{kind}: {receipt}");
        assert_eq!(receipt["status"], if is_truncated { "failed" } else { "done" }, "{kind}: {receipt}");
        assert_eq!(receipt["cost_estimated"], false, "{kind}");
    }
}

/// So small a model is rarely right. Held to our schemas, it still names a kind and calls a tool, and no figure that it
/// makes up gets through.
fn local_team(world: &World) {
    world.put("sales.csv", "region;amount\nNorth;1.200,50\nSouth;80,25\n");
    let local = |flags: &[&str]| {
        let run = [&["run", "What is the total amount in sales.csv?", "--team", "local", "--json"], flags].concat();
        world.piecework(&run).says("Dispatcher: ollama:smol:latest (free)");
        world.piecework(&["show", "last", "--json", "--full"]).json
    };
    let dispatched = local(&["--budget", "0", "--retries", "0", "--timeout", "40s"]);
    let first_reply = dispatched["steps"].as_array().unwrap().iter().find(|step| step["type"] == "reply").unwrap();
    let text: String = first_reply["text"].as_str().unwrap().split_whitespace().collect();
    assert!(first_reply["role"] == "dispatcher" && text.starts_with(r#"{"kind":""#), "{first_reply}");

    let receipt = local(&["--kind", "data", "--retries", "0"]);
    let steps = receipt["steps"].as_array().unwrap();
    let first_reply = steps.iter().find(|step| step["type"] == "reply").unwrap();
    assert!(first_reply["calls"][0]["name"].is_string() || first_reply["cut_off"] == true, "{first_reply}");
    let returned: String = steps.iter().filter_map(|step| step["output"].as_str()).collect();
    let figures = receipt["summary"].as_str().unwrap().split(|c: char| !c.is_ascii_digit());
    let is_grounded = figures.filter(|figure| figure.len() > 2).all(|figure| returned.contains(&figure[..2]));
    assert!(receipt["cost_usd"] == 0.0 && (receipt["status"] != "done" || is_grounded), "{receipt}");
}
