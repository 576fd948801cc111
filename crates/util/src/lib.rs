//! Small helpers that know nothing of chats: for text, JSON, time, secrets, patches and crash tests.
//! Not stable API.

mod fail_point;
mod json;
pub mod patch;
mod secrets;
mod text;
mod time;

pub use fail_point::fail_point;
pub use json::{MAX_JSON_VALUES, has_too_many_values, json_size};
pub use secrets::{PatternError, Secrets, is_named_like_secret};
pub use text::{causes, did_you_mean, excerpt, panic_text, plain_file_name};
pub use time::Millis;
