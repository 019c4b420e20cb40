//! One contract for all six real agents, against the scripted server. `scripts/test contract` runs it.

mod cases;
mod leading;
mod logins;

use serde_json::Value;

use crate::support::agents::{AGENTS, Agent};
use crate::support::*;

macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        const CASES: &[&str] = &[$(stringify!($case)),*];
        contract!(@agents [claude Claude, codex Codex, gemini Gemini, dsh Dsh, opencode Opencode, omp Omp] ($($case)*));
    };
    (@agents [$($module:ident $agent:ident),*] $cases:tt) => {
        $(mod $module {
            contract!(@tests $agent $cases);
        })*
    };
    (@tests $agent:ident ($($case:ident)*)) => {
        $(#[test]
        #[ignore = "needs the agents, and no network but loopback"]
        fn $case() {
            super::cases::$case(super::Agent::$agent);
        })*
    };
}

contract!(
    edits_and_proves,
    starts_lean,
    stays_in_the_sandbox,
    changes_nothing_when_read_only,
    runs_nothing_in_edit_mode,
    gives_a_structured_answer,
    counts_each_token_once,
    has_its_own_log_counted,
    continues_a_conversation,
    hears_a_message,
    works_as_a_specialist,
    advises_and_is_advised,
    stops_and_leaves_no_process,
    keeps_to_the_budget,
    reports_a_bad_login,
    outlasts_an_outage,
    gives_way_when_out_of_quota,
);

/// Gemini CLI reports a truncated reply as a finished turn, over ACP and in its log.
#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn a_truncated_reply_is_no_answer() {
    AGENTS.into_iter().filter(|agent| *agent != Agent::Gemini).for_each(cases::rejects_a_truncated_reply);
}

/// Each cell stands for a test above, so the docs cannot claim what does not pass.
#[test]
#[ignore = "needs the agents, and no network but loopback"]
fn the_table_in_the_docs_is_this_suite_s() {
    let mut world = World::bare(&[]);
    world.install_agents();
    let roster = world.piecework(&["agents", "--json"]).exits(0).json;
    let entries =
        AGENTS.map(|agent| roster.as_array().unwrap().iter().find(|entry| entry["source"] == agent.name()).unwrap());
    let row =
        |label: &str, cell: &dyn Fn(&Value) -> String| format!("| {label} | {} |\n", entries.map(cell).join(" | "));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut table = row("Source", &|entry| format!("`{}`", text(&entry["source"]))) + &"|---".repeat(7) + "|\n";
    table += &row("Version", &|entry| {
        assert_eq!(entry["version"], entry["tested_version"], "{entry}");
        text(&entry["version"])
    });
    for case in CASES {
        table += &row(&(case[..1].to_uppercase() + &case[1..].replace('_', " ")), &|_| "passes".to_owned());
    }
    let docs = std::fs::read_to_string(crate::project::repository().join("docs/agents.md")).unwrap();
    let (before, rest) = docs.split_once("| Source | `claude`").unwrap();
    crate::project::assert_generated(
        "docs/agents.md",
        &format!("{before}{table}\n{}", rest.split_once("\n\n").unwrap().1),
    );
}
