//! The docs: their commands run, their configs load, and their links lead somewhere.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use crate::project::repository;
use crate::support::batch::{Ended, free_port};
use crate::support::logs::{lines, user, words};
use crate::support::*;

/// What installs or tests piecework itself. `.ci/run` does that, and runs the demo and the example.
const RUN_ELSEWHERE: [&str; 5] = ["cargo run", "cargo install", "scripts/", "piecework demo", "examples/"];
const SCRAPE: &str = "def price(product, variant):\n    return product['price']\n";
const SCRAPE_FIXED: &str = "def price(product, variant):\n    return variant['price']\n";
const SCRAPE_TEST: &str =
    "from shop.scrape import price\n\n\ndef test_price():\n    assert price({'price': 1}, {'price': 2}) == 2\n";

fn pages() -> Vec<(PathBuf, String)> {
    let files =
        ignore::WalkBuilder::new(repository()).require_git(false).build().flatten().map(ignore::DirEntry::into_path);
    let is_a_page = |path: &PathBuf| {
        path.extension().is_some_and(|end| end == "md") && !path.starts_with(repository().join("prompts"))
    };
    files.filter(is_a_page).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let fenced = regex::Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    let of_page =
        |(_, text): &(PathBuf, String)| fenced.captures_iter(text).map(|found| found[1].to_owned()).collect::<Vec<_>>();
    pages().iter().flat_map(of_page).collect()
}

/// The project that the docs speak of. It has one job, which is kept aside, and a conversation with Claude Code.
fn shop() -> World {
    let mut world = World::new(&[
        ("shop/scrape.py", SCRAPE),
        ("shop/price.py", ""),
        ("tests/test_scrape.py", SCRAPE_TEST),
        ("conftest.py", ""),
        ("faq.md", "Questions\n"),
        ("pages.csv", "page,language\nfaq.md,German\n"),
        ("lint", "#!/bin/sh\n"),
        ("../bin/claude", "#!/bin/sh\n"),
    ]);
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().write_column(0, 0, ["region", "North"]).unwrap();
    book.save(world.project.join("sales.xlsx")).unwrap();
    let at = jiff::Timestamp::now().to_string();
    let log = [user(&at, "Fix the totals".into()), words("a", &at, [1, 2, 3, 4])];
    let log = log.map(|line| logs::set(line, "/cwd", world.project.to_str()));
    world.put("../home/.claude/projects/PROJECT/SESSION.jsonl", lines(&log));

    let program = env!("CARGO_BIN_EXE_piecework");
    world.sh(&format!("chmod +x lint ../bin/claude; ln -s '{program}' ../bin; mkdir -p ~/.config/piecework; git init -q --bare ../farm.git"));
    world.set("PATH", &format!("{}/bin:{}/python/bin:{}", world.top.display(), tools().display(), world.env["PATH"]));
    ["HOST", "LISTEN"].iter().for_each(|name| world.set(name, "127.0.0.1"));
    world.set("PORT", &free_port().to_string());
    world.set("REMOTE", &world.top.join("farm.git").display().to_string());
    // An API stands in for Codex, which the contract suite runs for real.
    let codex = "[sources.codex]\nkind = 'openai-chat'\nbase_url = 'URL/v1'\nladder = ['gpt']";
    world.configure(&format!("{codex}\n[team]\nworkers = ['lab:qwen', 'codex:gpt', 'lab:claude']"));
    world.cast_all_roles("shop/scrape.py", SCRAPE_FIXED);
    world.piecework(&["run", "Take each price from the variant", "--worktree"]).exits(0);
    world
}

fn run(block: &str) {
    let commands: Vec<_> = block
        .lines()
        .filter(|line| !line.is_empty() && !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)))
        .collect();
    if commands.is_empty() {
        return;
    }
    let world = shop();
    let mut serving = Vec::new();
    for line in commands {
        if line.contains("until Ctrl-C") {
            let mut server = Ended(world.shell(&format!("exec 2>&1; exec {line}")).spawn().unwrap());
            let said = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next();
            assert!(said.is_some_and(|said| !said.unwrap().contains("error")), "{line}");
            serving.push(server);
            continue;
        }
        if line.contains("--background") {
            world.server.play([meanwhile(|| std::thread::sleep(std::time::Duration::from_secs(5)), say("Wait."))]);
        }
        // With no terminal, nothing can be asked.
        let ran = Ran::from(world.shell(&line.replace("piecework setup", "piecework setup --yes")).output().unwrap());
        // The project's tests fail, and `sum` passes that on.
        assert_eq!(ran.code, i32::from(line.contains("piecework sum")), "{line}\n{}\n{}", ran.stdout, ran.stderr);
    }
    assert!(serving.iter_mut().all(|server| server.0.try_wait().unwrap().is_none()), "{block}");
    world.piecework(&["stop", "last"]).exits(0);
}

#[test]
#[ignore = "needs pytest and Ruff, which scripts/test installs"]
fn the_commands_that_it_shows_succeed() {
    let shown = blocks("sh");
    assert!(shown.len() > 20);
    shown.iter().filter(|block| !block.contains("--temporal")).for_each(|block| run(block));
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn so_do_those_for_temporal() {
    run(&blocks("sh").into_iter().find(|block| block.contains("--temporal")).unwrap());
}

#[test]
fn the_configs_that_it_shows_fit_a_schema() {
    let schemas = ["config", "project-config"].map(|of| World::bare(&[]).piecework(&["schema", of]).json);
    for block in blocks("toml") {
        let config: serde_json::Value = toml::from_str(&block).unwrap();
        let [as_user_s, as_project_s] = schemas.each_ref().map(|schema| jsonschema::validate(schema, &config));
        assert!(as_user_s.is_ok() || as_project_s.is_ok(), "{block}\n{as_user_s:?}");
    }
}

#[test]
fn its_links_lead_to_files_and_headings() {
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let title = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(anchor) = found.get(2) {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor_of(line) == anchor.as_str()), "{}: {}", page.display(), &found[0]);
            }
        }
    }
}
