//! The gateway from outside: the real binary against loopback servers, and the library through its public API.
//! It is one test binary, to keep linking short.

#![cfg(all(unix, feature = "discord", feature = "slack", feature = "telegram"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod abilities;
mod access;
#[cfg(feature = "acp")]
mod acp;
mod alerts;
mod answers;
mod api;
mod approvals;
mod authoring;
mod background;
mod backup;
mod browser;
mod busy;
mod buttons;
mod canaries;
mod clock;
#[cfg(feature = "postgres")]
mod cluster;
mod compaction;
mod conformance;
mod connectors;
mod consent;
mod console;
mod context;
mod crash_run;
mod crowds;
mod dashboard;
mod delivery;
mod dialect_events;
mod dialect_files;
mod dialect_guards;
mod discord;
mod discord_outages;
mod doctor;
mod embedded;
mod examples;
mod file_limits;
mod finalize;
mod folders;
mod guards;
mod health;
mod hooks;
mod import;
mod import_access;
mod import_model;
mod imports;
mod init;
mod ledger;
mod listener;
mod listener_limits;
mod logs;
#[cfg(feature = "mcp")]
mod mcp;
mod media;
mod model;
mod personal;
mod platforms;
mod polling;
mod promises;
mod python;
mod questions;
mod real_model;
mod recovery;
mod reload;
mod routing;
mod sandbox;
mod secrets;
mod send;
mod shell;
mod slack;
mod streaming;
mod supervision;
mod support;
mod telegram_webhook;
mod tools;
mod trust;
mod turn_hooks;
mod voice;
mod webhooks;
mod workspace;
mod world;
