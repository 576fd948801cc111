//! From a hook's name to callbacks for the registry, for any hook that takes and gives JSON.

use std::sync::Arc;

use lanegate_core::registered::{Call, Callback, Registered};
use lanegate_core::{Change, CommandCall, Context, HookResult, MessageChange, Startup, TurnHook};
use serde_json::{Value, json};

use super::{Event, is_command_pattern, matching, payload, turn, verdict};

type Read<V> = fn(&Value) -> HookResult<V>;

pub(crate) struct Wiring {
    /// Takes an object with the `event` and its `payload`.
    pub(crate) call: Call<Value, Value>,
    /// The name of the profile's agent.
    pub(crate) model: String,
}

impl Wiring {
    /// Adds a callback for each event that a name or a `prefix:*` stands for.
    pub(crate) fn wire(&self, hooks: &mut Registered, pattern: &str) {
        matching(pattern).for_each(|event| self.wire_event(hooks, event));
        matching(pattern).for_each(|hook| self.wire_turn_hook(hooks, hook));
        if is_command_pattern(pattern) {
            let params = |call: &CommandCall| {
                Some(
                    json!({ "event": format!("command:{}", call.name()), "payload": payload::gateway_command(call) }),
                )
            };
            hooks
                .on_command
                .push(self.callback(pattern, params, verdict::command));
        }
    }

    fn wire_turn_hook(&self, hooks: &mut Registered, hook: TurnHook) {
        let payload = move |event: &_| turn::payload(hook, event);
        match hook {
            TurnHook::PreToolCall => {
                hooks
                    .tool_guards
                    .push(self.hook(hook, payload, verdict::tool))
            }
            TurnHook::PreLlmCall => {
                hooks
                    .turn_texts
                    .push(self.hook(hook, payload, verdict::context))
            }
            _ if hook.is_transform() => {
                hooks
                    .turn_texts
                    .push(self.hook(hook, payload, verdict::replacement))
            }
            _ => hooks.turn_observers.push(self.observer(hook, payload)),
        }
    }

    fn wire_event(&self, hooks: &mut Registered, event: Event) {
        let model = self.model.clone();
        match event {
            Event::Dispatch => hooks.pre_gateway_dispatch.push(self.hook(
                event,
                payload::message,
                verdict::dispatch,
            )),
            Event::Admission => hooks.post_gateway_admission.push(self.hook(
                event,
                payload::admission,
                verdict::admission,
            )),
            Event::Send => {
                hooks
                    .pre_gateway_send
                    .push(self.hook(event, payload::send, verdict::send))
            }
            Event::Finalize => hooks.on_session_finalize.push(self.hook(
                event,
                payload::finalize,
                verdict::message,
            )),
            Event::SessionStart => hooks
                .on_session_start
                .push(self.observer(event, move |it| payload::session_start(it, &model))),
            Event::TurnStart => hooks
                .on_turn_start
                .push(self.observer(event, move |it| payload::turn_start(it, &model))),
            Event::TurnEnd => hooks
                .on_session_end
                .push(self.observer(event, payload::turn_end)),
            Event::Close => hooks
                .on_session_close
                .push(self.observer(event, payload::finalize)),
            Event::Reset => hooks
                .on_session_reset
                .push(self.observer(event, payload::reset)),
            Event::Unauthorized => hooks
                .on_unauthorized
                .push(self.observer(event, payload::message)),
            Event::Button => {
                hooks
                    .on_button
                    .push(self.hook(event, payload::press, verdict::message))
            }
            Event::PlatformEvent => hooks
                .on_message_change
                .push(self.observer(event, payload::platform_event)),
            Event::ReactionAdded | Event::ReactionRemoved => {
                let params = move |changed: &MessageChange| match (changed.change(), event) {
                    (Change::ReactionAdded(emoji), Event::ReactionAdded)
                    | (Change::ReactionRemoved(emoji), Event::ReactionRemoved) => Some(
                        json!({ "event": event.name(), "payload": payload::gateway_reaction(changed, emoji) }),
                    ),
                    _ => None,
                };
                hooks
                    .on_message_change
                    .push(self.callback(event.name(), params, verdict::ignored));
            }
            Event::Startup => hooks
                .on_startup
                .push(self.observer(event, payload::startup)),
            Event::GatewaySessionStart => hooks
                .on_session_start
                .push(self.observer(event, payload::gateway_session)),
            Event::GatewaySessionEnd => hooks
                .on_session_close
                .push(self.observer(event, payload::gateway_session_end)),
            Event::GatewaySessionReset => hooks
                .on_session_reset
                .push(self.observer(event, payload::gateway_reset)),
            Event::GatewayAgentStart => hooks
                .on_turn_start
                .push(self.observer(event, payload::gateway_agent_start)),
            Event::GatewayAgentEnd => hooks
                .on_session_end
                .push(self.observer(event, payload::gateway_agent_end)),
            Event::GatewayStartup => {
                // Such handlers announce the start, which neither a console nor a restarted process should repeat.
                let params = move |startup: &Startup| {
                    let payload = json!({ "platforms": startup.platforms() });
                    let is_the_start = !startup.is_console() && !startup.is_plugin_restart();
                    is_the_start.then(|| json!({ "event": event.name(), "payload": payload }))
                };
                hooks
                    .on_startup
                    .push(self.callback(event.name(), params, verdict::ignored));
            }
        }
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
        self.callback(
            name,
            move |it: &E| Some(json!({ "event": name, "payload": payload(it) })),
            read,
        )
    }

    /// With no `params` there is no call, and the result is null.
    pub(crate) fn callback<E, V: 'static>(
        &self,
        name: &str,
        params: impl Fn(&E) -> Option<Value> + Send + Sync + 'static,
        read: Read<V>,
    ) -> Callback<E, V> {
        let call = self.call.clone();
        let call = Arc::new(move |event: E, context: Context| {
            let result = params(&event).map(|params| call(params, context));
            Box::pin(async move {
                let Some(result) = result else {
                    return read(&Value::Null);
                };
                read(&result.await?)
            }) as _
        });
        Callback {
            name: name.into(),
            call,
        }
    }
}
