//! The research specialist, on a web of the test's own.

use serde_json::json;

use crate::support::*;

const PAGE: &str = "<html><script>var secret = 1</script><nav>Menu</nav><h1>Kettle</h1><p>It holds <b>1.7 litres</b> of \
                    <a href='/w'>water</a>.</p></html>";

fn page(headers: &str, body: &str) -> Turn {
    Turn::Raw(200, format!("{headers}\r\n"), body.to_owned())
}

fn redirect(to: &str) -> Turn {
    Turn::Raw(302, format!("location: {to}\r\n"), String::new())
}

fn fetch(url: &str) -> Turn {
    call("fetch", json!({"url": url}))
}

fn claim(url: &str, quote: &str) -> Turn {
    answer(json!({"claims": [{"text": "It holds 1.7 l.", "url": url, "quote": quote}]}))
}

/// A world that may fetch from one site, and that site.
fn world(config: &str) -> (World, Server) {
    let (world, site) = (World::bare(&[("AGENTS.md", "Private words")]), Server::start());
    let port = site.url.rsplit(':').next().unwrap();
    world.configure(&format!("{}\n[projects.'PROJECT']\nports = [{port}]", config.replace("SITE", &site.url)));
    (world, site)
}

fn ask(world: &World, turns: impl IntoIterator<Item = Turn>) -> Ran {
    world.card(json!({"goal": "How much does the kettle hold?", "kind": "research"}), turns)
}

#[test]
fn a_claim_needs_a_fetched_page_and_a_quote_from_it() {
    let (world, site) = world("[search]\nurl = 'SITE/web/'");
    let (found, moved) = (format!("{}/web/kettle", site.url), format!("{}/web/new", site.url));
    let results = json!({"results": [{"title": "Kettle", "url": found, "content": "It holds 2 litres"}]});
    site.play([http(200, &results.to_string()), redirect("/web/new"), page("content-type: text/html", PAGE)]);
    let turns = [
        call("search", json!({"query": "kettle & size"})),
        claim(&found, "It holds 2 litres"),
        fetch(&found),
        claim(&found, "It holds 2 litres"),
        claim(&moved, "It holds 1.7 litres of water."),
    ];
    assert_eq!(ask(&world, turns).graded("none").workers().len(), 3);
    assert_eq!(site.requests()[0].path, "/web/search?q=kettle+%26+size&format=json");
    assert_has(&world.told(2), "was never fetched");
    assert_eq!(world.told(3), format!("From {moved}:\n# Kettle\n\nIt holds **1.7 litres** of [water](/w)."));
    assert_has(&world.told(4), "the quote \"It holds 2 litres\" is not on");
    let first = &world.server.requests()[0];
    assert!(first.tools() == ["search", "fetch"] && !first.text.contains("Private words"));
    world.piecework(&["show", "last"]).says("- It holds 1.7 l.\n  \"It holds 1.7 litres of water.\"");
}

#[test]
fn an_inner_address_is_refused_unless_granted_also_after_a_redirect() {
    let ((world, site), inner) = (world(""), Server::start());
    let hidden = format!("{}/web/admin", inner.url);
    site.play([redirect(&hidden), redirect("file:///etc/hostname")]);
    let via = || fetch(&format!("{}/web/a", site.url));
    let turns = [
        fetch(&hidden),
        fetch(&hidden.replace("127.0.0.1", "localhost")),
        via(),
        via(),
        call("read", json!({"path": "AGENTS.md"})),
        claim(&hidden, "anything"),
    ];
    world.server.play(turns);
    world.piecework(&["run", "Look", "--kind", "research", "--network", "--retries", "0", "--json"]).is("failed");
    (1..=3).for_each(|request| assert_has(&world.told(request), "loopback, private or link-local"));
    assert_has(&world.told(4), "Only http and https");
    assert_has(&world.told(5), "You have no tool `read`");
    assert!(inner.requests().is_empty());
}

#[test]
fn with_no_search_both_the_model_and_the_user_hear_how_to_get_one() {
    let (world, _) = world("");
    let nothing = || answer(json!({"claims": []}));
    ask(&world, [call("search", json!({"query": "x"})), nothing(), nothing()])
        .is("failed")
        .says("Start SearXNG")
        .says("has no claim");
    assert_has(&world.told(1), "No search is set up");
}

