//! From the names that a process offers to callbacks for the registry.

use std::sync::Arc;

use lanegate_core::registered::{PluginCommand, PluginTool, Registered};
use lanegate_core::{CommandCall, Context, ToolSpec, TurnHook};
use serde_json::{Value, json};

use super::link::{Link, Offer, Target};
use crate::hermes::{Wiring, payload, turn, verdict};

impl Link {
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
