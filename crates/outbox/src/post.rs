//! What the pipeline needs from the code that delivers its sends.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lanegate_core::{Account, Adapter, Chunk, Reply, Route, Status};

/// The pipeline's view of delivery.
pub trait Post: Send + Sync + 'static {
    /// The account's adapter, if it has one.
    fn adapter(&self, account: &Account) -> Option<Arc<dyn Adapter>>;
    /// Formats a reply for its platform, and splits it into messages that fit.
    fn render(&self, route: &Route, reply: &Reply) -> Vec<Chunk>;
    /// Starts delivery, after sends for this route have been committed.
    fn wake(&self, route: &Route);
    /// Shows the typing indicator once.
    fn typing(&self, route: &Route) -> BoxFuture<'static, ()>;
    /// Shows a status in the platform's own way. The result is false if the platform has none
    /// there, or has refused it.
    fn status(&self, route: &Route, status: Status) -> BoxFuture<'static, bool>;
    /// The accounts that are not receiving.
    fn degraded(&self) -> Vec<Account>;
}
