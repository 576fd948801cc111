//! A client for language models: each provider's format, the requests, and what a failure means.
//! Not stable API.
//!
//! A [`Conversation`] belongs to no provider. [`Client`] writes it in the format of one [`Api`],
//! sends it, retries where that can help, and returns a [`Completion`] or a [`Failure`]. This crate
//! runs no tools: the loop that does is in `lanegate-agent`.
//!
//! [`TranscriptionClient`] asks a model for the words of a voice note.

mod authorship;
mod client;
mod context;
mod conversation;
mod failure;
#[cfg(test)]
mod fuzzing;
mod http;
mod media;
mod messages;
mod past;
mod provider;
mod quirks;
mod reasoning;
mod response;
mod settings;
mod stall;
mod transcription;
mod window;
mod wire;

pub use client::{Answered, Asker, Client};
pub use context::{Annotator, defused};
pub use conversation::{Call, Conversation, Said, Step, Wishes};
pub use failure::{Cause, Failure, Overflow, Report};
pub use media::{Binary, File, MediaKind};
pub use provider::Provider;
pub use settings::{Api, ClientSettings, OpenAiApi};
pub use transcription::{TranscriptionClient, TranscriptionSettings};
pub use window::{MAX_RESULT_BYTES, Window};
pub use wire::{Completion, Tokens};
