//! What Lanegate's own crates share. None of it is stable API.

#![allow(missing_docs)]

mod build;
mod host;
mod records;
mod text;
mod time;

pub use self::build::*;
pub use self::host::*;
pub use self::records::*;
pub use self::text::{Secrets, causes, did_you_mean, excerpt, panic_text};
pub use self::time::Millis;
pub use crate::message::StoredInbound;
pub use crate::source::wire::StoredSource;

/// Webhooks go through the outbox, as the chats of this platform.
pub const WEBHOOK_PLATFORM: &str = "webhook";
pub const DEFAULT_PROFILE: &str = "default";
