//! Sources: the built-in ones, their prices and efforts, gateways, clouds, proxies and certificates.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::project::repository;
use crate::support::dialects::{events, stream_chat};
use crate::support::*;

fn ask(world: &World, worker: &str) -> Ran {
    world.server.play([say("Hi.")]);
    world.piecework(&["ask", "Why?", "--to", worker, "--json"])
}

#[test]
fn each_cheap_vendor_is_found_by_its_key_and_priced() {
    let vendors = [
        ("minimax", "MINIMAX_API_KEY", "MiniMax-M3.1-Flash", 0.000102),
        ("kimi", "MOONSHOT_API_KEY", "kimi-k3.2-flash", 0.0001848),
        ("glm", "ZAI_API_KEY", "glm-5.3-flash", 0.000104),
        ("qwen", "DASHSCOPE_API_KEY", "qwen3.8-flash", 0.0000898),
    ];
    for (source, key_name, model, cost_usd) in vendors {
        let mut world = World::calc(&[]);
        world.set(key_name, KEY);
        std::fs::write(
            world.data.join("config.toml"),
            format!("[sources.{source}]\nbase_url = '{}'", world.server.url),
        )
        .unwrap();
        let no_ollama_models = http(200, "{}");
        let ran = world.checked([no_ollama_models, fix(), say("Done.")]).graded("proven");
        assert_eq!((ran.workers(), &ran.json["cost_usd"]), (vec![&*format!("{source}:{model}")], &json!(cost_usd)));
    }
}

#[test]
fn a_user_s_own_source_with_a_vendor_s_name_inherits_nothing() {
    let world = World::new(&[]);
    world.configure("[sources.qwen]\nkind = 'openai-chat'\nbase_url = 'URL'\n[models.'qwen:mine']\ncontext = 8000");
    assert_eq!(ask(&world, "qwen").is("done").workers(), ["qwen:mine"]);
    assert!(!world.server.requests()[0].headers.contains("authorization"));
}

#[test]
fn a_price_multiplier_applies_to_inherited_and_own_prices() {
    let world = World::new(&[]);
    world.configure(
        "[sources.reseller]\nkind = 'openai-chat'\nbase_url = 'URL'\npriced_as = 'minimax'\nprice_multiplier = 0.05\n\
         [models.'reseller:own']\nprice = { input = 2, output = 20 }",
    );
    assert_eq!(ask(&world, "reseller:MiniMax-M3").json["cost_usd"], 0.0000057);
    assert_eq!(ask(&world, "reseller:own").json["cost_usd"], 0.0001);
    world.configure("[sources.openai]\nprice_multiplier = -1");
    world.piecework(&["run", "Why?"]).exits(2).says("`price_multiplier` that is not 0 or more");
}

#[test]
fn an_effort_that_the_model_rejects_is_refused_before_any_call() {
    let mut world = World::new(&[]);
    let tables = ["anthropic", "openai", "google"]
        .map(|name| format!("[sources.{name}]\nbase_url = 'URL'\nkey_env = 'LAB_KEY'\n"));
    world.configure(&tables.concat());
    world.set("ZAI_API_KEY", KEY);
    for worker in [
        "anthropic:claude-opus-5-5:none",
        "anthropic:claude-haiku-4-5-20251001:low",
        "openai:gpt-6-luna:minimal",
        "google:gemini-3.8-flash:none",
        "glm:glm-5.4:medium",
    ] {
        world
            .piecework(&["run", "Why?", "--to", worker])
            .exits(2)
            .says("does not accept the effort")
            .says("use one of: ");
    }
    assert!(world.server.requests().is_empty());

    ask(&world, "google:gemini-3.8-flash:max").is("done");
    ask(&world, "google:gemini-4-neon:xhigh").is("done");
    let list_levels = |index: usize| {
        world.server.requests()[index].body["generationConfig"]["thinkingConfig"]["thinkingLevel"].clone()
    };
    assert_eq!([0, 1].map(list_levels), ["HIGH", "XHIGH"]);
}

