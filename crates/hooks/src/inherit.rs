//! The guards that every profile inherits from the top level of the config.
//!
//! The top level's send hooks and tool guards apply in every profile, so that routing a chat to a
//! profile cannot bypass them. They run after the profile's own, and so see what those have
//! changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::DEFAULT_PROFILE;

use crate::hook::{Hook, Select};
use crate::plugin::LoadedPlugin;
use crate::{HookContext, ImportedHooks, LeftOut, Point, Registry};

impl Registry {
    /// Sets, for each profile by name, the guards that it does not inherit.
    pub fn leaving_out(self, left_out: BTreeMap<String, LeftOut>) -> Self {
        Self { left_out, ..self }
    }

    pub fn has_send_hooks(&self, profile: &str) -> bool {
        self.own_and_inherited(profile)
            .any(|plugin| !plugin.hooks().pre_gateway_send.is_empty())
    }

    /// The profile's own callbacks for an event, and then those that it inherits.
    pub(crate) async fn guards<E, V>(
        &self,
        hook_context: &HookContext,
        select: Select<E, V>,
    ) -> Vec<Hook<E, V>> {
        self.ready(&hook_context.profile, Duration::MAX).await;
        self.ready(DEFAULT_PROFILE, Duration::MAX).await;
        self.own_and_inherited(&hook_context.profile)
            .flat_map(|plugin| Hook::of(plugin, hook_context, select))
            .collect()
    }

    /// The profile's own plugins, and then the top level's plugins whose guards it inherits.
    fn own_and_inherited<'a>(
        &'a self,
        profile: &'a str,
    ) -> impl Iterator<Item = &'a Arc<LoadedPlugin>> {
        let top_level = self.plugins(DEFAULT_PROFILE).iter();
        let inherited = top_level.filter(move |plugin| self.inherits(profile, plugin));
        self.plugins(profile).iter().chain(inherited)
    }

    /// Whether the profile inherits the guards of this plugin of the top level.
    fn inherits(&self, profile: &str, plugin: &LoadedPlugin) -> bool {
        if profile == DEFAULT_PROFILE {
            return false;
        }
        if let Some(left_out) = self.left_out.get(profile)
            && left_out.names.iter().any(|name| **name == *plugin.name)
        {
            return false;
        }
        // A plugin that the profile also has must not run twice.
        let own_plugins = self.plugins(profile);
        !own_plugins.iter().any(|own| own.is_same_as(plugin))
    }

    /// The top level's imported hooks, if a profile inherits them at `point`, and the files to skip
    /// among them.
    pub(crate) fn inherited_imports(
        &self,
        profile: &str,
        point: Point,
    ) -> Option<(&Arc<dyn ImportedHooks>, &[PathBuf])> {
        if profile == DEFAULT_PROFILE || !matches!(point, Point::BeforeTool | Point::Permission) {
            return None;
        }
        let skipped: &[PathBuf] = match self.left_out.get(profile) {
            Some(left_out) => &left_out.hook_files,
            None => &[],
        };
        Some((self.imported.get(DEFAULT_PROFILE)?, skipped))
    }
}
