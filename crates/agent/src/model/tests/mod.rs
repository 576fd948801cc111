//! Whole turns against a loopback server. Its payloads are written from each provider's SDK types
//! and API reference.

mod anthropic;
mod caching;
mod chat;
mod failures;
mod fallback;
mod gemini;
mod harness;
mod limits;
mod memory;
mod ollama;
mod responses;
mod window;
