//! The hooks that only watch. They delay no turn, and each plugin sees a session's events in order.

use std::sync::Arc;

use lanegate_core::{
    MessageChange, MessageEvent, Session, SessionFinalize, SessionKey, SessionReset, Startup,
    TurnEnd, TurnStart,
};

use crate::hook::{Hook, Select};
use crate::plugin::Loaded;
use crate::{Occasion, Registry};

impl Registry {
    pub fn session_started(self: &Arc<Self>, occasion: &Occasion, session: &Session) {
        self.observe(
            occasion,
            session.key(),
            |hooks| &hooks.on_session_start,
            session,
        );
    }

    pub fn turn_started(self: &Arc<Self>, occasion: &Occasion, turn: &TurnStart) {
        self.observe(
            occasion,
            turn.message().session_key(),
            |hooks| &hooks.on_turn_start,
            turn,
        );
    }

    pub fn turn_ended(self: &Arc<Self>, occasion: &Occasion, turn: &TurnEnd) {
        self.observe(
            occasion,
            turn.message().session_key(),
            |hooks| &hooks.on_session_end,
            turn,
        );
    }

    pub fn session_closed(self: &Arc<Self>, occasion: &Occasion, end: &SessionFinalize) {
        self.observe(
            occasion,
            end.session().key(),
            |hooks| &hooks.on_session_close,
            end,
        );
    }

    pub fn session_reset(self: &Arc<Self>, occasion: &Occasion, reset: &SessionReset) {
        self.observe(
            occasion,
            reset.message().session_key(),
            |hooks| &hooks.on_session_reset,
            reset,
        );
    }

    pub fn message_changed(self: &Arc<Self>, occasion: &Occasion, change: &MessageChange) {
        self.observe(
            occasion,
            change.message().session_key(),
            |hooks| &hooks.on_message_change,
            change,
        );
    }

    pub fn unauthorized(self: &Arc<Self>, occasion: &Occasion, message: &MessageEvent) {
        let occasion = &Occasion {
            is_stranger: true,
            ..occasion.clone()
        };
        self.observe(
            occasion,
            message.session_key(),
            |hooks| &hooks.on_unauthorized,
            message,
        );
    }

    pub fn started(self: &Arc<Self>, startup: Startup) {
        let startup = self.lasting.startup.get_or_init(|| startup);
        self.all_plugins().for_each(|plugin| {
            self.tell_started(plugin, &Occasion::without_message(&plugin.profile), startup)
        });
    }

    /// A plugin's timers died with its last process, so it gets the chance to take up stored work again.
    pub(crate) fn restarted(self: &Arc<Self>, plugin: &Arc<Loaded>) {
        if let Some(startup) = self.lasting.startup.get() {
            self.tell_started(
                plugin,
                &Occasion::without_message(&plugin.profile),
                &startup.for_plugin_restart(),
            );
        }
    }

    /// Fires `on_startup` in one profile, for a start that is made up.
    pub fn rehearse_startup(self: &Arc<Self>, occasion: &Occasion, startup: &Startup) {
        for plugin in self.plugins(&occasion.profile) {
            self.tell_started(plugin, occasion, startup);
        }
    }

    fn tell_started(
        self: &Arc<Self>,
        plugin: &Arc<Loaded>,
        occasion: &Occasion,
        startup: &Startup,
    ) {
        self.tell(
            plugin,
            occasion,
            &SessionKey::new(&*plugin.profile),
            |hooks| &hooks.on_startup,
            startup,
        );
    }

    pub(crate) fn observe<E: Clone + Send + 'static>(
        self: &Arc<Self>,
        occasion: &Occasion,
        key: &SessionKey,
        select: Select<E, ()>,
        event: &E,
    ) {
        self.plugins(&occasion.profile)
            .iter()
            .for_each(|plugin| self.tell(plugin, occasion, key, select, event));
    }

    fn tell<E: Clone + Send + 'static>(
        self: &Arc<Self>,
        plugin: &Arc<Loaded>,
        occasion: &Occasion,
        key: &SessionKey,
        select: Select<E, ()>,
        event: &E,
    ) {
        if plugin.known.is_cancelled() && Hook::of(plugin, occasion, select).is_empty() {
            return;
        }
        let (registry, of, during, event) = (
            self.clone(),
            plugin.clone(),
            occasion.clone(),
            event.clone(),
        );
        self.in_background(plugin, occasion, key, async move {
            of.known.cancelled().await;
            for hook in Hook::of(&of, &during, select) {
                if let Ok(((), mut step)) = registry
                    .run(&hook, &during, event.clone(), of.timeout)
                    .await
                {
                    step.end("done");
                }
            }
        });
    }

    /// Does `work` after the plugin's earlier work for that session.
    pub(crate) fn in_background(
        self: &Arc<Self>,
        plugin: &Loaded,
        occasion: &Occasion,
        key: &SessionKey,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let chain = (plugin.name.clone(), key.clone());
        let backlog = if occasion.is_stranger {
            &plugin.strangers_backlog
        } else {
            &plugin.backlog
        };
        let permit = backlog.clone().try_acquire_owned().ok();
        let Some((earlier, done)) = permit
            .as_ref()
            .and_then(|_| self.lasting.observers.join(chain.clone()))
        else {
            tracing::warn!(plugin = %plugin.name, "too far behind; an event was dropped");
            return occasion
                .trace
                .open("observer", Some(&plugin.name))
                .end_with("dropped", "too far behind");
        };
        let registry = self.clone();
        self.lasting.observers.spawn(async move {
            let _held = (permit, done.drop_guard());
            if let Some(earlier) = earlier {
                earlier.cancelled().await;
            }
            work.await;
            registry.lasting.observers.leave(&chain);
        });
    }

    /// Waits until the observers have seen every event so far.
    pub async fn observers_idle(&self) {
        self.lasting.observers.idle().await;
    }
}
