//! Passing from one registry to the next. A plugin that has not changed keeps its process and its memory.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::plugin::{Loaded, MAX_WAITING_EVENTS};
use crate::{LoadError, Registry};

/// For a plugin that is going away to see its last events.
const LAST_EVENTS: Duration = Duration::from_secs(30);

impl Registry {
    /// Makes this the heir of a running registry, and starts the plugins that are new or have changed. If one of those
    /// cannot load, they are all ended again, and `earlier` goes on as it was.
    pub async fn succeeding(mut self, earlier: &Self) -> Result<Arc<Self>, LoadError> {
        for plugin in self
            .profiles
            .values_mut()
            .flatten()
            .filter(|plugin| plugin.mark.is_some())
        {
            let same = earlier
                .plugins(&plugin.profile)
                .iter()
                .find(|old| old.mark == plugin.mark);
            *plugin = same.unwrap_or(plugin).clone();
        }
        let heir = Arc::new(Self {
            lasting: earlier.lasting.clone(),
            ..self
        });
        let fresh = Vec::from_iter(heir.plugins_not_in(earlier));
        let unless_all_load = Vec::from_iter(
            fresh
                .iter()
                .map(|plugin| plugin.retired.clone().drop_guard()),
        );
        fresh.iter().for_each(|plugin| heir.supervise(plugin));
        // One that is down already must not stand in the way of, say, a new token.
        let was_down = |plugin: &Loaded| {
            let is_down = |old: &Arc<Loaded>| {
                old.process
                    .as_ref()
                    .is_some_and(|process| process.fault().is_some())
            };
            earlier
                .plugins(&plugin.profile)
                .iter()
                .any(|old| old.name == plugin.name && is_down(old))
        };
        for plugin in fresh {
            if let Some(cause) = heir
                .load_fault(plugin)
                .await
                .filter(|_| plugin.process.is_some() && !was_down(plugin))
            {
                // Its supervisor has logged the traceback.
                let cause = cause.lines().next().unwrap_or_default().to_owned();
                return Err(LoadError {
                    plugin: plugin.name.to_string(),
                    cause,
                });
            }
        }
        unless_all_load
            .into_iter()
            .for_each(|guard| drop(guard.disarm()));
        Ok(heir)
    }

    /// Messages come to this registry from now on. Gives the work of ending the plugins that it has not kept, to be
    /// begun once `earlier` has no message left.
    pub fn take_over(self: &Arc<Self>, earlier: &Self) -> impl Future<Output = ()> + use<> {
        self.publish();
        self.plugins_not_in(earlier)
            .filter(|it| it.mark.is_some())
            .for_each(|plugin| self.restarted(plugin));
        let gone = Vec::from_iter(earlier.plugins_not_in(self).cloned());
        async move {
            let caught_up = gone
                .iter()
                .map(|plugin| plugin.backlog.acquire_many(MAX_WAITING_EVENTS as u32));
            drop(timeout(LAST_EVENTS, join_all(caught_up)).await);
            gone.iter().for_each(|plugin| plugin.retired.cancel());
        }
    }

    fn plugins_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Arc<Loaded>> {
        self.all_plugins()
            .filter(|own| !other.all_plugins().any(|theirs| Arc::ptr_eq(own, theirs)))
    }
}
