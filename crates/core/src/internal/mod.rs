//! What Lanegate's own crates share. None of it is stable API.

#![allow(missing_docs)]

mod alert;
mod build;
mod fail_point;
mod finding;
mod host;
pub mod markup;
mod message_context;
pub mod patch;
mod records;
mod reply;
mod secrets;
mod text;
mod time;
mod turn;

pub use self::alert::{Alert, alert, is_alert, with_alert};
pub use self::build::*;
pub use self::fail_point::fail_point;
pub use self::finding::Finding;
pub use self::host::*;
pub use self::message_context::{MessageContext, Place, entry_context, set_content, with_context};
pub use self::records::*;
pub use self::reply::*;
pub use self::secrets::{Secrets, is_named_like_secret};
pub use self::text::{causes, did_you_mean, excerpt, panic_text, plain_file_name};
pub use self::time::Millis;
pub use self::turn::*;
pub use crate::media::FileContent;
pub use crate::message::StoredInbound;
pub use crate::source::KeyRules;
pub use crate::source::wire::StoredSource;

/// Webhooks go through the outbox, as the chats of this platform.
pub const WEBHOOK_PLATFORM: &str = "webhook";
/// The chats of `POST /v1/messages`.
pub const HTTP_PLATFORM: &str = "http";
pub const DEFAULT_PROFILE: &str = "default";
/// A press is this command with the button's token, whether it is tapped or typed.
pub const PRESS_COMMAND: &str = "press";
