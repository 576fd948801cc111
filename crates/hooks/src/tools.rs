//! The tools that plugins offer to the agent.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::{Call, PluginTool};
use lanegate_core::{BUILTIN_TOOLS, Detail, Scene, ToolCall, ToolSpec, TurnEvent};

use crate::hook::Hook;
use crate::plugin::LoadedPlugin;
use crate::{HookContext, Registry};

/// The built-in tools in whose place a plugin may bring its own.
const REPLACEABLE: [&str; 2] = ["cronjob", "handoff"];

/// What a tool gives the model: its output, or the text of its error.
type Answer = Result<String, String>;

impl Registry {
    /// The tools of a profile's plugins, except those that are invalid or whose names are taken.
    pub fn tools(&self, profile: &str) -> Vec<ToolSpec> {
        let mut usable = Vec::new();
        for plugin in self.plugins(profile) {
            for (position, tool) in plugin.hooks().tools.iter().enumerate() {
                if self.check_tool(plugin, position, &tool.spec).is_ok() {
                    usable.push(tool.spec.clone());
                }
            }
        }
        for tool in self.skill_tools(profile) {
            if usable.iter().all(|own| own.name != tool.name) {
                usable.push(tool);
            }
        }
        usable
    }

    /// Runs a plugin's tool. An error that the tool returns is its answer to the model, and does
    /// not count as a fault of the plugin.
    pub async fn run_tool(
        &self,
        hook_context: &HookContext,
        scene: &Arc<Scene>,
        call: &ToolCall,
        deadline: Duration,
    ) -> Result<String, String> {
        let profile = &hook_context.profile;
        let Some((plugin, _, tool)) = self.find_tool(profile, &call.name) else {
            return self.run_skill_tool(profile, call).await;
        };
        let handler = tool.handler.call;
        let errors_as_answers: Call<TurnEvent<Detail>, Answer> = Arc::new(move |event, context| {
            let running = handler(event, context);
            Box::pin(async { Ok(running.await.map_err(|error| error.to_string())) })
        });
        let hook = Hook::new(plugin, tool.handler.name, errors_as_answers, 0);
        let event = scene.event(Detail::ToolCall(call.clone()));
        let (answer, mut step) = self
            .run(&hook, hook_context, event, deadline)
            .await
            .map_err(|_| "The tool has crashed or run out of time.")?;
        step.end("done");
        answer.map_err(|error| {
            let error = self.secrets.redact(&error);
            // Any further lines are a traceback, which belongs only in the log.
            let Some((first_line, _)) = error.split_once('\n') else {
                return error.into_owned();
            };
            tracing::warn!(plugin = %plugin.name, tool = call.name, "{error}");
            first_line.to_owned()
        })
    }

    /// The first tool that was registered with this name, with its plugin and its position among
    /// that plugin's tools.
    fn find_tool(
        &self,
        profile: &str,
        name: &str,
    ) -> Option<(&Arc<LoadedPlugin>, usize, PluginTool)> {
        for plugin in self.plugins(profile) {
            for (position, tool) in plugin.hooks().tools.iter().enumerate() {
                if tool.spec.name == name {
                    return Some((plugin, position, tool.clone()));
                }
            }
        }
        None
    }

    /// Checks that a tool's name and schema are valid, and that nothing else has taken its name.
    pub(crate) fn check_tool(
        &self,
        plugin: &LoadedPlugin,
        position: usize,
        spec: &ToolSpec,
    ) -> Result<(), String> {
        let name = spec.name.as_str();
        let is_plain = name.chars().all(ToolSpec::is_name_char);
        if !is_plain || !(1..=ToolSpec::MAX_NAME).contains(&name.len()) {
            return Err(format!(
                "`{name}` is not a valid tool name; use up to {} letters, digits, _ and -",
                ToolSpec::MAX_NAME
            ));
        }
        if spec.parameters["type"] != "object" {
            return Err(format!(
                r#"the parameters of the tool `{name}` must be a JSON Schema with "type": "object""#
            ));
        }
        let is_reserved = BUILTIN_TOOLS.contains(&name) && !REPLACEABLE.contains(&name);
        let owner = if is_reserved || name.starts_with("mcp__") {
            "the gateway".to_owned()
        } else if let Some((first, first_position, _)) = self.find_tool(&plugin.profile, name)
            && (first.name != plugin.name || first_position != position)
        {
            format!("plugin `{}`", first.name)
        } else {
            return Ok(());
        };
        Err(format!(
            "the tool name `{name}` belongs to {owner}; choose another"
        ))
    }
}
