//! Tools for testing Lanegate plugins, layers and whole bots, with no token and no network.
//!
//! [`Harness`] runs the real pipeline and store in your test's process:
//!
//! ```
//! use lanegate::{Admission, Gateway, Outcome, plugin_fn};
//! use lanegate_testkit::Harness;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let ping = plugin_fn("ping", |hooks| {
//!     hooks.post_gateway_admission(|message, _| async move {
//!         match message.text() {
//!             "ping" => Ok(Admission::reply("pong")),
//!             _ => Ok(Admission::Pass),
//!         }
//!     });
//!     Ok(())
//! });
//! let harness = Harness::start(Gateway::new().plugin(ping)).await;
//!
//! let exchange = harness.say("ping").await;
//! assert_eq!(exchange.outcome(), Outcome::Handled);
//! assert_eq!(exchange.texts(), ["pong"]);
//! # }
//! ```
//!
//! [`FakeTelegram`], [`FakeDiscord`], [`FakeSlack`], [`FakeWhatsApp`], [`FakeTeams`] and [`FakeModel`]
//! are loopback servers to point a real gateway at, and [`conformance`] checks an adapter of your own.
//!
//! Everything here panics on failure, as suits a test. A wait fails after 60 seconds.

#![warn(missing_docs)]
#![expect(
    clippy::expect_used,
    reason = "a test tool reports failure by panicking"
)]

pub mod conformance;
mod discord;
mod harness;
mod model;
mod posted;
mod record;
mod server;
mod slack;
mod socket;
mod teams;
mod telegram;
mod whatsapp;

pub use discord::FakeDiscord;
pub use harness::{Exchange, Harness};
pub use model::{FakeModel, Hold, Script};
pub use posted::Posted;
pub use record::{Fault, Record};
pub use slack::FakeSlack;
pub use socket::Cut;
pub use teams::FakeTeams;
pub use telegram::FakeTelegram;
pub use whatsapp::FakeWhatsApp;
