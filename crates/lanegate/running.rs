//! A gateway that has started.

use std::net::SocketAddr;

use lanegate_core::{Outcome, Route};

/// Why a gateway could not start, or had to stop. Its text names the cause and how to fix it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(crate) lanegate_assembly::error::Error);

/// A running gateway. End it with [`shutdown`](Self::shutdown). Dropping it counts as a crash, and
/// loses nothing.
pub struct Running(pub(crate) lanegate_assembly::Running);

impl Running {
    /// Resolves if the gateway cannot go on: the store is damaged, or every adapter has failed and
    /// there is no listener to take messages.
    pub async fn failed(&self) -> Error {
        Error(self.0.failed().await)
    }

    /// The address of `http.public_listen`, if that is set. It has the real port if the config
    /// says 0.
    pub fn public_address(&self) -> Option<SocketAddr> {
        self.0.server.as_ref()?.public_address()
    }

    /// Waits until every accepted message has an outcome, and no send is due.
    pub async fn settled(&self) -> Result<(), Error> {
        self.0.settled().await.map_err(Error)
    }

    /// The outcome of a message from the last 7 days, found by its chat and the platform's id for
    /// it.
    pub async fn outcome(&self, chat: &Route, message_id: &str) -> Result<Option<Outcome>, Error> {
        self.0.outcome(chat, message_id).await.map_err(Error)
    }

    /// Stops the gateway. It waits up to 20 s for running turns, finalizes sessions, and then
    /// spends up to 10 s sending what is in the outbox.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.0.shutdown().await.map_err(Error)
    }
}
