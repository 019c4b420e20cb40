//! Turns a coding task into a proven, applied, priced change.
//!
//! Each group of modules imports only from itself and the groups after it; `docs/architecture.md` has the reasons.

pub mod cli;

mod web;

mod usage;

mod lead;

mod queue;

mod job;

mod gate;
mod plan;
mod route;

mod memory;
mod supervise;

mod worker;

mod logs;
mod model;
mod pages;
mod tables;
mod workspace;

mod ledger;
mod sandbox;

mod card;
mod config;
mod content;
mod cost;
mod error;
#[cfg(test)]
mod fuzz;
mod home;
mod input;
mod json_line;
mod output;
mod progress;
mod prompt;
mod receipt;
mod redact;
mod role;
mod schema;
mod transcript;
mod wordings;
