//! The whole `lanegate` command line, with one more platform: Parley, an imaginary chat service.
//!
//! Parley has rooms, and a room can have threads. It posts each event to a webhook, and signs the
//! body with HMAC-SHA256. The bot answers through Parley's HTTP API.
//!
//! Read `connector.rs` for the config keys, `adapter.rs` for receiving and sending, and
//! `stand_in.rs` for the tests. `cargo run --example parley -- init --platform parley` writes a
//! config like this one:
//!
//! ```toml
//! [http]
//! public_listen = "127.0.0.1:8643"    # Parley posts to /platforms/parley, through your proxy
//!
//! [parley]
//! api_key = "${PARLEY_API_KEY}"
//! signing_secret = "${PARLEY_SIGNING_SECRET}"
//! admins = ["ann"]
//! ```

mod adapter;
mod connector;
#[cfg(test)]
mod stand_in;

use std::process::ExitCode;

use lanegate::Gateway;

use crate::connector::ParleyConnector;

fn main() -> ExitCode {
    Gateway::new().connector(ParleyConnector).main()
}
