//! The top level's send hooks and tool guards hold in every profile, so that routing a chat to a profile cannot take
//! it out from under them. They run after the profile's own, and so judge what those have left.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::DEFAULT_PROFILE;

use crate::hook::{Hook, Select};
use crate::plugin::Loaded;
use crate::{ImportedHooks, LeftOut, Occasion, Point, Registry};

impl Registry {
    /// By profile.
    pub fn leaving_out(self, left_out: BTreeMap<String, LeftOut>) -> Self {
        Self { left_out, ..self }
    }

    pub fn has_send_hooks(&self, profile: &str) -> bool {
        self.guarding(profile)
            .any(|plugin| !plugin.hooks().pre_gateway_send.is_empty())
    }

    /// The profile's own callbacks for an event, and then those that it inherits.
    pub(crate) async fn guards<E, V>(
        &self,
        occasion: &Occasion,
        select: Select<E, V>,
    ) -> Vec<Hook<E, V>> {
        self.ready(&occasion.profile, Duration::MAX).await;
        self.ready(DEFAULT_PROFILE, Duration::MAX).await;
        self.guarding(&occasion.profile)
            .flat_map(|plugin| Hook::of(plugin, occasion, select))
            .collect()
    }

    fn guarding<'a>(&'a self, profile: &'a str) -> impl Iterator<Item = &'a Arc<Loaded>> {
        let own = self.plugins(profile);
        let top = if profile == DEFAULT_PROFILE {
            &[]
        } else {
            self.plugins(DEFAULT_PROFILE)
        };
        let is_inherited = move |plugin: &&Arc<Loaded>| {
            let runs_already = own.iter().any(|it| it.is_same_as(plugin));
            let names = self
                .left_out
                .get(profile)
                .map_or(&[][..], |left_out| &left_out.names);
            !runs_already && !names.iter().any(|name| **name == *plugin.name)
        };
        own.iter().chain(top.iter().filter(is_inherited))
    }

    /// The top level's imported hooks, if a profile inherits them at `point`, and the files to skip among them.
    pub(crate) fn inherited_imports(
        &self,
        profile: &str,
        point: Point,
    ) -> Option<(&Arc<dyn ImportedHooks>, &[PathBuf])> {
        if profile == DEFAULT_PROFILE || !matches!(point, Point::BeforeTool | Point::Permission) {
            return None;
        }
        let skipped = self
            .left_out
            .get(profile)
            .map_or(&[][..], |left_out| &left_out.hook_files);
        Some((self.imported.get(DEFAULT_PROFILE)?, skipped))
    }
}
