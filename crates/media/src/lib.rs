//! The files that people send. Not stable API.
//!
//! [`Intake::receive`] downloads a message's files, finds each one's type from its bytes, and has
//! voice notes transcribed. This crate makes no requests itself: an adapter does the downloads, and
//! a [`Transcriber`] hears the speech.

mod download;
mod folder;
mod intake;
mod media_type;
mod retries;
mod speech;
#[cfg(test)]
mod tests;

pub use intake::{Context, Intake, Problem, Received, title};
pub use media_type::is_text_type;
pub use speech::{Transcriber, TranscriptionError};
