//! The hooks that only watch. They delay no turn, and each plugin sees a session's events in order.

use std::sync::Arc;

use lanegate_core::{
    MessageChange, MessageEvent, Session, SessionFinalize, SessionKey, SessionReset, Startup,
    TurnEnd, TurnStart,
};

use crate::hook::{Hook, Select};
use crate::observers::Place;
use crate::plugin::LoadedPlugin;
use crate::{HookContext, Registry};

impl Registry {
    /// Fires `on_session_start`.
    pub fn session_started(self: &Arc<Self>, hook_context: &HookContext, session: &Session) {
        let key = session.key();
        self.observe(hook_context, key, |hooks| &hooks.on_session_start, session);
    }

    /// Fires `on_turn_start`.
    pub fn turn_started(self: &Arc<Self>, hook_context: &HookContext, turn: &TurnStart) {
        let key = turn.message().session_key();
        self.observe(hook_context, key, |hooks| &hooks.on_turn_start, turn);
    }

    /// Fires `on_session_end`, which despite its name fires at the end of each turn.
    pub fn turn_ended(self: &Arc<Self>, hook_context: &HookContext, turn: &TurnEnd) {
        let key = turn.message().session_key();
        self.observe(hook_context, key, |hooks| &hooks.on_session_end, turn);
    }

    /// Fires `on_session_close`.
    pub fn session_closed(self: &Arc<Self>, hook_context: &HookContext, end: &SessionFinalize) {
        let key = end.session().key();
        self.observe(hook_context, key, |hooks| &hooks.on_session_close, end);
    }

    /// Fires `on_session_reset`.
    pub fn session_reset(self: &Arc<Self>, hook_context: &HookContext, reset: &SessionReset) {
        let key = reset.message().session_key();
        self.observe(hook_context, key, |hooks| &hooks.on_session_reset, reset);
    }

    /// Fires `on_message_change`.
    pub fn message_changed(self: &Arc<Self>, hook_context: &HookContext, change: &MessageChange) {
        let key = change.message().session_key();
        self.observe(hook_context, key, |hooks| &hooks.on_message_change, change);
    }

    /// Fires `on_unauthorized`.
    pub fn unauthorized(self: &Arc<Self>, hook_context: &HookContext, message: &MessageEvent) {
        let hook_context = &HookContext {
            is_stranger: true,
            ..hook_context.clone()
        };
        let key = message.session_key();
        self.observe(hook_context, key, |hooks| &hooks.on_unauthorized, message);
    }

    /// Fires `on_startup` in every profile.
    pub fn started(self: &Arc<Self>, startup: Startup) {
        let startup = self.persistent.startup.get_or_init(|| startup);
        for plugin in self.all_plugins() {
            let hook_context = HookContext::without_message(&plugin.profile);
            self.notify_started(plugin, &hook_context, startup);
        }
    }

    /// Fires `on_startup` for one plugin with a new process. Its tasks ended with the old process,
    /// so it needs this chance to resume its stored work.
    pub(crate) fn restarted(self: &Arc<Self>, plugin: &Arc<LoadedPlugin>) {
        if let Some(startup) = self.persistent.startup.get() {
            let hook_context = HookContext::without_message(&plugin.profile);
            self.notify_started(plugin, &hook_context, &startup.for_plugin_restart());
        }
    }

    /// Fires `on_startup` in one profile with a made-up event, to test its hooks.
    pub fn rehearse_startup(self: &Arc<Self>, hook_context: &HookContext, startup: &Startup) {
        for plugin in self.plugins(&hook_context.profile) {
            self.notify_started(plugin, hook_context, startup);
        }
    }

    fn notify_started(
        self: &Arc<Self>,
        plugin: &Arc<LoadedPlugin>,
        hook_context: &HookContext,
        startup: &Startup,
    ) {
        // A start belongs to no session, so it is queued under the profile's name.
        let key = SessionKey::new(&*plugin.profile);
        self.notify(
            plugin,
            hook_context,
            &key,
            |hooks| &hooks.on_startup,
            startup,
        );
    }

    /// Queues an event for every plugin of the profile.
    pub(crate) fn observe<E: Clone + Send + 'static>(
        self: &Arc<Self>,
        hook_context: &HookContext,
        key: &SessionKey,
        select: Select<E, ()>,
        event: &E,
    ) {
        for plugin in self.plugins(&hook_context.profile) {
            self.notify(plugin, hook_context, key, select, event);
        }
    }

    /// Queues an event for one plugin. If the plugin is still loading, the event waits for it.
    fn notify<E: Clone + Send + 'static>(
        self: &Arc<Self>,
        plugin: &Arc<LoadedPlugin>,
        hook_context: &HookContext,
        key: &SessionKey,
        select: Select<E, ()>,
        event: &E,
    ) {
        if plugin.hooks_known.is_cancelled() && Hook::of(plugin, hook_context, select).is_empty() {
            return;
        }
        let work = {
            let registry = self.clone();
            let plugin = plugin.clone();
            let hook_context = hook_context.clone();
            let event = event.clone();
            async move {
                plugin.hooks_known.cancelled().await;
                for hook in Hook::of(&plugin, &hook_context, select) {
                    let running = registry.run(&hook, &hook_context, event.clone(), plugin.timeout);
                    if let Ok(((), mut step)) = running.await {
                        step.end("done");
                    }
                }
            }
        };
        self.in_background(plugin, hook_context, key, work);
    }

    /// Does `work` after the plugin's earlier work for the session. If too much is waiting already,
    /// the work is dropped, and the log and the trace say so.
    pub(crate) fn in_background(
        self: &Arc<Self>,
        plugin: &LoadedPlugin,
        hook_context: &HookContext,
        key: &SessionKey,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let queue = (plugin.name.clone(), key.clone());
        let backlog = if hook_context.is_stranger {
            &plugin.strangers_backlog
        } else {
            &plugin.backlog
        };
        let Ok(permit) = backlog.clone().try_acquire_owned() else {
            return record_dropped_event(plugin, hook_context);
        };
        let Some(Place { previous, done }) = self.persistent.observers.join(queue.clone()) else {
            return record_dropped_event(plugin, hook_context);
        };
        let registry = self.clone();
        self.persistent.observers.spawn(async move {
            let _done = done.drop_guard();
            let _permit = permit;
            if let Some(previous) = previous {
                previous.cancelled().await;
            }
            work.await;
            registry.persistent.observers.leave(&queue);
        });
    }

    /// Waits until the observers have seen every event so far.
    pub async fn observers_idle(&self) {
        self.persistent.observers.idle().await;
    }
}

fn record_dropped_event(plugin: &LoadedPlugin, hook_context: &HookContext) {
    tracing::warn!(plugin = %plugin.name, "too far behind; an event was dropped");
    let mut step = hook_context.trace.open("observer", Some(&plugin.name));
    step.end_with("dropped", "too far behind");
}
