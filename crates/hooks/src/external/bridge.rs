//! From the names that a process offers to callbacks for the registry.

use std::sync::Arc;

use lanegate_core::internal::{self, Callback, PluginCommand, Registered};
use lanegate_core::{Change, CommandCall, Context, HookResult, MessageChange, SendEvent, SendKind, Startup};
use serde_json::{Value, json};

use super::link::{Offer, Target};
use super::{Format, Link};
use crate::hermes::{self, Event, payload, verdict};
use crate::run::is_guard;
use crate::{HookState, Listed};

type Read<V> = fn(&Value) -> HookResult<V>;

impl Link {
    /// Its hooks until it has loaded, and whether they are certain. A plugin that never loads fails in them, so that
    /// `why` names it and, if it is fail-closed, what it guards is denied.
    pub(crate) fn assumed_hooks(self: &Arc<Self>, fail_closed: bool) -> (Registered, bool) {
        let wire = |hooks| self.wire(&Offer { hooks, ..Offer::default() });
        let declared = match &self.external.format {
            Format::GatewayHook { events } => return (wire(events.clone()), true),
            Format::Plugin { declared } => declared,
        };
        let mut guards: Vec<_> = declared.iter().filter(|name| is_guard(name)).cloned().collect();
        let might_guard_sends = fail_closed && guards.is_empty();
        // A manifest can be out of date, so messages meet the plugin whatever it says.
        if !guards.iter().any(|name| name != Event::Send.name()) {
            guards.push(Event::Dispatch.name().to_owned());
        }
        let mut hooks = wire(guards);
        if might_guard_sends {
            // An error holds only the gateway's own words, and tells the chat why it gets no answer.
            let name = Event::Send.name();
            let params = move |send: &SendEvent| {
                (send.kind() != SendKind::Error)
                    .then(|| json!({ "event": name, "payload": payload::send(send) }))
            };
            let target = Target::Hook { name: name.to_owned(), nth: 0 };
            hooks.pre_gateway_send.push(self.callback(name, target, params, verdict::send));
        }
        (hooks, false)
    }

    /// Its hooks, subcommands and unsupported calls, as it last offered them.
    pub(crate) fn listed(&self) -> Vec<Listed> {
        let offer = self.offer.lock();
        let hooks = offer.hooks.iter().map(|name| Listed { name: name.clone(), state: state_of(name) });
        let subcommands = offer
            .cli_commands
            .iter()
            .map(|it| Listed { name: format!("lanegate {}", it.name), state: HookState::Active });
        let unsupported = |call: &String| Listed {
            name: call.clone(),
            state: HookState::Inactive("unsupported in Lanegate".to_owned()),
        };
        hooks.chain(subcommands).chain(offer.inactive.iter().map(unsupported)).collect()
    }

    pub(super) fn wire(self: &Arc<Self>, offer: &Offer) -> Registered {
        let mut hooks = Registered::default();
        for (position, pattern) in offer.hooks.iter().enumerate() {
            let nth = offer.hooks.iter().take(position).filter(|earlier| *earlier == pattern).count();
            let target = Target::Hook { name: pattern.clone(), nth };
            Event::matching(pattern)
                .into_iter()
                .for_each(|event| self.wire_event(&mut hooks, target.clone(), event));
            if is_command_pattern(pattern) {
                let params = move |call: &CommandCall| {
                    Some(
                        json!({ "event": format!("command:{}", call.name()), "payload": payload::gateway_command(call) }),
                    )
                };
                hooks.on_command.push(self.callback(pattern, target, params, verdict::command));
            }
        }
        for command in &offer.commands {
            let name = command.name.clone();
            let params =
                move |call: &CommandCall| Some(json!({ "name": name, "payload": payload::command(call) }));
            hooks.commands.push(PluginCommand {
                name: command.name.clone(),
                description: command.description.clone(),
                admin_only: command.admin_only,
                handler: self.callback("command", Target::Command, params, verdict::message),
            });
        }
        hooks
    }

