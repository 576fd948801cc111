//! What the pipeline needs from the code that delivers its sends.

use futures_util::future::BoxFuture;
use lanegate_core::{Account, Adapter, Chunk, Reply, Route};

/// The pipeline's view of delivery.
pub trait Post: Send + Sync + 'static {
    fn adapter(&self, account: &Account) -> Option<&dyn Adapter>;
    fn render(&self, route: &Route, reply: &Reply) -> Vec<Chunk>;
    /// Sends for this route have been committed.
    fn wake(&self, route: &Route);
    fn typing(&self, route: &Route) -> BoxFuture<'static, ()>;
    /// The accounts that are not receiving.
    fn degraded(&self) -> Vec<Account>;
}
