//! What the stages share.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use lanegate_handoff::Desk;
use lanegate_hooks::Registry;
use lanegate_lanes::{LaneView, Lanes};
use lanegate_media::Intake;
use lanegate_metrics::Metrics;
use lanegate_outbox::{Outbox, Webhooks};
use lanegate_settings::{AccessRules, Moves, Router};
use lanegate_store::{Scope, Store};
use lanegate_util::Millis;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::prompts::Prompts;
use crate::{Post, Settings};

/// The gateway under one config. A message keeps the services that it began with, and a reload
/// makes others.
pub struct Services {
    pub settings: Settings,
    pub store: Store,
    pub hooks: Arc<Registry>,
    pub scope: Scope,
    pub post: Arc<dyn Post>,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) intake: Arc<Intake>,
    pub moves: Arc<Moves>,
    pub prompts: Arc<Prompts>,
    /// Held while messages enter the stack, and while a lane is [unloaded](crate::parked).
    pub loading: Arc<Mutex<()>>,
    pub started_at: Millis,
    /// When this config came into force.
    pub loaded_at: Millis,
    last_takeover: Arc<AtomicI64>,
    successor: OnceLock<Arc<Self>>,
    unused: CancellationToken,
}

impl Services {
    pub fn new(
        settings: Settings,
        store: Store,
        hooks: Arc<Registry>,
        scope: Scope,
        post: Arc<dyn Post>,
    ) -> Self {
        Self {
            settings,
            store,
            hooks,
            scope,
            post,
            lanes: Arc::default(),
            intake: Arc::default(),
            moves: Arc::default(),
            prompts: Arc::default(),
            loading: Arc::default(),
            started_at: Millis::now(),
            loaded_at: Millis::now(),
            last_takeover: Arc::default(),
            successor: OnceLock::new(),
            unused: CancellationToken::new(),
        }
    }

    /// For a reload: makes services with the same lanes, prompts and store, but another config.
    pub fn succeeded_by(&self, settings: Settings, hooks: Arc<Registry>) -> Arc<Self> {
        let successor = Arc::new(Self {
            settings,
            store: self.store.clone(),
            hooks,
            scope: self.scope.clone(),
            post: self.post.clone(),
            lanes: self.lanes.clone(),
            intake: self.intake.clone(),
            moves: self.moves.clone(),
            prompts: self.prompts.clone(),
            loading: self.loading.clone(),
            started_at: self.started_at,
            loaded_at: Millis::now(),
            last_takeover: self.last_takeover.clone(),
            successor: OnceLock::new(),
            unused: CancellationToken::new(),
        });
        self.successor.get_or_init(|| successor).clone()
    }

    pub fn router(&self) -> Router<'_> {
        Router {
            settings: &self.settings,
            moves: &self.moves,
        }
    }

    /// The access rules of the latest config, so that removing someone also stops their waiting
    /// messages.
    pub fn access(&self) -> AccessRules<'_> {
        AccessRules {
            settings: self.latest_settings(),
            moves: &self.moves,
            store: &self.store,
        }
    }

    pub fn outbox(&self) -> Outbox<'_> {
        Outbox {
            settings: &self.settings,
            hooks: &self.hooks,
            store: &self.store,
            post: &*self.post,
        }
    }

    /// `None` unless the config has `[handoff]`.
    pub fn desk(&self) -> Option<Desk<'_>> {
        Some(Desk {
            settings: self.settings.handoff.as_ref()?,
            outbox: self.outbox(),
            router: self.router(),
        })
    }

    pub fn webhooks(&self) -> Webhooks<'_> {
        Webhooks {
            hooks: &self.hooks,
            scope: &self.scope,
            outbox: self.outbox(),
        }
    }

    fn latest_settings(&self) -> &Settings {
        let mut latest = self;
        while let Some(successor) = latest.successor.get() {
            latest = successor;
        }
        &latest.settings
    }

    /// Resolves when no message uses these services any more. Earlier services keep their successor
    /// alive, so by then those are unused too.
    pub fn unused(&self) -> impl Future<Output = ()> + use<> {
        self.unused.clone().cancelled_owned()
    }

    /// Records that a node has joined, or has seen accounts change hands.
    pub fn note_takeover(&self) {
        self.last_takeover.store(Millis::now().0, Ordering::Relaxed);
    }

    /// The start or the last takeover. Messages from before that may still be on their way.
    pub(crate) fn receiving_since(&self) -> Millis {
        let last_takeover = Millis(self.last_takeover.load(Ordering::Relaxed));
        self.started_at.max(last_takeover)
    }

    pub fn metrics(&self) -> &Metrics {
        self.hooks.metrics()
    }

    /// Returns the number of busy lanes, and views of the `limit` lanes with the oldest messages.
    pub fn survey_lanes(&self, limit: usize) -> (usize, Vec<LaneView>) {
        self.lanes.survey(limit)
    }

    /// From now on no turn begins. Waiting messages stay on disk for the next start.
    pub fn drain(&self) {
        self.lanes.drain();
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        self.unused.cancel();
    }
}