    fn wire_event(self: &Arc<Self>, hooks: &mut Registered, target: Target, event: Event) {
        let (at, model) = ((target, event), self.external.model.clone());
        match event {
            Event::Dispatch => {
                hooks.pre_gateway_dispatch.push(self.hook(at, payload::message, verdict::dispatch))
            }
            Event::Admission => {
                hooks.post_gateway_admission.push(self.hook(at, payload::admission, verdict::admission))
            }
            Event::Send => hooks.pre_gateway_send.push(self.hook(at, payload::send, verdict::send)),
            Event::Finalize => {
                hooks.on_session_finalize.push(self.hook(at, payload::finalize, verdict::message))
            }
            Event::SessionStart => {
                hooks.on_session_start.push(self.observer(at, move |it| payload::session_start(it, &model)))
            }
            Event::TurnStart => {
                hooks.on_turn_start.push(self.observer(at, move |it| payload::turn_start(it, &model)))
            }
            Event::TurnEnd => hooks.on_session_end.push(self.observer(at, payload::turn_end)),
            Event::Close => hooks.on_session_close.push(self.observer(at, payload::finalize)),
            Event::Reset => hooks.on_session_reset.push(self.observer(at, payload::reset)),
            Event::Unauthorized => hooks.on_unauthorized.push(self.observer(at, payload::message)),
            Event::Button => hooks.on_button.push(self.hook(at, payload::press, verdict::message)),
            Event::PlatformEvent => hooks.on_message_change.push(self.observer(at, payload::platform_event)),
            Event::ReactionAdded | Event::ReactionRemoved => {
                let params = move |changed: &MessageChange| match (changed.change(), event) {
                    (Change::ReactionAdded(emoji), Event::ReactionAdded)
                    | (Change::ReactionRemoved(emoji), Event::ReactionRemoved) => Some(
                        json!({ "event": event.name(), "payload": payload::gateway_reaction(changed, emoji) }),
                    ),
                    _ => None,
                };
                hooks.on_message_change.push(self.callback(event.name(), at.0, params, verdict::ignored));
            }
            Event::Startup => hooks.on_startup.push(self.observer(at, payload::startup)),
            Event::GatewaySessionStart => {
                hooks.on_session_start.push(self.observer(at, payload::gateway_session))
            }
            Event::GatewaySessionEnd => {
                hooks.on_session_close.push(self.observer(at, payload::gateway_session_end))
            }
            Event::GatewaySessionReset => {
                hooks.on_session_reset.push(self.observer(at, payload::gateway_reset))
            }
            Event::GatewayAgentStart => {
                hooks.on_turn_start.push(self.observer(at, payload::gateway_agent_start))
            }
            Event::GatewayAgentEnd => {
                hooks.on_session_end.push(self.observer(at, payload::gateway_agent_end))
            }
            Event::GatewayStartup => {
                // Such handlers announce the start, which neither a console nor a restarted process should repeat.
                let params = move |startup: &Startup| {
                    let payload = json!({ "platforms": startup.platforms() });
                    let is_the_start = !startup.is_console() && !startup.is_plugin_restart();
                    is_the_start.then(|| json!({ "event": event.name(), "payload": payload }))
                };
                hooks.on_startup.push(self.callback(event.name(), at.0, params, verdict::ignored));
            }
        }
    }

    fn observer<E>(
        self: &Arc<Self>,
        at: (Target, Event),
        payload: impl Fn(&E) -> Value + Send + Sync + 'static,
    ) -> Callback<E, ()> {
        self.hook(at, payload, verdict::ignored)
    }

    fn hook<E, V: 'static>(
        self: &Arc<Self>,
        (target, event): (Target, Event),
        payload: impl Fn(&E) -> Value + Send + Sync + 'static,
        read: Read<V>,
    ) -> Callback<E, V> {
        let params = move |it: &E| Some(json!({ "event": event.name(), "payload": payload(it) }));
        self.callback(event.name(), target, params, read)
    }

    /// With no `params` there is no call, and the result is null.
    fn callback<E, V: 'static>(
        self: &Arc<Self>,
        name: &str,
        target: Target,
        params: impl Fn(&E) -> Option<Value> + Send + Sync + 'static,
        read: Read<V>,
    ) -> Callback<E, V> {
        let link = self.clone();
        let call = Arc::new(move |event: E, context: Context| {
            let (link, target, params) = (link.clone(), target.clone(), params(&event));
            Box::pin(async move {
                let Some(mut params) = params else { return read(&Value::Null) };
                params["context"] = super::methods::token(internal::caller(&context));
                read(&link.call(&target, params).await?)
            }) as _
        });
        Callback { name: name.into(), call }
    }
}

pub(super) fn state_of(name: &str) -> HookState {
    if is_command_pattern(name) || !Event::matching(name).is_empty() {
        HookState::Active
    } else {
        hermes::state_of_other(name)
    }
}

fn is_command_pattern(name: &str) -> bool {
    name.strip_prefix("command:").is_some_and(|command| !command.is_empty())
}
