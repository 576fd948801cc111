//! The tools that plugins offer to the agent.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::PluginTool;
use lanegate_core::{BUILTIN_TOOLS, Detail, Scene, ToolCall, ToolSpec};

use crate::hook::Hook;
use crate::plugin::Loaded;
use crate::{Occasion, Registry};

impl Registry {
    /// The tools of a profile's plugins, without those that cannot be used.
    pub fn tools(&self, profile: &str) -> Vec<ToolSpec> {
        let usable = |plugin: &Arc<Loaded>| {
            let tools = plugin.hooks().tools.clone().into_iter().enumerate();
            Vec::from_iter(
                tools
                    .filter(|(at, it)| self.check_tool(plugin, *at, &it.spec).is_ok())
                    .map(|(_, it)| it.spec),
            )
        };
        self.plugins(profile).iter().flat_map(usable).collect()
    }

    /// A tool's error is its answer to the model, and no fault of its plugin.
    pub async fn run_tool(
        &self,
        occasion: &Occasion,
        scene: &Arc<Scene>,
        call: &ToolCall,
        deadline: Duration,
    ) -> Result<String, String> {
        let (plugin, _, tool) = self
            .find_tool(&occasion.profile, &call.name)
            .ok_or("Its plugin no longer has this tool.")?;
        let call_hook = tool.handler.call;
        let answering = Arc::new(move |event, context| {
            let running = call_hook(event, context);
            Box::pin(async { Ok(running.await.map_err(|error| error.to_string())) }) as _
        });
        let hook = Hook::new(plugin, tool.handler.name, answering, 0);
        let ran = self
            .run(
                &hook,
                occasion,
                scene.event(Detail::ToolCall(call.clone())),
                deadline,
            )
            .await;
        let (answer, mut step): (Result<String, String>, _) =
            ran.map_err(|_| "The tool has crashed or run out of time.")?;
        step.end("done");
        // What follows the first line is a traceback.
        answer.map_err(|error| {
            self.secrets
                .redact(error.lines().next().unwrap_or_default())
                .into_owned()
        })
    }

    fn find_tool(&self, profile: &str, name: &str) -> Option<(&Arc<Loaded>, usize, PluginTool)> {
        self.plugins(profile).iter().find_map(|plugin| {
            let hooks = plugin.hooks();
            hooks
                .tools
                .iter()
                .enumerate()
                .find(|(_, it)| it.spec.name == name)
                .map(|(at, tool)| (plugin, at, tool.clone()))
        })
    }

    /// Why a plugin's tool cannot be used, if it cannot.
    pub(crate) fn check_tool(
        &self,
        plugin: &Loaded,
        position: usize,
        ToolSpec {
            name, parameters, ..
        }: &ToolSpec,
    ) -> Result<(), String> {
        if !name.chars().all(ToolSpec::is_name_char)
            || !(1..=ToolSpec::MAX_NAME).contains(&name.len())
        {
            return Err(format!(
                "`{name}` is no tool name; use up to {} letters, digits, _ and -",
                ToolSpec::MAX_NAME
            ));
        }
        if parameters["type"] != "object" {
            return Err(format!(
                r#"the parameters of the tool `{name}` must be a JSON Schema with "type": "object""#
            ));
        }
        let owner = match self.find_tool(&plugin.profile, name) {
            _ if BUILTIN_TOOLS.contains(&name.as_str()) || name.starts_with("mcp__") => {
                "the gateway".to_owned()
            }
            Some((first, at, _)) if first.name != plugin.name || at != position => {
                format!("plugin `{}`", first.name)
            }
            _ => return Ok(()),
        };
        Err(format!(
            "the tool name `{name}` belongs to {owner}; choose another"
        ))
    }
}
