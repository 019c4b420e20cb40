//! `setup`, with no agent installed. `contract/leading.rs` has the real ones.

use crate::support::*;

const SETTINGS: &str = "{\n\t// mine\n\t\"hooks\": {\n\t\t\"Stop\": [\n\t\t\t{\"hooks\": [{\"command\": \"say done\"}]}\n\t\t]\n\t},\n\t\"n\": 1.50\n}";
const CODEX: &str = "# mine\r\nmodel   = 'x'  # why\r\n\r\n[mcp_servers.other]\r\ncommand = 'other'\r\n";
const LEADS: [&str; 6] = ["claude", "codex", "gemini", "dsh", "opencode", "omp"];

fn world() -> World {
    let world = World::bare(&[
        ("../home/dotfiles/settings.json", SETTINGS),
        ("../home/.codex/config.toml", CODEX),
        ("../home/.dsh/cordis.patch.yml", "# mine\n[]\n"),
    ]);
    world.sh("cd ~; mkdir .claude; ln -s ../dotfiles/settings.json .claude/; chmod 640 dotfiles/*");
    world
}

fn snapshot(world: &World) -> String {
    world.sh("cd ~; find . -printf '%p %y %m\n' | sort; find . ../data/config.toml -type f -exec cksum {} + | sort")
}

fn set_up_all(world: &World) {
    LEADS.iter().for_each(|lead| {
        drop(world.piecework(&["setup", lead, "--yes", "--supervise"]).exits(0).says("was not found"))
    });
}

#[test]
fn nothing_changes_without_a_yes() {
    let world = world();
    let before = snapshot(&world);
    world
        .piecework(&["setup", "claude", "--dry-run"])
        .exits(0)
        .says("This adds piecework's tools")
        .says("+\t\t\"SessionStart\"");
    world.piecework(&["setup", "claude"]).exits(2).says("`--yes`");
    world.piecework(&["setup"]).exits(2).says("no coding agent was found");
    assert_eq!(snapshot(&world), before);
}

#[test]
fn it_keeps_the_rest_can_be_run_twice_and_is_removed_byte_for_byte() {
    let world = world();
    let before = snapshot(&world);
    world.piecework(&["setup", "claude", "--yes"]).exits(0).says("The old files are in");
    assert_eq!(
        (
            world.sh("cat ../data/backups/*-settings.json"),
            world.read("../home/.claude/settings.json").matches(" hook claude").count()
        ),
        (SETTINGS.to_owned(), 1)
    );
    set_up_all(&world);
    let (after, settings, codex) =
        (snapshot(&world), world.read("../home/dotfiles/settings.json"), world.read("../home/.codex/config.toml"));
    assert!(
        settings.starts_with(&SETTINGS[..70])
            && settings.contains("1.50")
            && settings.matches(" hook claude").count() == 5,
        "{settings}"
    );
    assert!(
        codex.starts_with(CODEX)
            && codex.contains("[mcp_servers.piecework]\r\n")
            && codex.contains("env_vars = [\"LAB_KEY\"")
            && !codex.contains(KEY),
        "{codex}"
    );
    set_up_all(&world);
    world.piecework(&["setup", "claude"]).exits(0).says("All is set up already");
    assert_eq!(snapshot(&world), after);
    world.piecework(&["setup", "--remove", "--yes"]).exits(0);
    assert_eq!(snapshot(&world), before);
    assert!(world.models().is_empty());
}

#[test]
fn removal_keeps_what_the_user_has_changed_since() {
    let world = world();
    set_up_all(&world);
    world.sh("cd ~; sed -i 's/1.50/2/' dotfiles/settings.json; sed -i 's/why/because/' .codex/config.toml; sed -i 's/mine/ours/' .dsh/*.yml");
    world.piecework(&["setup", "--remove", "--yes"]).exits(0);
    assert_eq!(world.read("../home/.claude/settings.json"), SETTINGS.replace("1.50", "2"));
    assert_eq!(world.read("../home/.codex/config.toml"), CODEX.replace("why", "because"));
    assert_eq!(world.read("../home/.dsh/cordis.patch.yml"), "# ours\n[\n]\n");
}

