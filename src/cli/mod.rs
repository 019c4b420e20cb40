//! The command line: one file per command, and the only code that prints.

mod agents;
mod apply;
mod ask;
mod audit;
mod batch;
mod board;
mod completions;
mod demo;
mod diff;
mod discuss;
mod export;
mod gc;
mod handoff;
mod help;
mod hook;
mod internal;
mod jobs;
mod layout;
mod lead;
mod man;
mod mcp;
mod mem;
mod plan;
mod print;
mod progress;
mod prompt;
mod queue;
mod receipt;
mod report;
mod resume;
mod route;
mod run;
mod schema;
mod send;
mod setup;
mod setup_ollama;
mod show;
mod stop;
mod sum;
mod task;
mod trial;
mod ui;
mod undo;
mod usage;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Result;
use crate::lead::handoff::Receiver;

/// Turn a coding task into a proven, applied, priced change
#[derive(Parser)]
#[command(name = "piecework", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// The help divides these into groups by their order.
#[derive(Subcommand)]
enum Command {
    /// Have a task done, checked and applied
    Run(run::Args),
    /// Have a request turned into cards, and print them
    Plan(plan::Args),
    /// Show who would do a task and at what cost; spends nothing
    Route(route::Args),
    /// Have a file of cards done, several at once
    Batch(batch::Args),
    /// Use the standing queue
    #[command(subcommand)]
    Q(queue::Command),
    /// List jobs, newest first
    Jobs(jobs::Args),
    /// Show a job's steps and its receipt
    Show(show::Args),
    /// Show a job's changes
    Diff(diff::Args),
    /// Apply a job's kept work to its folder
    Apply(apply::Args),
    /// Take a job's changes back out of its folder
    Undo(undo::Args),
    /// Stop a running job, and keep its work
    Stop(stop::Args),
    /// Go on with a job that has ended
    Resume(resume::Args),
    /// Send a message to a running job
    Send(send::Args),
    /// Tell the router whether a job's result is right
    Verify(verify::Args),
    /// Get another vendor's opinion; changes nothing
    Ask(ask::Args),
    /// Have two or three vendors discuss a costly decision
    Discuss(discuss::Args),
    /// Keep notes that you and your agents share
    Mem(mem::Args),
    /// Pass a conversation's state to another agent
    Handoff(handoff::Args),
    /// Pass a conversation's state to a new one of the same agent
    Fresh(handoff::Source),
    /// Show what you and your agents have spent, and your quota
    Usage(usage::Args),
    /// Show what your own conversation rereads, and at what cost
    Lead(lead::Args),
    /// Compare a week with piecework against a week without
    Trial(trial::Args),
    /// Write one HTML file with charts of your spending and results
    Report(report::Args),
    /// Serve a local page with your jobs and your spending
    Ui(ui::Args),
    /// Check an agent's claims against its recorded run
    Audit(audit::Args),
    /// Shorten a command's output to its failures
    Sum(sum::Args),
    /// Print failed and overruled jobs, to improve a prompt with
    Export(export::Args),
    /// Watch the embedded model fix a small bug
    Demo(demo::Args),
    /// Add piecework to your coding agents, or get local models
    Setup(setup::Args),
    /// Show your team, and which agents and models can work here
    Agents(agents::Args),
    /// Serve piecework's tools to an agent, over MCP
    Mcp(mcp::Args),
    /// Take one event of an agent's own conversation
    Hook(hook::Args),
    /// Free disk space
    Gc(gc::Args),
    /// Print a role's built-in prompt
    Prompt(prompt::Args),
    /// Print the JSON Schema of a card, a receipt or a config
    Schema(schema::Args),
    /// Print completions for a shell
    Completions(completions::Args),
    /// Write the man pages into a folder
    Man(man::Args),
}

/// What the commands that take one job have in common.
#[derive(clap::Args)]
struct JobArgs {
    /// A job's id, the start of one, or `last` for the one last used in this folder
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main() -> ExitCode {
    // Apart, so that these start sooner, and no help or suggestion names them.
    let is_internal = std::env::args_os().nth(1).is_some_and(|word| word == "internal");
    let outcome = if is_internal { internal::run() } else { run(help::parse().command) };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        print::error(&error);
        error.exit_code()
    }))
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Plan(args) => block_on(plan::run(args)),
        Command::Route(args) => block_on(route::run(args)),
        Command::Batch(args) => block_on(batch::run(args)),
        Command::Q(command) => block_on(queue::run(command)),
        Command::Jobs(args) => jobs::run(&args),
        Command::Show(args) => show::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Apply(args) => block_on(apply::run(args)),
        Command::Undo(args) => block_on(undo::run(args)),
        Command::Stop(args) => stop::run(&args),
        Command::Resume(args) => block_on(resume::run(args)),
        Command::Send(args) => send::run(&args),
        Command::Ask(args) => block_on(ask::run(args)),
        Command::Discuss(args) => block_on(discuss::run(args)),
        Command::Agents(args) => block_on(agents::run(args)),
        Command::Mem(args) => mem::run(args),
        Command::Handoff(args) => handoff::run(args),
        Command::Fresh(source) => source.pass_to(Receiver::Same),
        Command::Sum(args) => sum::run(&args),
        Command::Setup(args) => block_on(setup::run(args)),
        Command::Mcp(args) => block_on(mcp::run(args)),
        Command::Hook(args) => block_on(hook::run(args)),
        Command::Audit(args) => block_on(audit::run(args)),
        Command::Usage(args) => usage::run(&args),
        Command::Lead(args) => lead::run(&args),
        Command::Trial(args) => trial::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Ui(args) => block_on(ui::run(args)),
        Command::Verify(args) => verify::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Prompt(args) => prompt::run(&args),
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Gc(args) => gc::run(&args),
        Command::Schema(args) => schema::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Man(args) => man::run(&args),
    }
}

/// One thread is enough: a job mostly waits, and its file work has a pool of its own.
fn block_on(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
