//! Gives timers to the plugins that have set them.

use std::sync::Arc;

use lanegate_core::Timer;

use crate::hook::Hook;
use crate::plugin::LoadedPlugin;
use crate::{HookContext, HookFailed, Registry};

/// A plugin in one profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginId {
    pub profile: Arc<str>,
    pub name: Arc<str>,
}

impl Registry {
    /// The plugins that could take a timer now. One whose process is down is left out, so that its
    /// timers keep their order.
    pub fn ready_for_timers(&self) -> Vec<PluginId> {
        let is_ready = |plugin: &&Arc<LoadedPlugin>| {
            !plugin.hooks().on_timer.is_empty()
                && plugin.has_loaded()
                && plugin.process_fault().is_none()
        };
        let ready = self.all_plugins().filter(is_ready);
        ready
            .map(|plugin| PluginId {
                profile: plugin.profile.clone(),
                name: plugin.name.clone(),
            })
            .collect()
    }

    /// Whether the plugin has said which hooks it has, and `on_timer` is not among them.
    pub fn lacks_timer_hook(&self, profile: &str, name: &str) -> bool {
        self.plugin(profile, name)
            .is_some_and(|plugin| plugin.has_loaded() && plugin.hooks().on_timer.is_empty())
    }

    /// Runs one plugin's `on_timer` hooks in order, until one fails.
    pub async fn fire_timer(
        &self,
        hook_context: &HookContext,
        name: &str,
        timer: &Timer,
    ) -> Result<(), HookFailed> {
        let Some(plugin) = self.plugin(&hook_context.profile, name) else {
            return Err(HookFailed {
                denies: false,
                was_cut: false,
            });
        };
        for hook in Hook::of(plugin, hook_context, |hooks| &hooks.on_timer) {
            let hook = hook.with_identity(format!("{} {}", hook.identity, timer.id()));
            let running = self.run(&hook, hook_context, timer.clone(), plugin.timeout);
            let ((), mut step) = running.await?;
            step.end("done");
        }
        Ok(())
    }

    fn plugin(&self, profile: &str, name: &str) -> Option<&Arc<LoadedPlugin>> {
        let mut plugins = self.plugins(profile).iter();
        plugins.find(|plugin| &*plugin.name == name)
    }
}
