//! A provider that misbehaves on any request, in each API.

use super::*;
use crate::support::dialects;

const KINDS: [&str; 5] = ["openai-chat", "openai-responses", "anthropic", "google", "ollama"];
/// What a broken reply asks for. It must never run.
const HARM: &str = r#"{"command": "echo broken > src/broken"}"#;

fn fault(random: &mut fastrand::Rng, request: &Request) -> Turn {
    let at_once = || "retry-after: 0\r\n".to_owned();
    let (_, headers, reply) = dialects::reply(&request.path, 0, "", &[("bash".to_owned(), HARM.to_owned())]);
    // Some APIs end a reply with its last frame but one.
    let before_the_end = reply.find("finish_reason").or(reply.find("stop_reason")).unwrap_or(reply.len() / 2);
    let start = reply[..random.usize(..before_the_end)].to_owned();
    match random.u8(..8) {
        0 => Turn::Hang,
        1 => Turn::Raw(429, at_once(), r#"{"error": {"message": "Slow down"}}"#.to_owned()),
        2 => Turn::Raw(500, at_once(), "<html>Bad gateway</html>".to_owned()),
        3 => Turn::Raw(200, headers, start),
        4 => Turn::Cut(start),
        5 => http(200, &std::iter::repeat_with(|| random.char(..)).take(300).collect::<String>()),
        6 => http(200, "data: {\"choices\": 7, \"candidates\": [[]], \"type\": {}, \"message\": 1}\n\ndata: [1\n\n"),
        _ => http(200, ""),
    }
}

#[test]
fn whatever_a_provider_does_the_job_is_done_or_can_be_resumed() {
    let mut random = random();
    for kind in KINDS.iter().cycle().take(rounds() as usize) {
        let project = Project::new();
        let world = &project.world;
        world.configure(&format!(
            "[sources.api]\nkind = '{kind}'\nbase_url = 'URL'\nkey_env = 'LAB_KEY'\n\
             [models.'api:m']\nprice = {{ input = 5, output = 25 }}\n[team]\nworkers = ['api:m']"
        ));
        let mut faults = random.fork();
        world
            .server
            .answer(move |request| if faults.bool() { fault(&mut faults, request) } else { make_the_change(request) });

        let ran = world.piecework(&[&RUN[..], &["--timeout", "3s"]].concat());
        let status = ran.json["status"].as_str().unwrap_or_default();
        assert!(["done", "error", "over_limit"].contains(&status), "{kind}: {}{}", ran.stdout, ran.stderr);

        world.server.answer(make_the_change);
        if project.settle()["applied"] != true {
            world.piecework(&["resume", "last", "--timeout", "5m", "--json"]).graded("proven");
        }
        project.finish_and_undo();
    }
}
