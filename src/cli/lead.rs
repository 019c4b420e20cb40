use std::path::PathBuf;

use serde_json::json;

use super::print;
use super::progress::open_desk;
use crate::cost::{dollars, percent, tokens};
use crate::error::{Error, Result};
use crate::lead::Lead;
use crate::output::{clip, plain};
use crate::usage::Books;
use crate::usage::conversation::{Breakdown, Cache, Cause, Conversation, Item, Kind, Overview};
use crate::usage::quota::clock;
use crate::usage::suggestions::{HORIZON, Suggestion, suggestions};
use crate::workspace::Folder;

const LARGEST: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Show what the prompt is made of
    #[arg(long)]
    breakdown: bool,
    /// Show the cache's hits, and each break with its likely cause
    #[arg(long)]
    cache: bool,
    /// Show steps that would save money
    #[arg(long)]
    suggest: bool,
    /// Look only at this agent's conversations
    #[arg(long, value_name = "AGENT")]
    from: Option<Lead>,
    /// Look at the conversation in this log
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let folder = Folder::current()?;
    let log = args.log.as_ref().map(fs_err::canonicalize).transpose();
    let log = log.map_err(|error| Error::usage(error).hint("Name an agent's log."))?;
    let books = Books::with_copies(&desk, log.as_ref().map(|log| log.to_string_lossy()).as_deref())?;
    let conversation = Conversation::find(&books, &folder.root, args.from.map(Lead::name))?;
    let overview = conversation.overview();
    let mut breakdown = args.breakdown.then(|| conversation.breakdown()).transpose()?;
    let cache = args.cache.then(|| conversation.cache());
    let mut steps = args.suggest.then(|| suggestions(&conversation));

    // A command may hold a key.
    let redactor = crate::job::secrets(&books.config, &folder).for_text();
    let make_safe = |text: &mut String| *text = clip(&redactor.redact(text), 200);
    if let Some(breakdown) = &mut breakdown {
        breakdown.items.truncate(LARGEST);
        breakdown.items.iter_mut().for_each(|item| make_safe(&mut item.name));
    }
    steps.iter_mut().flatten().for_each(|step| make_safe(&mut step.step));

    if args.json {
        let mut all = json!(overview);
        for (name, part) in [("breakdown", json!(breakdown)), ("cache", json!(cache)), ("suggestions", json!(steps))] {
            if !part.is_null() {
                all[name] = part;
            }
        }
        return print::json(&all).map(|()| 0);
    }
    print_overview(&overview)?;
    if let Some(Breakdown { kinds, items }) = &breakdown {
        print_items("WHAT IT REREADS", kinds, overview.context_tokens)?;
        print_items("THE LARGEST", items, overview.context_tokens)?;
    }
    cache.iter().try_for_each(print_cache)?;
    steps.iter().try_for_each(|steps| print_steps(steps))?;
    if !(args.breakdown || args.cache || args.suggest) {
        print::aside("\n`--breakdown`, `--cache` and `--suggest` say more.");
    }
    Ok(0)
}

fn print_overview(overview: &Overview) -> Result<()> {
    let Overview { agent, model, project, requests, totals, .. } = overview;
    let share = overview.reading_share.map(|share| format!("; {} is for reading", percent(share))).unwrap_or_default();
    print::line(&plain(&format!(
        "{agent} with {model}, in {project}\nEach request rereads {} tokens: {} from the cache, or {} without.\n\
         Requests so far: {requests}. Their cost at API prices is {}{share}.",
        tokens(overview.context_tokens),
        dollars(overview.reread_usd),
        dollars(overview.cold_usd),
        totals.cost().describe(),
    )))
}

fn print_items(title: &str, items: &[Item], whole: u64) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let mut rows = vec![[title, "TOKENS", "SHARE", "A REQUEST"].map(str::to_owned).to_vec()];
    for item in items {
        let name = if item.name.is_empty() { name_of(item.kind).to_owned() } else { clip(&item.name, 50) };
        let share = percent(item.tokens as f64 / whole.max(1) as f64);
        rows.push(vec![name, tokens(item.tokens), share, dollars(item.reread_usd)]);
    }
    print::line("")?;
    print::table(1, &rows)
}

fn name_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Instructions => "Instructions",
        Kind::Tools => "Tools",
        Kind::InstructionsAndTools => "Instructions and tools",
        Kind::Files => "Files",
        Kind::CommandOutput => "Command output",
        Kind::OtherResults => "Other tools' results",
        Kind::Messages => "Your messages",
        Kind::Replies => "Its replies and edits",
    }
}

fn print_cache(Cache { hit_rate, breaks }: &Cache) -> Result<()> {
    let hits = format!("\n{} of the prompts came from the cache.", percent(*hit_rate));
    if breaks.is_empty() {
        return print::line(&format!("{hits} It never broke."));
    }
    print::line(&format!("{hits} Its breaks cost {}.", dollars(breaks.iter().map(|one| one.cost_usd).sum())))?;

    let mut rows = vec![["WHEN", "LIKELY CAUSE", "REQUEST", "TOKENS", "COST"].map(str::to_owned).to_vec()];
    for one in breaks {
        let cause = match one.cause {
            Cause::ModelChanged => "the model changed".to_owned(),
            Cause::Compacted => "it was compacted or rewound".to_owned(),
            Cause::Expired => format!("it expired in a pause of {} minutes", one.idle_seconds / 60),
            Cause::PrefixChanged => "tools or instructions changed".to_owned(),
        };
        rows.push(vec![clock(one.at), cause, one.request.to_string(), tokens(one.tokens), dollars(one.cost_usd)]);
    }
    print::table(2, &rows)
}

fn print_steps(steps: &[Suggestion]) -> Result<()> {
    if steps.is_empty() {
        return print::line("\nNo step would save much here.");
    }
    let lines =
        steps.iter().map(|step| format!("\n{:>8}  {}\n{:10}{}", dollars(step.saving_usd), step.step, "", step.why));
    print::line(&plain(&format!("\nEstimated savings, over the next {HORIZON} requests:{}", lines.collect::<String>())))
}
