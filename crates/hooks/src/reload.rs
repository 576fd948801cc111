//! Replacing one registry with the next. A plugin that has not changed keeps its process and its
//! memory.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::plugin::{LoadedPlugin, MAX_WAITING_EVENTS};
use crate::{LoadError, Registry};

/// How long a plugin that is being removed has to handle its last events.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

impl Registry {
    /// Prepares this registry to replace a running one, and starts the plugins that are new or have
    /// changed.
    ///
    /// If one of those cannot load, they are all ended again, and `earlier` goes on as it was.
    pub async fn succeeding(mut self, earlier: &Self) -> Result<Arc<Self>, LoadError> {
        self.keep_unchanged_plugins(earlier);
        let successor = Arc::new(Self {
            persistent: earlier.persistent.clone(),
            ..self
        });
        let new_plugins: Vec<_> = successor.plugins_not_in(earlier).collect();
        // These end the new plugins if this function fails or is cancelled.
        let retire_guards: Vec<_> = new_plugins
            .iter()
            .map(|plugin| plugin.retired.clone().drop_guard())
            .collect();
        for plugin in &new_plugins {
            successor.supervise(plugin);
        }
        for plugin in new_plugins {
            // A plugin that was down already must not block other changes, such as a new token.
            if let Some(fault) = successor.load_fault(plugin).await
                && plugin.process.is_some()
                && !earlier.is_down(&plugin.profile, &plugin.name)
            {
                // Its supervisor has logged the traceback.
                let cause = fault.lines().next().unwrap_or_default();
                return Err(LoadError::new(&plugin.name, cause));
            }
        }
        for guard in retire_guards {
            guard.disarm();
        }
        Ok(successor)
    }

    /// Makes this the registry that gets messages from now on.
    ///
    /// The returned future ends the plugins that were not kept. Await it once `earlier` has no
    /// message left.
    pub fn take_over(self: &Arc<Self>, earlier: &Self) -> impl Future<Output = ()> + use<> {
        self.publish();
        for plugin in self.plugins_not_in(earlier) {
            if plugin.fingerprint.is_some() {
                self.restarted(plugin);
            }
        }
        let removed: Vec<_> = earlier.plugins_not_in(self).cloned().collect();
        async move {
            // All the permits of a backlog are free only when no event is left in it.
            let drained = removed
                .iter()
                .map(|plugin| plugin.backlog.acquire_many(MAX_WAITING_EVENTS as u32));
            let _ = timeout(DRAIN_TIMEOUT, join_all(drained)).await;
            for plugin in &removed {
                plugin.retired.cancel();
            }
        }
    }

    /// Replaces each plugin that has not changed with the one that is running already.
    fn keep_unchanged_plugins(&mut self, earlier: &Self) {
        for plugin in self.profiles.values_mut().flatten() {
            if plugin.fingerprint.is_none() {
                continue;
            }
            let unchanged = earlier
                .plugins(&plugin.profile)
                .iter()
                .find(|running| running.fingerprint == plugin.fingerprint);
            if let Some(running) = unchanged {
                *plugin = running.clone();
            }
        }
    }

    fn is_down(&self, profile: &str, name: &str) -> bool {
        self.plugins(profile)
            .iter()
            .any(|plugin| *plugin.name == *name && plugin.process_fault().is_some())
    }

    fn plugins_not_in<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = &'a Arc<LoadedPlugin>> {
        self.all_plugins()
            .filter(|own| !other.all_plugins().any(|theirs| Arc::ptr_eq(own, theirs)))
    }
}
