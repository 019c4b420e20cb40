//! Asks a lead itself whether it sees us. It runs on copies of its settings, with no login and no network.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::recipe::{Ourselves, Recipe};
use crate::config::Config;
use crate::error::Result;
use crate::job::Desk;
use crate::lead::Lead;
use crate::output::clip;
use crate::sandbox::{Line, Program};
use crate::worker::Vendor;

const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);
const MARK: &str = "~/seen-by-lead";
/// The id of `hooks/list` in Codex's probe.
const HOOKS_REQUEST: u64 = 2;

#[derive(Default)]
pub struct Finding {
    /// Why it has not started our server, if it has not.
    pub problem: Option<String>,
    /// For Codex: each of our hooks, by its key without the file, with the hash that trusts it.
    pub hooks: Vec<(String, String)>,
}

pub async fn probe(
    desk: &Desk,
    config: &Config,
    lead: Lead,
    vendor: &Vendor,
    ourselves: &Ourselves,
    supervises: bool,
) -> Result<Finding> {
    let recipe = Recipe::of(lead);
    let store = desk.empty_store()?;
    let workspace = desk.empty_workspace(config, &store)?;
    let mut trial = vendor.trial(&workspace, ourselves.program.as_ref())?;
    let mark = trial.locate(MARK);
    let marking = Ourselves { mark: Some(mark.to_string_lossy().into_owned()), ..ourselves.clone() };
    for (usual, change) in recipe.changes(lead, &marking, supervises)? {
        // Claude Code would run the user's own hooks.
        if !usual.ends_with(".claude/settings.json") {
            trial.put(usual, &change.versions(&desk.home, false)?.after.unwrap_or_default())?;
        }
    }

    let mut program = trial.start(&recipe.probe.args, &recipe.probe.env)?;
    recipe.probe.input.iter().for_each(|message| program.send(&message.to_string()));
    listen(&mut program, lead, &mark).await
}

/// Until our server has left its `mark`, or the lead has ended.
async fn listen(program: &mut Program, lead: Lead, mark: &std::path::Path) -> Result<Finding> {
    let started = Instant::now();
    let mut finding = Finding::default();
    let mut last_words = String::new();
    let mut awaits_hooks = lead == Lead::Codex;
    while (!mark.exists() || awaits_hooks) && started.elapsed() < PATIENCE {
        let Ok(heard) = tokio::time::timeout(POLL, program.next()).await else { continue };
        let Some(Line::Output(line) | Line::Error(line)) = heard? else { break };
        match serde_json::from_str::<Value>(&line) {
            Ok(answer) if answer["id"] == HOOKS_REQUEST => {
                finding.hooks = our_hooks(&answer, lead);
                awaits_hooks = false;
            }
            Err(_) if !line.trim().is_empty() => {
                last_words = format!(" It said: {}", clip(&crate::output::plain(&line), 200));
            }
            _ => {}
        }
    }
    finding.problem = (!mark.exists()).then(|| format!("it did not start piecework.{last_words}"));
    Ok(finding)
}

fn our_hooks(answer: &Value, lead: Lead) -> Vec<(String, String)> {
    let hooks = answer["result"]["data"][0]["hooks"].as_array().into_iter().flatten();
    let ours =
        hooks.filter(|hook| hook["command"].as_str().is_some_and(|command| command.ends_with(&Ourselves::sign(lead))));
    let trust = |hook: &Value| {
        let key = hook["key"].as_str()?.strip_prefix(hook["sourcePath"].as_str()?)?;
        Some((key.to_owned(), hook["currentHash"].as_str()?.to_owned()))
    };
    ours.filter_map(trust).collect()
}
