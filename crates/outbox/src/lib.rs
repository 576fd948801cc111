//! Turns replies and webhook events into rows of the store's outbox. Start at [`Outbox`]. The rows
//! are delivered elsewhere, behind the [`Post`] trait. Not stable API.

mod outgoing;
mod parts;
mod post;
mod webhooks;

pub use outgoing::{Outbox, Outgoing};
pub use post::Post;
pub use webhooks::Webhooks;
