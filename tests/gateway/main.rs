//! The gateway from outside: the real binary against loopback servers, and the library through its public API.
//! It is one test binary, to keep linking short.

#![cfg(all(unix, feature = "telegram"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod access;
mod authoring;
mod busy;
mod console;
mod context;
mod delivery;
mod embedded;
mod examples;
mod finalize;
mod folders;
mod hooks;
mod model;
mod polling;
mod python;
mod recovery;
mod routing;
mod supervision;
mod support;
mod webhooks;
mod world;