#[test]
fn a_file_that_does_not_parse_fails_the_set_up_and_stays_as_it_is() {
    for (lead, file, text) in [
        ("claude", ".claude/settings.json", "{\"a\": 1 \"b\": 2}"),
        ("claude", ".claude/settings.json", "{\"hooks\": []}"),
        ("claude", ".claude.json", "[1]"),
        ("codex", ".codex/config.toml", "model = "),
        ("dsh", ".dsh/cordis.patch.yml", "- a: [1"),
    ] {
        let world = World::bare(&[(&format!("../home/{file}"), text)]);
        let before = snapshot(&world);
        world.piecework(&["setup", lead, "--yes"]).exits(2).says(&format!("{file} does not parse"));
        assert_eq!(snapshot(&world), before);
    }
}

#[test]
fn a_team_is_proposed_only_where_there_is_none() {
    let mut world = world();
    world.piecework(&["setup", "omp", "--yes", "--supervise"]).exits(0).says("your team has no `delivery`");
    world.put("../data/config.toml", "# mine\n[limits]\nretries = 1\n");
    world.set("DEEPSEEK_API_KEY", KEY);
    world
        .piecework(&["setup", "dsh", "--yes", "--supervise"])
        .exits(0)
        .says("the hooks of dsh allow no advisor or judge");
    let config = world.read("../data/config.toml");
    assert!(config.starts_with("# mine\n[limits]\nretries = 1\n\n[team]\nworkers = [\"deepseek:deepseek-flash\", \"deepseek:deepseek-v4-pro\"]\n"), "{config}");
    assert_has(&config, "delivery = \"deepseek:deepseek-v4-pro\"");
}

#[test]
fn a_moved_home_is_followed_and_the_hook_s_command_runs() {
    let mut world = World::calc(&[]);
    world.set("CODEX_HOME", world.top.join("it's here").to_str().unwrap().to_owned().as_str());
    world.piecework(&["setup", "codex", "--yes"]).exits(0);
    world.piecework(&["mem", "add", "Sums are in cents", "--personal"]).exits(0);
    let hooks: serde_json::Value = serde_json::from_str(&world.read("../it's here/hooks.json")).unwrap();
    let command = hooks["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let start = r#"{"hook_event_name": "SessionStart", "session_id": "s"}"#;
    assert_has(&world.sh(&format!("unset PIECEWORK_HOME; echo '{start}' | {command}")), "Sums are in cents");
    assert_has(&world.read("../it's here/skills/piecework/SKILL.md"), include_str!("../../prompts/lead.md"));
}

#[test]
fn the_user_s_own_entries_for_piecework_are_kept_and_come_back() {
    let own = r#"{"mcpServers": {"piecework": {"command": "old", "env": {"MINE": "1"}}}}"#;
    let world = World::bare(&[("../home/.claude.json", own), ("../home/.claude/skills/piecework/SKILL.md", "Mine")]);
    world.put("../home/.claude/settings.json", "{ // mine\n}");
    let before = snapshot(&world);
    world.piecework(&["setup", "claude", "--yes"]).exits(0).says("Claude Code runs no hook while");
    assert!(world.read("../home/.claude.json").contains("MINE") && !world.read("../home/.claude.json").contains("old"));
    world.piecework(&["setup", "claude", "--remove", "--yes"]).exits(0);
    assert_eq!(snapshot(&world), before);

    world.piecework(&["setup", "codex", "--yes"]).exits(0);
    world.sh("echo 'startup_timeout_sec = 60 # slow disk' >> ~/.codex/config.toml");
    world.piecework(&["setup", "codex"]).exits(0).says("All is set up already");
}

#[test]
fn a_key_on_a_line_that_changes_is_not_shown() {
    let world = World::calc(&[]);
    world.put("../home/.claude/settings.json", serde_json::json!({"env": {"LAB_KEY": KEY}}).to_string());
    let ran = world.piecework(&["setup", "claude", "--dry-run"]).exits(0).says("[redacted]");
    assert!(!ran.stdout.contains(KEY) && !ran.stderr.contains(KEY));
}

#[test]
fn codex_is_told_to_forward_proxies_certificates_and_gateways() {
    let mut world = World::bare(&[]);
    let names = ["https_proxy", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "OPENAI_BASE_URL", "ANTHROPIC_AUTH_TOKEN"];
    names.into_iter().chain(["UNRELATED"]).for_each(|name| world.set(name, "made-up-value"));
    world.piecework(&["setup", "codex", "--yes"]);
    let config = world.read("../home/.codex/config.toml");
    names.into_iter().for_each(|name| assert_has(&config, name));
    assert!(!config.contains("UNRELATED") && !config.contains("made-up-value"), "{config}");
}
