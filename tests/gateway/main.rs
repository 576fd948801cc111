//! The gateway from outside: the real binary against loopback servers, and the library through its public API.
//! It is one test binary, to keep linking short.

#![cfg(all(
    unix,
    feature = "discord",
    feature = "slack",
    feature = "teams",
    feature = "telegram",
    feature = "whatsapp"
))]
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
mod console_terminal;
mod context;
mod crash_run;
mod crash_timers;
mod crash_turns;
mod crowds;
mod dashboard;
mod delivery;
mod dialect_events;
mod dialect_files;
mod dialect_guards;
mod discord;
mod discord_messages;
mod discord_outages;
mod discord_shards;
mod doctor;
mod embedded;
mod examples;
mod fallback;
mod file_limits;
mod finalize;
mod folders;
mod guards;
mod health;
mod hermes_context;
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
#[cfg(feature = "matrix")]
mod matrix;
#[cfg(feature = "mcp")]
mod mcp;
mod media;
mod memory;
mod model;
mod own_words;
mod panics;
mod parked;
mod personal;
mod platforms;
mod plugin_requests;
mod polling;
mod problems;
mod promises;
mod public;
mod python;
mod questions;
mod real_model;
mod recovery;
mod reload;
mod reminders;
mod routing;
mod sandbox;
mod scheduled_turns;
mod schedules;
mod secrets;
mod send;
mod send_queue;
mod shell;
mod slack;
mod slack_answers;
mod slack_downtime;
mod slack_parts;
mod streaming;
mod supervision;
mod support;
mod teams;
mod telegram_answers;
mod telegram_messages;
mod telegram_webhook;
mod thread_past;
mod timers;
mod tools;
mod trust;
mod turn_hooks;
mod voice;
mod webhooks;
mod whatsapp;
mod workspace;
mod world;
