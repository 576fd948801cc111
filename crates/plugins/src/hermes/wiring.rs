//! Makes the registry's typed callbacks for a hook that takes and returns JSON, from the hook's
//! name.

use std::sync::Arc;

use lanegate_core::registered::{Call, Callback, Registered};
use lanegate_core::{
    Change, CommandCall, CommandVerdict, Context, HookResult, MessageChange, Outcome, Startup,
    TurnEnd, TurnHook,
};
use serde_json::{Value, json};

use super::{Event, is_command_pattern, matching, payload, turn, verdict};

/// Reads a verdict from what a hook returned.
type Read<V> = fn(&Value) -> HookResult<V>;

pub(crate) struct Wiring {
    /// Calls the hook with an object that has the `event` and its `payload`.
    pub(crate) call: Call<Value, Value>,
    /// The name of the profile's agent.
    pub(crate) model: String,
}

impl Wiring {
    /// Adds a callback for each event that a name or a `prefix:*` stands for.
    pub(crate) fn wire(&self, hooks: &mut Registered, pattern: &str) {
        for event in matching::<Event>(pattern) {
            self.wire_event(hooks, event);
        }
        for hook in matching::<TurnHook>(pattern) {
            self.wire_turn_hook(hooks, hook);
        }
        if is_command_pattern(pattern) {
            let params = |call: &CommandCall| {
                let event = format!("command:{}", call.name());
                Some(json!({ "event": event, "payload": payload::gateway_command(call) }))
            };
            let callback = self.callback(pattern, params, verdict::command);
            hooks.on_command.push(callback);
        }
    }

    fn wire_turn_hook(&self, hooks: &mut Registered, hook: TurnHook) {
        let payload = move |event: &_| turn::payload(hook, event);
        match hook {
            TurnHook::ToolRequest => {
                let callback = self.hook(hook, payload, verdict::tool_request);
                hooks.tool_guards.push(callback);
            }
            TurnHook::PreToolCall => {
                let callback = self.hook(hook, payload, verdict::tool);
                hooks.tool_guards.push(callback);
            }
            TurnHook::PreLlmCall | TurnHook::OnSystemPrompt => {
                let callback = self.hook(hook, payload, verdict::context);
                hooks.turn_texts.push(callback);
            }
            _ if hook.is_transform() => {
                let callback = self.hook(hook, payload, verdict::replacement);
                hooks.turn_texts.push(callback);
            }
            _ => {
                let callback = self.observer(hook, payload);
                hooks.turn_observers.push(callback);
            }
        }
    }

    fn wire_event(&self, hooks: &mut Registered, event: Event) {
        let model = self.model.clone();
        match event {
            Event::Dispatch => {
                let callback = self.hook(event, payload::message, verdict::dispatch);
                hooks.pre_gateway_dispatch.push(callback);
            }
            Event::Admission => {
                let callback = self.hook(event, payload::admission, verdict::admission);
                hooks.post_gateway_admission.push(callback);
            }
            Event::Send => {
                let callback = self.hook(event, payload::send, verdict::send);
                hooks.pre_gateway_send.push(callback);
            }
            Event::Finalize => {
                let callback = self.hook(event, payload::finalize, verdict::message);
                hooks.on_session_finalize.push(callback);
            }
            Event::SessionStart => {
                let callback = self.observer(event, move |session| {
                    payload::session_start(session, &model)
                });
                hooks.on_session_start.push(callback);
            }
            Event::TurnStart => {
                let callback =
                    self.observer(event, move |start| payload::turn_start(start, &model));
                hooks.on_turn_start.push(callback);
            }
            Event::TurnEnd => {
                let callback = self.observer(event, payload::turn_end);
                hooks.on_session_end.push(callback);
            }
            Event::Close => {
                let callback = self.observer(event, payload::finalize);
                hooks.on_session_close.push(callback);
            }
            Event::Reset => {
                let callback = self.observer(event, payload::reset);
                hooks.on_session_reset.push(callback);
            }
            Event::Unauthorized => {
                let callback = self.observer(event, payload::message);
                hooks.on_unauthorized.push(callback);
            }
            Event::Button => {
                let callback = self.hook(event, payload::press, verdict::message);
                hooks.on_button.push(callback);
            }
            Event::PlatformEvent => {
                let callback = self.observer(event, payload::platform_event);
                hooks.on_message_change.push(callback);
            }
            Event::ReactionAdded | Event::ReactionRemoved => {
                hooks.on_message_change.push(self.reaction_observer(event));
            }
            Event::Startup => {
                let callback = self.observer(event, payload::startup);
                hooks.on_startup.push(callback);
            }
            Event::Timer => {
                let callback = self.observer(event, payload::timer);
                hooks.on_timer.push(callback);
            }
            Event::UserErase => {
                let callback = self.observer(event, payload::user_erase);
                hooks.on_user_erase.push(callback);
            }
            Event::PreCommand => {
                let callback =
                    self.hook(event, payload::pre_command, |_| Ok(CommandVerdict::Allow));
                hooks.on_command.push(callback);
            }
            Event::LoopStopped => hooks.on_session_end.push(self.stop_observer()),
            Event::GatewaySessionStart => {
                let callback = self.observer(event, payload::gateway_session);
                hooks.on_session_start.push(callback);
            }
            Event::GatewaySessionEnd => {
                let callback = self.observer(event, payload::gateway_session_end);
                hooks.on_session_close.push(callback);
            }
            Event::GatewaySessionReset => {
                let callback = self.observer(event, payload::gateway_reset);
                hooks.on_session_reset.push(callback);
            }
            Event::GatewayAgentStart => {
                let callback = self.observer(event, payload::gateway_agent_start);
                hooks.on_turn_start.push(callback);
            }
            Event::GatewayAgentEnd => {
                let callback = self.observer(event, payload::gateway_agent_end);
                hooks.on_session_end.push(callback);
            }
            Event::GatewayStartup => hooks.on_startup.push(self.gateway_startup_observer()),
        }
    }

