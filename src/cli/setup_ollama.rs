//! `setup ollama`: proposes the models of the `local` team, and pulls those that are missing.

use serde_json::json;

use super::print;
use super::progress::open_desk;
use super::setup::{Args, ask};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::{list_models, pull};
use crate::route::{Proposal, propose};

pub async fn run(args: &Args) -> Result<u8> {
    if args.remove || args.supervise {
        return Err(Error::usage("`setup ollama` only pulls models").hint("Remove one with `ollama rm MODEL`."));
    }
    let (desk, display) = open_desk()?;
    let config = Config::load(&desk.home)?;
    let source = &config.catalog.sources["ollama"];
    let memory = memory_gigabytes()?;
    let installed = list_models(source).await;
    let proposals = propose(memory);
    let is_missing = |proposal: &&Proposal| !installed.iter().flatten().any(|model| model == proposal.model);
    args.say(&format!("For {memory:.0} GB of memory:"))?;
    for proposal @ Proposal { role, model, gigabytes } in &proposals {
        args.say(&format!(
            "  {role:<17}  {model:<18}  {gigabytes:.1} GB{}",
            if is_missing(&proposal) { "" } else { ", installed" }
        ))?;
    }
    let mut missing: Vec<_> = proposals.iter().filter(is_missing).collect();
    missing.sort_by_key(|proposal| proposal.model);
    missing.dedup_by_key(|proposal| proposal.model);
    let question = format!("Download {:.1} GB?", missing.iter().map(|proposal| proposal.gigabytes).sum::<f64>());
    if !args.dry_run {
        installed.as_ref().map_err(Clone::clone)?;
    }
    if !missing.is_empty() && (args.dry_run || !args.yes && !ask(&question)?) {
        args.say("Nothing was changed.")?;
        missing.clear();
    } else {
        for proposal in &missing {
            pull(source, proposal.model, &desk.progress).await?;
        }
        display.finish();
        args.say("The team is ready: piecework run --team local TASK")?;
    }
    if args.json {
        let pulled: Vec<_> = missing.iter().map(|proposal| proposal.model).collect();
        print::json(&json!({"memory_gigabytes": memory, "models": proposals, "pulled": pulled}))?;
    }
    Ok(0)
}

/// What a program may use: the machine's memory, or its container's share.
fn memory_gigabytes() -> Result<f64> {
    let number_in = |text: String| text.split_whitespace().find_map(|word| word.parse::<f64>().ok());
    let in_file = |path| number_in(std::fs::read_to_string(path).ok()?);
    let on_macos = || {
        crate::sandbox::run_unconfined(&["sysctl -n hw.memsize".to_owned()], |output| std::io::read_to_string(output))
            .ok()
    };
    let total = in_file("/proc/meminfo").map(|kibibytes| kibibytes * 1024.0).or_else(|| number_in(on_macos()?.0));
    let total = total
        .ok_or_else(|| Error::fault("the size of the memory is not known").hint("Pull models with `ollama pull`."))?;
    Ok(total.min(in_file("/sys/fs/cgroup/memory.max").unwrap_or(total)) / 1e9)
}
