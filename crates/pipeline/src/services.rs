//! What the stages share.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lanegate_core::internal::Millis;
use lanegate_core::{Account, Adapter, Chunk, Reply, Route};
use lanegate_hooks::Registry;
use lanegate_store::{Scope, Store};

use crate::Settings;
use crate::directory::Moves;
use crate::lanes::Lanes;
use crate::prompts::Prompts;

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

pub struct Services {
    pub settings: Settings,
    pub store: Store,
    pub hooks: Arc<Registry>,
    pub scope: Scope,
    pub post: Arc<dyn Post>,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) moves: Moves,
    pub prompts: Prompts,
    pub(crate) started_at: Millis,
}

impl Services {
    pub fn new(
        settings: Settings,
        store: Store,
        hooks: Arc<Registry>,
        scope: Scope,
        post: Arc<dyn Post>,
    ) -> Self {
        let (lanes, moves) = (Arc::default(), Moves::default());
        Self {
            settings,
            store,
            hooks,
            scope,
            post,
            lanes,
            moves,
            prompts: Prompts::default(),
            started_at: Millis::now(),
        }
    }

    /// From now on no turn begins. Waiting messages stay on disk for the next start.
    pub fn drain(&self) {
        self.lanes.drain();
    }
}
