//! The kit for adding a chat platform to Lanegate. The built-in platforms are written with it, and
//! use nothing else of the gateway except the [`Adapter`](lanegate_core::Adapter) trait and its
//! types from `lanegate-core`.
//!
//! | You need | Use |
//! |---|---|
//! | Config keys, secrets and webhooks | [`connector`] |
//! | To call an API, or download a file | [`HttpClient`] |
//! | To check where a URL from a message leads | [`is_in_domains`] |
//! | To receive events over a WebSocket | [`WebSocket`] |
//! | To read a list that a payload may lack | [`items`] |
//! | To tell the gateway whether it should try again | [`Failure`] |
//! | To write Markdown in the platform's own markup, split to fit | [`markup`] |
//! | To put outside text, or an error with its causes, into a log | [`excerpt`], [`causes`] |
//!
//! Every connection honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, and trusts the system's
//! certificates. Nothing here retries: that is the gateway's work.
//!
//! # Example
//!
//! One attempt to send a message. The `?` operator turns each [`Failure`] into the error that tells
//! the gateway what to do next.
//!
//! ```
//! use lanegate_adapter::{Failure, HttpClient};
//! use lanegate_core::{Outbound, Receipt, SendError};
//! use serde_json::json;
//!
//! async fn send(http: &HttpClient, url: &str, message: &Outbound) -> Result<Receipt, SendError> {
//!     let body = json!({ "to": message.route().chat_id(), "text": message.text() });
//!     let request = http.post(url).await?.json(&body);
//!     let response = http.send(request).await?;
//!     let failure = match response.status().as_u16() {
//!         200 => return Ok(Receipt::new(response.json()["id"].to_string())),
//!         401 => Failure::unauthorized("Pager rejected the token. Make a new one under Settings"),
//!         410 => Failure::rejected("the chat has been deleted"),
//!         _ => response.failure(),
//!     };
//!     Err(failure.into())
//! }
//! ```

#![warn(missing_docs)]

pub mod connector;
mod failure;
mod http;
mod json;
mod websocket;

#[doc(inline)]
pub use lanegate_core::markup;
#[doc(inline)]
pub use lanegate_util::{causes, excerpt};
/// The version of reqwest whose types [`HttpClient`] takes and returns.
pub use reqwest;

pub use self::failure::{Failure, FailureKind};
pub use self::http::{HttpClient, Response, Transfer, is_in_domains};
pub use self::json::items;
pub use self::websocket::{Message, WebSocket};