    /// The callback for `reaction:added` or `reaction:removed`, which ignores other changes.
    fn reaction_observer(&self, event: Event) -> Callback<MessageChange, ()> {
        let params = move |changed: &MessageChange| {
            let emoji = match (event, changed.change()) {
                (Event::ReactionAdded, Change::ReactionAdded(emoji)) => emoji,
                (Event::ReactionRemoved, Change::ReactionRemoved(emoji)) => emoji,
                _ => return None,
            };
            let payload = payload::gateway_reaction(changed, emoji);
            Some(json!({ "event": event.name(), "payload": payload }))
        };
        self.callback(event.name(), params, verdict::ignored)
    }

    /// The callback for `agent_loop_stopped`, which ignores the turns that came to their own end.
    fn stop_observer(&self) -> Callback<TurnEnd, ()> {
        let name = Event::LoopStopped.name();
        let params = move |end: &TurnEnd| {
            let is_stopped = matches!(end.outcome(), Outcome::Cancelled | Outcome::Interrupted);
            is_stopped.then(|| json!({ "event": name, "payload": payload::loop_stopped(end) }))
        };
        self.callback(name, params, verdict::ignored)
    }

    /// The callback for `gateway:startup`. Such handlers usually announce the start, so they do not
    /// run for a console or for a restarted plugin.
    fn gateway_startup_observer(&self) -> Callback<Startup, ()> {
        let name = Event::GatewayStartup.name();
        let params = move |startup: &Startup| {
            if startup.is_console() || startup.is_plugin_restart() {
                return None;
            }
            Some(json!({ "event": name, "payload": { "platforms": startup.platforms() } }))
        };
        self.callback(name, params, verdict::ignored)
    }

    fn observer<E>(
        &self,
        event: impl Into<&'static str>,
        payload: impl Fn(&E) -> Value + Send + Sync + 'static,
    ) -> Callback<E, ()> {
        self.hook(event, payload, verdict::ignored)
    }

    fn hook<E, V: 'static>(
        &self,
        event: impl Into<&'static str>,
        payload: impl Fn(&E) -> Value + Send + Sync + 'static,
        read: Read<V>,
    ) -> Callback<E, V> {
        let name = event.into();
        let params = move |event: &E| Some(json!({ "event": name, "payload": payload(event) }));
        self.callback(name, params, read)
    }

    /// A callback that calls the hook with `params`, and reads its result. If `params` returns
    /// `None`, the hook is not called, and the result is null.
    pub(crate) fn callback<E, V: 'static>(
        &self,
        name: &str,
        params: impl Fn(&E) -> Option<Value> + Send + Sync + 'static,
        read: Read<V>,
    ) -> Callback<E, V> {
        let call = self.call.clone();
        Callback {
            name: name.into(),
            call: Arc::new(move |event: E, context: Context| {
                let running = params(&event).map(|params| call(params, context));
                Box::pin(async move {
                    match running {
                        Some(running) => read(&running.await?),
                        None => read(&Value::Null),
                    }
                })
            }),
        }
    }
}
