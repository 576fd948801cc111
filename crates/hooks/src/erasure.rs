//! Tells plugins that a person is being erased.

use std::sync::Arc;

use lanegate_core::UserErase;

use crate::hook::Hook;
use crate::{HookContext, Registry};

impl Registry {
    /// Runs every `on_user_erase` hook, in every profile. Returns the names of the plugins that have
    /// failed or could not be loaded.
    pub async fn erase_user(&self, person: &UserErase) -> Vec<Arc<str>> {
        let mut failed = Vec::new();
        for plugin in self.all_plugins() {
            let hook_context = HookContext::without_message(&plugin.profile);
            let mut has_failed = self.load_fault(plugin).await.is_some();
            for hook in Hook::of(plugin, &hook_context, |hooks| &hooks.on_user_erase) {
                match self
                    .run(&hook, &hook_context, person.clone(), plugin.timeout)
                    .await
                {
                    Ok(((), mut step)) => step.end("done"),
                    Err(_) => has_failed = true,
                }
            }
            if has_failed && !failed.contains(&plugin.name) {
                failed.push(plugin.name.clone());
            }
        }
        failed
    }
}
