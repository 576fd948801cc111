//! The gateway from outside: the real binary against loopback servers, and the library through its public API.
//! It is one test binary, to keep linking short.

#![cfg(all(unix, feature = "discord", feature = "slack", feature = "telegram"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod access;
#[cfg(feature = "acp")]
mod acp;
mod approvals;
mod authoring;
mod busy;
mod buttons;
mod compaction;
mod conformance;
mod console;
mod context;
mod delivery;
mod dialect_events;
mod dialect_files;
mod dialect_guards;
mod discord;
mod discord_outages;
mod embedded;
mod examples;
mod finalize;
mod folders;
mod hooks;
mod import;
mod imports;
mod ledger;
#[cfg(feature = "mcp")]
mod mcp;
mod media;
mod model;
mod platforms;
mod polling;
mod python;
mod questions;
mod recovery;
mod routing;
mod shell;
mod slack;
mod streaming;
mod supervision;
mod support;
mod tools;
mod trust;
mod turn_hooks;
mod webhooks;
mod workspace;
mod world;
