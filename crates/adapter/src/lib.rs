//! What the adapters share of HTTP and sockets. Not stable API.

pub mod connector;
mod http;
mod socket;

pub use http::{Client, download, network_cause, network_fault, save};
pub use socket::SocketThread;
