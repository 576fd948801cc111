//! From the names that a process offers to callbacks for the registry.

use std::sync::Arc;

use lanegate_core::internal::{self, PluginCommand, PluginTool, Registered, ToolSpec, TurnHook};
use lanegate_core::{CommandCall, Context, SendEvent, SendKind};
use serde_json::{Value, json};

use super::link::{Offer, Target};
use super::{Format, Link};
use crate::hermes::{Event, Wiring, payload, state_of, turn, verdict};
use crate::run::is_guard;
use crate::{HookState, Listed};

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
        // An injected message meets no dispatch hook.
        guards.extend(might_guard_sends.then(|| TurnHook::PreToolCall.name().to_owned()));
        let mut hooks = wire(guards);
        if might_guard_sends {
            // An error holds only the gateway's own words, and tells the chat why it gets no answer.
            let name = Event::Send.name();
            let params = move |send: &SendEvent| {
                (send.kind() != SendKind::Error)
                    .then(|| json!({ "event": name, "payload": payload::send(send) }))
            };
            let target = Target::Hook { name: name.to_owned(), nth: 0 };
            hooks.pre_gateway_send.push(self.wiring(target).callback(name, params, verdict::send));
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
            self.wiring(Target::Hook { name: pattern.clone(), nth }).wire(&mut hooks, pattern);
        }
        for command in &offer.commands {
            let name = command.name.clone();
            let params =
                move |call: &CommandCall| Some(json!({ "name": name, "payload": payload::command(call) }));
            hooks.commands.push(PluginCommand {
                name: command.name.clone(),
                description: command.description.clone(),
                admin_only: command.admin_only,
                handler: self.wiring(Target::Command).callback("command", params, verdict::message),
            });
        }
        for tool in &offer.tools {
            let spec = ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone());
            let spec = ToolSpec { needs_approval: tool.needs_approval, is_read_only: tool.read_only, ..spec };
            let name = tool.name.clone();
            let params = move |call: &_| {
                Some(json!({ "name": name, "payload": turn::payload(TurnHook::PreToolCall, call) }))
            };
            hooks.tools.push(PluginTool {
                spec,
                handler: self.wiring(Target::Tool).callback("tool", params, verdict::tool_text),
            });
        }
        hooks
    }

    fn wiring(self: &Arc<Self>, target: Target) -> Wiring {
        let link = self.clone();
        let call = Arc::new(move |mut params: Value, context: Context| {
            let (link, target) = (link.clone(), target.clone());
            params["context"] = super::methods::token(internal::caller(&context));
            Box::pin(async move { link.call(&target, params).await }) as _
        });
        Wiring { call, model: self.external.model.clone() }
    }
}
