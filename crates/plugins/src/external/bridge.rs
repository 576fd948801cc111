//! Turns the hooks, commands and tools that a process offers into callbacks for the registry.

use std::sync::Arc;

use lanegate_core::registered::{PluginCommand, PluginTool, Registered};
use lanegate_core::{CommandCall, Context, Detail, ToolSpec, TurnEvent, TurnHook};
use serde_json::{Value, json};

use super::link::{Link, Offer, OfferedCommand, OfferedTool, Target};
use super::methods::token;
use crate::hermes::{Wiring, payload, turn, verdict};

impl Link {
    pub(super) fn wire(self: &Arc<Self>, offer: &Offer) -> Registered {
        let mut hooks = Registered::default();
        for (position, pattern) in offer.hooks.iter().enumerate() {
            let earlier = offer.hooks.iter().take(position);
            let target = Target::Hook {
                name: pattern.clone(),
                nth: earlier.filter(|name| *name == pattern).count(),
            };
            self.wiring(target).wire(&mut hooks, pattern);
        }
        for command in &offer.commands {
            hooks.commands.push(self.wire_command(command));
        }
        for tool in offer.tools.iter().filter(|tool| tool.unavailable.is_none()) {
            hooks.tools.push(self.wire_tool(tool));
        }
        hooks.skills.clone_from(&offer.skills);
        hooks
    }

    fn wire_command(self: &Arc<Self>, command: &OfferedCommand) -> PluginCommand {
        let name = command.name.clone();
        let params = move |call: &CommandCall| {
            Some(json!({ "name": name, "payload": payload::command(call) }))
        };
        let wiring = self.wiring(Target::Command);
        PluginCommand {
            name: command.name.clone(),
            description: command.description.clone(),
            admin_only: command.admin_only,
            handler: wiring.callback("command", params, verdict::message),
        }
    }

    fn wire_tool(self: &Arc<Self>, tool: &OfferedTool) -> PluginTool {
        let mut spec = ToolSpec::new(&tool.name, &tool.description, tool.parameters.clone());
        spec.needs_approval = tool.needs_approval;
        spec.is_read_only = tool.read_only;
        let name = tool.name.clone();
        let params = move |call: &TurnEvent<Detail>| {
            Some(json!({ "name": name, "payload": turn::payload(TurnHook::PreToolCall, call) }))
        };
        let wiring = self.wiring(Target::Tool);
        PluginTool {
            spec,
            handler: wiring.callback("tool", params, verdict::tool_text),
        }
    }

    /// A wiring whose callbacks all call `target` in the plugin's current process.
    fn wiring(self: &Arc<Self>, target: Target) -> Wiring {
        let link = self.clone();
        Wiring {
            call: Arc::new(move |mut params: Value, context: Context| {
                let link = link.clone();
                let target = target.clone();
                params["context"] = token(context.caller());
                Box::pin(async move { link.call(&target, params).await })
            }),
            model: self.external.model.clone(),
        }
    }
}