#[test]
fn a_gateway_in_the_environment_gets_the_requests_and_is_named() {
    let cases = [
        ("openai", "OPENAI", "OPENAI_BASE_URL", "/gateway/v1", "/gateway/v1/responses"),
        ("anthropic", "ANTHROPIC", "ANTHROPIC_BASE_URL", "/gateway/", "/gateway/v1/messages"),
        ("google", "GEMINI", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
    ];
    for (source, key_prefix, variable, url_path, expected_path) in cases {
        let mut world = World::new(&[]);
        let url = world.server.url.clone();
        world.set(&format!("{key_prefix}_API_KEY"), KEY);
        world.set(variable, &format!("{url}{url_path}"));
        let ran = ask(&world, &format!("{source}:m")).is("done");
        assert_has(ran.stderr.lines().next().unwrap(), &format!("at {} from {variable}", &url["http://".len()..]));

        world.configure(&format!("[sources.{source}]\nbase_url = 'URL/explicit'"));
        ask(&world, &format!("{source}:m")).is("done");
        let requests = world.server.requests();
        assert_eq!((&*requests[0].path, &requests[1].path[..9]), (expected_path, "/explicit"));
    }
}

/// The recipes of the manual, with the scripted server in place of each host.
#[test]
fn the_documented_recipes_send_what_each_platform_expects() {
    let manual = std::fs::read_to_string(repository().join("docs/providers.md")).unwrap();
    let recipes: String = manual.split("```toml\n").skip(1).filter_map(|block| block.split("```").next()).collect();
    let recipes = regex::Regex::new(r#""https?://[^/"]+([^"]*)""#).unwrap().replace_all(&recipes, "'URL$1'");
    let mut world = World::new(&[]);
    world.configure(&recipes);
    ["AZURE_OPENAI_API_KEY", "VERTEX_TOKEN"].iter().for_each(|name| world.set(name, KEY));

    let vertex = "/v1/projects/my-project/locations/global/publishers";
    let cases = [
        ("azure:gpt-6-luna", "/openai/v1/responses".to_owned(), "authorization: bearer ", "max_output_tokens"),
        (
            "azure-chat:m",
            "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21".to_owned(),
            "api-key: ",
            "max_completion_tokens",
        ),
        (
            "vertex:gemini-4-neon",
            format!("{vertex}/google/models/gemini-4-neon:streamGenerateContent?alt=sse"),
            "authorization: bearer ",
            "contents",
        ),
        (
            "vertex-claude:claude-sonnet-5-6",
            format!("{vertex}/anthropic/models/claude-sonnet-5-6:streamRawPredict"),
            "authorization: bearer ",
            "anthropic_version",
        ),
        ("vllm", "/v1/chat/completions".to_owned(), "", "max_tokens"),
        ("lmstudio", "/v1/chat/completions".to_owned(), "", "max_tokens"),
    ];
    for (worker, path, key_header, body_field) in cases {
        let ran = ask(&world, worker).is("done");
        let request = world.server.requests().pop().unwrap();
        assert_eq!(request.path, path);
        assert_eq!(request.headers.matches(KEY).count(), usize::from(!key_header.is_empty()), "{worker}");
        assert!(key_header.is_empty() || request.headers.contains(&format!("\n{key_header}{KEY}")), "{worker}");
        assert!(
            request.body.get(body_field).is_some() && (worker == "azure-chat:m" || ran.json["cost_usd"].is_number()),
            "{worker}"
        );
    }
}

#[test]
fn the_frames_and_errors_of_azure_vllm_and_lm_studio_are_understood() {
    let world = World::calc(&[]);
    let filter_results = events(&[json!({"choices": [], "id": "", "prompt_filter_results": [{"prompt_index": 0}]})]);
    let Turn::Raw(_, _, reply) =
        stream_chat(&[json!({"reasoning": "Hm."}), json!({"content": "Hi."})], json!("stop"), json!(null))
    else {
        panic!()
    };
    assert_eq!(
        world.run(&["--mode", "read"], [http(200, &(filter_results + &reply))]).is("done").json["summary"],
        "Hi."
    );

    let overflow = r#"{"error": "Cannot truncate prompt with n_keep (900) >= n_ctx (512)"}"#;
    world.run(&[], [http(200, overflow)]).is("error").says("which is set to 512 tokens");

    let no_parser = r#"{"error": {"message": "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set"}}"#;
    world.checked([http(400, no_parser), say(&format!("calc.py\n```\n{FIXED}```"))]).graded("proven");
}

#[test]
fn a_socks_proxy_in_a_lowercase_variable_carries_the_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut world = World::new(&[]);
    world.set("all_proxy", &format!("socks5h://{}", listener.local_addr().unwrap()));
    world.configure("[sources.api]\nkind = 'openai-chat'\nbase_url = 'http://vendor.test/v1'");
    let server_address = world.server.url["http://".len()..].to_owned();
    let proxy = std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let mut buffer = [0; 64];
        assert!(client.read(&mut buffer).unwrap() > 0);
        client.write_all(&[5, 0]).unwrap();
        let length = client.read(&mut buffer).unwrap();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        let server = std::net::TcpStream::connect(server_address).unwrap();
        for (mut from, mut to) in [(&client, &server), (&server, &client)]
            .map(|(from, to)| (from.try_clone().unwrap(), to.try_clone().unwrap()))
        {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        String::from_utf8_lossy(&buffer[5..length - 2]).into_owned()
    });
    ask(&world, "api:m").is("done");
    assert_eq!(proxy.join().unwrap(), "vendor.test");
}

#[test]
#[ignore = "needs openssl"]
fn a_private_certificate_authority_is_trusted_through_each_usual_variable() {
    const TLS_SERVER: &str = "import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('../server.pem', '../server.key')
listener = socket.create_server(('127.0.0.1', 0))
print(listener.getsockname()[1], flush=True)
while True:
    try:
        client = context.wrap_socket(listener.accept()[0], server_side=True)
        client.recv(65536)
        client.sendall(b'HTTP/1.1 402 X\\r\\ncontent-length: 7\\r\\n\\r\\nreached')
        while client.recv(65536): pass
    except OSError: pass";
    let mut world = World::new(&[]);
    world.sh(
        "cd .. && openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -subj /CN=TestCA -days 2 && \
        openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.pem -subj /CN=gateway -days 2 \
        -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let mut server = world.program("python3").args(["-c", TLS_SERVER]).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    world.configure(&format!("[sources.api]\nkind = 'openai-chat'\nbase_url = 'https://127.0.0.1:{port}'"));

    let ca_path = world.top.join("ca.pem").display().to_string();
    let outputs = ["UNRELATED", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"].map(|name| {
        world.set(name, &ca_path);
        let ran = world.piecework(&["ask", "Why?", "--to", "api:m", "--json"]);
        world.env.remove(name);
        ran.stdout
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(outputs.each_ref().map(|output| output.contains("HTTP 402: reached")), [false, true, true, true]);
    assert_has(&outputs[0], "SSL_CERT_FILE");
}
