//! From the names that a process offers to callbacks for the registry.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanegate_core::registered::{PluginCommand, PluginTool, Registered};
use lanegate_core::{CommandCall, Context, ToolSpec, TurnHook};
use serde_json::{Value, json};

use super::link::{Offer, Target};
use super::{Format, Link};
use crate::hermes::{Event, Wiring, payload, state_of, turn, verdict};
use crate::run::is_guard;
use crate::{HookState, Listed};

impl Link {
    /// Its hooks until it has loaded, and whether they are certain. A plugin that never loads fails in them, so that
    /// `why` names it.
    pub(crate) fn assumed_hooks(self: &Arc<Self>) -> (Registered, bool) {
        let wire = |hooks| {
            self.wire(&Offer {
                hooks,
                ..Offer::default()
            })
        };
        let declared = match &self.external.format {
            Format::GatewayHook { events } => return (wire(events.clone()), true),
            Format::Plugin { declared } => declared,
        };
        let mut guards: Vec<_> = declared
            .iter()
            .filter(|name| is_guard(name))
            .cloned()
            .collect();
        // A manifest can be out of date, so messages meet the plugin whatever it says.
        if !guards.iter().any(|name| name != Event::Send.name()) {
            guards.push(Event::Dispatch.name().to_owned());
        }
        (wire(guards), false)
    }

    /// Whether the gateway may run without it, as far as is known.
    pub(crate) fn is_dispensable(&self, fail_closed: bool) -> bool {
        let only_observes = |name: &String| {
            !is_guard(name)
                && !name.starts_with("command:")
                && !matches!(state_of(name), HookState::Faulty(_))
        };
        match &self.external.format {
            Format::GatewayHook { .. } => true,
            Format::Plugin { .. } if fail_closed || self.has_lost_guard.load(Ordering::Relaxed) => {
                false
            }
            Format::Plugin { declared } => {
                !declared.is_empty() && declared.iter().all(only_observes)
            }
        }
    }

    /// Its hooks, subcommands and unsupported calls, as it last offered them.
    pub(crate) fn listed(&self) -> Vec<Listed> {
        let offer = self.offer.lock();
        let hooks = offer.hooks.iter().map(|name| Listed {
            name: name.clone(),
            state: state_of(name),
        });
        let subcommands = offer.cli_commands.iter().map(|it| Listed {
            name: format!("lanegate {}", it.name),
            state: HookState::Active,
        });
        let unsupported = |call: &String| Listed {
            name: call.clone(),
            state: HookState::Inactive("unsupported in Lanegate".to_owned()),
        };
        hooks
            .chain(subcommands)
            .chain(offer.inactive.iter().map(unsupported))
            .collect()
    }

    pub(super) fn wire(self: &Arc<Self>, offer: &Offer) -> Registered {
        let mut hooks = Registered::default();
        for (position, pattern) in offer.hooks.iter().enumerate() {
            let nth = offer
                .hooks
                .iter()
                .take(position)
                .filter(|earlier| *earlier == pattern)
                .count();
            self.wiring(Target::Hook {
                name: pattern.clone(),
                nth,
            })
            .wire(&mut hooks, pattern);
        }
        for command in &offer.commands {
            let name = command.name.clone();
            let params = move |call: &CommandCall| {
                Some(json!({ "name": name, "payload": payload::command(call) }))
            };
            hooks.commands.push(PluginCommand {
                name: command.name.clone(),
                description: command.description.clone(),
                admin_only: command.admin_only,
                handler: self
                    .wiring(Target::Command)
                    .callback("command", params, verdict::message),
            });
        }
        for tool in &offer.tools {
            let spec = ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone());
            let spec = ToolSpec {
                needs_approval: tool.needs_approval,
                is_read_only: tool.read_only,
                ..spec
            };
            let name = tool.name.clone();
            let params = move |call: &_| {
                Some(json!({ "name": name, "payload": turn::payload(TurnHook::PreToolCall, call) }))
            };
            hooks.tools.push(PluginTool {
                spec,
                handler: self
                    .wiring(Target::Tool)
                    .callback("tool", params, verdict::tool_text),
            });
        }
        hooks
    }

    fn wiring(self: &Arc<Self>, target: Target) -> Wiring {
        let link = self.clone();
        let call = Arc::new(move |mut params: Value, context: Context| {
            let (link, target) = (link.clone(), target.clone());
            params["context"] = super::methods::token(context.caller());
            Box::pin(async move { link.call(&target, params).await }) as _
        });
        Wiring {
            call,
            model: self.external.model.clone(),
        }
    }
}
