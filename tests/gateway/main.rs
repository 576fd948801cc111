//! The gateway from outside: the real binary against loopback servers, and the library through its public API.
//! It is one test binary, to keep linking short.

#![cfg(all(unix, feature = "telegram"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod access;
mod busy;
mod console;
mod context;
mod delivery;
mod embedded;
mod finalize;
mod hooks;
mod model;
mod polling;
mod recovery;
mod routing;
mod support;
mod world;
