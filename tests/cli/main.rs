//! Tests through the real binary, with real git, real SQLite, real sandboxes and a scripted model server.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod advising;
mod agent;
mod answers;
mod apis;
mod auditing;
mod batches;
mod checks;
mod climbing;
mod content;
mod contract;
mod counting;
mod dependencies;
mod examining;
mod faults;
mod folder;
mod handing_over;
mod hooks;
mod input;
mod jobs;
mod judging;
mod limits;
mod manual;
mod mcp;
mod memory;
mod money;
mod pages;
mod planning;
mod processes;
mod project;
mod providers;
mod queueing;
mod real_models;
mod replies;
mod research;
mod resuming;
mod reviewing;
mod routing;
mod runners;
mod sandbox;
mod setup;
mod sources;
mod specialists;
mod summing;
mod tables;
mod talking;
mod terminal;
mod vendors;
mod weighing;