#[test]
fn a_search_api_gets_its_key_and_a_search_that_is_down_is_no_failure_of_the_worker() {
    let (mut world, site) = world("[search]\nkind = 'brave'\nurl = 'SITE/web/find'\nkey_env = 'FINDER'");
    world.set("FINDER", "made-up-finder");
    let results = json!({"web": {"results": [{"title": "T", "url": "https://a.example", "description": "<strong>x</strong> made-up-finder"}]}});
    site.play([http(200, &results.to_string()), http(500, "")]);
    ask(&world, [call("search", json!({"query": "x"})), call("search", json!({"query": "y"}))])
        .is("error")
        .says("the search failed: HTTP 500");
    assert_has(&site.requests()[0].headers, "x-subscription-token: made-up-finder");
    assert_eq!(world.told(1), "T\nhttps://a.example\nx [redacted]");

    site.play([http(429, ""), http(422, r#"{"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}"#)]);
    ask(&world, [call("search", json!({"query": "x"}))]).is("error").says("the key was refused");
}

const SEARXNG_CONFIG: &str = "[search]\nurl = 'SITE/web'";
const BRAVE_CONFIG: &str = "[search]\nkind = 'brave'\nurl = 'SITE/web/search'\nkey_env = 'SEARCH_KEY'";

/// Runs a job whose model searches for `query` once, against a search API that sends `responses`.
fn run_search(config: &str, query: &str, responses: impl IntoIterator<Item = Turn>) -> (World, Server, Ran) {
    let (mut world, site) = world(config);
    world.set("SEARCH_KEY", "made-up-search-key");
    site.play(responses);
    let answer_without_claims = || answer(json!({"claims": []}));
    let ran = ask(&world, [call("search", json!({"query": query})), answer_without_claims(), answer_without_claims()]);
    (world, site, ran)
}

fn build_brave_error(status: u16, code: &str) -> Turn {
    http(status, &json!({"type": "ErrorResponse", "error": {"status": status, "code": code}}).to_string())
}

#[test]
fn brave_snippets_are_decoded_from_html_and_titles_are_not() {
    let response = json!({"web": {"results": [
        {"title": "Vec<T>", "url": "https://a.example", "description": "<strong>Vec</strong>&lt;T&gt; isn&#x27;t &quot;a_b&quot; &amp;lt;"},
        {"title": "No snippet", "url": "https://b.example"},
    ]}});
    let (world, ..) = run_search(BRAVE_CONFIG, "vec", [http(200, &response.to_string())]);
    assert_eq!(
        world.told(1).trim_end(),
        "Vec<T>\nhttps://a.example\nVec<T> isn't \"a_b\" &lt;\n\nNo snippet\nhttps://b.example"
    );
}

#[test]
fn a_rate_limited_brave_search_is_retried_more_than_once() {
    let rate_limited = || build_brave_error(429, "RATE_LIMITED");
    let (world, ..) = run_search(BRAVE_CONFIG, "x", [rate_limited(), rate_limited(), http(200, "{}")]);
    assert_has(&world.told(1), "Nothing was found");
}

#[test]
fn permanent_brave_errors_name_their_cause_and_are_not_retried() {
    for (status, code, expected) in [
        (429, "QUOTA_LIMITED", "quota or credit of the Brave plan is exhausted (HTTP 429)"),
        (402, "", "quota or credit of the Brave plan is exhausted (HTTP 402)"),
        (401, "SUBSCRIPTION_TOKEN_INVALID", "the key was refused (HTTP 401)"),
        (403, "", "the key was refused (HTTP 403)"),
    ] {
        let (_world, site, ran) = run_search(BRAVE_CONFIG, "x", [build_brave_error(status, code)]);
        ran.is("error").says(expected);
        assert_eq!(site.requests().len(), 1);
    }
}

#[test]
fn searxng_results_keep_angle_brackets_include_infoboxes_and_need_a_url() {
    let response = json!({
        "results": [
            {"title": "", "url": null, "content": "", "kvmap": {"a": "b"}},
            {"title": "Option<T>", "url": "https://a.example", "content": "Use <div> or &amp;"},
        ],
        "infoboxes": [{"infobox": "Kettle", "id": "https://b.example", "url": null, "content": "It boils water."}],
    });
    let (world, ..) = run_search(SEARXNG_CONFIG, "x", [http(200, &response.to_string())]);
    assert_eq!(
        world.told(1),
        "Kettle\nhttps://b.example\nIt boils water.\n\nOption<T>\nhttps://a.example\nUse <div> or &amp;"
    );
}

#[test]
fn searxng_configuration_errors_name_the_setting() {
    run_search(SEARXNG_CONFIG, "x", [http(403, "")]).2.is("error").says("`search.formats`");
    run_search(SEARXNG_CONFIG, "x", [http(429, ""), http(429, "")]).2.is("error").says("`server.limiter`");
}

#[test]
fn recoverable_search_errors_are_returned_to_the_model() {
    let unresponsive = json!({"results": [], "unresponsive_engines": [["google", "Suspended: CAPTCHA"]]});
    for (config, query, response, expected) in [
        (SEARXNG_CONFIG, "kotlin !!x", redirect("/elsewhere"), "Search again without it"),
        (SEARXNG_CONFIG, "x", http(200, &unresponsive.to_string()), "google (Suspended: CAPTCHA)"),
        (BRAVE_CONFIG, "x", build_brave_error(422, "VALIDATION"), "1 to 50 words and at most 400 characters"),
    ] {
        let (world, ..) = run_search(config, query, [response]);
        assert_has(&world.told(1), expected);
    }
}

#[test]
fn a_page_that_breaks_off_is_not_taken_for_whole() {
    let (world, site) = world("");
    site.play([Turn::Cut("<p>The first half".to_owned())]);
    ask(&world, [fetch(&format!("{}/web/half", site.url))]);
    assert_has(&world.told(1), "The first half\n[The download broke off here.]");
}

#[test]
fn a_page_is_read_in_parts_within_its_limit() {
    let (world, site) = world("");
    let url = format!("{}/web/long", site.url);
    site.play([
        page("content-type: text/plain", &"All work and no play.\n".repeat(200_000)),
        page("content-type: application/pdf", "%PDF"),
        page("content-type: text/html", &"<div>".repeat(100_000)),
    ]);
    let turns = [
        fetch(&url),
        call("fetch", json!({"url": url, "offset": 2_090_000})),
        fetch(&format!("{url}.pdf")),
        fetch(&format!("{url}.html")),
        claim(&url, "no play"),
    ];
    ask(&world, turns).is("done");
    assert!(world.told(1).len() < 41_000 && world.told(1).ends_with("play.\n[There is more from offset 39995.]"));
    assert!(world.told(2).ends_with("[The page is cut here, at 2 MiB.]"));
    assert_has(&world.told(3), "application/pdf, not a web page");
    assert_has(&world.told(4), "cannot be read as HTML");
}
